//! Who holds what, for the administrator. Each protocol lists the claims of its own clients.

use std::collections::BTreeMap;
use std::net::IpAddr;

use activity::Protocol;
use foldhash::HashMap;
use vfs::{ByteRange, LockMode, Rights};

use crate::Caching;

pub struct Claim {
    pub protocol: Protocol,
    pub client: IpAddr,
    pub user: String,
    pub file: Whereabouts,
    pub hold: Hold,
}

pub enum Whereabouts {
    Handle(Vec<u8>),
    /// The export's id, and the path below it as the client spelled it.
    Path(u64, String),
}

#[derive(Clone, Copy)]
pub enum Hold {
    Lock(ByteRange, LockMode),
    Delegation,
    Lease(Caching),
    Open { access: Rights, deny: Rights },
}

/// A bounded list, in which no client and no kind of claim can crowd out another.
pub struct Listing {
    capacity: usize,
    /// By how many of its kind its client had before it, then by arrival.
    kept: BTreeMap<(usize, usize), Claim>,
    counts: HashMap<(IpAddr, u8), usize>,
    total: usize,
}

impl Hold {
    fn rank(self) -> u8 {
        match self {
            Self::Lock(..) => 0,
            Self::Delegation | Self::Lease(_) => 1,
            Self::Open { .. } => 2,
        }
    }
}

impl Listing {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, kept: BTreeMap::new(), counts: HashMap::default(), total: 0 }
    }

    /// `describe` gives the user and the file. It is called only if there is room.
    pub fn add(
        &mut self,
        protocol: Protocol,
        client: IpAddr,
        hold: Hold,
        describe: impl FnOnce() -> (String, Whereabouts),
    ) {
        let count = self.counts.entry((client, hold.rank())).or_default();
        let place = (*count, self.total);
        (*count, self.total) = (*count + 1, self.total + 1);
        if self.kept.len() == self.capacity {
            let Some(last) = self.kept.last_entry().filter(|it| *it.key() > place) else { return };
            last.remove();
        }
        let (user, file) = describe();
        self.kept.insert(place, Claim { protocol, client, user, file, hold });
    }

    /// The claims, locks first, and how many more there were.
    pub fn finish(self) -> (Vec<Claim>, usize) {
        let mut claims = Vec::from_iter(self.kept.into_values());
        claims.sort_by_key(|claim| (claim.hold.rank(), claim.client));
        let unlisted = self.total - claims.len();
        (claims, unlisted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_greedy_client_leaves_room_for_a_later_one() {
        let mut listing = Listing::new(4);
        for host in [1; 100].into_iter().chain([2]) {
            let describe = || (host.to_string(), Whereabouts::Handle(Vec::new()));
            listing.add(Protocol::Nfs4, [192, 0, 2, host].into(), Hold::Delegation, describe);
        }
        let (claims, unlisted) = listing.finish();
        assert_eq!(Vec::from_iter(claims.iter().map(|it| &*it.user)), ["1", "1", "1", "2"]);
        assert_eq!(unlisted, 97);
    }
}
