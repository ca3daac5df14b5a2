//! Steps over NFS version 2.

use fastrand::Rng;
use testkit::client::nfs2::{Attrs, Nfs2, SetAttrs};
use testkit::client::nfs3::{Error, Handle, Result};
use testkit::client::rpc;

use super::notes::{self, LONG_AGO, Notes};
use super::side_protocols::SideProtocols;
use super::steps::{Step, Verb, any_data, any_mode, pick};
use super::survey::split;
use super::world::Client;

const DIRECTORY: u32 = 2;

pub(super) struct Version2 {
    nfs: Nfs2,
    side: SideProtocols,
    root: Handle,
}

impl Version2 {
    pub(super) fn mount(rpc: rpc::Client, side: SideProtocols) -> Self {
        let nfs = Nfs2(rpc);
        Self { root: nfs.mount(1, &side.top).unwrap(), nfs, side }
    }

    fn walk(&self, path: &str, notes: &Notes) -> Option<Handle> {
        let look_up = |dir, name| found(self.nfs.lookup(&dir, name), notes);
        path.split_terminator('/').try_fold(self.root.clone(), look_up)
    }

    fn list(&self, dir: &Handle, size: u32, notes: &Notes) -> Option<()> {
        let mut cookie = 0;
        loop {
            let (page, is_last) = notes.masked(self.nfs.readdir(dir, cookie, size), |page| {
                let entries = page.0.iter().map(|it| (notes::file(it.fileid), &it.name, it.cookie));
                format!("{:?} {}", Vec::from_iter(entries), page.1)
            })?;
            cookie = page.last().filter(|_| !is_last)?.cookie;
        }
    }
}

impl Client for Version2 {
    fn take(&mut self, step: &Step, dice: &mut Rng, notes: &Notes) -> Option<()> {
        let (nfs, mode) = (&self.nfs, SetAttrs::mode(any_mode(dice)));
        let ((above, name), (above_other, other)) = (split(&step.path), split(&step.other));
        let (dir, other_dir) = (|| self.walk(above, notes), || self.walk(above_other, notes));
        let file =
            || notes.earlier_handle(step).map(Handle).or_else(|| self.walk(&step.path, notes));
        let attrs = |reply| notes.masked(reply, shown).map(drop);
        match step.verb {
            Verb::Stat => {
                let file = file()?;
                attrs(nfs.getattr(&file))?;
                notes.whole(nfs.readlink(&file));
                found(nfs.lookup(&file, ".."), notes).map(drop)
            }
            Verb::List => self.list(&file()?, pick(dice, [60, 100, 4096]), notes),
            Verb::Read => notes.whole(nfs.read(&file()?, dice.u32(..8), 64)).map(drop),
            Verb::Write => attrs(nfs.write(&file()?, dice.u32(..64), &any_data(dice))),
            Verb::Resize => {
                attrs(nfs.setattr(&file()?, SetAttrs { size: dice.u32(..64), ..SetAttrs::NONE }))
            }
            Verb::SetMode => {
                attrs(nfs.setattr(&file()?, SetAttrs { mtime: [LONG_AGO, 7], ..mode }))
            }
            Verb::Acl | Verb::Xattr => self.side.acl(&file()?, dice, notes),
            Verb::Lock => self.side.lock(&file()?, dice, notes),
            Verb::Volume => {
                let but_for_free_space = |all: &[u32; 5]| format!("{:?}", &all[..3]);
                notes.masked(nfs.statfs(&file()?), but_for_free_space).map(drop)
            }
            Verb::Mount => {
                let mounted = nfs.mount(dice.u32(1..3), &self.side.path_to_mount(step, dice));
                notes.masked(mounted, |handle| notes.handle(&handle.0));
                self.side.list_mounts(notes)
            }
            Verb::Create => found(nfs.create(&dir()?, name, mode), notes).map(drop),
            Verb::MakeDir => found(nfs.mkdir(&dir()?, name, mode), notes).map(drop),
            Verb::Symlink => notes.whole(nfs.symlink(&dir()?, name, &step.other)),
            Verb::Link => notes.whole(nfs.link(&file()?, &other_dir()?, other)),
            Verb::Rename => notes.whole(nfs.rename(&dir()?, name, &other_dir()?, other)),
            Verb::Remove => notes.whole(nfs.remove(&dir()?, name)),
            Verb::RemoveDir => notes.whole(nfs.rmdir(&dir()?, name)),
        }
    }

    fn refusals(&self) -> [String; 2] {
        [Error::Acces, Error::NotEmpty].map(|error| format!("{error:?}"))
    }
}

fn found(reply: Result<(Handle, Attrs)>, notes: &Notes) -> Option<Handle> {
    let show = |(handle, attrs): &(Handle, _)| notes.handle(&handle.0) + &shown(attrs);
    notes.masked(reply, show).map(|(handle, _)| handle)
}

fn shown(attrs: &Attrs) -> String {
    let Attrs { kind, mode, nlink, uid, gid, size, block_size, device, blocks, .. } = *attrs;
    let times = [attrs.atime, attrs.mtime, attrs.ctime].map(|[s, micros]| notes::time(s, micros));
    let activity = notes::unless_dir(kind == DIRECTORY, (nlink, size, blocks, times));
    let file = notes::file(attrs.fileid);
    format!(" {file} {kind} {mode:o} {uid}:{gid} {block_size} {device} {activity}")
}
