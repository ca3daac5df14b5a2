//! Servers that are down, hang, or come back.

use std::fs;

use identity::{Directory, Unavailable};
use testkit::certificates::Authority;
use testkit::{Slapd, isolated, wait_for};

use crate::{LDAPS, alice, directory, try_directory, try_user, uid};

fn staff() -> String {
    alice() + &Slapd::user("bob", 5001, 500) + &Slapd::user("carol", 5002, 500)
}

fn threads_named(name: &str) -> usize {
    let threads = fs::read_dir("/proc/self/task").unwrap();
    let names = threads.filter_map(|task| fs::read_to_string(task.ok()?.path().join("comm")).ok());
    names.filter(|its| its.trim_end() == name).count()
}

#[test]
fn the_next_server_takes_over_from_one_that_is_down_or_hangs() {
    isolated(|| {
        let authority = Authority::new("both");
        let mut first = Slapd::start_at("127.0.0.1", &authority, &staff());
        let second = Slapd::start_at("127.0.0.2", &authority, &staff().replace(": 500", ": 600"));
        let table = first.table(&[LDAPS, "ldap://127.0.0.2"]) + "timeout_seconds = 2";
        let directory = try_directory(&table).unwrap();
        first.stop();
        assert_eq!(uid(&directory, "alice"), Some(6000));
        first.resume();
        assert_eq!(uid(&directory, "bob"), Some(6001));
        second.hang();
        assert_eq!(uid(&directory, "carol"), Some(5002));
    });
}

#[test]
fn a_replica_that_lacks_the_base_is_passed_over() {
    isolated(|| {
        let authority = Authority::new("both");
        let empty = Slapd::start_at("127.0.0.1", &authority, "");
        let _full = Slapd::start_at("127.0.0.2", &authority, &alice());
        let table = empty.table(&[LDAPS, "ldaps://127.0.0.2"]);
        let table = table.replace("\"dc=test\"", "'cn=alice,dc=test'");
        assert_eq!(uid(&try_directory(&table).unwrap(), "alice"), Some(5000));
    });
}

#[test]
fn a_server_that_hangs_holds_up_no_known_user_and_admits_no_new_one() {
    isolated(|| {
        let mut slapd = Slapd::start(&staff());
        let table = slapd.table(&[LDAPS]) + "timeout_seconds = 1";
        let directory = try_directory(&format!("cache_seconds = 1\n{table}")).unwrap();
        assert_eq!(uid(&directory, "alice"), Some(5000));
        slapd.hang();
        wait_for("the outage to be noticed", || {
            assert_eq!(try_user(&directory, "alice").unwrap().unwrap().uid, 5000);
            (threads_named("ldap") == 1).then_some(())
        });
        assert_eq!(directory.user_of("host/pc@TEST", &|| panic!("a wait")), Ok(None));
        assert_eq!([uid(&directory, "daemon"), uid(&directory, "alice")], [Some(1), Some(5000)]);
        assert_eq!(try_user(&directory, "bob"), Err(Unavailable));
        wait_for("its connections to be let go", || {
            (threads_named("ldap-relay") == 0).then_some(())
        });

        slapd.resume();
        wait_for("all threads to end", || {
            (threads_named("ldap") + threads_named("look-up") == 0).then_some(())
        });
        assert!(!slapd.log().contains("uid=bob"));
        assert_eq!(uid(&directory, "bob"), Some(5001));
    });
}

#[test]
fn a_known_user_lasts_through_an_outage_only_as_long_as_the_settings_say() {
    isolated(|| {
        let mut slapd = Slapd::start(&staff());
        let config = format!("cache_seconds = 1\noutage_seconds = 0\n{}", slapd.table(&[LDAPS]));
        let directory = try_directory(&config).unwrap();
        assert_eq!(uid(&directory, "alice"), Some(5000));
        slapd.stop();
        wait_for("the answer to run out", || try_user(&directory, "alice").err());
    });
}

#[test]
fn a_restart_of_the_server_is_no_outage() {
    isolated(|| {
        let mut slapd = Slapd::start(&alice());
        let directory = directory(&slapd, "");
        assert_eq!(uid(&directory, "alice"), Some(5000));
        slapd.add(&Slapd::user("bob", 5001, 500));
        assert_eq!(uid(&directory, "bob"), Some(5001));
        // That is what the server is asked for when it comes back from one.
        assert!(!slapd.log().contains("(objectClass=*)"));
    });
}

#[test]
fn known_users_outlast_a_reload_in_an_outage_unless_the_settings_change() {
    isolated(|| {
        let mut slapd = Slapd::start(&alice());
        let running = directory(&slapd, "");
        assert_eq!(uid(&running, "alice"), Some(5000));
        slapd.stop();
        running.replace_with(&directory(&slapd, ""));
        assert_eq!(uid(&running, "alice"), Some(5000));
        running.replace_with(&directory(&slapd, "schema = 'ad'"));
        assert_eq!(try_user(&running, "alice"), Err(Unavailable));
        running.replace_with(&Directory::default());
        wait_for("the old servers to be let go", || (threads_named("ldap") == 0).then_some(()));
    });
}
