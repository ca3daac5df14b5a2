//! POSIX ACLs, by NFS_ACL (draft-ietf-nfsv4-nfs-acl) where the upstream has it.

use std::time::Instant;

use rpc::xdr::{Decoder, Encoder, Garbage};
use vfs::acl_tag::{DEFAULT, MASK, NAMED_GROUP, NAMED_USER, OTHER, OWNER, OWNING_GROUP};
use vfs::watch::Change;
use vfs::{Acl, AclKind, Attrs, Cx, Delta, Error, Kind, Result, Rights};

use super::Remote;
use super::calls::Request;
use super::glimpses::Effect;
use super::nodes::File;
use super::wire::{self, GETACL, SETACL, Wcc};

/// A call's mask has a bit for each ACL's entries, and one for their count.
pub(super) const BOTH: u32 = 0xf;
const ACCESS_ONLY: u32 = 0x3;
const ENTRIES: u32 = 0x5;

impl Remote {
    pub(super) fn acl(&self, cx: &Cx, file: &File, kind: AclKind) -> Result<Option<Acl>> {
        let (attrs, [access, default]) =
            match file.mounted.has_acls && kind.applies_to(file.attrs.kind) {
                true => self.acls(cx, file)?,
                false => (file.attrs, [None, None]),
            };
        Ok(match kind {
            AclKind::Access => access.or(Some(Acl::from_mode(attrs.mode))),
            AclKind::Default => default,
        })
    }

    /// Linux's server drops the ACL that a call leaves out, so both are sent.
    pub(super) fn set_acl(
        &self,
        cx: &Cx,
        file: &File,
        kind: AclKind,
        acl: Option<&Acl>,
    ) -> Result<Delta> {
        let acl = acl.map(|acl| acl.to_store(kind, file.attrs.kind)).transpose()?;
        if !file.mounted.has_acls || file.attrs.kind == Kind::Symlink {
            return Err(Error::Unsupported);
        }
        let (old, mut acls) = self.acls(cx, file)?;
        acls[usize::from(kind == AclKind::Default)] = acl;
        let [access, default] = acls;
        let args = |out: &mut Encoder| {
            out.u32(mask(file) & ENTRIES);
            put_acl(out, Some(access.unwrap_or(Acl::from_mode(old.mode))), 0, &old);
            put_acl(out, default, DEFAULT, &old);
        };
        let results = |reply: &mut Decoder| {
            Ok(Wcc { before: Some(old.before()), after: wire::post_op(reply)? })
        };
        let asked = Instant::now();
        let outcome = self.call(cx, Request::to(file, SETACL), args, results);
        let delta = self.delta(cx, file, (asked, Effect::Alters), outcome)?;
        self.feeds.changed(file, Change::Attributes);
        Ok(delta)
    }

    fn acls(&self, cx: &Cx, file: &File) -> Result<(Attrs, [Option<Acl>; 2])> {
        let results = |reply: &mut Decoder| {
            let (attrs, _mask) = (wire::post_op(reply)?, reply.u32()?);
            Ok((attrs.unwrap_or(file.attrs), [acl(reply)?, acl(reply)?]))
        };
        self.call(cx, Request::to(file, GETACL), |out| out.u32(mask(file)), results)
    }
}

fn mask(file: &File) -> u32 {
    if file.attrs.is_dir() { BOTH } else { ACCESS_ONLY }
}

fn acl(reply: &mut Decoder) -> Result<Option<Acl>, Garbage> {
    let (_count, len) = (reply.u32()?, reply.u32()?);
    let mut acl = Acl::from_mode(0);
    for _ in 0..len {
        let (tag, id, rights) = (reply.u32()?, reply.u32()?, reply.u32()?);
        let rights = Rights::from_bits_truncate(rights);
        match tag & !DEFAULT {
            OWNER => acl.owner = rights,
            NAMED_USER => acl.users.push((id, rights)),
            OWNING_GROUP => acl.owning_group = rights,
            NAMED_GROUP => acl.groups.push((id, rights)),
            MASK => acl.mask = Some(rights),
            OTHER => acl.other = rights,
            _ => return Err(Garbage),
        }
    }
    // On the wire there is always a mask, also where a mode would say it all.
    if acl.users.is_empty() && acl.groups.is_empty() && acl.mask == Some(acl.owning_group) {
        acl.mask = None;
    }
    (len > 0).then(|| acl.normalized().map_err(|_| Garbage)).transpose()
}

fn put_acl(out: &mut Encoder, acl: Option<Acl>, flag: u32, file: &Attrs) {
    let mut entries = Vec::new();
    if let Some(acl) = acl {
        entries.push((OWNER, (file.uid, acl.owner)));
        entries.extend(acl.users.iter().map(|user| (NAMED_USER, *user)));
        entries.push((OWNING_GROUP, (file.gid, acl.owning_group)));
        entries.extend(acl.groups.iter().map(|group| (NAMED_GROUP, *group)));
        entries.push((MASK, (0, acl.mask.unwrap_or(acl.owning_group))));
        entries.push((OTHER, (0, acl.other)));
    }
    out.words([entries.len().try_into().unwrap_or(u32::MAX); 2]);
    for (tag, (id, rights)) in entries {
        out.words([tag | flag, id, rights.bits()]);
    }
}
