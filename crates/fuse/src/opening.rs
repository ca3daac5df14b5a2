//! Opening files and directories, and acting through what is open.

use foldhash::HashSet;
use fuser::{Errno, FileHandle, FopenFlags, INodeNo};
use locks::{Open, OpenError};
use vfs::{Cx, Error, New, Node, Rights};

use crate::credentials::Credentials;
use crate::handles::{Handle, Opening};
use crate::names::{Asked, Place};
use crate::refusal::{Outcome, Refusal, patiently};
use crate::replies::{Entry, Opened};
use crate::tree::Tree;

/// The kernel's own flag for opening a program in order to run it: `__FMODE_EXEC`.
const TO_EXECUTE: i32 = 0x20;

impl Tree {
    pub(crate) fn open(&self, cx: &Cx, inode: INodeNo, flags: i32) -> Outcome<Opened> {
        self.handles.require_room()?;
        let (node, access) = (self.node(cx, inode)?, access_for(flags));
        let claim = self.claim(cx, &node, access)?;
        self.require(cx, &node, if flags & TO_EXECUTE == 0 { access } else { Rights::EXECUTE })?;
        if self.can_hide_open_files() && self.is_open_though_hidden(inode, &node) {
            // That user could map the pages which this one brings into the kernel's cache.
            // ESTALE makes the kernel look the name up again, and it then gets another inode.
            self.inodes.lock().retire(inode.0);
            return Err(Errno::ESTALE.into());
        }
        Ok(self.add_handle(cx, inode, node, access, Some(claim)))
    }

    /// The maker gets the access that it asks for, whatever mode it gives the file.
    pub(crate) fn create(
        &self,
        cx: &Cx,
        place: &Place,
        asked: Asked,
        flags: i32,
    ) -> Outcome<(Entry, Opened)> {
        self.handles.require_room()?;
        self.at(cx, place, |at| {
            let node = match self.make_at(cx, at, New::File, asked) {
                // It has appeared since the kernel looked, which ESTALE makes it do again.
                Err(Error::Exists) if flags & libc::O_EXCL == 0 => Err(Error::Stale),
                made => made,
            }?;
            let access = access_for(flags);
            let claim = patiently(|| self.claim(cx, &node, access))?;
            let entry = self.entry(cx, at.dir, &node)?;
            let opened = self.add_handle(cx, entry.node.attr.ino, node, access, Some(claim));
            Ok((entry, opened))
        })
    }

    pub(crate) fn open_directory(&self, cx: &Cx, inode: INodeNo) -> Outcome<Opened> {
        self.handles.require_room()?;
        let dir = self.node(cx, inode)?;
        self.require(cx, &dir, Rights::READ)?;
        let opened = self.add_handle(cx, inode, dir, Rights::READ, None);
        Ok(Opened { flags: FopenFlags::empty(), ..opened })
    }

    /// Runs `act` as the opener, on the file as it is now.
    pub(crate) fn through<T>(
        &self,
        handle: FileHandle,
        act: impl FnOnce(&Cx, &Handle, &Node) -> Outcome<T>,
    ) -> Outcome<T> {
        let handle = self.handles.get(handle)?;
        let cx = Cx { through_open: true, ..self.cx(handle.opening.opener.caller()) };
        act(&cx, &handle, &self.fs.resolve(&cx, &handle.opening.node.id)?)
    }

    fn claim(&self, cx: &Cx, file: &Node, access: Rights) -> Outcome<Open> {
        let opened = self.fs.open(cx, file, access)?;
        let claim = self.handles.arbiter.open(opened, self.handles.holder, access, Rights::empty());
        claim.map_err(|error| match error {
            OpenError::ShareDenied => Errno::EACCES.into(),
            OpenError::Recalling => Refusal::NotYet,
        })
    }

    fn add_handle(
        &self,
        cx: &Cx,
        INodeNo(inode): INodeNo,
        node: Node,
        access: Rights,
        claim: Option<Open>,
    ) -> Opened {
        let opener = Credentials::from(cx.caller);
        let handle = self.handles.add(Opening { inode, opener, access, node, claim });
        Opened { handle, flags: self.page_caching() }
    }

    fn is_open_though_hidden(&self, INodeNo(inode): INodeNo, file: &Node) -> bool {
        let handles = self.handles.of_file(&file.id);
        let openings = handles.iter().map(|it| &it.opening).filter(|it| it.inode == inode);
        let openers: HashSet<&Credentials> = openings.map(|it| &it.opener).collect();
        openers.iter().any(|it| self.fs.resolve(&self.cx(it.caller()), &file.id).is_err())
    }
}

fn access_for(flags: i32) -> Rights {
    match flags & libc::O_ACCMODE {
        libc::O_RDONLY => Rights::READ,
        libc::O_WRONLY => Rights::WRITE,
        _ => Rights::READ | Rights::WRITE,
    }
}
