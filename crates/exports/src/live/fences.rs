//! Directories that ask for Kerberos, TLS or grants, and that lie inside other exports.
//!
//! A look-up enters such an export, but a client can get past that: with an older handle of the
//! outer export, or where `source=` gives the directory another name. So there, each file's place
//! on the disk decides.

use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use vfs::{Error, Fs, Node, Position};

use super::table::{Share, Table};
use super::{Obstacle, Refusal};
use crate::{Options, Source};

#[derive(Default)]
pub(super) struct Fences {
    /// The shares that guard each directory.
    guards: HashMap<PathBuf, Vec<usize>>,
    /// The served directories that have a guarded one below them.
    around: HashSet<PathBuf>,
}

impl Fences {
    pub(super) fn new(shares: &[Share], is_guarded: fn(&Options) -> bool) -> Self {
        let served = || {
            shares.iter().enumerate().flat_map(|(index, share)| {
                share.export.entries.iter().filter_map(move |entry| {
                    Some((index, local_dir(&entry.options.source)?, is_guarded(&entry.options)))
                })
            })
        };
        let all: HashSet<&Path> = served().map(|(_, dir, _)| dir).collect();
        let mut fences = Self::default();
        for (index, dir, _) in served().filter(|(_, _, is_guarded)| *is_guarded) {
            let guards = fences.guards.entry(dir.into()).or_default();
            if guards.last() != Some(&index) {
                guards.push(index);
                let above = dir.ancestors().skip(1).filter(|above| all.contains(above));
                fences.around.extend(above.map(Path::to_owned));
            }
        }
        fences
    }

    pub(super) fn are_inside(&self, outer: &Options) -> bool {
        !self.around.is_empty()
            && local_dir(&outer.source).is_some_and(|it| self.around.contains(it))
    }

    /// Refuses a node inside a guarded directory whose exports list the visitor's machine, unless
    /// one of their entries `admits` the visitor.
    #[inline]
    pub(super) fn check(
        &self,
        table: &Table,
        outer: &Options,
        fs: &dyn Fs,
        node: &Node,
        entry_of: impl Fn(&Share) -> Result<Option<usize>, Refusal>,
        admits: impl Fn(&Share, usize) -> Result<bool, Refusal>,
    ) -> Result<(), Obstacle> {
        let top = local_dir(&outer.source).filter(|_| self.are_inside(outer));
        let Some(top) = top else { return Ok(()) };
        let Some(below) = fs.local_path(node)? else { return Ok(()) };
        for dir in top.join(below).ancestors().take_while(|dir| *dir != top) {
            let mut verdicts = Vec::new();
            for share in self.guards.get(dir).into_iter().flatten().map(|&at| &table.shares[at]) {
                let serves_dir = |&index: &usize| {
                    local_dir(&share.export.entries[index].options.source) == Some(dir)
                };
                if let Some(index) = entry_of(share)?.filter(serves_dir) {
                    verdicts.push(admits(share, index)?);
                }
            }
            if !verdicts.is_empty() && !verdicts.contains(&true) {
                return Err(Error::Denied.into());
            }
        }
        Ok(())
    }
}

impl Table {
    /// Refuses a node on a submount that has its own entry for this client. An NFS look-up would
    /// have entered that, so the handle is older than the entry or was made for another client.
    #[inline]
    pub(super) fn check_submounts(
        &self,
        top: &Path,
        outer: &Options,
        position: &Position,
        entry_of: impl Fn(&Share) -> Result<Option<usize>, Refusal>,
    ) -> Result<(), Refusal> {
        let (Position::MountPoint(mount) | Position::InsideMount(mount)) = position else {
            return Ok(());
        };
        if !outer.crossmnt {
            return Ok(());
        }
        for below in mount.ancestors().filter(|below| !below.as_os_str().is_empty()) {
            if let Some(inner) = self.share_at(&top.join(below))
                && entry_of(inner)?.is_some()
                && (below == &**mount || inner.is_mount_point)
            {
                return Err(Refusal::UnknownHandle);
            }
        }
        Ok(())
    }
}

fn local_dir(source: &Source) -> Option<&Path> {
    if let Source::Local(dir) = source { Some(dir) } else { None }
}
