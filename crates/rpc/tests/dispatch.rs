//! The dispatcher and the client over real sockets. Calls and replies are spelt out word by word
//! from RFC 5531, so that the two cannot share a mistake.

#![allow(clippy::unwrap_used, reason = "the helpers of tests are tests too")]

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use rpc::client::{Client, Error, Procedure};
use rpc::xdr::{Decoder, Encoder};
use rpc::{Auth, AuthSys, Call, Dispatcher, Fault, Program, Refusal};
use testkit::certificates::Authority;
use testkit::client::rpc::{self as wire, Route};
use testkit::client::tls::{SERVER_NAME, Tls};
use testkit::client::xdr::Reader;

const PATIENCE: Duration = Duration::from_secs(60);
const PROGRAM: u32 = 77;

const WHOAMI: u32 = 1;
const FAIL: u32 = 2;
const COUNT: u32 = 3;
const COUNT_ONCE: u32 = 4;
/// Waits to be told to finish, and panics if it is not.
const SLOW_COUNT_ONCE: u32 = 5;

const NO_AUTH: &[u32] = &[0, 0, 0, 0];

struct Counter {
    count: AtomicU32,
    begun: Sender<Sender<()>>,
}

impl Program for Counter {
    fn number(&self) -> u32 {
        PROGRAM
    }

    fn versions(&self) -> RangeInclusive<u32> {
        2..=3
    }

    fn changes_state(&self, _: u32, procedure: u32) -> bool {
        procedure >= COUNT_ONCE
    }

    fn call(&self, call: &Call, args: &mut Decoder, out: &mut Encoder) -> Result<(), Fault> {
        match (call.procedure, call.auth) {
            (WHOAMI, Auth::None | Auth::Gss { .. }) => return Err(Fault::TooWeak),
            (WHOAMI, Auth::Sys(sys)) => {
                [sys.uid, sys.gid].iter().chain(sys.groups()).for_each(|&id| out.u32(id));
            }
            (FAIL, _) => {
                out.u32(99);
                args.u32()?;
                return Err(Fault::System);
            }
            (COUNT | COUNT_ONCE, _) => out.u32(self.count.fetch_add(1, Relaxed)),
            (SLOW_COUNT_ONCE, _) => {
                (call.will_block)();
                let (finish, finished) = channel();
                self.begun.send(finish).unwrap();
                finished.recv().unwrap();
                out.u32(self.count.fetch_add(1, Relaxed));
            }
            _ => return Err(Fault::NoSuchProcedure),
        }
        Ok(())
    }
}

struct Rig {
    begun: Receiver<Sender<()>>,
    address: SocketAddr,
    _server: net::Server,
}

struct Wire(TcpStream);

impl Rig {
    fn new() -> Self {
        Self::with_tls(None)
    }

    /// Two workers for the address: a duplicate that held one would stop everything.
    fn with_tls(tls: Option<Arc<net::Tls>>) -> Self {
        let (sender, begun) = channel();
        let program = Arc::new(Counter { count: AtomicU32::new(0), begun: sender });
        let listener = net::listen(([127, 0, 0, 1], 0).into()).unwrap();
        let address = listener.local_addr().unwrap();
        let limits = net::Limits { workers_per_address: 2, stall: PATIENCE, ..<_>::default() };
        let service = Arc::new(Dispatcher::new(vec![program]));
        Self {
            begun,
            address,
            _server: net::Server::start_with_tls(vec![(listener, service)], limits, tls).unwrap(),
        }
    }

