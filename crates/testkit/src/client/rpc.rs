//! ONC RPC, over TCP unless UDP is asked for (RFC 5531).

use std::cell::{Cell, RefCell};
use std::io::{ErrorKind, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, AtomicU32, Ordering};

use rustix::net::{RecvFlags, recv};
use socket2::{Domain, Socket, Type};

use super::gss::{Service, Session};
use super::tls::{Tls, Wire};
use super::udp::Datagrams;
use super::xdr::{Encode, Raw, Reader, encode, length};
use crate::{PATIENCE, wait_for};

/// Makes calls one at a time. Like a real client, it connects anew after the server has gone.
pub struct Client {
    route: Route,
    auth: Auth,
    connection: RefCell<Option<Connection>>,
    datagrams: Option<Datagrams>,
    tls: Option<Tls>,
    next_xid: Cell<Option<u32>>,
    last_call: RefCell<Option<Call>>,
}

impl Client {
    pub fn new(route: Route, auth: Auth) -> Self {
        let (connection, next_xid, last_call) = Default::default();
        Self { route, auth, connection, datagrams: None, tls: None, next_xid, last_call }
    }

    pub fn over_udp(route: Route, auth: Auth) -> Self {
        Self { datagrams: Some(Datagrams::new(route)), ..Self::new(route, auth) }
    }

    pub fn over_tls(route: Route, auth: Auth, tls: &Tls) -> Self {
        Self { tls: Some(tls.clone()), ..Self::new(route, auth) }
    }

    fn connect(&self) -> Connection {
        self.tls.as_ref().map_or_else(|| self.route.connect(), |tls| self.route.connect_tls(tls))
    }

    /// The results, if the call was accepted and run.
    pub fn call(
        &self,
        program: Program,
        procedure: u32,
        args: &[&dyn Encode],
    ) -> Result<Reader, Rejection> {
        let mut call = Call::new(program, procedure, self.auth.clone(), encode(args));
        call.xid = self.next_xid.take().unwrap_or(call.xid);
        let mut slot = self.connection.borrow_mut();
        slot.take_if(|connection| connection.is_closed());
        let reply = match &self.datagrams {
            Some(datagrams) => datagrams.call(&call),
            None => slot.get_or_insert_with(|| self.connect()).call(&call),
        };
        self.last_call.replace(Some(call));
        reply
    }

    /// Later calls carry these credentials, on the same connection.
    pub fn set_auth(&mut self, auth: Auth) {
        self.auth = auth;
    }

    /// Chooses the xid of the next call only.
    pub fn use_xid(&self, xid: u32) {
        self.next_xid.set(Some(xid));
    }

    pub fn last_call(&self) -> Call {
        self.last_call.borrow().clone().expect("an earlier call")
    }

    pub fn disconnect(&self) {
        self.connection.take();
    }
}

/// The two ends of a connection.
#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub server: SocketAddr,
    pub source: IpAddr,
    /// Whether the source port is below 1024.
    pub reserved: bool,
}

impl Route {
    /// From a reserved port on the server's own address.
    pub fn to(server: SocketAddr) -> Self {
        Self { server, source: server.ip(), reserved: true }
    }

    pub fn connect(self) -> Connection {
        static TURN: AtomicU16 = AtomicU16::new(0);
        let stream = wait_for("a free source port", || {
            let turn = TURN.fetch_add(1, Ordering::Relaxed);
            match self.connect_from(if self.reserved { 1023 - turn % 400 } else { 0 }) {
                Ok(stream) => Some(stream),
                Err(error) => match error.kind() {
                    ErrorKind::AddrInUse | ErrorKind::AddrNotAvailable => None,
                    _ => panic!("no connection by {self:?}: {error}"),
                },
            }
        });
        Connection(Wire::plain(stream))
    }

    pub fn connect_tls(self, tls: &Tls) -> Connection {
        let mut connection = self.connect();
        connection.0.ask_for_tls();
        connection.0.shake_hands(tls).expect("a TLS handshake");
        connection
    }

    fn connect_from(self, port: u16) -> std::io::Result<TcpStream> {
        let socket = Socket::new(Domain::for_address(self.server), Type::STREAM, None)?;
        socket.set_reuse_address(self.reserved)?;
        socket.set_tcp_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_write_timeout(Some(PATIENCE))?;
        socket.bind(&SocketAddr::new(self.source, port).into())?;
        socket.connect(&self.server.into())?;
        Ok(socket.into())
    }
}

/// For pipelining, and for bytes that no proper client sends.
pub struct Connection(pub Wire);

impl Connection {
    pub fn call(&mut self, call: &Call) -> Result<Reader, Rejection> {
        self.send(&call.record());
        let (xid, reply) = self.receive().ok_or(Rejection::Closed)?;
        assert_eq!(xid, call.xid, "a reply to another call");
        Ok(call.open(reply?))
    }

    /// That the server has closed the connection shows in the next [`Self::receive`].
    pub fn send(&mut self, bytes: &[u8]) {
        unless_closed(self.0.write_all(bytes));
    }

    /// The next reply and its xid, or `None` if the server has closed the connection.
    pub fn receive(&mut self) -> Option<(u32, Result<Reader, Rejection>)> {
        let mut reader = Reader::new(unless_closed(read_record(&mut self.0))?);
        Some((reader.u32(), open_reply(reader)))
    }

    /// For a connection on which the server is to make the calls, however long it takes to.
    pub fn into_stream(self) -> TcpStream {
        self.0.socket.set_read_timeout(None).expect("an open socket");
        self.0.socket
    }

