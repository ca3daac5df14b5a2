//! Shows on stderr how a long job is going.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::Duration;

use indicatif::{HumanBytes, HumanCount, ProgressBar};

const REDRAW: Duration = Duration::from_millis(100);
/// Where stderr is no terminal, a line is logged so often.
const LOG: Duration = Duration::from_secs(5);

/// Runs `job`, and meanwhile keeps showing what `describe` says.
pub(super) fn showing<T>(describe: impl Fn() -> String + Send, job: impl FnOnce() -> T) -> T {
    let (running, ended) = channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            let spinner = io::stderr().is_terminal().then(ProgressBar::new_spinner);
            let pause = if spinner.is_some() { REDRAW } else { LOG };
            while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                match &spinner {
                    Some(spinner) => spinner.set_message(describe()),
                    None => tracing::info!("{}", describe()),
                }
            }
        });
        let _running = running;
        job()
    })
}

/// The size of a tree.
pub(super) fn extent(entries: u64, bytes: u64) -> String {
    let noun = if entries == 1 { "entry" } else { "entries" };
    format!("{} {noun}, {}", HumanCount(entries), HumanBytes(bytes))
}
