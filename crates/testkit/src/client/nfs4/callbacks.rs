//! The part of a client that the server calls (RFC 7530, 17 and 18; RFC 8881, 19 and 20).

use std::io::{Read, Write};
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use super::{COMPOUND, Handle, Nfs4, PROGRAM, StateId, op, sixteen_bytes};
use crate::PATIENCE;
use crate::client::rpc::{Auth, Call, Connection, Route, fragment, read_record};
use crate::client::xdr::{Raw, Reader, encode};

pub(super) const CALLBACK_PROGRAM: u32 = 0x4000_0000;
const CB_RECALL: u32 = 4;
const CB_SEQUENCE: u32 = 11;
const CB_NOTIFY_LOCK: u32 = 13;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Callback {
    Null,
    Recall(StateId, Handle),
    /// With the lock-owner's name.
    LockIsFree(String, Handle),
}

/// Says yes to every callback, and does nothing about it.
pub struct Callbacks(Receiver<Callback>);

impl Callbacks {
    /// A service for version 4.0, on a free port of `address`.
    pub fn listen(address: IpAddr) -> (Self, SocketAddr) {
        let listener = TcpListener::bind((address, 0)).expect("a free port");
        let (address, (heard, callbacks)) = (listener.local_addr().expect("a port"), channel());
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let heard = heard.clone();
                thread::spawn(move || serve(stream, &heard));
            }
        });
        (Self(callbacks), address)
    }

    /// Binds a new connection to the session of `nfs`, as its back channel.
    pub fn back_channel(nfs: &Nfs4, route: Route) -> Self {
        Self::back_channel_on(nfs, route.connect(), Auth::sys(0, 0, &[]))
    }

    pub fn back_channel_on(nfs: &Nfs4, mut connection: Connection, auth: Auth) -> Self {
        let (session, back_without_rdma) = (Raw(nfs.session.expect("a session")), 2u64 << 32);
        let bind = Raw(encode(&[&op::BIND_CONN_TO_SESSION, &session, &back_without_rdma]));
        let args = encode(&[&b"".as_slice(), &nfs.minor, &1u32, &bind]);
        let reply = connection.call(&Call::new(PROGRAM, COMPOUND, auth, args));
        assert_eq!(reply.expect("an accepted call").u32(), 0, "the connection was not bound");
        let (heard, callbacks) = channel();
        thread::spawn(move || serve(connection.0, &heard));
        Self(callbacks)
    }

    /// Waits for the next callback.
    #[track_caller]
    pub fn hear(&self) -> Callback {
        self.0.recv_timeout(PATIENCE).expect("a callback")
    }
}

fn serve(mut stream: impl Read + Write, heard: &Sender<Callback>) -> Option<()> {
    loop {
        let record = read_record(&mut stream).ok()?;
        let (reply, callback) = Reader::new(record).finish(answer);
        stream.write_all(&fragment(&reply, true)).ok()?;
        heard.send(callback).ok()?;
    }
}

fn answer(call: &mut Reader) -> (Vec<u8>, Callback) {
    let xid = call.u32();
    assert_eq!([(); 4].map(|()| call.u32()), [0, 2, CALLBACK_PROGRAM, 1]);
    let procedure = call.u32();
    let _credential_and_verifier = [(); 2].map(|()| (call.u32(), call.opaque()));
    let (mut reply, mut callback) = (encode(&[&xid, &1u32, &Raw([0; 16])]), Callback::Null);
    if procedure == 0 {
        return (reply, callback);
    }
    let (tag, minor, _ident, count) = (call.opaque(), call.u32(), call.u32(), call.u32());
    reply.extend(encode(&[&0u32, &tag.as_slice(), &count]));
    for position in 0..count {
        let opcode = call.u32();
        assert_eq!(opcode == CB_SEQUENCE, minor > 0 && position == 0);
        reply.extend(encode(&[&opcode, &0u32]));
        match opcode {
            CB_SEQUENCE => {
                let (session, sequence, slot) = (sixteen_bytes(call), call.u32(), call.u32());
                let (highest, _cache_this, referring_calls) = (call.u32(), call.bool(), call.u32());
                assert_eq!(referring_calls, 0);
                reply.extend(encode(&[&Raw(session), &sequence, &slot, &highest, &highest]));
            }
            CB_RECALL => {
                let (id, _will_truncate) = (StateId::decode(call), call.bool());
                callback = Callback::Recall(id, Handle(call.opaque()));
            }
            CB_NOTIFY_LOCK => {
                let (file, _client_id) = (Handle(call.opaque()), call.u64());
                callback = Callback::LockIsFree(call.string(), file);
            }
            _ => panic!("the unexpected callback {opcode}"),
        }
    }
    (reply, callback)
}
