//! A tenant's whole life on each back end, with every order given at a node that does not have it.

use testkit::client::nfs3::{Error, How, SetAttrs, Stable};
use testkit::{Node, Signal, Storage, isolated, shell, wait_for};

use crate::site::{Site, TENANT};

fn live(mut site: Site) {
    let home = site.board();
    let [node, third] = [1, 2].map(|step| &site.machines[(home + step) % 3].node);
    let (admin, alice) = (Node::client(10, 0), Node::client(10, 1000));
    let root = admin.mount("/").unwrap();
    assert_eq!(admin.fsstat(&root).unwrap().bytes[0], 64 << 20);

    // The kernel judges each user, and lets the tenant's root overrule them.
    let how = How::Guarded(SetAttrs::mode(0o600));
    assert_eq!(alice.create(&root, "file", how).unwrap_err(), Error::Acces);
    let folder = admin.mkdir(&root, "home", SetAttrs::mode(0o700)).unwrap().handle;
    admin.setattr(&folder, SetAttrs { uid: Some(1000), ..SetAttrs::default() }, None).unwrap();
    let file = alice.create(&folder, "file", how).unwrap().handle;
    let verifier = alice.write(&file, 0, b"text", Stable::FileSync).unwrap().verifier;
    assert_eq!(Node::client(10, 1001).read(&file, 0, 9).unwrap_err(), Error::Acces);
    assert_eq!(admin.read(&file, 0, 9).unwrap().0, b"text");
    alice.rename(&folder, "file", &folder, "moved").unwrap();

    node.json("tenant set acme --size 96M --allow 192.0.2.0/24 -o smb=data");
    wait_for("the new size", || (admin.fsstat(&root).unwrap().bytes[0] == 96 << 20).then_some(()));
    node.sh(&format!(
        "echo sesame-sesame | {} user add alice --uid 1000 --gid 1000 --tenant acme --state state",
        crate::TABARD
    ));
    node.json(&format!("tenant move acme --to {}", third.name));
    assert_ne!(admin.commit(&file).unwrap(), verifier);
    assert_eq!(admin.read(&file, 0, 9).unwrap().0, b"text");
    let get = format!("smbclient //{TENANT}/data -U alice%sesame-sesame -E -c 'get home/moved -'");
    assert_eq!(shell(&get), "text");

    shell("mkdir /run/in; echo imported > /run/in/note");
    node.json("tenant import acme /run/in");
    // What an import has copied outlasts the mount that it went through.
    let importer = (home + 1) % 3;
    site.machines[importer].signal_mount(Signal::KILL);
    if site.storage.ceph_config().exists() {
        // Ceph would keep its files for it for a minute.
        let which = format!("client_metadata.mount_point=/run/volumes-{importer}");
        site.storage.ask_ceph(&format!("tell mds.a client evict {which}"));
    }
    site.boot(importer);
    let node = &site.machines[importer].node;
    node.json("tenant export acme /run/out");
    assert_eq!(
        shell("cd /run/out; stat -c %u home/moved; cat note home/moved"),
        "1000\nimported\ntext"
    );

    node.json("tenant remove acme --purge");
    let mount = site.storage.mount("/run/fresh");
    assert_eq!(shell(&format!("ls -A {:?}/tenants", mount.path())), "");
}

#[test]
fn a_tenant_lives_on_ceph() {
    isolated(|| live(Site::on_ceph()));
}

#[test]
fn a_tenant_lives_on_gluster() {
    isolated(|| live(Site::start(Storage::gluster(), "")));
}
