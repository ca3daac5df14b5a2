//! `mirror pull`.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use testkit::{Conduct, isolated, wait_for};

use super::mirrored::Mirrored;
use crate::site::TABARD;

/// Leaves `old` in `second`, and publishes a `dir` with 60 new files.
const BEHIND: &str = "publish dir; pull; cp -r dir old; mkdir dir/new
    for n in {1..60}; do head -c 9000 /dev/urandom > dir/new/$n; done; publish dir";

#[test]
fn a_copy_has_the_same_files_and_loses_the_same() {
    let site = Mirrored::new();
    let same = "cmp repo/root second/root; diff -r repo/objects second/objects";
    site.run("publish dir; cp -r dir old; echo second > dir/file; publish dir");
    site.run("pull; serves dir; WEB=$KEY.repo@file://$PWD/second gets old --serial 1");
    site.run(&format!("echo third > dir/file; publish dir --keep 0s; pull; {same}"));
    site.run(&format!("tabard key new next; tabard key rotate key next --to repo; pull; {same}"));
    site.run("serves dir");
}

#[test]
fn one_changed_file_costs_a_few_objects_and_no_walk() {
    let site = Mirrored::new();
    site.run(
        r"for d in dir/{a,b,c}/{1..5}; do mkdir -p $d; head -c 200000 /dev/urandom > $d/file; done
        publish dir; pull",
    );
    let all = site.mirror.take_traffic().bytes;
    assert_eq!(site.run("pull | field objects_fetched"), "0");
    site.mirror.take_traffic();
    let touched = site.run(
        r"echo changed > dir/a/1/file; publish dir > /dev/null
        strace -f -e %file -o trace ./tabard --state client mirror pull $WEB --to second >&2
        grep -oP 'objects/../\w+' trace | sort -u | wc -l; serves dir",
    );
    let traffic = site.mirror.take_traffic();
    // The root, the history, three pages and a chunk.
    assert_eq!(traffic.paths.len(), 6);
    assert!(traffic.bytes < all / 100, "{} of {all}", traffic.bytes);
    // Those five, the old top, and what stands beside the way down: 3 and 4.
    assert_eq!(touched, "13");
}

#[test]
fn a_pull_that_is_killed_leaves_the_last_snapshot_and_is_resumed() {
    let site = Mirrored::new();
    site.run(BEHIND);
    let count = || site.run("find second/objects -type f ! -name '*.*' | wc -l").parse::<usize>();
    let (before, asked) = (count().unwrap(), Arc::new(AtomicUsize::new(0)));
    site.mirror.behave(move |_| match asked.fetch_add(1, Ordering::SeqCst) {
        ..=40 => Conduct::Honest,
        _ => Conduct::Stall,
    });
    site.run("echo 'snapshots.timeout = \"10m\"' > config");
    let mut pull = (Command::new(TABARD).current_dir(site.path("")).stdout(Stdio::null()))
        .args(["--state", "client", "--config", "config", "mirror", "pull", "--to", "second"])
        .arg(site.address())
        .spawn()
        .unwrap();
    wait_for("40 objects", || (count() == Ok(before + 40)).then_some(()));
    site.mirror.spoil("", Conduct::Honest);
    site.says("serves old; fails 1 pull", "another publish or pull");
    pull.kill().and_then(|()| pull.wait()).unwrap();

    // In all it takes the history, two pages and 60 chunks.
    assert_eq!(site.run("serves old; pull | field objects_fetched; serves dir"), "23");
}

#[test]
fn a_kill_at_any_step_of_the_commit_leaves_a_whole_snapshot() {
    let outcomes = Mirrored::new().run(
        r"(publish dir; pull; cp -r dir old; echo second > dir/file; publish dir) > /dev/null
        client verify $WEB >&2; mv second before
        for step in renameat:1 fsync:{1,3,7} rename:1 unlink:1; do
            rm -rf second; cp -a before second
            fails 137 strace -f -o /dev/null -e inject=${step%:*}:signal=KILL:when=${step#*:} \
                ./tabard --state client mirror pull $WEB --to second > /dev/null
            if cmp -s second/root before/root; then serves old; echo old; else serves dir; echo new; fi
            pull > /dev/null; diff -r repo/objects second/objects; cmp repo/root second/root
        done",
    );
    assert!(outcomes.starts_with("old") && outcomes.ends_with("new"), "{outcomes}");
}

#[test]
fn a_full_disk_leaves_the_last_snapshot_and_gets_its_space_back() {
    isolated(|| {
        let site = Mirrored::new();
        site.run(&format!("mkdir second; mount -t tmpfs -o size=200k tmpfs second; {BEHIND}"));
        site.says("fails 1 pull; serves old", "No space left");
        assert_eq!(site.run("find second/objects -type f | wc -l"), "3");
        site.run("mount -o remount,size=2m second; pull; serves dir");
    });
}

#[test]
fn a_recheck_mends_the_copy() {
    let site = Mirrored::new();
    site.run("mkdir -p dir/a/b; echo deep > dir/a/b/file; publish dir; pull");
    site.run("set -- second/objects/*/*; rm $1 $2; echo junk > $3");
    assert_eq!(site.run("pull --recheck | field objects_fetched; serves dir"), "3");
}

#[test]
fn a_copy_never_goes_back_nor_becomes_another() {
    let site = Mirrored::new();
    site.run("publish dir; cp -a repo stale; publish --renew; pull; rm -r client");
    site.says("WEB=$KEY.repo@file://$PWD/stale fails 1 pull", "would be a rollback");
    site.run("tabard publish dir --key key --to sibling");
    site.says("WEB=$KEY.sibling@file://$PWD/sibling fails 1 pull", "holds another repository");
    site.run("cmp repo/root second/root");
}

#[test]
fn a_revocation_is_passed_on_and_kept() {
    let site = Mirrored::new();
    site.run("publish dir; pull; cp -a repo hiding; tabard key revoke key --to repo");
    site.says("fails 1 pull", "is revoked");
    let is_served = "rm -rf client; fails 1 client verify $KEY.repo@file://$PWD/second";
    site.says(is_served, "is revoked");
    site.run("rm -r client repo; mv hiding repo; publish --renew; pull");
    site.says(is_served, "is revoked");
}

#[test]
fn a_copy_that_cannot_show_a_revocation_says_so() {
    let site = Mirrored::new();
    site.run("publish dir; pull; tabard key new next; tabard key rotate key next --to repo");
    site.says("tabard key revoke next --to repo; fails 1 pull", "stop serving it");
}
