//! Who has lately proved themselves from which address, for the sake of NLM.
//!
//! Linux sends its lock requests with AUTH_SYS and without TLS, whatever the mount uses. Rather than
//! take such a request at its word, the server judges it as the last NFS call of that user, from
//! that address, to that export.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use exports::Admitted;
use parking_lot::Mutex;
use rules::IdKind;
use vfs::{Caller, Recent};

use crate::credentials::Shown;
use crate::request::Request;

/// One that is forgotten comes back with its user's next call.
const KEPT: usize = 65_536;
/// As long as tickets usually do.
const LASTS: Duration = Duration::from_secs(24 * 3600);

/// The address, the export, and the uid that the client knows the user by.
type Key = (IpAddr, u64, u32);

pub(crate) struct Vouchers(Mutex<Recent<Key, (Arc<Shown>, Instant)>>);

impl Vouchers {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(Recent::new(KEPT)))
    }

    /// For a call that `export` has let in.
    #[inline]
    pub(crate) fn note(&self, request: &Request, export: &Admitted) {
        let visitor = &request.visitor;
        if (visitor.security.is_kerberos() || !visitor.is_in_the_clear()) && export.takes_visitor()
        {
            self.keep(request, export);
        }
    }

    fn keep(&self, Request { visitor, caller, auth, .. }: &Request, export: &Admitted) {
        let uid = match *caller {
            Caller::UNKNOWN => caller.uid,
            _ => export.flavour.ids.on_client(IdKind::User, caller.uid),
        };
        let (shown, now) = (|| Arc::new(Shown::new(auth, visitor.transport)), Instant::now());
        let mut all = self.0.lock();
        let key = (visitor.peer.ip(), export.export_id(), uid);
        let (kept, when) = all.get_or_insert_with(key, || (shown(), now));
        if kept.auth() != **auth || kept.transport != *visitor.transport {
            *kept = shown();
        }
        *when = now;
    }

    /// Failing one for `uid`, that of an anonymous caller, such as the machine's own principal.
    pub(crate) fn find(&self, address: IpAddr, export: u64, uid: u32) -> Option<Arc<Shown>> {
        let all = self.0.lock();
        let found = [uid, Caller::UNKNOWN.uid].map(|uid| all.peek(&(address, export, uid)));
        let (shown, _) = found.into_iter().flatten().find(|(_, when)| when.elapsed() < LASTS)?;
        Some(Arc::clone(shown))
    }
}
