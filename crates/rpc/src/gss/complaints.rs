//! Tells the administrator why logins fail, without letting strangers fill the log.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sys::gss::{Cause, Error};

/// Each cause is logged at most this often.
const INTERVAL: Duration = Duration::from_secs(60);
/// How much of the library's message is logged, as it may quote the client.
const MAX_DETAIL: usize = 400;

/// When each cause was last logged.
#[derive(Default)]
pub(super) struct Complaints(Mutex<HashMap<Cause, Instant>>);

impl Complaints {
    pub(super) fn note(&self, client: IpAddr, error: &Error) {
        if self.is_due(error.cause) {
            let (why, detail) = (explain(error.cause), error.to_string());
            tracing::warn!("refused a Kerberos login from {client}: {why} ({detail:.MAX_DETAIL$})");
        }
    }

    fn is_due(&self, cause: Cause) -> bool {
        let mut logged = self.0.lock();
        let is_due = logged.get(&cause).is_none_or(|last| last.elapsed() >= INTERVAL);
        if is_due {
            logged.insert(cause, Instant::now());
        }
        is_due
    }
}

fn explain(cause: Cause) -> &'static str {
    match cause {
        Cause::ClockSkew => {
            "clock skew: this server's clock is too far from the client's or the KDC's; keep all \
             three on NTP"
        }
        Cause::Expired => "the ticket has expired; the user must run kinit",
        Cause::KeyVersion => {
            "stale key version: the ticket and the keytab have different versions of the nfs/ key; \
             if the ticket's is newer, replace the keytab, and if it is older, the user must run \
             kinit"
        }
        Cause::WrongKey => {
            "the keytab's key does not open the ticket; the principal may have been made anew \
             since the keytab was written"
        }
        Cause::NoKey => {
            "the keytab cannot be read, or has no nfs/ key for the name that the client asked for"
        }
        Cause::Replay => "the token has been seen before",
        Cause::UnsupportedCipher => "the cipher is not supported; give the nfs/ principal AES keys",
        Cause::NoLibrary | Cause::Other => "the token was not accepted",
    }
}
