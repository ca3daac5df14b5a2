//! Settings, principals and answers at their limits, and just past them.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::thread::sleep;
use std::time::Duration;

use identity::Unavailable;
use testkit::certificates::Authority;
use testkit::{Slapd, isolated};

use crate::{LDAPS, alice, directory, try_directory, try_user, uid};

#[test]
fn each_setting_is_taken_at_its_limit_and_not_past_it() {
    let check = |most: usize, why: &str, config: &dyn Fn(usize) -> String| {
        try_directory(&config(most)).unwrap();
        let mistake = try_directory(&config(most + 1)).unwrap_err();
        assert!(mistake.contains(why), "{mistake}");
    };
    let folder = tempfile::tempdir().unwrap();
    let (ca, password) =
        (Authority::new("root").write(folder.path(), "ca"), folder.path().join("password"));
    let pem = fs::read_to_string(&ca).unwrap();
    let ldap = |count| {
        let servers = vec![LDAPS; count];
        format!("[identity.ldap]\nservers = {servers:?}\nbase = 'dc=test'\nca_file = {ca:?}\n")
    };
    check(86_400, "from 1 to 86400", &|n| format!("cache_seconds = {n}"));
    check(604_800, "from 0 to 604800", &|n| format!("outage_seconds = {n}"));
    check(65_536, "more than 65536 groups", &|n| {
        let groups = Vec::from_iter(1..=n);
        format!("rules = [{{ principal = 'a@R', uid = 1, gid = 1, groups = {groups:?} }}]")
    });
    check(16, "1 to 16 servers", &ldap);
    check(4096, "larger", &|n| {
        fs::write(&password, "x".repeat(n)).unwrap();
        fs::set_permissions(&password, Permissions::from_mode(0o600)).unwrap();
        format!("{}bind_dn = 'cn=reader'\npassword_file = {password:?}", ldap(1))
    });
    check(4 << 20, "larger", &|n| {
        fs::write(&ca, pem.clone() + &" ".repeat(n - pem.len())).unwrap();
        ldap(1)
    });
}

#[test]
fn a_principal_that_is_too_long_is_anonymous() {
    let directory = try_directory("rules = [{ principal = '*@TEST', uid = 7, gid = 7 }]").unwrap();
    let of = |len: usize| uid(&directory, &"n".repeat(len - "@TEST".len()));
    assert_eq!([1024, 1025].map(of), [Some(7), None]);
}

/// So long a search can outlast the usual patience.
fn at_length<T>(poll: impl Fn() -> Option<T>) -> T {
    let mut tries = (0..300).inspect(|_| sleep(Duration::from_secs(1)));
    tries.find_map(|_| poll()).expect("an end of the search")
}

#[test]
#[ignore = "fills a directory with 20,000 groups"]
fn too_many_groups_are_refused_and_too_many_results_are_no_answer() {
    isolated(|| {
        let groups = |gids: std::ops::RangeInclusive<i64>| -> String {
            gids.map(|gid| Slapd::group(&format!("g{gid}"), gid, "memberUid: alice")).collect()
        };
        let ask = |slapd: &Slapd| directory(slapd, "schema = 'rfc2307'");
        let alice_in = |slapd: &Slapd| {
            let directory = ask(slapd);
            at_length(|| try_user(&directory, "alice").ok())
        };
        let mut slapd = Slapd::start(&alice());
        let config = fs::read_to_string(slapd.file("slapd.conf")).unwrap();
        slapd.write("slapd.conf", &config.replace("prtotal=1000", "prtotal=unlimited"));
        slapd.add(&groups(1..=16_384));
        assert_eq!(alice_in(&slapd).unwrap().groups.len(), 16_384);
        // With the ends of its 80 pages, the second search has 20,000 results.
        for more in [16_385..=16_385, 16_386..=19_920] {
            slapd.add(&groups(more));
            assert_eq!(alice_in(&slapd), None);
        }
        slapd.add(&groups(19_921..=19_921));
        let directory = ask(&slapd);
        // A second search reaches the last page only if the first has failed.
        at_length(|| {
            assert_eq!(try_user(&directory, "alice"), Err(Unavailable));
            (slapd.log().matches(" nentries=171 ").count() > 1).then_some(())
        });
    });
}
