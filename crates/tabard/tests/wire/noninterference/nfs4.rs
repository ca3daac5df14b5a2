//! Steps over NFS versions 4.0, 4.1 and 4.2.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::path::Path;
use std::rc::Rc;

use fastrand::Rng;
use testkit::client::nfs4::attrs::{
    ACL, Acl, Attrs, CHANGE, FILEHANDLE, FILEID, FSID, MODE, MODE_UMASK, MOUNTED_ON_FILEID, SIZE,
    SPACE_USED, SUPPORTED_ATTRS, TIME_METADATA, TYPE, bitmap,
};
use testkit::client::nfs4::{
    ANONYMOUS, ChangeInfo, Granted, Handle, Lock, Locker, Nfs4, Open, Opened, Ops, Owner, Status,
    op, share,
};
use testkit::client::rpc;
use testkit::client::xdr::{Encode, Raw, Reader};

use super::notes::{self, Notes};
use super::steps::{Step, Verb, any_data, any_mode, pick};
use super::survey::split;
use super::world::Client;

const DIRECTORY: u32 = 2;
const SYMLINK: u32 = 5;
const NUMLINKS: u32 = 35;
/// Of access, creation and change of contents.
const TIMES: [u32; 3] = [47, 50, 53];
/// Files and bytes that are free, a listed leak.
const FREE: [u32; 4] = [21, 22, 42, 43];
const WRITE_ONLY: [u32; 3] = [48, 54, MODE_UMASK];
const MAX_HELD: usize = 3;

pub(super) struct Version4 {
    nfs: Nfs4,
    root: Handle,
    /// Every attribute that the server has.
    all: Vec<u32>,
    held: RefCell<VecDeque<Locker>>,
}

impl Version4 {
    pub(super) fn mount(rpc: rpc::Client, minor: u32, name: &str, top: &Path) -> Self {
        let mut nfs = Nfs4::new(rpc, minor);
        if minor == 0 {
            nfs.set_client_id(name, 1, None).unwrap();
        }
        let root = nfs.mount(top).unwrap();
        let mut all = nfs.getattr(&root, &[SUPPORTED_ATTRS]).unwrap().get(SUPPORTED_ATTRS, bitmap);
        all.retain(|number| !WRITE_ONLY.contains(number));
        Self { nfs, root, all, held: RefCell::default() }
    }

    /// The last result starts with so many `change_info4`, which hold a directory's times.
    fn send(&self, ops: &Ops, changes: usize, notes: &Notes) -> Option<()> {
        let read = |reply: &mut Reader| {
            let atomic = Vec::from_iter((0..changes).map(|_| ChangeInfo::decode(reply).atomic));
            (atomic, Vec::from_iter((0..reply.remaining() / 4).map(|_| reply.u32())))
        };
        notes.whole(self.nfs.send(ops).last(read)).map(drop)
    }

    fn reach(&self, ops: Ops, notes: &Notes) -> Option<Handle> {
        notes.masked(self.nfs.reach(ops), |handle| notes.handle(&handle.0))
    }

    fn walk(&self, path: &str, notes: &Notes) -> Option<Handle> {
        path.split_terminator('/').try_fold(self.root.clone(), |dir, name| {
            self.reach(Ops::on(&dir).then(op::LOOKUP, &[&name.as_bytes()]), notes)
        })
    }

    fn describe(&self, file: &Handle, notes: &Notes) -> Option<()> {
        notes.masked(self.nfs.getattr(file, &self.all), |attrs| shown(attrs, notes)).map(drop)
    }

    fn list(&self, dir: &Handle, dice: &mut Rng, notes: &Notes) -> Option<()> {
        let few = [TYPE, SIZE, FILEID, FILEHANDLE];
        let (asked, size) =
            pick(dice, [(&[FILEID][..], 100), (&few[..], 300), (&self.all[..], 2000)]);
        let mut cookie = 0;
        loop {
            let reply = self.nfs.readdir(dir, cookie, size, asked);
            let (page, is_last) = notes.masked(reply, |(_, is_last)| is_last.to_string())?;
            for entry in &page {
                notes.add(format!(
                    "{} {} {}",
                    entry.name,
                    entry.cookie,
                    shown(&entry.attrs, notes)
                ));
            }
            cookie = page.last().filter(|_| !is_last)?.cookie;
        }
    }

