//! Copies a file's bytes, and leaves its holes.

use std::fs::File;
use std::io::{self, Read, Seek};

use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;

/// Copies the first `length` bytes into an empty file, and returns how many of them were data.
/// A source that grows or shrinks meanwhile cannot prolong this.
pub(crate) fn copy_contents(mut from: &File, mut to: &File, length: u64) -> io::Result<u64> {
    let (mut position, mut copied) = (0, 0);
    while position < length {
        let hole = seek(from, SeekFrom::Data(position))
            .and_then(|start| Ok((start, seek(from, SeekFrom::Hole(start))?)));
        let (start, end) = match hole {
            Ok((start, end)) if start < length => (start, end.clamp(start + 1, length)),
            Ok(_) | Err(Errno::NXIO) => break,
            Err(error) => return Err(error.into()),
        };
        from.seek(io::SeekFrom::Start(start))?;
        to.seek(io::SeekFrom::Start(start))?;
        // Between files, this stays in the kernel, and shares blocks where that is possible.
        copied += io::copy(&mut from.take(end - start), &mut to)?;
        position = end;
    }
    to.set_len(length)?;
    Ok(copied)
}
