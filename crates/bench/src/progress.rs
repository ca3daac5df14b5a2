//! The bar on stderr, which is drawn only on a terminal.

use indicatif::{ProgressBar, ProgressStyle};

/// A bar of `steps` steps. It is cleared when it is dropped.
pub(crate) fn bar(stage: impl Into<String>, steps: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg:24} {wide_bar} {percent:>3}%");
    ProgressBar::new(steps).with_style(style.expect("a valid template")).with_message(stage.into())
}
