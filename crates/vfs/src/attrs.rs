//! What is known of a file, and what can be changed.

use std::time::{SystemTime, UNIX_EPOCH};

/// Bits of [`Attrs::mode`].
pub mod mode {
    pub const SET_UID: u32 = 0o4000;
    pub const SET_GID: u32 = 0o2000;
    pub const STICKY: u32 = 0o1000;
    pub const ALL: u32 = 0o7777;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Directory,
    Symlink,
    BlockDevice,
    CharDevice,
    Socket,
    Fifo,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Device {
    pub major: u32,
    pub minor: u32,
}

impl Device {
    /// Linux's 32 bits: the major number lies between the minor's low byte and the rest of it.
    pub fn packed(self) -> u32 {
        (self.minor & 0xff) | (self.major & 0xfff) << 8 | (self.minor >> 8) << 20
    }

    pub fn from_packed(bits: u32) -> Self {
        Self { major: (bits >> 8) & 0xfff, minor: (bits & 0xff) | (bits >> 20) << 8 }
    }
}

/// A moment, counted from the Unix epoch. `nanos` is below one second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Time {
    pub secs: i64,
    pub nanos: u32,
}

impl Time {
    pub const NANOS_PER_SEC: u32 = 1_000_000_000;

    pub fn now() -> Self {
        let since = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self { secs: since.as_secs().cast_signed(), nanos: since.subsec_nanos() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attrs {
    pub kind: Kind,
    /// Permission, set-id and sticky bits, without the file's type.
    pub mode: u32,
    pub links: u32,
    pub uid: u32,
    pub gid: u32,
    pub size: u64,
    /// Bytes of storage taken.
    pub used: u64,
    pub device: Device,
    /// Names the file system within which `file_id` is unique. It survives restarts.
    pub fs_id: u64,
    pub file_id: u64,
    pub atime: Time,
    pub mtime: Time,
    pub ctime: Time,
    /// When the file was made, if the storage keeps that.
    pub birth: Option<Time>,
}

impl Attrs {
    pub fn is_dir(&self) -> bool {
        self.kind == Kind::Directory
    }

    pub fn ownership(&self) -> Ownership {
        Ownership { uid: self.uid, gid: self.gid, mode: self.mode }
    }

    pub fn owned(&self, Ownership { uid, gid, mode }: Ownership) -> Self {
        Self { uid, gid, mode, ..*self }
    }

    pub fn before(&self) -> Before {
        Before { size: self.size, mtime: self.mtime, ctime: self.ctime }
    }
}

/// The attributes that decide who may see and use a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ownership {
    pub uid: u32,
    pub gid: u32,
    pub mode: u32,
}

/// A node just before and just after a change, with no other client's change in between. From
/// this a client learns whether its cache is still good.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delta {
    pub before: Before,
    pub after: Attrs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Before {
    pub size: u64,
    pub mtime: Time,
    pub ctime: Time,
}

/// Attributes to set. `None` leaves one as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SetAttrs {
    pub mode: Option<u32>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub size: Option<u64>,
    pub atime: Option<SetTime>,
    pub mtime: Option<SetTime>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetTime {
    Now,
    To(Time),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn devices_are_numbered_as_the_c_library_does() {
        for (major, minor) in [(1, 3), (250, 70_000), (4095, 1_048_575)] {
            let packed = Device { major, minor }.packed();
            assert_eq!(u64::from(packed), rustix::fs::makedev(major, minor));
            assert_eq!(Device::from_packed(packed), Device { major, minor });
        }
    }
}
