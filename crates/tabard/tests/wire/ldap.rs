//! Users and groups that only an LDAP server knows.

use std::fs;
use std::process::Command;

use testkit::client::gss::{Service, Session};
use testkit::client::nfs3::{Error, Result};
use testkit::client::nfs4::attrs::{Attrs, OWNER, OWNER_GROUP};
use testkit::client::nfs4::{Nfs4, Status};
use testkit::client::rpc::{Auth, Client, Route};
use testkit::{Kdc, Slapd, isolated, wait_for};

use crate::site::{Host, NOBODY, Shorthand, Site, TABARD, Tree, patiently};

const LDAPS: &str = "ldaps://127.0.0.1";
const FILES: &str = "for gid in 620 700 800; do install -m 040 -o 9 -g $gid /dev/null $gid; done";

/// alice is in the groups from 601 to 620, and through the last of them in 700.
fn staff() -> Slapd {
    let groups = (601..=620).map(|gid| Slapd::group(&format!("g{gid}"), gid, "memberUid: alice"));
    let others = [
        Slapd::user("alice", 5000, 500),
        Slapd::user("bob", 5001, 500),
        Slapd::user("toor", 0, 0),
        Slapd::group("outer", 700, "member: cn=g620,dc=test"),
    ];
    Slapd::start(&groups.chain(others).collect::<String>())
}

fn serve(config: &str, options: &str) -> Site {
    let tree = Tree::new(FILES);
    let file = tree.path("../config.toml");
    fs::write(&file, config).unwrap();
    Site::start(
        Host::Root.launch().args(["--config".into(), file]).exports(tree.exports(options)),
        tree,
    )
}

fn read(site: &Site, caller: &Auth, name: &str) -> Result<String> {
    let nfs = site.client_with(caller.clone());
    nfs.cat(&nfs.walk(&site.root, name)?)
}

/// Those of [`FILES`] that the caller can read.
fn groups(site: &Site, caller: &Auth) -> Vec<&'static str> {
    let is_open = |name: &&str| match patiently(|| read(site, caller, name)) {
        Err(Error::Acces) => false,
        outcome => outcome.map(|_| true).unwrap(),
    };
    ["620", "700", "800"].into_iter().filter(is_open).collect()
}

#[test]
fn manage_gids_follows_the_directory_through_a_change_an_outage_and_reloads() {
    isolated(|| {
        let mut slapd = staff();
        let site = serve(&slapd.table(&[LDAPS]), "ro, manage_gids");
        let [alice, bob, unknown] = [5000, 5001, 5002].map(|uid| Auth::sys(uid, 500, &[800]));
        assert_eq!(
            [groups(&site, &alice), groups(&site, &unknown)],
            [vec!["620", "700"], vec!["800"]]
        );

        slapd.add(&Slapd::group("new", 800, "memberUid: alice"));
        site.reload("ro, manage_gids");
        wait_for("the new group", || {
            (groups(&site, &alice) == ["620", "700", "800"]).then_some(())
        });

        slapd.stop();
        assert_eq!(read(&site, &bob, "800"), Err(Error::Jukebox));
        assert_eq!(read(&site, &alice, "700"), Ok(String::new()));
        site.server.wait_for_log("cannot use ldaps://127.0.0.1:636: Connection refused");
        slapd.resume();
        assert_eq!(groups(&site, &bob), [""; 0]);

        fs::write(site.tree.path("../config.toml"), slapd.table(&[])).unwrap();
        assert_eq!(site.server.run(&["reload"]).status.code(), Some(2));
        assert_eq!(groups(&site, &alice), ["620", "700", "800"]);
        fs::write(site.tree.path("../config.toml"), "").unwrap();
        site.reload("ro, manage_gids");
        assert_eq!(groups(&site, &alice), ["800"]);
        assert!(!site.server.log().contains(Slapd::PASSWORD));
    });
}

