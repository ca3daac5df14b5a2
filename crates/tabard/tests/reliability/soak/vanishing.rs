//! Clients that come, take what they can, and go in the middle of a call.

use fastrand::Rng;
use testkit::client::nfs3::{self, Handle};
use testkit::client::nfs4::{Lock, Locker, Open, share};
use testkit::client::rpc::{Auth, Call};
use testkit::client::xdr::encode;
use testkit::smb::claims::{Claims, EXCLUSIVE, EXCLUSIVE_WHEN_FREE, context, lock_request};
use testkit::smb::command::{LOCK, READ};
use testkit::smb::status::{PENDING, SUCCESS};
use testkit::smb::{Client, Create, Fields};

use super::Rounds;
use super::churn::watch;
use super::site::{Site, undelayed};
use crate::USER;

const READ_LEN: u32 = 64 << 10;
const BATCH_OPLOCK: u8 = 9;

pub(super) fn rounds(site: &Site) -> Rounds<'_> {
    let (nfs, root) = site.nfs3();
    let file = nfs.walk(&root, "abandoned").unwrap();
    Box::new(move |random| {
        match random.u32(..6) {
            0 => within_nfs3_calls(site, &file, random),
            1 | 2 => with_nfs4_state(site, random),
            3 | 4 => with_smb_state(site, random),
            _ => before_an_smb_login(site),
        }
        site.count("clients vanished");
    })
}

/// Takes none of its replies, and sends only a part of its last call.
fn within_nfs3_calls(site: &Site, file: &Handle, random: &mut Rng) {
    let mut connection = site.route().connect();
    let call = |procedure, args| {
        Call::new(nfs3::PROGRAM, procedure, Auth::sys(USER, USER, &[]), args).record()
    };
    for _ in 0..random.u32(..8) {
        connection.send(&call(6, encode(&[file, &0u64, &READ_LEN])));
    }
    let data = vec![0u8; READ_LEN as usize];
    let write = call(7, encode(&[file, &0u64, &READ_LEN, &0u32, &data.as_slice()]));
    connection.send(&write[..random.usize(1..write.len())]);
}

/// Leaves a client id, perhaps a session, an open and a lock.
fn with_nfs4_state(site: &Site, random: &mut Rng) {
    let (nfs, root) = site.nfs4(random.u32(..3));
    let open = Open::named("abandoned", share::BOTH);
    let (locker, offset) = (Locker::new(undelayed(|| nfs.open(&root, &open))), free_byte(random));
    assert_eq!(undelayed(|| nfs.lock(&locker, Lock::exclusive(offset, 1))), None);
}

/// Leaves opens, a lock, a wait for a lock, a watch, a durable handle and a read.
fn with_smb_state(site: &Site, random: &mut Rng) {
    let (mut smb, offset) = (site.smb(), free_byte(random));
    let [file, rival] = [(); 2].map(|()| smb.create(&Create::to_write("abandoned")).unwrap());
    smb.lock(file, offset, 1, EXCLUSIVE).unwrap();
    let waiting = smb.send(LOCK, &lock_request(rival, offset, 1, EXCLUSIVE_WHEN_FREE));
    assert_eq!(smb.first_reply_to(waiting).status, PENDING);
    let top = smb.create(&Create::to_read("")).unwrap();
    watch(&mut smb, top);
    let contexts = context(b"DHnQ", &[0; 16]);
    smb.create(&Create { oplock: BATCH_OPLOCK, contexts, ..Create::to_write("durable") }).unwrap();
    smb.send(READ, &Fields::new().u16(49).u16(0).u32(READ_LEN).u64(0).bytes(&file).zeros(17));
}

fn before_an_smb_login(site: &Site) {
    let mut smb = Client::connect(site.server.smb_address());
    assert_eq!(smb.negotiate(&[0x311]).status, SUCCESS);
}

/// Far past the end of the file, where nobody else will lock or read.
fn free_byte(random: &mut Rng) -> u64 {
    random.u64(1 << 32..1 << 62)
}
