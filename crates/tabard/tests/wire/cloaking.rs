//! Cloaking: who sees what, and that hidden means unreachable.

use std::fs::{self, File};
use std::os::unix::fs::chown;

use testkit::client::nfs3::{Carried, Error, Handle, Nfs3, access};
use testkit::client::rpc::Auth;

use crate::samples::{CLAIMS, PROCEDURES, REMOVALS, SAMPLES, START, Samples};
use crate::site::{Shorthand, Site, USER};

const OWNERS_ONLY: &str = "rw, cloak_list = uid +000 1000 1999";
const OTHER: u32 = 1001;

pub(crate) const JOE: u32 = 1001;
pub(crate) const EZK: u32 = 1002;
pub(crate) const SRC: u32 = 2001;
pub(crate) const FAC: u32 = 2002;

/// Each with its owner, group and mode.
pub(crate) const FILES: [(&str, u32, u32, u32); 10] = [
    ("J1", JOE, SRC, 0o600),
    ("J2", JOE, SRC, 0o640),
    ("J3", JOE, SRC, 0o2666),
    ("J4", JOE, SRC, 0o700),
    ("E5", EZK, SRC, 0o750),
    ("E6", EZK, FAC, 0o750),
    ("E7", EZK, SRC, 0o4775),
    ("E8", EZK, FAC, 0o775),
    ("E9", EZK, SRC, 0o6700),
    ("E10", EZK, SRC, 0o000),
];

/// For each mask, the view of each file by the one of the two who does not own it.
pub(crate) const VIEWS: [(&str, &str); 12] = [
    ("+000", "· · · · · · · · · ·"),
    ("+007", "· · A · · · A A · ·"),
    ("+070", "· A A · A · A · · ·"),
    ("+077", "· A A · A · A A · ·"),
    ("-007", "v A · v A v · · v v"),
    ("-070", "v · · v · v · A v v"),
    ("-077", "v · · v · v · · v v"),
    ("-004", "v A · v A v · · v v"),
    ("-002", "v A · v A v A A v v"),
    ("-400", "v A A v A v · A · v"),
    ("-200", "v A · v A v A A · v"),
    ("-000", "v A A v A v A A v v"),
];

/// A script that makes [`FILES`].
pub(crate) fn making_files() -> String {
    let install =
        |(name, uid, gid, mode)| format!("install -o {uid} -g {gid} -m {mode:o} /dev/null {name}");
    FILES.map(install).join("\n")
}

/// `A` for readable, `v` for only visible and `·` for hidden, on which all ways to look must agree.
fn view(nfs: &Nfs3, dir: &Handle, name: &str) -> char {
    let found = nfs.walk(dir, name);
    assert_eq!(nfs.ls(dir).contains(&name.to_owned()), found.is_ok(), "{name} in the listing");
    match found.map(|file| nfs.cat(&file)) {
        Ok(Ok(_)) => 'A',
        Ok(Err(Error::Acces)) => 'v',
        Err(Error::NoEnt) => '·',
        other => panic!("{name}: {other:?}"),
    }
}

#[test]
fn every_mask_gives_the_documented_view() {
    check_every_mask(|site, auth| {
        let (nfs, root) = (site.client_with(auth), site.root.clone());
        move |name: &str| view(&nfs, &root, name)
    });
}

/// `viewer` gives one caller's view of a name in the site's root.
pub(crate) fn check_every_mask<V: Fn(&str) -> char>(viewer: impl Fn(&Site, Auth) -> V) {
    check_every_mask_with("rw", viewer);
}

pub(crate) fn check_every_mask_with<V: Fn(&str) -> char>(
    options: &str,
    viewer: impl Fn(&Site, Auth) -> V,
) {
    let site = Site::new(options, &making_files());
    let joe = viewer(&site, Auth::sys(JOE, SRC, &[]));
    let ezk = viewer(&site, Auth::sys(EZK, SRC, &[FAC]));
    for rule in ["uid MASK 1001 1002", "gid MASK 2001 -1"] {
        for (mask, expected) in VIEWS {
            let rule = rule.replace("MASK", mask);
            site.reload(&format!("{options}, cloak_list = {rule}"));
            let row = FILES.map(|(name, uid, ..)| {
                let (owner, other) = if uid == JOE { (&joe, &ezk) } else { (&ezk, &joe) };
                assert_ne!(owner(name), '·', "{rule}: {name} for its owner");
                other(name).to_string()
            });
            assert_eq!(row.join(" "), expected, "{rule}");
        }
    }
}

