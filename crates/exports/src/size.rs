//! A number of bytes, as it is written in an option, a flag or a setting.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub(crate) const UNITS: [(char, u32); 4] = [('T', 40), ('G', 30), ('M', 20), ('K', 10)];

/// So many bytes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "WrittenSize")]
pub struct Size(pub u64);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a size such as 1048576 or \"10G\"")]
enum WrittenSize {
    Number(u64),
    Text(String),
}

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let with_unit = |(letter, shift): (char, u32)| {
            Some((text.strip_suffix([letter, letter.to_ascii_lowercase()])?, shift))
        };
        let (digits, shift) = UNITS.into_iter().find_map(with_unit).unwrap_or((text, 0));
        let bytes = digits.parse::<u64>().ok().and_then(|number| number.checked_mul(1 << shift));
        bytes.map(Self).ok_or("a size is a whole number, with or without K, M, G or T, as in 10G")
    }
}

impl TryFrom<WrittenSize> for Size {
    type Error = &'static str;

    fn try_from(written: WrittenSize) -> Result<Self, Self::Error> {
        match written {
            WrittenSize::Number(bytes) => Ok(Self(bytes)),
            WrittenSize::Text(text) => text.parse(),
        }
    }
}

/// Rounded to a tenth of its unit.
impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((letter, shift)) = UNITS.into_iter().find(|(_, shift)| self.0 >> shift > 0) else {
            return f.pad(&self.0.to_string());
        };
        let number = format!("{:.1}", self.0 as f64 / (1u64 << shift) as f64);
        f.pad(&format!("{}{letter}", number.trim_end_matches(".0")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_a_whole_number_with_a_binary_unit() {
        assert_eq!(["512", "2k", "10G"].map(str::parse), [512, 2048, 10 << 30].map(Size).map(Ok));
        for bad in ["", "G", "-1", "1.5G", "10GB", "99999999T"] {
            assert!(bad.parse::<Size>().is_err(), "{bad}");
        }
        let shown = [0, 1536, 10 << 30, 100 << 40].map(|bytes| Size(bytes).to_string());
        assert_eq!(shown, ["0", "1.5K", "10G", "100T"]);
    }
}
