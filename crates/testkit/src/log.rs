//! What a program under test writes to stderr, over all of its starts.

use std::fmt::Display;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::wait_for;

pub(crate) struct Log {
    file: PathBuf,
    /// Where the output of the latest start begins.
    start: usize,
}

impl Log {
    pub(crate) fn within(folder: &Path) -> Self {
        Self { file: folder.join("log"), start: 0 }
    }

    /// The stderr of a new start.
    pub(crate) fn begin(&mut self) -> File {
        self.start = read_text(&self.file).len();
        File::options().create(true).append(true).open(&self.file).expect("a file for the log")
    }

    pub(crate) fn latest(&self) -> String {
        read_text(&self.file).split_off(self.start)
    }

    /// Passes over a last line that is still being written.
    pub(crate) fn line_with(&self, text: &str) -> Option<String> {
        let log = self.latest();
        let mut whole_lines = log.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
        whole_lines.find(|line| line.contains(text)).map(str::to_owned)
    }

    #[track_caller]
    pub(crate) fn wait_for(&self, text: &str) -> String {
        wait_for(&format!("{text:?} in {:?}", self.file), || self.line_with(text))
    }

    /// Shows the log if the test is failing. Otherwise fails it if the program panicked, which it
    /// may have survived.
    pub(crate) fn review(&self, program: impl Display) {
        let log = read_text(&self.file);
        if std::thread::panicking() {
            eprintln!("--- log of {program} ---\n{log}");
        } else {
            assert!(!log.contains("panicked"), "{program} panicked:\n{log}");
        }
    }
}

pub(crate) fn read_text(file: &Path) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned()
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    #[should_panic = "the server panicked"]
    fn an_earlier_start_is_out_of_view_but_its_panic_fails_the_test() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = Log::within(folder.path());
        writeln!(log.begin(), "ready, then panicked").unwrap();
        write!(log.begin(), "ready again\nready for mo").unwrap();
        assert_eq!(log.line_with("ready").unwrap(), "ready again");
        assert_eq!(log.line_with("for"), None);
        log.review("the server");
    }
}
