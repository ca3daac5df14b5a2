//! Listing a directory. Cookies are the file system's own offsets, which outlive this process.

mod kept;
mod pages;

use std::mem::MaybeUninit;
use std::ops::ControlFlow;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{OFlags, RawDir, RawDirEntry, SeekFrom};
use vfs::{Attrs, Caller, Cookie, Detail, Error, ListSink, Listed, Name, Node, Result, Rights};

pub(super) use self::pages::Pages;
use super::pinned::Pinned;
use super::stat::Stat;
use super::tree::Tree;
use super::{acting, descriptor, hosted};

/// Small enough that little is read in vain when a reply fills up.
const BUFFER_BYTES: usize = 16 * 1024;

/// One call's way through a directory.
struct Listing<'a> {
    tree: &'a Tree,
    caller: &'a Caller<'a>,
    dir: &'a Pinned,
    detail: Detail,
    sink: ListSink<'a>,
}

pub(super) fn list(
    tree: &Tree,
    caller: &Caller,
    node: &Node,
    after: Cookie,
    detail: Detail,
    sink: ListSink,
) -> Result<bool> {
    let dir: &Pinned = node.pin()?;
    acting::check(caller, node, dir, Rights::READ)?;
    let mut listing = Listing { tree, caller, dir, detail, sink };
    match acting::check(caller, node, dir, Rights::EXECUTE) {
        // Layers need the attributes all the same, to tell which names the caller may see.
        Err(Error::Denied) => {
            let fd = listing.open_at(after)?;
            acting::as_server()?;
            listing.detail = detail.min(Detail::Attributes);
            listing.offer_from_disk(&fd)
        }
        Err(error) => Err(error),
        Ok(()) if detail > Detail::Names && dir.region.is_watchable => listing.offer_pages(after),
        Ok(()) => listing.offer_from_disk(&listing.open_at(after)?),
    }
}

impl Listing<'_> {
    fn open_at(&self, after: Cookie) -> Result<OwnedFd> {
        let fd = descriptor::reopen(&self.dir.fd, OFlags::RDONLY)?;
        if after != Cookie::START {
            rustix::fs::seek(&fd, SeekFrom::Start(after.0)).map_err(|_| Error::BadCookie)?;
        }
        Ok(fd)
    }

    fn offer_from_disk(&mut self, fd: &OwnedFd) -> Result<bool> {
        each_entry(fd, |name, raw| {
            let bare = bare(name, raw.ino(), Cookie(raw.next_entry_cookie()));
            self.offer(&bare, self.describe(bare, self.detail))
        })
    }

    fn offer(&mut self, bare: &Listed, described: Result<Listed>) -> Result<ControlFlow<()>> {
        match described {
            Ok(listed) => Ok((self.sink)(&listed)),
            Err(Error::NotFound) => Ok(ControlFlow::Continue(())),
            // Leaving the entry out, as a cloak would, would make a passing shortage look like loss.
            Err(Error::Delay) => Err(Error::Delay),
            Err(_) => Ok((self.sink)(bare)),
        }
    }

    fn describe<'n>(&self, bare: Listed<'n>, detail: Detail) -> Result<Listed<'n>> {
        let (Self { tree, dir, .. }, name) = (self, bare.name.as_bytes());
        let reserved = tree.host.reserved.as_ref();
        if detail == Detail::Names
            && !reserved.is_some_and(|state| state.may_be(name, bare.file_id))
        {
            return Ok(bare);
        }
        let stat = Stat::at(&dir.fd, name)?;
        if tree.host.is_reserved(stat.inode) || tree.host.is_reserved_place(dir, name) {
            return Err(Error::NotFound);
        }
        // In a guest, the time of birth comes with the id.
        let needs_id = detail >= Detail::AttributesAndIds || hosted::line().is_some();
        if !needs_id || dir.region.is_left_by_mount(&stat) {
            return Ok(Listed { attrs: Some(dir.region.attrs(&stat)), ..bare });
        }
        let (id, attrs) = if dir.region.holds(&stat) {
            let identity = dir.region.identify(dir.fd.as_fd(), name, &stat)?;
            tree.remember((dir, bare.name), &identity.id, identity.handle.as_ref());
            let birth = stat.attrs.birth.or(identity.birth);
            (identity.id, Attrs { birth, ..dir.region.attrs(&stat) })
        } else {
            let subvolume = tree.child(dir, bare.name)?;
            (subvolume.pinned.id, subvolume.pinned.region.attrs(&subvolume.stat))
        };
        Ok(Listed { file_id: attrs.file_id, attrs: Some(attrs), id: Some(id), ..bare })
    }
}

fn bare(name: Name, file_id: u64, cookie: Cookie) -> Listed {
    Listed { name, file_id, cookie, attrs: None, id: None, next: None }
}

/// Visits the entries after the descriptor's position, other than `.` and `..`. Returns whether
/// the end was reached.
pub(super) fn each_entry(
    dir: &OwnedFd,
    mut visit: impl FnMut(Name, &RawDirEntry) -> Result<ControlFlow<()>>,
) -> Result<bool> {
    let mut buffer = [MaybeUninit::uninit(); BUFFER_BYTES];
    let mut entries = RawDir::new(dir, &mut buffer);
    while let Some(entry) = entries.next() {
        let entry = entry?;
        if let Ok(name) = Name::new(entry.file_name().to_bytes())
            && visit(name, &entry)?.is_break()
        {
            return Ok(false);
        }
    }
    Ok(true)
}
