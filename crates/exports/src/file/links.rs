//! Symbolic links on the way to an export. One that a client could have made might lead anywhere.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::disk;
use crate::{Export, Source};

/// As many as Linux follows in one path.
const MAX_LINKS: usize = 40;

/// The real path of each link that resolving `path` follows.
pub fn followed(path: &Path) -> Vec<PathBuf> {
    let (mut links, mut path) = (Vec::new(), path.to_owned());
    while links.len() < MAX_LINKS
        && let Some(first) = path.ancestors().filter(|step| step.is_symlink()).last()
        && let (Some(dir), Some(name)) = (first.parent(), first.file_name())
        && let (Ok(target), Ok(rest)) = (first.read_link(), path.strip_prefix(first))
    {
        let dir = disk::real_so_far(dir);
        links.push(dir.join(name));
        path = dir.join(target).join(rest).components().collect();
    }
    links
}

/// The directories that clients may change, each with whether they may do so as root.
pub(super) struct Writable(HashMap<PathBuf, bool>);

impl Writable {
    pub(super) fn of(exports: &[Export]) -> Self {
        let mut dirs = HashMap::default();
        for options in exports.iter().flat_map(|export| &export.entries).map(|e| &e.options) {
            let Source::Local(dir) = &options.source else { continue };
            for flavour in options.flavours.iter().filter(|flavour| !flavour.read_only) {
                let as_root = !flavour.ids.root_squash || flavour.ids.anon_uid == 0;
                *dirs.entry(dir.clone()).or_default() |= as_root;
            }
        }
        Self(dirs)
    }

    pub(super) fn could_have_made(&self, link: &Path) -> bool {
        let dir = link.parent().unwrap_or(link);
        let only_roots = |found: Metadata| found.uid() == 0 && found.mode() & 0o022 == 0;
        let mut enclosing = dir.ancestors().filter_map(|export| self.0.get(export));
        enclosing.any(|as_root| *as_root || !dir.metadata().is_ok_and(only_roots))
    }
}