    fn open(&self, dir: &Handle, open: Open, dice: &mut Rng, notes: &Notes) -> Option<Opened> {
        notes.masked(self.nfs.open(dir, &open.by(&owner(dice))), |opened| {
            let Granted { id, change, must_confirm, attrs_set, delegation, .. } = &opened.granted;
            let rest = (id.seqid, change.atomic, must_confirm, attrs_set, delegation);
            format!("{} {rest:?}", notes.handle(&opened.file.0))
        })
    }

    /// Keeps the open and its lock for the next few such steps.
    fn lock(&self, dir: &Handle, name: &str, dice: &mut Rng, notes: &Notes) -> Option<()> {
        let open = Open::named(name, share::BOTH).denying(pick(dice, [0, 0, 0, share::WRITE]));
        let opened = self.open(dir, open, dice, notes)?;
        let locker = Locker { owner: owner(dice), ..Locker::new(opened) };
        let lock = Lock { kind: dice.u32(1..3), offset: dice.u64(..4), length: dice.u64(1..4) };
        let tested = self.nfs.test_lock(&locker.opened.file, &locker.owner, lock);
        for reply in [tested, self.nfs.lock(&locker, lock)] {
            notes.whole(reply.map(|denied| denied.map(|it| (it.0, it.2))));
        }
        let mut held = self.held.borrow_mut();
        held.push_back(locker);
        let oldest = (held.len() > MAX_HELD).then(|| held.pop_front())??;
        if oldest.id.get().is_some() {
            notes.whole(self.nfs.unlock(&oldest, Lock::WHOLE_FILE));
        }
        notes.whole(self.nfs.close(&oldest.opened))
    }

    /// With one of the operations that version 4.2 has added, which the others must refuse alike.
    fn resize(&self, file: &Handle, dice: &mut Rng, notes: &Notes) -> Option<()> {
        let (offset, len) = (dice.u64(..64), dice.u64(1..64));
        let span: [&dyn Encode; 3] = [&ANONYMOUS, &offset, &len];
        let ops = match dice.u8(..3) {
            0 => Ops::on(file).then(op::ALLOCATE, &span),
            1 => Ops::on(file).then(op::DEALLOCATE, &span),
            _ => Ops::on(file).then(op::SEEK, &[&ANONYMOUS, &offset, &1u32]),
        };
        self.send(&ops, 0, notes);
        notes.whole(self.nfs.setattr(file, &Attrs::of(SIZE, &len))).map(drop)
    }
}

