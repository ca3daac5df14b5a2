//! Steps over NFS version 3.

use std::fmt::Debug;

use fastrand::Rng;
use testkit::client::mount::Mount;
use testkit::client::nfs3::{
    Attrs, Entry, Error, Handle, How, Kind, Listed, Nfs3, Position, Result, SetAttrs, SetTime,
    Special, Stable, Time, Wcc, access,
};
use testkit::client::rpc;

use super::notes::{self, LONG_AGO, Notes};
use super::side_protocols::SideProtocols;
use super::steps::{Step, Verb, any_data, any_mode, pick};
use super::survey::split;
use super::world::Client;

pub(super) struct Version3 {
    nfs: Nfs3,
    side: SideProtocols,
    root: Handle,
}

impl Version3 {
    pub(super) fn mount(rpc: rpc::Client, side: SideProtocols) -> Self {
        let nfs = Nfs3::new(rpc);
        Self { root: nfs.mount(&side.top).unwrap(), nfs, side }
    }

    /// With the attributes that came along, which a refusal has too.
    fn masked<T>(&self, reply: Result<T>, notes: &Notes, show: impl Fn(&T) -> String) -> Option<T> {
        let (value, carried) = (notes.masked(reply, show), self.nfs.carried());
        carried.attrs.iter().for_each(|attrs| notes.add(shown(attrs)));
        for Wcc { before, after } in carried.wcc {
            let is_dir = after.is_none_or(|after| after.kind == Kind::Directory);
            let before = before.map(|it| notes::unless_dir(is_dir, (it.size, time(it.mtime))));
            notes.add(format!("before: {before:?}"));
        }
        value
    }

    fn whole<T: Debug>(&self, reply: Result<T>, notes: &Notes) -> Option<()> {
        self.masked(reply, notes, |value| format!("{value:?}")).map(drop)
    }

    fn found(&self, reply: Result<Entry>, notes: &Notes) -> Option<Handle> {
        self.masked(reply, notes, |entry| notes.handle(&entry.handle.0)).map(|entry| entry.handle)
    }

    fn walk(&self, path: &str, notes: &Notes) -> Option<Handle> {
        let look_up = |dir, name| self.found(self.nfs.lookup(&dir, name), notes);
        path.split_terminator('/').try_fold(self.root.clone(), look_up)
    }

    fn list(&self, dir: &Handle, dice: &mut Rng, notes: &Notes) -> Option<()> {
        let (is_plus, size, mut from) =
            (dice.bool(), pick(dice, [170, 400, 4096]), Position::default());
        let entry = |it: &Listed| {
            let handle = it.handle.as_ref().map(|handle| notes.handle(&handle.0));
            format!("{} {} {:?} {handle:?}; ", it.name, notes::file(it.fileid), it.next)
        };
        loop {
            let reply = match is_plus {
                true => self.nfs.readdirplus(dir, from, size, size + 200),
                false => self.nfs.readdir(dir, from, size),
            };
            let page = self.masked(reply, notes, |page| {
                let entries = String::from_iter(page.entries.iter().map(entry));
                format!("{entries}{} {}", page.eof, page.size)
            })?;
            from = page.entries.last().filter(|_| !page.eof)?.next;
        }
    }
}

impl Client for Version3 {
    fn take(&mut self, step: &Step, dice: &mut Rng, notes: &Notes) -> Option<()> {
        let (nfs, mode) = (&self.nfs, SetAttrs::mode(any_mode(dice)));
        let ((above, name), (above_other, other)) = (split(&step.path), split(&step.other));
        let (dir, other_dir) = (|| self.walk(above, notes), || self.walk(above_other, notes));
        let file =
            || notes.earlier_handle(step).map(Handle).or_else(|| self.walk(&step.path, notes));
        let made = |reply| self.found(reply, notes).map(drop);
        match step.verb {
            Verb::Stat => {
                let file = file()?;
                self.masked(nfs.getattr(&file), notes, shown)?;
                self.whole(nfs.access(&file, access::ALL), notes);
                self.whole(nfs.readlink(&file), notes);
                made(nfs.lookup(&file, ".."))
            }
            Verb::List => self.list(&file()?, dice, notes),
            Verb::Read => self.whole(nfs.read(&file()?, dice.u64(..8), 64), notes),
            Verb::Write => {
                let (file, how) = (file()?, pick(dice, [Stable::Unstable, Stable::FileSync]));
                let written = nfs.write(&file, dice.u64(..64), &any_data(dice), how);
                self.whole(written.map(|it| (it.count, it.stable)), notes);
                self.whole(nfs.commit(&file).map(drop), notes)
            }
            Verb::Resize => {
                self.whole(nfs.setattr(&file()?, SetAttrs::size(dice.u64(..64)), None), notes)
            }
            Verb::SetMode => {
                let mtime = SetTime::To(Time { seconds: LONG_AGO, nanoseconds: 7 });
                self.whole(nfs.setattr(&file()?, SetAttrs { mtime, ..mode }, None), notes)
            }
            Verb::Acl | Verb::Xattr => self.side.acl(&file()?, dice, notes),
            Verb::Lock => self.side.lock(&file()?, dice, notes),
            Verb::Volume => {
                let file = file()?;
                self.whole(nfs.fsinfo(&file), notes);
                self.whole(nfs.pathconf(&file), notes);
                self.whole(nfs.fsstat(&file).map(|it| (it.bytes[0], it.files[0])), notes)
            }
            Verb::Mount => {
                let mounted = Mount(&nfs.rpc).mnt(self.side.path_to_mount(step, dice));
                notes.masked(mounted, |it| format!("{} {:?}", notes.handle(&it.0.0), it.1));
                self.side.list_mounts(notes)
            }
            Verb::Create => made(match dice.u8(..4) {
                0 => nfs.create(&dir()?, name, How::Unchecked(mode)),
                1 => nfs.create(&dir()?, name, How::Guarded(mode)),
                2 => nfs.create(&dir()?, name, How::Exclusive(7)),
                _ => nfs.mknod(&dir()?, name, Special::Socket(mode)),
            }),
            Verb::MakeDir => made(nfs.mkdir(&dir()?, name, mode)),
            Verb::Symlink => made(nfs.symlink(&dir()?, name, step.other.as_bytes(), mode)),
            Verb::Link => self.whole(nfs.link(&file()?, &other_dir()?, other), notes),
            Verb::Rename => self.whole(nfs.rename(&dir()?, name, &other_dir()?, other), notes),
            Verb::Remove => self.whole(nfs.remove(&dir()?, name), notes),
            Verb::RemoveDir => self.whole(nfs.rmdir(&dir()?, name), notes),
        }
    }

    fn refusals(&self) -> [String; 2] {
        [Error::Acces, Error::NotEmpty].map(|error| format!("{error:?}"))
    }
}

fn time(time: Time) -> String {
    notes::time(time.seconds, time.nanoseconds)
}

fn shown(attrs: &Attrs) -> String {
    let Attrs { kind, mode, nlink, uid, gid, size, used, device, fileid, .. } = *attrs;
    let times = [attrs.atime, attrs.mtime, attrs.ctime].map(time);
    let activity = notes::unless_dir(kind == Kind::Directory, (nlink, size, used, times));
    format!("{} {kind:?} {mode:o} {uid}:{gid} {device:?} {activity}", notes::file(fileid))
}
