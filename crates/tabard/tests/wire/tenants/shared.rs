//! What the tests of the node have in common.

use std::process::Output;
use std::time::Instant;

use serde_json::Value;
use testkit::client::nfs3::{Handle, Nfs3};
use testkit::{Node, PATIENCE, wait_for};

use crate::site::{Shorthand, TABARD, patiently};

/// A node with the tenant `old` at 192.0.2.10.
pub(super) fn node_with_a_tenant() -> (Node, Mounted) {
    let node = Node::start(TABARD);
    node.board("old", 10);
    (node, Mounted::with_a_file(10))
}

/// A client, as root, that holds the handles of a tenant's volume and of a `file` in it.
pub(super) struct Mounted {
    pub(super) nfs: Nfs3,
    pub(super) root: Handle,
    pub(super) file: Handle,
    number: u8,
}

impl Mounted {
    pub(super) fn with_a_file(number: u8) -> Self {
        let nfs = Node::client(number, 0);
        let root = nfs.mount("/").unwrap();
        let file = nfs.touch(&root, "file").unwrap().handle;
        nfs.put(&file, &format!("of {number}")).and_then(|()| nfs.commit(&file)).unwrap();
        Self { nfs, root, file, number }
    }

    /// Through a new connection, with the old handle.
    #[track_caller]
    pub(super) fn assert_whole(&self) {
        self.assert_whole_at(self.number);
    }

    #[track_caller]
    pub(super) fn assert_whole_at(&self, number: u8) {
        let nfs = Node::client(number, 0);
        assert_eq!(patiently(|| nfs.cat(&self.file)), Ok(format!("of {}", self.number)));
    }
}

/// All that tenants have on the machine. The cgroups are found by those of the tenant `old`.
pub(super) fn footprint(node: &Node) -> String {
    let pid = node.pid_of("old");
    node.sh(&format!(
        r#"ls -A state/tenants
        findmnt --list --noheadings --output TARGET | grep -F "$PWD" | sort
        losetup --list --noheadings --output BACK-FILE | grep -F "$PWD" | sort
        ip -brief link | cut -d ' ' -f 1; ip route; nft list tables
        for stat in /proc/[0-9]*/stat; do
            read -r pid name state _ < $stat && [[ $name$state == '(tabard)'[^Z] ]] && echo server
        done 2> /dev/null || :
        home=$(sed -n 's|.*/\(tabard-[^/]*\)/tenant-old$|\1|p' /proc/{pid}/cgroup | uniq)
        [[ $home ]]
        find /sys/fs/cgroup -type d -path "*/$home/*" 2> /dev/null | sort || :"#
    ))
}

/// Loop devices go a moment after their last user.
#[track_caller]
pub(super) fn assert_footprint(node: &Node, expected: &str, after: &str) {
    let deadline = Instant::now() + PATIENCE;
    let mut found = footprint(node);
    while found != expected && Instant::now() < deadline {
        found = footprint(node);
    }
    assert_eq!(found, expected, "after {after}");
}

pub(super) fn run(node: &Node, args: &str) -> Output {
    node.run(&format!("tenant {args}"))
}

/// What `tenant show` says, once `is_so` holds of it.
#[track_caller]
pub(super) fn show_once(node: &Node, name: &str, is_so: impl Fn(&Value) -> bool) -> Value {
    wait_for(&format!("a change in {name}"), || {
        Some(node.tenant(&format!("show {name}"))).filter(&is_so)
    })
}

pub(super) fn names(listing: &Value) -> Vec<&str> {
    let tenants = listing["tenants"].as_array().unwrap();
    tenants.iter().map(|tenant| tenant["name"].as_str().unwrap()).collect()
}
