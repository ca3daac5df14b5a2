//! What a program sees of RPCSEC_GSS, and the crate's own initiator, with a real KDC. Needs root.

#![cfg(test)]

use std::io::{Read, Write};
use std::net::TcpStream;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Barrier};

use rpc::client::{Error, Procedure};
use rpc::gss::{Initiator, Login};
use rpc::xdr::{Decoder, Encoder};
use rpc::{Auth, Call, Dispatcher, Fault, Gss, Program, Protection};
use testkit::client::gss::{Service, Session};
use testkit::client::rpc::{self as wire, Rejection, Route, fragment};
use testkit::client::xdr::{Reader, encode};
use testkit::{Kdc, isolated};

const PROGRAM: wire::Program = wire::Program { number: 77, version: 1 };
/// Returns the caller and its argument.
const ECHO: u32 = 1;
const COUNT: u32 = 2;
/// Meets the test twice before it counts.
const SLOW_COUNT: u32 = 3;

struct Probe {
    count: AtomicU32,
    meeting: Barrier,
}

impl Program for Probe {
    fn number(&self) -> u32 {
        PROGRAM.number
    }

    fn versions(&self) -> RangeInclusive<u32> {
        1..=1
    }

    fn changes_state(&self, _: u32, procedure: u32) -> bool {
        procedure != ECHO
    }

    fn call(&self, call: &Call, args: &mut Decoder, out: &mut Encoder) -> Result<(), Fault> {
        let Auth::Gss { principal, protection } = call.auth else { return Err(Fault::TooWeak) };
        match call.procedure {
            ECHO => {
                out.opaque(format!("{principal} {protection:?}").as_bytes());
                out.opaque(args.opaque(1 << 20)?);
            }
            COUNT => out.u32(self.count.fetch_add(1, Relaxed)),
            SLOW_COUNT => {
                (call.will_block)();
                self.meeting.wait();
                self.meeting.wait();
                out.u32(self.count.fetch_add(1, Relaxed));
            }
            _ => return Err(Fault::NoSuchProcedure),
        }
        Ok(())
    }
}

struct Rig {
    kdc: Kdc,
    probe: Arc<Probe>,
    route: Route,
    _server: net::Server,
}

impl Rig {
    fn new(cipher: &str) -> Self {
        let (kdc, gss) = (Kdc::start_with("127.0.0.1", cipher), Arc::new(Gss::default()));
        gss.open(&kdc.keytab(), Some(&kdc.keytab().with_extension("replays"))).unwrap();
        let probe = Arc::new(Probe { count: 0.into(), meeting: Barrier::new(2) });
        let listener = net::listen(([127, 0, 0, 1], 0).into()).unwrap();
        let route = Route::to(listener.local_addr().unwrap());
        let service = Arc::new(Dispatcher::new(vec![probe.clone()]).with_gss(gss));
        let limits = net::Limits { stall: testkit::PATIENCE, ..net::Limits::default() };
        let server = net::Server::start(vec![(listener, service)], limits).unwrap();
        Self { kdc, probe, route, _server: server }
    }

    fn log_in(&self, name: &str) -> Arc<Session> {
        Session::try_new(self.route, PROGRAM, &self.kdc.kinit(name)).unwrap()
    }
}

#[test]
fn a_program_learns_the_principal_and_data_of_any_length_survives_each_cipher() {
    isolated(|| {
        for cipher in Kdc::CIPHERS {
            let rig = Rig::new(cipher);
            let (session, mut connection) = (rig.log_in("alice/admin"), rig.route.connect());
            assert!(rig.kdc.log().contains(&format!("ses={cipher}")));
            for service in Service::ALL {
                for len in [0, 1, 5, 12, 16, 4097, 1 << 20] {
                    let data: Vec<_> = (0..=250).cycle().take(len).collect();
                    let args = encode(&[&data.as_slice()]);
                    let call = wire::Call::new(PROGRAM, ECHO, session.auth(service), args);
                    let echo = connection.call(&call).unwrap().finish(|r| (r.string(), r.opaque()));
                    assert!(echo == (format!("alice/admin@TEST {service:?}"), data));
                }
                let mut ask = |procedure| {
                    let call = wire::Call::new(PROGRAM, procedure, session.auth(service), vec![]);
                    connection.call(&call).map(|results| results.remaining())
                };
                assert_eq!(ask(0), Ok(0));
                assert_eq!(ask(ECHO), Err(Rejection::GarbageArgs));
                assert_eq!(ask(9), Err(Rejection::ProcedureUnavailable));
            }
        }
    });
}

#[test]
fn damage_to_the_record_of_logins_keeps_nobody_out() {
    isolated(|| {
        let rig = Rig::new(Kdc::AES_SHA1);
        let replays = rig.kdc.keytab().with_extension("replays");
        rig.log_in("alice");
        let whole = std::fs::read(&replays).unwrap();
        for damaged in [&[][..], &whole[..whole.len() / 2], &vec![0xff; whole.len()]] {
            std::fs::write(&replays, damaged).unwrap();
            rig.log_in("alice");
        }
        std::fs::remove_file(&replays).unwrap();
        rig.log_in("alice");
    });
}

