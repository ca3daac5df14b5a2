//! The node's side: finding and making what a guest needs, anew for each start.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::helpers::{Qemu, Virtiofsd};
use super::initramfs::Contents;
use super::kernel::Kernel;
use super::warden::Charter;
use super::{Role, Shape};
use crate::Program;
use crate::disk::make_folders;
use crate::errors::Step;
use crate::record::{Record, Terms};

/// What the administrator has chosen for all of a node's virtual machines.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// `None` for the newest in `/boot`.
    pub kernel: Option<PathBuf>,
    /// `None` for the one that is installed.
    pub virtiofsd: Option<PathBuf>,
    /// Even if KVM seems to work.
    pub emulate: bool,
}

pub(crate) struct Outfitter {
    /// Holds the one initramfs, which all guests share in the host's cache.
    folder: Mutex<PathBuf>,
}

impl Outfitter {
    /// `state` is the node's folder.
    pub(crate) fn new(state: &Path) -> Self {
        Self { folder: Mutex::new(state.join("guests")) }
    }

    /// The arguments that make `program` the tenant's warden.
    pub(crate) fn to_start(
        &self,
        program: &dyn Program,
        record: &Record,
        shape: Shape,
    ) -> io::Result<Vec<OsString>> {
        let options = program.machines();
        let outfit = || {
            let kernel = Kernel::find(options.kernel.as_deref())?;
            let virtiofsd = Virtiofsd::find(options.virtiofsd.as_deref())?;
            let initramfs = self.initramfs(&Contents::gather(program.path(), &kernel.modules)?)?;
            let qemu = Qemu::find(kernel.image, initramfs, options.emulate)?;
            let terms = Terms { memory: Some(shape.memory()), ..record.terms.clone() };
            let to_serve = program.to_serve(&terms);
            let (program, id_map) = (program.path().into(), record.ids.kernel_map());
            let charter = Charter { program, to_serve, id_map, shape, qemu, virtiofsd };
            Role::Warden(Box::new(charter)).arguments()
        };
        outfit().step("make a virtual machine")
    }

    /// Guests that run keep the one that they have.
    fn initramfs(&self, contents: &Contents) -> io::Result<PathBuf> {
        let folder = self.folder.lock();
        let path = folder.join(format!("initramfs-{}", contents.fingerprint()?));
        let make = || {
            make_folders(&folder)?;
            fs::read_dir(&*folder)?.try_for_each(|old| fs::remove_file(old?.path()))?;
            let draft = folder.join("draft");
            let file = File::create(&draft)?;
            contents.pack(&file)?;
            // qemu runs as the tenant.
            file.set_permissions(Permissions::from_mode(0o644))?;
            file.sync_all()?;
            fs::rename(draft, &path)
        };
        if !path.exists() {
            make().step(format_args!("write {path:?}"))?;
        }
        Ok(path)
    }
}
