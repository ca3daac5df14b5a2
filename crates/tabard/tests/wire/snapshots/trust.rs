//! Which roots a client accepts, from one run to the next.

use std::time::SystemTime;

use snapshot::{Root, RootFile, Signed, SigningKey};
use testkit::MockMirror;

use super::mirrored::Mirrored;

/// Signs the root anew, as if the clock were `hours` ahead.
pub(super) fn shift_start(site: &Mirrored, hours: i64) {
    let read = |name| std::fs::read(site.path(name)).unwrap();
    let key = SigningKey::from_openssh(&read("key"), || unreachable!()).unwrap();
    let mut file = RootFile::parse(&read("repo/root")).unwrap();
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let (start, serial) = (now.saturating_add_signed(hours * 3600), file.root.serial + 1);
    file.root = Signed::new(&Root { start, serial, ..Root::clone(&file.root) }, &key).unwrap();
    std::fs::write(site.path("repo/root"), file.encode()).unwrap();
}

#[test]
fn a_root_counts_only_in_its_time() {
    let site = Mirrored::new();
    site.run("publish dir --valid 24h");
    shift_start(&site, -1);
    assert_eq!(site.run("client verify $WEB 2>&1 > /dev/null"), "");
    shift_start(&site, -20);
    site.says("client verify $WEB 2>&1", "the root expires in");
    shift_start(&site, -25);
    for command in ["client verify $WEB", "client get $WEB out", "pull"] {
        site.says(&format!("fails 1 {command}"), "expired at");
    }
    shift_start(&site, 1);
    site.run("client verify $WEB");
    shift_start(&site, 2);
    site.says("fails 1 client verify $WEB", "check the clocks");
}

#[test]
fn a_root_older_than_one_seen_is_refused_in_later_runs() {
    let site = Mirrored::new();
    site.run("publish dir; cp -a repo stale; echo second > dir/file; publish dir; gets dir");
    site.run("mv repo fresh; cp -a stale repo; ./tabard --state newcomer verify $WEB");
    site.says("fails 1 client verify $WEB", "serial 1 is a rollback");
    site.says("fails 1 client verify $KEY.repo@file://$PWD/stale", "serial 1 is a rollback");
    site.says("echo fork > dir/file; publish dir; fails 1 client verify $WEB", "another root");
    let record = "client/snapshots/trust.1/$KEY.repo";
    site.says(&format!("echo junk > {record}; fails 1 client verify $WEB"), "is damaged");
    site.run(&format!("rm {record}; gets dir"));
}

#[test]
fn the_freshest_mirror_is_preferred() {
    let site = Mirrored::new();
    site.run("publish dir; cp -a repo stale; echo second > dir/file; publish dir");
    let stale = MockMirror::start(site.path("stale"));
    site.run(&format!("WEB=$KEY.repo@{} gets dir --mirror {}", stale.url(), site.mirror.url()));
    assert_eq!(stale.take_traffic().paths, ["root"]);
}

#[test]
fn a_change_of_key_is_never_taken_back() {
    let site = Mirrored::new();
    site.run("publish dir; cp -a repo stolen; tabard key new next; tabard key new thiefs");
    site.run("tabard key rotate key next --to repo; gets dir; mv repo real; mv stolen repo");
    site.run("publish --renew; publish --renew");
    site.says("fails 1 client verify $WEB", "does not follow the change of key");
    // Nor can the thief end the address by revoking a successor of his own.
    site.run("tabard key rotate key thiefs --to repo; tabard key revoke thiefs --to repo");
    site.says("fails 1 client verify $WEB", "does not follow the change of key");
    site.run("rm -r repo; mv real repo; gets dir");
}

#[test]
fn a_revocation_from_any_mirror_holds_for_good() {
    for revoked in ["key", "next"] {
        let site = Mirrored::new();
        site.run("publish dir; cp -a repo before; tabard key new next");
        site.run(&format!(
            "tabard key rotate key next --to repo; cp -a repo honest
            tabard key revoke {revoked} --to honest"
        ));
        let honest = "$KEY.repo@file://$PWD/honest";
        site.says(&format!("fails 1 client verify {honest} --mirror ${{WEB#*@}}"), "is revoked");
        site.says("fails 1 client verify $WEB", "is revoked");
        site.says("fails 1 client verify $KEY.repo@file://$PWD/before", "is revoked");
    }
}

#[test]
fn an_authority_must_prove_that_it_holds_no_revocation() {
    let site = Mirrored::new();
    let key = site.run("publish dir > /dev/null; mkdir -p list/revoked; tabard key new warden");
    let flag = format!("--authority {key}.authority@file://$PWD/authority");
    let (announce, verify) =
        ("tabard publish list --key warden --to authority", format!("client verify $WEB {flag}"));
    site.says(&format!("fails 1 {verify}"), "the authority");
    site.run(&format!("{announce}; {verify}"));

    let forge = "tabard key revoke warden > list/revoked/$KEY";
    site.says(&format!("{forge}; {announce}; {verify} 2>&1"), "it is ignored");

    site.run(&format!("tabard key revoke key > list/revoked/$KEY; {announce}"));
    site.says(&format!("mv authority/objects withheld; fails 1 {verify}"), "the authority");
    site.says(&format!("mv withheld authority/objects; fails 1 {verify}"), "is revoked");
    site.says("fails 1 client verify $WEB", "is revoked");
}
