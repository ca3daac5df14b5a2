//! Noticing that the volumes have been mounted anew under a running node.
//!
//! A new mount of CephFS is a session that etcd does not know, and that no fence would shut out.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, open};

pub(super) struct Anchor {
    top: PathBuf,
    pub(super) device: u64,
    /// While this is open, no later mount gets that number.
    _held: File,
}

impl Anchor {
    pub(super) fn at(top: &Path) -> io::Result<Self> {
        let held = File::from(open(top, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?);
        Ok(Self { top: top.into(), device: held.metadata()?.dev(), _held: held })
    }

    pub(super) fn check(&self) -> io::Result<()> {
        let why = "the volumes are no longer on the mount that the node began with; restart it";
        let is_same = self.top.metadata()?.dev() == self.device;
        is_same.then_some(()).ok_or_else(|| io::Error::other(why))
    }
}
