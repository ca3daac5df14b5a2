//! The test vectors that the RFCs publish.

use super::derivation::{by_aes, n_fold};
use super::*;

fn hex(text: &str) -> Vec<u8> {
    (0..text.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap())
        .collect()
}

/// The base keys of RFC 8009, appendix A, whose examples all have key usage 2.
fn sample_key(kind: u32) -> Vec<u8> {
    hex(match kind {
        19 => "3705d96080c17728a0e800eab6e0d23c",
        _ => "6d404d37faf79f9df0d33568d320669800eb4836472ea8a026d16b7182460c52",
    })
}

#[test]
fn rfc_3961_n_fold() {
    fn check<const N: usize>(input: &str, folded: &str) {
        assert_eq!(n_fold::<N>(input.as_bytes())[..], hex(folded), "{input}");
    }
    check::<8>("012345", "be072631276b1955");
    check::<7>("password", "78a07b6caf85fa");
    check::<8>("Rough Consensus, and Running Code", "bb6ed30870b7f0e0");
    check::<21>("password", "59e4a8ca7c0385c3c37b3f6d2000247cb6e6bd5b3e");
    check::<24>(
        "MASSACHVSETTS INSTITVTE OF TECHNOLOGY",
        "db3b0d8f0b061e603282b308a50841229ad798fab9540c1b",
    );
    check::<21>("Q", "518a54a215a8452a518a54a215a8452a518a54a215");
    check::<21>("ba", "fb25d531ae8974499f52fd92ea9857c4ba24cf297e");
    check::<8>("kerberos", "6b65726265726f73");
    check::<16>("kerberos", "6b65726265726f737b9b5b2b93132b93");
    check::<21>("kerberos", "8372c236344e5f1550cd0747e15d62ca7a5a3bcea4");
    check::<32>("kerberos", "6b65726265726f737b9b5b2b93132b935c9bdcdad95c9899c4cae4dee6d6cae4");
}

/// The last step from a pass phrase to a key is DK.
#[test]
fn rfc_3962_derivation() {
    for (aes, base, derived) in [
        (&AES_128, "cdedb5281bb2f801565a1122b2563515", "42263c6e89f4fc28b8df68ee09799f15"),
        (&AES_128, "6b9cf26d45455a43a5b8bb276a403b39", "f149c1f2e154a73452d43e7fe62a56e5"),
        (
            &AES_256,
            "cdedb5281bb2f801565a1122b25635150ad1f7a04bb9f3a333ecc0e2e1f70837",
            "fe697b52bc0d3ce14432ba036a92e65bbb52280990a2fa27883998d72af30161",
        ),
        (
            &AES_256,
            "6b9cf26d45455a43a5b8bb276a403b39e7fe37a0c41e02c281ff3069e1e94f52",
            "4b6d9839f84406df1f09cc166db4b83c571848b784a3d6bdc346589a3e393f9e",
        ),
    ] {
        assert_eq!(*by_aes(aes, &hex(base), b"kerberos").unwrap(), hex(derived));
    }
}

#[test]
fn rfc_3962_ciphertext_stealing() {
    let key = || UnboundCipherKey::new(&AES_128, b"chicken teriyaki").unwrap();
    let order = b"I would like the General Gau's Chicken, please, and wonton soup.";
    for encrypted in [
        "c6353568f2bf8cb4d8a580362da7ff7f97",
        "fc00783e0efdb2c1d445d4c8eff7ed2297687268d6ecccc0c07b25e25ecfe5",
        "39312523a78662d5be7fcbcc98ebf5a897687268d6ecccc0c07b25e25ecfe584",
        "97687268d6ecccc0c07b25e25ecfe584b3fffd940c16a18c1b5549d2f838029e\
         39312523a78662d5be7fcbcc98ebf5",
        "97687268d6ecccc0c07b25e25ecfe5849dad8bbb96c4cdc03bc103e1a194bbd8\
         39312523a78662d5be7fcbcc98ebf5a8",
        "97687268d6ecccc0c07b25e25ecfe58439312523a78662d5be7fcbcc98ebf5a8\
         4807efe836ee89a526730dbc2f7bc8409dad8bbb96c4cdc03bc103e1a194bbd8",
    ] {
        let mut data = order[..encrypted.len() / 2].to_vec();
        stealing::encrypt(&EncryptingKey::cbc(key()).unwrap(), &mut data).unwrap();
        assert_eq!(data, hex(encrypted));
        stealing::decrypt(&DecryptingKey::cbc(key()).unwrap(), &mut data).unwrap();
        assert_eq!(data, order[..data.len()]);
    }
}

