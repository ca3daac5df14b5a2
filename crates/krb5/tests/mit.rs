//! Our tokens against those of MIT's library, on either side, with each cipher. Needs root.

#![cfg(test)]

use krb5::{Context, SEAL_HEADER};
use sys::gss::{Acceptor, Context as Mit, Initiation, Login};
use testkit::{Kdc, isolated};

const HEADER: usize = 16;

fn with_each_cipher_and_side(test: fn(&Context, &Mit)) {
    isolated(move || {
        for cipher in Kdc::CIPHERS {
            let kdc = Kdc::start_with("127.0.0.1", cipher);
            let (cache, replays) = (kdc.kinit("alice"), kdc.keytab().with_extension("replays"));
            let acceptor = Acceptor::new("nfs", &kdc.keytab(), Some(&replays)).unwrap();
            let log_in = || {
                let service = format!("nfs@{}", Kdc::HOST);
                let (client, token) = Initiation::start(Login::Cache(&cache), &service).unwrap();
                let server = acceptor.accept(&token).unwrap();
                (client.finish(&server.token).unwrap(), server.context)
            };
            let (client, server) = log_in();
            test(&Context::new(server).unwrap(), &client);
            let (client, server) = log_in();
            test(&Context::new(client).unwrap(), &server);
            assert!(kdc.log().contains(&format!("ses={cipher}")));
        }
    });
}

fn seal(ours: &Context, message: &[u8]) -> Vec<u8> {
    let mut buffer = [b"kept", &[0; SEAL_HEADER][..], message].concat();
    ours.seal(&mut buffer, 4).unwrap();
    buffer.strip_prefix(b"kept").unwrap().to_vec()
}

fn unseal(ours: &Context, token: &[u8]) -> Option<Vec<u8>> {
    let mut token = token.to_vec();
    ours.unseal(&mut token).ok().map(|message| token[message].to_vec())
}

/// Each change of one bit, each cut at either end, and one byte more.
fn damaged(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let flips = (0..8 * bytes.len()).map(|bit| {
        let mut bytes = bytes.to_vec();
        bytes[bit / 8] ^= 1 << (bit % 8);
        bytes
    });
    let cuts = (0..bytes.len()).flat_map(|at| [bytes[..at].to_vec(), bytes[at + 1..].to_vec()]);
    flips.chain(cuts).chain([[bytes, &[0]].concat()])
}

#[test]
fn messages_of_lengths_around_each_block_boundary_pass_both_ways() {
    with_each_cipher_and_side(|ours, mit| {
        for len in (0..=300).chain(4079..=4113).chain(65_535..=65_537) {
            let message: Vec<_> = (0..=250).cycle().take(len).collect();
            mit.verify(&message, &ours.mic(&message)).unwrap();
            ours.verify(&message, &mit.mic(&message).unwrap()).unwrap();
            assert!(mit.unseal(&seal(ours, &message)).unwrap() == message, "{len}");
            assert!(unseal(ours, &mit.wrap(&message, true).unwrap()) == Some(message), "{len}");
        }
    });
}

#[test]
fn a_token_may_be_rotated_by_any_count() {
    with_each_cipher_and_side(|ours, mit| {
        let rotate = |mut token: Vec<u8>, count: u16| {
            let len = token.len() - HEADER;
            token[6..8].copy_from_slice(&count.to_be_bytes());
            token[HEADER..].rotate_right(usize::from(count) % len);
            token
        };
        for count in (0..200).chain([256, 32_768, u16::MAX]) {
            let token = rotate(mit.wrap(b"message", true).unwrap(), count);
            assert_eq!(unseal(ours, &token).unwrap(), b"message");
            assert_eq!(mit.unseal(&rotate(seal(ours, b"message"), count)).unwrap(), b"message");
        }
    });
}

#[test]
fn every_change_of_a_bit_and_every_cut_is_refused() {
    with_each_cipher_and_side(|ours, mit| {
        // No token here has a power of two for its length, which a bit of RRC would rotate whole.
        for message in [&b"short"[..], b"more than one block"] {
            let (mic, token) = (mit.mic(message).unwrap(), mit.wrap(message, true).unwrap());
            damaged(&mic).for_each(|mic| assert!(ours.verify(message, &mic).is_err(), "{mic:x?}"));
            damaged(message).for_each(|message| assert!(ours.verify(&message, &mic).is_err()));
            damaged(&token).for_each(|token| assert_eq!(unseal(ours, &token), None, "{token:x?}"));
            ours.verify(message, &mic).unwrap();
            assert_eq!(unseal(ours, &token).unwrap(), message);
        }
    });
}

#[test]
fn a_token_that_is_reflected_or_only_signed_is_refused() {
    with_each_cipher_and_side(|ours, mit| {
        let message = [7; 64];
        for direction in [0, 1] {
            let (mut mic, mut token) = (ours.mic(&message).to_vec(), seal(ours, &message));
            mic[2] ^= direction;
            token[2] ^= direction;
            assert!(ours.verify(&message, &mic).is_err());
            assert_eq!(unseal(ours, &token), None);
        }
        assert_eq!(unseal(ours, &mit.wrap(&message, false).unwrap()), None);
    });
}