impl Client for Version4 {
    fn take(&mut self, step: &Step, dice: &mut Rng, notes: &Notes) -> Option<()> {
        let (nfs, mode) = (&self.nfs, Attrs::of(MODE, &any_mode(dice)));
        let ((above, name), (above_other, other)) = (split(&step.path), split(&step.other));
        let (dir, other_dir) = (|| self.walk(above, notes), || self.walk(above_other, notes));
        let file =
            || notes.earlier_handle(step).map(Handle).or_else(|| self.walk(&step.path, notes));
        let (text, other) = (name.as_bytes(), other.as_bytes());
        let send = |ops: Ops, changes| self.send(&ops, changes, notes);
        match step.verb {
            Verb::Stat | Verb::Volume => {
                let file = file()?;
                self.describe(&file, notes)?;
                send(Ops::on(&file).then(op::ACCESS, &[&0x3fu32]), 0);
                send(Ops::on(&file).then(op::READLINK, &[]), 0);
                send(Ops::on(&file).then(op::VERIFY, &[&mode]), 0)
            }
            Verb::List => self.list(&file()?, dice, notes),
            Verb::Read => notes.whole(nfs.read(&file()?, dice.u64(..8), 64)).map(drop),
            Verb::Write => {
                let file = file()?;
                notes.whole(nfs.write(&file, dice.u64(..64), &any_data(dice)).map(drop))?;
                // From its own first byte, to well past that.
                let args: [&dyn Encode; 7] =
                    [&Raw([0; 32]), &0u64, &70u64, &1u64, &1u32, &1u32, &0u32];
                let copy = Ops::on(&file).and(&self.walk(&step.path, notes)?).then(op::COPY, &args);
                notes.add(format!("{:?}", nfs.send(&copy).status));
                self.describe(&file, notes)
            }
            Verb::Resize => self.resize(&file()?, dice, notes),
            Verb::SetMode => notes.whole(nfs.setattr(&file()?, &mode)).map(drop),
            Verb::Acl => {
                let (file, rights) = (file()?, pick(dice, ["r", "rx", "rwaxD"]));
                let acl = Acl(format!("A::OWNER@:rwaxD A::7:{rights} A::EVERYONE@:{rights}"));
                notes.whole(nfs.setattr(&file, &Attrs::of(ACL, &acl)));
                self.describe(&file, notes)
            }
            Verb::Xattr => {
                let (file, key) = (file()?, pick(dice, ["k", "l"]).as_bytes());
                let change = match dice.bool() {
                    true => Ops::on(&file).then(op::SETXATTR, &[&0u32, &key, &other]),
                    false => Ops::on(&file).then(op::REMOVEXATTR, &[&key]),
                };
                send(change, 1);
                send(Ops::on(&file).then(op::LISTXATTRS, &[&0u64, &512u32]), 0);
                send(Ops::on(&file).then(op::GETXATTR, &[&key]), 0)
            }
            Verb::Lock => self.lock(&dir()?, name, dice, notes),
            Verb::Mount => {
                send(Ops::on(&dir()?).then(op::SECINFO, &[&text]), 0);
                let inside = file().filter(|_| !step.path.is_empty() && step.earlier.is_none())?;
                self.reach(Ops::on(&inside).then(op::LOOKUPP, &[]), notes).map(drop)
            }
            Verb::Create => {
                let open = Open::named(name, share::BOTH);
                let open = match dice.u8(..3) {
                    0 => open.unchecked(&mode),
                    1 => open.guarded(&mode),
                    _ => open.exclusive(7, None),
                };
                notes.whole(nfs.close(&self.open(&dir()?, open, dice, notes)?))
            }
            Verb::MakeDir => {
                send(Ops::on(&dir()?).then(op::CREATE, &[&DIRECTORY, &text, &mode]), 1)
            }
            Verb::Symlink => {
                let args: [&dyn Encode; 4] = [&SYMLINK, &step.other.as_bytes(), &text, &mode];
                send(Ops::on(&dir()?).then(op::CREATE, &args), 1)
            }
            Verb::Link => send(Ops::on(&file()?).and(&other_dir()?).then(op::LINK, &[&other]), 1),
            Verb::Rename => {
                send(Ops::on(&dir()?).and(&other_dir()?).then(op::RENAME, &[&text, &other]), 2)
            }
            Verb::Remove | Verb::RemoveDir => send(Ops::on(&dir()?).then(op::REMOVE, &[&text]), 1),
        }
    }

    fn refusals(&self) -> [String; 2] {
        [Status::ACCESS, Status::NOTEMPTY].map(|status| format!("{status:?}"))
    }
}

/// A new one, with the same name in both folders.
fn owner(dice: &mut Rng) -> Owner {
    Owner { name: dice.u64(..).to_string(), seqid: Rc::new(Cell::new(1)) }
}

fn shown(attrs: &Attrs, notes: &Notes) -> String {
    let is_dir = attrs.0.contains_key(&TYPE) && attrs.get(TYPE, Reader::u32) == DIRECTORY;
    let time = |it: &mut Reader| notes::time(it.u64().cast_signed(), it.u32());
    let value = |(&number, bytes): (&u32, &Vec<u8>)| match number {
        CHANGE | FSID | TIME_METADATA => String::new(),
        _ if FREE.contains(&number) => String::new(),
        _ if TIMES.contains(&number) => notes::unless_dir(is_dir, attrs.get(number, time)),
        SIZE | NUMLINKS | SPACE_USED => notes::unless_dir(is_dir, bytes),
        FILEID | MOUNTED_ON_FILEID => notes::file(attrs.get(number, Reader::u64)),
        FILEHANDLE => notes.handle(&attrs.get(number, Reader::opaque)),
        _ => bytes.escape_ascii().to_string().replace(r"\x00", "."),
    };
    attrs.0.iter().map(|pair| format!("{}={} ", pair.0, value(pair))).collect()
}