#[test]
fn rfc_8009_derivation() {
    for (kind, purpose, derived) in [
        (19, CHECKSUM, "b31a018a48f54776f403e9a396325dc3"),
        (19, ENCRYPTION, "9b197dd1e8c5609d6e67c3e37c62c72e"),
        (19, INTEGRITY, "9fda0e56ab2d85e1569a688696c26a6c"),
        (20, CHECKSUM, "ef5718be86cc84963d8bbb5031e9f5c4ba41f28faf69e73d"),
        (20, ENCRYPTION, "56ab22bee63d82d7bc5227f6773f8ea7a5eb1c825160c38312980c442e5c7e49"),
        (20, INTEGRITY, "69b16514e3cd8e56b82010d5c73012b622c4d00ffc23ed1f"),
    ] {
        let key = BaseKey::new(kind, &sample_key(kind)).unwrap().derive(2, purpose).unwrap();
        assert_eq!(*key, hex(derived));
    }
}

#[test]
fn rfc_8009_encryption() {
    for (kind, len, confounder, sealed) in [
        (
            19,
            0,
            "7e5895eaf2672435bad817f545a37148",
            "ef85fb890bb8472f4dab20394dca781dad877eda39d50c870c0d5a0a8e48c718",
        ),
        (
            19,
            6,
            "7bca285e2fd4130fb55b1a5c83bc5b24",
            "84d7f30754ed987bab0bf3506beb09cfb55402cef7e6877ce99e247e52d16ed4\
             421dfdf8976c",
        ),
        (
            19,
            16,
            "56ab21713ff62c0a1457200f6fa9948f",
            "3517d640f50ddc8ad3628722b3569d2ae07493fa8263254080ea65c1008e8fc2\
             95fb4852e7d83e1e7c48c37eebe6b0d3",
        ),
        (
            19,
            21,
            "a7a4e29a4728ce10664fb64e49ad3fac",
            "720f73b18d9859cd6ccb4346115cd336c70f58edc0c4437c5573544c31c813bc\
             e1e6d072c186b39a413c2f92ca9b8334a287ffcbfc",
        ),
        (
            20,
            0,
            "f764e9fa15c276478b2c7d0c4e5f58e4",
            "41f53fa5bfe7026d91faf9be959195a058707273a96a40f0a01960621ac61274\
             8b9bbfbe7eb4ce3c",
        ),
        (
            20,
            6,
            "b80d3251c1f6471494256ffe712d0b9a",
            "4ed7b37c2bcac8f74f23c1cf07e62bc7b75fb3f637b9f559c7f664f69eab7b60\
             92237526ea0d1f61cb20d69d10f2",
        ),
        (
            20,
            16,
            "53bf8a0d105265d4e276428624ce5e63",
            "bc47ffec7998eb91e8115cf8d19dac4bbbe2e163e87dd37f49beca92027764f6\
             8cf51f14d798c2273f35df574d1f932e40c4ff255b36a266",
        ),
        (
            20,
            21,
            "763e65367e864f02f55153c7e3b58af1",
            "40013e2df58e8751957d2878bcd2d6fe101ccfd556cb1eae79db3c3ee86429f2\
             b2a602ac86fef6ecb647d6295fae077a1feb517508d2c16b4192e01f62",
        ),
    ] {
        let (key, plain) = (sample_key(kind), [hex(confounder), (0..len).collect()].concat());
        let (base, mut data) = (BaseKey::new(kind, &key).unwrap(), plain.clone());
        let checksum = base.sealer(2).unwrap().seal(&mut data).unwrap();
        data.extend(checksum.bytes());
        assert_eq!(data, hex(sealed));
        assert_eq!(base.opener(2).unwrap().open(&mut data).unwrap(), plain);
    }
}

#[test]
fn rfc_8009_checksums() {
    for (kind, checksum) in [
        (19, "d78367186643d67b411cba9139fc1dee"),
        (20, "45ee791567eefca37f4ac1e0222de80d43c3bfa06699672a"),
    ] {
        let signer = BaseKey::new(kind, &sample_key(kind)).unwrap().signer(2).unwrap();
        assert_eq!(signer.sign(&[&Vec::from_iter(0..21)]).bytes(), hex(checksum));
    }
}
