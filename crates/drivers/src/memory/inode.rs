//! One file of any kind: its attributes, what it holds, and who may change them.

use std::ops::Range;

use vfs::extent::MAX_OFFSET;
use vfs::permission::{self, require_file, settable_mode};
use vfs::{
    Attrs, Caller, Content, Device, Error, Kind, New, Ownership, Result, Rights, SetAttrs, SetTime,
    Space, Time,
};

use super::contents::Contents;
use super::entries::Entries;
use super::extras::Extras;
use super::tree::{Budget, Number};

/// What every directory gives as its size.
const DIRECTORY_SIZE: u64 = 4096;

#[derive(Debug)]
pub(super) struct Inode {
    pub(super) attrs: Attrs,
    pub(super) extras: Extras,
    /// While there are any, it outlives its last name.
    pub(super) opens: usize,
    body: Body,
}

#[derive(Debug)]
enum Body {
    File(Contents),
    Directory(Box<Entries>),
    Symlink(Box<[u8]>),
    Special,
}

impl Inode {
    pub(super) fn root(number: Number, fs_id: u64, now: Time) -> Self {
        let attrs = Attrs {
            kind: Kind::Directory,
            mode: 0o1777,
            links: 2,
            uid: 0,
            gid: 0,
            size: DIRECTORY_SIZE,
            used: 0,
            device: Device::default(),
            fs_id,
            file_id: number,
            atime: now,
            mtime: now,
            ctime: now,
            birth: Some(now),
        };
        let body = Body::Directory(Box::new(Entries::new(number)));
        Self { attrs, extras: Extras::default(), opens: 0, body }
    }

    /// A node that `caller` makes in the directory `parent`. Its `used` bytes are yet to be paid for.
    pub(super) fn new(
        number: Number,
        caller: &Caller,
        parent: &Self,
        new: New,
        asked: &SetAttrs,
        now: Time,
    ) -> Result<Self> {
        let dir = &parent.attrs;
        let Ownership { uid, gid, mode } = permission::new_ownership(caller, dir, new, asked)?;
        let mut attrs = Attrs {
            kind: new.kind(),
            mode,
            links: 1,
            uid,
            gid,
            size: 0,
            used: 0,
            device: Device::default(),
            fs_id: dir.fs_id,
            file_id: number,
            atime: time_to_set(asked.atime, now)?.unwrap_or(now),
            mtime: time_to_set(asked.mtime, now)?.unwrap_or(now),
            ctime: now,
            birth: Some(now),
        };
        let body = match new {
            New::File => {
                attrs.size = checked_size(asked.size.unwrap_or(0))?;
                Body::File(Contents::default())
            }
            New::Directory => {
                (attrs.links, attrs.size) = (2, DIRECTORY_SIZE);
                Body::Directory(Box::new(Entries::new(dir.file_id)))
            }
            New::Symlink(target) => {
                let len = target.len() as u64;
                (attrs.size, attrs.used) = (len, len);
                Body::Symlink(target.into())
            }
            New::BlockDevice(device) | New::CharDevice(device) => {
                attrs.device = device;
                Body::Special
            }
            New::Socket | New::Fifo => Body::Special,
        };
        let extras = parent.extras.hand_down(attrs.kind, &mut attrs.mode);
        Ok(Self { attrs, extras, opens: 0, body })
    }

    /// Bytes of storage taken, in all.
    pub(super) fn used(&self) -> u64 {
        self.attrs.used + self.extras.used()
    }

    pub(super) fn entries(&self) -> Result<&Entries> {
        if let Body::Directory(entries) = &self.body {
            Ok(entries)
        } else {
            Err(Error::NotDirectory)
        }
    }

    pub(super) fn entries_mut(&mut self) -> Result<&mut Entries> {
        let Body::Directory(entries) = &mut self.body else { return Err(Error::NotDirectory) };
        Ok(entries)
    }

    pub(super) fn target(&self) -> Result<&[u8]> {
        if let Body::Symlink(target) = &self.body { Ok(target) } else { Err(Error::Invalid) }
    }

    pub(super) fn allows(&self, caller: &Caller, wanted: Rights) -> bool {
        permission::allows(caller, &self.attrs, self.extras.access.as_ref(), wanted)
    }

    pub(super) fn require(&self, caller: &Caller, wanted: Rights) -> Result<()> {
        if self.allows(caller, wanted) { Ok(()) } else { Err(Error::Denied) }
    }

    /// Whether `caller` is the owner or root.
    pub(super) fn obeys(&self, caller: &Caller) -> bool {
        permission::obeys(&self.attrs, caller)
    }

    pub(super) fn may_be_linked_by(&self, caller: &Caller) -> bool {
        let harmless = permission::is_harmless_to_link(&self.attrs);
        !self.attrs.is_dir()
            && (self.obeys(caller) || harmless && self.allows(caller, Rights::READ | Rights::WRITE))
    }

    pub(super) fn read(
        &self,
        caller: &Caller,
        offset: u64,
        count: usize,
        out: &mut Vec<u8>,
    ) -> Result<bool> {
        self.require_readable_file(caller)?;
        let left = usize::try_from(self.attrs.size.saturating_sub(offset)).unwrap_or(usize::MAX);
        if let Body::File(contents) = &self.body {
            contents.read(offset, count.min(left), out);
        }
        Ok(count >= left)
    }

