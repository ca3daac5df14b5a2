//! Who is asking, and on what terms.

use std::net::IpAddr;
use std::time::Instant;

/// The ids of a caller: the client's above the `range_map` layer, the server's below it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Caller<'a> {
    pub uid: u32,
    pub gid: u32,
    /// Supplementary groups, in any order.
    pub groups: &'a [u32],
}

impl Caller<'_> {
    pub const ROOT: Caller<'static> = Caller { uid: 0, gid: 0, groups: &[] };
    /// A caller that gave no identity. No account has this id, and `range_map` makes it anonymous.
    pub const UNKNOWN: Caller<'static> = Caller { uid: u32::MAX, gid: u32::MAX, groups: &[] };

    pub fn is_root(&self) -> bool {
        self.uid == 0
    }

    pub fn in_group(&self, gid: u32) -> bool {
        self.gid == gid || self.groups.contains(&gid)
    }
}

/// Where a call comes from. It grants nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin<'a> {
    /// The server's own work.
    Server,
    Fuse,
    /// With the Kerberos principal, if there is one.
    Nfs(IpAddr, Option<&'a str>),
    /// With the account or principal, which is empty for an anonymous guest.
    Smb(IpAddr, &'a str),
}

/// What every call on a file system carries.
#[derive(Clone, Copy)]
pub struct Cx<'a> {
    pub caller: Caller<'a>,
    pub origin: Origin<'a>,
    /// Changes to names and attributes must be on stable storage when the call returns, and the
    /// loss of an unstable write must show in the verifier.
    pub durable: bool,
    /// The call is part of mounting, which even a caller with no other access may do.
    pub mounting: bool,
    /// The caller has no other access, whatever its ids.
    pub may_only_mount: bool,
    /// The call goes through an open of the file, so share reservations have had their say.
    pub through_open: bool,
    /// Owners and modes must be as they are now, not as a cache has them. Cloaking asks for this.
    pub current: bool,
    /// The node is resolved only to be acted on, and its attributes are no more than a hint to the
    /// client. They may be a moment old, unless `current` forbids that.
    pub in_passing: bool,
    /// A layer is at its own records, so [reserved](crate::xattr::is_reserved) attributes can be
    /// read and changed. No front end sets it.
    pub reserved_xattrs: bool,
    /// To be called before a wait for a disk or a network, so that other calls go on meanwhile.
    pub will_block: &'a dyn Fn(),
    /// A moment just past, by which the request had arrived. What a driver has seen since then is
    /// as good as new, unless it has changed something itself.
    pub arrived: Option<Instant>,
    /// Without it, a caller is slowed by making its call wait.
    pub sender: Option<&'a dyn Pausable>,
}

/// A source of requests that can be held back without holding a thread.
pub trait Pausable {
    /// No further request is started before `until`.
    fn pause(&self, until: Instant);
}

impl<'a> Cx<'a> {
    /// A context for work that nothing else waits behind.
    pub fn new(caller: Caller<'a>) -> Self {
        Self {
            caller,
            origin: Origin::Server,
            durable: false,
            mounting: false,
            may_only_mount: false,
            through_open: false,
            current: false,
            in_passing: false,
            reserved_xattrs: false,
            will_block: &|| (),
            arrived: None,
            sender: None,
        }
    }
}