#[test]
fn rules_judge_server_ids_and_all_that_cover_a_file_must_agree() {
    let site = Site::new("rw", "install -o 5000 -g 6000 -m 1644 /dev/null file");
    for (options, caller, expected) in [
        ("cloak_list = uid +000 4000 4999  uid +000 5001 -1", 7, 'A'),
        ("cloak_list = uid +000 5000", 7, '·'),
        ("cloak_list = uid +100 5000", 7, 'A'),
        ("cloak_list = uid +004 5000  gid -100 6000", 7, '·'),
        ("cloak_list = uid +000 5000, cloak_list = gid +004 6000", 7, '·'),
        ("cloak_list = uid +000 5000, no_root_squash", 0, '·'),
        ("cloak_list = uid +000 5000, range_map = id 100 map 5000", 100, 'A'),
        ("cloak_list = uid +000 5000, range_map = id 100 map 5000", 5000, '·'),
        ("cloak_list = uid +000 100, range_map = id 100 map 5000", 7, 'A'),
        ("cloak_list = uid +040 5000, range_map = id 100 map 6000", 100, 'A'),
        ("cloak_list = uid +000 5000, anonuid=5000, range_map = id 100 map 10", 7, 'A'),
    ] {
        site.reload(options);
        assert_eq!(view(&site.client(caller), &site.root, "file"), expected, "{options}: {caller}");
    }
}

/// One object of each kind, all open to the world, so that only the cloak keeps [`OTHER`] out.
const HIDDEN: [&str; 4] = ["file", "dir", "link", "fifo"];

fn site_with_hidden_objects() -> Site {
    let script = format!(
        "{SAMPLES}
         echo secret > file; ln -s file link; mkfifo fifo
         chown -h 1000:1000 file link fifo; chmod -R a+rwX .
         install -o {OTHER} /dev/null mine"
    );
    Site::new(OWNERS_ONLY, &script)
}

#[test]
fn a_hidden_name_does_not_exist_and_cannot_be_taken() {
    let site = site_with_hidden_objects();
    let (nfs, before) = (site.client(OTHER), site.tree.snapshot());
    assert_eq!(nfs.ls(&site.root), ["mine"]);
    for hidden in HIDDEN {
        let check = |attempt: &str, outcome, expected| {
            assert_eq!(outcome, Err(expected), "{attempt} {hidden}");
            assert!(nfs.carried().attrs.iter().all(|it| it.uid != USER), "{attempt} {hidden}");
        };
        check("LOOKUP", nfs.lookup(&site.root, hidden).map(drop), Error::NoEnt);
        check("MOUNT", nfs.mount(site.tree.path(hidden)).map(drop), Error::NoEnt);
        for (attempt, call) in REMOVALS {
            check(attempt, call(&nfs, &site.root, hidden.as_bytes()), Error::NoEnt);
        }
        for (attempt, call) in CLAIMS {
            check(attempt, call(&nfs, &site.root, hidden.as_bytes()), Error::Acces);
        }
    }
    assert_eq!(site.tree.snapshot(), before);
}

#[test]
fn a_hidden_handle_is_refused_with_no_attributes() {
    let site = site_with_hidden_objects();
    let (owner, nfs, before) = (site.client(USER), site.client(OTHER), site.tree.snapshot());
    for hidden in HIDDEN {
        let aimed = Samples::all(&owner.walk(&site.root, hidden).unwrap());
        for (name, _, call) in PROCEDURES {
            assert_eq!(call(&nfs, &aimed), Err(Error::Acces), "{name} on {hidden}");
            let Carried { attrs, wcc } = nfs.carried();
            assert_eq!(attrs, [], "{name} on {hidden}");
            assert!(wcc.iter().all(|wcc| wcc.before.is_none()), "{name} on {hidden}");
        }
    }

    let [file, dir, mine] = [(&owner, "file"), (&owner, "dir"), (&nfs, "mine")]
        .map(|(caller, name)| caller.walk(&site.root, name).unwrap());
    let check = |outcome| {
        assert_eq!(outcome, Err(Error::Acces));
        assert!(nfs.carried().attrs.iter().all(|attrs| attrs.uid != USER));
    };
    check(nfs.link(&file, &site.root, "stolen"));
    check(nfs.link(&mine, &dir, "planted"));
    check(nfs.rename(&dir, "file", &site.root, "stolen"));
    check(nfs.rename(&site.root, "mine", &dir, "planted"));
    check(nfs.lookup(&dir, ".").map(drop));
    check(nfs.lookup(&dir, "..").map(drop));
    assert_eq!(site.tree.snapshot(), before);
    assert_eq!(owner.cat(&file).unwrap(), "secret\n");
}

