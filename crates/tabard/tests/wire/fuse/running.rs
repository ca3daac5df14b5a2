//! Starting, ending, and living beside other things.

use std::fs::File;

use testkit::{Server, isolated, shell, wait_for};

use super::Mount;
use crate::site::{Shorthand, Site, TABARD, Tree};

fn mounted(tree: &Tree) -> String {
    tree.sh("findmnt -rn -t fuse.tabard -o SOURCE,VFS-OPTIONS || true")
}

#[test]
fn a_signal_unmounts_and_an_unmount_ends_the_program() {
    isolated(|| {
        let tree = Tree::new("touch file");
        let mut mount = Mount::of_export(&tree, "ro,NoExec,SUID,dev");
        assert_eq!(mounted(&tree), tree.expand("$TOP/export ro,nosuid,nodev,noexec,relatime"));
        assert!(mount.terminate().success());
        assert_eq!(mounted(&tree), "");

        let mut mount = Mount::of_export(&tree, "rw");
        tree.sh("mount -i -o remount,ro ../mnt; ! touch ../mnt/file 2> /dev/null");
        tree.sh("umount ../mnt");
        assert!(mount.wait().success());

        let mut mount = Mount::of_export(&tree, "rw");
        let in_use = File::open(tree.path("../mnt/file")).unwrap();
        assert!(mount.terminate().success());
        assert_eq!(mounted(&tree), "");
        assert_eq!(in_use.metadata().unwrap_err().kind(), std::io::ErrorKind::NotConnected);
    });
}

#[test]
fn a_killed_mount_keeps_what_was_written_and_the_next_says_how_to_clear_it() {
    isolated(|| {
        let tree = Tree::new("");
        let mut mount = Mount::of_export(&tree, "rw");
        mount.sh("echo text > file");
        mount.child.kill().unwrap();
        mount.wait();
        let said = tree.sh(&format!("! {TABARD:?} mount . ../mnt --state ../state 2>&1"));
        assert!(said.contains("`umount -l`"), "{said}");
        tree.sh("umount -l ../mnt");
        assert_eq!(Mount::of_export(&tree, "rw").sh("cat file"), "text");
    });
}

#[test]
fn a_folder_may_be_mounted_over_itself_over_its_parent_or_inside_itself() {
    isolated(|| {
        let tree = Tree::new("mkdir -p a/b/c; echo text > a/b/c/f");
        for (source, dir, seen) in
            [("a", "a", "a/b/c/f"), ("a/b", "a", "a/c/f"), ("a", "a/b", "a/b/b")]
        {
            let _mount = Mount::start(&tree, &format!("$TABARD mount {source} {dir} -o crossmnt"));
            // More at once than there are threads. Listing a folder also looks at the one above.
            let script = format!("for _ in $(seq 24); do find {dir} > /dev/null 2>&1 & done; wait");
            tree.sh(&format!(
                "timeout -s KILL 60 bash -c '{script}'; stat {seen}; touch {dir}/new"
            ));
            assert_eq!(mounted(&tree).lines().count(), 1);
        }
        tree.sh("test -f a/new -a -f a/b/new");
    });
}

#[test]
fn it_shares_a_state_folder_and_files_with_a_server() {
    isolated(|| {
        let tree = Tree::new("mkdir state; ln -s export/state ../state");
        let launch = Server::launch(TABARD).exports(tree.exports("rw")).state(tree.path("state"));
        let site = Site::start(launch, tree);
        let mount = Mount::of_export(&site.tree, "rw");
        let nfs = site.client(1);
        nfs.put(&nfs.touch(&site.root, "file").unwrap().handle, "over NFS").unwrap();
        assert_eq!(mount.sh("ls; cat file"), "file\nover NFS");
        assert!(site.server.run(&["status"]).status.success());
    });
}

