//! The most generous POSIX ACLs that let nobody read, write or execute against an NFSv4 ACL.
//!
//! Each POSIX entry gets what the NFSv4 ACL allows everyone whom that entry can apply to, whichever
//! groups they are in. Rights that POSIX does not keep apart, such as reading attributes, are as
//! POSIX has them.

use std::collections::BTreeSet;

use foldhash::HashMap;
use vfs::{Acl, Kind, Rights};

use super::{
    APPEND_DATA, Ace, Aces, DELETE_CHILD, EXECUTE, INHERIT, INHERIT_ONLY, NO_PROPAGATE, PosixAcls,
    READ_DATA, WRITE_DATA, Who,
};
use crate::v4::status::{Outcome, Status};

impl Aces {
    pub(in crate::v4::objects) fn to_posix(&self, kind: Kind) -> Outcome<PosixAcls> {
        if kind == Kind::Symlink || !self.0.iter().all(|ace| ace.can_be_kept(kind)) {
            return Err(Status::AttrNotSupp);
        }
        let effective = self.0.iter().filter(|ace| ace.inheritance & INHERIT_ONLY == 0);
        let inherited = self.0.iter().filter(|ace| ace.inheritance & INHERIT != 0);
        let access = translate(effective, kind)?;
        let mut default =
            inherited.clone().next().map(|_| translate(inherited.clone(), kind)).transpose()?;
        // Otherwise one inherited entry for a colleague would lock makers out of their new files.
        // It gives them nothing that they could not give themselves.
        if let Some(default) = &mut default
            && !inherited.clone().any(|ace| ace.who == Who::Owner)
        {
            default.owner = access.owner;
        }
        Ok(PosixAcls { access, default })
    }
}

impl Ace {
    /// A default ACL goes to files and directories at any depth. Only a denial may be widened so.
    fn can_be_kept(&self, kind: Kind) -> bool {
        let is_whole = self.inheritance & (INHERIT | NO_PROPAGATE) == INHERIT;
        let is_inherited = kind == Kind::Directory && self.inheritance & INHERIT != 0;
        self.inheritance == 0 || (is_inherited && (is_whole || !self.allows))
    }
}

fn translate<'a>(aces: impl Iterator<Item = &'a Ace>, kind: Kind) -> Outcome<Acl> {
    // A right that an earlier entry settles for the same principal is never reached.
    let mut settled: HashMap<Who, u32> = HashMap::default();
    let live = |ace: &Ace| {
        let earlier = settled.entry(ace.who).or_default();
        let mask = ace.mask & !*earlier;
        *earlier |= mask;
        Ace { mask, ..*ace }
    };
    let aces: Vec<Ace> = aces.map(live).collect();
    let (mut users, mut groups) = (BTreeSet::new(), BTreeSet::new());
    for ace in &aces {
        match ace.who {
            Who::User(id) => _ = users.insert(id),
            Who::Group(id) => _ = groups.insert(id),
            _ => {}
        }
    }
    if 4 + users.len() + groups.len() > Acl::MAX_ENTRIES {
        return Err(Status::FBig);
    }
    let rights = |who| assured(&aces, who, kind);
    let mut acl = Acl {
        owner: rights(Who::Owner),
        users: users.into_iter().map(|id| (id, rights(Who::User(id)))).collect(),
        owning_group: rights(Who::OwningGroup),
        groups: groups.into_iter().map(|id| (id, rights(Who::Group(id)))).collect(),
        mask: None,
        other: rights(Who::Everyone),
    };
    if acl.is_extended() {
        let all = acl.widest_mask();
        // Linux passes over an ACL whose mask is empty, and would treat those named as others.
        acl.mask = Some(if all.is_empty() { acl.other } else { all });
    }
    Ok(acl)
}

/// What is allowed to every caller whom the POSIX entry for `class` can apply to.
fn assured(aces: &[Ace], class: Who, kind: Kind) -> Rights {
    let (mut allowed, mut denied) = (0, 0);
    for ace in aces {
        let is_about = ace.who == class || ace.who == Who::Everyone;
        let may_be_about = match ace.who {
            Who::User(_) => class == Who::Owner,
            Who::OwningGroup | Who::Group(_) => class != Who::Everyone,
            Who::Owner | Who::Everyone => false,
        };
        if ace.allows && is_about {
            allowed |= ace.mask & !denied;
        } else if !ace.allows && (is_about || may_be_about) {
            denied |= ace.mask & !allowed;
        }
    }
    // Whoever may add entries may remove them, unless that is denied (RFC 7530, 6.2.1.3.2).
    let may_write = allowed & (WRITE_DATA | APPEND_DATA) == WRITE_DATA | APPEND_DATA
        && (kind != Kind::Directory || denied & DELETE_CHILD == 0);
    let mut rights = Rights::empty();
    rights.set(Rights::READ, allowed & READ_DATA != 0);
    rights.set(Rights::WRITE, may_write);
    rights.set(Rights::EXECUTE, allowed & EXECUTE != 0);
    rights
}
