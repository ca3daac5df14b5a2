//! The shared file system that holds the tenants of a cluster.
//!
//! | Below `--volumes` | Holds |
//! |---|---|
//! | `tenants/NAME/` | All that follows a tenant from node to node. Only root can enter. |
//! | `tenants/NAME/volume/`, `state/` | Root's, with the quota. The tenant has `files/` in each. |
//! | `probes/NODE` | What a node writes to learn whether it still can. |
//!
//! Any call into such a file system can hang for good. [`Backend::probe`] and [`Backend::fence`]
//! never do, and [`Backend::session`] makes none.

mod anchor;
mod ceph;
mod directory;
mod gluster;
mod mount;
mod probe;
mod quota;
mod trial;

use std::fmt;
use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::disk::sync_parent;
use crate::errors::{Step, refusal, unless_absent};
use crate::name::Name;
use crate::tool::run_within;
use anchor::Anchor;
pub use directory::Directory;
use mount::Mount;
use probe::Probe;
use quota::Quotas;
pub(crate) use quota::ceph_quota;

/// For a fence command. A power switch can be slow.
const TIME_TO_FENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Ceph,
    Gluster,
    /// Any other. It has no quotas, so sizes are noted but not enforced.
    Plain,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// This node's name, which must be good as a file's.
    pub node: String,
    /// A program that gets a node's name as its only argument, and succeeds once nothing that runs
    /// there can write to the file system. On CephFS it runs after the blocklisting.
    pub fence_command: Option<PathBuf>,
    /// Ceph's configuration, and the user who may fence, if they are not the `ceph` command's own.
    pub ceph_config: Option<PathBuf>,
    pub ceph_user: Option<String>,
}

/// What other nodes need to fence this one. It holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Session {
    /// One mount. It is the same after a restart of the node, and dead for good once fenced.
    Ceph(ceph::Client),
    /// One run of the node. What a fence command has done, only the administrator can know.
    Run { id: u64 },
}

pub struct Backend {
    top: PathBuf,
    kind: Kind,
    options: Options,
    session: Session,
    quotas: Quotas,
    probe: Probe,
    anchor: Arc<Anchor>,
}

impl Backend {
    /// Refuses a mount that could lose data or ignore permissions, and says how to mend it.
    pub fn open(volumes: &Path, options: Options) -> io::Result<Self> {
        let open = || {
            let find = || {
                let top = volumes.canonicalize()?;
                io::Result::Ok((Arc::new(Anchor::at(&top)?), Mount::holding(&top)?, top))
            };
            let (anchor, mount, top) = find().map_err(|error| explain_absence(volumes, error))?;
            let kind = mount.kind();
            mount.check()?;
            let session = match kind {
                Kind::Ceph => Session::Ceph(ceph::Client::of(&top, &options)?),
                Kind::Gluster | Kind::Plain => Session::Run { id: random()? },
            };
            for folder in ["tenants", "probes"] {
                make_folder(&top.join(folder))?;
            }
            trial::run(&top.join("probes").join(format!(".{}", options.node)), &mount)?;
            let probe = Probe::start(top.join("probes").join(&options.node), Arc::clone(&anchor))?;
            let quotas = Quotas::of(&mount)?;
            io::Result::Ok(Self { top, kind, options, session, quotas, probe, anchor })
        };
        open().step(format_args!("keep volumes in {volumes:?}"))
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn path(&self) -> &Path {
        &self.top
    }

    /// As it was when this was opened. After a new mount, open the back end again.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Tells this mount from an earlier one that a server still has.
    pub(crate) fn device(&self) -> u64 {
        self.anchor.device
    }

    /// Whether [`Self::path`] still leads to the mount of [`Self::session`].
    pub(crate) fn check_mount(&self) -> io::Result<()> {
        self.anchor.check()
    }

    /// Without this, no tenant may be taken from a node that does not hand it over.
    pub fn can_fence(&self) -> bool {
        self.kind == Kind::Ceph || self.options.fence_command.is_some()
    }

    /// Succeeds only once nothing that `node` has written or will write through `session` can
    /// arrive any more. It can be repeated.
    pub fn fence(&self, node: &str, session: &Session) -> io::Result<()> {
        let fence = || {
            match (&self.session, session) {
                (Session::Ceph(own), Session::Ceph(other)) => own.fence(other, &self.options)?,
                (Session::Run { .. }, Session::Run { .. }) if self.can_fence() => {}
                (Session::Run { .. }, Session::Run { .. }) => {
                    return Err(io::Error::new(ErrorKind::Unsupported, "no fence command is set"));
                }
                _ => return Err(refusal("its volumes are on another kind of file system")),
            }
            self.options.fence_command.iter().try_for_each(|program| {
                run_within(Command::new(program).arg(node), TIME_TO_FENCE).map(drop)
            })
        };
        fence().step(format_args!("fence {node}"))
    }

    /// Shuts out a mount that this machine had before, which takes no fence command.
    pub(crate) fn end_session(&self, earlier: &Session) -> io::Result<()> {
        let (Session::Ceph(own), Session::Ceph(earlier)) = (&self.session, earlier) else {
            return Err(refusal("its volumes were on another kind of file system"));
        };
        own.fence(earlier, &self.options).step("shut out this node's earlier mount")
    }

    /// Writes and syncs a few bytes. `TimedOut` means that the file system is silent; that write
    /// stays under way, and later probes wait for it.
    pub fn probe(&self, patience: Duration) -> io::Result<()> {
        self.probe.run(patience).step(format_args!("write to {:?}", self.top))
    }

    /// For whatever else must follow the tenant. [`Directory::create`] makes it if need be.
    pub fn folder(&self, name: &Name) -> PathBuf {
        self.top.join("tenants").join(name.as_str())
    }

    pub fn volume(&self, name: &Name) -> Directory {
        Directory::new(self.folder(name).join("volume"), self.quotas.clone())
    }

    pub fn state(&self, name: &Name) -> Directory {
        Directory::new(self.folder(name).join("state"), self.quotas.clone())
    }

    /// Deletes the tenant's whole [folder](Self::folder). It can be repeated.
    pub fn delete(&self, name: &Name) -> io::Result<()> {
        let folder = self.folder(name);
        [self.volume(name), self.state(name)].iter().for_each(|it| self.quotas.forget(it.path()));
        unless_absent(fs::remove_dir_all(&folder)).map(drop).step(format_args!("delete {folder:?}"))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Ceph => "CephFS",
            Self::Gluster => "GlusterFS",
            Self::Plain => "a shared folder",
        })
    }
}

