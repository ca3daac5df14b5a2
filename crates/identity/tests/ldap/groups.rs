//! Which groups a user has.

use identity::{Unavailable, User};
use testkit::{Slapd, isolated, wait_for};

use crate::{alice, directory, try_user, uid, user};

fn containing(member: &str) -> String {
    format!("member: cn={member},dc=test")
}

#[test]
fn groups_nest_in_every_way_and_may_form_a_cycle() {
    isolated(|| {
        let entries = [
            alice(),
            Slapd::group("by-name", 601, "memberUid: alice"),
            Slapd::group("by-dn (*)", 602, &[containing("alice"), containing("outer")].join("\n")),
            Slapd::entry("no-gid", "groupOfNames", &containing("by-dn (*)")),
            Slapd::group("outer", 603, "uniqueMember: CN=No-Gid, DC=Test"),
            Slapd::group("around-name", 604, &containing("by-name")),
            Slapd::group("others", 605, "memberUid: bob"),
            Slapd::entry("no-group", "device", &format!("gidNumber: 606\n{}", containing("alice"))),
        ];
        let slapd = Slapd::start(&entries.concat());
        let with = |keys| user(&directory(&slapd, keys), "alice");
        assert_eq!(with(""), Some(User::new(5000, 500, 601..=604)));
        assert_eq!(with("schema = 'rfc2307'"), Some(User::new(5000, 500, [601])));
        assert_eq!(with("group_base = 'cn=by-name,dc=test'"), Some(User::new(5000, 500, [601])));
    });
}

#[test]
fn groups_come_in_pages_and_a_list_that_is_cut_short_is_no_answer() {
    isolated(|| {
        let groups = |gids: std::ops::Range<i64>| -> String {
            gids.map(|gid| Slapd::group(&format!("g{gid}"), gid, "memberUid: alice")).collect()
        };
        let outer = Slapd::group("outer", 7000, &containing("g1599"));
        let mut slapd = Slapd::start(&(alice() + &groups(1000..1600) + &outer));
        let expected = User::new(5000, 500, (1000..1600).chain([7000]));
        assert_eq!(user(&directory(&slapd, ""), "alice"), Some(expected));

        // The server stops at 1,000 entries, in however many pages.
        slapd.add(&(groups(1600..2100) + &Slapd::user("bob", 5001, 500)));
        let directory = directory(&slapd, "");
        wait_for("a second search to be cut short", || {
            assert_eq!(try_user(&directory, "alice"), Err(Unavailable));
            (slapd.log().matches(" err=4 ").count() > 1).then_some(())
        });
        assert_eq!(uid(&directory, "bob"), Some(5001));
    });
}

#[test]
fn groups_nest_thirty_two_deep_and_no_deeper() {
    isolated(|| {
        let nested =
            |n: i64| Slapd::group(&format!("g{n}"), n, &containing(&format!("g{}", n - 1)));
        let innermost = Slapd::group("g1", 1, "memberUid: alice");
        let mut slapd =
            Slapd::start(&(alice() + &innermost + &String::from_iter((2..=32).map(nested))));
        assert_eq!(user(&directory(&slapd, ""), "alice"), Some(User::new(5000, 500, 1..=32)));
        slapd.add(&nested(33));
        assert_eq!(user(&directory(&slapd, ""), "alice"), None);
    });
}
