//! Holes: making them, and finding the data between them.

use std::ops::Range;

use vfs::extent::MAX_OFFSET;
use vfs::{Content, Error, Space};

use crate::call::Call;
use crate::files::subject::Subject;
use crate::metadata::{Attributes, Record};
use crate::opens::Access;
use crate::status::{Result, Status};
use crate::wire::{Reader, Writer};

const RANGE_LEN: usize = 16;
const MAX_TRIMS: u32 = 4096;
/// How much is written at a time where the storage makes no holes.
const ZEROS_LEN: u64 = 1 << 20;

/// Any file can have holes here. The attribute says whether a client is told of them.
pub(super) fn set_sparse(subject: &Subject, input: Reader) -> Result<()> {
    subject.require_data(Status::INVALID_PARAMETER)?;
    subject.open.require(Access::WRITING | Access::WRITE_ATTRIBUTES)?;
    let is_sparse = input.rest().first() != Some(&0);
    if subject.stream.is_some() {
        return Ok(());
    }
    Record::update(subject.file(), |record| record.attributes.set(Attributes::SPARSE, is_sparse))
}

pub(super) fn set_zero_data(subject: &Subject, mut input: Reader) -> Result<()> {
    subject.open.require(Access::WRITE_DATA)?;
    let (start, end) = (input.u64()?, input.u64()?);
    zero(subject, within(subject, start, end)?, is_sparse(subject)?)
}

/// MS-FSCC 2.3.13.
pub(super) fn trim(
    subject: &Subject,
    mut input: Reader,
    room: usize,
    out: &mut Writer,
) -> Result<()> {
    subject.open.require(Access::WRITE_DATA)?;
    let (_key, count) = (input.u32()?, input.u32()?);
    if !(1..=MAX_TRIMS).contains(&count) || (1..4).contains(&room) {
        return Err(Status::INVALID_PARAMETER);
    }
    let ranges: Result<Vec<_>> = (0..count).map(|_| range(subject, &mut input)).collect();
    ranges?.into_iter().try_for_each(|range| zero(subject, range, true))?;
    if room > 0 {
        out.u32(count);
    }
    Ok(())
}

pub(super) fn allocated_ranges(
    call: &Call,
    subject: &Subject,
    mut input: Reader,
    room: usize,
    out: &mut Writer,
) -> Result<()> {
    subject.open.require(Access::READ_DATA)?;
    let mut rest = range(subject, &mut input)?;
    let is_sparse = is_sparse(subject)?;
    while !rest.is_empty() {
        let data = if is_sparse { first_data(subject, &rest)? } else { rest.clone() };
        if data.is_empty() {
            break;
        } else if room < RANGE_LEN {
            return Err(Status::BUFFER_TOO_SMALL);
        } else if out.position() + RANGE_LEN > room {
            call.reply_with(Status::BUFFER_OVERFLOW);
            break;
        }
        out.u64(data.start).u64(data.end - data.start);
        rest.start = data.end;
    }
    Ok(())
}

fn first_data(subject: &Subject, range: &Range<u64>) -> Result<Range<u64>> {
    let next = |offset, content| -> Result<u64> {
        let found = subject.fs.seek(&subject.cx, subject.at(offset), content)?;
        Ok(found.unwrap_or(range.end).min(range.end))
    };
    let start = next(range.start, Content::Data)?;
    // A hole made just now must not pass for the end of the data.
    Ok(start..next(start, Content::Hole)?.max(start + 1).min(range.end))
}

/// A file that is not sparse keeps its storage, so that writing there later cannot fail.
fn zero(subject: &Subject, range: Range<u64>, may_free: bool) -> Result<()> {
    if range.is_empty() {
        return Ok(());
    }
    let len = range.end - range.start;
    let _writing = subject.open.before_write(range.start, len)?;
    let allocate = |space| subject.fs.allocate(&subject.cx, subject.at(range.start), len, space);
    let punched =
        if subject.stream.is_none() { allocate(Space::Punch) } else { Err(Error::Unsupported) };
    if punched == Err(Error::Unsupported) {
        return write_zeros(subject, range);
    }
    let punched = punched?;
    let reserved = if may_free { None } else { allocate(Space::Reserve).ok() };
    subject.changed(punched.before.mtime, reserved.unwrap_or(punched).after.mtime);
    Ok(())
}

fn write_zeros(subject: &Subject, mut range: Range<u64>) -> Result<()> {
    (subject.cx.will_block)();
    while !range.is_empty() {
        let len = ZEROS_LEN.min(range.end - range.start);
        subject.write(range.start, &vec![0; usize::try_from(len).unwrap_or_default()])?;
        range.start += len;
    }
    Ok(())
}

fn is_sparse(subject: &Subject) -> Result<bool> {
    Ok(subject.stream.is_none() && subject.facts()?.attributes.contains(Attributes::SPARSE))
}

/// Reads an offset and a length.
fn range(subject: &Subject, input: &mut Reader) -> Result<Range<u64>> {
    let (start, len) = (input.u64()?, input.u64()?);
    within(subject, start, start.saturating_add(len))
}

/// The part of a range that lies inside the file.
fn within(subject: &Subject, start: u64, end: u64) -> Result<Range<u64>> {
    subject.require_data(Status::INVALID_PARAMETER)?;
    if start > end || end > MAX_OFFSET {
        return Err(Status::INVALID_PARAMETER);
    }
    Ok(start..end.min(subject.size()?))
}
