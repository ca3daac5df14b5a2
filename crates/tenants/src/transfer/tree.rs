//! Copies a tree that someone may be changing, on either side.
//!
//! Each step names one entry of a folder that is already open, follows no link, and then works on
//! the descriptor. So whatever a tenant swaps in, only its own files are read or changed.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::Rc;

use rustix::fs::{
    AtFlags, CWD, Dir, FileType, Mode, OFlags, ResolveFlags, Stat, fstat, fstatfs, fsync, linkat,
    mkdirat, mknodat, open, openat, openat2, readlinkat, renameat, symlinkat, unlinkat,
};
use rustix::io::Errno;
use rustix::rand::{GetRandomFlags, getrandom};

use super::metadata::{Carrier, kind};
use super::{Copied, GoOn, copy_contents};
use crate::disk::by_descriptor;
use crate::errors::{Step, refusal};

/// Each level holds three descriptors.
const MAX_DEPTH: usize = 300;

/// What an entry takes in a folder, besides its name.
const ENTRY_BYTES: u64 = 8;

type Identity = (u64, u64);

/// The way from the top of the tree to an entry.
struct Place {
    folder: Option<Rc<Place>>,
    name: CString,
}

impl Place {
    fn names(&self) -> Vec<&CStr> {
        let way = std::iter::successors(Some(self), |place| place.folder.as_deref());
        let mut names: Vec<_> = way.map(|place| &*place.name).collect();
        names.reverse();
        names
    }

    fn blame(&self, error: io::Error) -> io::Error {
        let names: Vec<_> = self.names().iter().map(|name| name.to_string_lossy()).collect();
        io::Error::new(error.kind(), format!("{:?}: {error}", names.join("/")))
    }
}

/// A folder that is being copied.
struct Level {
    place: Option<Rc<Place>>,
    stat: Stat,
    from: OwnedFd,
    entries: Dir,
    to: OwnedFd,
}

/// The copy of a file that has further names.
struct Linked {
    place: Rc<Place>,
    copy: Identity,
    /// Tells the original from a later file with its inode number.
    changed: (i64, u64),
    names_left: u64,
}

pub(super) struct Tree<'a> {
    carrier: Carrier<'a>,
    target: BorrowedFd<'a>,
    /// Bytes that may still be copied.
    allowance: u64,
    go_on: GoOn<'a>,
    /// On FUSE, `syncfs` does nothing.
    syncs_each: bool,
    linked: HashMap<Identity, Linked>,
    copied: Copied,
}

impl<'a> Tree<'a> {
    pub(super) fn new(
        carrier: Carrier<'a>,
        target: BorrowedFd<'a>,
        allowance: u64,
        go_on: GoOn<'a>,
    ) -> Self {
        let syncs_each = fstatfs(target).is_ok_and(|it| it.f_type == libc::FUSE_SUPER_MAGIC);
        Self {
            carrier,
            target,
            allowance,
            go_on,
            syncs_each,
            linked: HashMap::new(),
            copied: Copied::default(),
        }
    }

    pub(super) fn copy(mut self, source: OwnedFd) -> io::Result<Copied> {
        let stat = fstat(&source)?;
        let mut levels = vec![self.level(None, source, stat, self.target.try_clone_to_owned()?)?];
        loop {
            (self.go_on)()?;
            let depth = levels.len();
            let Some(level) = levels.last_mut() else { return Ok(self.copied) };
            let Some(entry) = level.entries.read() else {
                let finished = self.finish_folder(level);
                match &level.place {
                    Some(place) => finished.map_err(|error| place.blame(error))?,
                    None => finished?,
                }
                levels.pop();
                continue;
            };
            let name = entry?.file_name().to_owned();
            if !matches!(name.to_bytes(), b"." | b"..") {
                let place = Rc::new(Place { folder: level.place.clone(), name });
                let below = self.entry(level, &place, depth).map_err(|error| place.blame(error))?;
                levels.extend(below);
            }
        }
    }

    fn entry(
        &mut self,
        level: &Level,
        place: &Rc<Place>,
        depth: usize,
    ) -> io::Result<Option<Level>> {
        self.spend(ENTRY_BYTES + place.name.count_bytes() as u64)?;
        let from = match pin(level.from.as_fd(), &place.name) {
            Err(Errno::NOENT) => return Ok(None),
            pinned => pinned?,
        };
        let stat = fstat(&from)?;
        match kind(&stat) {
            FileType::CharacterDevice | FileType::BlockDevice | FileType::Unknown => {
                self.copied.devices_left_out += 1;
                Ok(None)
            }
            FileType::Directory if depth > MAX_DEPTH => {
                Err(refusal(format!("folders may be nested at most {MAX_DEPTH} deep")))
            }
            FileType::Directory => {
                self.spend(stat.st_blocks.cast_unsigned() * 512)?;
                let to = self.make_folder(level.to.as_fd(), &place.name, &stat)?;
                self.copied.files += 1;
                self.level(Some(Rc::clone(place)), from, stat, to).map(Some)
            }
            FileType::RegularFile | FileType::Symlink | FileType::Fifo | FileType::Socket => {
                // No file shows half-written under its name, nor is an older one lost to a failure.
                let (folder, draft) = (level.to.as_fd(), draft_name()?);
                let made = self.make_file(from.as_fd(), &stat, place, folder, &draft);
                let made = made.and_then(|()| (self.go_on)());
                let named = made.and_then(|()| Ok(renameat(folder, &draft, folder, &place.name)?));
                if named.is_err() {
                    let _ = unlinkat(folder, &draft, AtFlags::empty());
                }
                self.copied.files += 1;
                named.map(|()| None)
            }
        }
    }

