//! TLS, the password, and mistakes in the settings.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::thread::{self, JoinHandle};

use identity::Unavailable;
use testkit::certificates::Authority;
use testkit::{Slapd, isolated, shell};

use crate::{LDAP, LDAPS, alice, try_directory, try_user, uid};

const STAND_IN: &str = "ldap://127.0.0.2";

/// How strongly slapd found each login to be protected, in bits.
fn protections(slapd: &Slapd) -> Vec<u32> {
    let log = slapd.log();
    let logins = log.lines().filter(|line| line.contains("mech=SIMPLE"));
    logins.map(|line| line.rsplit_once(" ssf=").unwrap().1.parse().unwrap()).collect()
}

/// Answers the first request to [`STAND_IN`] with `reply`, and returns all that it was sent.
fn stand_in(reply: &'static [u8]) -> JoinHandle<String> {
    let listener = TcpListener::bind("127.0.0.2:389").unwrap();
    thread::spawn(move || {
        let (mut stream, mut sent) = (listener.accept().unwrap().0, vec![0]);
        stream.read_exact(&mut sent).and_then(|()| stream.write_all(reply)).unwrap();
        stream.read_to_end(&mut sent).ok();
        String::from_utf8_lossy(&sent).into_owned()
    })
}

#[track_caller]
fn assert_fault(config: &str, expected: &str) {
    let directory = try_directory(config).unwrap();
    let faults = directory.faults().concat();
    assert!(faults.contains(expected), "{faults}");
    assert_eq!(try_user(&directory, "alice"), Err(Unavailable));
}

#[test]
fn the_password_travels_under_tls_unless_cleartext_is_asked_for() {
    isolated(|| {
        let slapd = Slapd::start(&alice());
        let clear = "cleartext = true";
        for (server, more) in [(LDAPS, ""), (LDAP, ""), (LDAPS, clear), (LDAP, clear)] {
            let directory = try_directory(&(slapd.table(&[server]) + more)).unwrap();
            assert_eq!(uid(&directory, "alice"), Some(5000));
            assert_eq!(directory.faults(), [""; 0]);
            let is_protected = protections(&slapd).pop().unwrap() >= 128;
            assert_eq!(is_protected, (server, more) != (LDAP, clear), "{server} {more}");
        }
    });
}

#[test]
fn a_server_that_cannot_prove_its_name_is_not_sent_the_password() {
    isolated(|| {
        let slapd = Slapd::start(&alice());
        for server in ["ldaps://localhost", "ldap://localhost"] {
            assert_fault(&slapd.table(&[server]), "not valid for name");
        }
        slapd.write("ca.pem", &Authority::new("another authority").certificate);
        for server in [LDAPS, LDAP] {
            assert_fault(&slapd.table(&[server]), "UnknownIssuer");
        }
        assert!(!slapd.log().contains("BIND"));

        let refuser = stand_in(b"\x30\x0c\x02\x01\x01\x78\x07\x0a\x01\x02\x04\x00\x04\x00");
        assert_fault(&slapd.table(&[STAND_IN]), "it does not offer StartTLS");
        assert!(refuser.join().unwrap().ends_with("1.3.6.1.4.1.1466.20037"));
    });
}

#[test]
fn a_wrong_password_or_base_or_reply_is_a_fault_and_not_an_unknown_user() {
    isolated(|| {
        let slapd = Slapd::start(&alice());
        let table = slapd.table(&[LDAPS]);
        assert_fault(&table.replace("\"dc=test\"", "\"dc=other\""), "noSuchObject");
        assert_fault(&format!("{table}group_base = 'ou=none,dc=test'"), "noSuchObject");
        stand_in(b"\x30\x00");
        assert_fault(&(slapd.table(&[STAND_IN]) + "cleartext = true"), "cannot use ldap://");
        slapd.write("password", "wrong");
        assert_fault(&table, "it refuses the login \"cn=reader,dc=test\"");
    });
}

#[test]
fn mistakes_in_the_settings_are_named() {
    isolated(|| {
        let slapd = Slapd::start("");
        let table = slapd.table(&[LDAPS]);
        let assert_mistake = |config: &str, expected: &str| {
            let mistake = try_directory(config).unwrap_err();
            assert!(mistake.contains(expected), "{mistake}");
        };
        assert_mistake("cache_seconds = 0", "from 1 to 86400 seconds");
        assert_mistake(&slapd.table(&[]), "from 1 to 16 servers");
        assert_mistake(&slapd.table(&["dc.test"]), "ldaps://HOST[:PORT]");
        assert_mistake(&slapd.table(&["ldaps://[::1]"]), "must be given by name");
        assert_mistake(&format!("{table}password = 'x'"), "unknown field `password`");
        assert_mistake(&format!("{table}group_base = 'test'"), "is not a DN");
        assert_mistake(&table.replace("bind_dn", "#"), "go together");
        assert_mistake(&table.replace("ca.pem", "password"), "holds no certificate");
        assert_mistake(&table.replace("ca.pem", "absent"), "cannot read");
        for (text, expected) in
            [("\n", "one line"), ("a\nb", "one line"), (&"a".repeat(5000), "larger")]
        {
            fs::write(slapd.file("password"), text).unwrap();
            assert_mistake(&table, expected);
        }
        slapd.write("password", "secret");
        shell(&format!("chmod o+r {:?}", slapd.file("password")));
        assert_mistake(&table, "every user may read");
    });
}
