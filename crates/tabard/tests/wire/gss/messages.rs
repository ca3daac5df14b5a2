//! Calls within a context: sound, replayed, altered and cut short.

use std::fs;
use std::sync::Arc;

use testkit::client::gss::{
    CONTEXT_PROBLEM, CREDENTIAL_PROBLEM, DATA, DESTROY, FLAVOR, Service, Session, credential,
};
use testkit::client::nfs3::{Error, Nfs3, PROGRAM, Stable};
use testkit::client::rpc::{Auth, Call, Client, Connection, Rejection, fragment};
use testkit::client::xdr::encode;
use testkit::{Kdc, isolated};

use super::{log_in, route, site};
use crate::site::{AS_USER, Shorthand, Site};

/// A client that chooses its own sequence numbers.
struct Sender {
    site: Site,
    session: Arc<Session>,
    connection: Connection,
}

impl Sender {
    fn new(kdc: &Kdc) -> Self {
        let site = site(kdc);
        Self { session: log_in(kdc, &site), connection: route(&site).connect(), site }
    }

    /// The header and the body of a call that writes `new` to the file.
    fn write(&self, sequence: u32, service: Service) -> [Vec<u8>; 2] {
        let file = self.site.client(0).walk(&self.site.root, "f").unwrap();
        let args = encode(&[&file, &0u64, &3u32, &Stable::Unstable, &"new".as_bytes()]);
        let call = Call::new(PROGRAM, 7, Auth::None, args);
        let header = self.session.header(&call, DATA, sequence, service);
        [header, self.session.body(&call.args, sequence, service)]
    }

    fn null(&self, step: u32, sequence: u32) -> Vec<u8> {
        let call = Call::new(PROGRAM, 0, Auth::None, Vec::new());
        self.session.header(&call, step, sequence, Service::None)
    }

    fn send(&mut self, message: &[u8]) -> Result<(), Rejection> {
        self.connection.send(&fragment(message, true));
        let Some((xid, reply)) = self.connection.receive() else {
            self.connection = route(&self.site).connect();
            return Err(Rejection::Closed);
        };
        assert_eq!(xid.to_be_bytes(), message[..4], "a reply to a call that was to be dropped");
        reply.map(drop)
    }

    /// A reply to it would be met in place of a later one.
    fn send_in_vain(&mut self, message: &[u8]) {
        self.connection.send(&fragment(message, true));
        self.send(&Call::new(PROGRAM, 0, Auth::None, Vec::new()).message()).unwrap();
    }

    /// Returns what the file holds, and puts `old` back.
    fn take_text(&self) -> String {
        self.site.tree.sh("cat f; printf old > f")
    }
}

#[test]
fn each_service_and_cipher_moves_whole_transfers_over_tcp_and_small_ones_over_udp() {
    isolated(|| {
        for cipher in Kdc::CIPHERS {
            let kdc = Kdc::start_with("127.0.0.1", cipher);
            let site = site(&kdc);
            let session = log_in(&kdc, &site);
            for service in Service::ALL {
                let nfs = site.client_with(session.auth(service));
                let file = nfs.touch(&site.root, &format!("{service:?}")).unwrap().handle;
                let data: Vec<u8> =
                    (0..=250).cycle().skip(service as usize).take(1 << 20).collect();
                nfs.write(&file, 0, &data, Stable::Unstable).unwrap();
                assert!(fs::read(site.tree.path(&format!("{service:?}"))).unwrap() == data);
                assert!(nfs.read(&file, 0, 1 << 20).unwrap().0 == data);
                let nfs = Nfs3::new(Client::over_udp(route(&site), session.auth(service)));
                for len in 1..=20 {
                    assert_eq!(nfs.read(&file, 0, len).unwrap().0, data[..len as usize]);
                }
            }
        }
    });
}

