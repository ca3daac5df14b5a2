//! RPCSEC_GSS (RFC 2203). MIT's library makes and checks every token, as it does not in the server.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use sys::gss::{Context, Initiation, Login};

use super::nfs3;
use super::rpc::{Auth, Call, Program, Rejection, Route};
use super::xdr::{Raw, Reader, encode};
use crate::Kdc;

pub const FLAVOR: u32 = 6;

// `rpc_gss_proc_t`
pub const DATA: u32 = 0;
pub const INIT: u32 = 1;
pub const CONTINUE_INIT: u32 = 2;
pub const DESTROY: u32 = 3;

pub const CREDENTIAL_PROBLEM: Rejection = Rejection::Auth(13);
pub const CONTEXT_PROBLEM: Rejection = Rejection::Auth(14);

/// krb5, krb5i and krb5p.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    None = 1,
    Integrity = 2,
    Privacy = 3,
}

impl Service {
    pub const ALL: [Self; 3] = [Self::None, Self::Integrity, Self::Privacy];
}

/// Why a server made no context.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoContext {
    Rejected(Rejection),
    Failed { major: u32, minor: u32 },
}

/// A context, which serves every program, version and connection of its server.
pub struct Session {
    pub handle: Vec<u8>,
    pub window: u32,
    pub keys: Context,
    next_sequence: AtomicU32,
    /// The latest sequence number of each xid.
    sent: Mutex<HashMap<u32, u32>>,
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "context {:02x?}", self.handle)
    }
}

/// The first token for a service such as `nfs@server`, and what awaits the answer.
pub fn first_token(cache: &Path, service: &str) -> (Initiation, Vec<u8>) {
    Initiation::start(Login::Cache(cache), service).expect("a ticket for the service")
}

pub fn credential(version: u32, step: u32, sequence: u32, service: u32, handle: &[u8]) -> Auth {
    Auth::Raw { flavor: FLAVOR, body: encode(&[&version, &step, &sequence, &service, &handle]) }
}

/// Offers a token, and returns the reply if it is of a whole context.
pub fn offer(route: Route, program: Program, token: &[u8]) -> Result<Reader, NoContext> {
    let call = Call::new(program, 0, credential(1, INIT, 0, 1, &[]), encode(&[&token]));
    let reply = route.connect().call(&call).map_err(NoContext::Rejected)?;
    let mut ahead = reply.clone();
    match (ahead.opaque(), ahead.u32(), ahead.u32()) {
        (_, 0, _) => Ok(reply),
        (handle, major, minor) => {
            assert_eq!(handle, [0_u8; 0], "a handle with a failure");
            Err(NoContext::Failed { major, minor })
        }
    }
}

impl Session {
    /// With the ticket in a cache that [`Kdc::kinit`] returned, by way of NFSv3.
    #[track_caller]
    pub fn new(route: Route, cache: &Path) -> Arc<Self> {
        Self::try_new(route, nfs3::PROGRAM, cache).expect("a context")
    }

    pub fn try_new(route: Route, program: Program, cache: &Path) -> Result<Arc<Self>, NoContext> {
        let (initiation, token) = first_token(cache, &format!("nfs@{}", Kdc::HOST));
        Ok(Self::finish(initiation, offer(route, program, &token)?))
    }

    /// From the results of [`first_token`] and [`offer`].
    pub fn finish(initiation: Initiation, reply: Reader) -> Arc<Self> {
        let verifier = verifier(&reply);
        let (handle, _major, _minor, window, token) =
            reply.finish(|r| (r.opaque(), r.u32(), r.u32(), r.u32(), r.opaque()));
        let keys = initiation.finish(&token).expect("a server that proves who it is");
        keys.verify(&window.to_be_bytes(), &verifier).expect("a signed window");
        Arc::new(Self { handle, window, keys, next_sequence: 1.into(), sent: Mutex::default() })
    }

    /// Credentials for a `Client` or a `Call`. Each sending has a new sequence number.
    pub fn auth(self: &Arc<Self>, service: Service) -> Auth {
        Auth::Gss(Arc::clone(self), service)
    }

    pub(super) fn message(&self, call: &Call, service: Service) -> Vec<u8> {
        let sequence = self.next_sequence.fetch_add(1, Relaxed);
        [self.header(call, DATA, sequence, service), self.body(&call.args, sequence, service)]
            .concat()
    }

    /// A call as far as the end of its verifier. The call's own credentials are ignored.
    pub fn header(&self, call: &Call, step: u32, sequence: u32, service: Service) -> Vec<u8> {
        self.sent.lock().expect("no panic").insert(call.xid, sequence);
        let Call { xid, rpc_version, program: Program { number, version }, procedure, .. } = call;
        let credential = credential(1, step, sequence, service as u32, &self.handle);
        let signed = encode(&[xid, &0u32, rpc_version, number, version, procedure, &credential]);
        encode(&[&Raw(&signed), &FLAVOR, &self.mic(&signed).as_slice()])
    }

    pub fn body(&self, args: &[u8], sequence: u32, service: Service) -> Vec<u8> {
        let data = encode(&[&sequence, &Raw(args)]);
        match service {
            Service::None => args.to_vec(),
            Service::Integrity => encode(&[&data.as_slice(), &self.mic(&data).as_slice()]),
            Service::Privacy => {
                encode(&[&self.keys.wrap(&data, true).expect("a usable context").as_slice()])
            }
        }
    }

    /// Checks a reply against the latest call with its xid, and returns the results.
    pub fn open(&self, reply: Reader, service: Service) -> Reader {
        let sequence = self.sent.lock().expect("no panic")[&reply.rewound().u32()];
        self.keys.verify(&sequence.to_be_bytes(), &verifier(&reply)).expect("a signed reply");
        let mut data = Reader::new(match service {
            Service::None => return reply,
            Service::Integrity => {
                let (data, mic) = reply.finish(|reply| (reply.opaque(), reply.opaque()));
                self.keys.verify(&data, &mic).expect("signed results");
                data
            }
            Service::Privacy => {
                self.keys.unseal(&reply.finish(Reader::opaque)).expect("sealed results")
            }
        });
        assert_eq!(data.u32(), sequence, "the results of another call");
        data
    }

    fn mic(&self, message: &[u8]) -> Vec<u8> {
        self.keys.mic(message).expect("a usable context")
    }
}

fn verifier(reply: &Reader) -> Vec<u8> {
    let mut header = reply.rewound();
    let (_xid, _is_reply, _accepted) = (header.u32(), header.u32(), header.u32());
    assert_eq!(header.u32(), FLAVOR, "a verifier of another flavour");
    header.opaque()
}
