//! What nodes do together, with real etcd, a plain folder for volumes, and a fence command.

mod access;
mod commands;
mod faults;
mod kinds;

use std::path::PathBuf;

use serde_json::Value;
use tempfile::TempDir;
use testkit::client::nfs3::{Handle, How, Stable};
use testkit::{Etcd, Member, Node, make_lan, shell, wait_for};

use crate::TABARD;

/// Kills a node's servers, unless there is a file `idle`. It waits while there is one called
/// `slow`, and fails while there is one called `broken`.
const FENCE: &str = r#"#!/bin/sh
cd "$(dirname "$0")"
echo "$1" >> asked
while [ -e slow ]; do sleep 0.05; done
[ ! -e broken ] || { echo "the switch is broken" >&2; exit 1; }
[ -e idle ] || sed 's/{"pid":\([0-9]*\).*/\1 /' "$1"/tenants/*/process.json | xargs -r kill -9 || :
"#;

struct Site {
    nodes: Vec<Member>,
    etcd: Etcd,
    folder: TempDir,
}

impl Site {
    fn start(nodes: usize) -> Self {
        Self::start_with(nodes, || Etcd::start(Node::HOST, 1), true)
    }

    fn start_with(nodes: usize, etcd: impl FnOnce() -> Etcd, can_fence: bool) -> Self {
        make_lan();
        // A probe of the volumes would wait for a busy disk.
        let mut site =
            Self { nodes: Vec::new(), etcd: etcd(), folder: TempDir::new_in("/run").unwrap() };
        std::fs::write(site.path("fence"), FENCE).unwrap();
        site.sh("mkdir volumes; chmod +x fence; touch asked");
        let mut args =
            format!("{} --volumes {}", site.etcd.flags(), site.path("volumes").display());
        if can_fence {
            args += &format!(" --fence-command {}", site.path("fence").display());
        }
        let named = ["a", "b", "c"].into_iter().zip(101..).take(nodes);
        site.nodes.extend(named.map(|(name, number)| Member::new(TABARD, name, number, &args)));
        for node in &site.nodes {
            std::os::unix::fs::symlink(node.path("state"), site.path(&node.name)).unwrap();
        }
        site.nodes.iter_mut().for_each(Member::spawn);
        site.nodes.iter().for_each(|node| drop(node.wait_for_log("the node is ready")));
        site
    }

    fn restart_with(&mut self, flags: &str) {
        for node in &mut self.nodes {
            node.args += &format!(" {flags}");
            node.restart();
        }
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        shell(&format!("cd {:?}\n{script}", self.folder.path()))
    }

    /// The nodes that the fence command has been run for.
    fn fenced(&self) -> String {
        self.sh("sort -u asked")
    }

    /// At 192.0.2.`number`, with a file in it.
    #[track_caller]
    fn board(&self, name: &str, number: u8, flags: &str) -> Mounted {
        self.nodes[0].json(&format!("{} {flags}", add(name, number)));
        let nfs = Node::client(number, 0);
        let file = nfs.create(&nfs.mount("/").unwrap(), "file", How::Exclusive(7)).unwrap().handle;
        nfs.write(&file, 0, name.as_bytes(), Stable::FileSync).unwrap();
        Mounted { name: name.into(), number, file }
    }
}

fn add(name: &str, number: u8) -> String {
    let host = Node::HOST;
    format!(
        "tenant add {name} --size 16M --listen 192.0.2.{number} --interface eth0 --allow {host}"
    )
}

struct Mounted {
    name: String,
    number: u8,
    file: Handle,
}

impl Mounted {
    fn answers(&self) -> bool {
        let address = (std::net::Ipv4Addr::new(192, 0, 2, self.number), 2049).into();
        std::net::TcpStream::connect_timeout(&address, std::time::Duration::from_secs(1)).is_ok()
    }

    fn wait_for_silence(&self) {
        wait_for("the address to go", || (!self.answers()).then_some(()));
    }

    /// Through a new connection, with the old handle.
    #[track_caller]
    fn assert_whole(&self) {
        wait_for(&format!("{} to answer", self.name), || self.answers().then_some(()));
        let nfs = Node::client(self.number, 0);
        assert_eq!(
            wait_for("the file", || nfs.read(&self.file, 0, 99).ok()).0,
            self.name.as_bytes()
        );
    }
}

/// Such as `a:up b:down | one:running@a`.
fn picture(node: &Member) -> String {
    let status = node.json("status");
    let each = |list: &str, show: fn(&Value) -> String| {
        status[list].as_array().unwrap().iter().map(show).collect::<Vec<_>>().join(" ")
    };
    let nodes = each("nodes", |it| format!("{}:{}", it["name"], it["state"]));
    let tenants = each("tenants", |it| format!("{}:{}@{}", it["name"], it["state"], it["node"]));
    format!("{nodes} | {tenants}").replace('"', "").trim().into()
}

#[track_caller]
fn wait_for_picture(node: &Member, wanted: &str) {
    let mut last = String::new();
    wait_for(wanted, || {
        let now = picture(node);
        if now != last {
            eprintln!("{} sees {now}", node.name);
        }
        last = now;
        (last == wanted).then_some(())
    });
}