    fn connect(&self) -> Wire {
        let stream = TcpStream::connect(self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_nodelay(true).unwrap();
        Wire(stream)
    }

    /// Starts a slow call, and a duplicate on another connection that is known to have been read.
    fn original_and_duplicate(&self) -> (Wire, Sender<()>, Wire) {
        let (mut original, mut duplicate) = (self.connect(), self.connect());
        original.send(&call(SLOW_COUNT_ONCE, NO_AUTH));
        let finish = self.begun.recv_timeout(PATIENCE).unwrap();
        duplicate.send(&call(SLOW_COUNT_ONCE, NO_AUTH));
        assert_eq!(duplicate.ask(&call(0, NO_AUTH)), accepted(&[0]));
        (original, finish, duplicate)
    }
}

impl Wire {
    fn send(&mut self, words: &[u32]) {
        let mark = u32::try_from(4 * words.len()).unwrap() | 1 << 31;
        let bytes = Vec::from_iter([mark].iter().chain(words).flat_map(|word| word.to_be_bytes()));
        self.0.write_all(&bytes).unwrap();
    }

    /// Empty if the connection has closed.
    fn receive(&mut self) -> Vec<u32> {
        let mut word = || {
            let mut bytes = [0; 4];
            self.0.read_exact(&mut bytes).map(|()| u32::from_be_bytes(bytes))
        };
        match word() {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Vec::new(),
            mark => (0..(mark.unwrap() ^ 1 << 31) / 4).map(|_| word().unwrap()).collect(),
        }
    }

