//! `publish`, and the trees that it meets.

use testkit::isolated;

use super::workshop::Workshop;

#[test]
fn a_tree_survives_and_each_content_is_stored_once() {
    let shop = Workshop::new();
    shop.run(
        r#"cd dir
        mkdir -p empty a/b/c many
        touch nothing $'new\nline' $'\xff\xfe' -- -dash "$(printf 'x%.0s' {1..255})" many/{1..1100}
        head -c 3000000 /dev/urandom > a/big; cp a/big a/b/twin; ln a/big link
        echo true > a/run; chmod 755 a/run
        ln -s /nowhere dangling; ln -s .. a/up
        touch -h -d '1960-01-02 03:04:05.678901234' file dangling empty"#,
    );
    let stored: u64 = shop.run("publish dir >&2; cat repo/objects/*/* | wc -c").parse().unwrap();
    assert!((3_000_000..3_100_000).contains(&stored), "{stored}");
    shop.run(
        r"holds dir
        list() { find $1 -printf '%P %y %m %T@\n' | sort; }
        diff <(list dir) <(list copy) >&2",
    );
    let again = "echo second > dir/file; publish dir > out";
    let counts = "for name in serial files_read objects_written; do field $name < out; done";
    // The chunk, the top's page and the history.
    assert_eq!(shop.run(&format!("{again}; holds dir; {counts}")), "2\n1\n3");
}

#[test]
fn renewing_and_reverting_read_no_folder_and_keep_the_terms() {
    let shop = Workshop::new();
    shop.run("cp -r dir first; publish dir --valid 90m; echo second > dir/file; publish dir");
    shop.run("mv dir second; publish dir --renew; holds second; publish --revert 1; holds first");
    assert_eq!(shop.run(r"grep '^serial\|^lifetime' repo/root"), "serial 4\nlifetime 5400");
    shop.says("publish --renew --keep 0s; fails 1 publish --revert 2", "has been collected");
    // A chunk, a page and the history.
    assert_eq!(shop.run("holds first; find repo/objects -type f | wc -l"), "3");
}

#[test]
fn private_files_are_named_and_nothing_of_them_is_stored() {
    let shop = Workshop::new();
    shop.run("publish dir; cp -r repo before; cd dir; echo a > a; mkdir -m 744 b; echo c > c");
    let said = shop.run("chmod 640 dir/c; fails 1 publish dir");
    assert!(said.contains("dir/b\", \"") && said.contains("dir/c\";"), "{said}");
    shop.run("diff -r -x .tabard repo before; publish dir --include-private; holds dir");
}

#[test]
fn an_unreadable_file_or_folder_fails_the_run() {
    let shop = Workshop::new();
    let publish = "fails 1 setpriv --bounding-set=-all \
        ./tabard --state state publish dir --key key --to repo --include-private";
    shop.says(&format!("chmod 0 dir/file; {publish}"), "dir/file\": Permission denied");
    shop.says(&format!("rm dir/file; mkdir -m 0 dir/d; {publish}"), "dir/d\": Permission denied");
    shop.run("test ! -e repo/root");
}

#[test]
fn special_files_and_the_publishers_own_are_left_out() {
    let shop = Workshop::new();
    let said = shop.run(
        r#"cp -r dir expected; mv key dir; cd dir
        mkfifo pipe; mknod null c 1 3
        python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind("socket")'
        for run in 1 2; do
            ../tabard --state state publish . --key key --to repo --include-private 2>&1
        done
        cd ..; ADDRESS=$KEY.repo@file://$PWD/dir/repo holds expected"#,
    );
    for name in ["pipe", "null", "socket", "key", "state", "repo"] {
        assert_eq!(said.matches(&format!("/dir/{name}\": ")).count(), 2, "{name}: {said}");
    }
}

#[test]
fn a_file_that_changes_while_it_is_read_is_read_again_or_refused() {
    let shop = Workshop::new();
    // Each reading finds the file at its end too early.
    let shrinking = |when| {
        format!(
            "strace -f -o /dev/null -P $PWD/dir/file -e inject=pread64:retval=0:when={when} \
             ./tabard --state state publish dir --key key --to repo"
        )
    };
    shop.says(&format!("fails 1 {}", shrinking("1+")), "dir/file\" keeps changing");
    shop.run(&format!("{}; holds dir", shrinking("1")));

    // The publisher stops once it has read the bytes, which then change under the same mtime.
    shop.run(
        r#"echo again > dir/file; touch -r dir/file was
        strace -f -o trace -P $PWD/dir/file -e inject=pread64:signal=STOP:when=1 \
            ./tabard --state state publish dir --key key --to repo &
        timeout 30 sh -c 'until grep -qs "stopped by SIGSTOP" trace; do sleep 0.01; done'
        echo AGAIN 1<> dir/file; touch -r was dir/file
        kill -CONT $(grep -m1 -o '^[0-9]*' trace); wait $!; holds dir"#,
    );
}

#[test]
fn a_write_through_an_open_mapping_is_seen() {
    isolated(|| {
        let shop = Workshop::new();
        // Only the first write to a page moves the file's times.
        shop.run(
            r#"mount -t tmpfs tmpfs dir; echo first > dir/file
            python3 -c 'if True:
                import mmap, subprocess
                with open("dir/file", "r+b") as file:
                    mapped = mmap.mmap(file.fileno(), 0)
                for letter in b"ab":
                    mapped[0] = letter
                    command = "./tabard --state state publish dir --key key --to repo"
                    subprocess.run(command.split(), check=True)'
            holds dir"#,
        );
    });
}

#[test]
fn a_recheck_mends_lost_and_damaged_objects() {
    let shop = Workshop::new();
    shop.run(
        "publish dir; objects=(repo/objects/*/*); rm ${objects[0]}
        for object in ${objects[@]:1}; do echo junk > $object; done
        publish dir --recheck; holds dir",
    );
}

#[test]
fn mistakes_are_explained() {
    let shop = Workshop::new();
    for (command, why) in [
        ("1 publish missing", "\"missing\": No such file"),
        ("1 publish dir/file", "Not a directory"),
        ("1 publish --renew", "nothing has been published"),
        ("2 publish dir --valid 0s", "1s to"),
        ("2 publish dir --opaque file", "not a directory inside"),
        ("2 publish dir --opaque ..", "not a directory inside"),
        ("2 tabard publish dir --key key --to 'my repo'", "pass --name"),
    ] {
        shop.says(&format!("fails {command}; test ! -e repo -a ! -e 'my repo'"), why);
    }
    shop.run("publish dir; tabard key new other; mkdir -p git/objects");
    shop.run("mkdir -p deep/$(printf 'd/%.0s' {1..256}); publish deep; holds deep");
    for (command, why) in [
        ("2 publish dir --name other", "is named \"repo\""),
        ("1 tabard publish dir --key other --to repo", shop.key()),
        ("1 tabard publish dir --key key --to git", "not a repository"),
        ("1 publish repo", "the repository itself"),
        ("1 flock repo/.tabard/lock ./tabard publish --renew --key key --to repo", "is writing"),
    ] {
        shop.says(&format!("fails {command}"), why);
    }
    shop.says("mv deep dir; fails 1 publish dir", "nest more than 256");
}
