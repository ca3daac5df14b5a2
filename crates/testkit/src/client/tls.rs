//! The client's side of RPC over TLS (RFC 9289). Unlike the server, it leaves records to rustls.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

pub use rustls;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ClientConnection, RootCertStore};

use super::rpc::{Auth, Call, Program, fragment};
use super::xdr::encode;
use crate::certificates::{Authority, Identity};

/// The name that clients expect in the server's certificate.
pub const SERVER_NAME: &str = "server";

/// Whom a client trusts, and what it shows.
#[derive(Clone)]
pub struct Tls(pub ClientConfig);

impl Tls {
    pub fn new(trusted: &Authority, own: Option<&Identity>) -> Self {
        let certificates = |pem: &str| -> Vec<_> {
            CertificateDer::pem_slice_iter(pem.as_bytes()).map(|der| der.expect("PEM")).collect()
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates(&trusted.certificate));
        let config = ClientConfig::builder_with_provider(default_provider().into())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .expect("TLS 1.3")
            .with_root_certificates(roots);
        let mut config = match own {
            None => config.with_no_client_auth(),
            Some(Identity { chain, key }) => {
                let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).expect("PEM");
                config.with_client_auth_cert(certificates(chain), key).expect("a fitting key")
            }
        };
        config.alpn_protocols = vec![b"sunrpc".into()];
        Self(config)
    }

    /// A session that has yet to send its first message.
    pub fn session(&self) -> ClientConnection {
        let name = SERVER_NAME.try_into().expect("a DNS name");
        ClientConnection::new(Arc::new(self.0.clone()), name).expect("a usable configuration")
    }
}

/// The call that asks for TLS (section 4.1).
pub fn probe() -> Call {
    let auth_tls = Auth::Raw { flavor: 7, body: Vec::new() };
    Call::new(Program { number: 100_003, version: 3 }, 0, auth_tls, Vec::new())
}

/// A socket, with or without TLS.
pub struct Wire {
    pub socket: TcpStream,
    pub session: Option<ClientConnection>,
}

impl Wire {
    pub fn plain(socket: TcpStream) -> Self {
        Self { socket, session: None }
    }

    /// Fails the test unless the server agrees to TLS.
    pub fn ask_for_tls(&mut self) {
        let probe = probe();
        self.write_all(&probe.record()).expect("an open connection");
        let consent = encode(&[&probe.xid, &1u32, &0u32, &0u32, &b"STARTTLS".as_slice(), &0u32]);
        let expected = fragment(&consent, true);
        let mut reply = vec![0; expected.len()];
        self.read_exact(&mut reply[..4]).expect("a reply to the probe");
        assert_eq!(reply[..4], expected[..4], "the server does not offer TLS");
        self.read_exact(&mut reply[4..]).expect("a whole reply");
        assert_eq!(reply, expected);
    }

    /// That the server refuses the client's certificate shows only in the next read.
    pub fn shake_hands(&mut self, tls: &Tls) -> io::Result<()> {
        self.session.insert(tls.session()).complete_io(&mut self.socket).map(drop)
    }
}

impl Read for Wire {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        match &mut self.session {
            Some(session) => rustls::Stream::new(session, &mut self.socket).read(bytes),
            None => self.socket.read(bytes),
        }
    }
}

impl Write for Wire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(session) = &mut self.session else { return self.socket.write(bytes) };
        let len = session.writer().write(bytes)?;
        while session.wants_write() {
            session.write_tls(&mut self.socket)?;
        }
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
