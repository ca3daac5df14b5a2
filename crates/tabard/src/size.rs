//! A number of bytes on the command line.

const UNITS: [(char, u64); 4] = [('K', 1 << 10), ('M', 1 << 20), ('G', 1 << 30), ('T', 1 << 40)];

/// A whole number, with or without a binary unit.
pub(crate) fn parse(text: &str) -> Option<u64> {
    let with_unit = |(letter, unit): (char, u64)| {
        Some((text.strip_suffix([letter, letter.to_ascii_lowercase()])?, unit))
    };
    let (digits, unit) = UNITS.into_iter().find_map(with_unit).unwrap_or((text, 1));
    digits.parse::<u64>().ok()?.checked_mul(unit)
}
