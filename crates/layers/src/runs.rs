//! The entries of a directory mostly have the owner and mode of the one before.

use vfs::Ownership;

/// Calls `judge` once for each run of equal arguments.
pub(crate) fn by_runs<T: Copy>(judge: impl Fn(Ownership) -> T) -> impl FnMut(Ownership) -> T {
    let mut last = None;
    move |ownership| match last {
        Some((judged, verdict)) if judged == ownership => verdict,
        _ => last.insert((ownership, judge(ownership))).1,
    }
}
