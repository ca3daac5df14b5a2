//! `audit`, `dircache` and `owners=xattr` under each front end, and `check --source`.

mod audit;
mod check_source;

use testkit::client::nfs3::{Error, How, SetAttrs};
use testkit::isolated;
use testkit::smb::smbclient;

use crate::fuse::Mount;
use crate::site::{Host, Shorthand, Site, TABARD, Tree, USER, client};

const RECORD: &str = "python3 -IS -c 'import os, sys
for path in sys.argv[1:]: print(os.getxattr(path, \"user.containers.override_stat\").decode())'";

#[test]
fn a_server_without_privileges_serves_many_users() {
    isolated(|| {
        let tree = Tree::new("echo sent > ../sent").given_to_user();
        let exports = tree.exports("rw,owners=xattr,smb=data");
        let mut site = Site::start(Host::User.launch().exports(exports), tree);
        let ann = site.client(2001);
        let dir = ann.mkdir(&site.root, "ann", SetAttrs::mode(0o755)).unwrap().handle;
        let file = ann.create(&dir, "diary", How::Guarded(SetAttrs::mode(0o600))).unwrap().handle;
        ann.put(&file, "private").unwrap();
        site.server.restart();

        let ann = site.client(2001);
        assert_eq!(ann.cat(&file).unwrap(), "private");
        for stranger in [site.client(2002), site.client(USER), site.client(0)] {
            assert_eq!(stranger.getattr(&file).unwrap().uid, 2001);
            assert_eq!(stranger.cat(&file), Err(Error::Acces));
            assert_eq!(stranger.remove(&dir, "diary"), Err(Error::Acces));
        }

        site.server.add_user("carol", 2003, 2004);
        let smb = |it| smbclient(&site.server, "carol", "data", &[], &site.tree.expand(it));
        smb("put $TOP/sent carol").unwrap();
        let refusal = format!("{:?}", smb("get ann/diary $TOP/got"));
        assert!(refusal.contains("NT_STATUS_ACCESS_DENIED"), "{refusal}");
        let records = site.tree.sh(&format!("{RECORD} ann ann/diary carol"));
        assert!(
            records.starts_with("2001:2001:0755:dir\n2001:2001:0600:file\n2003:2004:"),
            "{records}"
        );
        assert_eq!(site.tree.sh("find . ! -uid 1000"), "");
    });
}

#[test]
fn serving_a_folder_with_owners_squashes_nobody_but_root() {
    let tree = Tree::new("").given_to_user();
    let launch = Host::User.launch().args([tree.path("").to_str().unwrap(), "-o", "owners=xattr"]);
    let site = Site::start(launch, tree);
    for (uid, owner) in [(2001, 2001), (0, USER)] {
        let file = site.client(uid).touch(&site.root, &uid.to_string()).unwrap().handle;
        assert_eq!(site.client(uid).getattr(&file).unwrap().uid, owner);
    }
}

#[test]
fn owners_and_the_cache_hold_under_fuse() {
    isolated(|| {
        let tree = Tree::new("");
        let mount = Mount::of_export(&tree, "owners=xattr,dircache=1h");
        let shown = mount.sh("mkdir d; echo hi > d/f; ln -s f d/l; mkfifo d/p; chown -hR 7:8 d
            chmod 640 d/f; cat d/l; stat -c '%u:%g %A' d/*
            setpriv --reuid 9 --regid 9 --clear-groups cat d/f 2>&1 || true");
        assert_eq!(
            shown,
            "hi\n7:8 -rw-r-----\n7:8 lrwxrwxrwx\n7:8 prw-r--r--\ncat: d/f: Permission denied"
        );
        assert_eq!(tree.sh("stat -c '%u %A' d/* | uniq"), "0 -rw-------");
    });
}

#[test]
fn owners_need_a_source_with_extended_attributes() {
    isolated(|| {
        let tree = Tree::new("mount -t ramfs none .");
        let refusal = Host::Root.launch().exports(tree.exports("owners=xattr")).try_start().err();
        assert!(format!("{refusal:?}").contains("cannot hold `user.` extended attributes"));
        tree.sh("umount -l .");
    });
}

#[test]
fn the_cache_hides_no_change_made_through_another_export_and_none_from_cloaking() {
    let tree = Tree::new("mkdir -m 777 sub; echo a > sub/f; chown 7 sub/f");
    let exports = "$TOP/export 127.0.0.1(rw,dircache=1h)
        $TOP/export/sub 127.0.0.1(rw,dircache=1h,cloak_list=uid +000 1 -1)";
    let site = Site::start(Host::Root.launch().exports(tree.expand(exports)), tree);
    let client = site.client(7);
    let cached = client.walk(&site.root, "sub").unwrap();
    let cloaked = client.mount(site.tree.path("sub")).unwrap();
    assert_eq!([client.ls(&cached), client.ls(&cloaked)], [["f"]; 2]);

    site.tree.sh("chown 8 sub/f; touch sub/g");
    assert_eq!([client.ls(&cached), client.ls(&cloaked)], [["f"], ["g"]]);
    client.touch(&cloaked, "h").unwrap();
    assert_eq!(client.ls(&cached), ["f", "g", "h"]);
}

#[test]
fn any_source_is_served_from_the_command_line() {
    let server = Host::Root.launch().args(["mem:", "-o", "dircache=5s"]).start();
    assert!(server.stdout().contains(" 127.0.0.1:/ /mnt"), "{}", server.stdout());
    let client = client(&server, USER);
    let root = client.mount("/").unwrap();
    client.touch(&root, "f").unwrap();
    assert_eq!(client.ls(&root), ["f"]);
}

/// The exit status of a command, and all that it printed.
fn run(tree: &Tree, args: &str) -> (String, String) {
    let run = format!("{TABARD:?} {} --state ../state &> ../said", tree.expand(args));
    (tree.sh(&format!("{run} && echo 0 || echo $?")), tree.sh("cat ../said"))
}

#[test]
fn check_prints_sources_and_layers_so_that_they_read_the_same() {
    isolated(|| {
        let tree = Tree::new("");
        let written = "/a *(SOURCE=NFS://[0:0::1]:7/x/?MountPort=9, dircache=1500MS, audit=log)\r\n\
                   /b *(source=mem:, dircache=2m, Owners=XATTR)\r\n";
        std::fs::write(tree.path("../exports"), written).unwrap();
        let check = format!("{TABARD:?} check --state ../state --exports");
        let shown = tree.sh(&format!("{check} $PWD/../exports 2> /dev/null | tee ../again"));
        assert!(shown.contains("source=nfs://[::1]:7/x?mountport=9,dircache=1500ms,audit=/"));
        assert!(shown.ends_with("source=mem:,owners=xattr,dircache=120s)"), "{shown}");
        assert_eq!(tree.sh(&format!("{check} ../again 2> /dev/null")), shown);
        assert!(!tree.path("../log").exists());
    });
}
