//! A length of time on the command line.

use std::str::FromStr;
use std::time::Duration;

const UNITS: [(char, u64); 4] = [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400)];

#[derive(Clone, Copy)]
pub(crate) struct Span(pub Duration);

impl FromStr for Span {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let seconds = UNITS.iter().find_map(|&(unit, seconds)| {
            text.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(seconds)
        });
        let seconds =
            seconds.ok_or("write a whole number and a unit, as in 90s, 15m, 48h or 7d")?;
        Ok(Self(Duration::from_secs(seconds)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_has_one_number_and_one_unit() {
        let seconds = |text: &str| text.parse::<Span>().ok().map(|span| span.0.as_secs());
        assert_eq!(["90s", "15m", "48h", "7d"].map(seconds), [90, 900, 172_800, 604_800].map(Some));
        for bad in ["", "48", "h", "-1h", "1.5h", "1h30m", "1w", "999999999999999999d"] {
            assert_eq!(seconds(bad), None, "{bad}");
        }
    }
}
