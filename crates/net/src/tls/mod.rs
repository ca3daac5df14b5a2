//! TLS 1.3 on a connection that began in the clear (RFC 9289).
//!
//! rustls makes the handshake and derives every key. The records that follow are sealed and opened
//! here, through its interface for kernel TLS. Its own record layer would copy each byte twice
//! more, and would renew keys in a way that the Linux client cannot follow.

mod authorities;
mod files;
mod handshake;
mod lending;
mod records;
mod session;
mod transport;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use rustls::pki_types::UnixTime;

pub use files::TlsError;
use files::{Credentials, Files, Fingerprint};
pub(crate) use handshake::Handshake;
pub use lending::Loan;
pub(crate) use records::MAX_SEALED;
pub(crate) use session::Session;
pub use transport::{Certified, Transport};

/// The server's certificate and key, and the authorities that vouch for clients.
pub struct Tls {
    files: Files,
    current: ArcSwap<Credentials>,
    /// What the files held when they were last looked at. Locked throughout a reload.
    last_seen: Mutex<Option<Fingerprint>>,
    /// The second in which a refusal was last logged.
    last_refusal: AtomicU64,
}

impl Tls {
    /// Reads PEM files. Without `ca`, clients are not asked for certificates.
    pub fn load(cert: &Path, key: &Path, ca: Option<&Path>) -> Result<Arc<Self>, TlsError> {
        let files = Files { cert: cert.into(), key: key.into(), ca: ca.map(Into::into) };
        let current = ArcSwap::from_pointee(files.read()?.parse(0)?);
        let (last_seen, last_refusal) = Default::default();
        Ok(Arc::new(Self { files, current, last_seen, last_refusal }))
    }

    /// Reads the files again, and returns whether they had changed. A failure changes nothing.
    ///
    /// Connections carry on, but each client's certificate is judged anew before its next call.
    pub fn reload(&self) -> Result<bool, TlsError> {
        self.reload_if(|_| true)
    }

    /// Reloads only if the files are as they were when last read. Called now and then, it follows
    /// them without taking up what is half written.
    pub fn reload_if_settled(&self) -> Result<bool, TlsError> {
        self.reload_if(|settled| settled)
    }

    /// When the server's own certificate runs out.
    pub fn expires(&self) -> SystemTime {
        self.current.load().expires
    }

    fn reload_if(&self, wanted: impl Fn(bool) -> bool) -> Result<bool, TlsError> {
        let mut last_seen = self.last_seen.lock();
        let (contents, current) = (self.files.read()?, self.current.load_full());
        let fingerprint = contents.fingerprint();
        let settled = last_seen.replace(fingerprint.clone()).as_ref() == Some(&fingerprint);
        let is_due = fingerprint != current.fingerprint && wanted(settled);
        if is_due {
            self.current.store(Arc::new(contents.parse(current.generation + 1)?));
        }
        Ok(is_due)
    }

    /// Anyone can cause a refusal, so only one a second is a warning.
    fn log_refusal(&self, peer: SocketAddr, why: &str) {
        activity::count_refusal(activity::Cause::FailedHandshake);
        let (now, why) = (UnixTime::now().as_secs(), why.replace(char::is_control, " "));
        if self.last_refusal.swap(now, Relaxed) == now {
            tracing::debug!("no TLS with {peer}: {why}");
        } else {
            tracing::warn!("no TLS with {peer}: {why}");
        }
    }
}
