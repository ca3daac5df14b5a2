//! From the clear to TLS, and handshakes that go wrong.

use std::io::Read;
use std::time::Duration;

use net::{Limits, SendError, Transport};
use testkit::client::tls::Tls;

use super::Secure;
use crate::rig::{Client, LAST, MIB, Rig, fragment, timeless};

fn client_hello(secure: &Secure) -> Vec<u8> {
    let mut hello = Vec::new();
    Tls::new(&secure.authority, None).session().write_tls(&mut hello).unwrap();
    hello
}

#[test]
fn a_handle_keeps_the_standing_of_the_call_that_it_came_with() {
    let secure = Secure::new();
    let mut client = secure.rig.client(1);
    client.send(&[b"block"]);
    let early = secure.rig.held().connection;
    assert!(early.can_start_tls());
    assert_eq!(client.receive(), b"block");
    client.echo(b"starttls");
    assert_eq!(early.send(b"in the clear"), Err(SendError::Closed));

    let mut peer = Client(testkit::client::tls::Wire::plain(client.0));
    peer.0.shake_hands(&Tls::new(&secure.authority, None)).unwrap();
    assert_eq!(peer.session().alpn_protocol(), Some(&b"sunrpc"[..]));
    peer.send(&[b"block"]);
    let late = secure.rig.held().connection;
    assert_eq!(peer.receive(), b"block");
    assert_eq!((early.transport(), late.transport()), (&Transport::Plain, &Transport::Tls));
    assert!(early == late && !late.can_start_tls());
    assert_eq!(peer.session().tls13_tickets_received(), 0);

    early.send(b"callback").unwrap();
    assert_eq!(peer.receive(), b"callback");
    peer.send(&[b"starttls"]);
    peer.assert_closed();
}

#[test]
fn a_server_without_a_certificate_offers_nothing() {
    let rig = Rig::new(timeless());
    let mut client = rig.client(1);
    client.send(&[b"block"]);
    assert!(!rig.held().connection.can_start_tls());
    assert_eq!(client.receive(), b"block");
    client.send(&[b"starttls"]);
    client.assert_closed();
}

#[test]
fn clear_text_behind_the_probe_is_never_run() {
    let secure = Secure::new();
    let call = fragment(b"smuggled", LAST);
    for smuggled in [&call[..], &call[..6], &call[..1]] {
        let mut client = secure.rig.client(1);
        client.write(&[&fragment(b"starttls", LAST), smuggled].concat());
        client.assert_closed();
    }
    let mut before_the_handshake = secure.invited();
    before_the_handshake.send_raw(&call);
    before_the_handshake.assert_closed();
    let mut after_it = secure.connect(None);
    after_it.send_raw(&call);
    after_it.assert_closed();
    assert_eq!(secure.rig.stats().calls, 5, "only the probes");
}

#[test]
fn a_probe_is_refused_while_another_call_runs() {
    let secure = Secure::new();
    let mut client = secure.rig.client(1);
    client.send(&[b"block"]);
    let held = secure.rig.held();
    client.send(&[b"starttls"]);
    client.assert_closed();
    assert_eq!(held.connection.transport(), &Transport::Plain);
}

#[test]
fn a_handshake_may_come_byte_by_byte_or_with_the_first_calls() {
    let secure = Secure::new();
    let own = secure.authority.issue(&["laptop"]);
    for piece in [1, MIB] {
        let mut peer = secure.invited();
        peer.0.session = Some(Tls::new(&secure.authority, Some(&own)).session());
        peer.seal(&[]).chunks(piece).for_each(|bytes| peer.send_raw(bytes));
        let session = peer.0.session.as_mut().unwrap();
        while session.is_handshaking() {
            assert_ne!(session.read_tls(&mut peer.0.socket).unwrap(), 0);
            session.process_new_packets().unwrap();
        }
        peer.seal(&[b"one", b"two"]).chunks(piece).for_each(|bytes| peer.send_raw(bytes));
        assert_eq!([peer.receive(), peer.receive()], [b"one", b"two"]);
    }
}

#[test]
fn alpn_may_be_left_out_but_not_be_another() {
    let secure = Secure::new();
    let mut tls = Tls::new(&secure.authority, None);
    tls.0.alpn_protocols.clear();
    secure.connect_as(&tls).echo(b"as from tlshd");
    tls.0.alpn_protocols = vec![b"h2".into()];
    let error = secure.invited().0.shake_hands(&tls).unwrap_err();
    assert!(error.to_string().contains("NoApplicationProtocol"), "{error}");
}

#[test]
fn no_damage_to_a_hello_harms_the_server() {
    let secure = Secure::new();
    let hello = client_hello(&secure);
    for at in 0..hello.len() {
        let (mut peer, mut damaged) = (secure.invited(), hello.clone());
        damaged[at] ^= 0x81;
        peer.send_raw(&damaged);
        peer.0.socket.shutdown(std::net::Shutdown::Write).ok();
        let end = peer.0.read_to_end(&mut Vec::new()).map_err(|error| error.kind());
        assert!(matches!(end, Ok(_) | Err(std::io::ErrorKind::ConnectionReset)), "{end:?}");
    }
    secure.rig.until(|stats| (stats.connections, stats.buffered_bytes) == (0, 0));
    secure.connect(None).echo(b"unharmed");
}

#[test]
fn a_handshake_is_bounded_in_size() {
    let secure = Secure::new();
    // A hello of 65,000 bytes, which rustls would await, in records of one byte each.
    let hello = [1, 0, 0xfd, 0xe8].into_iter().chain([0; 11_000]);
    let records = Vec::from_iter(hello.flat_map(|byte| [22, 3, 1, 0, 1, byte]).take(64 << 10));
    let (all_but_one, last) = records.split_at(records.len() - 1);
    let mut client = secure.rig.client(1);
    client.echo(b"starttls");
    client.write(all_but_one);
    secure.rig.settle();
    client.assert_unanswered();
    // With this it has sent all that it may, and still needs more.
    client.write(last);
    client.assert_closed();
}

#[test]
fn a_handshake_is_bounded_in_time_but_an_idle_session_is_not() {
    let secure = Secure::with(Limits { handshake_deadline: Duration::from_secs(1), ..timeless() });
    let mut idle = secure.connect(None);
    let (mut silent, mut halfway) = (secure.invited(), secure.invited());
    halfway.send_raw(&client_hello(&secure)[..50]);
    let mut handed_over = secure.rig.client(1);
    handed_over.echo(b"block, starttls");
    silent.assert_closed();
    halfway.assert_closed();
    handed_over.assert_closed();
    idle.echo(b"still here");
    secure.rig.until(|stats| (stats.connections, stats.buffered_bytes) == (1, 0));
}

#[test]
fn the_handshakes_of_one_address_are_bounded_in_number() {
    const BUDGET: usize = 5 * MIB;
    let secure = Secure::with(Limits { buffered_bytes_per_address: BUDGET, ..timeless() });
    let mut clients: Vec<_> = (0..BUDGET / (16 << 10)).map(|_| secure.rig.client(2)).collect();
    clients.iter_mut().for_each(|client| client.send(&[b"starttls"]));
    secure.rig.until(|stats| stats.buffered_bytes > 2 * MIB);
    secure.rig.settle();
    assert!(secure.rig.stats().buffered_bytes <= BUDGET);
    // Workers race, so those that must wait need not be the last.
    assert!(clients.iter_mut().any(|client| client.is_unanswered()));
    secure.connect(None).echo(b"another address");
}
