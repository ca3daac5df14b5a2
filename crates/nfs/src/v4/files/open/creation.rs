//! The part of OPEN that makes a file, or finds that its name is taken.

use rpc::xdr::{Decoder, Garbage};
use vfs::{Delta, Error, New, SetAttrs};

use crate::exclusive::{IfTaken, recognise, verifier_as_times};
use crate::request::File;
use crate::v4::compound::Compound;
use crate::v4::objects::{Bitmap, NewAttrs, SIZE, TIME_ACCESS, TIME_MODIFY, check_name};
use crate::v4::status::{Outcome, Status};

/// `createhow4`.
pub(super) struct Creation {
    if_taken: IfTaken,
    attrs: NewAttrs,
}

/// The file that an OPEN is about, and how it came by it.
pub(super) struct Target<'a> {
    pub file: File<'a>,
    pub is_new: bool,
    /// To be done once the open has been granted.
    pub must_truncate: bool,
    pub attrs_set: Bitmap,
    /// The directory, if the file was named, and any change to it.
    pub dir: Option<(File<'a>, Option<Delta>)>,
}

impl<'a> Target<'a> {
    pub(super) fn existing(file: File<'a>, dir: Option<File<'a>>) -> Self {
        let dir = dir.map(|dir| (dir, None));
        Self { file, is_new: false, must_truncate: false, attrs_set: Bitmap::default(), dir }
    }
}

impl Creation {
    pub(super) fn decode(
        compound: &Compound,
        args: &mut Decoder,
    ) -> Result<Outcome<Self>, Garbage> {
        let (if_taken, attrs) = match args.u32()? {
            0 => (IfTaken::Open, NewAttrs::decode(compound, args)?),
            1 => (IfTaken::Fail, NewAttrs::decode(compound, args)?),
            2 => (IfTaken::Recognise, with_verifier(NewAttrs::default(), verifier_as_times(args)?)),
            3 if compound.minor > 0 => {
                let (times, attrs) = (verifier_as_times(args)?, NewAttrs::decode(compound, args)?);
                (IfTaken::Recognise, attrs.and_then(|attrs| with_verifier(attrs, times)))
            }
            _ => return Err(Garbage),
        };
        Ok(attrs.map(|attrs| Self { if_taken, attrs }))
    }

    pub(super) fn is_exclusive(&self) -> bool {
        self.if_taken == IfTaken::Recognise
    }

    pub(super) fn make<'a>(&self, compound: &Compound<'a>, name: &[u8]) -> Outcome<Target<'a>> {
        let dir = compound.directory()?;
        let if_absent = match (self.attrs.make(&dir, check_name(name)?, New::File), self.if_taken) {
            (Ok((node, delta)), _) => return Ok(self.made(dir.sibling(node), dir, Some(delta))),
            // It would have been removed this very moment.
            (Err(Error::Exists), IfTaken::Open | IfTaken::Recognise) => Status::Delay,
            (Err(Error::ReadOnly), IfTaken::Open) => Status::RoFs,
            (Err(error), _) => return Err(error.into()),
        };
        let file = match compound.lookup_file(name) {
            Err(Status::NoEnt) => return Err(if_absent),
            found => found?,
        };
        if self.is_exclusive() {
            dir.require_same_export(&file).map_err(|_| Status::Exist)?;
            recognise(&dir, &file.node, &self.attrs.set)?;
            return Ok(self.made(file, dir, None));
        }
        // Of the attributes, only a size of zero applies to a file that exists (RFC 7530, 16.16.5).
        let mut target = Target::existing(file, Some(dir));
        if self.attrs.set.size == Some(0) {
            target.must_truncate = true;
            target.attrs_set.insert(SIZE);
        }
        Ok(target)
    }

    fn made<'a>(&self, file: File<'a>, dir: File<'a>, delta: Option<Delta>) -> Target<'a> {
        let (attrs_set, dir) = (self.attrs.given, Some((dir, delta)));
        Target { file, is_new: true, must_truncate: false, attrs_set, dir }
    }
}

/// The reply names the attributes that hold the verifier, so that the client sets them afterwards.
fn with_verifier(mut attrs: NewAttrs, times: SetAttrs) -> Outcome<NewAttrs> {
    if attrs.set.atime.is_some() || attrs.set.mtime.is_some() {
        return Err(Status::Inval);
    }
    (attrs.set.atime, attrs.set.mtime) = (times.atime, times.mtime);
    attrs.given.insert(TIME_ACCESS);
    attrs.given.insert(TIME_MODIFY);
    Ok(attrs)
}