/// Keeps a mistyped path on a machine's own disk from being blamed on a fence.
fn explain_absence(volumes: &Path, error: io::Error) -> io::Error {
    let is_of_the_path = matches!(
        Errno::from_io_error(&error),
        Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::NAMETOOLONG)
    );
    let is_plain = || Mount::nearest(volumes).is_none_or(|mount| mount.kind() == Kind::Plain);
    if is_of_the_path && is_plain() { error } else { perhaps_fenced(error) }
}

/// A mount that has been shut out fails in many ways, of which one is to seem absent.
fn perhaps_fenced(error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{error}; if this node was fenced, mount it again"))
}

/// Only root can enter it. It may be there already, and is durable when this returns.
fn make_folder(path: &Path) -> io::Result<()> {
    match DirBuilder::new().mode(0o700).create(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        made => made.and_then(|()| sync_parent(path)),
    }
}

pub(crate) fn random() -> io::Result<u64> {
    let mut bytes = [0; 8];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
    // JSON's readers may hold a number in a double.
    Ok(u64::from_le_bytes(bytes) >> 11)
}

#[cfg(test)]
mod tests {
    use std::ffi::CString;
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::symlink;

    use rustix::mount::{MountFlags, mount};

    use super::*;

    fn blames_a_fence(volumes: &str) -> bool {
        let opened = Backend::open(volumes.as_ref(), Options::default());
        opened.err().unwrap().to_string().ends_with("if this node was fenced, mount it again")
    }

    /// A FUSE mount whose server is gone.
    fn mount_dead(point: &str, file_system: &str) {
        let device = fs::File::options().read(true).write(true).open("/dev/fuse").unwrap();
        let fd = device.as_raw_fd();
        let options = format!("fd={fd},rootmode=40000,user_id=0,group_id=0");
        let options = CString::new(options).unwrap();
        fs::create_dir(point).unwrap();
        mount("dead", point, file_system, MountFlags::empty(), &*options).unwrap();
    }

    #[test]
    fn a_fence_is_blamed_only_where_it_can_be_the_cause() {
        testkit::isolated(|| {
            fs::write("/run/file", "").unwrap();
            symlink("loop", "/run/loop").unwrap();
            mount_dead("/run/ceph", "fuse.ceph-fuse");
            mount_dead("/run/other", "fuse.other");
            for mistyped in ["/run/cehp", "/run/cehp/volumes", "/run/file/a", "/run/loop", "cehp"] {
                assert!(!blames_a_fence(mistyped), "{mistyped}");
            }
            for dead in ["/run/ceph", "/run/ceph/volumes", "/run/other/volumes"] {
                assert!(blames_a_fence(dead), "{dead}");
            }
            let seems_absent = explain_absence("/run/ceph/volumes".as_ref(), Errno::NOENT.into());
            assert!(seems_absent.to_string().contains("fenced"), "{seems_absent}");
        });
    }
}
