//! Whom a client's ids, sessions and state answer to.
//!
//! A client belongs to the principal that made it, else to the certificate, else to the address. A
//! machine makes one client for all its users, who call with credentials of their own. So they may
//! use it from where its principal has been, but only that principal may replace or end it.

use std::fmt;
use std::net::IpAddr;

use exports::Visitor;
use parking_lot::Mutex;
use rpc::Auth;

/// A machine may have a few addresses at once, and use each with and without TLS.
const PLACES_KEPT: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::v4) struct Digest(u128);

impl Digest {
    /// This is stored, so it must not change.
    pub(super) fn of<'n>(names: impl IntoIterator<Item = &'n str>) -> Self {
        let (mut hasher, mut bytes) = (blake3::Hasher::new(), [0; 16]);
        for name in names {
            hasher.update(name.as_bytes()).update(b"\0");
        }
        hasher.finalize_xof().fill(&mut bytes);
        Self(u128::from_be_bytes(bytes))
    }

    pub(in crate::v4) fn of_principal(auth: &Auth) -> Option<Self> {
        match auth {
            Auth::Gss { principal, .. } => Some(Self::of([*principal])),
            Auth::None | Auth::Sys(_) => None,
        }
    }
}

/// Displays as it is stored, so that must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Origin {
    Principal(Digest),
    /// By its names, so that it stays the same when it is renewed.
    Certificate(Digest),
    /// The port keeps ordinary users of the machine apart from its root.
    Address {
        address: IpAddr,
        is_reserved_port: bool,
        has_tls: bool,
    },
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Principal(Digest(digest)) => write!(f, "principal {digest:032x}"),
            Self::Certificate(Digest(digest)) => write!(f, "certificate {digest:032x}"),
            Self::Address { address, is_reserved_port, has_tls } => {
                let port = if is_reserved_port { "reserved" } else { "unreserved" };
                write!(f, "{address} {port}{}", if has_tls { " tls" } else { "" })
            }
        }
    }
}

/// The origins of one call.
#[derive(Clone, Copy)]
pub(super) struct Claimant {
    pub principal: Option<Digest>,
    /// Its certificate, or else its address.
    pub place: Origin,
}

impl Claimant {
    pub(super) fn new(auth: &Auth, visitor: &Visitor) -> Self {
        let mut names: Vec<&str> = visitor.certified_names().collect();
        names.sort_unstable();
        let place = if names.is_empty() {
            let is_reserved_port = net::is_reserved_port(visitor.peer.port());
            let has_tls = !visitor.is_in_the_clear();
            Origin::Address { address: visitor.peer.ip(), is_reserved_port, has_tls }
        } else {
            Origin::Certificate(Digest::of(names))
        };
        Self { principal: Digest::of_principal(auth), place }
    }

    /// That of a client which it makes.
    pub(super) fn origin(&self) -> Origin {
        self.principal.map_or(self.place, Origin::Principal)
    }

    pub(super) fn is(&self, origin: Origin) -> bool {
        origin == self.place || origin == self.origin()
    }
}

/// The places from which a client's principal has called last, the latest first.
#[derive(Default)]
pub(super) struct Whereabouts(Mutex<Vec<Origin>>);

impl Whereabouts {
    /// Whether `claimant` may use a client of this origin.
    pub(super) fn admit(&self, claimant: &Claimant, origin: Origin) -> bool {
        let Origin::Principal(principal) = origin else { return origin == claimant.place };
        let mut places = self.0.lock();
        if claimant.principal != Some(principal) {
            return places.contains(&claimant.place);
        }
        places.retain(|place| *place != claimant.place);
        places.truncate(PLACES_KEPT - 1);
        places.insert(0, claimant.place);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(host: u8, principal: &str) -> Claimant {
        let address = [192, 0, 2, host].into();
        let place = Origin::Address { address, is_reserved_port: true, has_tls: true };
        Claimant { principal: Some(Digest::of([principal])), place }
    }

    #[test]
    fn users_are_admitted_only_where_the_machine_has_been_last() {
        let (places, origin) = (Whereabouts::default(), at(0, "machine").origin());
        assert!((1..=9).all(|host| places.admit(&at(host, "machine"), origin)));
        let admitted = [1, 2, 9, 10].map(|host| places.admit(&at(host, "user"), origin));
        assert_eq!(admitted, [false, true, true, false]);
    }

    #[test]
    fn the_stored_forms_stay_as_they_are() {
        let digest = &blake3::hash(b"a\0b\0").to_hex()[..32];
        assert_eq!(
            Origin::Certificate(Digest::of(["a", "b"])).to_string(),
            format!("certificate {digest}")
        );
        assert_eq!(Origin::Principal(Digest(1)).to_string(), format!("principal {:032}", 1));
        assert_eq!(at(1, "").place.to_string(), "192.0.2.1 reserved tls");
    }
}
