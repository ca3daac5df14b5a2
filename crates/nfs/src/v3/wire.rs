//! The basic data types (RFC 1813, 2.5).

use rpc::xdr::{Decoder, Encoder, Garbage};
use vfs::{Attrs, Error, Name, SetAttrs, SetTime, Time, mode};

use crate::failure::{Outcome, Status};
use crate::numbers::file_type;

const MAX_HANDLE_LEN: usize = 64;
/// Of `fattr3`.
pub(super) const ATTRS_SIZE: usize = 84;

pub(crate) fn handle<'a>(args: &mut Decoder<'a>) -> Result<&'a [u8], Garbage> {
    args.opaque(MAX_HANDLE_LEN)
}

/// A string whose length is judged later, so that a long one gets a status and not an RPC error.
pub(crate) fn string<'a>(args: &mut Decoder<'a>) -> Result<&'a [u8], Garbage> {
    args.opaque(usize::MAX)
}

/// `diropargs3`
pub(crate) struct Place<'a> {
    pub dir: &'a [u8],
    pub name: &'a [u8],
}

impl<'a> Place<'a> {
    pub(super) fn decode(args: &mut Decoder<'a>) -> Result<Self, Garbage> {
        Ok(Self { dir: handle(args)?, name: string(args)? })
    }

    /// Procedures differ in how they refuse `.` and `..`. Any other name that cannot be a file's
    /// is denied (RFC 1813, 3.2).
    pub(crate) fn name(&self, if_dots: Status) -> Outcome<Name<'a>> {
        Name::new(self.name).map_err(|error| match (self.name, error) {
            (b"." | b"..", _) => if_dots.into(),
            (_, Error::Invalid) => Status::Acces.into(),
            (_, error) => error.into(),
        })
    }
}

pub(super) fn time(args: &mut Decoder) -> Result<Time, Garbage> {
    Ok(Time { secs: args.u32()?.into(), nanos: args.u32()? })
}

/// `sattr3`
pub(super) fn set_attrs(args: &mut Decoder) -> Result<SetAttrs, Garbage> {
    // Some clients say "no change" as chown(2) does.
    let is_id = |id: &u32| *id != u32::MAX;
    Ok(SetAttrs {
        mode: args.optional(Decoder::u32)?.map(|bits| bits & mode::ALL),
        uid: args.optional(Decoder::u32)?.filter(is_id),
        gid: args.optional(Decoder::u32)?.filter(is_id),
        size: args.optional(Decoder::u64)?,
        atime: set_time(args)?,
        mtime: set_time(args)?,
    })
}

fn set_time(args: &mut Decoder) -> Result<Option<SetTime>, Garbage> {
    match args.u32()? {
        0 => Ok(None),
        1 => Ok(Some(SetTime::Now)),
        2 => Ok(Some(SetTime::To(time(args)?))),
        _ => Err(Garbage),
    }
}

/// The nearest time that the protocol can express: from 1970 to 2106.
pub(crate) fn expressible(time: Time) -> Time {
    Time { secs: time.secs.clamp(0, u32::MAX.into()), ..time }
}

pub(super) fn put_time(out: &mut Encoder, time: Time) {
    out.words([expressible(time).secs.try_into().unwrap_or_default(), time.nanos]);
}

/// `fattr3`
pub(super) fn put_attrs(out: &mut Encoder, attrs: &Attrs) {
    let Attrs { mode, links, uid, gid, device, .. } = *attrs;
    out.words([file_type(attrs.kind), mode, links, uid, gid]);
    out.hypers([attrs.size, attrs.used]);
    out.words([device.major, device.minor]);
    out.hypers([attrs.fs_id, attrs.file_id]);
    put_time(out, attrs.atime);
    put_time(out, attrs.mtime);
    put_time(out, attrs.ctime);
}

/// `post_op_attr`
pub(crate) fn put_optional_attrs(out: &mut Encoder, attrs: Option<&Attrs>) {
    out.bool(attrs.is_some());
    if let Some(attrs) = attrs {
        put_attrs(out, attrs);
    }
}

/// Encodes into room that was left at `position`, for what is known only after the rest.
pub(super) fn fill_in(out: &mut Encoder, position: usize, put: impl FnOnce(&mut Encoder)) {
    let end = out.position();
    put(out);
    out.buffer().copy_within(end.., position);
    out.truncate(end);
}
