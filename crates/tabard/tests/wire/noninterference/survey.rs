//! What is really on the disk.

use std::fs;
use std::os::unix::fs::MetadataExt;

use super::BOB;
use crate::site::Tree;

/// A folder that only the test itself works in.
pub(super) const CLOCK: &str = "clock";

#[derive(Debug, PartialEq)]
pub(super) struct File {
    /// The root's is empty.
    pub path: String,
    pub number: u64,
    pub is_dir: bool,
    pub is_link: bool,
    pub is_bobs: bool,
    /// Whether a directory above it is Bob's.
    pub is_buried: bool,
    mode: u32,
    size: u64,
}

impl File {
    pub(super) fn is_visible(&self) -> bool {
        !self.is_bobs && !self.is_buried
    }
}

/// In an order that depends only on the names.
#[derive(PartialEq)]
pub(super) struct Survey(pub Vec<File>);

impl Survey {
    pub(super) fn of(tree: &Tree) -> Self {
        let (top, mut files, mut due) = (tree.path(""), Vec::new(), vec![(String::new(), false)]);
        while let Some((path, is_buried)) = due.pop() {
            let place = top.join(&path);
            let found = fs::symlink_metadata(&place).unwrap();
            let (is_dir, is_bobs) = (found.is_dir(), found.uid() == BOB);
            if is_dir && path != CLOCK {
                let name = |entry: fs::DirEntry| entry.file_name().into_string().unwrap();
                let mut names =
                    Vec::from_iter(fs::read_dir(place).unwrap().map(Result::unwrap).map(name));
                names.sort();
                due.extend(names.iter().map(|name| (join(&path, name), is_buried || is_bobs)));
            }
            let (number, is_link, mode) = (found.ino(), found.is_symlink(), found.mode());
            let size = if is_dir { 0 } else { found.size() };
            files.push(File { path, number, is_dir, is_link, is_bobs, is_buried, mode, size });
        }
        Self(files)
    }

    pub(super) fn find(&self, path: &str) -> Option<&File> {
        self.0.iter().find(|file| file.path == path)
    }

    /// Those whose paths differ from `path` at most in case.
    pub(super) fn alike(&self, path: &str) -> impl Iterator<Item = &File> {
        self.0.iter().filter(move |file| file.path.eq_ignore_ascii_case(path))
    }

    pub(super) fn entries(&self, dir: &str) -> impl Iterator<Item = &File> {
        self.0.iter().filter(move |file| !file.path.is_empty() && split(&file.path).0 == dir)
    }

    /// A line for each file that Alice may know of.
    pub(super) fn visible(&self) -> impl Iterator<Item = String> {
        let line = |it: &File| format!("on the disk: {} {:o} {}", it.path, it.mode, it.size);
        self.0.iter().filter(|file| file.is_visible()).map(line)
    }
}

pub(super) fn join(dir: &str, name: &str) -> String {
    if dir.is_empty() { name.into() } else { format!("{dir}/{name}") }
}

/// The directory and the last name.
pub(super) fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}