    fn is_closed(&self) -> bool {
        let peeked = recv(&self.0.socket, &mut [0; 1], RecvFlags::PEEK | RecvFlags::DONTWAIT);
        matches!(peeked, Ok((0, _)) | Err(rustix::io::Errno::CONNRESET))
    }
}

fn unless_closed<T>(result: std::io::Result<T>) -> Option<T> {
    match result.map_err(|error| error.kind()) {
        Ok(value) => Some(value),
        Err(ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe) => None,
        // An alert from TLS.
        Err(ErrorKind::InvalidData) => None,
        Err(ErrorKind::WouldBlock) => panic!("the server neither answers nor hangs up"),
        Err(kind) => panic!("the connection failed: {kind}"),
    }
}

const LAST_FRAGMENT: u32 = 1 << 31;

/// All of its fragments, without their marks.
pub fn read_record(mut stream: impl Read) -> std::io::Result<Vec<u8>> {
    let mut record = Vec::new();
    loop {
        let mut mark = [0; 4];
        stream.read_exact(&mut mark)?;
        let (mark, start) = (u32::from_be_bytes(mark), record.len());
        record.resize(start + (mark & !LAST_FRAGMENT) as usize, 0);
        stream.read_exact(&mut record[start..])?;
        if mark & LAST_FRAGMENT != 0 {
            return Ok(record);
        }
    }
}

/// `bytes` behind a record mark (section 11).
pub fn fragment(bytes: &[u8], last: bool) -> Vec<u8> {
    encode(&[&(length(bytes) | if last { LAST_FRAGMENT } else { 0 }), &Raw(bytes)])
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Program {
    pub number: u32,
    pub version: u32,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub xid: u32,
    pub rpc_version: u32,
    pub program: Program,
    pub procedure: u32,
    pub auth: Auth,
    pub args: Vec<u8>,
}

impl Call {
    /// With an xid that no other call of this process has.
    pub fn new(program: Program, procedure: u32, auth: Auth, args: Vec<u8>) -> Self {
        static XID: AtomicU32 = AtomicU32::new(1);
        let xid = XID.fetch_add(1, Ordering::Relaxed);
        Self { xid, rpc_version: 2, program, procedure, auth, args }
    }

    pub fn message(&self) -> Vec<u8> {
        if let Auth::Gss(session, service) = &self.auth {
            return session.message(self, *service);
        }
        let Self { xid, rpc_version, program: Program { number, version }, procedure, .. } = self;
        let (is_call, verifier, args) = (0u32, Auth::None, Raw(&self.args));
        encode(&[
            xid,
            &is_call,
            rpc_version,
            number,
            version,
            procedure,
            &self.auth,
            &verifier,
            &args,
        ])
    }

    pub fn record(&self) -> Vec<u8> {
        fragment(&self.message(), true)
    }

    /// The results in an accepted reply, once any protection is checked and taken off.
    pub fn open(&self, reply: Reader) -> Reader {
        match &self.auth {
            Auth::Gss(session, service) => session.open(reply, *service),
            _ => reply,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Auth {
    None,
    Sys { uid: u32, gid: u32, groups: Vec<u32> },
    Gss(Arc<Session>, Service),
    Raw { flavor: u32, body: Vec<u8> },
}

impl Auth {
    pub fn sys(uid: u32, gid: u32, groups: &[u32]) -> Self {
        Self::Sys { uid, gid, groups: groups.to_vec() }
    }
}

impl Encode for Auth {
    fn encode(&self, out: &mut Vec<u8>) {
        let (flavor, body) = match self {
            Self::None => (0, Vec::new()),
            Self::Sys { uid, gid, groups } => {
                (1, encode(&[&0u32, &"test".as_bytes(), uid, gid, &groups.as_slice()]))
            }
            Self::Gss(..) => panic!("only a whole call can carry RPCSEC_GSS"),
            Self::Raw { flavor, body } => (*flavor, body.clone()),
        };
        out.extend(encode(&[&flavor, &body.as_slice()]));
    }
}

/// Why a call has no results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejection {
    ProgramUnavailable,
    ProgramMismatch {
        low: u32,
        high: u32,
    },
    ProcedureUnavailable,
    GarbageArgs,
    SystemError,
    RpcMismatch {
        low: u32,
        high: u32,
    },
    /// An `auth_stat`.
    Auth(u32),
    Closed,
}

impl Rejection {
    pub const BAD_CREDENTIAL: Self = Self::Auth(1);
    pub const TOO_WEAK: Self = Self::Auth(5);
}

/// From just after the xid.
pub fn open_reply(mut reply: Reader) -> Result<Reader, Rejection> {
    assert_eq!(reply.u32(), 1, "a message that is no reply");
    let accepted = !reply.bool();
    if accepted {
        let _verifier = (reply.u32(), reply.opaque());
    }
    let status = reply.u32();
    if accepted && status == 0 {
        return Ok(reply);
    }
    Err(reply.finish(|reply| match (accepted, status) {
        (true, 1) => Rejection::ProgramUnavailable,
        (true, 2) => Rejection::ProgramMismatch { low: reply.u32(), high: reply.u32() },
        (true, 3) => Rejection::ProcedureUnavailable,
        (true, 4) => Rejection::GarbageArgs,
        (true, 5) => Rejection::SystemError,
        (false, 0) => Rejection::RpcMismatch { low: reply.u32(), high: reply.u32() },
        (false, 1) => Rejection::Auth(reply.u32()),
        unknown => panic!("a reply with the unknown status {unknown:?}"),
    }))
}
