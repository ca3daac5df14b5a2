//! The client's side of NTLMv2, with no MIC and no key exchange (MS-NLMP 3.3.2).

use hmac::{Hmac, KeyInit, Mac};
use md4::{Digest, Md4};
use md5::Md5;

use super::{Fields, number, utf16};

/// Unicode, NTLM, signing, extended session security, target information, 128 bits.
const FLAGS: u32 = 0x2088_8215;

pub(super) fn negotiate() -> Fields {
    Fields::new().bytes(b"NTLMSSP\0").u32(1).u32(FLAGS).zeros(16)
}

/// The answer to a challenge, and the session's key.
pub(super) fn authenticate(challenge: &[u8], user: &str, password: &str) -> (Fields, Vec<u8>) {
    let target = &challenge[number(challenge, 44, 4)..][..number(challenge, 40, 2)];
    let key = mac(&Md4::digest(utf16(password)), &utf16(&user.to_uppercase()));
    let blob = Fields::new().u8(1).u8(1).zeros(14).bytes(b"a client").u32(0).bytes(target).u32(0);
    let proof = mac(&key, &[&challenge[24..32], &blob].concat());
    // The responses, the domain, the user, the workstation and the exchanged key.
    let parts = [vec![0; 24], [&proof, &blob[..]].concat(), vec![], utf16(user), vec![], vec![]];
    let (mut message, mut offset) = (Fields::new().bytes(b"NTLMSSP\0").u32(3), 64);
    for part in &parts {
        message = message.len16(part.len()).len16(part.len()).len32(offset);
        offset += part.len();
    }
    (message.u32(FLAGS).bytes(&parts.concat()), mac(&key, &proof))
}

fn mac(key: &[u8], data: &[u8]) -> Vec<u8> {
    let mac = Hmac::<Md5>::new_from_slice(key).expect("any key will do");
    mac.chain_update(data).finalize().into_bytes().to_vec()
}
