//! The page has a block for each section, from `<!-- begin NAME -->` to `<!-- end NAME -->`.

use std::fs;
use std::path::Path;

use testkit::shell;

/// Beside the page.
pub(crate) const CHART_FILE: &str = "performance.svg";

pub(crate) fn write(page: &Path, block: &str, text: &str, chart: Option<&str>) {
    let old = fs::read_to_string(page).expect("reading the page");
    let new = with_block(&old, block, text).expect("the section's marks in the page");
    fs::write(page, new).expect("writing the page");
    if let Some(chart) = chart {
        fs::write(page.with_file_name(CHART_FILE), chart).expect("writing the chart");
    }
}

fn with_block(page: &str, block: &str, text: &str) -> Option<String> {
    let (begin, end) = (format!("<!-- begin {block} -->"), format!("<!-- end {block} -->"));
    let (before, rest) = page.split_once(&begin)?;
    let (_, after) = rest.split_once(&end)?;
    Some(format!("{before}{begin}\n\n{text}\n{end}{after}"))
}

/// Says how, when and on what the figures were taken.
pub(crate) fn caption(arguments: &str) -> String {
    let circumstances = shell(
        r#"processor=$(sed -n '/^model name/ { s/.*: //p; q }' /proc/cpuinfo)
        if grep -qw hypervisor /proc/cpuinfo; then kind='virtual '; else kind=; fi
        echo "$(date -u +%F): $(nproc) ${kind}cores of $processor," \
            "Linux $(uname -r | cut -d . -f 1,2)""#,
    );
    format!("Measured by `scripts/benchmark {arguments}` on {circumstances}.")
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: &str =
        "a\n<!-- begin x -->old<!-- end x -->\nb\n<!-- begin y -->kept<!-- end y -->\n";

    #[test]
    fn only_the_named_block_changes() {
        let once = with_block(PAGE, "x", "new\n").unwrap();
        assert_eq!(once, PAGE.replace("old", "\n\nnew\n\n"));
        assert_eq!(with_block(&once, "x", "new\n").unwrap(), once);
    }

    #[test]
    fn a_block_needs_both_marks() {
        assert_eq!(with_block(PAGE, "z", ""), None);
        assert_eq!(with_block(&PAGE.replace("end x", "end"), "x", ""), None);
    }
}
