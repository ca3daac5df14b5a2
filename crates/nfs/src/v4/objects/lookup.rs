//! LOOKUP, LOOKUPP, SECINFO and SECINFO_NO_NAME.

use exports::{Admitted, Place, Security};
use rpc::gss::RPCSEC_GSS;
use rpc::xdr::{Decoder, Encoder};
use rpc::{AUTH_NONE, AUTH_SYS, Protection};
use vfs::Name;

use super::current::{Object, plainly_not_dir, require_dir};
use super::names::{check_name, name};
use crate::request::File;
use crate::v4::compound::Compound;
use crate::v4::status::{Outcome, Status};

const STYLE_CURRENT: u32 = 0;
const STYLE_PARENT: u32 = 1;

/// Where a look-up starts or ends.
#[expect(clippy::large_enum_variant, reason = "a box would cost every look-up an allocation")]
enum Reached<'a> {
    Place(Place<'a>),
    /// Somewhere in an export that does not take the caller's kind of credentials. The caller is
    /// not told whether there is anything there.
    Barred(Admitted<'a>),
}

#[derive(Clone, Copy)]
enum Step<'n> {
    Down(&'n [u8]),
    Up,
}

pub(super) fn lookup(compound: &mut Compound, args: &mut Decoder, _: &mut Encoder) -> Outcome {
    compound.set_object(compound.find(Step::Down(name(args)?))?);
    Ok(())
}

pub(super) fn lookup_parent(compound: &mut Compound, _: &mut Decoder, _: &mut Encoder) -> Outcome {
    compound.set_object(compound.find(Step::Up)?);
    Ok(())
}

pub(super) fn secinfo(compound: &mut Compound, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let reached = compound.step(Step::Down(name(args)?)).map_err(plainly_not_dir)?;
    put_flavours(compound, out, &reached)
}

pub(super) fn secinfo_no_name(
    compound: &mut Compound,
    args: &mut Decoder,
    out: &mut Encoder,
) -> Outcome {
    let reached = match args.u32()? {
        STYLE_CURRENT => compound.start()?,
        STYLE_PARENT => compound.step(Step::Up).map_err(plainly_not_dir)?,
        _ => return Err(Status::Inval),
    };
    put_flavours(compound, out, &reached)
}

fn put_flavours(compound: &mut Compound, out: &mut Encoder, reached: &Reached) -> Outcome {
    let offered = match reached {
        Reached::Place(Place::Pseudo(dir)) => dir.offered(),
        Reached::Place(Place::Real(export, _)) | Reached::Barred(export) => {
            export.offered(&compound.request.visitor)
        }
    };
    out.u32(offered.len().try_into().map_err(|_| Status::ServerFault)?);
    for security in offered {
        match security {
            Security::None => out.u32(AUTH_NONE),
            Security::Sys => out.u32(AUTH_SYS),
            Security::Krb5 => put_kerberos(out, Protection::None),
            Security::Krb5i => put_kerberos(out, Protection::Integrity),
            Security::Krb5p => put_kerberos(out, Protection::Privacy),
        }
    }
    // The handle may not be one that the caller can use (RFC 8881, 2.6.3.1.1.8).
    if compound.minor > 0 || matches!(compound.current, Some(Object::Deferred(..))) {
        (compound.current, compound.current_stateid) = (None, None);
    }
    Ok(())
}

fn put_kerberos(out: &mut Encoder, service: Protection) {
    let default_quality = 0;
    out.u32(RPCSEC_GSS);
    out.opaque(sys::gss::KERBEROS);
    out.u32(default_quality);
    out.u32(service as u32);
}

impl<'a> Compound<'a> {
    /// What `name` leads to from the current directory, which may be a pseudo one.
    pub(in crate::v4) fn lookup_file(&self, name: &[u8]) -> Outcome<File<'a>> {
        self.find(Step::Down(name))?.file(Status::IsDir)
    }

    pub(super) fn child(&self, dir: &Place<'a>, name: Name) -> Outcome<Object<'a>> {
        Object::at(&self.request, self.request.walker().lookup(dir, name)?)
    }

    fn find(&self, step: Step) -> Outcome<Object<'a>> {
        match self.step(step)? {
            Reached::Place(place) => Object::at(&self.request, place),
            Reached::Barred(_) => Err(Status::WrongSec),
        }
    }

    fn start(&self) -> Outcome<Reached<'a>> {
        let Object::Deferred(handle, Status::WrongSec) = self.object()? else {
            return self.object()?.place().map(Reached::Place);
        };
        let request = self.request.to_mount();
        Ok(match request.open(handle.as_bytes()) {
            Ok(dir) => Reached::Place(Place::Real(dir.export, dir.node)),
            Err(_) => Reached::Barred(request.table.admit(handle.as_bytes(), &request.visitor)?.0),
        })
    }

    fn step(&self, step: Step) -> Outcome<Reached<'a>> {
        let dir = match self.start()? {
            Reached::Place(dir) => dir,
            barred @ Reached::Barred(_) => return Ok(barred),
        };
        let mut barred = None;
        if let Place::Real(export, node) = &dir {
            require_dir(&node.attrs)?;
            if export.takes_visitor() {
                self.take_turn(export, node);
            } else {
                barred = Some(*export);
            }
        }
        let found = match step {
            Step::Down(name) => self.request.walker().lookup(&dir, check_name(name)?),
            Step::Up => self.request.walker().parent(&dir),
        };
        match (found, barred) {
            (Err(_), Some(export)) => Ok(Reached::Barred(export)),
            (found, _) => Ok(Reached::Place(found?)),
        }
    }
}
