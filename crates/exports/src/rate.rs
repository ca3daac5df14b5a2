//! Limits on how fast an export, or a whole server, may be used.

use std::fmt;
use std::num::NonZeroU64;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::size::{Size, UNITS};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Rates {
    pub bandwidth: Option<Rate>,
    pub operations: Option<Rate>,
}

/// So much in a second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "Written")]
pub struct Rate(pub NonZeroU64);

impl FromStr for Rate {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let help = "write a whole number above 0, with or without K, M or G, as in 100M";
        text.parse().ok().and_then(|Size(rate)| NonZeroU64::new(rate)).map(Self).ok_or(help)
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match UNITS.into_iter().find(|(_, shift)| self.0.trailing_zeros() >= *shift) {
            Some((letter, shift)) => write!(f, "{}{letter}", self.0.get() >> shift),
            None => self.0.fmt(f),
        }
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a rate such as 5000 or \"100M\"")]
enum Written {
    Number(NonZeroU64),
    Text(String),
}

impl TryFrom<Written> for Rate {
    type Error = &'static str;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        match written {
            Written::Number(number) => Ok(Self(number)),
            Written::Text(text) => text.parse(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_is_a_whole_number_with_a_binary_unit() {
        let read = |text: &str| text.parse::<Rate>().ok().map(|it| (it.0.get(), it.to_string()));
        assert_eq!(read("500"), Some((500, "500".into())));
        assert_eq!(read("2048k"), Some((2 << 20, "2M".into())));
        assert_eq!(read("1024G"), Some((1 << 40, "1T".into())));
        for bad in ["", "0", "0M", "M", "-1", "1.5M", "1MB", "99999999999999G"] {
            assert_eq!(read(bad), None, "{bad}");
        }
    }
}
