//! Clients of every protocol lock, check and rewrite the same few records.

use std::fs;
use std::sync::Mutex;
use std::time::Duration;

use fastrand::Rng;
use testkit::client::nfs3::Stable;
use testkit::client::nfs4::{Lock, Locker, Open, share};
use testkit::client::nlm::{self, Nlm};
use testkit::smb::Create;
use testkit::smb::claims::{Claims, EXCLUSIVE, UNLOCK};
use testkit::smb::status::LOCK_NOT_GRANTED;

use super::Rounds;
use super::site::{Site, undelayed};
use crate::{patiently, stamped};

/// Long enough for a read to be spliced.
const LEN: u32 = 32 << 10;
const FILES: [&str; 2] = ["records-0", "records-1"];
const RECORDS_PER_FILE: usize = 2;
/// One round in so many ends with a lost connection.
const ROUNDS_PER_CONNECTION: u32 = 40;

#[derive(Clone, Copy)]
pub(super) enum Way {
    Nfs3,
    /// With the minor version.
    Nfs4(u32),
    Smb,
}

/// The stamp that each was last given. Nobody waits for these mutexes: the server's locks must
/// keep clients apart.
#[derive(Default)]
pub(super) struct Records([[Mutex<u64>; RECORDS_PER_FILE]; FILES.len()]);

struct Record<'a> {
    file: &'static str,
    offset: u64,
    stamp: &'a Mutex<u64>,
}

impl Records {
    pub(super) fn assert_on_disk(&self, site: &Site) {
        for (file, stamps) in FILES.iter().zip(&self.0) {
            let data = fs::read(site.data().join(file)).unwrap();
            for (record, stamp) in data.chunks(LEN as usize).zip(stamps) {
                assert!(record == stamped(*stamp.lock().unwrap(), LEN as usize), "in {file}");
            }
        }
    }

    fn choose(&self, random: &mut Rng) -> Record<'_> {
        let (file, index) = (random.usize(..FILES.len()), random.usize(..RECORDS_PER_FILE));
        let offset = index as u64 * u64::from(LEN);
        Record { file: FILES[file], offset, stamp: &self.0[file][index] }
    }
}

impl Record<'_> {
    /// For a client that holds the lock. `exchange` writes new data, and returns what was there.
    fn update(&self, random: &mut Rng, exchange: impl FnOnce(&[u8]) -> Vec<u8>) {
        let mut stamp = self.stamp.try_lock().expect("two clients hold one lock");
        let old = std::mem::replace(&mut *stamp, random.u64(..));
        let found = exchange(&stamped(*stamp, LEN as usize));
        assert!(found == stamped(old, LEN as usize), "{} lacks its last write", self.file);
        // So that others run into the lock.
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub(super) fn rounds<'a>(site: &'a Site, records: &'a Records, way: Way) -> Rounds<'a> {
    match way {
        Way::Nfs3 => over_nfs3(site, records),
        Way::Nfs4(minor) => over_nfs4(site, records, minor),
        Way::Smb => over_smb(site, records),
    }
}

fn over_nfs3<'a>(site: &'a Site, records: &'a Records) -> Rounds<'a> {
    let ((nfs, root), locks) = (site.nfs3(), Nlm::new(site.rpc()));
    Box::new(move |random| {
        let record = records.choose(random);
        let file = nfs.lookup(&root, record.file).unwrap().handle;
        let lock = nlm::Lock::on(&file).at(record.offset, LEN.into()).by(random.u32(..));
        match locks.lock(&lock) {
            nlm::Status::Denied => return site.count("locks refused"),
            status => assert_eq!(status, nlm::Status::Granted),
        }
        if is_unlucky(site, random) {
            nfs.rpc.disconnect();
            locks.rpc.disconnect();
        }
        record.update(random, |new| {
            let (old, _) = patiently(|| nfs.read(&file, record.offset, LEN)).unwrap();
            let written = patiently(|| nfs.write(&file, record.offset, new, Stable::Unstable));
            assert_eq!(nfs.commit(&file), Ok(written.unwrap().verifier));
            old
        });
        assert_eq!(locks.unlock(&lock), nlm::Status::Granted);
        site.count("records updated over NFSv3");
    })
}

/// Each round has new owners, as each process on a client would.
fn over_nfs4<'a>(site: &'a Site, records: &'a Records, minor: u32) -> Rounds<'a> {
    let (nfs, root) = site.nfs4(minor);
    Box::new(move |random| {
        let record = records.choose(random);
        let (open, lock) =
            (Open::named(record.file, share::BOTH), Lock::exclusive(record.offset, LEN.into()));
        let locker = Locker::new(undelayed(|| nfs.open(&root, &open)));
        let file = &locker.opened.file;
        if undelayed(|| nfs.lock(&locker, lock)).is_some() {
            site.count("locks refused");
        } else {
            if is_unlucky(site, random) {
                nfs.rpc.disconnect();
            }
            record.update(random, |new| {
                let (old, _) = undelayed(|| nfs.read(file, record.offset, LEN));
                let verifier = undelayed(|| nfs.write(file, record.offset, new));
                assert_eq!(nfs.commit(file), Ok(verifier));
                old
            });
            nfs.unlock(&locker, lock).unwrap();
            match minor {
                0 => nfs.release_lock_owner(&locker.owner).unwrap(),
                _ => nfs.free_stateid(locker.id.get().unwrap()).unwrap(),
            }
            site.count("records updated over NFSv4");
        }
        nfs.close(&locker.opened).unwrap();
    })
}

fn over_smb<'a>(site: &'a Site, records: &'a Records) -> Rounds<'a> {
    let mut smb = site.smb();
    Box::new(move |random| {
        let record = records.choose(random);
        let file = smb.create(&Create::to_write(record.file)).unwrap();
        match smb.lock(file, record.offset, LEN.into(), EXCLUSIVE) {
            Err(LOCK_NOT_GRANTED) => site.count("locks refused"),
            locked => {
                locked.unwrap();
                record.update(random, |new| {
                    let old = smb.read(file, record.offset, LEN).unwrap();
                    smb.write(file, record.offset, new).and_then(|()| smb.flush(file)).unwrap();
                    old
                });
                site.count("records updated over SMB");
                if is_unlucky(site, random) {
                    smb = site.smb();
                    return;
                }
                smb.lock(file, record.offset, LEN.into(), UNLOCK).unwrap();
            }
        }
        smb.close(file).unwrap();
    })
}

fn is_unlucky(site: &Site, random: &mut Rng) -> bool {
    let loses_connection = random.u32(..ROUNDS_PER_CONNECTION) == 0;
    if loses_connection {
        site.count("connections dropped");
    }
    loses_connection
}