    /// Returns how much was written.
    pub(super) fn write(
        &mut self,
        caller: &Caller,
        offset: u64,
        data: &[u8],
        space: &mut Budget,
        now: Time,
    ) -> Result<usize> {
        self.require_writable_file(caller)?;
        checked_size(offset.saturating_add(data.len() as u64))?;
        let (Body::File(contents), false) = (&mut self.body, data.is_empty()) else { return Ok(0) };
        let count = contents.write(offset, data, space);
        if count == 0 {
            return Err(Error::NoSpace);
        }
        self.attrs.used = contents.used();
        self.attrs.size = self.attrs.size.max(offset + count as u64);
        self.data_changed(caller, now);
        Ok(count)
    }

    pub(super) fn seek(
        &self,
        caller: &Caller,
        offset: u64,
        content: Content,
    ) -> Result<Option<u64>> {
        self.require_readable_file(caller)?;
        let size = self.attrs.size;
        let (Body::File(contents), true) = (&self.body, offset < size) else { return Ok(None) };
        Ok(match content {
            Content::Data => contents.next_data(offset).filter(|found| *found < size),
            Content::Hole => Some(contents.next_hole(offset).min(size)),
        })
    }

    pub(super) fn allocate(
        &mut self,
        caller: &Caller,
        range: Range<u64>,
        how: Space,
        space: &mut Budget,
        now: Time,
    ) -> Result<()> {
        self.require_writable_file(caller)?;
        let Body::File(contents) = &mut self.body else { return Ok(()) };
        match how {
            Space::Reserve => {
                contents.reserve(&range, space)?;
                self.attrs.size = self.attrs.size.max(range.end);
            }
            Space::Punch => contents.punch(&range, space),
        }
        self.attrs.used = contents.used();
        self.data_changed(caller, now);
        Ok(())
    }

    /// Sets all of `set` or none of it.
    pub(super) fn set_attrs(
        &mut self,
        caller: &Caller,
        set: &SetAttrs,
        space: &mut Budget,
        now: Time,
    ) -> Result<()> {
        if *set == SetAttrs::default() {
            return Ok(());
        }
        self.check_set_attrs(caller, set)?;
        let (atime, mtime) = (time_to_set(set.atime, now)?, time_to_set(set.mtime, now)?);

        if let (Some(size), Body::File(contents)) = (set.size, &mut self.body) {
            contents.punch(&(size..u64::MAX), space);
            (self.attrs.size, self.attrs.used) = (size, contents.used());
            self.data_changed(caller, now);
        }
        if (set.uid.is_some() || set.gid.is_some()) && !self.attrs.is_dir() {
            self.drop_set_id(caller);
        }
        let attrs = &mut self.attrs;
        attrs.uid = set.uid.unwrap_or(attrs.uid);
        attrs.gid = set.gid.unwrap_or(attrs.gid);
        if let Some(mode) = set.mode.filter(|_| attrs.kind != Kind::Symlink) {
            attrs.mode = settable_mode(caller, attrs.gid, mode);
            if let Some(acl) = &mut self.extras.access {
                acl.set_mode(mode);
            }
        }
        attrs.atime = atime.unwrap_or(attrs.atime);
        attrs.mtime = mtime.unwrap_or(attrs.mtime);
        attrs.ctime = now;
        Ok(())
    }

    fn check_set_attrs(&self, caller: &Caller, set: &SetAttrs) -> Result<()> {
        if let Some(size) = set.size {
            self.require_writable_file(caller)?;
            checked_size(size)?;
        }
        self.require(caller, permission::check_setter(&self.attrs, caller, set)?)
    }

    pub(super) fn require_readable_file(&self, caller: &Caller) -> Result<()> {
        require_file(&self.attrs)?;
        let is_allowed = self.obeys(caller) || self.allows(caller, Rights::EXECUTE);
        if is_allowed { Ok(()) } else { self.require(caller, Rights::READ) }
    }

    pub(super) fn require_writable_file(&self, caller: &Caller) -> Result<()> {
        require_file(&self.attrs)?;
        if self.obeys(caller) { Ok(()) } else { self.require(caller, Rights::WRITE) }
    }

    fn data_changed(&mut self, caller: &Caller, now: Time) {
        (self.attrs.mtime, self.attrs.ctime) = (now, now);
        if !caller.is_root() {
            self.drop_set_id(caller);
        }
    }

    fn drop_set_id(&mut self, caller: &Caller) {
        self.attrs.mode = permission::without_set_id(&self.attrs, caller);
    }
}

fn time_to_set(asked: Option<SetTime>, now: Time) -> Result<Option<Time>> {
    match asked {
        Some(SetTime::To(time)) if time.nanos >= Time::NANOS_PER_SEC => Err(Error::Invalid),
        Some(SetTime::To(time)) => Ok(Some(time)),
        Some(SetTime::Now) => Ok(Some(now)),
        None => Ok(None),
    }
}

fn checked_size(size: u64) -> Result<u64> {
    if size <= MAX_OFFSET { Ok(size) } else { Err(Error::TooLarge) }
}
