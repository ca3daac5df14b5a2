//! Exclusive creation: telling a repeat of the call that made a file from another's attempt.

use rpc::xdr::{Decoder, Garbage};
use vfs::{Kind, Node, SetAttrs, SetTime, Stability, Time};

use crate::request::File;

/// What making a file does when the name is taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfTaken {
    Open,
    Fail,
    /// Succeed only if this very call made the file, and its reply was lost.
    Recognise,
}

/// The verifier must outlive a crash, so it is kept in the file's times until the client sets
/// those (RFC 1813, 3.3.8). Without its top bits it fits file systems whose time ends in 2038.
pub(crate) fn verifier_as_times(args: &mut Decoder) -> Result<SetAttrs, Garbage> {
    let mut half =
        || Ok(Some(SetTime::To(Time { secs: (args.u32()? << 1 >> 1).into(), nanos: 0 })));
    Ok(SetAttrs { mtime: half()?, atime: half()?, ..SetAttrs::default() })
}

/// Answers `Exists` unless `file` is just what a call with `asked` would have made in `dir`.
pub(crate) fn recognise(dir: &File, file: &Node, asked: &SetAttrs) -> vfs::Result<()> {
    let attrs = &file.attrs;
    let times = (Some(SetTime::To(attrs.mtime)), Some(SetTime::To(attrs.atime)));
    let is_as_made = attrs.size == asked.size.unwrap_or(0) && times == (asked.mtime, asked.atime);
    if attrs.kind != Kind::File || !is_as_made {
        return Err(vfs::Error::Exists);
    }
    // The first attempt may have ended before its syncs.
    let stability = dir.unless_async(Stability::File);
    for node in [file, &dir.node] {
        dir.fs().commit(&dir.cx, node, stability)?;
    }
    Ok(())
}
