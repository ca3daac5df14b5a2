//! Copies a file's bytes, and leaves its holes.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::Range;

use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;

use super::GoOn;

/// Reserved space counts as a hole only until it is in the page cache, and reading ahead puts it
/// there. So this many runs of data are found before any is read.
const RUNS_AT_ONCE: usize = 1 << 20;
/// Between two questions whether to go on.
const BYTES_AT_ONCE: usize = 16 << 20;

/// Copies the first `length` bytes into an empty file, and returns how many of them were data.
/// A source that grows or shrinks meanwhile cannot prolong this.
pub(crate) fn copy_contents(
    mut from: &File,
    mut to: &File,
    length: u64,
    go_on: GoOn,
) -> io::Result<u64> {
    let (mut position, mut copied) = (0, 0);
    let mut runs = Vec::new();
    while position < length {
        let run = next_run(from, position..length)?;
        position = run.as_ref().map_or(length, |run| run.end);
        runs.extend(run);
        if position == length || runs.len() == RUNS_AT_ONCE {
            for Range { start, end } in runs.drain(..).flat_map(pieces) {
                go_on()?;
                from.seek(io::SeekFrom::Start(start))?;
                to.seek(io::SeekFrom::Start(start))?;
                // Between files, this stays in the kernel, and shares blocks where that is possible.
                copied += io::copy(&mut from.take(end - start), &mut to)?;
            }
        }
    }
    to.set_len(length)?;
    Ok(copied)
}

fn pieces(Range { start, end }: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    (start..end).step_by(BYTES_AT_ONCE).map(move |at| at..end.min(at + BYTES_AT_ONCE as u64))
}

fn next_run(file: &File, within: Range<u64>) -> io::Result<Option<Range<u64>>> {
    let found = seek(file, SeekFrom::Data(within.start))
        .and_then(|start| Ok((start, seek(file, SeekFrom::Hole(start))?)));
    match found {
        Ok((start, end)) if start < within.end => Ok(Some(start..end.clamp(start + 1, within.end))),
        Ok(_) | Err(Errno::NXIO) => Ok(None),
        Err(error) => Err(error.into()),
    }
}
