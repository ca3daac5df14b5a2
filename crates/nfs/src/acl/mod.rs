//! NFS_ACL, which carries POSIX ACLs beside NFSv2 and NFSv3 (draft-ietf-nfsv4-nfs-acl).

mod wire;

use std::ops::RangeInclusive;
use std::sync::Arc;

use activity::Operation;
use rpc::xdr::{Decoder, Encoder, Garbage};
use rpc::{Call, Fault, Program, Udp};
use vfs::{Acl, AclKind, Attrs};

use crate::exchange::Exchange;
use crate::failure::{Outcome, Status};
use crate::request::File;
use crate::stateless::{Effect, Nfs, Procedure};
use crate::{v2, v3};

/// Each kind of ACL, with the bits of a call's mask that stand for its entries and their count.
const KINDS: [(AclKind, u32, u32); 2] = [(AclKind::Access, 1, 2), (AclKind::Default, 4, 8)];
const KNOWN_BITS: u32 = 0xf;

/// Has the same versions as the NFS that it goes with.
pub struct NfsAcl(pub Arc<Nfs>);

fn procedure(version: u32, number: u32) -> Option<Procedure> {
    let is = |run, effect| Some(Procedure { run, effect, on_failure: &[v3::Report::Attrs] });
    match (version, number) {
        (_, 1) => is(getacl, Effect::Reads),
        (_, 2) => is(setacl, Effect::Changes),
        (2, 3) => is(v2::getattr, Effect::Describes),
        (2, 4) => is(access, Effect::Reads),
        _ => None,
    }
}

impl Program for NfsAcl {
    fn number(&self) -> u32 {
        100_227
    }

    fn versions(&self) -> RangeInclusive<u32> {
        self.0.versions()
    }

    fn udp(&self, version: u32) -> Udp {
        self.0.udp(version)
    }

    fn changes_state(&self, version: u32, number: u32) -> bool {
        procedure(version, number).is_some_and(|procedure| procedure.effect == Effect::Changes)
    }

    fn call(&self, call: &Call, args: &mut Decoder, out: &mut Encoder) -> Result<(), Fault> {
        let procedure = procedure(call.version, call.procedure).ok_or(Fault::NoSuchProcedure)?;
        let changes = procedure.effect == Effect::Changes;
        let operation = if changes { Operation::Setattr } else { Operation::Getattr };
        self.0.run(&procedure, operation, call, args, out)
    }
}

fn getacl(call: &mut Exchange, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let (handle, mask) = (handle(call, args)?, args.u32()?);
    let file = open(call, handle, mask)?;
    let attrs = &file.node.attrs;
    put_attrs(call, out, &file, attrs)?;
    out.u32(mask);
    for (kind, entries_bit, count_bit) in KINDS {
        let is_access = kind == AclKind::Access;
        let acl = if mask & (entries_bit | count_bit) == 0 || !(is_access || attrs.is_dir()) {
            None
        } else if file.export.options().acl {
            file.fs().acl(&file.cx, &file.node, kind)?
        } else {
            is_access.then(|| Acl::from_mode(attrs.mode))
        };
        let entries = acl.map(|acl| wire::from_acl(&acl, kind, attrs)).unwrap_or_default();
        wire::put_entries(out, &entries, mask & entries_bit == 0)?;
    }
    Ok(())
}

fn setacl(call: &mut Exchange, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let (handle, mask) = (handle(call, args)?, args.u32()?);
    let lists = [wire::entries(args)?, wire::entries(args)?];
    let file = open(call, handle, mask)?;
    if !file.export.options().acl {
        return Err(Status::NotSupp.into());
    }
    // Both are looked over before either is set.
    let mut changes = Vec::new();
    for ((kind, bit, _), entries) in KINDS.into_iter().zip(&lists) {
        let applies = kind == AclKind::Access || file.node.attrs.is_dir();
        match (mask & bit != 0).then(|| wire::to_acl(entries)).transpose()? {
            Some(acl) if applies => changes.push((kind, acl)),
            Some(Some(_)) => return Err(Status::Inval.into()),
            _ => {}
        }
    }
    let mut attrs = file.node.attrs;
    for (kind, acl) in changes {
        attrs = file.fs().set_acl(&file.cx, &file.node, kind, acl.as_ref())?.after;
    }
    put_attrs(call, out, &file, &attrs)
}

/// NFSv2 has no ACCESS of its own, and its clients cannot judge an ACL from the mode.
fn access(call: &mut Exchange, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let (handle, asked) = (handle(call, args)?, args.u32()?);
    let file = call.open(handle)?;
    put_attrs(call, out, &file, &file.node.attrs)?;
    out.u32(v3::attributes::granted(&file)? & asked);
    Ok(())
}

fn handle<'a>(call: &Exchange, args: &mut Decoder<'a>) -> Result<&'a [u8], Garbage> {
    if call.version == 2 { v2::wire::handle(args) } else { v3::wire::handle(args) }
}

fn open<'a>(call: &mut Exchange<'a>, handle: &[u8], mask: u32) -> Outcome<File<'a>> {
    let file = if call.version == 2 { v2::wire::open(call, handle) } else { call.open(handle) }?;
    if mask & !KNOWN_BITS == 0 { Ok(file) } else { Err(Status::Inval.into()) }
}

fn put_attrs(call: &Exchange, out: &mut Encoder, file: &File, attrs: &Attrs) -> Outcome {
    let shown = call.shown(file, attrs);
    if call.version == 2 {
        return v2::wire::put_attrs(out, &shown);
    }
    v3::wire::put_optional_attrs(out, Some(&shown));
    Ok(())
}
