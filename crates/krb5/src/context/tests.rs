//! What MIT's library cannot be made to send. `tests/mit.rs` compares the rest with it.

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;

const CIPHERS: [(u32, usize); 4] = [(17, 16), (18, 32), (19, 16), (20, 32)];

fn terms((cipher, len): (u32, usize), is_initiator: bool) -> Terms<'static> {
    Terms { cipher, key: &[7; 32][..len], is_initiator, is_acceptor_subkey: true, next_number: 0 }
}

/// An initiator and an acceptor.
fn pair(cipher: (u32, usize)) -> [Context; 2] {
    [true, false].map(|is_initiator| Context::on_terms(&terms(cipher, is_initiator)).unwrap())
}

fn seal(context: &Context, message: &[u8]) -> Vec<u8> {
    let mut token = [&[0; SEAL_HEADER], message].concat();
    context.seal(&mut token, 0).unwrap();
    token
}

/// A token with a sound checksum, whatever is in it.
fn forge(context: &Context, header: &Header, parts: &[&[u8]]) -> Vec<u8> {
    let mut data = parts.concat();
    let checksum = context.sealer.seal(&mut data).unwrap();
    [header, &data[..], checksum.bytes()].concat()
}

fn unseal(context: &Context, mut token: Vec<u8>) -> Option<Vec<u8>> {
    let message = context.unseal(&mut token).ok();
    assert!(message.is_some() || token.iter().all(|byte| *byte == 0), "not wiped");
    Some(token[message?].to_vec())
}

#[test]
fn extra_bytes_are_dropped_and_may_not_reach_into_the_confounder() {
    for [client, server] in CIPHERS.map(pair) {
        for extra in (0..=20).chain([u16::MAX]) {
            let mut header = client.header(WRAP_TOKEN, client.flags | SEALED, 0);
            header[4..6].copy_from_slice(&extra.to_be_bytes());
            let (padded, left) = (b"eighteen bytes now", 18_usize.checked_sub(extra.into()));
            let token = forge(&client, &header, &[&[1; BLOCK], padded, &header]);
            assert_eq!(unseal(&server, token), left.map(|len| padded[..len].to_vec()));
        }
    }
}

#[test]
fn a_token_needs_room_for_both_the_confounder_and_the_header() {
    for [client, server] in CIPHERS.map(pair) {
        let header = client.header(WRAP_TOKEN, client.flags | SEALED, 0);
        for len in 0..=BLOCK {
            let token = forge(&client, &header, &[&[1; BLOCK][..len], &header]);
            assert_eq!(unseal(&server, token), (len == BLOCK).then(Vec::new));
        }
    }
}

#[test]
fn known_flags_must_be_as_agreed_and_others_are_ignored() {
    for (is_acceptor_subkey, agreed) in [(false, 0), (true, 4)] {
        let [client, server] = [true, false].map(|is_initiator| {
            Context::on_terms(&Terms { is_acceptor_subkey, ..terms((18, 32), is_initiator) })
                .unwrap()
        });
        assert_eq!([client.mic(b"")[2], server.mic(b"")[2]], [agreed, agreed | 1]);
        for flags in 0..=u8::MAX {
            let header = client.header(MIC_TOKEN, flags, FILLER);
            let mic = [&header, client.signer.sign(&[b"text", &header]).bytes()].concat();
            assert_eq!(server.verify(b"text", &mic).is_ok(), flags & 7 == agreed);
            let header = client.header(WRAP_TOKEN, flags, 0);
            let token = forge(&client, &header, &[&[1; BLOCK], &header]);
            assert_eq!(unseal(&server, token).is_some(), flags & 7 == agreed | 2);
        }
    }
}

#[test]
fn tokens_are_numbered_in_turn_and_each_has_its_own_confounder() {
    let first = Terms { next_number: u64::MAX, ..terms((18, 32), true) };
    let [one, twin] = [&first; 2].map(|terms| Context::on_terms(terms).unwrap());
    let tokens = [seal(&one, b"text"), one.mic(b"").to_vec(), seal(&one, b"text")];
    let numbers = tokens.each_ref().map(|token| &token[8..HEADER]);
    assert_eq!(numbers, [u64::MAX, 0, 1].map(u64::to_be_bytes));
    assert_ne!(seal(&twin, b"text")[..SEAL_HEADER], tokens[0][..SEAL_HEADER]);
}

#[test]
fn other_ciphers_and_keys_of_the_wrong_length_are_refused() {
    for cipher in [(16, 24), (23, 16), (25, 16), (26, 32), (17, 32), (18, 16), (20, 0)] {
        let error = Context::on_terms(&terms(cipher, false)).err().unwrap();
        assert_eq!(error.cause, Cause::UnsupportedCipher);
    }
}

proptest! {
    #[test]
    fn noise_after_a_sound_start_is_refused(cipher in 0..4_usize, noise in vec(any::<u8>(), 0..99)) {
        let [_, server] = pair(CIPHERS[cipher]);
        let mic = [&[4, 4, 4, 255, 255, 255, 255, 255], &noise[..]].concat();
        prop_assert!(server.verify(b"", &mic).is_err());
        prop_assert_eq!(unseal(&server, [&[5, 4, 6, 255], &noise[..]].concat()), None);
    }
}
