//! What it takes to reach an LDAP server: whom to trust, and who to be.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, ClientConnection, RootCertStore};

use super::ber;
use super::connection::{Connection, Fault};
use super::settings::{Address, LdapSettings};

const MAX_PASSWORD_BYTES: u64 = 4096;
/// Twenty times a system's whole bundle.
const MAX_CA_BYTES: u64 = 4 << 20;
/// Real replies to StartTLS take under 100 bytes.
const MAX_START_TLS_REPLY: u32 = 1024;
/// Message 1, an extended request that names StartTLS (RFC 4511, 4.14.1).
const START_TLS: &[u8] = b"\x30\x1d\x02\x01\x01\x77\x18\x80\x161.3.6.1.4.1.1466.20037";

pub(super) struct Access {
    /// `None` only if every server is spoken to in the clear.
    tls: Option<Arc<ClientConfig>>,
    cleartext: bool,
    /// A DN and its password.
    login: Option<(String, String)>,
    timeout: Duration,
}

impl Access {
    pub(super) fn new(settings: &LdapSettings) -> Result<Self, String> {
        let LdapSettings { servers, cleartext, .. } = settings;
        let protected: Vec<_> = servers.iter().filter(|to| to.is_ldaps || !cleartext).collect();
        if let Some(address) = protected.iter().find(|address| address.is_ipv6()) {
            return Err(format!("for TLS, {address} must be given by name"));
        }
        let login = match (&settings.bind_dn, &settings.password_file) {
            (Some(dn), Some(file)) if !dn.is_empty() => Some((dn.clone(), password(file)?)),
            (None, None) => None,
            _ => return Err("bind_dn and password_file go together".into()),
        };
        let tls = (!protected.is_empty()).then(|| tls(settings.ca_file.as_deref())).transpose()?;
        Ok(Self { tls, cleartext: *cleartext, login, timeout: settings.timeout_seconds.into() })
    }

    pub(super) fn connect(&self, address: &Address) -> Result<Connection, Fault> {
        let mut stream = self.dial(address)?;
        let tls = self.tls.as_ref().filter(|_| address.is_ldaps || !self.cleartext);
        let tls = tls.map(|tls| session(tls, &address.host)).transpose()?;
        if tls.is_some() && !address.is_ldaps {
            start_tls(&mut stream)?;
        }
        let mut connection = Connection::new(stream, tls, self.timeout)?;
        if let Some((dn, password)) = &self.login {
            connection.bind(dn, password)?;
        }
        Ok(connection)
    }

    fn dial(&self, address: &Address) -> io::Result<TcpStream> {
        let mut outcome = Err(io::Error::other("the name has no address"));
        for candidate in (address.host.as_str(), address.port).to_socket_addrs()? {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&candidate, self.timeout));
        }
        let stream = outcome?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(self.timeout))?;
        Ok(stream)
    }
}

fn session(tls: &Arc<ClientConfig>, host: &str) -> io::Result<ClientConnection> {
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    ClientConnection::new(Arc::clone(tls), name).map_err(io::Error::other)
}

/// Anyone on the network can write this reply, so the library never sees it.
fn start_tls(stream: &mut (impl Read + Write)) -> io::Result<()> {
    stream.write_all(START_TLS)?;
    let message = element(stream, 0x30)?;
    let mut fields = &message[..];
    element(&mut fields, 0x02)?;
    let response = element(&mut fields, 0x78)?;
    match element(&mut &response[..], 0x0a)?[..] {
        [0] => Ok(()),
        _ => Err(io::Error::other("it does not offer StartTLS")),
    }
}

/// The contents of one BER element with this tag. Reads nothing beyond it.
fn element(from: &mut impl Read, tag: u8) -> io::Result<Vec<u8>> {
    let cut_short = |error: io::Error| match error.kind() {
        io::ErrorKind::WouldBlock => io::ErrorKind::TimedOut.into(),
        kind => io::Error::new(kind, format!("no whole reply to StartTLS: {error}")),
    };
    match ber::header(from).map_err(cut_short)? {
        Some((found, length @ ..=MAX_START_TLS_REPLY)) if found == tag => {
            let mut contents = vec![0; length as usize];
            from.read_exact(&mut contents).map(|()| contents).map_err(cut_short)
        }
        _ => Err(io::Error::other("its reply to StartTLS is not LDAP")),
    }
}

