//! Writes a new folder of samples, with this release.

use std::fs;
use std::path::Path;

use testkit::client::nfs_acl::{ACCESS, NfsAcl};
use testkit::client::nfs3::{Handle, SetAttrs};
use testkit::client::nfs4::{Open, Ops, op, share};
use testkit::client::nlm::{Lock, Status};
use testkit::smb::claims::set_info;
use testkit::smb::{Client, Create, Fields};
use testkit::{Node, Server, isolated, shell};

use super::{
    IMAGE, PORT, TENANT, TENANT_AT, TEXT, TOP, handle, holders, main_server, mount_disk, path,
    proxy, read_through_mirror, sh, unprivileged,
};
use crate::site::{Shorthand, TABARD, USER, client, patiently};

/// A search cannot read `blind/dir`, so only the index leads to its file.
const FILES: &str = "
    mkdir -p handles files/dir vault owned blind/dir user
    echo text | tee {files/dir,other,blind/dir}/file files/{windows,guarded}
    chown -R 1000:1000 files other owned blind user; chmod 311 blind/dir
    (umask 077; echo 'open sesame' > pass); tabard encrypt init vault --passfile pass --cost 10";

/// Three roots, the last with another key. And a repository whose key has been revoked.
const REPOSITORIES: &str = r#"
    publish() { tabard publish published --key $1 --to $2 --valid 36500d --keep 36500d ${@:3}; }
    echo "$(tabard key new first.key).repo" > repo.name
    echo "$(tabard key new stolen.key).revoked" > revoked.name
    mkdir -p published/{dir,many,opaque}; echo first > published/dir/file
    publish stolen.key revoked; cp revoked/root unrevoked.root
    tabard key revoke stolen.key --to revoked; ! tabard verify $(< revoked.name)@file://$PWD/revoked
    publish first.key repo; cp repo/root first.root

    cd published; echo text | tee dir/file opaque/file; ln -s dir/file link
    touch -d @1000000000 many/{1..100}-$(printf %0200d 0); install /dev/null program
    for word in a b c; do head -c 300000 <(yes $word); done > large; cd ..
    publish first.key repo --opaque opaque
    tabard key new next.key; tabard key rotate first.key next.key --to repo"#;

