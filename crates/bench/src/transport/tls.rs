//! The client's side of TLS (RFC 9289).

use std::fmt::Display;
use std::fs::File;
use std::io::ErrorKind::WouldBlock;
use std::io::{IoSlice, Read, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use rustls::client::Resumption;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, ClientConnection, RootCertStore};

use super::socket::Socket;
use crate::error::{Cause, Error, Outcome};

/// A bundle of every public authority has about 250 KiB.
const MAX_FILE_BYTES: u64 = 4 << 20;
/// The most that one system call moves. By itself, rustls would read 4 KiB at a time.
const BATCH: usize = 256 << 10;
const ALPN: &[u8] = b"sunrpc";

/// Whom the client trusts, and what it shows.
pub struct Tls(Arc<ClientConfig>);

impl Tls {
    /// Reads PEM files: the authorities, and perhaps the client's own certificate and key.
    pub fn load(ca: &Path, own: Option<(&Path, &Path)>) -> Result<Self, Error> {
        let mut roots = RootCertStore::empty();
        for authority in certificates(ca)? {
            roots.add(authority).map_err(|error| unusable(ca, error))?;
        }
        let builder = ClientConfig::builder_with_provider(default_provider().into())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .expect("the provider has TLS 1.3")
            .with_root_certificates(roots);
        let mut config = match own {
            None => builder.with_no_client_auth(),
            Some((cert, key)) => {
                let secret = PrivateKeyDer::from_pem_slice(&read(key)?)
                    .map_err(|_| unusable(key, "it has no PEM key without a passphrase"))?;
                builder.with_client_auth_cert(certificates(cert)?, secret).map_err(|error| {
                    unusable(key, format_args!("it does not go with {cert:?} ({error})"))
                })?
            }
        };
        config.alpn_protocols = vec![ALPN.into()];
        config.resumption = Resumption::disabled();
        Ok(Self(Arc::new(config)))
    }

    /// As in the mount option `xprtsec=`.
    pub(crate) fn policy(&self) -> &'static str {
        if self.0.client_auth_cert_resolver.has_certs() { "mtls" } else { "tls" }
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(path)?).collect();
    let found = found.map_err(|_| unusable(path, "its PEM is damaged"))?;
    if found.is_empty() { Err(unusable(path, "it has no PEM certificate")) } else { Ok(found) }
}

fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    match read.map_err(|error| unusable(path, error))? as u64 {
        ..=MAX_FILE_BYTES => Ok(bytes),
        _ => Err(unusable(path, format_args!("it is longer than {MAX_FILE_BYTES} bytes"))),
    }
}

fn unusable(path: &Path, why: impl Display) -> Error {
    Cause::Other(why.to_string()).during(format_args!("cannot use {path:?}"))
}

pub(super) struct Session {
    connection: ClientConnection,
    received: Vec<u8>,
    /// The part of `received` that rustls has yet to see.
    unseen: Range<usize>,
}

impl Session {
    /// That the server refuses the client's certificate shows only in the next read.
    pub(super) fn start(tls: &Tls, host: &str, socket: &mut Socket) -> Outcome<Self> {
        let name = ServerName::try_from(host.to_owned())
            .map_err(|_| Cause::Other(format!("no certificate can name {host:?}")))?;
        let mut connection = ClientConnection::new(Arc::clone(&tls.0), name)?;
        connection.set_buffer_limit(Some(BATCH));
        let mut session = Self { connection, received: vec![0; BATCH], unseen: 0..0 };
        let deadline = socket.deadline();
        session.flush(socket, deadline)?;
        while session.connection.is_handshaking() {
            session.take_in(socket, deadline)?;
            session.flush(socket, deadline)?;
        }
        Ok(session)
    }

    /// Sends at least one byte.
    pub(super) fn send(
        &mut self,
        socket: &mut Socket,
        parts: &[IoSlice],
        deadline: Instant,
    ) -> Outcome<usize> {
        let taken = self.connection.writer().write_vectored(parts)?;
        self.flush(socket, deadline)?;
        if taken == 0 { Err(Cause::Closed) } else { Ok(taken) }
    }

    /// Reads at least one byte.
    pub(super) fn receive(
        &mut self,
        socket: &mut Socket,
        room: &mut [u8],
        deadline: Instant,
    ) -> Outcome<usize> {
        loop {
            match self.connection.reader().read(room) {
                Ok(0) => return Err(Cause::Closed),
                Err(error) if error.kind() == WouldBlock => self.take_in(socket, deadline)?,
                read => return Ok(read?),
            }
        }
    }

    fn take_in(&mut self, socket: &mut Socket, deadline: Instant) -> Outcome {
        if self.unseen.is_empty() {
            self.unseen = 0..socket.transfer(deadline, |tcp| tcp.read(&mut self.received))?;
        }
        match self.connection.read_tls(&mut &self.received[self.unseen.clone()])? {
            0 => return Err(Cause::Closed),
            seen => self.unseen.start += seen,
        }
        self.connection.process_new_packets()?;
        Ok(())
    }

    fn flush(&mut self, socket: &mut Socket, deadline: Instant) -> Outcome {
        while self.connection.wants_write() {
            socket.transfer(deadline, |tcp| self.connection.write_tls(tcp))?;
        }
        Ok(())
    }
}
