//! A directory's size, as each file system keeps it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use rustix::fs::{XattrFlags, fsetxattr};

use super::Kind;
use super::ceph::attribute;
use super::mount::Mount;
use crate::volume::VolumeUsage;

const CEPH_LIMIT: &str = "ceph.quota.max_bytes";
/// Holds the size where the file system cannot.
const NOTE: &str = "size";

#[derive(Clone, Debug)]
pub(super) enum Quotas {
    Ceph,
    None,
}

impl Quotas {
    pub(super) fn of(mount: &Mount) -> Self {
        match mount.kind() {
            Kind::Ceph => Self::Ceph,
            Kind::Gluster | Kind::Plain => Self::None,
        }
    }

    pub(super) fn set(&self, directory: &Path, size: u64) -> io::Result<()> {
        let (opened, text) = (File::open(directory)?, size.to_string());
        match self {
            Self::Ceph => fsetxattr(&opened, CEPH_LIMIT, text.as_bytes(), XattrFlags::empty())?,
            Self::None => {
                let spare = directory.join("spare");
                let mut note = File::create(&spare)?;
                note.write_all(text.as_bytes())?;
                note.sync_all()?;
                fs::rename(spare, directory.join(NOTE))?;
            }
        }
        opened.sync_all()
    }

    pub(super) fn usage(&self, directory: &Path) -> io::Result<VolumeUsage> {
        let number = |text: String| text.trim().parse::<u64>().map_err(io::Error::other);
        let (size, used, files) = match self {
            Self::Ceph => {
                let read = |name| number(attribute(directory, name)?);
                (read(CEPH_LIMIT)?, read("ceph.dir.rbytes")?, read("ceph.dir.rentries")?)
            }
            Self::None => (number(fs::read_to_string(directory.join(NOTE))?)?, 0, 0),
        };
        Ok(VolumeUsage { size, used, available: size.saturating_sub(used), files, max_files: 0 })
    }
}
