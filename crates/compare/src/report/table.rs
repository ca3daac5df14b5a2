//! Markdown tables.

use std::fmt;

use super::numbers::{figure, verdict};

/// The first column names the row. The others hold figures, and are aligned to the right.
pub(crate) struct Table<const COLUMNS: usize> {
    heads: [&'static str; COLUMNS],
    rows: Vec<[String; COLUMNS]>,
}

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub(crate) fn new(heads: [&'static str; COLUMNS]) -> Self {
        Self { heads, rows: Vec::new() }
    }

    /// Also shows the row at once, since a table takes minutes.
    pub(crate) fn add(&mut self, row: [String; COLUMNS]) {
        eprintln!("  {}", row.join(" | "));
        self.rows.push(row);
    }
}

impl Table<4> {
    /// What was measured, its value, the limit that it should stay under, and whether it does.
    pub(crate) fn add_below(&mut self, what: &str, value: f64, limit: f64, unit: &str) {
        let (measured, target) = (format!("{} {unit}", figure(value)), format!("< {limit} {unit}"));
        self.add([what.into(), measured, target, verdict(value < limit)]);
    }
}

impl<const COLUMNS: usize> fmt::Display for Table<COLUMNS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| {} |", self.heads.join(" | "))?;
        writeln!(f, "|---|{}", "--:|".repeat(COLUMNS - 1))?;
        self.rows.iter().try_for_each(|row| writeln!(f, "| {} |", row.join(" | ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_has_a_cell_for_each_column() {
        let mut table = Table::new(["Call", "µs", "Met"]);
        table.add(["READ", "3.10", ""].map(String::from));
        assert_eq!(table.to_string(), "| Call | µs | Met |\n|---|--:|--:|\n| READ | 3.10 |  |\n");
    }
}
