//! Authorities and certificates that are made for one test.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub use rcgen;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    /// Its own certificate, as PEM.
    pub certificate: String,
    /// The certificates between one that it issues and the root.
    intermediates: String,
}

impl Authority {
    pub fn new(name: &str) -> Self {
        Self::new_with(name, |_| {})
    }

    pub fn new_with(name: &str, adjust: impl FnOnce(&mut CertificateParams)) -> Self {
        let (params, key) = (authority_params(name, adjust), new_key());
        let certificate = params.self_signed(&key).expect("a certificate").pem();
        Self { issuer: Issuer::new(params, key), certificate, intermediates: String::new() }
    }

    pub fn intermediate(&self, name: &str, adjust: impl FnOnce(&mut CertificateParams)) -> Self {
        let (params, key) = (authority_params(name, adjust), new_key());
        let certificate = params.signed_by(&key, &self.issuer).expect("a certificate").pem();
        let intermediates = format!("{certificate}{}", self.intermediates);
        Self { issuer: Issuer::new(params, key), certificate, intermediates }
    }

    /// A certificate for these DNS names and addresses, fit for a client or a server.
    pub fn issue(&self, names: &[&str]) -> Identity {
        self.issue_with(names, |_| {})
    }

    pub fn issue_with(
        &self,
        names: &[&str],
        adjust: impl FnOnce(&mut CertificateParams),
    ) -> Identity {
        let (mut params, key) = (params("a test's certificate", names), new_key());
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        adjust(&mut params);
        let own = params.signed_by(&key, &self.issuer).expect("a certificate").pem();
        Identity { chain: own + &self.intermediates, key: key.serialize_pem() }
    }

    /// Writes its certificate to `folder/NAME.pem`.
    pub fn write(&self, folder: &Path, name: &str) -> PathBuf {
        write(folder.join(format!("{name}.pem")), &self.certificate)
    }
}

/// A certificate with its intermediates, and its key, as PEM.
#[derive(Clone)]
pub struct Identity {
    pub chain: String,
    pub key: String,
}

impl Identity {
    /// Writes `folder/NAME.pem` and `folder/NAME.key`, and returns them in that order.
    pub fn write(&self, folder: &Path, name: &str) -> (PathBuf, PathBuf) {
        let file = |ending| folder.join(format!("{name}.{ending}"));
        (write(file("pem"), &self.chain), write(file("key"), &self.key))
    }
}

/// An adjustment: the certificate is valid up to the second that `end` falls in.
pub fn until(end: SystemTime) -> impl FnOnce(&mut CertificateParams) {
    move |params| params.not_after = end.into()
}

/// An adjustment.
pub fn common_name(name: &str) -> impl FnOnce(&mut CertificateParams) {
    move |params| params.distinguished_name.push(DnType::CommonName, name)
}

fn authority_params(name: &str, adjust: impl FnOnce(&mut CertificateParams)) -> CertificateParams {
    let mut params = params(name, &[]);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    adjust(&mut params);
    params
}

fn params(subject: &str, names: &[&str]) -> CertificateParams {
    let names: Vec<_> = names.iter().map(|&name| name.to_owned()).collect();
    let mut params = CertificateParams::new(names).expect("names in ASCII");
    params.distinguished_name = DistinguishedName::new();
    params.use_authority_key_identifier_extension = true;
    common_name(subject)(&mut params);
    params
}

fn new_key() -> KeyPair {
    KeyPair::generate().expect("a key")
}

fn write(path: PathBuf, text: &str) -> PathBuf {
    fs::write(&path, text).expect("a writable folder");
    path
}
