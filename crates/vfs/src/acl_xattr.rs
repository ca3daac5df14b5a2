//! ACLs as Linux's extended attributes hold them.
//!
//! The layout is that of `<linux/posix_acl_xattr.h>`: a version, then a tag, rights and an id for
//! each entry.

use crate::acl_tag::{MASK, NAMED_GROUP, NAMED_USER, OTHER, OWNER, OWNING_GROUP};
use crate::{Acl, AclKind, Rights};

const VERSION: [u8; 4] = 2u32.to_le_bytes();
const NO_ID: u32 = u32::MAX;

impl AclKind {
    pub fn xattr_name(self) -> &'static str {
        match self {
            Self::Access => "system.posix_acl_access",
            Self::Default => "system.posix_acl_default",
        }
    }
}

impl Acl {
    pub fn to_xattr(&self) -> Vec<u8> {
        let mut bytes = VERSION.to_vec();
        let mut put = |tag: u32, (id, rights): (u32, Rights)| {
            bytes.extend((tag | rights.bits() << 16).to_le_bytes());
            bytes.extend(id.to_le_bytes());
        };
        put(OWNER, (NO_ID, self.owner));
        self.users.iter().for_each(|user| put(NAMED_USER, *user));
        put(OWNING_GROUP, (NO_ID, self.owning_group));
        self.groups.iter().for_each(|group| put(NAMED_GROUP, *group));
        self.mask.iter().for_each(|mask| put(MASK, (NO_ID, *mask)));
        put(OTHER, (NO_ID, self.other));
        bytes
    }

    pub fn from_xattr(bytes: &[u8]) -> Option<Self> {
        let (entries, []) = bytes.strip_prefix(&VERSION)?.as_chunks::<8>() else { return None };
        let mut acl = Self::from_mode(0);
        for &[tag_low, tag_high, rights, _, id @ ..] in entries {
            let (id, rights) = (u32::from_le_bytes(id), Rights::from_bits_truncate(rights.into()));
            match u32::from_le_bytes([tag_low, tag_high, 0, 0]) {
                OWNER => acl.owner = rights,
                NAMED_USER => acl.users.push((id, rights)),
                OWNING_GROUP => acl.owning_group = rights,
                NAMED_GROUP => acl.groups.push((id, rights)),
                MASK => acl.mask = Some(rights),
                OTHER => acl.other = rights,
                _ => return None,
            }
        }
        Some(acl)
    }
}
