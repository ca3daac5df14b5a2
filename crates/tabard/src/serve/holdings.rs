//! Gathering who holds which locks, and finding the names of their files.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use exports::{Table, spelling};
use locks::{Caching, Claim, Hold, Listing, Whereabouts};
use nfs::{Nfs4, Nlm};
use parking_lot::Mutex;
use smb::Smb;
use vfs::{LockMode, Rights};

use crate::monitor::{Scout, Storage};
use crate::status::{HeldStatus, Holding, Holdings};

const MAX_LISTED: usize = 4096;
/// With these, the list fits what a tenant may send.
const MAX_PATH_BYTES: usize = 1024;
const MAX_EXPORT_BYTES: usize = 256;
/// The files that have not been found by then are listed without a name.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Holders {
    pub nlm: Option<Arc<Nlm>>,
    pub nfs4: Option<Arc<Nfs4>>,
    pub smb: Option<Arc<Smb>>,
    pub table: Arc<Table>,
    pub storage: Arc<Storage>,
}

impl Holders {
    /// `None` if even the list could not be had, as when a client's call hangs in storage.
    pub(super) fn holdings(self, scout: &Scout) -> Option<Holdings> {
        let found = Arc::new(Mutex::new(None));
        let so_far = Arc::clone(&found);
        scout.send(PATIENCE, move || self.gather(&so_far)).ok()?;
        found.lock().take()
    }

    /// Stops early if what it has found is taken.
    fn gather(&self, found: &Mutex<Option<Holdings>>) {
        let mut listing = Listing::new(MAX_LISTED);
        self.nlm.iter().for_each(|nlm| nlm.list_claims(&mut listing));
        self.nfs4.iter().for_each(|nfs4| nfs4.list_claims(&mut listing));
        self.smb.iter().for_each(|smb| smb.list_claims(&mut listing));
        let (claims, unlisted) = listing.finish();
        let listed = claims.iter().map(|claim| self.describe(claim)).collect();
        *found.lock() = Some(Holdings { listed, unlisted });

        let mut files = HashMap::new();
        for (index, claim) in claims.iter().enumerate() {
            let Whereabouts::Handle(handle) = &claim.file else { continue };
            let file = files.entry(handle).or_insert_with(|| self.find(handle));
            let mut found = found.lock();
            let Some(held) = found.as_mut().map(|it| &mut it.listed[index]) else { return };
            if let Some((inode, path)) = file {
                (held.inode, held.path) = (Some(*inode), path.clone());
            }
        }
    }

    fn find(&self, handle: &[u8]) -> Option<(u64, Option<String>)> {
        let (export, id) = self.table.identify(handle)?;
        let (inode, below) = self.storage.find(&export.path, &id)?;
        Some((inode, below.map(|below| spelt(&export.path.join(below), MAX_PATH_BYTES))))
    }

    fn describe(&self, Claim { protocol, client, user, file, hold }: &Claim) -> HeldStatus {
        let (export, below) = match file {
            Whereabouts::Handle(handle) => (self.table.identify(handle).map(|it| it.0), None),
            Whereabouts::Path(id, below) => (self.table.export_with_id(*id), Some(below)),
        };
        let path = export.zip(below).map(|(export, below)| export.path.join(below));
        HeldStatus {
            protocol: *protocol,
            client: *client,
            user: user.clone(),
            export: export.map(|export| spelt(&export.path, MAX_EXPORT_BYTES)),
            path: path.map(|path| spelt(&path, MAX_PATH_BYTES)),
            inode: None,
            holds: holding(*hold),
        }
    }
}

fn spelt(path: &Path, max_bytes: usize) -> String {
    let mut text = spelling(path.components().as_path()).to_string();
    text.truncate(text.floor_char_boundary(max_bytes));
    text
}

fn holding(hold: Hold) -> Holding {
    match hold {
        Hold::Lock(range, mode) => Holding::Lock {
            exclusive: mode == LockMode::Exclusive,
            first: range.first,
            last: Some(range.last).filter(|last| *last != u64::MAX),
        },
        Hold::Delegation => Holding::Delegation { read: true },
        Hold::Lease(cached) => Holding::Lease {
            read: cached.contains(Caching::READS),
            write: cached.contains(Caching::WRITES),
            handle: cached.contains(Caching::HANDLES),
        },
        Hold::Open { access, deny } => Holding::Open {
            read: access.contains(Rights::READ),
            write: access.contains(Rights::WRITE),
            deny_read: deny.contains(Rights::READ),
            deny_write: deny.contains(Rights::WRITE),
        },
    }
}
