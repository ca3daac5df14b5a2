//! Changes that a client has not been told yet, as it will be told them (MS-FSCC 2.7.1).

use std::collections::VecDeque;

use bitflags::bitflags;

use crate::wire::{Writer, utf16};

/// The fields before a name.
const FIXED_BYTES: usize = 12;

bitflags! {
    /// MS-SMB2 2.2.35.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(super) struct Filter: u32 {
        const FILE_NAME = 0x1;
        const DIR_NAME = 0x2;
        const ATTRIBUTES = 0x4;
        const SIZE = 0x8;
        const LAST_WRITE = 0x10;
        const LAST_ACCESS = 0x20;
        const CREATION = 0x40;
        const EA = 0x80;
        const SECURITY = 0x100;
        const STREAM_NAME = 0x200;
        const STREAM_SIZE = 0x400;
        const STREAM_WRITE = 0x800;
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Added,
    Removed,
    Modified,
    Renamed { from: String },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Report {
    pub action: Action,
    /// From the directory that is open.
    pub path: String,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Answer {
    Changes(Vec<u8>),
    ListAgain,
}

pub(super) struct Backlog {
    reports: VecDeque<Report>,
    bytes: usize,
    max_bytes: usize,
    is_lost: bool,
}

impl Report {
    /// Each with its action's number.
    fn entries(&self) -> impl Iterator<Item = (u32, &str)> {
        let (first, last) = match &self.action {
            Action::Added => (None, 1),
            Action::Removed => (None, 2),
            Action::Modified => (None, 3),
            Action::Renamed { from } => (Some((4, from.as_str())), 5),
        };
        first.into_iter().chain([(last, self.path.as_str())])
    }

    fn bytes(&self) -> usize {
        self.entries().map(|(_, path)| FIXED_BYTES + utf16::len(path).next_multiple_of(4)).sum()
    }
}

impl Backlog {
    pub(super) fn new(max_bytes: usize) -> Self {
        Self { reports: VecDeque::new(), bytes: 0, max_bytes, is_lost: false }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.reports.is_empty() && !self.is_lost
    }

    pub(super) fn push(&mut self, report: Report) {
        let is_repeat = report.action == Action::Modified && self.reports.back() == Some(&report);
        if self.is_lost || is_repeat {
            return;
        }
        self.bytes += report.bytes();
        self.reports.push_back(report);
        if self.bytes > self.max_bytes {
            self.lose();
        }
    }

    /// Puts what was taken for a request that has since been cancelled back in front.
    pub(super) fn restore(&mut self, earlier: Self) {
        let later = std::mem::replace(self, earlier);
        later.reports.into_iter().for_each(|report| self.push(report));
        if later.is_lost {
            self.lose();
        }
    }

    pub(super) fn lose(&mut self) {
        *self = Self { is_lost: true, ..Self::new(self.max_bytes) };
    }

    pub(super) fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.max_bytes))
    }

    /// `room` is what the reply may hold.
    pub(super) fn answer(self, room: usize) -> Answer {
        if self.is_lost || self.bytes > room {
            return Answer::ListAgain;
        }
        let mut changes = Vec::with_capacity(self.bytes);
        let mut out = Writer::new(&mut changes);
        let mut entries = self.reports.iter().flat_map(Report::entries).peekable();
        while let Some((action, path)) = entries.next() {
            let len = utf16::len(path);
            let next = entries.peek().map_or(0, |_| FIXED_BYTES + len.next_multiple_of(4));
            out.len32(next).u32(action).len32(len).utf16(path).align(4);
        }
        Answer::Changes(changes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn backlog(max_bytes: usize, reports: &[(Action, &str)]) -> Backlog {
        let mut backlog = Backlog::new(max_bytes);
        for (action, path) in reports {
            backlog.push(Report { action: action.clone(), path: path.to_string() });
        }
        backlog
    }

    #[test]
    fn a_rename_is_two_aligned_entries() {
        let renamed = [(Action::Renamed { from: "a".into() }, "bc")];
        let wire = b"\x10\0\0\0\x04\0\0\0\x02\0\0\0a\0\0\0\0\0\0\0\x05\0\0\0\x04\0\0\0b\0c\0";
        assert_eq!(backlog(32, &renamed).answer(32), Answer::Changes(wire.to_vec()));
        assert_eq!(backlog(32, &renamed).answer(31), Answer::ListAgain);
        assert_eq!(backlog(31, &renamed).answer(32), Answer::ListAgain);
    }

    #[test]
    fn only_repeated_modifications_are_merged() {
        let twice = |action: Action| backlog(99, &[(action.clone(), "a"), (action, "a")]).bytes;
        assert_eq!((twice(Action::Modified), twice(Action::Added)), (16, 32));
    }

    #[test]
    fn what_is_restored_comes_first() {
        let (first, second) = ((Action::Added, "a"), (Action::Removed, "a"));
        let mut later = backlog(99, std::slice::from_ref(&second));
        later.restore(backlog(99, std::slice::from_ref(&first)));
        assert_eq!(later.answer(99), backlog(99, &[first, second]).answer(99));
    }
}
