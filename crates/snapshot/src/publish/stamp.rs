//! Telling that a file has not changed, without reading it.
//!
//! Any program can set a file's size and mtime, but every edit moves its ctime to the present. An
//! edit hides only if the present is still the ctime that was seen, or if it was under way by
//! then. [`Stamp::trust`] rules both out before a file is read.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use rustix::fs::{AtFlags, FileType, StatxFlags, StatxTimestamp, fstatfs, statx};
use rustix::io::Result;
use rustix::time::{ClockId, clock_gettime};
use vfs::Time;

/// File systems whose ctime comes from this machine's clock, by their `statfs` magic: ext4, XFS,
/// btrfs, F2FS, tmpfs, overlayfs, ZFS and bcachefs.
const LOCAL: [u32; 8] = [
    0xef53,
    0x5846_5342,
    0x9123_683e,
    0xf2f5_2010,
    0x0102_1994,
    0x794c_7630,
    0x2fc1_2fc1,
    0xca45_1a4e,
];
/// Those whose ctime comes from another machine's: NFS, CephFS, Lustre and GPFS.
const REMOTE: [u32; 4] = [0x6969, 0x00c3_6400, 0x0bd0_0bd0, 0x4750_4653];
/// How many seconds that clock may be behind.
const SKEW: i64 = 300;

/// The kernel's clock for files ticks at least every 10 ms. The wait for a tick is twice that.
const TICK_WAITS: u32 = 20;
const TICK_WAIT: Duration = Duration::from_millis(1);

/// What is known of a file without reading it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp {
    pub identity: Identity,
    pub mode: u32,
    pub size: u64,
    pub modified: Time,
    changed: Time,
}

/// A device and an inode number.
pub(super) type Identity = (u64, u64);

/// What an unchanged stamp will prove.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Trust {
    /// That the file is as it was read.
    Settled,
    /// Nothing, for the file may be changing right now.
    Busy,
    /// Too little to skip reading: its file system may not keep a ctime.
    Unknown,
}

impl Stamp {
    /// Of `name` in `dir`, or of `dir` itself if the name is empty. Follows no link.
    pub(super) fn of(dir: impl AsFd, name: &[u8]) -> Result<Self> {
        // A network file system would otherwise answer from its cache.
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH | AtFlags::STATX_FORCE_SYNC;
        let found = statx(dir, name, flags, StatxFlags::BASIC_STATS)?;
        let time = |time: StatxTimestamp| Time {
            secs: time.tv_sec,
            nanos: time.tv_nsec.min(Time::NANOS_PER_SEC - 1),
        };
        let device = rustix::fs::makedev(found.stx_dev_major, found.stx_dev_minor);
        Ok(Self {
            identity: (device, found.stx_ino),
            mode: found.stx_mode.into(),
            size: found.stx_size,
            modified: time(found.stx_mtime),
            changed: time(found.stx_ctime),
        })
    }

    pub(super) fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.mode)
    }

    /// Whether every user may read it, and enter it if it is a directory.
    pub(super) fn is_public(&self) -> bool {
        let needed = if self.kind().is_dir() { 0o005 } else { 0o004 };
        self.mode & needed == needed
    }

    pub(super) fn fingerprint(&self) -> [u8; 16] {
        let mut hasher = blake3::Hasher::new();
        for number in [self.identity.0, self.identity.1, self.size] {
            hasher.update(&number.to_be_bytes());
        }
        for time in [self.modified, self.changed] {
            hasher.update(&time.secs.to_be_bytes()).update(&time.nanos.to_be_bytes());
        }
        let hash = hasher.finalize();
        std::array::from_fn(|index| hash.as_bytes()[index])
    }

    /// To be asked after taking the stamp of `file` and before reading it.
    pub(super) fn trust(&self, file: BorrowedFd) -> Trust {
        let magic = fstatfs(file).ok().and_then(|found| u32::try_from(found.f_type).ok());
        let is_one_of = |known: &[u32]| magic.is_some_and(|magic| known.contains(&magic));
        if is_one_of(&REMOTE) {
            let is_old = file_clock().secs.saturating_sub(self.changed.secs) > SKEW;
            if is_old { Trust::Settled } else { Trust::Busy }
        } else if !is_one_of(&LOCAL) {
            Trust::Unknown
        // Only the file's owner and root may ask about writers.
        } else if !self.outwait_tick(file_clock) || sys::lease::has_writers(file) == Ok(true) {
            Trust::Busy
        } else if self.changed.nanos == 0 {
            // The tools that build images choose ctimes, in whole seconds. A reproducible build
            // gives each version of a file the same one, and the same inode number too.
            Trust::Unknown
        } else {
            Trust::Settled
        }
    }

    /// Whether any edit from now on will get a later ctime. Waits for that if it is about to be so.
    fn outwait_tick(&self, mut clock: impl FnMut() -> Time) -> bool {
        if self.changed.nanos == 0 {
            // This file system may count in whole seconds.
            return clock().secs > self.changed.secs;
        }
        for _ in 0..TICK_WAITS {
            let now = clock();
            if now > self.changed {
                return true;
            }
            let nanos = |time: Time| i128::from(time.secs) * 1_000_000_000 + i128::from(time.nanos);
            if nanos(self.changed).abs_diff(nanos(now)) > (TICK_WAIT * TICK_WAITS).as_nanos() {
                break;
            }
            std::thread::sleep(TICK_WAIT);
        }
        false
    }
}

