//! One method for each kind of request. Those that only let go of something are answered at once.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::SystemTime;

use activity::Operation::{
    Access, Commit, Create, Getattr, Lock, Lookup, Open, Read, Remove, Rename, Setattr, Write,
};
use fuser::{
    AccessFlags, BsdFileFlags, CopyFileRangeFlags, Errno, FileHandle, Filesystem, INodeNo,
    KernelConfig, LockOwner, OpenFlags, Owner, RenameFlags, ReplyAttr, ReplyCreate, ReplyData,
    ReplyDirectory, ReplyDirectoryPlus, ReplyEmpty, ReplyEntry, ReplyLock, ReplyLseek, ReplyOpen,
    ReplyStatfs, ReplyWrite, ReplyXattr, Request, RequestId, TimeOrNow, WriteFlags,
};
use vfs::by_name::Removal;
use vfs::{ByteRange, Kind, New, Rights, SetAttrs, XattrEdit};

use super::Requests;
use crate::attributes::time_to_set;
use crate::data::Cursor;
use crate::locking::{self, Wish};
use crate::names::{self, Asked, Place};
use crate::replies::{self, Described, Reply};
use crate::xattrs::{self, Bounded};

// The signatures are fuser's. At one line for each argument they would bury the bodies.
#[rustfmt::skip]
impl Filesystem for Requests {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        self.negotiate(config)
    }

    /// Only a wait for a lock ends early: programs do not expect EINTR from other calls on files.
    fn interrupt(&self, _: &Request, request: RequestId) -> Result<(), Errno> {
        // It may be about to wait. With EAGAIN, fuser asks again for as long as it is unanswered.
        if self.waits.interrupt(request) { Ok(()) } else { Err(Errno::EAGAIN) }
    }

    fn lookup(&self, req: &Request, dir: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let place = Place::new(dir, name);
        self.as_asker(Lookup, req, reply, move |tree, cx| tree.look_up(cx, &place));
    }

    fn forget(&self, _: &Request, inode: INodeNo, lookups: u64) {
        self.tree.inodes.lock().forget(inode.0, lookups);
    }

    fn getattr(&self, req: &Request, inode: INodeNo, handle: Option<FileHandle>, reply: ReplyAttr) {
        let own = |reply: ReplyAttr| reply.send(Ok(Described::blank(inode.0, Kind::Directory)));
        match handle {
            Some(handle) => self.answer(Getattr, reply, move |tree| {
                tree.attributes_of_open(handle)
            }),
            None => self.as_asker_unless_own(Getattr, req, reply, own, move |tree, cx| {
                tree.attributes(cx, inode)
            }),
        }
    }

    fn setattr(
        &self, req: &Request, inode: INodeNo, mode: Option<u32>, uid: Option<u32>, gid: Option<u32>,
        size: Option<u64>, atime: Option<TimeOrNow>, mtime: Option<TimeOrNow>,
        _: Option<SystemTime>, handle: Option<FileHandle>, _: Option<SystemTime>,
        _: Option<SystemTime>, _: Option<SystemTime>, _: Option<BsdFileFlags>,
        drops_set_id: bool, reply: ReplyAttr,
    ) {
        let (atime, mtime) = (atime.map(time_to_set), mtime.map(time_to_set));
        let mode = mode.map(|mode| mode & vfs::mode::ALL);
        let set = SetAttrs { mode, uid, gid, size, atime, mtime };
        match handle.filter(|_| size.is_some()) {
            Some(handle) => {
                self.answer(Setattr, reply, move |tree| {
                    tree.truncate_open(handle, &set, drops_set_id)
                });
            }
            None => self.as_asker(Setattr, req, reply, move |tree, cx| {
                tree.set_attributes(cx, inode, &set)
            }),
        }
    }

    fn access(&self, req: &Request, inode: INodeNo, mask: AccessFlags, reply: ReplyEmpty) {
        let wanted = Rights::from_bits_truncate(mask.bits().cast_unsigned());
        self.as_asker(Access, req, reply, move |tree, cx| tree.check_access(cx, inode, wanted));
    }

    fn statfs(&self, req: &Request, inode: INodeNo, reply: ReplyStatfs) {
        let own = replies::no_volume;
        self.as_asker_unless_own(Getattr, req, reply, own, move |tree, cx| tree.volume(cx, inode));
    }

    fn readlink(&self, req: &Request, inode: INodeNo, reply: ReplyData) {
        self.as_asker(Read, req, reply, move |tree, cx| tree.read_link(cx, inode));
    }

    fn mknod(
        &self, req: &Request, dir: INodeNo, name: &OsStr, mode: u32, umask: u32, device: u32,
        _: Owner, reply: ReplyEntry,
    ) {
        let (place, asked) = (Place::new(dir, name), Asked { mode, umask });
        let new = names::special(mode, device);
        self.as_asker(Create, req, reply, move |tree, cx| tree.make(cx, &place, new?, asked));
    }

    fn mkdir(
        &self, req: &Request, dir: INodeNo, name: &OsStr, mode: u32, umask: u32, _: Owner,
        reply: ReplyEntry,
    ) {
        let (place, asked) = (Place::new(dir, name), Asked { mode, umask });
        self.as_asker(Create, req, reply, move |tree, cx| {
            tree.make(cx, &place, New::Directory, asked)
        });
    }

    fn symlink(
        &self, req: &Request, dir: INodeNo, name: &OsStr, target: &Path, _: Owner,
        reply: ReplyEntry,
    ) {
        let (place, asked) = (Place::new(dir, name), Asked { mode: 0o777, umask: 0 });
        let target = target.as_os_str().as_bytes().to_vec();
        self.as_asker(Create, req, reply, move |it, cx| {
            it.make(cx, &place, New::Symlink(&target), asked)
        });
    }

    fn link(&self, req: &Request, inode: INodeNo, dir: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let place = Place::new(dir, name);
        self.as_asker(Create, req, reply, move |tree, cx| tree.link(cx, inode, &place));
    }

    fn unlink(&self, req: &Request, dir: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let place = Place::new(dir, name);
        self.as_asker(Remove, req, reply, move |tree, cx| {
            tree.remove(cx, &place, Removal::NonDirectory)
        });
    }

    fn rmdir(&self, req: &Request, dir: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let place = Place::new(dir, name);
        self.as_asker(Remove, req, reply, move |tree, cx| {
            tree.remove(cx, &place, Removal::Directory)
        });
    }

    fn rename(
        &self, req: &Request, dir: INodeNo, name: &OsStr, new_dir: INodeNo, new_name: &OsStr,
        flags: RenameFlags, _: Option<Owner>, reply: ReplyEmpty,
    ) {
        let (from, to) = (Place::new(dir, name), Place::new(new_dir, new_name));
        self.as_asker(Rename, req, reply, move |tree, cx| tree.rename(cx, &from, &to, flags));
    }

    fn open(&self, req: &Request, inode: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        self.as_asker(Open, req, reply, move |tree, cx| tree.open(cx, inode, flags.0));
    }

    fn create(
        &self, req: &Request, dir: INodeNo, name: &OsStr, mode: u32, umask: u32, flags: i32,
        _: bool, _: Owner, reply: ReplyCreate,
    ) {
        let (place, asked) = (Place::new(dir, name), Asked { mode, umask });
        self.as_asker(Create, req, reply, move |tree, cx| tree.create(cx, &place, asked, flags));
    }

    fn read(
        &self, _: &Request, _: INodeNo, handle: FileHandle, offset: u64, count: u32, _: OpenFlags,
        _: Option<LockOwner>, reply: ReplyData,
    ) {
        self.answer(Read, reply, move |tree| tree.read(Cursor { handle, offset }, count as usize));
    }

    fn write(
        &self, _: &Request, _: INodeNo, handle: FileHandle, offset: u64, data: &[u8],
        how: WriteFlags, flags: OpenFlags, _: Option<LockOwner>, reply: ReplyWrite,
    ) {
        let data = data.to_vec();
        self.answer(Write, reply, move |tree| {
            tree.write(Cursor { handle, offset }, &data, how, flags)
        });
    }

    fn fsync(
        &self, _: &Request, _: INodeNo, handle: FileHandle, data_only: bool, reply: ReplyEmpty,
    ) {
        self.answer(Commit, reply, move |tree| tree.sync(handle, data_only));
    }

    fn lseek(
        &self, _: &Request, _: INodeNo, handle: FileHandle, offset: i64, whence: i32,
        reply: ReplyLseek,
    ) {
        let at = Cursor { handle, offset: offset.cast_unsigned() };
        self.answer(Read, reply, move |tree| tree.seek(at, whence));
    }

    fn fallocate(
        &self, _: &Request, _: INodeNo, handle: FileHandle, offset: u64, len: u64, mode: i32,
        reply: ReplyEmpty,
    ) {
        self.answer(Write, reply, move |tree| tree.allocate(Cursor { handle, offset }, len, mode));
    }

    fn copy_file_range(
        &self, _: &Request, _: INodeNo, source: FileHandle, from: u64, _: INodeNo,
        target: FileHandle, to: u64, len: u64, _: CopyFileRangeFlags, reply: ReplyWrite,
    ) {
        let from = Cursor { handle: source, offset: from };
        let to = Cursor { handle: target, offset: to };
        self.answer(Write, reply, move |tree| tree.copy(from, to, len));
    }

    fn flush(
        &self, _: &Request, _: INodeNo, handle: FileHandle, owner: LockOwner, reply: ReplyEmpty,
    ) {
        reply.send(self.tree.handles.get(handle).and_then(|handle| handle.note_close(owner)));
    }

    fn release(
        &self, _: &Request, _: INodeNo, handle: FileHandle, _: OpenFlags, _: Option<LockOwner>,
        _: bool, reply: ReplyEmpty,
    ) {
        self.tree.handles.remove(handle);
        reply.ok();
    }

    fn opendir(&self, req: &Request, inode: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        self.as_asker(Open, req, reply, move |tree, cx| tree.open_directory(cx, inode));
    }

    fn readdir(
        &self, _: &Request, _: INodeNo, handle: FileHandle, offset: u64, page: ReplyDirectory,
    ) {
        self.list(Cursor { handle, offset }, page);
    }

    fn readdirplus(
        &self, _: &Request, _: INodeNo, handle: FileHandle, offset: u64, page: ReplyDirectoryPlus,
    ) {
        self.list(Cursor { handle, offset }, page);
    }

    fn fsyncdir(&self, _: &Request, _: INodeNo, handle: FileHandle, _: bool, reply: ReplyEmpty) {
        self.answer(Commit, reply, move |tree| tree.sync(handle, false));
    }

    fn releasedir(
        &self, _: &Request, _: INodeNo, handle: FileHandle, _: OpenFlags, reply: ReplyEmpty,
    ) {
        self.tree.handles.remove(handle);
        reply.ok();
    }

    fn getxattr(&self, req: &Request, inode: INodeNo, name: &OsStr, room: u32, reply: ReplyXattr) {
        let Some(which) = self.tree.attribute_named(name) else {
            return reply.error(Errno::EOPNOTSUPP);
        };
        self.as_asker(Getattr, req, Bounded(reply, room), move |tree, cx| {
            tree.xattr(cx, inode, &which)
        });
    }

    fn listxattr(&self, req: &Request, inode: INodeNo, room: u32, reply: ReplyXattr) {
        self.as_asker(Getattr, req, Bounded(reply, room), move |tree, cx| {
            tree.xattr_names(cx, inode)
        });
    }

    fn setxattr(
        &self, req: &Request, inode: INodeNo, name: &OsStr, value: &[u8], flags: i32, _: u32,
        reply: ReplyEmpty,
    ) {
        let Some(which) = self.tree.attribute_named(name) else {
            return reply.error(Errno::EOPNOTSUPP);
        };
        let value = value.to_vec();
        self.as_asker(Setattr, req, reply, move |tree, cx| {
            tree.edit_xattr(cx, inode, &which, xattrs::setting(&value, flags)?)
        });
    }

    fn removexattr(&self, req: &Request, inode: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let Some(which) = self.tree.attribute_named(name) else {
            return reply.error(Errno::EOPNOTSUPP);
        };
        let edit = XattrEdit::Remove;
        self.as_asker(Setattr, req, reply, move |tree, cx| {
            tree.edit_xattr(cx, inode, &which, edit)
        });
    }

    fn getlk(
        &self, _: &Request, _: INodeNo, handle: FileHandle, owner: LockOwner, first: u64, last: u64,
        kind: i32, pid: u32, reply: ReplyLock,
    ) {
        let Some(mode) = locking::mode(kind) else { return reply.error(Errno::EINVAL) };
        let range = locking::range(first, last);
        let wish = Wish { handle, owner, pid, range, mode, is_flock: false };
        self.answer(Lock, reply, move |tree| tree.test_lock(wish));
    }

    fn setlk(
        &self, req: &Request, _: INodeNo, handle: FileHandle, owner: LockOwner, first: u64,
        last: u64, kind: i32, pid: u32, may_wait: bool, reply: ReplyEmpty,
    ) {
        let range = locking::range(first, last);
        let Some(mode) = locking::mode(kind) else {
            return reply.send(self.tree.handles.get(handle).and_then(|it| it.unlock(owner, range)));
        };
        self.lock(req, Wish { handle, owner, pid, range, mode, is_flock: false }, may_wait, reply);
    }

    fn flock(
        &self, req: &Request, _: INodeNo, handle: FileHandle, owner: LockOwner, kind: i32, pid: u32,
        may_wait: bool, reply: ReplyEmpty,
    ) {
        let range = ByteRange::WHOLE_FILE;
        let Some(mode) = locking::mode(kind) else {
            return reply.send(self.tree.handles.get(handle).and_then(|it| it.unlock(owner, range)));
        };
        self.lock(req, Wish { handle, owner, pid, range, mode, is_flock: true }, may_wait, reply);
    }
}
