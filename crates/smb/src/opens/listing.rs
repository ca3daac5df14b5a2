//! What the clients hold, for the administrator.

use std::sync::{Arc, Weak};

use activity::{Protocol, User};
use locks::{Hold, Listing, Whereabouts};

use super::file::Stream;
use super::open::Open;
use super::table::Opens;

impl Opens {
    pub(crate) fn list_claims(&self, listing: &mut Listing) {
        // A file that is dropped locks the table.
        let files: Vec<_> = self.files.lock().values().cloned().collect();
        for file in files.iter().filter_map(Weak::upgrade) {
            file.turn().streams.iter().for_each(|stream| list_stream(stream, listing));
        }
    }
}

fn list_stream(stream: &Stream, listing: &mut Listing) {
    let mut add = |open: &Open, hold| {
        let tree = open.tree();
        listing.add(Protocol::Smb, tree.session.address, hold, || {
            let colon = if stream.name.is_empty() { "" } else { ":" };
            let path = format!("{}{colon}{}", open.path().replace('\\', "/"), stream.name);
            let file = Whereabouts::Path(tree.export_id.unwrap_or_default(), path);
            (User::Name(&tree.session.login.name).to_string(), file)
        });
    };
    let by_id: foldhash::HashMap<u64, &Arc<Open>> =
        stream.opens.iter().map(|open| (open.id.persistent, open)).collect();
    for lock in stream.locks.all() {
        if let Some((open, range)) = by_id.get(&lock.owner).zip(lock.span.bytes()) {
            add(open, Hold::Lock(range, lock.mode));
        }
    }
    let mut leases: foldhash::HashMap<_, _> =
        stream.leases.iter().map(|lease| (lease.name, lease.state)).collect();
    for open in &stream.opens {
        let cached = open.lease.and_then(|name| leases.remove(&name));
        if let Some(cached) = cached.filter(|cached| !cached.is_empty()) {
            add(open, Hold::Lease(cached));
        }
        let (access, deny) = (open.share_mode.uses.into(), open.share_mode.denies.into());
        add(open, Hold::Open { access, deny });
    }
}
