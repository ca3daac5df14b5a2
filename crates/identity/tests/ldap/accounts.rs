//! Which entry a name or a number leads to.

use identity::{Accounts, User};
use testkit::{Slapd, isolated};

use crate::{LDAPS, alice, directory, patiently, try_directory, uid, user};

/// An entry whose user name is not that in its DN. `uid` is the rest of an LDIF line.
fn account(dn: &str, uid: &str, number: i64) -> String {
    Slapd::user(dn, number, 500).replace(&format!("uid: {dn}"), &format!("uid:{uid}"))
}

#[test]
fn an_account_is_found_by_principal_uid_and_name_and_each_is_asked_for_once() {
    isolated(|| {
        let slapd = Slapd::start(&(alice() + &Slapd::group("crew", 600, "memberUid: alice")));
        let directory = directory(&slapd, "");
        let expected = Some(User::new(5000, 500, [600]));
        let ask = |will_block: &dyn Fn()| {
            assert_eq!(patiently(|| directory.user_of("alice@TEST", will_block)), expected);
            assert_eq!(patiently(|| directory.user_by_uid(5000, will_block)), expected);
            assert_eq!(patiently(|| directory.uid_of("alice", will_block)), Some(5000));
            assert_eq!(patiently(|| directory.gid_of("crew", will_block)), Some(600));
            assert_eq!(patiently(|| directory.user_of("crew@TEST", will_block)), None);
            assert_eq!(patiently(|| directory.user_by_uid(600, will_block)), None);
            assert_eq!(patiently(|| directory.gid_of("alice", will_block)), None);
            slapd.log().matches("SRCH base").count()
        };
        assert_eq!(ask(&|| ()), ask(&|| panic!("a second wait")));
        assert_eq!(slapd.log().matches("mech=SIMPLE").count(), 1);
    });
}

#[test]
fn no_other_spelling_passes_for_a_user() {
    isolated(|| {
        let others = [
            account("twin", " Bob", 5001),
            Slapd::user("bob", 5002, 500),
            account("odd", " a*(b)", 5003),
            // "alice ", in base 64.
            account("spaced", ": YWxpY2Ug", 5004),
            Slapd::group("crew", 600, "memberUid: alice\nmemberUid: bob"),
        ];
        let slapd = Slapd::start(&(alice() + &others.concat()));
        let exact = directory(&slapd, "");
        for name in ["Alice", "alice ", " alice", "ａlice", "ali*", "*", "x)(uid=alice", "(", "BOB"]
        {
            assert_eq!(uid(&exact, name), None, "{name}");
        }
        assert_eq!(["alice", "a*(b)"].map(|name| uid(&exact, name)), [Some(5000), Some(5003)]);
        assert_eq!(user(&exact, "Bob"), Some(User::new(5001, 500, [])));
        assert_eq!(user(&exact, "bob"), Some(User::new(5002, 500, [600])));
        assert_eq!(patiently(|| exact.user_by_uid(5004, &|| ())), Some(User::new(5004, 500, [])));
        for name in ["Crew", "cr*", "crew\0", r"cr\65w"] {
            assert_eq!(patiently(|| exact.gid_of(name, &|| ())), None, "{name}");
        }

        let lax = directory(&slapd, "ignore_case = true");
        assert_eq!(
            ["ALICE", "ａlice", "bob"].map(|name| uid(&lax, name)),
            [Some(5000), None, None]
        );
    });
}

#[test]
fn an_answer_that_is_ambiguous_or_out_of_range_is_refused() {
    isolated(|| {
        let entries = [
            alice(),
            account("impostor", " alice", 5001),
            Slapd::user("bob", 5002, 500),
            Slapd::user("sharer", 5002, 501),
            Slapd::user("minus", -1, 500),
            Slapd::user("highest", u32::MAX.into(), 500),
            Slapd::user("wraps", (1 << 32) + 5002, 500),
            Slapd::user("groupless", 5003, u32::MAX.into()),
            Slapd::group("crew", 600, ""),
            Slapd::group("other", 601, "cn: crew"),
        ];
        let slapd = Slapd::start(&entries.concat());
        let directory = directory(&slapd, "");
        for name in ["alice", "minus", "highest", "wraps", "groupless"] {
            assert_eq!(uid(&directory, name), None, "{name}");
        }
        assert_eq!(uid(&directory, "bob"), Some(5002));
        assert_eq!(patiently(|| directory.user_by_uid(5002, &|| ())), None);
        let gids = ["crew", "other"].map(|name| patiently(|| directory.gid_of(name, &|| ())));
        assert_eq!(gids, [None, Some(601)]);
    });
}

#[test]
fn only_a_rule_makes_root_and_local_accounts_come_first() {
    isolated(|| {
        let entries = [
            alice(),
            Slapd::user("toor", 0, 500),
            Slapd::user("wheel", 5001, 0),
            Slapd::user("root", 5002, 500),
            Slapd::user("daemon", 5003, 500),
            Slapd::group("admins", 0, "memberUid: alice"),
            Slapd::group("crew", 600, "memberUid: daemon"),
        ];
        let slapd = Slapd::start(&entries.concat());
        let with =
            |keys: &str| try_directory(&format!("{keys}\n{}", slapd.table(&[LDAPS]))).unwrap();
        let usual = with(
            "rules = [{ principal = 'a/admin@TEST', user = 'root' },
                      { principal = 'b/admin@TEST', user = 'toor' },
                      { principal = '*/cron@TEST', user = '*' }]",
        );
        for name in ["root", "toor", "wheel", "b/admin", "root/cron"] {
            assert_eq!(uid(&usual, name), None, "{name}");
        }
        assert_eq!(uid(&usual, "a/admin"), Some(0));
        assert_eq!(user(&usual, "alice/cron"), Some(User::new(5000, 500, [])));
        assert_eq!(user(&usual, "daemon"), Some(User::new(1, 1, [])));
        assert_eq!(patiently(|| usual.uid_of("toor", &|| ())), None);
        assert_eq!(patiently(|| usual.gid_of("admins", &|| ())), None);

        let strict = with("min_uid = 5000");
        assert_eq!(["daemon", "alice"].map(|name| uid(&strict, name)), [None, Some(5000)]);
        assert_eq!(
            user(&with("name_service = false"), "daemon"),
            Some(User::new(5003, 500, [600]))
        );
    });
}
