//! Records of a session, however they are cut.

use std::io::Read;
use std::net::Shutdown;
use std::thread;

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use net::{Limits, MAX_RECORD};
use testkit::client::tls::Tls;
use testkit::client::tls::rustls::crypto::CryptoProvider;
use testkit::client::tls::rustls::crypto::aws_lc_rs::default_provider;
use testkit::client::tls::rustls::crypto::cipher::{self, make_tls13_aad};
use testkit::client::tls::rustls::pki_types::{CertificateDer, pem::PemObject};
use testkit::client::tls::rustls::{ClientConfig, ConnectionTrafficSecrets, RootCertStore};

use super::{Peer, Secure};
use crate::rig::{Client, LAST, fragment, pattern, timeless};

#[test]
fn every_cipher_carries_records_of_every_size() {
    let secure = Secure::new();
    for suite in
        default_provider().cipher_suites.into_iter().filter(|suite| suite.tls13().is_some())
    {
        let mut roots = RootCertStore::empty();
        roots
            .add(CertificateDer::from_pem_slice(secure.authority.certificate.as_bytes()).unwrap())
            .unwrap();
        let provider = CryptoProvider { cipher_suites: vec![suite], ..default_provider() };
        let config = ClientConfig::builder_with_provider(provider.into());
        let config = config.with_safe_default_protocol_versions().unwrap();
        let mut peer =
            secure.connect_as(&Tls(config.with_root_certificates(roots).with_no_client_auth()));
        for len in [0, 1, 16_379, 16_380, 16_381, 131_067, 131_068, 131_069, MAX_RECORD] {
            peer.echo(&pattern(len));
        }
    }
}

#[test]
fn pipelined_calls_survive_any_cutting() {
    let secure = Secure::new();
    let sizes = [5, 131_000, 70, MAX_RECORD, 16_380, 300_000, 1, 131_068, MAX_RECORD, 9];
    let calls = sizes.map(pattern);
    for (record_size, piece) in [(None, 1 << 22), (None, 4099), (Some(1000), 70_001)] {
        let mut tls = Tls::new(&secure.authority, None);
        tls.0.max_fragment_size = record_size;
        let mut peer = secure.connect_as(&tls);
        let sealed = peer.seal(&calls.each_ref().map(Vec::as_slice));
        let mut sender = Client(super::Wire::plain(peer.0.socket.try_clone().unwrap()));
        thread::scope(|scope| {
            scope.spawn(|| sealed.chunks(piece).for_each(|bytes| sender.send_raw(bytes)));
            calls.iter().for_each(|call| assert!(peer.receive() == *call));
        });
        secure.rig.until(|stats| stats.buffered_bytes == 0);
    }
}

#[test]
fn part_of_a_record_is_accounted_for() {
    let secure = Secure::new();
    let mut peer = secure.connect(None);
    let sealed = peer.seal(&[&pattern(9000)]);
    peer.send_raw(&sealed[..5000]);
    secure.rig.until(|stats| stats.buffered_bytes == 5000);
    peer.send_raw(&sealed[5000..]);
    assert!(peer.receive() == pattern(9000));
}

#[test]
fn a_client_may_renew_the_keys() {
    let secure = Secure::new();
    let mut peer = secure.connect(None);
    for _ in 0..3 {
        peer.session().refresh_traffic_keys().unwrap();
        peer.echo(&pattern(40_000));
    }
}

