//! Finding, making, moving and removing names.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use fuser::{Errno, INodeNo, RenameFlags};
use vfs::by_name::{self, Removal};
use vfs::{AclKind, At, Cx, Device, Error, Kind, Name, New, Node, SetAttrs, mode};

use crate::inodes::Removed;
use crate::refusal::Outcome;
use crate::replies::{Described, Entry};
use crate::tree::Tree;

/// A name in a directory, as the kernel gives them.
pub(crate) struct Place {
    dir: INodeNo,
    name: OsString,
}

/// The permissions that a program asks for a new node.
#[derive(Clone, Copy)]
pub(crate) struct Asked {
    pub mode: u32,
    pub umask: u32,
}

impl Place {
    pub(crate) fn new(dir: INodeNo, name: &OsStr) -> Self {
        Self { dir, name: name.into() }
    }
}

impl Tree {
    pub(crate) fn at<T>(
        &self,
        cx: &Cx,
        place: &Place,
        act: impl FnOnce(At) -> Outcome<T>,
    ) -> Outcome<T> {
        act(At { dir: &self.node(cx, place.dir)?, name: Name::new(place.name.as_bytes())? })
    }

    pub(crate) fn look_up(&self, cx: &Cx, place: &Place) -> Outcome<Entry> {
        self.at(cx, place, |at| match self.fs.lookup(cx, at) {
            Ok(node) => self.entry(cx, at.dir, &node),
            // Number 0 says that there is none, and lets the kernel remember that.
            Err(Error::NotFound) if self.is_cached => Ok(Entry {
                node: Described::blank(0, Kind::File),
                name_for: self.names_cached(cx, at.dir),
            }),
            Err(error) => Err(error.into()),
        })
    }

    pub(crate) fn read_link(&self, cx: &Cx, inode: INodeNo) -> Outcome<Vec<u8>> {
        Ok(self.fs.read_link(cx, &self.node(cx, inode)?)?)
    }

    pub(crate) fn make(&self, cx: &Cx, place: &Place, new: New, asked: Asked) -> Outcome<Entry> {
        self.at(cx, place, |at| self.entry(cx, at.dir, &self.make_at(cx, at, new, asked)?))
    }

    pub(crate) fn make_at(&self, cx: &Cx, at: At, new: New, asked: Asked) -> Result<Node, Error> {
        // A default ACL takes the place of the umask (acl(5)).
        let inherits = || Ok::<_, Error>(self.fs.acl(cx, at.dir, AclKind::Default)?.is_some());
        let is_masked = asked.mode & asked.umask != 0 && !inherits()?;
        let mode = asked.mode & mode::ALL & !if is_masked { asked.umask } else { 0 };
        Ok(self.fs.make(cx, at, new, &SetAttrs { mode: Some(mode), ..SetAttrs::default() })?.0)
    }

    pub(crate) fn link(&self, cx: &Cx, inode: INodeNo, place: &Place) -> Outcome<Entry> {
        let mut node = self.node(cx, inode)?;
        self.at(cx, place, |at| {
            node.attrs = self.fs.link(cx, &node, at)?.0;
            self.entry(cx, at.dir, &node)
        })
    }

    pub(crate) fn remove(&self, cx: &Cx, place: &Place, removal: Removal) -> Outcome<()> {
        self.at(cx, place, |at| {
            self.unnaming(cx, at, || by_name::remove(&*self.fs, cx, at, removal))
        })
    }

    pub(crate) fn rename(
        &self,
        cx: &Cx,
        from: &Place,
        to: &Place,
        flags: RenameFlags,
    ) -> Outcome<()> {
        let rename = |from: At, to: At| {
            if flags.is_empty() {
                self.unnaming(cx, to, || by_name::rename(&*self.fs, cx, from, to))
            } else if flags == RenameFlags::RENAME_NOREPLACE {
                self.fs.rename(cx, &self.fs.lookup(cx, from)?, from, to, None)?;
                Ok(())
            } else {
                Err(Errno::EINVAL.into())
            }
        };
        self.at(cx, from, |from| self.at(cx, to, |to| rename(from, to)))
    }

    /// Runs `change`, which takes the name from whatever has it.
    fn unnaming<T>(
        &self,
        cx: &Cx,
        at: At,
        change: impl FnOnce() -> Result<T, Error>,
    ) -> Outcome<()> {
        let holder = self.fs.lookup(cx, at);
        change()?;
        if let Ok(Node { id, attrs, .. }) = holder {
            self.inodes.lock().note_removed(&id, Removed { by: cx.caller.uid, attrs });
        }
        Ok(())
    }
}

/// What `mknod` makes.
pub(crate) fn special(mode: u32, device: u32) -> Outcome<New<'static>> {
    Ok(match mode & libc::S_IFMT {
        libc::S_IFREG => New::File,
        libc::S_IFBLK => New::BlockDevice(Device::from_packed(device)),
        libc::S_IFCHR => New::CharDevice(Device::from_packed(device)),
        libc::S_IFSOCK => New::Socket,
        libc::S_IFIFO => New::Fifo,
        _ => return Err(Errno::EINVAL.into()),
    })
}
