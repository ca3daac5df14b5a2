//! Makes a change over its protocol, in a way that calls for it to be stable.

use fastrand::Rng;
use testkit::client::nfs3::{Handle, How, Nfs3, SetAttrs, SetTime, Stable, Time};
use testkit::client::nfs4::attrs::{Attrs, MODE, SIZE};
use testkit::client::nfs4::{self, Nfs4, Open, Ops, Status, op, share};
use testkit::smb::claims::{Claims, DELETE, DELETE_ON_CLOSE, WRITE_THROUGH, set_info};
use testkit::smb::{self, Create};

use super::changes::{Act, Change, Protocol, Stability};
use super::ledger::{BLOCK_LEN, Body, Ledger, Place};
use super::machine::{Machine, Volume};
use crate::stamped;

const DIRECTORY: u32 = 0x1;
const CREATE_NEW: u32 = 2;
const END_OF_FILE: u8 = 20;

/// One of each kind, on one volume. Both versions of NFS have the same handles.
pub(super) struct Clients {
    pub nfs3: Nfs3,
    nfs4: Nfs4,
    smb: smb::Client,
    root: Handle,
}

impl Clients {
    pub(super) fn new(machine: &Machine, volume: &Volume) -> Self {
        let (nfs3, nfs4) = (Nfs3::new(machine.rpc()), machine.nfs4(volume.name));
        nfs4.reclaim_complete().unwrap();
        Self { root: nfs3.mount(volume.path()).unwrap(), nfs3, nfs4, smb: machine.smb(volume.name) }
    }

    pub(super) fn verifier(&self) -> u64 {
        let file = self.nfs3.create(&self.root, "probe", How::Unchecked(SetAttrs::mode(0o644)));
        let file = file.unwrap().handle;
        let verifier = self.nfs3.commit(&file).unwrap();
        assert_eq!(self.nfs4.commit(&nfs4::Handle(file.0)), Ok(verifier));
        verifier
    }

    pub(super) fn new_ledger(&self, boot: u32) -> Ledger {
        let name = format!("boot-{boot}");
        let top = self.nfs3.mkdir(&self.root, &name, SetAttrs::mode(0o755)).unwrap();
        Ledger::new(name, top.handle)
    }

    /// Returns the handle of what it has made. Any failure is a panic.
    pub(super) fn send(
        &mut self,
        change: &Change,
        ledger: &Ledger,
        random: &mut Rng,
    ) -> Option<Handle> {
        match change.protocol {
            Protocol::Nfs3 => self.over_nfs3(change, ledger, random),
            Protocol::Nfs4 => self.over_nfs4(change, ledger),
            Protocol::Smb => self.over_smb(change, ledger, random),
        }
        let Place { dir, name } = &change.place;
        let is_new = change.object == ledger.objects.len();
        is_new.then(|| self.nfs3.lookup(&ledger.objects[*dir].handle, name).unwrap().handle)
    }

    fn over_nfs3(&self, change: &Change, ledger: &Ledger, random: &mut Rng) {
        let (nfs, name) = (&self.nfs3, &change.place.name);
        let dir_of = |place: &Place| &ledger.objects[place.dir].handle;
        let (dir, object) = (dir_of(&change.place), || &ledger.objects[change.object].handle);
        let set = |attrs| nfs.setattr(object(), attrs, None);
        let done = match &change.act {
            Act::Create => nfs.create(dir, name, How::Guarded(SetAttrs::mode(0o644))).map(drop),
            Act::Mkdir => nfs.mkdir(dir, name, SetAttrs::mode(0o755)).map(drop),
            Act::Symlink(to) => {
                nfs.symlink(dir, name, to.as_bytes(), SetAttrs::default()).map(drop)
            }
            Act::Link(to) => nfs.link(object(), dir_of(to), &to.name),
            Act::Rename(to) => nfs.rename(dir, name, dir_of(to), &to.name),
            Act::Remove if is_dir(change, ledger) => nfs.rmdir(dir, name),
            Act::Remove => nfs.remove(dir, name),
            Act::SetMode(mode) => set(SetAttrs::mode(*mode)),
            Act::SetTime(seconds) => {
                let time = SetTime::To(Time { seconds: *seconds, nanoseconds: 0 });
                set(SetAttrs::times(SetTime::Keep, time))
            }
            Act::Resize(blocks) => set(SetAttrs::size(bytes(*blocks))),
            Act::Write(blocks, stamp, stability) => {
                let how = match stability {
                    Stability::Stable if random.bool() => Stable::DataSync,
                    Stability::Stable => Stable::FileSync,
                    _ => Stable::Unstable,
                };
                let data = stamped(*stamp, blocks.len() * BLOCK_LEN);
                let written = nfs.write(object(), bytes(blocks.start), &data, how).unwrap();
                assert!(written.count as usize == data.len() && written.stable >= how);
                if *stability == Stability::Committed {
                    assert_eq!(nfs.commit(object()), Ok(written.verifier));
                }
                Ok(())
            }
        };
        assert_eq!(done, Ok(()), "{change:?}");
    }

