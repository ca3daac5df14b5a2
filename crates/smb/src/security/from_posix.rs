//! The descriptor that says what a mode and POSIX ACLs say.

use vfs::{Acl, AclKind, Attrs, Error, Node, Rights};

use super::descriptor::{Ace, Control, Dacl, Descriptor, Inherit};
use super::sid::Sid;
use crate::call::Call;
use crate::opens::Access;
use crate::status::Result;

/// What POSIX lets anyone do who can reach a file.
pub(super) const OF_ANYONE: Access =
    Access::READ_ATTRIBUTES.union(Access::READ_CONTROL).union(Access::SYNCHRONIZE);
/// What it lets the owner do, whatever the mode.
pub(super) const OF_OWNER: Access = (Access::WRITE_DAC.union(Access::WRITE_OWNER))
    .union(Access::WRITE_ATTRIBUTES)
    .union(Access::DELETE)
    .union(OF_ANYONE);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Posix {
    pub access: Acl,
    pub default: Option<Acl>,
}

impl Posix {
    pub(super) fn of(call: &Call, node: &Node) -> Result<Self> {
        let access = acl(call, node, AclKind::Access)?;
        let access = access.unwrap_or_else(|| Acl::from_mode(node.attrs.mode));
        Ok(Self { access, default: acl(call, node, AclKind::Default)? })
    }

    pub(super) fn descriptor(&self, attrs: &Attrs) -> Descriptor {
        let (owner, group) = (Sid::User(attrs.uid), Sid::Group(attrs.gid));
        let mut aces = entries(&self.access, [&owner, &group], attrs.is_dir(), Inherit::empty());
        if let Some(default) = &self.default {
            let creators = [&Sid::CreatorOwner, &Sid::CreatorGroup];
            aces.extend(entries(default, creators, true, Inherit::BY_ALL | Inherit::ONLY));
        }
        // Protected, or Windows would add what the parent hands down whenever it is edited.
        let dacl = Dacl { control: Control::PROTECTED, aces: Some(aces) };
        Descriptor { owner: Some(owner), group: Some(group), dacl: Some(dacl) }
    }
}

pub(super) fn acl(call: &Call, node: &Node, kind: AclKind) -> Result<Option<Acl>> {
    if !kind.applies_to(node.attrs.kind) {
        return Ok(None);
    }
    match call.fs.acl(&call.cx, node, kind) {
        Err(Error::Unsupported) => Ok(None),
        acl => Ok(acl?),
    }
}

pub(super) fn access_for(rights: Rights, is_dir: bool) -> Access {
    let mut access = Access::empty();
    for (right, meaning) in [
        (Rights::READ, Access::FILE_READ),
        (Rights::WRITE, Access::FILE_WRITE),
        (Rights::EXECUTE, Access::FILE_EXECUTE),
    ] {
        if rights.contains(right) {
            access |= meaning;
        }
    }
    access.set(Access::DELETE_CHILD, is_dir && rights.contains(Rights::WRITE));
    access
}

/// POSIX stops at the first class that fits a caller, and Windows adds up. So a class that has less
/// than a later one is followed by an entry that denies the difference.
fn entries(acl: &Acl, [owner, group]: [&Sid; 2], is_dir: bool, inherit: Inherit) -> Vec<Ace> {
    let mask = acl.mask.unwrap_or(Rights::all());
    // Linux passes over the named entries if the mask is empty.
    let named = |entries: &[(u32, Rights)], sid: fn(u32) -> Sid| -> Vec<(Sid, Rights)> {
        let entries = entries.iter().filter(|_| !mask.is_empty());
        entries.map(|&(id, rights)| (sid(id), rights & mask)).collect()
    };
    let mut users = named(&acl.users, Sid::User);
    users.retain(|(sid, _)| sid != owner);
    let mut groups = named(&acl.groups, Sid::Group);
    groups.insert(0, (group.clone(), acl.owning_group & mask));
    let union = |class: &[(Sid, Rights)], rest| class.iter().fold(rest, |all, it| all | it.1);
    let after_users = union(&groups, acl.other);
    // The one who makes a file may be among the named users.
    let after_owner = if inherit.is_empty() { after_users } else { union(&users, after_users) };

    let mut aces = Vec::new();
    let mut add = |class: &[(Sid, Rights)], extra: Access, later: Rights| {
        for (sid, rights) in class {
            let access = access_for(*rights, is_dir) | extra;
            aces.push(Ace { allows: true, inherit, access, sid: sid.clone() });
        }
        for (sid, rights) in class.iter().filter(|(_, rights)| !rights.contains(later)) {
            let access = access_for(later - *rights, is_dir) - OF_ANYONE - extra;
            aces.push(Ace { allows: false, inherit, access, sid: sid.clone() });
        }
    };
    let mut of_owner = OF_OWNER;
    // On a file this means nothing, but Windows says "Full control" only if it is there.
    of_owner.set(Access::DELETE_CHILD, acl.owner.contains(Rights::WRITE));
    add(&[(owner.clone(), acl.owner)], of_owner, after_owner);
    add(&users, Access::empty(), after_users);
    add(&groups, Access::empty(), acl.other);
    add(&[(Sid::Everyone, acl.other)], Access::empty(), Rights::empty());
    aces
}
