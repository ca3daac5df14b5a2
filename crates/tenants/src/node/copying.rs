//! Imports and exports. The tenant keeps running, and can be changed or restarted meanwhile.

use std::io;
use std::path::{Path, PathBuf};

use super::tenant::Tenant;
use super::{Node, Refusal};
use crate::errors::unless_absent;
use crate::ids::IdRanges;
use crate::name::Name;
use crate::record::{Phase, Record};
use crate::transfer::{self, Copied, GoOn, TO_THE_END};

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Import,
    /// Also of a tenant that was removed.
    Export,
}

impl Direction {
    fn phases(self) -> &'static [Phase] {
        match self {
            Self::Import => &[Phase::Active, Phase::Suspended],
            Self::Export => Phase::LASTING,
        }
    }

    fn copy(
        self,
        volume: &Path,
        folder: &Path,
        ids: &IdRanges,
        go_on: GoOn,
    ) -> Result<Copied, Refusal> {
        let copy = if self == Self::Import { transfer::import } else { transfer::export };
        copy(volume, folder, ids, go_on).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory if !folder.is_dir() => {
                Refusal::Invalid(error.to_string())
            }
            _ => error.into(),
        })
    }
}

impl Node {
    pub fn import(&self, name: &Name, folder: &Path) -> Result<Copied, Refusal> {
        self.copy(&*self.find(name)?, folder, Direction::Import).inspect(|_| self.note_import(name))
    }

    /// An export of a folder that has only now arrived was skipped.
    pub fn note_import(&self, name: &Name) {
        let reload = || {
            let tenant = self.find(name)?;
            let mut life = tenant.take_turn()?;
            let was_running = life.process.is_some();
            tenant.reload(&mut life)?;
            if was_running && life.process.is_none() {
                tenant.settle_or_retry(&mut life)
            } else {
                Ok(())
            }
        };
        if let Err(why) = reload() {
            tracing::warn!("{name}: no reload after the import: {:?}", why.to_string());
        }
    }

    pub fn export(&self, name: &Name, folder: &Path) -> Result<Copied, Refusal> {
        let tenant = self.find(name)?;
        let copied = self.copy(&tenant, folder, Direction::Export);
        if tenant.record().phase == Phase::Removed {
            tenant.settle_or_retry(&mut *tenant.take_turn()?)?;
        }
        copied
    }

    /// For a tenant of any node of the cluster, whose volume is at `volume`.
    pub(crate) fn copy_shared(
        &self,
        (name, record): (&Name, Record),
        volume: &Path,
        folder: &Path,
        direction: Direction,
        go_on: GoOn,
    ) -> Result<Copied, Refusal> {
        let record = super::boarding::among(name, record, direction.phases())?;
        direction.copy(volume, &self.usable(folder)?, &record.ids, go_on)
    }

    fn copy(
        &self,
        tenant: &Tenant,
        folder: &Path,
        direction: Direction,
    ) -> Result<Copied, Refusal> {
        let folder = self.usable(folder)?;
        let turn = tenant.take_turn()?;
        let _volume = tenant.claim_volume()?;
        let (record, volume) = (tenant.record_among(direction.phases())?, tenant.volume()?);
        drop(turn);
        direction.copy(&volume.root(), &folder, &record.ids, TO_THE_END)
    }

    fn usable(&self, folder: &Path) -> Result<PathBuf, Refusal> {
        let unusable = |why: String| Refusal::Invalid(format!("cannot use {folder:?}: {why}"));
        let real = real_path(folder).map_err(|error| unusable(error.to_string()))?;
        let overlaps = |own: &Path| real.starts_with(own) || own.starts_with(&real);
        if overlaps(&self.machine.state) {
            Err(unusable("it overlaps the node's state folder".into()))
        } else if self.machine.backend.iter().any(|backend| overlaps(backend.path())) {
            Err(unusable("it overlaps the folder of --volumes".into()))
        } else {
            Ok(real)
        }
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
