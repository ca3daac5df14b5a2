//! The contents of open files.

use std::sync::atomic::Ordering;

use fuser::{Errno, FileHandle, OpenFlags, WriteFlags};
use vfs::mode::{SET_GID, SET_UID};
use vfs::{Content, Copying, Cx, Error, Node, SetAttrs, Space, Spot, Stability, Written};

use crate::handles::Handle;
use crate::refusal::{Outcome, Refusal, patiently};
use crate::tree::Tree;

const PUNCH: i32 = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;

/// A place in an open file.
#[derive(Clone, Copy)]
pub(crate) struct Cursor {
    pub handle: FileHandle,
    pub offset: u64,
}

impl Tree {
    pub(crate) fn read(&self, at: Cursor, count: usize) -> Outcome<Vec<u8>> {
        self.through(at.handle, |cx, _, file| {
            let rest = file.attrs.size.saturating_sub(at.offset).try_into().unwrap_or(count);
            let mut bytes = Vec::with_capacity(count.min(rest));
            self.fs.read(cx, file, at.offset, count, &mut bytes)?;
            activity::note_read(bytes.len());
            Ok(bytes)
        })
    }

    pub(crate) fn write(
        &self,
        at: Cursor,
        data: &[u8],
        how: WriteFlags,
        OpenFlags(flags): OpenFlags,
    ) -> Outcome<usize> {
        // The kernel's idea of the end leaves out what was written elsewhere.
        let appends = flags & libc::O_APPEND != 0 && !how.contains(WriteFlags::FUSE_WRITE_CACHE);
        let handle = self.handles.get(at.handle)?;
        let _alone = appends.then(|| handle.file.appending.lock());
        self.through(at.handle, |cx, handle, file| {
            if how.contains(WriteFlags::FUSE_WRITE_KILL_SUIDGID) {
                self.drop_set_id(cx, file)?;
            }
            let offset = if appends { file.attrs.size } else { at.offset };
            let written = self.fs.write(&watchful(cx), file, offset, data, Stability::Unstable)?;
            note_unsynced(handle, &written);
            activity::note_written(written.count);
            if flags & libc::O_DSYNC != 0 {
                let data_only = flags & libc::O_SYNC != libc::O_SYNC;
                // Starting over would append the data twice.
                patiently(|| self.commit(cx, handle, file, data_only))?;
            }
            Ok(written.count)
        })
    }

    pub(crate) fn sync(&self, handle: FileHandle, data_only: bool) -> Outcome<()> {
        self.through(handle, |cx, handle, file| self.commit(cx, handle, file, data_only))
    }

    pub(crate) fn seek(&self, at: Cursor, whence: i32) -> Outcome<u64> {
        let content = match whence {
            libc::SEEK_DATA => Content::Data,
            libc::SEEK_HOLE => Content::Hole,
            _ => return Err(Errno::EINVAL.into()),
        };
        self.through(at.handle, |cx, _, file| {
            let spot = Spot { file, offset: at.offset };
            let size = file.attrs.size;
            let found = match (at.offset < size).then(|| self.fs.seek(cx, spot, content)) {
                // Where holes are not known, all is data (lseek(2)).
                Some(Err(Error::Unsupported)) if content == Content::Data => Some(at.offset),
                Some(Err(Error::Unsupported)) => Some(size),
                found => found.transpose()?.flatten(),
            };
            Ok(found.ok_or(Errno::ENXIO)?)
        })
    }

    pub(crate) fn allocate(&self, at: Cursor, len: u64, mode: i32) -> Outcome<()> {
        let space = match mode {
            0 => Space::Reserve,
            PUNCH => Space::Punch,
            _ => return Err(Errno::EOPNOTSUPP.into()),
        };
        self.through(at.handle, |cx, _, file| {
            self.fs.allocate(cx, Spot { file, offset: at.offset }, len, space)?;
            Ok(())
        })
    }

    pub(crate) fn copy(&self, from: Cursor, to: Cursor, len: u64) -> Outcome<usize> {
        self.through(from.handle, |reader, _, source| {
            self.through(to.handle, |writer, handle, target| {
                // One call has one caller. The kernel falls back to reading and writing.
                if reader.caller != writer.caller {
                    return Err(Errno::EOPNOTSUPP.into());
                }
                let len = len.min(source.attrs.size.saturating_sub(from.offset));
                if len == 0 {
                    return Ok(0);
                }
                let from = Spot { file: source, offset: from.offset };
                let to = Spot { file: target, offset: to.offset };
                let written = self.fs.copy(&watchful(writer), from, to, len, Copying::Bytes)?;
                note_unsynced(handle, &written);
                Ok(written.count)
            })
        })
    }

    /// Nobody keeps a copy to send again, as an NFS client does, so a changed verifier is an
    /// error. As on Linux, each descriptor that was open at the time hears of it once.
    fn commit(&self, cx: &Cx, handle: &Handle, file: &Node, data_only: bool) -> Outcome<()> {
        let _in_turn = handle.file.syncing.lock();
        let stability = if data_only { Stability::Data } else { Stability::File };
        let unsynced = handle.file.durability.lock().unsynced.take();
        let committed = self.fs.commit(cx, file, stability);
        let mut durability = handle.file.durability.lock();
        if matches!(committed, Err(Error::Delay)) {
            durability.unsynced = unsynced.or(durability.unsynced);
            return Err(Refusal::NotYet);
        }
        durability.losses += u64::from(unsynced.is_some_and(|earlier| committed != Ok(earlier)));
        let losses_seen = handle.losses_seen.swap(durability.losses, Ordering::Relaxed);
        committed?;
        if losses_seen == durability.losses { Ok(()) } else { Err(Errno::EIO.into()) }
    }

    /// A driver does this by itself, except for root. But root may have passed its descriptor on.
    pub(crate) fn drop_set_id(&self, cx: &Cx, file: &Node) -> Outcome<()> {
        let is_group_executable = file.attrs.mode & 0o010 != 0;
        let dropped = file.attrs.mode & (SET_UID | if is_group_executable { SET_GID } else { 0 });
        if dropped == 0 || !cx.caller.is_root() {
            return Ok(());
        }
        let set = SetAttrs { mode: Some(file.attrs.mode & !dropped), ..SetAttrs::default() };
        match self.fs.set_attrs(cx, file, &set, None) {
            // Squashed, root is like any other writer.
            Ok(_) | Err(Error::NotPermitted) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

/// For a write whose loss must show in the verifier.
fn watchful<'a>(cx: &Cx<'a>) -> Cx<'a> {
    Cx { durable: true, ..*cx }
}

fn note_unsynced(handle: &Handle, written: &Written) {
    handle.file.durability.lock().unsynced.get_or_insert(written.verifier);
}