#[test]
fn an_owner_may_be_given_by_its_name_in_the_directory() {
    isolated(|| {
        let mut slapd = staff();
        let site = serve(&slapd.table(&[LDAPS]), "rw, no_root_squash");
        let nfs = Nfs4::new(Client::new(Route::to(site.server.address()), Auth::sys(0, 0, &[])), 2);
        let file = nfs.walk(&nfs.mount(site.tree.path("")).unwrap(), "800").unwrap();
        let chown = |user: &str, group: &str| {
            let owners = Attrs::of(OWNER, &user.as_bytes()).with(OWNER_GROUP, &group.as_bytes());
            nfs.setattr(&file, &owners).map(|_| site.tree.owner("800"))
        };
        let in_the_end = |user, group| {
            wait_for("an answer", || {
                Some(chown(user, group)).filter(|it| *it != Err(Status::DELAY))
            })
        };
        assert_eq!(in_the_end("alice@lab.test", "outer@lab.test"), Ok((5000, 700)));
        for user in ["Alice", "ali*", "toor"] {
            assert_eq!(in_the_end(user, "outer"), Err(Status::BADOWNER), "{user}");
        }
        slapd.stop();
        assert_eq!(chown("bob", "outer"), Err(Status::DELAY));
        assert_eq!(in_the_end("daemon", "outer"), Ok((1, 700)));
    });
}

#[test]
fn a_principal_of_the_keytabs_realm_becomes_its_user_in_the_directory() {
    isolated(|| {
        let (kdc, mut slapd) = (Kdc::start(), staff());
        let config = format!("keytab = {:?}\n{}", kdc.keytab(), slapd.table(&["ldap://127.0.0.1"]));
        let options = "rw, no_root_squash, sec=krb5:sys";
        let site = serve(&config, options);
        let route = Route::to(site.server.address());
        let login = |name| Session::new(route, &kdc.kinit(name)).auth(Service::None);
        let acts_as = |caller: &Auth| {
            patiently(|| site.client_with(caller.clone()).touch(&site.root, "made")).unwrap();
            let owner = site.tree.owner("made");
            fs::remove_file(site.tree.path("made")).unwrap();
            owner
        };
        let alice = login("alice");
        assert_eq!((acts_as(&alice), groups(&site, &alice)), ((5000, 500), vec!["620", "700"]));
        for name in ["Alice", "alice/admin", "root", "toor", "stranger"] {
            assert_eq!(acts_as(&login(name)), (NOBODY, NOBODY), "{name}");
        }

        slapd.hang();
        assert_eq!(read(&site, &login("bob"), "700"), Err(Error::Jukebox));
        assert_eq!([acts_as(&alice), acts_as(&login("host/pc"))], [(5000, 500), (NOBODY, NOBODY)]);
        slapd.resume();

        fs::write(site.tree.path("../config.toml"), config + "[identity]\nrealms = ['OTHER']")
            .unwrap();
        site.reload(options);
        assert_eq!(acts_as(&alice), (NOBODY, NOBODY));
    });
}

#[test]
fn check_refuses_a_mistake_and_warns_of_a_server_that_does_not_work() {
    isolated(|| {
        let (slapd, tree) = (staff(), Tree::new(""));
        slapd.write("exports", &tree.exports("ro"));
        let check = |config: &str| {
            slapd.write("config.toml", &format!("exports = ['exports']\n{config}"));
            let mut command = Command::new(TABARD);
            let output =
                command.args(["check", "--config"]).arg(slapd.file("config.toml")).output();
            output
                .map(|it| (it.status.code().unwrap(), String::from_utf8(it.stderr).unwrap()))
                .unwrap()
        };
        let relative = slapd.table(&[LDAPS]).replace(slapd.file("").to_str().unwrap(), "");
        assert_eq!(check(&relative), (0, String::new()));
        for (config, status, expected) in [
            (
                &*slapd.table(&[LDAPS, "ldap://127.0.0.2"]),
                0,
                "warning: cannot use ldap://127.0.0.2:389",
            ),
            (&relative.replace("\"password\"", "'none'"), 2, "identity.ldap: cannot read"),
            ("[identity]\nrealms = ['@A']", 2, "identity.realms: \"@A\" is no realm's name"),
            ("[identity]\ncache_seconds = 0", 2, "config.toml:3:17: error: this must be from 1"),
            ("[[identity.rules]]\nprincipal = 'a@A'", 2, "the rule for \"a@A\" needs either"),
        ] {
            let (code, said) = check(config);
            assert!(code == status && said.contains(expected), "{config}: {code}: {said}");
        }
    });
}