const EXPORTS: &str = r#"
    echo "$PWD/files 127.0.0.0/24(rw, crossmnt, smb=files)
          $PWD/vault 127.0.0.1(rw, no_root_squash, encrypt=$PWD/pass)
          /snapshot 127.0.0.1(ro, source=\"$(< repo.name)@file://$PWD/repo\")" > state.exports
    echo "/proxy 127.0.0.1(ro, source=nfs://127.0.0.1:$PORT$PWD/files)" > proxy.exports
    echo "$PWD/owned 127.0.0.1(rw, no_root_squash, owners=xattr)
          $PWD/blind 127.0.0.1(ro, all_squash, anonuid=1000, anongid=1000)" > user.exports
    sed -i 's/^ *//' *.exports"#;

/// Run it with `TABARD_TEST_SAMPLES` set to a new folder. Without that, it keeps nothing.
#[test]
#[ignore = "only for a release that changes a format"]
fn make_samples() {
    isolated(|| {
        let folder = std::env::var("TABARD_TEST_SAMPLES").unwrap_or("/run/samples".into());
        fs::create_dir(&folder).expect("a new folder, since samples are never replaced");
        make_disk();
        shell(&format!("gzip -9n < {IMAGE} > {folder:?}/disk.img.gz"));
        make_tenant(Path::new(&folder));
    });
}

fn make_disk() {
    shell(&format!("mkfs.ext4 -q -b 1024 -I 256 -N 512 -O ^has_journal {IMAGE} 16M"));
    mount_disk();
    sh(&format!("PORT={PORT}\n{FILES}\n{REPOSITORIES}\n{EXPORTS}"));
    read_through_mirror("repo");

    let mut server = main_server().start();
    keep_handle("local", &server, path("files"), "dir/file");
    keep_handle("submount", &server, path("files"), "mounted/file");
    keep_handle("snapshot", &server, "/snapshot", "dir/file");
    let nfs = client(&server, 0);
    let vault = nfs.mount(path("vault")).unwrap();
    let dir = nfs.mkdir(&vault, "d".repeat(200), SetAttrs::mode(0o755)).unwrap().handle;
    let file = nfs.touch(&dir, "file").unwrap().handle;
    nfs.put(&file, TEXT).unwrap();
    nfs.symlink(&vault, "link", b"target", SetAttrs::default()).unwrap();
    keep("encrypted", &file.0);
    for (name, versions) in [("carried", "3"), ("kept", "2,3")] {
        let mut proxy = proxy().args(["--nfs-versions", versions]).start();
        keep_handle(name, &proxy, "/proxy", "dir/file");
        assert!(proxy.terminate().success());
    }
    use_smb(&server);
    take_locks(&server);
    assert!(server.terminate().success());
    use_unprivileged_server();
    // Blocks that were freed would still take room in the sample.
    shell(&format!("umount --recursive {TOP}; e2fsck -fp -E discard {IMAGE}"));
}

fn keep(name: &str, handle: &[u8]) {
    fs::write(path("handles").join(name), handle).unwrap();
}

fn keep_handle(name: &str, server: &Server, export: impl AsRef<Path>, file: &str) {
    let nfs = client(server, USER);
    let root = testkit::wait_for("MOUNT", || nfs.mount(&export).ok());
    keep(name, &patiently(|| nfs.walk(&root, file)).unwrap().0);
}

fn use_smb(server: &Server) {
    server.add_user_with("alice", &["--uid=1000", "--gid=1000", "--groups=7,8"]);
    let alice = &mut Client::on_share(server, "alice", "files");
    let file = alice.create(&Create::to_write("windows")).unwrap();
    let created_and_hidden = Fields::new().u64(123_456_789).zeros(24).u32(2).u32(0);
    set_info(alice, 4, file, &created_and_hidden).unwrap();
    let stream = alice.create(&Create::to_write("windows:stream")).unwrap();
    alice.write(stream, 0, TEXT.as_bytes()).unwrap();
    let guarded = alice.create(&Create { access: 0x6_0000, ..Create::to_read("guarded") }).unwrap();
    let all_but_appending = 0x001F_01FB;
    alice.allow_everyone(guarded, all_but_appending).unwrap();
    [file, stream, guarded].into_iter().for_each(|file| alice.close(file).unwrap());
}

fn take_locks(server: &Server) {
    let (nfs, nlm) = holders(server);
    nfs.reclaim_complete().unwrap();
    keep("pseudo", &nfs.reach(Ops::default().then(op::PUTROOTFH, &[])).unwrap().0);
    let dir = nfs.mount(path("files/dir")).unwrap();
    nfs.open(&dir, &Open::named("file", share::READ)).unwrap();
    assert_eq!(nlm.lock(&Lock::on(&handle("local")).at(0, 4)), Status::Granted);
}

fn use_unprivileged_server() {
    let mut server = unprivileged().start();
    keep_handle("indexed", &server, path("blind"), "dir/file");
    let nfs = client(&server, 0);
    let file = nfs.touch(&nfs.mount(path("owned")).unwrap(), "file").unwrap().handle;
    nfs.put(&file, TEXT).unwrap();
    nfs.setattr(&file, SetAttrs::owner(Some(7), Some(8)), None).unwrap();
    let acl = "owner:0:6 user:9:4 owning:0:0 mask:0:4 other:0:0";
    NfsAcl { rpc: &nfs.rpc, version: 3 }.setacl(&file, ACCESS, acl, "").unwrap();
    keep("owned", &file.0);
    assert!(server.terminate().success());
}

/// As `docs/tenants.md` says to back one up.
fn make_tenant(folder: &Path) {
    let node = Node::start(TABARD);
    node.board(TENANT, TENANT_AT);
    let nfs = Node::client(TENANT_AT, 0);
    let Handle(file) = nfs.touch(&nfs.mount("/").unwrap(), "file").unwrap().handle;
    fs::write(node.path("handle"), &file).unwrap();
    let file = Handle(file);
    nfs.put(&file, TEXT).unwrap();
    nfs.setattr(&file, SetAttrs::owner(Some(7), Some(8)), None).unwrap();
    node.tenant(&format!("suspend {TENANT}"));
    node.sh(&format!(
        "mkdir -p copy/state/tenants; mkdir -m 700 copy/state/tenants/{TENANT}; cp handle copy
        cp -a --sparse=always state/tenants/{TENANT}/{{record.json,config,*.img}} copy/state/tenants/{TENANT}
        tar -C copy --numeric-owner --sparse -c handle state | gzip -9n > {folder:?}/tenant.tar.gz"
    ));
}
