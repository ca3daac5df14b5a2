//! Directories and links that no client may move or remove.
//!
//! Exports and the state folder are found by their paths. Whoever could move something on the way
//! to one could put another directory in its place, or take it out from under its options.

use std::path::Path;

use foldhash::HashSet;
use rustix::fs::CWD;
use vfs::Time;

use super::stat::{Inode, Stat};

/// With the birth time, a later file that gets the same inode is not taken for a fixture.
#[derive(Default)]
pub(super) struct Fixtures(HashSet<(Inode, Option<Time>)>);

impl Fixtures {
    /// As much of each path, and of the way to it, as exists.
    pub(super) fn on_the_way_to<'a>(paths: impl Iterator<Item = &'a Path>) -> Self {
        let steps: HashSet<&Path> = paths.flat_map(Path::ancestors).collect();
        let found = steps.into_iter().flat_map(|step| Stat::at(CWD, step));
        Self(found.map(|stat| (stat.inode, stat.attrs.birth)).collect())
    }

    pub(super) fn contains(&self, stat: &Stat) -> bool {
        self.0.contains(&(stat.inode, stat.attrs.birth))
    }
}
