//! `tabard mount --auto`, and a snapshot of links as an authority for names.

use testkit::{MockMirror, isolated, wait_for};

use crate::fuse::Mount;
use crate::site::{TABARD, Tree};

#[test]
fn links_in_an_authority_lead_to_other_snapshots_and_follow_its_changes() {
    isolated(|| {
        let tree = Tree::new("printf '[snapshots]\\nrefresh = \"1s\"' > config.toml");
        let mirror = MockMirror::start(tree.path(""));
        let key = tree.sh(&format!("{TABARD} key new key"));
        let name = |repo| format!("{key}.{repo}@{}/{repo}", mirror.url()).replace('/', ",");
        let [old, new, names] = ["old", "new", "names"].map(name);
        let publish = |script: &str, repo: &str| {
            let flags = format!("--key key --to {repo} --state ../publisher");
            tree.sh(&format!("{script}; {TABARD} publish {repo}.tree {flags}"))
        };
        publish("mkdir old.tree; echo 1.0 > old.tree/version", "old");
        publish("mkdir -p new.tree/many; echo 2.0 | tee new.tree/{version,many/{a,b}}", "new");
        publish(&format!("mkdir -p names.tree/org; ln -s /sfs/{old} names.tree/org/tool"), "names");
        tree.sh(&format!(
            "{TABARD} publish new.tree --key key --to new --opaque many --state ../publisher"
        ));

        let mount = Mount::start(&tree, "$TABARD mount --auto ../mnt --config config.toml");
        assert_eq!(mount.sh("ls; test ! -e README"), "");
        let read = format!("setpriv --reuid 1000 cat {names}/org/tool/version");
        assert_eq!(mount.sh(&read), "1.0");
        assert_eq!(mount.sh("ls"), format!("{names}\n{old}"));
        assert!(mount.sh(&format!("! ls {} 2>&1", name("absent"))).contains("Input/output error"));

        publish(&format!("ln -sfn /sfs/{new} names.tree/org/tool"), "names");
        wait_for("the new link", || (mount.sh(&read) == "2.0").then_some(()));
        assert_eq!(mount.sh(&format!("cd {new}/many; ls; cat b; ls")), "2.0\nb");
    });
}

#[test]
fn an_authority_ends_one_key_and_private_folders_stay_shut() {
    isolated(|| {
        let tree = Tree::new("printf '[snapshots]\\nrefresh = \"1s\"' > config.toml");
        let mirror = MockMirror::start(tree.path(""));
        let publish = |repo: &str| {
            let flags = format!("--key {repo}.key --to {repo} --state ../publisher");
            tree.sh(&format!("{TABARD} publish {repo}.tree {flags}"));
        };
        let [good, stolen, warden] = ["good", "stolen", "warden"].map(|repo| {
            let key =
                tree.sh(&format!("mkdir -p {repo}.tree/revoked; {TABARD} key new {repo}.key"));
            publish(repo);
            format!("{key}.{repo}@{}/{repo}", mirror.url()).replace('/', ",")
        });
        let flags = format!("--config config.toml --authority {warden}");
        let mount = Mount::start(&tree, &format!("$TABARD mount --auto ../mnt {flags}"));
        let list = |name: &str| mount.sh(&format!("ls {name} 2>&1 || true"));
        assert_eq!([list(&good), list(&stolen)], ["revoked"; 2]);

        tree.sh(&format!("{TABARD} key revoke stolen.key > warden.tree/revoked/{stolen:.52}"));
        publish("warden");
        wait_for("the revocation", || list(&stolen).contains("Input/output error").then_some(()));
        assert_eq!(list(&good), "revoked");

        tree.sh("mkdir -m 700 private; cp -r good private");
        let (key, folder) = (&good[..52], tree.path("private/good"));
        let private = format!("{key}.good@file://{}", folder.display()).replace('/', ",");
        assert!(list(&private).contains("Input/output error"));
    });
}
