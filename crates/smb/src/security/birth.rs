//! The permissions of a new file.

use vfs::{AclKind, Attrs, Node};

use super::descriptor::{Ace, Control, Dacl, Descriptor, Inherit, MAX_ACES};
use super::evaluation::Token;
use super::sid::Sid;
use super::{from_posix, kept, setting};
use crate::call::Call;
use crate::opens::Access;
use crate::status::{Result, Status};

/// Where neither a descriptor nor a default ACL says otherwise.
const UMASK: u32 = 0o022;

pub(crate) struct Birth {
    /// To make the file with.
    pub mode: u32,
    asked: Descriptor,
    /// The parent's, if it has something to hand down.
    heritage: Option<Dacl>,
}

impl Birth {
    /// Refuses if the parent's descriptor lets the caller add nothing. `asked` is the one that came
    /// with the CREATE.
    pub(crate) fn plan(
        call: &Call,
        parent: &Node,
        is_dir: bool,
        asked: Option<&[u8]>,
    ) -> Result<Self> {
        let mut asked = asked.map(Descriptor::read).transpose()?.unwrap_or_default();
        asked.dacl = asked.dacl.map(Dacl::once_set);
        setting::check_denials(asked.dacl.as_ref().map_or(&[], Dacl::listed))?;
        let kept = kept::load(call, parent)?;
        if let Some(kept) = &kept {
            let token = Token::of(call)?;
            let needed = if is_dir { Access::APPEND_DATA } else { Access::WRITE_DATA };
            let is_exempt = token.is_root && !token.owns(parent);
            if !is_exempt && !token.access(call, kept, parent).contains(needed) {
                return Err(Status::ACCESS_DENIED);
            }
        }
        let hands_down = |dacl: &Dacl| dacl.listed().iter().any(|ace| flags(ace, is_dir).is_some());
        let heritage = kept.and_then(|kept| kept.dacl).filter(hands_down);
        let umask = if asked.dacl.is_some() || heritage.is_some() {
            0o077
        } else if from_posix::acl(call, parent, AclKind::Default)?.is_some() {
            0
        } else {
            UMASK
        };
        Ok(Self { mode: if is_dir { 0o777 } else { 0o666 } & !umask, asked, heritage })
    }

    /// To be called last, since it may take the maker's own rights. True if it changed the file,
    /// which the caller should remove if it fails.
    pub(crate) fn finish(self, call: &Call, node: &Node) -> Result<bool> {
        let Self { mut asked, heritage, .. } = self;
        if let (None, Some(heritage)) = (&asked.dacl, heritage) {
            asked.dacl = Some(inherit(&heritage, &node.attrs)?);
        }
        let has_work = asked != Descriptor::default();
        if has_work {
            setting::apply(call, node, asked)?;
        }
        Ok(has_work)
    }
}

/// The flags with which a child gets an entry, if it does (MS-DTYP 2.5.3.4.4).
fn flags(ace: &Ace, is_dir: bool) -> Option<Inherit> {
    let is_meant =
        ace.inherit.contains(if is_dir { Inherit::BY_DIRECTORIES } else { Inherit::BY_FILES });
    let goes_on = is_dir && !ace.inherit.contains(Inherit::ONE_LEVEL);
    let onward = if goes_on { ace.inherit & Inherit::BY_ALL } else { Inherit::empty() };
    if is_meant { Some(onward) } else { (!onward.is_empty()).then_some(onward | Inherit::ONLY) }
}

pub(super) fn inherit(parent: &Dacl, child: &Attrs) -> Result<Dacl> {
    let control = parent.control & Control::AUTO_INHERITED;
    let mark = if control.is_empty() { Inherit::empty() } else { Inherit::WAS_INHERITED };
    let mut aces = Vec::new();
    for ace in parent.listed() {
        let Some(mut inherit) = flags(ace, child.is_dir()) else { continue };
        let creator = match ace.sid {
            Sid::CreatorOwner => Some(Sid::User(child.uid)),
            Sid::CreatorGroup => Some(Sid::Group(child.gid)),
            _ => None,
        };
        if let Some(sid) = creator.filter(|_| !inherit.contains(Inherit::ONLY)) {
            aces.push(Ace { inherit: mark, sid, ..*ace });
            if inherit.is_empty() {
                continue;
            }
            inherit |= Inherit::ONLY;
        }
        aces.push(Ace { inherit: inherit | mark, ..ace.clone() });
    }
    if aces.len() > MAX_ACES {
        Err(Status::INVALID_ACL)
    } else {
        Ok(Dacl { control, aces: Some(aces) })
    }
}
