//! `fattr4` (RFC 8881 section 5).

use rpc::xdr::Decoder;

use crate::call::{Attributes, Kind, MAX_HANDLE};
use crate::error::{Cause, Outcome, ensure};
use crate::status::Status;
use crate::transport::Arguments;

const TYPE: u32 = 1;
const CHANGE: u32 = 3;
const SIZE: u32 = 4;
const FSID: u32 = 8;
const RDATTR_ERROR: u32 = 11;
const FILEHANDLE: u32 = 19;
const FILEID: u32 = 20;
const MAXREAD: u32 = 30;
const MAXWRITE: u32 = 31;
const MODE: u32 = 33;
const NUMLINKS: u32 = 35;
const OWNER: u32 = 36;
const OWNER_GROUP: u32 = 37;
const RAWDEV: u32 = 41;
const SPACE_USED: u32 = 45;
const TIME_ACCESS: u32 = 47;
const TIME_METADATA: u32 = 52;
const TIME_MODIFY: u32 = 53;
const MOUNTED_ON_FILEID: u32 = 55;

/// What a client needs to keep its cache after it has written.
pub(super) const AFTER_WRITING: Mask =
    Mask(0).with(&[CHANGE, SIZE, SPACE_USED, TIME_METADATA, TIME_MODIFY]);
/// What it needs for stat(2).
pub(super) const STAT: Mask = AFTER_WRITING
    .with(&[TYPE, FSID, FILEID, MODE, NUMLINKS, OWNER, OWNER_GROUP, RAWDEV, TIME_ACCESS])
    .with(&[MOUNTED_ON_FILEID]);
pub(super) const OF_ENTRY: Mask = STAT.with(&[RDATTR_ERROR, FILEHANDLE]);
pub(super) const TRANSFER_SIZES: Mask = Mask(0).with(&[MAXREAD, MAXWRITE]);

/// A `bitmap4`. No attribute of interest lies beyond its second word.
#[derive(Clone, Copy)]
pub(super) struct Mask(u64);

impl Mask {
    const fn with(self, attributes: &[u32]) -> Self {
        match attributes {
            [] => self,
            [first, rest @ ..] => Self(self.0 | 1 << *first).with(rest),
        }
    }

    pub(super) fn encode(self, out: &mut Arguments) {
        out.u32(2);
        // The low word comes first.
        out.u64(self.0.rotate_left(32));
    }

    pub(super) fn decode(results: &mut Decoder) -> Outcome<Self> {
        let mut bits = 0;
        for index in 0..results.u32()? {
            let word = u64::from(results.u32()?);
            match index {
                0 | 1 => bits |= word << (32 * index),
                _ => ensure!(word == 0, "the reply has attributes that were not asked for"),
            }
        }
        Ok(Self(bits))
    }
}

/// Writes attributes that set the mode alone.
pub(super) fn encode_mode(mode: u32, out: &mut Arguments) {
    Mask(0).with(&[MODE]).encode(out);
    out.opaque(&mode.to_be_bytes());
}

/// The attributes of interest in a reply.
#[derive(Default)]
pub(super) struct Found<'a> {
    kind: Option<Kind>,
    size: Option<u64>,
    id: u64,
    pub handle: Option<&'a [u8]>,
    pub max_read: Option<u64>,
    pub max_write: Option<u64>,
}

impl<'a> Found<'a> {
    pub(super) fn decode(results: &mut Decoder<'a>, asked: Mask) -> Outcome<Self> {
        let Mask(mut left) = Mask::decode(results)?;
        ensure!(left & !asked.0 == 0, "the reply has attributes that were not asked for");
        let values = &mut Decoder::new(results.opaque(usize::MAX)?);
        let mut found = Self::default();
        while left != 0 {
            match left.trailing_zeros() {
                TYPE => found.kind = Some(Kind(values.u32()?)),
                SIZE => found.size = Some(values.u64()?),
                FILEID => found.id = values.u64()?,
                FILEHANDLE => found.handle = Some(values.opaque(MAX_HANDLE)?),
                MAXREAD => found.max_read = Some(values.u64()?),
                MAXWRITE => found.max_write = Some(values.u64()?),
                RDATTR_ERROR => Status::check(values.u32()?, Some("an entry"))?,
                MODE | NUMLINKS => _ = values.u32()?,
                CHANGE | RAWDEV | SPACE_USED | MOUNTED_ON_FILEID => _ = values.u64()?,
                TIME_ACCESS | TIME_METADATA | TIME_MODIFY => _ = values.fixed::<12>()?,
                FSID => _ = values.fixed::<16>()?,
                OWNER | OWNER_GROUP => _ = values.opaque(usize::MAX)?,
                _ => return Err(Cause::Malformed),
            }
            left &= left - 1;
        }
        ensure!(values.rest().is_empty(), "the attributes are longer than their mask says");
        Ok(found)
    }

    /// Every server must have the type and the size. One that has no file ids shows each as 0.
    pub(super) fn attributes(&self) -> Option<Attributes> {
        Some(Attributes { kind: self.kind?, size: self.size?, id: self.id })
    }
}