fn tls(ca_file: Option<&Path>) -> Result<Arc<ClientConfig>, String> {
    let mut roots = RootCertStore::empty();
    if let Some(path) = ca_file {
        let (pem, _) = read(path, MAX_CA_BYTES)?;
        for certificate in CertificateDer::pem_slice_iter(&pem) {
            let certificate = certificate.map_err(|error| format!("{path:?}: {error}"))?;
            roots.add(certificate).map_err(|error| format!("{path:?}: {error}"))?;
        }
    } else {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    if roots.is_empty() {
        return Err(match ca_file {
            Some(path) => format!("{path:?} holds no certificate in PEM form"),
            None => "this system trusts no certificate authority; set ca_file".into(),
        });
    }
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?;
    Ok(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()))
}

fn password(path: &Path) -> Result<String, String> {
    let (bytes, mode) = read(path, MAX_PASSWORD_BYTES)?;
    if mode & 0o004 != 0 {
        return Err(format!("every user may read the password in {path:?}; run chmod o-r on it"));
    }
    let text = String::from_utf8(bytes).map_err(|_| format!("{path:?} is not UTF-8"))?;
    match text.lines().collect::<Vec<_>>()[..] {
        // With an empty password, a bind succeeds as anonymous (RFC 4513, 5.1.2).
        [line] if !line.is_empty() => Ok(line.into()),
        _ => Err(format!("{path:?} must hold one line, the password")),
    }
}

/// The contents and the mode.
fn read(path: &Path, limit: u64) -> Result<(Vec<u8>, u32), String> {
    let mut bytes = Vec::new();
    let mode = File::open(path)
        .and_then(|file| (&file).take(limit + 1).read_to_end(&mut bytes).and(file.metadata()))
        .map_err(|error| format!("cannot read {path:?}: {error}"))?
        .mode();
    if bytes.len() as u64 > limit {
        return Err(format!("{path:?} is larger than {limit} bytes"));
    }
    Ok((bytes, mode))
}

#[cfg(test)]
mod tests {
    use std::net::Shutdown;
    use std::os::unix::net::UnixStream;

    use super::*;

    /// What is left unread after the reply.
    fn exchange(reply: &[u8]) -> Result<Vec<u8>, String> {
        let (mut client, mut server) = UnixStream::pair().unwrap();
        server.write_all(reply).and_then(|()| server.shutdown(Shutdown::Write)).unwrap();
        start_tls(&mut client).map_err(|error| error.to_string())?;
        let mut rest = Vec::new();
        client.read_to_end(&mut rest).unwrap();
        Ok(rest)
    }

    #[test]
    fn only_a_whole_and_small_consent_starts_tls() {
        let short = b"\x30\x0c\x02\x01\x01\x78\x07\x0a\x01\x00\x04\x00\x04\x00";
        let long = b"\x30\x84\0\0\0\x10\x02\x01\x01\x78\x84\0\0\0\x07\x0a\x01\x00\x04\x00\x04\x00";
        for consent in [&short[..], long] {
            assert_eq!(exchange(&[consent, b"next"].concat()).unwrap(), b"next");
            assert!((0..consent.len()).all(|cut| exchange(&consent[..cut]).is_err()));
        }
        let refusal = b"\x30\x0c\x02\x01\x01\x78\x07\x0a\x01\x02\x04\x00\x04\x00";
        assert_eq!(exchange(refusal).unwrap_err(), "it does not offer StartTLS");
        for other in [&b"HTTP/1.1 400"[..], b"\x30\x84\xff\xff\xff\xff", b"\x30\x80\x30\x80"] {
            assert_eq!(exchange(other).unwrap_err(), "its reply to StartTLS is not LDAP");
        }
    }
}
