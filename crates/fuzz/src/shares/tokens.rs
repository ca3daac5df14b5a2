//! What a login sends. An NTLM proof is worked out last, over whatever the fuzzer has written.

use hmac::{Hmac, KeyInit, Mac};
use md4::{Digest, Md4};
use md5::Md5;
use testkit::smb::{Fields, PASSWORD, number, utf16};

use super::client::Client;
use crate::input::find;
use crate::realm::REALM;

/// The token is a fresh Kerberos ticket, with the bits of the body flipped.
pub(super) const TICKET: u8 = 1;
/// It is put inside SPNEGO, as the first choice.
pub(super) const OFFERED: u8 = 2;
/// The connection is to join the session of the first.
pub(super) const BIND: u8 = 4;

pub(super) const NTLM: &[u8] = b"\x2b\x06\x01\x04\x01\x82\x37\x02\x02\x0a";
pub(super) const KERBEROS: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
const SPNEGO: &[u8] = b"\x2b\x06\x01\x05\x05\x02";

/// Unicode, NTLM, signing, extended session security, target information, 128 bits.
const NTLM_FLAGS: u32 = 0x2088_8215;
const PROOF: &[u8; 16] = b"<to be computed>";

/// The body of NEGOTIATE. It offers SHA-512 and AES-128-GCM, and then the further `contexts`.
pub(super) fn negotiate(dialects: &[u16], contexts: &[(u16, &[u8])]) -> Vec<u8> {
    let usual: [(u16, &[u8]); 2] = [(1, &[1, 0, 0, 0, 1, 0]), (2, &[1, 0, 2, 0])];
    let contexts_at = (100 + 2 * dialects.len()).next_multiple_of(8);
    let body = Fields::new().u16(36).len16(dialects.len()).u16(1).u16(0).u32(0x4E).bytes(&[7; 16]);
    let body = body.len32(contexts_at).len32(usual.len() + contexts.len());
    let body = dialects.iter().fold(body, |body, dialect| body.u16(*dialect));
    let add = |body: Fields, (kind, data): &(u16, &[u8])| {
        let gap = body.len().wrapping_neg() % 8;
        body.zeros(gap).u16(*kind).len16(data.len()).u32(0).bytes(data)
    };
    usual.iter().chain(contexts).fold(body, add).0
}

/// The body of SESSION_SETUP.
pub(super) fn setup(how: u8, mut token: Vec<u8>, client: &mut Client) -> Vec<u8> {
    if how & TICKET != 0 {
        token = REALM.token("cifs", &token).1;
    }
    if how & OFFERED != 0 {
        token = offer(&[KERBEROS, NTLM], &token);
    }
    client.login_key = prove(&mut token, client.nonce);
    let fixed = Fields::new().u16(25).u8((how & BIND != 0).into()).u8(1).zeros(8);
    fixed.u16(88).len16(token.len()).u64(0).bytes(&token).0
}

pub(super) fn ntlm_negotiate() -> Vec<u8> {
    Fields::new().bytes(b"NTLMSSP\0").u32(1).u32(NTLM_FLAGS).zeros(16).0
}

/// An empty `user` is anonymous.
pub(super) fn ntlm_answer(user: &str, pairs: &[u8]) -> Vec<u8> {
    let blob = Fields::new().u8(1).u8(1).zeros(14).bytes(b"a client").u32(0).bytes(pairs).u32(0);
    let response = if user.is_empty() { Vec::new() } else { [PROOF, &blob[..]].concat() };
    let parts = [vec![0; 24], response, utf16("TEST"), utf16(user), utf16("pc"), vec![9; 16]];
    // A version and a MIC come between the fields and what they point to.
    let (mut message, mut offset) = (Fields::new().bytes(b"NTLMSSP\0").u32(3), 88);
    for part in &parts {
        message = message.len16(part.len()).len16(part.len()).len32(offset);
        offset += part.len();
    }
    message.u32(NTLM_FLAGS).zeros(24).bytes(&parts.concat()).0
}

/// Returns the login's key.
fn prove(token: &mut [u8], nonce: [u8; 8]) -> Option<Vec<u8>> {
    let (start, place) = (find(token, b"NTLMSSP\0\x03")?, find(token, PROOF)?);
    let message = Some(&token[start..]).filter(|message| message.len() >= 64)?;
    let field = |at| message.get(number(message, at + 4, 4)..)?.get(..number(message, at, 2));
    let units = field(36)?.as_chunks().0.iter().copied().map(u16::from_le_bytes);
    let user = String::from_utf16(&Vec::from_iter(units)).ok()?.to_uppercase();
    let key = mac(&Md4::digest(utf16(PASSWORD)), &[&utf16(&user), field(28)?].concat());
    let proof = mac(&key, &[&nonce, field(20)?.get(PROOF.len()..)?].concat());
    token[place..][..PROOF.len()].copy_from_slice(&proof);
    Some(mac(&key, &proof))
}

fn mac(key: &[u8], data: &[u8]) -> Vec<u8> {
    let mac = Hmac::<Md5>::new_from_slice(key).expect("any key will do");
    mac.chain_update(data).finalize().into_bytes().to_vec()
}

/// A NegTokenInit.
pub(super) fn offer(mechanisms: &[&[u8]], token: &[u8]) -> Vec<u8> {
    let list = der(0x30, &Vec::from_iter(mechanisms.iter().flat_map(|oid| der(6, oid))));
    let fields = [der(0xA0, &list), der(0xA2, &der(4, token))].concat();
    der(0x60, &[der(6, SPNEGO), der(0xA0, &der(0x30, &fields))].concat())
}

/// A NegTokenResp.
pub(super) fn answer(token: &[u8], mic: &[u8]) -> Vec<u8> {
    let fields = [der(0xA0, &der(10, &[1])), der(0xA2, &der(4, token)), der(0xA3, &der(4, mic))];
    der(0xA1, &der(0x30, &fields.concat()))
}

fn der(tag: u8, contents: &[u8]) -> Vec<u8> {
    let head = match u16::try_from(contents.len()).expect("a short token").to_be_bytes() {
        [0, len @ ..0x80] => vec![tag, len],
        [0, len] => vec![tag, 0x81, len],
        [high, low] => vec![tag, 0x82, high, low],
    };
    [&head, contents].concat()
}
