//! What the server does for a plug-in that handles data, but has no `seek` or `copy`.

use vfs::extent::copy_len;
use vfs::{Content, Copying, Cx, Error, Fs, Result, Rights, Spot, Stability, Written};

/// The most that one call copies, and so holds in memory.
const MAX_COPY: u64 = 1 << 20;

/// The file has no holes.
pub(crate) fn seek(fs: &dyn Fs, cx: &Cx, at: Spot, content: Content) -> Result<Option<u64>> {
    fs.read(cx, at.file, 0, 0, &mut Vec::new())?;
    let size = fs.resolve(cx, &at.file.id)?.attrs.size;
    Ok((at.offset < size).then_some(match content {
        Content::Data => at.offset,
        Content::Hole => size,
    }))
}

pub(crate) fn copy(
    fs: &dyn Fs,
    cx: &Cx,
    (from, to): (Spot, Spot),
    len: u64,
    how: Copying,
) -> Result<Written> {
    fs.open(cx, from.file, Rights::READ)?;
    fs.open(cx, to.file, Rights::WRITE)?;
    let source = fs.resolve(cx, &from.file.id)?;
    let len = copy_len(from, source.attrs.size, to, len)?.min(MAX_COPY);
    if how == Copying::Clone {
        return Err(Error::Unsupported);
    }
    let mut data = Vec::new();
    fs.read(cx, &source, from.offset, len.try_into().unwrap_or(usize::MAX), &mut data)?;
    fs.write(cx, to.file, to.offset, &data, Stability::Unstable)
}
