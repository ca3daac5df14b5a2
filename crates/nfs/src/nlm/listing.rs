//! What the clients hold, for the administrator.

use activity::Protocol;
use locks::{Hold, Listing, Whereabouts};

use super::Nlm;
use super::machines::Host;

impl Nlm {
    pub fn list_claims(&self, listing: &mut Listing) {
        for machine in self.machines.all() {
            for (id, Host { files, shares, lockers, .. }) in &machine.lock().hosts {
                let mut add = |hold, handle: &[u8], user: &dyn Fn() -> String| {
                    let describe = || (user(), Whereabouts::Handle(handle.into()));
                    listing.add(Protocol::Nlm, id.way.peer.ip(), hold, describe);
                };
                for (handle, open) in files {
                    for (owner, range, mode) in open.locks() {
                        let user = || lockers.get(&(handle.clone(), owner)).cloned();
                        add(Hold::Lock(range, mode), handle, &|| user().unwrap_or_default());
                    }
                }
                for ((handle, _), (open, _, user)) in shares {
                    add(open.reservation(), handle, &|| user.clone());
                }
            }
        }
    }
}
