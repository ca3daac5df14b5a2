//! Mounting and unmounting.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;
use std::{fs, io, thread};

use fuser::{Config, INodeNo, MountOption, Notifier, Session, SessionACL, SessionUnmounter};
use locks::Arbiter;
use rustix::fs::{AtFlags, CWD, StatxFlags, statx};
use sys::credentials::{act_as_server, server};
use vfs::Fs;

use crate::requests::{Requests, THREADS};
use crate::tree::Tree;

/// Several of the largest reads, so that one is fetched while another is copied.
const READ_AHEAD_KIB: u32 = 4096;

/// How long programs that still use an unmounted tree are served.
const LAST_CALLS: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct Settings {
    /// What the mount table shows as the source.
    pub name: String,
    /// What its calls are counted under.
    pub counted_as: String,
    pub views: Views,
    /// Nothing else changes the source while it is mounted.
    pub is_sole_writer: bool,
    pub read_only: bool,
    pub no_exec: bool,
    /// Changes to names and attributes are on stable storage when they return.
    pub sync: bool,
    pub acls: bool,
    pub readdirplus: bool,
    /// How many files and directories may be open at once, among all users.
    pub max_open: usize,
}

/// How what the file system answers depends on who asks, permissions aside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Views {
    Alike,
    /// Some users are refused altogether.
    Restricted,
    /// Some files are hidden from some users.
    Cloaked,
}

pub struct Mountable(Arc<Tree>);

pub struct Mount {
    tree: Arc<Tree>,
    unmounter: SessionUnmounter,
    notifier: Notifier,
    ended: Receiver<io::Result<()>>,
}

impl Mountable {
    /// Fails unless the root of `fs` can be read.
    pub fn new(fs: Arc<dyn Fs>, arbiter: Arc<Arbiter>, settings: Settings) -> io::Result<Self> {
        Ok(Self(Arc::new(Tree::new(fs, arbiter, settings)?)))
    }

    /// Mounts it on `dir`, and serves it on threads of its own. Root's mount admits all users.
    /// `on_end` is called once the kernel has let go of the mount, whoever unmounted it.
    pub fn mount(self, dir: &Path, on_end: impl FnOnce() + Send + 'static) -> io::Result<Mount> {
        let (config, tree) = (config(&self.0.settings), self.0);
        act_as_server()?;
        let mut session = Session::new(Requests::new(Arc::clone(&tree))?, dir, &config)?;
        let (unmounter, notifier) = (session.unmount_callable(), session.notifier());
        let (end, ended) = channel();
        thread::Builder::new().name("fuse".into()).spawn(move || {
            end.send(session.run()).ok();
            on_end();
        })?;
        if tree.is_immutable
            && let Err(error) = read_further_ahead(dir)
        {
            tracing::debug!("read-ahead stays as the kernel set it: {error}");
        }
        Ok(Mount { tree, unmounter, notifier, ended })
    }
}

impl Mount {
    /// Takes the mount out of the table, even if it is in use, unless it has gone already.
    pub fn stop(mut self) -> io::Result<()> {
        act_as_server()?;
        self.unmounter.unmount()?;
        self.ended.recv_timeout(LAST_CALLS).unwrap_or_else(|_| {
            tracing::warn!("programs still use the mount; their calls will fail");
            // Before it drops a file's pages, the kernel writes those that were changed in memory.
            for inode in self.tree.handles.inodes_being_written() {
                self.notifier.inval_inode(INodeNo(inode), 0, 0).ok();
            }
            Ok(())
        })
    }
}

fn config(settings: &Settings) -> Config {
    let mut config = Config::default();
    config.n_threads = Some(THREADS);
    config.acl = if server().uid == 0 { SessionACL::All } else { SessionACL::Owner };
    config.mount_options = vec![
        MountOption::FSName(settings.name.clone()),
        // `MountOption::Subtype` reaches the kernel only by way of fusermount3.
        MountOption::CUSTOM("subtype=tabard".into()),
        MountOption::NoSuid,
        MountOption::NoDev,
        if settings.read_only { MountOption::RO } else { MountOption::RW },
        if settings.no_exec { MountOption::NoExec } else { MountOption::Exec },
    ];
    config
}

/// The protocol can only lower a mount's read-ahead. Raising it takes root.
fn read_further_ahead(dir: &Path) -> io::Result<()> {
    let stat = statx(CWD, dir, AtFlags::STATX_DONT_SYNC, StatxFlags::empty())?;
    let device = format!("{}:{}", stat.stx_dev_major, stat.stx_dev_minor);
    let setting = PathBuf::from_iter(["/sys/class/bdi", &device, "read_ahead_kb"]);
    fs::write(setting, READ_AHEAD_KIB.to_string())
}
