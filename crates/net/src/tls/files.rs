//! From PEM files to a server's credentials.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use aws_lc_rs::digest::{SHA256, digest};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer};
use rustls::server::{NoClientAuth, NoServerSessionStorage};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{Error, InconsistentKeys, ServerConfig};
use x509_cert::Certificate;
use x509_cert::der::Decode;

use super::authorities::Authorities;

/// A bundle of every public authority has about 250 KiB.
const MAX_FILE_BYTES: u64 = 4 << 20;
/// RFC 9289 section 7.2. A client that names only other protocols is refused.
const ALPN: &[u8] = b"sunrpc";
const BYTE_ORDER_MARK: &str = "\u{feff}";

/// Why the files cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("the TLS {role} {path:?} {fault}")]
pub struct TlsError {
    role: &'static str,
    path: PathBuf,
    fault: String,
}

pub(super) struct Credentials {
    pub(super) config: Arc<ServerConfig>,
    pub(super) authorities: Option<Arc<Authorities>>,
    pub(super) expires: SystemTime,
    pub(super) fingerprint: Fingerprint,
    /// How many reloads came before.
    pub(super) generation: u64,
}

pub(super) type Fingerprint = Vec<u8>;

pub(super) struct Files {
    pub(super) cert: PathBuf,
    pub(super) key: PathBuf,
    pub(super) ca: Option<PathBuf>,
}

impl Files {
    pub(super) fn read(&self) -> Result<Contents<'_>, TlsError> {
        Ok(Contents {
            cert: Pem::read("certificate", &self.cert)?,
            key: Pem::read("key", &self.key)?,
            ca: self.ca.as_deref().map(|ca| Pem::read("CA file", ca)).transpose()?,
        })
    }
}

pub(super) struct Contents<'a> {
    cert: Pem<'a>,
    key: Pem<'a>,
    ca: Option<Pem<'a>>,
}

impl Contents<'_> {
    pub(super) fn fingerprint(&self) -> Fingerprint {
        let files = [&self.cert, &self.key].into_iter().chain(&self.ca);
        files.flat_map(|file| digest(&SHA256, file.text.as_bytes()).as_ref().to_vec()).collect()
    }

    pub(super) fn parse(&self, generation: u64) -> Result<Credentials, TlsError> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let (chain, parsed): (Vec<_>, Vec<_>) = self.cert.certificates()?.into_iter().unzip();
        let expires = self.cert.check_dates(&parsed[0])?;
        let own = self.pair(chain, &provider)?;
        let authorities = self.ca.as_ref().map(|ca| ca.authorities(&provider)).transpose()?;
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&rustls::version::TLS13])
            .map_err(|error| self.cert.unusable(error))?
            .with_client_cert_verifier(match &authorities {
                Some(authorities) => authorities.clone(),
                None => Arc::new(NoClientAuth),
            })
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(own)));
        config.alpn_protocols = vec![ALPN.into()];
        config.enable_secret_extraction = true;
        // Linux never resumes a session, and resuming would skip the check of a certificate.
        config.send_tls13_tickets = 0;
        config.session_storage = Arc::new(NoServerSessionStorage {});
        let (config, fingerprint) = (Arc::new(config), self.fingerprint());
        Ok(Credentials { config, authorities, expires, fingerprint, generation })
    }

    fn pair(
        &self,
        chain: Vec<CertificateDer<'static>>,
        provider: &CryptoProvider,
    ) -> Result<CertifiedKey, TlsError> {
        let key =
            provider.key_provider.load_private_key(self.key.private_key()?).map_err(|_| {
                self.key.fault("is not RSA of 2048 to 8192 bits, ECDSA on a NIST curve, or Ed25519")
            })?;
        let pair = CertifiedKey::new(chain, key);
        match pair.keys_match() {
            Ok(()) => Ok(pair),
            Err(Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => Err(self.key.fault(
                format!("does not belong to the first certificate in {:?}", self.cert.path),
            )),
            Err(error) => Err(self.cert.unusable(super::authorities::explain(&error))),
        }
    }
}

struct Pem<'a> {
    role: &'static str,
    path: &'a Path,
    text: String,
}

