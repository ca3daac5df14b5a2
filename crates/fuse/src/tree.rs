//! The mounted tree, and what the kernel may cache of it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use fuser::{Errno, FopenFlags, INodeNo};
use locks::Arbiter;
use parking_lot::Mutex;
use vfs::{Acl, AclKind, Attrs, Caller, Cx, Error, Fs, Kind, Node, NodeId, Rights};

use crate::credentials::Credentials;
use crate::handles::Handles;
use crate::inodes::{self, Inodes, ROOT};
use crate::refusal::{Outcome, patiently};
use crate::replies::{Described, Entry};
use crate::{Settings, Views};

/// How late a change may show that the kernel did not make, such as a new snapshot.
const CACHED_FOR: Duration = Duration::from_secs(1);

pub(crate) struct Tree {
    pub fs: Arc<dyn Fs>,
    pub settings: Settings,
    pub inodes: Mutex<Inodes>,
    pub handles: Handles,
    pub activity: activity::Export,
    pub is_immutable: bool,
    /// Whether the kernel may keep names and attributes, and show them to any user.
    pub is_cached: bool,
    has_acls: bool,
    root: NodeId,
}

impl Tree {
    pub(crate) fn new(
        fs: Arc<dyn Fs>,
        arbiter: Arc<Arbiter>,
        settings: Settings,
    ) -> io::Result<Self> {
        let mounter = Credentials::of_server();
        let cx = Cx { mounting: true, ..Cx::new(mounter.caller()) };
        let (root, volume) = patiently(|| {
            let root = fs.root(&cx)?;
            Ok((root.id, fs.volume(&cx, &root)?))
        })
        .map_err(|errno| io::Error::from_raw_os_error(errno.code()))?;
        Ok(Self {
            fs,
            inodes: Mutex::default(),
            handles: Handles::new(arbiter, settings.max_open),
            activity: activity::Export::new(&settings.counted_as),
            is_immutable: volume.immutable,
            is_cached: (volume.immutable || settings.is_sole_writer)
                && settings.views == Views::Alike,
            has_acls: volume.has_acls,
            settings,
            root,
        })
    }

    pub(crate) fn cx<'a>(&self, caller: Caller<'a>) -> Cx<'a> {
        Cx { origin: vfs::Origin::Fuse, durable: self.settings.sync, ..Cx::new(caller) }
    }

    /// The node as it is now, if the caller may know of it.
    pub(crate) fn node(&self, cx: &Cx, INodeNo(number): INodeNo) -> Result<Node, Error> {
        if number != ROOT {
            let id = self.inodes.lock().id(number).ok_or(Error::Stale)?;
            return self.fs.resolve(cx, &id);
        }
        match self.fs.resolve(cx, &self.root) {
            Err(Error::Stale) => self.fs.root(cx),
            found => found,
        }
    }

    pub(crate) fn shown_number(&self, id: &NodeId) -> u64 {
        if *id == self.root { ROOT } else { inodes::number_of(id) }
    }

    /// Tells the kernel of a node in `dir`.
    pub(crate) fn entry(&self, cx: &Cx, dir: &Node, node: &Node) -> Outcome<Entry> {
        let wanted = match self.may_share(cx, node)? {
            true => inodes::number_of(&node.id),
            false => inodes::private_number_of(&node.id, cx.caller.uid),
        };
        let name_for = self.names_cached(cx, dir);
        let mut inodes = self.inodes.lock();
        let number = inodes.place(&node.id, wanted).ok_or(Errno::ENFILE)?;
        inodes.remember(&node.id, number);
        Ok(self.entry_numbered(number, &node.attrs, name_for))
    }

    pub(crate) fn entry_numbered(&self, number: u64, attrs: &Attrs, name_for: Duration) -> Entry {
        let is_judged_by_lookup = matches!(attrs.kind, Kind::Fifo | Kind::Socket);
        let name_for = if is_judged_by_lookup { Duration::ZERO } else { name_for };
        Entry { node: self.described(number, attrs), name_for }
    }

    pub(crate) fn described(&self, number: u64, attrs: &Attrs) -> Described {
        Described::new(number, attrs, if self.is_cached { CACHED_FOR } else { Duration::ZERO })
    }

    /// The kernel follows a cached name without asking whether the user may search its directory.
    pub(crate) fn names_cached(&self, cx: &Cx, dir: &Node) -> Duration {
        let acl_agrees = || match self.fs.acl(cx, dir, AclKind::Access) {
            Ok(Some(acl)) => lets_all_search(&acl),
            Ok(None) | Err(_) => false,
        };
        let all_may_search = || dir.attrs.mode & 0o111 == 0o111 && (!self.has_acls || acl_agrees());
        if self.is_cached && all_may_search() { CACHED_FOR } else { Duration::ZERO }
    }

    /// Whether a file can become hidden from someone who has it open.
    pub(crate) fn can_hide_open_files(&self) -> bool {
        self.settings.views == Views::Cloaked && !self.is_immutable
    }

    pub(crate) fn page_caching(&self) -> FopenFlags {
        if self.is_immutable {
            FopenFlags::FOPEN_KEEP_CACHE
        } else if self.can_hide_open_files() {
            FopenFlags::FOPEN_DIRECT_IO
        } else {
            FopenFlags::empty()
        }
    }

    /// The kernel opens FIFOs and connects to sockets without asking. Whoever may not is therefore
    /// given an inode of their own, with nobody at its other end.
    fn may_share(&self, cx: &Cx, node: &Node) -> Outcome<bool> {
        let needed = match node.attrs.kind {
            Kind::Fifo => Rights::READ | Rights::WRITE,
            Kind::Socket => Rights::WRITE,
            _ => return Ok(true),
        };
        Ok(self.fs.access(cx, node)?.contains(needed))
    }

    /// Holds the caller to its permissions, where the file system would make allowances for NFS.
    pub(crate) fn require(&self, cx: &Cx, node: &Node, needed: Rights) -> Outcome<()> {
        if self.fs.access(cx, node)?.contains(needed) { Ok(()) } else { Err(Errno::EACCES.into()) }
    }
}

/// Of the entries that the mode does not show.
fn lets_all_search(acl: &Acl) -> bool {
    let named = acl.users.iter().chain(&acl.groups).map(|(_, rights)| rights);
    named.chain([&acl.owning_group]).all(|rights| rights.contains(Rights::EXECUTE))
}
