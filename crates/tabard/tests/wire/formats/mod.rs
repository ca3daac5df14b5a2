//! Every stored format: what earlier releases wrote opens whole, and a later format is refused.
//!
//! `docs/formats.md` lists the formats. A file's handle holds its inode, so the samples are disks.

mod damaged;
mod making;
mod newer;
mod opening;

use std::fs;
use std::path::{Path, PathBuf};

use testkit::client::nfs3::Handle;
use testkit::client::nfs4::Nfs4;
use testkit::client::nlm::Nlm;
use testkit::client::rpc::{Auth, Client};
use testkit::{Launch, MockMirror, Node, Server, isolated, shell, wait_for};

use crate::site::{Host, Shorthand, TABARD, USER, client, from, patiently};

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples");

/// Where a sample's disk is mounted. Handles depend on that.
const TOP: &str = "/run/sample";
const IMAGE: &str = "/run/sample.img";
/// The `nfs://` source names it.
const PORT: u16 = 2049;

/// What each file that a sample has a handle of holds.
const TEXT: &str = "text\n";
const TENANT: &str = "sample";
const TENANT_AT: u8 = 10;

/// Runs `test` with each release's folder of samples.
fn with_each_release(test: impl Fn(&Path)) {
    isolated(|| {
        let releases = Vec::from_iter(fs::read_dir(SAMPLES).unwrap().map(|it| it.unwrap().path()));
        assert!(!releases.is_empty());
        for release in releases {
            eprintln!("with {release:?}");
            test(&release);
        }
    });
}

fn with_each_disk(test: impl Fn()) {
    with_each_release(|release| {
        shell(&format!("gunzip < {release:?}/disk.img.gz > {IMAGE}"));
        mount_disk();
        test();
        shell(&format!("umount --recursive --lazy {TOP}; rm {IMAGE}"));
    });
}

fn mount_disk() {
    shell(&format!("mkdir -p {TOP}; mount -o loop {IMAGE} {TOP}"));
    sh("mkdir -p other files/mounted; mount --bind other files/mounted");
}

/// Runs a script on the disk, where `tabard` uses the state folder.
#[track_caller]
fn sh(script: &str) -> String {
    shell(&format!(
        "cd {TOP}; umask 022; tabard() {{ {TABARD:?} --state state \"$@\"; }}\n{script}"
    ))
}

fn path(relative: &str) -> PathBuf {
    Path::new(TOP).join(relative)
}

/// Each server has a state folder, and an exports file that is named after that.
fn launch(host: Host, state: &str) -> Launch {
    let exports = fs::read_to_string(path(&format!("{state}.exports"))).unwrap();
    host.launch().state(path(state)).exports(exports)
}

fn main_server() -> Launch {
    launch(Host::Root, "state").port(PORT).args(["--lease", "3600"])
}

/// With no client to wait for.
fn main_server_at_once() -> Server {
    sh("rm -r state/clients");
    main_server().start()
}

fn proxy() -> Launch {
    launch(Host::Root, "proxy")
}

fn unprivileged() -> Launch {
    launch(Host::User, "user")
}

/// One that a client was given when the sample was made.
fn handle(name: &str) -> Handle {
    Handle(fs::read(path("handles").join(name)).unwrap())
}

fn rpc(server: &Server, source: &str) -> Client {
    Client::new(from(source, server), Auth::sys(USER, USER, &[]))
}

/// The two clients that hold locks.
fn holders(server: &Server) -> (Nfs4, Nlm) {
    let mut nfs = Nfs4::without_session(rpc(server, "127.0.0.2"), 1);
    nfs.start_session("holder", 1).unwrap();
    (nfs, Nlm::new(rpc(server, "127.0.0.3")))
}

/// Reads a file of the snapshot from a mirror of `folder`, which is what uses the cache.
fn read_through_mirror(folder: &str) -> String {
    let mirror = MockMirror::start(path(folder));
    let address = format!("{}@{}", sh("rm -rf state/clients; cat repo.name"), mirror.url());
    let exports = format!("/snapshot 127.0.0.1(ro, source=\"{address}\")");
    let mut server = main_server().exports(exports).start();
    let nfs = client(&server, USER);
    let root = wait_for("MOUNT", || nfs.mount("/snapshot").ok());
    let text = patiently(|| nfs.cat(&nfs.walk(&root, "dir/file")?)).unwrap();
    assert!(server.terminate().success());
    text
}

/// It has the release's tenant, and has yet to start.
fn node_with_tenant(release: &Path) -> Node {
    let node = Node::new(TABARD);
    node.sh(&format!("tar --numeric-owner -xpf {release:?}/tenant.tar.gz"));
    node
}
