//! Making contexts, and their end.

use std::thread::sleep;
use std::time::Duration;

use testkit::client::gss::{
    CONTEXT_PROBLEM, CONTINUE_INIT, CREDENTIAL_PROBLEM, INIT, NoContext, Service, Session,
    credential, first_token, offer,
};
use testkit::client::nfs3::{Error, PROGRAM};
use testkit::client::rpc::{Call, Program, Rejection};
use testkit::client::xdr::encode;
use testkit::{Kdc, isolated, shell, wait_for};

use super::{log_in, route, site};
use crate::site::{Shorthand, Site};

const SERVICE: &str = "nfs@server";

#[track_caller]
fn assert_fails(site: &Site, token: &[u8]) {
    let outcome = offer(route(site), PROGRAM, token).map(drop);
    assert!(
        matches!(outcome, Err(NoContext::Failed { major, .. }) if major > 0xffff),
        "{outcome:?}"
    );
}

#[test]
fn a_token_works_once_even_across_a_restart() {
    isolated(|| {
        let kdc = Kdc::start();
        let mut site = site(&kdc);
        let (initiation, token) = first_token(&kdc.kinit("daemon"), SERVICE);
        let session = Session::finish(initiation, offer(route(&site), PROGRAM, &token).unwrap());
        assert_fails(&site, &token);
        site.server.wait_for_log("the token has been seen before");
        let nfs = site.client_with(session.auth(Service::None));
        nfs.null().unwrap();
        site.server.restart();
        assert_fails(&site, &token);
        assert_eq!(nfs.null(), Err(Error::Rpc(CREDENTIAL_PROBLEM)));
    });
}

#[test]
fn altered_and_truncated_tokens_fail_quietly_and_spoil_nothing() {
    isolated(|| {
        let kdc = Kdc::start();
        let site = site(&kdc);
        let (initiation, token) = first_token(&kdc.kinit("daemon"), SERVICE);
        (0..token.len()).step_by(3).for_each(|len| assert_fails(&site, &token[..len]));
        // The framing, and from within the ticket on. Some hints in between are not protected.
        for index in (0..17).chain((150..token.len()).step_by(7)) {
            let mut altered = token.clone();
            altered[index] ^= 0x10;
            assert_fails(&site, &altered);
        }
        Session::finish(initiation, offer(route(&site), PROGRAM, &token).unwrap());
        let log = site.server.log();
        assert!((1..=5).contains(&log.matches("refused a Kerberos login").count()), "{log}");
    });
}

#[test]
fn no_context_is_left_half_made() {
    isolated(|| {
        let kdc = Kdc::start();
        let site = site(&kdc);
        let (_, token) = first_token(&kdc.kinit("daemon"), SERVICE);
        // Each of these makes the library itself ask for another token: a SPNEGO offer of
        // Kerberos, and a Kerberos token of an unknown kind.
        let spnego = b"\x60\x1b\x06\x06\x2b\x06\x01\x05\x05\x02\xa0\x11\x30\x0f\xa0\x0d\x30\x0b\
                       \x06\x09\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
        assert_fails(&site, spnego);
        assert_fails(&site, &[&token[..15], &[4, 0], &token[17..]].concat());

        let handle = log_in(&kdc, &site).handle.clone();
        let ask = |program, procedure, auth, token: &[u8]| {
            let call = Call::new(program, procedure, auth, encode(&[&token]));
            route(&site).connect().call(&call).map(drop)
        };
        let init = || credential(1, INIT, 0, 0, &[]);
        for (procedure, auth, refusal) in [
            (0, credential(1, CONTINUE_INIT, 0, 1, &handle), Rejection::BAD_CREDENTIAL),
            (0, credential(1, INIT, 0, 1, &handle), Rejection::BAD_CREDENTIAL),
            (0, credential(3, INIT, 0, 1, &[]), Rejection::Auth(2)),
            (1, init(), Rejection::BAD_CREDENTIAL),
        ] {
            assert_eq!(ask(PROGRAM, procedure, auth, &token), Err(refusal));
        }
        let unknown = Program { number: 7, version: 1 };
        assert_eq!(ask(unknown, 0, init(), &token), Err(Rejection::ProgramUnavailable));
        assert_eq!(ask(PROGRAM, 0, init(), &vec![0; 65_537]), Err(Rejection::GarbageArgs));
        offer(route(&site), PROGRAM, &token).unwrap();
    });
}

