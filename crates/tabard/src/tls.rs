//! The server's certificates: naming them, checking them against the exports, and following them.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, SystemTime};

use clap::Args;
use exports::{Entry, Export};
use net::{Tls, TlsError};
use serde::Deserialize;

use crate::background;
use crate::failure::{Context, Failure};

/// How often the files are looked at. A change is taken up once two looks agree.
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// As flags, and as the `[tls]` table of the `--config` file.
#[derive(Args, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct TlsFiles {
    /// PEM file of the server's certificate and its intermediates; lets clients use TLS
    #[arg(long = "tls-cert", value_name = "FILE")]
    cert: Option<PathBuf>,

    /// PEM file of the certificate's private key
    #[arg(long = "tls-key", value_name = "FILE")]
    key: Option<PathBuf>,

    /// PEM file of the authorities that vouch for clients' certificates
    #[arg(long = "tls-ca", value_name = "FILE")]
    ca: Option<PathBuf>,
}

impl TlsFiles {
    /// With no authority for clients.
    pub(crate) fn of_server(cert: Option<PathBuf>, key: Option<PathBuf>) -> Self {
        Self { cert, key, ca: None }
    }

    pub(crate) fn or(&self, other: Self) -> Self {
        let Self { cert, key, ca } = self.clone();
        Self { cert: cert.or(other.cert), key: key.or(other.key), ca: ca.or(other.ca) }
    }

    pub(crate) fn resolve_from(&mut self, folder: &Path) {
        for path in [&mut self.cert, &mut self.key, &mut self.ca].into_iter().flatten() {
            *path = folder.join(&path);
        }
    }

    /// `None` if the server is to do without TLS.
    pub(crate) fn load(&self, exports: &[Export]) -> Result<Option<Arc<Tls>>, Failure> {
        let tls = match (&self.cert, &self.key, self.ca.as_deref()) {
            (None, None, None) => None,
            (Some(cert), Some(key), ca) => Some(as_server(|| Tls::load(cert, key, ca))?),
            _ => return Err(Failure::Usage("TLS needs both --tls-cert and --tls-key".into())),
        };
        self.check_exports(exports).map(|()| tls)
    }

    /// Refuses an entry that no client could ever use.
    pub(crate) fn check_exports(&self, exports: &[Export]) -> Result<(), Failure> {
        for Entry { client, options, location } in exports.iter().flat_map(|all| &all.entries) {
            let needs_ca =
                client.is_certificate() || !(options.transports.plain || options.transports.tls);
            let (lack, flags) = if self.cert.is_none() && (needs_ca || !options.transports.plain) {
                let ca = if needs_ca { ", and --tls-ca for the clients' certificates" } else { "" };
                ("TLS, but the server has no certificate", format!("--tls-cert and --tls-key{ca}"))
            } else if self.ca.is_none() && needs_ca {
                ("a client certificate, but the server trusts no authority", "--tls-ca".into())
            } else {
                continue;
            };
            let help = format!("pass {flags}; or pass the --config file that has [tls]");
            let text = format!("{location}: error: this entry needs {lack}\n = help: {help}");
            return Err(Failure::Located(text));
        }
        Ok(())
    }
}

pub(crate) fn reload(tls: &Tls) -> Result<(), Failure> {
    as_server(|| tls.reload()).map(log_change)
}

/// Takes up changes to the files for as long as the server lives.
pub(crate) fn follow(tls: &Arc<Tls>) -> Result<(), Failure> {
    let tls = Arc::downgrade(tls);
    background::spawn("certificates", move || look_again_and_again(&tls))
}

fn look_again_and_again(tls: &Weak<Tls>) {
    let (mut last_failure, mut reported_expiry) = (None, None);
    while let Some(tls) = tls.upgrade() {
        let failure = as_server(|| tls.reload_if_settled()).map(log_change).err();
        let failure = failure.map(|failure| failure.to_string());
        if let Some(failure) = failure.as_ref().filter(|&new| last_failure.as_ref() != Some(new)) {
            tracing::error!("{failure}; the server keeps its certificates and authorities");
        }
        last_failure = failure;
        let expires = tls.expires();
        if expires < SystemTime::now() && reported_expiry.replace(expires) != Some(expires) {
            tracing::error!("the server's TLS certificate has expired; clients will not connect");
        }
        drop(tls);
        thread::sleep(LOOK_EVERY);
    }
}

fn log_change(changed: bool) {
    if changed {
        tracing::info!("reloaded the TLS certificates");
    }
}

fn as_server<T>(read: impl FnOnce() -> Result<T, TlsError>) -> Result<T, Failure> {
    sys::credentials::act_as_server().context("cannot act as the server's own user")?;
    read().map_err(|error| Failure::Usage(error.to_string()))
}
