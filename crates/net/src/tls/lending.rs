//! The same certificates, for a protocol that leaves its records to rustls.

use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, UnixTime};

use super::authorities::Authorities;
use super::{Tls, Transport};

/// What one handshake needs. A reload does not change it.
pub struct Loan {
    pub config: Arc<ServerConfig>,
    authorities: Option<Arc<Authorities>>,
}

impl Tls {
    pub fn lend(&self, alpn: &[u8]) -> Loan {
        let current = self.current.load();
        let mut config = ServerConfig::clone(&current.config);
        config.alpn_protocols = vec![alpn.into()];
        config.enable_secret_extraction = false;
        Loan { config: Arc::new(config), authorities: current.authorities.clone() }
    }

    pub fn asks_for_certificates(&self) -> bool {
        self.files.ca.is_some()
    }
}

impl Loan {
    /// `chain` is the client's, from a handshake that has finished.
    pub fn transport(&self, chain: Option<&[CertificateDer]>) -> Transport {
        let certified = || {
            let (own, intermediates) = chain?.split_first()?;
            self.authorities.as_ref()?.certify(own, intermediates, UnixTime::now()).ok()
        };
        certified().map_or(Transport::Tls, |(names, _)| Transport::Mutual(names))
    }
}
