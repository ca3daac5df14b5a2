//! Imports and exports. The tenant keeps running, and can be changed or restarted meanwhile.

use std::io;
use std::path::{Path, PathBuf};

use super::tenant::Tenant;
use super::{Node, Refusal};
use crate::folder::unless_absent;
use crate::ids::IdRanges;
use crate::name::Name;
use crate::record::Phase;
use crate::transfer::{self, Copied};

type Copy = fn(&Path, &Path, &IdRanges) -> io::Result<Copied>;

impl Node {
    pub fn import(&self, name: &Name, folder: &Path) -> Result<Copied, Refusal> {
        let tenant = self.find(name)?;
        let copied =
            self.copy(&tenant, &[Phase::Active, Phase::Suspended], folder, transfer::import)?;
        // An export of a folder that has only now arrived was skipped.
        let reloaded = tenant.take_turn().and_then(|mut life| {
            let was_running = life.process.is_some();
            tenant.reload(&mut life)?;
            if was_running && life.process.is_none() {
                tenant.settle_or_retry(&mut life)
            } else {
                Ok(())
            }
        });
        if let Err(why) = reloaded {
            tracing::warn!("{name}: no reload after the import: {:?}", why.to_string());
        }
        Ok(copied)
    }

    /// Also of a tenant that was removed.
    pub fn export(&self, name: &Name, folder: &Path) -> Result<Copied, Refusal> {
        let tenant = self.find(name)?;
        let copied = self.copy(&tenant, Phase::LASTING, folder, transfer::export);
        if tenant.record().phase == Phase::Removed {
            tenant.settle_or_retry(&mut *tenant.take_turn()?)?;
        }
        copied
    }

    fn copy(
        &self,
        tenant: &Tenant,
        phases: &[Phase],
        folder: &Path,
        copy: Copy,
    ) -> Result<Copied, Refusal> {
        let unusable = |why: String| Refusal::Invalid(format!("cannot use {folder:?}: {why}"));
        let folder = real_path(folder).map_err(|error| unusable(error.to_string()))?;
        if folder.starts_with(&self.machine.state) || self.machine.state.starts_with(&folder) {
            return Err(unusable("it overlaps the node's state folder".into()));
        }
        let turn = tenant.take_turn()?;
        let _volume = tenant.claim_volume()?;
        let (record, volume) = (tenant.record_among(phases)?, tenant.volume()?);
        drop(turn);
        copy(&volume.root(), &folder, &record.ids).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory if !folder.is_dir() => {
                Refusal::Invalid(error.to_string())
            }
            _ => error.into(),
        })
    }
}

/// `path` without links or `..`. Its last part need not exist.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    if !path.is_absolute() {
        return Err(io::Error::other("it is not an absolute path"));
    }
    match (unless_absent(path.symlink_metadata())?, path.parent().zip(path.file_name())) {
        (None, Some((parent, name))) => Ok(parent.canonicalize()?.join(name)),
        _ => path.canonicalize(),
    }
}
