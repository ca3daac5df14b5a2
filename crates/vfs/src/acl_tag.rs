//! What an entry of a POSIX ACL is for. Linux's extended attributes and NFS_ACL agree on these.

pub const OWNER: u32 = 0x01;
pub const NAMED_USER: u32 = 0x02;
pub const OWNING_GROUP: u32 = 0x04;
pub const NAMED_GROUP: u32 = 0x08;
pub const MASK: u32 = 0x10;
pub const OTHER: u32 = 0x20;
/// NFS_ACL adds this to each tag of a default ACL.
pub const DEFAULT: u32 = 0x1000;