impl<'a> Pem<'a> {
    fn read(role: &'static str, path: &'a Path) -> Result<Self, TlsError> {
        let pem = Self { role, path, text: String::new() };
        let unreadable = |error| pem.fault(format!("cannot be read: {error}"));
        // Opening a pipe would wait for ever.
        if !fs::metadata(path).map_err(unreadable)?.is_file() {
            return Err(pem.fault("is not a regular file"));
        }
        let mut bytes = Vec::new();
        let read = |file: File| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes);
        if File::open(path).and_then(read).map_err(unreadable)? as u64 > MAX_FILE_BYTES {
            return Err(pem.fault(format!("is larger than {MAX_FILE_BYTES} bytes")));
        }
        // Files that were joined have a mark at each seam.
        Ok(Self { text: String::from_utf8_lossy(&bytes).replace(BYTE_ORDER_MARK, ""), ..pem })
    }

    /// There is at least one.
    fn certificates(&self) -> Result<Vec<(CertificateDer<'static>, Certificate)>, TlsError> {
        let mut all = Vec::new();
        for der in CertificateDer::pem_slice_iter(self.text.as_bytes()) {
            let der = der.map_err(|error| self.malformed(&error))?;
            let parsed = Certificate::from_der(&der).map_err(|error| {
                self.fault(format!("is damaged in certificate {}: {error}", all.len() + 1))
            })?;
            all.push((der, parsed));
        }
        if all.is_empty() {
            return Err(self.fault("has no `BEGIN CERTIFICATE` section; it must be in PEM form"));
        }
        Ok(all)
    }

    fn private_key(&self) -> Result<PrivateKeyDer<'static>, TlsError> {
        if ["BEGIN ENCRYPTED", "Proc-Type: 4,ENCRYPTED"].iter().any(|s| self.text.contains(s)) {
            return Err(self.fault("has a passphrase; `openssl pkey` writes a copy without one"));
        }
        PrivateKeyDer::from_pem_slice(self.text.as_bytes()).map_err(|error| match error {
            pem::Error::NoItemsFound => {
                self.fault("has no `BEGIN PRIVATE KEY` section; it must be in PEM form")
            }
            error => self.malformed(&error),
        })
    }

    fn authorities(&self, provider: &CryptoProvider) -> Result<Arc<Authorities>, TlsError> {
        let certificates = self.certificates()?;
        if CertificateRevocationListDer::pem_slice_iter(self.text.as_bytes()).next().is_some() {
            return Err(self.fault("has a revocation list, which the server would not heed"));
        }
        // A bundle often keeps an authority that has run out. It vouches for nobody.
        let mut dates = certificates.iter().map(|(_, parsed)| self.check_dates(parsed));
        if let Some(Err(fault)) = dates.next()
            && dates.all(|dates| dates.is_err())
        {
            return Err(fault);
        }
        let authorities = Authorities::new(&certificates, provider);
        authorities.map(Arc::new).map_err(|error| self.unusable(error))
    }

    /// Returns the last moment at which it is valid.
    fn check_dates(&self, certificate: &Certificate) -> Result<SystemTime, TlsError> {
        let validity = certificate.tbs_certificate().validity();
        let (from, until, now) = (validity.not_before, validity.not_after, SystemTime::now());
        if now > until.to_system_time() {
            return Err(self.fault(format!("expired at {until}")));
        }
        if now < from.to_system_time() {
            return Err(self.fault(format!("is not valid until {from}; is the clock right?")));
        }
        Ok(until.to_system_time())
    }

    /// Quotes nothing, as the file may hold a key.
    fn malformed(&self, error: &pem::Error) -> TlsError {
        self.fault(match error {
            pem::Error::MissingSectionEnd { .. } => "is cut short: a section has no END line",
            _ => "is damaged: a section is not valid PEM",
        })
    }

    fn unusable(&self, cause: impl Display) -> TlsError {
        self.fault(format!("cannot be used: {cause}"))
    }

    fn fault(&self, fault: impl Into<String>) -> TlsError {
        TlsError { role: self.role, path: self.path.into(), fault: fault.into() }
    }
}
