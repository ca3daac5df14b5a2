//! The mode and POSIX ACLs that come closest to a DACL without granting more.

use std::collections::BTreeSet;

use vfs::{Acl, Attrs, Rights};

use super::descriptor::{Ace, Dacl, Inherit};
use super::evaluation::allowed;
use super::from_posix::Posix;
use super::sid::Sid;
use crate::opens::Access;

impl Posix {
    pub(super) fn within(dacl: &Dacl, attrs: &Attrs) -> Self {
        let Some(aces) = &dacl.aces else {
            let mode = if attrs.is_dir() { 0o777 } else { 0o666 | (attrs.mode & 0o111) };
            return Self { access: Acl::from_mode(mode), default: None };
        };
        let effective: Vec<&Ace> = aces.iter().filter(|ace| ace.is_effective()).collect();
        let access = acl(&effective, &Sid::User(attrs.uid), &Sid::Group(attrs.gid));
        // A default ACL reaches files and directories alike, at any depth.
        let is_handed_down = |ace: &&Ace| match ace.allows {
            true => ace.inherit & (Inherit::BY_ALL | Inherit::ONE_LEVEL) == Inherit::BY_ALL,
            false => ace.inherit.intersects(Inherit::BY_ALL),
        };
        let handed_down: Vec<&Ace> = aces.iter().filter(is_handed_down).collect();
        let hands_down =
            attrs.is_dir() && aces.iter().any(|it| it.inherit.intersects(Inherit::BY_ALL));
        let default = hands_down.then(|| acl(&handed_down, &Sid::CreatorOwner, &Sid::CreatorGroup));
        Self { access, default }
    }
}

/// An entry that allows counts for a class only if it surely applies to all in it. One that denies
/// counts if it may apply to any.
fn acl(aces: &[&Ace], owner: &Sid, group: &Sid) -> Acl {
    let rights = |is_own: &dyn Fn(&Sid) -> bool, may_be_in_groups: bool| {
        let counts = |ace: &&Ace| {
            let is_group = matches!(ace.sid, Sid::Group(_)) || ace.sid == *group;
            is_own(&ace.sid)
                || ace.sid.is_any_user()
                || (!ace.allows && is_group && may_be_in_groups)
        };
        rights_for(allowed(aces.iter().copied().filter(counts)))
    };
    let named = |id_of: fn(&Sid) -> Option<u32>, sid_of: fn(u32) -> Sid| {
        let others = aces.iter().filter(|ace| ace.sid != *owner && ace.sid != *group);
        let ids: BTreeSet<u32> = others.filter_map(|ace| id_of(&ace.sid)).collect();
        ids.into_iter().map(|id| (id, rights(&|sid| *sid == sid_of(id), true))).collect()
    };
    let mut acl = Acl {
        owner: rights(&|sid| sid == owner || *sid == Sid::OwnerRights, false),
        users: named(|sid| if let Sid::User(uid) = sid { Some(*uid) } else { None }, Sid::User),
        owning_group: rights(&|sid| sid == group, true),
        groups: named(|sid| if let Sid::Group(gid) = sid { Some(*gid) } else { None }, Sid::Group),
        mask: None,
        other: rights(&|_| false, false),
    };
    if acl.is_extended() {
        // Linux passes over an ACL whose mask is empty, which would lift its denials.
        let widest = acl.widest_mask();
        acl.mask = Some(if widest.is_empty() { acl.other } else { widest });
    }
    acl
}

fn rights_for(access: Access) -> Rights {
    let mut rights = Rights::empty();
    rights.set(Rights::READ, access.contains(Access::READ_DATA));
    rights.set(Rights::WRITE, access.contains(Access::WRITE_DATA));
    rights.set(Rights::EXECUTE, access.contains(Access::EXECUTE));
    rights
}