#[test]
fn every_nfs_key_in_the_keytab_counts_and_no_other() {
    isolated(|| {
        let kdc = Kdc::start();
        for name in ["nfs/alias", "host/server"] {
            kdc.admin(&format!("addprinc -randkey {name}"));
            kdc.admin(&format!("ktadd -k {:?} {name}", kdc.keytab()));
        }
        kdc.add_service("nfs/elsewhere");
        let (site, cache) = (site(&kdc), kdc.kinit("daemon"));
        offer(route(&site), PROGRAM, &first_token(&cache, "nfs@alias").1).unwrap();
        assert_fails(&site, &first_token(&cache, "nfs@elsewhere").1);
        site.server.wait_for_log("has no nfs/ key for the name that the client asked for");
        assert_fails(&site, &first_token(&cache, "host@server").1);
    });
}

#[test]
fn a_stale_key_is_named_and_a_new_keytab_needs_no_restart() {
    isolated(|| {
        let kdc = Kdc::start();
        let site = site(&kdc);
        let nfs = site.client_with(log_in(&kdc, &site).auth(Service::Privacy));
        let file = nfs.walk(&site.root, "f").unwrap();
        let newer = kdc.change_key("nfs/server");
        let cache = kdc.kinit("daemon");
        assert_fails(&site, &first_token(&cache, SERVICE).1);
        assert!(site.server.wait_for_log("stale key version").contains("kvno 3"));

        shell(&format!("chmod 600 {newer:?}; mv {newer:?} {:?}", kdc.keytab()));
        // Each write leaves a worker acting as a user, who may not read the keytab.
        for _ in 0..10 {
            nfs.put(&file, "new").unwrap();
            Session::new(route(&site), &cache);
        }
    });
}

#[test]
fn clock_skew_is_named() {
    isolated(|| {
        let kdc = Kdc::start();
        let (_, token) = first_token(&kdc.kinit("daemon"), SERVICE);
        kdc.set_default("clockskew = 1");
        let site = site(&kdc);
        // To the server, an old token is one from a slow clock.
        sleep(Duration::from_secs(2));
        assert_fails(&site, &token);
        assert!(site.server.wait_for_log("clock skew").contains("127.0.0.1"));
    });
}

#[test]
fn a_context_ends_with_its_ticket_and_a_new_one_carries_on() {
    isolated(|| {
        let kdc = Kdc::start();
        kdc.set_default("clockskew = 2");
        let site = site(&kdc);
        let session = Session::new(route(&site), &kdc.kinit_with("daemon", "-l 4s"));
        let mut nfs = site.client_with(session.auth(Service::Integrity));
        let file = nfs.walk(&site.root, "f").unwrap();
        let refusal = wait_for("the context to end", || nfs.cat(&file).err());
        assert_eq!(refusal, Error::Rpc(CONTEXT_PROBLEM));
        assert!(nfs.put(&file, "new").is_err());
        nfs.rpc.set_auth(log_in(&kdc, &site).auth(Service::Integrity));
        assert_eq!(nfs.cat(&file).unwrap(), "old");
    });
}

#[test]
fn a_cipher_other_than_aes_is_refused_and_named() {
    isolated(|| {
        for (cipher, number) in [("arcfour-hmac", 23), ("camellia256-cts-cmac", 26)] {
            let kdc = Kdc::start_with("127.0.0.1", cipher);
            let site = site(&kdc);
            assert_fails(&site, &first_token(&kdc.kinit("daemon"), SERVICE).1);
            site.server.wait_for_log("give the nfs/ principal AES keys");
            site.server.wait_for_log(&format!("encryption type {number}, not AES"));
        }
    });
}

#[test]
fn a_token_over_64_kib_is_not_looked_at() {
    isolated(|| {
        let kdc = Kdc::start();
        let site = site(&kdc);
        assert_fails(&site, &vec![0; 64 << 10]);
        let longer = offer(route(&site), PROGRAM, &vec![0; (64 << 10) + 1]).err();
        assert_eq!(longer, Some(NoContext::Rejected(Rejection::GarbageArgs)));
    });
}

#[test]
fn a_principal_of_over_1024_bytes_gets_no_context() {
    isolated(|| {
        let kdc = Kdc::start();
        let site = site(&kdc);
        let refusal = |len: usize| {
            let cache = kdc.kinit(&"n".repeat(len - "@TEST".len()));
            Session::try_new(route(&site), PROGRAM, &cache).err()
        };
        let refused = NoContext::Rejected(Rejection::BAD_CREDENTIAL);
        assert_eq!([1024, 1025].map(refusal), [None, Some(refused)]);
    });
}