    fn level(
        &self,
        place: Option<Rc<Place>>,
        from: OwnedFd,
        stat: Stat,
        to: OwnedFd,
    ) -> io::Result<Level> {
        if identity(&stat) == identity(&fstat(self.target)?) {
            return Err(refusal("a folder cannot be copied into itself"));
        }
        Ok(Level { place, stat, entries: Dir::new(open_to_read(from.as_fd())?)?, from, to })
    }

    fn make_folder(&self, parent: BorrowedFd, name: &CStr, stat: &Stat) -> io::Result<OwnedFd> {
        match mkdirat(parent, name, Mode::RWXU) {
            Ok(()) | Err(Errno::EXIST) => {}
            Err(error) => return Err(error.into()),
        }
        let folder = pin(parent, name)?;
        if kind(&fstat(&folder)?) != FileType::Directory {
            return Err(refusal("something that is no folder is in this folder's place"));
        }
        // At once, so that an import that breaks off leaves nothing that the tenant cannot remove.
        self.carrier.set_owner(stat, folder.as_fd())?;
        Ok(folder)
    }

    fn finish_folder(&mut self, level: &Level) -> io::Result<()> {
        if level.place.is_none() {
            self.carrier.set_owner(&level.stat, level.to.as_fd())?;
        }
        self.carrier.finish(level.from.as_fd(), &level.stat, level.to.as_fd())?;
        if self.syncs_each {
            fsync(open_to_read(level.to.as_fd())?)?;
        }
        Ok(())
    }

    fn make_file(
        &mut self,
        from: BorrowedFd,
        stat: &Stat,
        place: &Rc<Place>,
        folder: BorrowedFd,
        name: &CStr,
    ) -> io::Result<()> {
        if let Some(earlier) = self.earlier_copy(stat) {
            let earlier = by_descriptor(earlier.as_fd());
            return Ok(linkat(CWD, earlier, folder, name, AtFlags::SYMLINK_FOLLOW)?);
        }
        let private = Mode::RUSR | Mode::WUSR;
        let to = if kind(stat) == FileType::RegularFile {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let to = File::from(openat(folder, name, flags, private)?);
            let length = stat.st_size.cast_unsigned();
            let bytes = copy_contents(&open_to_read(from)?.into(), &to, length, self.go_on)?;
            self.copied.bytes += bytes;
            self.spend(bytes)?;
            to.into()
        } else {
            if kind(stat) == FileType::Symlink {
                symlinkat(readlinkat(from, "", Vec::new())?, folder, name)?;
            } else {
                mknodat(folder, name, kind(stat), private, 0)?;
            }
            pin(folder, name)?
        };
        self.carrier.set_owner(stat, to.as_fd())?;
        self.carrier.finish(from, stat, to.as_fd())?;
        if self.syncs_each && kind(stat) == FileType::RegularFile {
            fsync(&to)?;
        }
        self.copied.set_id_bits_cleared += u64::from(!self.carrier.withheld(stat).is_empty());
        if stat.st_nlink > 1 {
            let linked = Linked {
                place: Rc::clone(place),
                copy: identity(&fstat(&to)?),
                changed: (stat.st_ctime, stat.st_ctime_nsec),
                names_left: stat.st_nlink - 1,
            };
            self.linked.insert(identity(stat), linked);
        }
        Ok(())
    }

    /// None also if the original or the copy has been meddled with; the file is then copied anew.
    fn earlier_copy(&mut self, stat: &Stat) -> Option<OwnedFd> {
        let mut linked = self.linked.remove(&identity(stat))?;
        let top = self.target.try_clone_to_owned().ok()?;
        let copy = linked
            .place
            .names()
            .into_iter()
            .try_fold(top, |at, name| pin(at.as_fd(), name))
            .ok()?;
        if identity(&fstat(&copy).ok()?) != linked.copy
            || linked.changed != (stat.st_ctime, stat.st_ctime_nsec)
        {
            return None;
        }
        linked.names_left -= 1;
        if linked.names_left > 0 {
            self.linked.insert(identity(stat), linked);
        }
        Some(copy)
    }

    fn spend(&mut self, bytes: u64) -> io::Result<()> {
        self.allowance = self.allowance.checked_sub(bytes).ok_or_else(|| {
            io::Error::other("the tenant keeps adding files; suspend it, and try again")
        })?;
        Ok(())
    }
}

/// Holds on to an entry without opening it, which for a FIFO or a device would have effects.
fn pin(folder: BorrowedFd, name: &CStr) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    openat2(folder, name, flags, Mode::empty(), ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS)
}

fn open_to_read(pinned: BorrowedFd) -> io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::NOATIME | OFlags::CLOEXEC;
    open(by_descriptor(pinned), flags, Mode::empty()).step("read it")
}

fn identity(stat: &Stat) -> Identity {
    (stat.st_dev, stat.st_ino)
}

fn draft_name() -> io::Result<CString> {
    let mut random = [0; 8];
    getrandom(&mut random, GetRandomFlags::empty())?;
    Ok(CString::new(format!(".tabard-{:016x}", u64::from_ne_bytes(random)))?)
}
