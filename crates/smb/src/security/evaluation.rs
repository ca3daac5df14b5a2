//! What a descriptor allows a caller (MS-DTYP 2.5.3.2).

use exports::Method;
use rules::{IdKind, Mapped};
use vfs::Node;

use super::descriptor::{Ace, Descriptor};
use super::sid::Sid;
use crate::call::Call;
use crate::opens::Access;
use crate::status::{Result, Status};

/// The caller, after squashing.
pub(super) struct Token {
    ids: Mapped,
    pub is_root: bool,
}

impl Token {
    pub(super) fn of(call: &Call) -> Result<Self> {
        let ids = call.export.flavour().ids.caller(&call.cx.caller).ok_or(Status::ACCESS_DENIED)?;
        Ok(Self { is_root: ids.uid == 0, ids })
    }

    /// Many owners can show as one id, so the stored one decides.
    pub(super) fn owns(&self, node: &Node) -> bool {
        self.ids.uid == node.stored().uid
    }

    pub(super) fn has(&self, call: &Call, sid: &Sid) -> bool {
        let shown = |kind, id| call.export.flavour().ids.owner_outward(kind, id).id;
        match sid {
            Sid::User(uid) => shown(IdKind::User, self.ids.uid) == *uid,
            Sid::Group(gid) => {
                let mut groups = self.ids.groups.iter().chain([&self.ids.gid]);
                groups.any(|&group| shown(IdKind::Group, group) == *gid)
            }
            _ if call.export.method() == Method::Guest => sid.is_anyone(),
            _ => sid.is_any_user(),
        }
    }

    pub(super) fn access(&self, call: &Call, descriptor: &Descriptor, node: &Node) -> Access {
        let aces = descriptor.dacl.as_ref().and_then(|dacl| dacl.aces.as_ref());
        let Some(aces) = aces else { return Access::FILE_ALL };
        let (is_owner, aces) = (self.owns(node), aces.iter().filter(|ace| ace.is_effective()));
        let applies = |ace: &&Ace| match &ace.sid {
            Sid::OwnerRights => is_owner,
            sid => self.has(call, sid),
        };
        let access = allowed(aces.clone().filter(applies));
        if is_owner && !aces.clone().any(|ace| ace.sid == Sid::OwnerRights) {
            return access | Access::READ_CONTROL | Access::WRITE_DAC;
        }
        access
    }
}

/// For each right, the first entry that names it decides.
pub(super) fn allowed<'a>(aces: impl Iterator<Item = &'a Ace>) -> Access {
    let (mut allowed, mut decided) = (Access::empty(), Access::empty());
    for ace in aces {
        if ace.allows {
            allowed |= ace.access - decided;
        }
        decided |= ace.access;
    }
    allowed
}
