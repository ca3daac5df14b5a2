//! Dates, lists and tables, as text.

use std::fmt::{self, Display, Formatter};
use std::time::{Duration, UNIX_EPOCH};

/// `seconds` are since 1970, and end before the year 10000, as those of any snapshot's root do.
pub(crate) fn date(seconds: u64) -> String {
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(seconds)).to_string()
}

pub(crate) fn joined(items: &[impl Display], separator: &str) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(separator)
}

/// The first row says how many columns there are. No cell may reach 64 KiB.
pub(crate) fn write_table(f: &mut Formatter<'_>, rows: &[Vec<String>]) -> fmt::Result {
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    rows.iter().try_for_each(|row| {
        let cells: Vec<_> = row.iter().zip(&widths).map(|(it, &to)| format!("{it:to$}")).collect();
        writeln!(f, "{}", cells.join("  ").trim_end())
    })
}