/// No file is stamped with an earlier time than this clock shows.
fn file_clock() -> Time {
    let now = clock_gettime(ClockId::RealtimeCoarse);
    Time { secs: now.tv_sec, nanos: now.tv_nsec.try_into().unwrap_or_default() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::publish::digests::{Digests, Draft};
    use crate::{Content, ObjectId};

    /// In hexadecimal. Publishers have such files in their state folders.
    const DIGESTS_1: &str = "b698a6d03a2267388ec243a8e645a1f9\
        080808080808080808080808080808080808080808080808080808080808080800000000000000000a\
        de873e3eddcd311c7de6646396eb206ab4ef5a083addda32ed0c6422c9c55f48";

    #[test]
    fn digests_of_the_first_format_are_read_and_written() {
        let (modified, changed) = (Time { secs: 4, nanos: 5 }, Time { secs: 6, nanos: 7 });
        let stamp = Stamp { identity: (1, 2), mode: 0o644, size: 3, modified, changed };
        let content = Content { id: ObjectId([8; 32]), level: 0, size: 3 };
        let (folder, tree) = (tempfile::tempdir().unwrap(), ObjectId([9; 32]));
        let file = folder.path().join("digests");
        let mut draft = Draft::create(&file).unwrap();
        draft.add(&stamp, &content);
        draft.save(tree, 10).unwrap();
        assert_eq!(data_encoding::HEXLOWER.encode(&std::fs::read(&file).unwrap()), DIGESTS_1);
        assert_eq!(Digests::load(&file, tree, 10).unwrap().find(&stamp), Some(content));
    }

    fn settles(changed: (i64, u32), readings: &[(i64, u32)]) -> bool {
        let time = |(secs, nanos)| Time { secs, nanos };
        let changed = time(changed);
        let stamp = Stamp { identity: (0, 0), mode: 0, size: 0, modified: changed, changed };
        let mut readings = readings.iter().chain(readings.last().into_iter().cycle());
        stamp.outwait_tick(|| time(*readings.next().unwrap()))
    }

    #[test]
    fn a_stamp_counts_only_once_the_clock_has_passed_it() {
        assert!(settles((9, 500), &[(9, 501)]));
        assert!(settles((9, 500), &[(9, 400), (9, 500), (9, 501)]));
        assert!(!settles((9, 500), &[(9, 500)]));
        assert!(!settles((9, 500), &[(2, 0), (10, 0)]), "a clock far behind is not waited for");
    }

    #[test]
    fn a_stamp_that_the_builder_of_an_image_may_have_chosen_proves_nothing() {
        let file = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        let file = std::fs::File::open(&file).unwrap();
        let trust = |nanos| {
            let changed = Time { secs: 1_700_000_000, nanos };
            Stamp { changed, ..Stamp::of(&file, b"").unwrap() }.trust(file.as_fd())
        };
        assert_eq!([trust(0), trust(1)], [Trust::Unknown, Trust::Settled]);
    }

    #[test]
    fn a_stamp_in_whole_seconds_counts_from_the_next_second() {
        assert!(!settles((9, 0), &[(9, 999_999_999)]));
        assert!(settles((9, 0), &[(10, 0)]));
    }
}