#[test]
fn a_replayed_call_is_dropped_on_any_connection() {
    isolated(|| {
        let kdc = Kdc::start();
        let mut sender = Sender::new(&kdc);
        for service in Service::ALL {
            let message = sender.write(service as u32, service).concat();
            sender.send(&message).unwrap();
            assert_eq!(sender.take_text(), "new");
            sender.send_in_vain(&message);
            sender.connection = route(&sender.site).connect();
            sender.send_in_vain(&message);
            sender.send_in_vain(&sender.write(service as u32, service).concat());
            assert_eq!(sender.take_text(), "old");
        }
    });
}

#[test]
fn calls_may_be_out_of_order_within_the_window_and_numbers_run_out() {
    isolated(|| {
        let kdc = Kdc::start();
        let mut sender = Sender::new(&kdc);
        let (top, window) = (100_000, sender.session.window);
        for sequence in [0, top, top - 1, top - window + 1] {
            sender.send(&sender.null(DATA, sequence)).unwrap();
        }
        let behind = sender.null(DATA, top - window);
        sender.connection.send(&fragment(&behind, true));
        assert!(sender.connection.receive().is_none());
        sender.connection = route(&sender.site).connect();
        assert_eq!(sender.send(&sender.null(DATA, 1 << 31)), Err(CONTEXT_PROBLEM));
        for sequence in [top - 2, (1 << 31) - 1] {
            sender.send(&sender.null(DATA, sequence)).unwrap();
        }
    });
}

#[test]
fn a_call_altered_or_cut_at_any_byte_changes_neither_the_file_nor_the_window() {
    isolated(|| {
        let kdc = Kdc::start();
        let mut sender = Sender::new(&kdc);
        for service in Service::ALL {
            let (low, high) = (service as u32 * 100_000, service as u32 * 100_000 + 50_000);
            let [header, body] = sender.write(high, service);
            let message = [&header[..], &body].concat();
            let protected = if service == Service::None { header.len() } else { message.len() };
            for index in 0..protected {
                let mut altered = message.clone();
                altered[index] ^= 0x10;
                for damaged in [&altered, &message[..index]] {
                    let refusal = sender.send(damaged).expect_err(&format!("{service:?} {index}"));
                    assert!(index < header.len() || refusal == Rejection::GarbageArgs);
                }
            }
            assert_eq!(sender.take_text(), "old");
            sender.send(&sender.null(DATA, low)).unwrap();
            sender.send(&message).unwrap();
            assert_eq!(sender.take_text(), "new");
        }
    });
}

#[test]
fn parts_of_different_calls_make_no_call() {
    isolated(|| {
        let kdc = Kdc::start();
        let mut sender = Sender::new(&kdc);
        let [plain, signed, sealed] = Service::ALL.map(|service| sender.write(1, service));
        let later = Service::ALL.map(|service| sender.write(2, service));
        let own = std::mem::replace(&mut sender.session, log_in(&kdc, &sender.site));
        let foreign = Service::ALL.map(|service| sender.write(1, service));
        for (index, [header, body]) in [(1, &signed), (2, &sealed)] {
            let (longer, other) =
                ([body, &[0; 4][..]].concat(), [&sealed[1], &signed[1]][index - 1]);
            for body in [&plain[1], other, &later[index][1], &foreign[index][1], &longer] {
                assert_eq!(sender.send(&[&header[..], body].concat()), Err(Rejection::GarbageArgs));
            }
        }
        // The service is signed with the header, so it cannot be lowered on the way.
        let mut lowered = [&sealed[0][..], &plain[1]].concat();
        assert_eq!(std::mem::replace(&mut lowered[47], 1), 3);
        assert_eq!(sender.send(&lowered), Err(CREDENTIAL_PROBLEM));
        let mut borrowed = foreign[0].concat();
        borrowed[52..52 + own.handle.len()].copy_from_slice(&own.handle);
        assert_eq!(sender.send(&borrowed), Err(CREDENTIAL_PROBLEM));
        assert_eq!(sender.take_text(), "old");
    });
}