#[test]
fn an_ordinary_user_mounts_through_fusermount_for_themselves_alone() {
    isolated(|| {
        let tree = Tree::new("mkdir ../mnt ../state").given_to_user();
        shell("mknod -m 666 /run/fuse c 10 229; mount --bind /run/fuse /dev/fuse");
        let as_user = "setpriv --reuid 1000 --regid 1000 --clear-groups";
        let mut mount = Mount::start(&tree, &format!("{as_user} $TABARD mount . $TOP/mnt"));
        let script = "umask 222; echo text > ../mnt/f; cat ../mnt/f";
        assert_eq!(tree.sh(&format!("{as_user} bash -ec '{script}'")), "text");
        assert_eq!((tree.owner("f"), tree.mode("f")), ((1000, 1000), 0o444));
        assert!(tree.sh("cat ../mnt/f 2>&1 || true").ends_with("Permission denied"));
        assert!(mount.terminate().success());
        assert_eq!(mounted(&tree), "");
    });
}

#[test]
fn mount_8_runs_the_helper_for_a_line_of_fstab() {
    isolated(|| {
        let tree = Tree::new("mkdir ../mnt ../sbin ../work; echo text > f");
        let fstab = |options: &str| {
            let line = format!("$TOP/export $TOP/mnt tabard {options},state=$TOP/state 0 0");
            std::fs::write(tree.path("../fstab"), tree.expand(&line) + "\n").unwrap();
            tree.sh("mount --fstab ../fstab --all 2>&1 && cat ../mnt/f || echo status $?")
        };
        tree.sh(&tree.expand(&format!(
            "ln -s {TABARD:?} ../sbin/mount.tabard
            mount -t overlay -o lowerdir=/sbin/,upperdir=$TOP/sbin,workdir=$TOP/work none /sbin/"
        )));
        let refusal = fstab("defaults,misspelt");
        assert!(refusal.contains("`misspelt`") && refusal.contains("status "), "{refusal}");

        let options = r"noatime,nofail,_netdev,x-systemd.automount,ro,cloak_list=uid\040+000\0405";
        assert_eq!([fstab(options), fstab(options)], ["text", "text"]);
        assert_eq!(mounted(&tree), tree.expand("$TOP/export ro,nosuid,nodev,relatime"));
        tree.sh("umount ../mnt; test -f ../state/mounts.log");
        let has_ended = || shell("grep -lsa -e '--detac[h]' /proc/*/cmdline || true").is_empty();
        wait_for("the mount to end", || has_ended().then_some(()));
    });
}

#[test]
fn mistakes_are_named_and_mount_nothing() {
    isolated(|| {
        let tree = Tree::new("mkdir dir state; touch file");
        for (args, cause) in [
            (". missing", "No such file"),
            (". file", "not a directory"),
            ("missing dir", "tabard: cannot mount \"missing\": No such file"),
            ("--auto dir --authority junk", "tabard: \"junk\" is not an address"),
            ("ftp://host dir", "not supported"),
            ("state dir", "state folder"),
            ("--auto .", "would cover the state folder"),
            (". -o sec=krb5 dir", "Kerberos"),
            (". dir -o xprtsec=tls", "TLS"),
            (". dir -o source=mem:", "SOURCE"),
            (". dir --serial 1", "snapshot"),
            ("dir", "required"),
            ("--auto dir .", "cannot be used with"),
        ] {
            let said = tree.sh(&format!("{TABARD:?} mount {args} --state state 2>&1 || echo $?"));
            assert!(said.contains(cause) && said.ends_with("\n2"), "{args}: {said}");
        }
        assert_eq!(mounted(&tree), "");
    });
}

#[test]
fn open_files_take_a_quarter_of_the_descriptors_at_most() {
    isolated(|| {
        let tree = Tree::new("touch file");
        let mount = Mount::start(&tree, "prlimit --nofile=512:512 $TABARD mount . ../mnt");
        mount.python("held = [os.open('file', O_RDONLY) for _ in range(128)]\nfails(ENFILE, os.open, 'file', O_RDONLY)");
    });
}
