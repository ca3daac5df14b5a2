//! What the fuzzers run. `docs/fuzzing.md` says what each target reaches.
//!
//! A target panics at a fault. The servers in it call their clients back and ask for names, so it
//! must be run where loopback is the only network and `/run` is an empty tmpfs.

mod calls;
mod exports_files;
mod gss;
mod input;
mod line;
mod mutation;
mod program;
mod realm;
mod shares;
mod site;
mod snapshots;
mod stored;
mod streams;
mod upstream;

use std::fmt::Debug;

pub use mutation::mutate;

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8], &mut Refusals),
    /// Inputs of which nothing is refused.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// For the dictionary, with `|` between them.
    pub words: &'static str,
}

pub const TARGETS: [Target; 11] = [
    calls::RPC,
    calls::NFS4,
    gss::TARGET,
    shares::SMB,
    shares::LOGIN,
    streams::TARGET,
    upstream::TARGET,
    exports_files::TARGET,
    snapshots::TARGET,
    stored::TARGET,
    program::TARGET,
];

/// What was turned down in an orderly way. That is no fault, but a seed that meets it is no longer
/// leading the fuzzer anywhere.
#[derive(Default)]
pub struct Refusals(pub Vec<String>);

impl Refusals {
    fn note(&mut self, why: impl Debug) {
        self.0.push(format!("{why:?}"));
    }

    fn unless<T>(&mut self, outcome: Result<T, impl Debug>) -> Option<T> {
        outcome.map_err(|why| self.note(why)).ok()
    }
}

/// In memory, so that syncing costs nothing.
fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in("/run").expect("a scratch folder")
}

#[track_caller]
fn assert_printable(text: &str) {
    assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "unsafe to print: {text:?}");
}
