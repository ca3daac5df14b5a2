//! Steps by system calls, in a FUSE mount or on the disk itself.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use rustix::fs::{
    self, Access, AtFlags, CWD, FileType, FlockOperation, Mode, OFlags, RawDir, RenameFlags, Stat,
    XattrFlags,
};
use rustix::io::{Errno, pread, pwrite};
use rustix::thread::{Gid, Uid, set_thread_groups, set_thread_res_gid, set_thread_res_uid};

use super::notes::{self, Notes};
use super::steps::{Step, Verb, any_data, any_mode, pick};
use super::world::Client;

const MAX_HELD: usize = 3;

pub(super) struct Local {
    top: PathBuf,
    id: u32,
    held: RefCell<VecDeque<OwnedFd>>,
}

impl Local {
    pub(super) fn new(top: PathBuf, id: u32) -> Self {
        Self { top, id, held: RefCell::default() }
    }

    /// Keeps the file open and locked for the next few such steps.
    fn lock(&self, file: OwnedFd, dice: &mut Rng, notes: &Notes) -> Option<()> {
        use FlockOperation::{NonBlockingLockExclusive, NonBlockingLockShared, Unlock};
        notes
            .whole(fs::flock(&file, pick(dice, [NonBlockingLockExclusive, NonBlockingLockShared])));
        let mut held = self.held.borrow_mut();
        held.push_back(file);
        let oldest = (held.len() > MAX_HELD).then(|| held.pop_front())??;
        notes.masked(fs::fstat(&oldest), |stat| shown(stat, notes));
        // Closing would unlock it too, but in the background.
        notes.whole(fs::flock(oldest, Unlock))
    }

    fn call(&self, step: &Step, dice: &mut Rng, notes: &Notes) -> Option<()> {
        let [path, other] = [&step.path, &step.other].map(|path| self.top.join(path));
        let (path, mode) = (path.as_path(), Mode::from_raw_mode(any_mode(dice)));
        let open = |flags: OFlags| {
            let file = fs::open(path, flags | OFlags::CLOEXEC, mode);
            notes.masked(file, |file| shown(&fs::fstat(file).unwrap(), notes))
        };
        match step.verb {
            Verb::Stat | Verb::Mount => {
                notes.masked(fs::lstat(path), |stat| shown(stat, notes));
                notes.masked(fs::stat(path), |stat| shown(stat, notes));
                notes.whole(fs::readlink(path, ""));
                notes.whole(fs::access(path, pick(dice, [Access::READ_OK, Access::WRITE_OK])))
            }
            Verb::List => list(&open(OFlags::DIRECTORY)?, notes),
            Verb::Read => {
                let data = &mut [0; 64];
                let read = pread(open(OFlags::RDONLY)?, &mut data[..], dice.u64(..8));
                notes.whole(read.map(|len| &data[..len])).map(drop)
            }
            Verb::Write => notes
                .whole(pwrite(open(OFlags::WRONLY)?, &any_data(dice), dice.u64(..64)))
                .map(drop),
            Verb::Resize => notes.whole(fs::ftruncate(open(OFlags::WRONLY)?, dice.u64(..64))),
            Verb::SetMode => notes.whole(fs::chmod(path, mode)),
            Verb::Acl => xattr(path, "system.posix_acl_access", &acl(dice.u8(..8)), notes),
            Verb::Xattr => xattr(path, pick(dice, ["user.k", "user.l"]), &any_data(dice), notes),
            Verb::Lock => self.lock(open(OFlags::RDONLY)?, dice, notes),
            Verb::Volume => {
                let but_for_free_space = |it: fs::StatVfs| (it.f_blocks, it.f_files, it.f_namemax);
                notes.whole(fs::statvfs(path).map(but_for_free_space)).map(drop)
            }
            Verb::Create => {
                let how = pick(dice, [OFlags::EXCL, OFlags::TRUNC, OFlags::empty()]);
                open(OFlags::CREATE | OFlags::NOFOLLOW | OFlags::WRONLY | how).map(drop)
            }
            Verb::MakeDir => notes.whole(fs::mkdir(path, mode)),
            Verb::Symlink => notes.whole(fs::symlink(&step.other, path)),
            Verb::Link => notes.whole(fs::linkat(CWD, path, CWD, other, AtFlags::empty())),
            Verb::Rename => {
                let how = pick(dice, [RenameFlags::empty(), RenameFlags::NOREPLACE]);
                notes.whole(fs::renameat_with(CWD, path, CWD, other, how))
            }
            Verb::Remove => notes.whole(fs::unlink(path)),
            Verb::RemoveDir => notes.whole(fs::rmdir(path)),
        }
    }
}

impl Client for Local {
    fn take(&mut self, step: &Step, dice: &mut Rng, notes: &Notes) -> Option<()> {
        let (uid, gid) = (Uid::from_raw(self.id), Gid::from_raw(self.id));
        set_thread_groups(&[]).unwrap();
        set_thread_res_gid(gid, gid, Gid::ROOT).unwrap();
        set_thread_res_uid(uid, uid, Uid::ROOT).unwrap();
        let outcome = self.call(step, dice, notes);
        set_thread_res_uid(Uid::ROOT, Uid::ROOT, Uid::ROOT).unwrap();
        set_thread_res_gid(Gid::ROOT, Gid::ROOT, Gid::ROOT).unwrap();
        outcome
    }

    fn refusals(&self) -> [String; 2] {
        [Errno::ACCESS, Errno::NOTEMPTY].map(|errno| format!("{errno:?}"))
    }
}

fn list(dir: &OwnedFd, notes: &Notes) -> Option<()> {
    let mut buffer = [MaybeUninit::uninit(); 200];
    let mut entries = RawDir::new(dir, &mut buffer);
    loop {
        notes.masked(entries.next()?, |it| {
            let file = notes.handle(&it.ino().to_be_bytes());
            format!("{:?} {:?} {} {file}", it.file_name(), it.file_type(), it.next_entry_cookie())
        })?;
    }
}

fn xattr(path: &Path, name: &str, value: &[u8], notes: &Notes) -> Option<()> {
    let buffer = &mut [0; 256];
    notes.whole(fs::setxattr(path, name, value, XattrFlags::empty()));
    notes.whole(fs::listxattr(path, &mut buffer[..]).map(|len| buffer[..len].to_vec()));
    notes.whole(fs::getxattr(path, name, &mut buffer[..]).map(|len| &buffer[..len])).map(drop)
}

/// Gives `rights` to user 7, and all to all others.
fn acl(rights: u8) -> Vec<u8> {
    let entries = [(1, 7), (2, rights), (4, 7), (0x10, 7), (0x20, 7)];
    let entries = entries.map(|(tag, rights)| [tag, 0, rights, 0, 7, 0, 0, 0]);
    [&[2, 0, 0, 0], entries.as_flattened()].concat()
}

/// In a mount, an inode number is a digest of the file's handle.
fn shown(stat: &Stat, notes: &Notes) -> String {
    let Stat { st_mode, st_uid, st_gid, st_nlink, st_size, st_blocks, st_ino, .. } = *stat;
    let times = [(stat.st_atime, stat.st_atime_nsec), (stat.st_mtime, stat.st_mtime_nsec)];
    let times = times.map(|(seconds, nanos)| notes::time(seconds, nanos.cast_signed()));
    let is_dir = FileType::from_raw_mode(st_mode) == FileType::Directory;
    let activity = notes::unless_dir(is_dir, (st_nlink, st_size, st_blocks, times));
    format!("{} {st_mode:o} {st_uid}:{st_gid} {activity}", notes.handle(&st_ino.to_be_bytes()))
}
