//! A publish that does not reach its end.

use testkit::isolated;

use super::workshop::Workshop;

/// Leaves a published `old`, and a `dir` that differs from it by `$FILES` new files.
const CHANGED: &str = "publish dir > /dev/null; cp -r dir old; echo second > dir/file
    for n in $(seq $FILES); do head -c 9000 /dev/urandom > dir/$n; done";

#[test]
fn a_kill_at_any_step_leaves_a_whole_snapshot_and_the_next_run_tidies_up() {
    isolated(|| {
        let outcomes = Workshop::new().run(&format!(
            r#"FILES=2; {CHANGED}; mv repo before; mkdir /run/memory; ln -s /run/memory/repo repo
            for step in write:1 renameat:1 fsync:{{1,3,9}} rename:1 unlink:{{2..5}}; do
                rm -rf /run/memory/repo state; cp -a before /run/memory/repo
                fails 137 strace -f -o /dev/null -e inject=${{step%:*}}:signal=KILL:when=${{step#*:}} \
                    ./tabard --state state publish dir --key key --to repo --keep 0s > /dev/null
                if cmp -s repo/root before/root; then holds old; echo old; else holds dir; echo new; fi
                publish dir --keep 0s > /dev/null; holds dir
                # Three chunks, a page and the history.
                test $(find repo/objects -type f | wc -l) = 5
            done"#
        ));
        assert!(outcomes.starts_with("old") && outcomes.ends_with("new"), "{outcomes}");
    });
}

#[test]
fn a_full_disk_leaves_the_last_snapshot_and_gets_its_space_back() {
    isolated(|| {
        let shop = Workshop::new();
        shop.run(&format!(
            "mkdir repo; mount -t tmpfs -o size=200k tmpfs repo; FILES=30; {CHANGED}"
        ));
        shop.says("fails 1 publish dir; holds old", "No space left");
        assert_eq!(shop.run("find repo/objects -type f | wc -l"), "3");
        shop.run("fails 1 cp /dev/zero repo/filler");
        shop.says("fails 1 publish --renew; holds old", "No space left");
        // This writes nothing but a root.
        shop.says("fails 1 tabard key revoke key --to repo; holds old", "root\": No space left");
        shop.run("rm repo/filler; mount -o remount,size=1m repo; publish dir; holds dir");
    });
}

#[test]
fn a_power_cut_loses_no_finished_publish_and_spoils_no_later_one() {
    isolated(|| {
        Workshop::new().run(&format!(
            r#"truncate -s 32M /run/disk; mkfs.ext4 -q /run/disk; mkdir repo
            start() {{ mount -o loop,noauto_da_alloc /run/disk repo; }}
            # Drops all that the file system has not yet written.
            cut() {{ xfs_io -x -c "shutdown $*" repo; umount repo; start; }}
            start; FILES=80; {CHANGED}; cut; holds old

            fails 137 strace -f -o /dev/null -e inject=syncfs:signal=KILL \
                ./tabard --state state publish dir --key key --to repo
            # The names reach the disk, and their bytes do not.
            cut -f; test -n "$(find repo/objects -type f -empty)"; holds old
            publish dir; cut; holds dir
            echo third > dir/file; publish dir; cut; holds dir"#
        ));
    });
}