#[test]
fn a_handle_is_judged_alone_and_a_mount_by_its_whole_path() {
    let site =
        Site::new(OWNERS_ONLY, "mkdir -p hidden/open; touch hidden/open/file; chown 1000 . hidden");
    let (owner, nfs) = (site.client(USER), site.client(OTHER));
    assert_eq!(nfs.mount(site.tree.path("")), Ok(site.root.clone()));
    assert_eq!(nfs.getattr(&site.root).unwrap().uid, USER, "an export's root is always visible");
    assert_eq!(nfs.mount(site.tree.path("hidden/open")), Err(Error::NoEnt));

    let open = owner.mount(site.tree.path("hidden/open")).unwrap();
    assert_eq!(nfs.ls(&open), ["file"]);
    assert!(matches!(nfs.lookup(&open, ".."), Err(Error::Acces | Error::NoEnt)));
    nfs.readdirplus(&open, START, 4096, 8192).unwrap();
    assert!(
        nfs.carried().attrs.iter().all(|attrs| attrs.uid != USER),
        "`..` gives the parent away"
    );
}

#[test]
fn a_directory_of_hidden_entries_looks_empty_but_stays() {
    let site = Site::new(OWNERS_ONLY, "mkdir -m 777 dir spare; install -o 1000 /dev/null dir/file");
    let nfs = site.client(OTHER);
    assert_eq!(nfs.ls(&nfs.walk(&site.root, "dir").unwrap()), [""; 0]);
    assert_eq!(nfs.rmdir(&site.root, "dir"), Err(Error::NotEmpty));
    assert_eq!(nfs.rename(&site.root, "spare", &site.root, "dir"), Err(Error::NotEmpty));
}

#[test]
fn paging_advances_past_thousands_of_hidden_entries() {
    let site = Site::new(OWNERS_ONLY, "");
    let (mut few, mut many) = (Vec::new(), Vec::new());
    for number in 0..6000 {
        let name = format!("{number:04}");
        let (uid, names) = if number % 2000 == 7 { (OTHER, &mut few) } else { (USER, &mut many) };
        File::create(site.tree.path(&name)).unwrap();
        chown(site.tree.path(&name), Some(uid), None).unwrap();
        names.push(name);
    }
    assert_eq!(site.client(OTHER).ls(&site.root), few);
    assert_eq!(site.client(USER).ls(&site.root), many);
    assert_eq!(site.client(1002).ls(&site.root), [""; 0]);
}

#[test]
fn a_change_made_on_the_server_shows_in_the_very_next_reply() {
    let site =
        Site::new("rw, cloak_list = uid +004 1000 1999", "install -o 1000 -m 644 /dev/null file");
    let nfs = site.client(OTHER);
    let file = nfs.walk(&site.root, "file").unwrap();
    assert_eq!(view(&nfs, &site.root, "file"), 'A');
    // A watch on the directory would miss what is done through this name.
    fs::hard_link(site.tree.path("file"), site.tree.path("../alias")).unwrap();
    for path in ["file", "../alias"] {
        for (change, expected) in
            [("chmod 640", '·'), ("chown 1001", 'A'), ("chown 1000", '·'), ("chmod 644", 'A')]
        {
            site.tree.sh(&format!("{change} {path}"));
            assert_eq!(view(&nfs, &site.root, "file"), expected, "{change} {path}");
            assert_eq!(nfs.getattr(&file).is_ok(), expected == 'A', "{change} {path}");
        }
    }
}

#[test]
fn no_client_cache_reports_a_directory_as_changed_when_the_user_changes() {
    for (option, distinct) in [("", 1), (", no_client_cache", 4)] {
        let site = Site::new(&format!("{OWNERS_ONLY}{option}"), "");
        let (mut nfs, before) = (site.client(USER), site.tree.snapshot());
        let mut ctimes = Vec::from([USER, OTHER, USER, OTHER].map(|uid| {
            nfs.rpc.set_auth(Auth::sys(uid, uid, &[]));
            nfs.access(&site.root, access::LOOKUP).unwrap();
            nfs.carried().attrs[0].ctime
        }));
        ctimes.sort();
        ctimes.dedup();
        assert_eq!(ctimes.len(), distinct, "{option}");
        assert_eq!(site.tree.snapshot(), before);
    }
}
