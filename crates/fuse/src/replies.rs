//! What requests result in, and how the kernel is told.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use fuser::{
    Errno, FileAttr, FileHandle, FileType, FopenFlags, Generation, INodeNo, ReplyAttr, ReplyCreate,
    ReplyData, ReplyEmpty, ReplyEntry, ReplyLseek, ReplyOpen, ReplyStatfs, ReplyWrite,
};
use vfs::{Attrs, Kind, Name, Time, Volume, mode};

/// The kernel reuses a number only once it has forgotten it, so none needs telling apart.
pub(crate) const GENERATION: Generation = Generation(0);

/// The unit in which `statfs` counts.
const BLOCK_BYTES: u32 = 4096;

/// What programs are advised to read and write at once. Each call costs a round trip.
const PREFERRED_IO_BYTES: u32 = 128 << 10;

/// A reply of the kind that carries a `T`.
pub(crate) trait Reply<T>: Send + 'static {
    fn send(self, result: Result<T, Errno>);
}

pub(crate) struct Described {
    pub attr: FileAttr,
    pub cached_for: Duration,
}

pub(crate) struct Entry {
    pub node: Described,
    /// How long the kernel may take it that the name leads there.
    pub name_for: Duration,
}

pub(crate) struct Opened {
    pub handle: FileHandle,
    pub flags: FopenFlags,
}

impl Described {
    pub(crate) fn new(number: u64, attrs: &Attrs, cached_for: Duration) -> Self {
        let attr = FileAttr {
            size: attrs.size,
            blocks: attrs.used.div_ceil(512),
            atime: system_time(attrs.atime),
            mtime: system_time(attrs.mtime),
            ctime: system_time(attrs.ctime),
            perm: u16::try_from(attrs.mode & mode::ALL).unwrap_or_default(),
            nlink: attrs.links,
            uid: attrs.uid,
            gid: attrs.gid,
            rdev: attrs.device.packed(),
            ..Self::blank(number, attrs.kind).attr
        };
        Self { attr, cached_for }
    }

    /// Says nothing but the number and the kind.
    pub(crate) fn blank(number: u64, kind: Kind) -> Self {
        let attr = FileAttr {
            ino: INodeNo(number),
            size: 0,
            blocks: 0,
            atime: UNIX_EPOCH,
            mtime: UNIX_EPOCH,
            ctime: UNIX_EPOCH,
            crtime: UNIX_EPOCH,
            kind: file_type(kind),
            perm: 0,
            nlink: 1,
            uid: 0,
            gid: 0,
            rdev: 0,
            blksize: PREFERRED_IO_BYTES,
            flags: 0,
        };
        Self { attr, cached_for: Duration::ZERO }
    }
}

pub(crate) fn file_type(kind: Kind) -> FileType {
    match kind {
        Kind::File => FileType::RegularFile,
        Kind::Directory => FileType::Directory,
        Kind::Symlink => FileType::Symlink,
        Kind::BlockDevice => FileType::BlockDevice,
        Kind::CharDevice => FileType::CharDevice,
        Kind::Socket => FileType::Socket,
        Kind::Fifo => FileType::NamedPipe,
    }
}

fn system_time(Time { secs, nanos }: Time) -> SystemTime {
    let whole = Duration::from_secs(secs.unsigned_abs());
    let time = if secs < 0 { UNIX_EPOCH.checked_sub(whole) } else { UNIX_EPOCH.checked_add(whole) };
    time.and_then(|time| time.checked_add(Duration::from_nanos(nanos.into()))).unwrap_or(UNIX_EPOCH)
}

pub(crate) fn time_of(time: SystemTime) -> Time {
    let nanos = match time.duration_since(UNIX_EPOCH) {
        Ok(after) => after.as_nanos().cast_signed(),
        Err(before) => -before.duration().as_nanos().cast_signed(),
    };
    let per_sec = i128::from(Time::NANOS_PER_SEC);
    Time {
        secs: nanos.div_euclid(per_sec).try_into().unwrap_or(i64::MAX),
        nanos: nanos.rem_euclid(per_sec).try_into().unwrap_or_default(),
    }
}

macro_rules! replies {
    ($($reply:ty: |$this:ident, $value:tt: $type:ty| $send:expr;)*) => {$(
        impl Reply<$type> for $reply {
            fn send(self, result: Result<$type, Errno>) {
                let $this = self;
                match result {
                    Ok($value) => $send,
                    Err(errno) => $this.error(errno),
                }
            }
        }
    )*};
}

replies! {
    ReplyEmpty: |reply, (): ()| reply.ok();
    ReplyAttr: |reply, node: Described| reply.attr(&node.cached_for, &node.attr);
    ReplyData: |reply, bytes: Vec<u8>| reply.data(&bytes);
    ReplyOpen: |reply, opened: Opened| reply.opened(opened.handle, opened.flags);
    ReplyWrite: |reply, count: usize| reply.written(count.try_into().unwrap_or(u32::MAX));
    ReplyLseek: |reply, offset: u64| reply.offset(offset.cast_signed());
    ReplyEntry: |reply, entry: Entry| {
        let Entry { node, name_for } = entry;
        reply.entry_with_ttls(&node.cached_for, &name_for, &node.attr, GENERATION);
    };
    ReplyCreate: |reply, (entry, opened): (Entry, Opened)| {
        let (Entry { node, name_for }, Opened { handle, flags }) = (entry, opened);
        reply.created_with_ttls(&node.cached_for, &name_for, &node.attr, GENERATION, handle, flags);
    };
    ReplyStatfs: |reply, volume: Volume| {
        let bytes = [volume.total_bytes, volume.free_bytes, volume.available_bytes];
        let [total, free, available] = bytes.map(|bytes| bytes / u64::from(BLOCK_BYTES));
        let Volume { total_files: files, free_files, max_name_len: name_len, .. } = volume;
        reply.statfs(total, free, available, files, free_files, BLOCK_BYTES, name_len, BLOCK_BYTES);
    };
}

/// What the mount says of itself to its own driver.
pub(crate) fn no_volume(reply: ReplyStatfs) {
    let name_len = Name::MAX_LEN.try_into().unwrap_or_default();
    reply.statfs(0, 0, 0, 0, 0, BLOCK_BYTES, name_len, BLOCK_BYTES);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_on_both_sides_of_the_epoch_come_back_the_same() {
        for secs in [i64::MIN, -2, -1, 0, 1 << 32, i64::MAX] {
            for time in [0, 1, 999_999_999].map(|nanos| Time { secs, nanos }) {
                assert_eq!(time_of(system_time(time)), time);
            }
        }
    }
}
