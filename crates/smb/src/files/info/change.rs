//! What a client can set on a file, other than its names (MS-FSA 2.1.5.15).

use vfs::extent::MAX_OFFSET;
use vfs::{Attrs, Error, SetAttrs, SetTime, Time};

use super::{class, unserved};
use crate::files::slot::WriteTime;
use crate::files::subject::{Subject, mode};
use crate::metadata::{Attributes, CLUSTER, ChosenChange, Record, ea};
use crate::opens::Access;
use crate::status::{Result, Status};
use crate::wire::{FileTime, Reader};

/// In place of a time, -1 has the open's writes leave it alone, and this undoes that.
const THAW: FileTime = FileTime(-2);

/// Write-through, sequential-only, and the two kinds of synchronous I/O.
const SETTABLE_MODE: u32 = 0x36;

/// A time within this many seconds of the server's clock can be taken to mean "now".
const NEARLY_NOW: u64 = 5;

pub(super) fn apply(subject: &Subject, class: u8, input: &[u8]) -> Result<()> {
    let (open, state) = (subject.open, &subject.open.slots.files.state);
    let fields = |len| input.get(..len).map(Reader::new).ok_or(Status::INFO_LENGTH_MISMATCH);
    let offset =
        || Some(fields(8)?.u64()?).filter(|it| *it <= MAX_OFFSET).ok_or(Status::INVALID_PARAMETER);
    match class {
        class::BASIC => set_basic(subject, &mut fields(36)?),
        class::END_OF_FILE => set_size(subject, offset()?),
        class::ALLOCATION => set_allocation(subject, offset()?),
        // Bytes that were never written read as zeros, wherever the client puts this mark.
        class::VALID_DATA_LENGTH => offset().and(open.require(Access::WRITE_DATA)),
        class::FULL_EA => {
            open.require(Access::WRITE_EA)?;
            ea::set(subject.file(), &ea::parse(input)?)
        }
        class::POSITION => offset().map(|position| state.lock().position = position),
        class::MODE => {
            let (old, new) = (mode(open), fields(4)?.u32()?);
            if new & !SETTABLE_MODE != 0 {
                return Err(Status::INVALID_PARAMETER);
            }
            state.lock().mode = Some(old & !SETTABLE_MODE | new);
            Ok(())
        }
        _ => Err(unserved(class, class::LAST)),
    }
}

fn set_size(subject: &Subject, size: u64) -> Result<()> {
    subject.open.require(Access::WRITE_DATA)?;
    subject.require_data(Status::INVALID_PARAMETER)?;
    let _writing = subject.open.before_resize();
    subject.open.slots.files.expect_size(0);
    subject.resize(size)
}

/// Cuts a longer file short, to whole clusters (MS-FSA 2.1.5.15.1). For a shorter one it only tells
/// early that there is no room.
fn set_allocation(subject: &Subject, allocation: u64) -> Result<()> {
    subject.open.require(Access::WRITE_DATA)?;
    subject.require_data(Status::INVALID_PARAMETER)?;
    let _writing = subject.open.before_resize();
    let size = subject.size()?;
    match allocation.checked_sub(size) {
        None => subject.resize(allocation.next_multiple_of(CLUSTER).min(size))?,
        Some(more) if more > subject.fs.volume(&subject.cx, &subject.node)?.free_bytes => {
            return Err(Status::DISK_FULL);
        }
        Some(_) => {}
    }
    subject.open.slots.files.expect_size(allocation);
    Ok(())
}

fn set_basic(subject: &Subject, fields: &mut Reader) -> Result<()> {
    subject.open.require(Access::WRITE_ATTRIBUTES)?;
    let times = [fields.time()?, fields.time()?, fields.time()?, fields.time()?];
    let asked = Attributes::from_bits_retain(fields.u32()?);
    let unfit = if subject.open.is_dir { Attributes::TEMPORARY } else { Attributes::DIRECTORY };
    if times.iter().any(|time| *time < THAW) || asked.contains(unfit) {
        return Err(Status::INVALID_PARAMETER);
    }
    let [created, accessed, written, changed] = times.map(|it| Some(it).filter(|it| it.0 > 0));

    let attrs = set_times(subject, accessed, written)?;
    let slot = &subject.open.slots.files;
    match times[2] {
        FileTime(0) => slot.end_lag(),
        THAW => slot.state.lock().write_time = WriteTime::Live,
        _ => slot.state.lock().write_time = WriteTime::Frozen(attrs.mtime),
    }

    if asked.is_empty() && created.or(changed).is_none() {
        return Ok(());
    }
    let recorded = Record::update(subject.file(), |record| {
        if !asked.is_empty() {
            record.attributes -= Attributes::SETTABLE;
            record.attributes |= asked & Attributes::SETTABLE;
        }
        record.created = created.or(record.created);
        record.changed = changed.map(|time| ChosenChange::new(time, &attrs)).or(record.changed);
    });
    match recorded {
        // Linux sends a change time with every `touch`, which needs only the file's ownership.
        Err(Status::ACCESS_DENIED) if asked.is_empty() && created.is_none() => Ok(()),
        recorded => recorded,
    }
}

/// POSIX lets only the owner choose a time, but any writer set the present one.
fn set_times(
    subject: &Subject,
    accessed: Option<FileTime>,
    written: Option<FileTime>,
) -> Result<Attrs> {
    let set = |atime, mtime| {
        let times = SetAttrs { atime, mtime, ..SetAttrs::default() };
        subject.fs.set_attrs(&subject.cx, &subject.node, &times, None).map(|delta| delta.after)
    };
    let to = |time: FileTime| SetTime::To(time.into());
    let is_now = |time: FileTime| Time::from(time).secs.abs_diff(Time::now().secs) <= NEARLY_NOW;
    if accessed.or(written).is_none() {
        return Ok(subject.node.attrs);
    }
    match set(accessed.map(to), written.map(to)) {
        Err(Error::NotPermitted) if written.is_some_and(is_now) && accessed.is_none_or(is_now) => {
            Ok(set(Some(SetTime::Now), Some(SetTime::Now))?)
        }
        result => Ok(result?),
    }
}