#[test]
fn sealed_tokens_of_any_kind_and_length_are_refused() {
    isolated(|| {
        let kdc = Kdc::start();
        let mut sender = Sender::new(&kdc);
        let [header, body] = sender.write(1, Service::Privacy);
        let token = &body[4..];
        let mut tokens: Vec<_> = (0..token.len()).map(|len| token[..len].to_vec()).collect();
        // Other kinds of token, other flags, and extremes of filler and rotation.
        let kinds = [[1, 1], [2, 1], [1, 2], [4, 4], [4, 5], [0x60, 0x7f]].map(|kind| (0, kind));
        let fields = [(2, [4, 255]), (2, [7, 255]), (4, [255, 255]), (4, [0, 4]), (6, [255, 254])];
        for (at, bytes) in kinds.into_iter().chain(fields) {
            tokens.push([&token[..at], &bytes, &token[at + 2..]].concat());
        }
        for token in tokens {
            let message = [header.clone(), encode(&[&token.as_slice()])].concat();
            assert_eq!(sender.send(&message), Err(Rejection::GarbageArgs), "{token:02x?}");
        }
        assert_eq!(sender.take_text(), "old");
    });
}

#[test]
fn malformed_credentials_are_refused() {
    isolated(|| {
        let kdc = Kdc::start();
        let mut sender = Sender::new(&kdc);
        let handle = sender.session.handle.clone();
        for (auth, refusal) in [
            (credential(2, DATA, 1, 1, &handle), Rejection::BAD_CREDENTIAL),
            (credential(1, 4, 1, 1, &handle), Rejection::BAD_CREDENTIAL),
            (credential(1, DATA, 1, 0, &handle), Rejection::BAD_CREDENTIAL),
            (credential(1, DATA, 1, 4, &handle), Rejection::BAD_CREDENTIAL),
            (Auth::Raw { flavor: FLAVOR, body: Vec::new() }, Rejection::BAD_CREDENTIAL),
            (credential(1, DATA, 1, 1, &handle), Rejection::Auth(3)),
        ] {
            assert_eq!(sender.send(&Call::new(PROGRAM, 0, auth, vec![]).message()), Err(refusal));
        }
    });
}

#[test]
fn only_its_holder_destroys_a_context() {
    isolated(|| {
        let kdc = Kdc::start();
        let mut sender = Sender::new(&kdc);
        // libtirpc protects the empty arguments, and Linux leaves them out.
        for has_body in [true, false] {
            sender.session = log_in(&kdc, &sender.site);
            let call = Call::new(PROGRAM, 0, Auth::None, Vec::new());
            let mut destroy = sender.session.header(&call, DESTROY, 5, Service::Privacy);
            let mut forged = destroy.clone();
            *forged.last_mut().unwrap() ^= 1;
            assert_eq!(sender.send(&forged), Err(CREDENTIAL_PROBLEM));
            sender.send(&sender.null(DATA, 1)).unwrap();
            if has_body {
                destroy.extend(sender.session.body(&[], 5, Service::Privacy));
            }
            sender.send(&destroy).unwrap();
            assert_eq!(sender.send(&sender.null(DATA, 6)), Err(CREDENTIAL_PROBLEM));
        }
    });
}

#[test]
fn a_context_made_for_privacy_gets_no_further_with_a_weaker_service() {
    isolated(|| {
        let kdc = Kdc::start();
        let site = site(&kdc);
        let (session, file) = (log_in(&kdc, &site), site.client(0).walk(&site.root, "f").unwrap());
        site.reload(&format!("sec=krb5p,{AS_USER}"));
        let cat = |service| site.client_with(session.auth(service)).cat(&file);
        assert_eq!(cat(Service::Privacy).unwrap(), "old");
        for weaker in [Service::None, Service::Integrity] {
            assert!(matches!(cat(weaker), Err(Error::Rpc(Rejection::TOO_WEAK) | Error::Acces)));
        }
    });
}
