//! The attributes of Active Directory, imitated in OpenLDAP.

use identity::{Accounts, User};
use testkit::{Slapd, isolated, shell};

use crate::{directory, patiently, uid, user};

const SECURITY: i32 = -2_147_483_646;
const DISTRIBUTION: i32 = 2;

/// The LDIF line for S-1-5-21-42-40-255-`last`, in which bytes look like `*` and `(`.
fn sid(last: u16) -> String {
    let [low, high] = last.to_le_bytes();
    let domain = r"\1\5\0\0\0\0\0\5\25\0\0\0*\0\0\0(\0\0\0\377\0\0\0";
    format!("objectSid:: {}", shell(&format!(r"printf '{domain}\x{low:x}\x{high:x}\0\0' | base64")))
}

fn person(name: &str, login: &str, lines: &str) -> String {
    let usual = format!("sAMAccountName: {login}\n{}\nprimaryGroupID: 513", sid(1100));
    Slapd::entry(name, "user", &format!("{usual}\n{lines}"))
}

fn group(name: &str, kind: i32, lines: &str) -> String {
    Slapd::entry(name, "group", &format!("sAMAccountName: {name}\ngroupType: {kind}\n{lines}"))
}

#[test]
fn security_groups_and_the_primary_group_count_and_disabled_accounts_do_not() {
    isolated(|| {
        let entries = [
            person("Alice (Ops)", "Alice", "uidNumber: 5000\ngidNumber: 500"),
            person("Bob", "bob", "uidNumber: 5001\nuserAccountControl: 512"),
            person("Gone", "gone", "uidNumber: 5002\nuserAccountControl: 514"),
            person("No Unix", "windows", "userAccountControl: 512"),
            person("PC", "PC$", "uidNumber: 5003\nuserAccountControl: 4096"),
            group("Domain Users", SECURITY, &format!("gidNumber: 513\n{}", sid(513)))
                .replace("groupType", "memberOf: cn=all,dc=test\ngroupType"),
            group("Domain Admins", SECURITY, &format!("gidNumber: 512\n{}", sid(512))),
            group("all", SECURITY, "gidNumber: 600\nmember: cn=Domain Users,dc=test"),
            group("ops", SECURITY, "member: cn=Alice (Ops),dc=test\nmemberOf: cn=it,dc=test"),
            group("it", SECURITY, "gidNumber: 601\nmember: cn=ops,dc=test"),
            group("mail", DISTRIBUTION, "gidNumber: 602\nmember: cn=Alice (Ops),dc=test")
                .replace("groupType", "memberOf: cn=via-mail,dc=test\ngroupType"),
            group("via-mail", SECURITY, "gidNumber: 603\nmember: cn=mail,dc=test"),
            // Every search of a domain also points to other partitions.
            Slapd::entry("zones", "referral", "ref: ldap://127.0.0.9/cn=zones,dc=test"),
        ];
        let slapd = Slapd::start(&entries.concat());
        let directory = directory(&slapd, "schema = 'ad'\nignore_case = true");
        assert_eq!(user(&directory, "alice"), Some(User::new(5000, 500, [513, 600, 601])));
        assert_eq!(user(&directory, "bob"), Some(User::new(5001, 513, [600])));
        for name in ["gone", "windows", "PC$", "ops"] {
            assert_eq!(uid(&directory, name), None, "{name}");
        }
        assert_eq!(patiently(|| directory.user_by_uid(5001, &|| ())), user(&directory, "bob"));
        assert_eq!(patiently(|| directory.uid_of("gone", &|| ())), Some(5002));
        assert_eq!(patiently(|| directory.gid_of("domain users", &|| ())), Some(513));
        let asked_about = |name| slapd.log().contains(&format!("(member=cn={name},"));
        assert_eq!(["ops", "it"].map(asked_about), [true, false]);
    });
}