/// Sends, in one piece, so many copies of a record and then a call, for each of `runs`. Returns
/// whether the server answers. rustls would not make such records.
fn is_answered_after(secure: &Secure, content_and_kind: &[u8], runs: &[usize]) -> bool {
    let mut tls = Tls::new(&secure.authority, None);
    tls.0.enable_secret_extraction = true;
    let mut peer = secure.connect_as(&tls);
    peer.echo(b"call");
    let (first, secrets) = peer.0.session.take().unwrap().dangerous_extract_secrets().unwrap().tx;
    let ConnectionTrafficSecrets::Aes256Gcm { key, iv } = secrets else { panic!("the cipher") };
    let key = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, key.as_ref()).unwrap());
    let (call, mut sealed) = ([fragment(b"call", LAST), vec![23]].concat(), Vec::new());
    let records = runs.iter().flat_map(|&run| [vec![content_and_kind; run], vec![&call]].concat());
    for (sequence, record) in (first..).zip(records) {
        let (header, mut record) = (make_tls13_aad(record.len() + 16), record.to_vec());
        let nonce = Nonce::assume_unique_for_key(cipher::Nonce::new(&iv, sequence).0);
        key.seal_in_place_append_tag(nonce, Aad::from(header), &mut record).unwrap();
        sealed.extend(header.into_iter().chain(record));
    }
    let before = secure.rig.stats().calls;
    peer.send_raw(&sealed);
    peer.0.socket.shutdown(Shutdown::Write).ok();
    peer.0.socket.read_to_end(&mut Vec::new()).ok();
    secure.rig.stats().calls > before
}

#[test]
fn records_without_data_are_limited_in_a_row_and_in_a_read() {
    let (secure, empty, user_canceled) = (Secure::new(), [23], [1, 90, 21]);
    for record in [&empty[..], &user_canceled] {
        assert!(is_answered_after(&secure, record, &[32, 32]));
        assert!(!is_answered_after(&secure, record, &[33]));
        assert!(!is_answered_after(&secure, record, &[32, 32, 1]));
    }
}

#[test]
fn key_updates_are_limited_only_while_no_data_comes() {
    let secure = Secure::new();
    let mut peer = secure.connect(None);
    let update_and_call = |peer: &mut Peer, updates| {
        (0..updates).for_each(|_| peer.session().refresh_traffic_keys().unwrap());
        let sealed = peer.seal(&[b"call"]);
        peer.send_raw(&sealed);
    };
    for _ in 0..3 {
        update_and_call(&mut peer, 32);
        assert_eq!(peer.receive(), b"call");
    }
    update_and_call(&mut peer, 33);
    peer.assert_closed();
}

#[test]
fn a_worn_key_ends_the_session_once_running_calls_are_answered() {
    let secure = Secure::with(Limits { records_per_key: 10, ..timeless() });
    let mut reader = secure.connect(None);
    reader.send(&[b"block"]);
    let held = secure.rig.held();
    reader.send(&[b"big"]);
    assert_eq!(reader.receive().len(), MAX_RECORD);
    reader.send(&[b"one too many"]);
    drop(held);
    assert_eq!(reader.receive(), b"block");
    reader.assert_closed();

    let mut writer = secure.connect(None);
    (0..9).for_each(|_| writer.send(&[b"silent"]));
    writer.echo(b"tenth");
    writer.send(&[b"one too many"]);
    writer.assert_closed();
}

#[test]
fn an_altered_or_replayed_record_ends_the_session_unrun() {
    let secure = Secure::new();
    let mut peer = secure.connect(None);
    let mut altered = peer.seal(&[b"call"]);
    altered[9] ^= 1;
    peer.send_raw(&altered);
    peer.assert_closed();

    let mut peer = secure.connect(None);
    let sealed = peer.seal(&[b"call"]);
    peer.send_raw(&sealed);
    assert_eq!(peer.receive(), b"call");
    peer.send_raw(&sealed);
    peer.assert_closed();

    let mut peer = secure.connect(None);
    peer.send_raw(&[23, 3, 3, 0xff, 0xff]);
    peer.assert_closed();
    assert_eq!(secure.rig.stats().calls, 4, "three probes and one call");
}

#[test]
fn calls_before_the_end_are_answered() {
    let secure = Secure::new();
    for politely in [true, false] {
        let mut peer = secure.connect(None);
        let mut sealed = peer.seal(&[b"one", b"two"]);
        if politely {
            peer.session().send_close_notify();
            sealed.extend(peer.seal(&[]));
        }
        peer.send_raw(&sealed);
        if !politely {
            peer.0.socket.shutdown(Shutdown::Write).unwrap();
        }
        assert_eq!([peer.receive(), peer.receive()], [b"one", b"two"]);
        peer.assert_closed();
    }
}
