//! Directories that ask for Kerberos, TLS or grants, and that lie inside other exports.
//!
//! A look-up enters such an export, but a client can get past that: with an older handle of the
//! outer export, or where `source=` gives the directory another name. So there, each file's place
//! on the disk decides.

use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use vfs::{Error, Node};

use super::table::Share;
use super::{Admitted, Obstacle, Refusal, Visitor};
use crate::Source;

#[derive(Default)]
pub(super) struct Fences {
    /// The shares that guard each directory.
    guards: HashMap<PathBuf, Vec<usize>>,
    /// The served directories that have a guarded one below them.
    around: HashSet<PathBuf>,
}

impl Fences {
    pub(super) fn new(shares: &[Share]) -> Self {
        let served = || {
            shares.iter().enumerate().flat_map(|(index, share)| {
                share.export.entries.iter().filter_map(move |entry| {
                    Some((index, local_dir(&entry.options.source)?, entry.options.is_guarded()))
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
}

impl Admitted<'_> {
    /// Refuses a node inside a guarded directory whose exports list the visitor's machine, unless
    /// one of them would let the visitor in.
    #[inline]
    pub(super) fn check_fences(&self, node: &Node, visitor: &Visitor) -> Result<(), Obstacle> {
        let Fences { around, guards } = &self.table.fences;
        let is_around = |top: &&Path| !around.is_empty() && around.contains(*top);
        let Some(top) = local_dir(&self.options().source).filter(is_around) else { return Ok(()) };
        let Some(below) = self.fs.local_path(node)? else { return Ok(()) };
        let visitor = Visitor { mounting: false, ..*visitor };
        for dir in top.join(below).ancestors().take_while(|dir| *dir != top) {
            let mut verdicts = Vec::new();
            for &share in guards.get(dir).into_iter().flatten() {
                verdicts.extend(self.would_admit(&self.table.shares[share], dir, &visitor)?);
            }
            if !verdicts.is_empty() && !verdicts.contains(&true) {
                return Err(Error::Denied.into());
            }
        }
        Ok(())
    }

    /// `None` if the share's entry for the visitor, if any, serves some other directory.
    fn would_admit(
        &self,
        share: &Share,
        dir: &Path,
        visitor: &Visitor,
    ) -> Result<Option<bool>, Refusal> {
        let serves_dir =
            |&index: &usize| local_dir(&share.export.entries[index].options.source) == Some(dir);
        let Some(index) = self.table.entry_of(share, visitor)?.filter(serves_dir) else {
            return Ok(None);
        };
        match self.table.enter(share, index, visitor) {
            Err(Refusal::NameLookupFailed) => Err(Refusal::NameLookupFailed),
            entered => Ok(Some(entered.is_ok_and(|inner| !inner.lacks_grant))),
        }
    }
}

fn local_dir(source: &Source) -> Option<&Path> {
    if let Source::Local(dir) = source { Some(dir) } else { None }
}
