//! Steps over MOUNT, NLM and NFS_ACL, which serve NFS versions 2 and 3.

use std::path::PathBuf;

use fastrand::Rng;
use testkit::client::mount::Mount;
use testkit::client::nfs_acl::{ACCESS, ACCESS_COUNT, DEFAULT, DEFAULT_COUNT, NfsAcl};
use testkit::client::nfs3::Handle;
use testkit::client::nlm::{Lock, Nlm, SHARE, UNSHARE};
use testkit::client::rpc::Client;

use super::notes::Notes;
use super::steps::{Step, pick};

pub(super) struct SideProtocols {
    nlm: Nlm,
    /// Of NFS.
    version: u32,
    pub top: PathBuf,
}

impl SideProtocols {
    pub(super) fn new(rpc: Client, version: u32, name: &str, top: PathBuf) -> Self {
        Self { nlm: Nlm { version: version + 1, name: name.into(), ..Nlm::new(rpc) }, version, top }
    }

    /// It may go back out of a directory, which must have been there.
    pub(super) fn path_to_mount(&self, step: &Step, dice: &mut Rng) -> PathBuf {
        let back = if step.path.is_empty() { "" } else { pick(dice, ["", "", "..", "."]) };
        self.top.join(&step.path).join(back)
    }

    pub(super) fn list_mounts(&self, notes: &Notes) -> Option<()> {
        let (mount, top) = (Mount(&self.nlm.rpc), self.top.to_str().unwrap());
        notes.masked(mount.export(), |all| format!("{all:?}").replace(top, ""))?;
        let mut mounts = mount.dump();
        mounts.iter_mut().for_each(|all| all.sort());
        notes.masked(mounts, |all| format!("{all:?}").replace(top, "")).map(drop)
    }

    pub(super) fn lock(&self, file: &Handle, dice: &mut Rng, notes: &Notes) -> Option<()> {
        let lock = Lock { exclusive: dice.bool(), ..Lock::on(file).by(dice.u32(1..3)) };
        let (nlm, lock) = (&self.nlm, lock.at(dice.u64(..4), dice.u64(..4)));
        let status = match dice.u8(..5) {
            0 => nlm.unlock(&lock),
            1 => nlm.share(pick(dice, [SHARE, UNSHARE]), file, dice.u32(1..4), dice.u32(..4)),
            _ => nlm.lock(&lock),
        };
        notes.add(format!("{status:?}"));
        notes.whole(nlm.test(&lock.by(3))).map(drop)
    }

    pub(super) fn acl(&self, file: &Handle, dice: &mut Rng, notes: &Notes) -> Option<()> {
        let acl = NfsAcl { rpc: &self.nlm.rpc, version: self.version };
        let entries = format!("owner:0:7 user:7:{} owning:0:7 mask:0:7 other:0:7", dice.u8(..8));
        match dice.u8(..3) {
            0 => notes.whole(acl.setacl(file, ACCESS, &entries, "")),
            1 => notes.whole(acl.setacl(file, DEFAULT, "", &entries)),
            _ if self.version == 2 => notes.whole(acl.access(file, 0x3f)),
            _ => None,
        };
        notes.whole(acl.getacl(file, ACCESS | ACCESS_COUNT | DEFAULT | DEFAULT_COUNT)).map(drop)
    }
}