#[test]
fn a_retransmission_is_answered_anew_in_any_context_of_its_principal_and_service() {
    isolated(|| {
        let rig = Rig::new(Kdc::AES_SHA1);
        let [alice, renewed, bob] = ["alice", "alice", "bob"].map(|name| rig.log_in(name));
        let call = wire::Call::new(PROGRAM, COUNT, wire::Auth::None, Vec::new());
        let count = |session: &Arc<Session>, service| {
            let call = wire::Call { auth: session.auth(service), ..call.clone() };
            rig.route.connect().call(&call).unwrap().finish(Reader::u32)
        };
        for (first, service) in [0, 2, 4].into_iter().zip(Service::ALL.into_iter().rev()) {
            let counts = [&alice, &alice, &renewed, &bob].map(|session| count(session, service));
            assert_eq!(counts, [first, first, first, first + 1]);
        }
    });
}

#[test]
fn a_duplicate_of_a_running_call_gets_the_reply_under_its_own_context() {
    isolated(|| {
        let rig = Rig::new(Kdc::AES_SHA1);
        let [first, second] = ["alice"; 2].map(|name| rig.log_in(name).auth(Service::Privacy));
        let original = wire::Call::new(PROGRAM, SLOW_COUNT, first, Vec::new());
        let duplicate = wire::Call { auth: second, ..original.clone() };
        let (mut one, mut other) = (rig.route.connect(), rig.route.connect());
        one.send(&original.record());
        rig.probe.meeting.wait();
        other.send(&duplicate.record());
        other.call(&wire::Call::new(PROGRAM, 0, wire::Auth::None, Vec::new())).unwrap();
        rig.probe.meeting.wait();
        for (mut connection, call) in [(one, original), (other, duplicate)] {
            assert_eq!(call.open(connection.receive().unwrap().1.unwrap()).finish(Reader::u32), 0);
        }
    });
}

#[test]
fn a_call_behind_the_window_closes_its_connection_and_a_replay_does_not() {
    isolated(|| {
        let rig = Rig::new(Kdc::AES_SHA1);
        let (session, mut connection) = (rig.log_in("alice"), rig.route.connect());
        let mut is_answered = |sequences: &[u32]| {
            for &sequence in sequences {
                let call = wire::Call::new(PROGRAM, 0, wire::Auth::None, Vec::new());
                let message = session.header(&call, 0, sequence, Service::None);
                connection.send(&fragment(&message, true));
            }
            connection.receive().is_some()
        };
        assert!(is_answered(&[session.window + 1]));
        assert!(is_answered(&[session.window + 1, 2]));
        assert!(!is_answered(&[1]));
    });
}

#[test]
fn the_initiator_calls_from_many_threads_and_refuses_altered_replies() {
    isolated(|| {
        let rig = Rig::new(Kdc::AES_SHA1);
        let exchange = |call: &[u8]| {
            let (mut stream, mut mark) = (TcpStream::connect(rig.route.server)?, [0; 4]);
            stream.write_all(&fragment(call, true))?;
            stream.read_exact(&mut mark)?;
            let mut reply = vec![0; (u32::from_be_bytes(mark) << 1 >> 1) as usize];
            stream.read_exact(&mut reply)?;
            Ok::<_, Error>(reply)
        };
        let echo = Procedure { program: PROGRAM.number, version: 1, number: ECHO };
        let (cache, keytab) = (rig.kdc.kinit("alice"), rig.kdc.add_service("host/node"));
        for (login, protection, caller) in [
            (Login::Cache(&cache), Protection::None, "alice@TEST None"),
            (Login::Cache(&cache), Protection::Integrity, "alice@TEST Integrity"),
            (Login::Keytab(&keytab), Protection::Privacy, "host/node@TEST Privacy"),
        ] {
            let client = Initiator::create(login, Kdc::HOST, protection, (echo, 1), exchange);
            let client = client.unwrap();
            let work = |byte: u8| {
                let (mut call, scratch, data) = (Vec::new(), &mut Vec::new(), vec![byte; 200_000]);
                let out = &mut Encoder::new(&mut call);
                let sent = client.protect(echo, byte.into(), out, |out| out.opaque(&data)).unwrap();
                let mut reply = exchange(&call).unwrap();
                let results = client.check(sent, &reply, scratch).unwrap();
                assert!(results == encode(&[&caller.as_bytes(), &data.as_slice()]));
                for message in [&call, &reply] {
                    let is_readable = message.windows(64).any(|part| part == &data[..64]);
                    assert_eq!(is_readable, protection != Protection::Privacy);
                }
                // The verifier, or else the data.
                reply[if protection == Protection::None { 40 } else { 1000 }] ^= 1;
                assert!(client.check(sent, &reply, scratch).is_err());
            };
            std::thread::scope(|scope| {
                (1..=8).for_each(|byte| drop(scope.spawn(move || work(byte))))
            });
        }
    });
}
