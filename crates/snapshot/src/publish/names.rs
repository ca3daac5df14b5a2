//! A directory's names in order, within bounded memory.

use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;

use rustix::fs::{RawDir, SeekFrom, seek};
use rustix::io::Result;

/// The memory for one directory's names. One that needs more is listed in several passes.
const BUDGET: usize = 48 << 20;
/// What a name costs beside its bytes: its pointer, and the allocator's share.
const OVERHEAD: usize = 32;
const LISTING_BUFFER: usize = 32 << 10;

pub(super) struct Names<'a> {
    dir: BorrowedFd<'a>,
    budget: usize,
    batch: std::vec::IntoIter<Box<[u8]>>,
    /// The name at which the next pass begins, if one is needed.
    rest: Option<Box<[u8]>>,
}

impl<'a> Names<'a> {
    pub(super) fn new(dir: BorrowedFd<'a>) -> Self {
        Self { dir, budget: BUDGET, batch: Vec::new().into_iter(), rest: Some(Box::default()) }
    }

    /// Takes the lowest names, starting at `from`, that fit the budget.
    fn pass(&mut self, from: &[u8]) -> Result<()> {
        let cost = |name: &[u8]| name.len() + OVERHEAD;
        if !from.is_empty() {
            seek(self.dir, SeekFrom::Start(0))?;
        }
        let mut buffer: Box<[MaybeUninit<u8>]> = Box::new_uninit_slice(LISTING_BUFFER);
        let mut listing = RawDir::new(self.dir, &mut buffer);
        let (mut names, mut used) = (Vec::<Box<[u8]>>::new(), 0);
        while let Some(entry) = listing.next() {
            let entry = entry?;
            let name = entry.file_name().to_bytes();
            let is_due = name >= from && self.rest.as_deref().is_none_or(|rest| name < rest);
            if !is_due || matches!(name, b"." | b"..") {
                continue;
            }
            names.push(name.into());
            used += cost(name);
            if used > self.budget {
                let kept = names.len() / 4 * 3;
                names.select_nth_unstable(kept);
                self.rest = names.drain(kept..).next();
                used = names.iter().map(|name| cost(name)).sum();
            }
        }
        names.sort_unstable();
        // A name that is removed and made again during a listing can come twice.
        names.dedup();
        names.pop_if(|last| self.rest.as_ref() == Some(last));
        self.batch = names.into_iter();
        Ok(())
    }
}

impl Iterator for Names<'_> {
    type Item = Result<Box<[u8]>>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(name) = self.batch.next() {
                return Some(Ok(name));
            }
            let from = self.rest.take()?;
            if let Err(error) = self.pass(&from) {
                return Some(Err(error));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::os::fd::AsFd;

    use super::*;

    #[test]
    fn names_beyond_the_budget_come_once_each_and_in_order() {
        let folder = tempfile::tempdir().unwrap();
        let expected: Vec<_> = (0..500).map(|n| format!("{n:03}")).collect();
        expected.iter().for_each(|name| drop(File::create(folder.path().join(name)).unwrap()));
        let dir = File::open(folder.path()).unwrap();
        let mut names = Names { budget: 40 * OVERHEAD, ..Names::new(dir.as_fd()) };
        let mut found = Vec::new();
        while let Some(name) = names.next() {
            assert!(names.batch.len() < 40);
            found.push(String::from_utf8(name.unwrap().into()).unwrap());
        }
        assert_eq!(found, expected);
    }
}
