//! What an ordinary, mapped user does in a home directory.

use std::fs;

use testkit::{Guest, Server, wait_for};

use crate::setup::{
    ALICE, Folder, RANGE_MAP, SHORT_LEASE, mount, start_client_daemons, usual_server,
};

crate::on_every_version!(
    git_sed_and_tar_work: v4_2,
    a_large_directory_is_listed_and_removed: none,
    a_copy_outlives_the_server: v3,
);

/// A real tree with symlinks, from a package that git depends on.
const REAL_TREE: &str = "/usr/share/perl/*.*.*/Pod /usr/share/common-licenses";

/// Exports Alice's home, filled by `script`, and mounts it on `/mnt`.
fn mount_home(guest: &mut Guest, version: &str, script: &str) -> (Folder, Server) {
    let home = Folder::with(&format!("{script}\nchown -hR {} .", ALICE.on_server));
    let exports = format!("{} {}(rw, {RANGE_MAP})", home.path(), Guest::IPV4);
    let server = usual_server(&exports).args(SHORT_LEASE).start();
    start_client_daemons(guest);
    mount(guest, home.path(), &format!("vers={version}"), "/mnt");
    (home, server)
}

fn git_sed_and_tar_work(guest: &mut Guest, version: &str) {
    let (home, _server) = mount_home(guest, version, "");
    let originals = Folder::with(&format!(
        "mkdir tree; cp -a {REAL_TREE} tree
        chmod -R a-w tree/Pod/Simple
        ln tree/common-licenses/Apache-2.0 tree/hard-link
        tar -cf tree.tar tree

        export GIT_CONFIG_GLOBAL=/dev/null
        git init -q --bare -b main origin.git
        git --git-dir=origin.git --work-tree=tree add .
        git --git-dir=origin.git --work-tree=tree -c user.name=A -c user.email=a@test commit -qm one
        chown -hR {0}:{0} .",
        ALICE.in_guest
    ));

    unpack_and_compare(guest, &originals, &home);
    clone_edit_and_collect(guest, &originals, &home);

    let owners = "-printf '%U:%G\\n' | sort -u";
    assert_eq!(home.shell(&format!("find . {owners}")), ALICE.on_server);
    let seen = guest.run_as(ALICE.in_guest, &format!("find /mnt {owners}"));
    assert_eq!(seen, format!("{0}:{0}", ALICE.in_guest));
}

fn unpack_and_compare(guest: &mut Guest, originals: &Folder, home: &Folder) {
    let from = originals.path();
    let compare = format!("diff -r --no-dereference {from}/tree tree");
    guest.run_as(ALICE.in_guest, &format!("cd /mnt; tar -xpf {from}/tree.tar; {compare}"));
    home.shell(&compare);

    // tar keeps whole seconds, and a directory's size and links depend on its history.
    let describe =
        "find tree -type d -printf '%M %Ts %p\\n' -o -printf '%M %Ts %n %s %p\\n' | sort";
    let expected = originals.shell(describe);
    for kind in ["lrwxrwxrwx", "-r--r--r--", "dr-xr-xr-x"] {
        assert!(expected.contains(kind), "the tarball should hold a {kind}");
    }
    assert_eq!(home.shell(describe), expected);
    assert_eq!(guest.run_as(ALICE.in_guest, &format!("cd /mnt; {describe}")), expected);
}

fn clone_edit_and_collect(guest: &mut Guest, originals: &Folder, home: &Folder) {
    let changed = guest.run_as(
        ALICE.in_guest,
        &format!(
            "git clone -q {}/origin.git /mnt/clone
            cd /mnt/clone
            sed -i 's/Apache License/Edited License/' hard-link
            git status --porcelain
            git -c user.name=A -c user.email=a@test commit -qam two
            git gc -q
            git fsck --strict --no-progress
            git status --porcelain",
            originals.path()
        ),
    );
    assert_eq!(changed, " M hard-link");

    let git = "git -c safe.directory='*' --git-dir=clone/.git";
    home.shell(&format!("{git} fsck --strict; grep -q 'Edited License' clone/hard-link"));
    assert_eq!(home.shell(&format!("{git} log --format=%s")), "two\none");
    assert_eq!(home.shell(&format!("{git} count-objects")), "0 objects, 0 kilobytes");
}

fn a_large_directory_is_listed_and_removed(guest: &mut Guest, version: &str) {
    let (home, _server) = mount_home(guest, version, "mkdir many; touch many/file-{0001..5000}");

    let listing = guest.run_as(ALICE.in_guest, "ls /mnt/many");
    assert!(listing.lines().eq((1..=5000).map(|n| format!("file-{n:04}"))), "{listing}");

    // With nothing cached, removals and further pages of the listing interleave.
    guest.run("echo 3 > /proc/sys/vm/drop_caches");
    assert_eq!(guest.run_as(ALICE.in_guest, "rm -r /mnt/many; ls -A /mnt"), "");
    assert_eq!(home.shell("ls -A"), "");
}

fn a_copy_outlives_the_server(guest: &mut Guest, version: &str) {
    const HALF: u64 = 16 << 20;
    let (home, mut server) = mount_home(guest, version, "");
    let source = Folder::with(&format!("head -c {} /dev/urandom > data", 2 * HALF));
    let data = format!("{}/data", source.path());
    let bytes_on_server = || fs::metadata(format!("{}/copy", home.path())).map_or(0, |m| m.len());

    // The copy reads a pipe that gets its second half only once the server is dead. The client is
    // told to write back early, so the server dies with writes in flight and uncommitted.
    guest.run("mkfifo /run/second-half; echo 1000000 > /proc/sys/vm/dirty_background_bytes");
    let copy = guest.start(
        ALICE.in_guest,
        &format!("cp <(head -c {HALF} {data}; cat /run/second-half) /mnt/copy"),
    );
    wait_for("the copy to be under way", || (bytes_on_server() > HALF / 4).then_some(()));
    server.kill();
    assert!(bytes_on_server() <= HALF);

    let feeder = guest.start(0, &format!("tail -c {HALF} {data} > /run/second-half"));
    server.restart();
    guest.finish(feeder);
    guest.finish(copy);

    home.shell(&format!("cmp {data} copy"));
    guest.run("echo 3 > /proc/sys/vm/drop_caches");
    guest.run_as(ALICE.in_guest, &format!("cmp {data} /mnt/copy"));
}