    fn ask(&mut self, words: &[u32]) -> Vec<u32> {
        self.send(words);
        self.receive()
    }
}

fn call(procedure: u32, rest: &[u32]) -> Vec<u32> {
    [&[42, 0, 2, PROGRAM, 3, procedure], rest].concat()
}

fn sys(stamp: u32, uid: u32, groups: u32) -> Vec<u32> {
    let head = [1, 24 + 4 * groups, stamp, 4, u32::from_be_bytes(*b"host"), uid, 20, groups];
    head.into_iter().chain(0..groups).chain([0, 0]).collect()
}

fn accepted(rest: &[u32]) -> Vec<u32> {
    [&[42, 1, 0, 0, 0], rest].concat()
}

fn denied(rest: &[u32]) -> Vec<u32> {
    [&[42, 1, 1], rest].concat()
}

#[test]
fn each_call_gets_the_reply_that_the_rfc_prescribes() {
    let rig = Rig::new();
    let mut wire = rig.connect();
    for (call, reply) in [
        (call(0, NO_AUTH), accepted(&[0])),
        (call(0, &sys(0, 10, 16)), accepted(&[0])),
        (call(WHOAMI, &sys(0, 10, 2)), accepted(&[0, 10, 20, 0, 1])),
        (vec![42, 0, 3], denied(&[0, 2, 2])),
        (vec![42, 0, 2, 78, 3, 0, 0, 0, 0, 0], accepted(&[1])),
        (vec![42, 0, 2, PROGRAM, 4, 0, 0, 0, 0, 0], accepted(&[2, 2, 3])),
        (call(9, NO_AUTH), accepted(&[3])),
        (call(FAIL, NO_AUTH), accepted(&[4])),
        (call(FAIL, &[0, 0, 0, 0, 1]), accepted(&[5])),
        (call(WHOAMI, &sys(0, 10, 17)), denied(&[1, 1])),
        (call(WHOAMI, &[1, 4, 0, 0, 0]), denied(&[1, 1])),
        (call(0, &[&[0, 404], &[0; 103][..]].concat()), denied(&[1, 1])),
        (call(0, &[6, 0, 0, 0]), denied(&[1, 1])),
        (call(0, &[0, 0, 6, 0]), denied(&[1, 3])),
        (call(WHOAMI, NO_AUTH), denied(&[1, 5])),
    ] {
        assert_eq!(wire.ask(&call), reply, "{call:?}");
    }
}

#[test]
fn what_is_not_a_call_closes_the_connection() {
    let rig = Rig::new();
    for record in [&[][..], &[42, 0], &[42, 0, 2, PROGRAM, 3], &accepted(&[0])] {
        assert_eq!(rig.connect().ask(record), [0_u32; 0]);
    }
}

#[test]
fn a_retransmission_on_a_new_connection_is_not_run_again() {
    let rig = Rig::new();
    let ask = |procedure, auth: &[u32]| rig.connect().ask(&call(procedure, auth));
    assert_eq!(ask(COUNT_ONCE, &sys(1, 10, 0)), accepted(&[0, 0]));
    assert_eq!(ask(COUNT_ONCE, &sys(2, 10, 0)), accepted(&[0, 0]));
    assert_eq!(ask(COUNT_ONCE, &sys(1, 11, 0)), accepted(&[0, 1]));
    assert_eq!([ask(COUNT, NO_AUTH), ask(COUNT, NO_AUTH)], [accepted(&[0, 2]), accepted(&[0, 3])]);
}

#[test]
fn a_duplicate_of_a_running_call_gets_its_reply() {
    let rig = Rig::new();
    let (original, finish, mut duplicate) = rig.original_and_duplicate();
    drop(original);
    finish.send(()).unwrap();
    assert_eq!(duplicate.receive(), accepted(&[0, 0]));
    assert_eq!(duplicate.ask(&call(COUNT, NO_AUTH)), accepted(&[0, 1]));
}

#[test]
fn a_call_that_panics_leaves_nobody_waiting_and_can_be_tried_again() {
    let rig = Rig::new();
    let (mut original, finish, mut duplicate) = rig.original_and_duplicate();
    drop(finish);
    assert_eq!((original.receive(), duplicate.receive()), (vec![], accepted(&[5])));
    duplicate.send(&call(SLOW_COUNT_ONCE, NO_AUTH));
    rig.begun.recv_timeout(PATIENCE).unwrap().send(()).unwrap();
    assert_eq!(duplicate.receive(), accepted(&[0, 0]));
}

#[test]
fn the_client_reports_results_refusals_and_silence() {
    let rig = Rig::new();
    let procedure = |number| Procedure { program: PROGRAM, version: 2, number };
    let mut client = Client::tcp(rig.address, PATIENCE).unwrap();
    let auth = Auth::Sys(AuthSys::new(5, 6, &[7]).unwrap());
    let ids = client.call(
        procedure(WHOAMI),
        &auth,
        |_| (),
        |ids| Ok([ids.u32()?, ids.u32()?, ids.u32()?]),
    );
    assert_eq!(ids.unwrap(), [5, 6, 7]);
    let refusal = Refusal::ProgramVersion { low: 2, high: 3 };
    assert!(matches!(client.ping(PROGRAM, 9), Err(Error::Refused(got)) if got == refusal));

    let mute = net::listen(([127, 0, 0, 1], 0).into()).unwrap();
    let mut client = Client::tcp(mute.local_addr().unwrap(), Duration::from_millis(200)).unwrap();
    assert!(
        matches!(client.ping(1, 1), Err(Error::Io(error)) if error.kind() == ErrorKind::TimedOut)
    );
}

#[test]
fn a_cached_reply_stays_with_its_transport_and_certified_names() {
    let (authority, folder) = (Authority::new("root"), tempfile::tempdir().unwrap());
    let (cert, key) = authority.issue(&[SERVER_NAME]).write(folder.path(), "server");
    let tls = net::Tls::load(&cert, &key, Some(&authority.write(folder.path(), "ca"))).unwrap();
    let rig = Rig::with_tls(Some(tls));
    let route = Route { reserved: false, ..Route::to(rig.address) };
    let certified = |names| route.connect_tls(&Tls::new(&authority, Some(&authority.issue(names))));
    let connect = || {
        let anonymous = route.connect_tls(&Tls::new(&authority, None));
        [route.connect(), anonymous, certified(&["ab"]), certified(&["a", "b"]), certified(&["a"])]
    };
    let program = wire::Program { number: PROGRAM, version: 3 };
    for (is_plain_first, expected) in [(true, [0, 1, 2, 3, 4]), (false, [5, 6, 7, 8, 9])] {
        let call = wire::Call::new(program, COUNT_ONCE, wire::Auth::None, Vec::new());
        for round in ["original", "retransmission"] {
            let mut connections = connect();
            if !is_plain_first {
                connections.reverse();
            }
            let counts = connections.map(|mut one| one.call(&call).unwrap().finish(Reader::u32));
            assert_eq!(counts, expected, "{round}");
        }
    }
}