    fn over_nfs4(&self, change: &Change, ledger: &Ledger) {
        let (nfs, name) = (&self.nfs4, change.place.name.as_str());
        let handle = |object: usize| nfs4::Handle(ledger.objects[object].handle.0.clone());
        let (dir, object) = (handle(change.place.dir), || handle(change.object));
        let run = |ops: Ops| Some(nfs.send(&ops).status).filter(|it| *it != Status::OK);
        let mode = |mode: u32| Attrs::of(MODE, &mode);
        let failure = match &change.act {
            Act::Create => {
                let opened = nfs.open(&dir, &Open::named(name, share::BOTH).guarded(&mode(0o644)));
                opened.and_then(|opened| nfs.close(&opened)).err()
            }
            Act::Mkdir => nfs.mkdir(&dir, name, &mode(0o755)).err(),
            Act::Symlink(to) => run(Ops::on(&dir)
                .then(op::CREATE, &[&5u32, &to.as_bytes(), &name.as_bytes(), &Attrs::default()])),
            Act::Link(to) => {
                run(Ops::on(&object()).and(&handle(to.dir)).then(op::LINK, &[&to.name.as_bytes()]))
            }
            Act::Rename(to) => run(Ops::on(&dir)
                .and(&handle(to.dir))
                .then(op::RENAME, &[&name.as_bytes(), &to.name.as_bytes()])),
            Act::Remove => run(Ops::on(&dir).then(op::REMOVE, &[&name.as_bytes()])),
            Act::SetMode(bits) => nfs.setattr(&object(), &mode(*bits)).err(),
            Act::SetTime(_) => unreachable!("{change:?}"),
            Act::Resize(blocks) => nfs.setattr(&object(), &Attrs::of(SIZE, &bytes(*blocks))).err(),
            Act::Write(blocks, stamp, stability) => {
                let (at, data) = (bytes(blocks.start), stamped(*stamp, blocks.len() * BLOCK_LEN));
                if *stability == Stability::Stable {
                    assert_eq!(nfs.write_stably(&object(), at, &data), Ok(data.len()));
                } else {
                    let verifier = nfs.write(&object(), at, &data).unwrap();
                    if *stability == Stability::Committed {
                        assert_eq!(nfs.commit(&object()), Ok(verifier));
                    }
                }
                None
            }
        };
        assert_eq!(failure, None, "{change:?}");
    }

    /// A change lasts if its open is write-through, or if it is flushed.
    fn over_smb(&mut self, change: &Change, ledger: &Ledger, random: &mut Rng) {
        let (smb, path) = (&mut self.smb, ledger.path(&change.place));
        let plain = Create::to_write(&path);
        let through = Create { options: WRITE_THROUGH, ..plain.clone() };
        let to_name = Create { access: DELETE, options: WRITE_THROUGH, ..Create::to_read(&path) };
        let create = match &change.act {
            Act::Mkdir => {
                Create { disposition: CREATE_NEW, options: WRITE_THROUGH | DIRECTORY, ..through }
            }
            Act::Link(_) | Act::Rename(_) => to_name,
            Act::Remove => Create { options: WRITE_THROUGH | DELETE_ON_CLOSE, ..to_name },
            Act::Write(.., Stability::Unstable | Stability::Committed) => plain,
            _ if random.bool() => plain,
            _ => through,
        };
        let (file, is_through) = (smb.create(&create).unwrap(), create.options != 0);
        let flush = |smb: &mut smb::Client| if is_through { Ok(()) } else { smb.flush(file) };
        let done = match &change.act {
            Act::Create | Act::Mkdir | Act::Remove => flush(smb),
            Act::Link(to) => smb.link(file, &ledger.path(to)),
            Act::Rename(to) => smb.rename(file, &ledger.path(to)),
            Act::Resize(blocks) => set_info(smb, END_OF_FILE, file, &bytes(*blocks).to_le_bytes())
                .and_then(|()| flush(smb)),
            Act::Write(blocks, stamp, stability) => {
                let (at, data) = (bytes(blocks.start), stamped(*stamp, blocks.len() * BLOCK_LEN));
                match stability {
                    Stability::Stable if !is_through => smb.write_through(file, at, &data),
                    Stability::Stable | Stability::Unstable => smb.write(file, at, &data),
                    Stability::Committed => smb.write(file, at, &data).and_then(|()| flush(smb)),
                }
            }
            Act::Symlink(_) | Act::SetMode(_) | Act::SetTime(_) => unreachable!("{change:?}"),
        };
        assert_eq!(done.and_then(|()| smb.close(file)), Ok(()), "{change:?}");
    }
}

fn is_dir(change: &Change, ledger: &Ledger) -> bool {
    matches!(ledger.objects[change.object].body, Body::Directory)
}

fn bytes(blocks: usize) -> u64 {
    (blocks * BLOCK_LEN) as u64
}
