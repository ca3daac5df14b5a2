//! The driver under the suite that every driver passes.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use drivers::{Handles, Proxy, ProxySettings};
use testkit::{Filer, isolated, wait_for};
use vfs::conformance::{Actor, CASES, Case};
use vfs::{Caller, Fs};

use crate::site::{Site, Tree};

const LOOPBACK: &str = "127.0.0.1";

/// These need what NFSv3 has no way to ask for: holes, extended attributes, or a time before 1970.
pub(crate) const BEYOND_NFS_3: &[&str] = &[
    "attributes::only_the_owner_picks_times",
    "extents::changes_clear_set_id_bits",
    "extents::punching_frees_space_and_keeps_the_size",
    "extents::reserving_takes_space_and_keeps_data",
    "extents::seeking_finds_data_and_holes",
    "extents::they_take_what_reading_and_writing_take",
    "watching::every_change_to_an_entry_is_heard",
    "xattrs::",
];

/// Where Ganesha answers otherwise than Linux would: it keeps no ACLs, sets no times on symbolic
/// links, and treats set-id bits in its own way.
const GANESHAS_OWN: &[&str] = &[
    "acls::",
    "attributes::a_new_owner_or_group_clears_set_id_bits",
    "attributes::a_symlink_keeps_its_mode_and_spares_its_target",
    "data::writing_clears_set_id_bits",
    "making::attributes_are_set_as_asked",
];

#[test]
fn in_front_of_tabard() {
    let upstream = Site::new("rw,async,no_root_squash", &folders());
    check(LOOPBACK, &upstream.tree.path(""), Some(upstream.server.port()), BEYOND_NFS_3);
}

#[test]
#[ignore = "slow: scripts/test -- --ignored"]
fn in_front_of_ganesha() {
    isolated(|| {
        let tree = Tree::new(&folders());
        let _filer = Filer::start(&tree.path(""));
        check(LOOPBACK, &tree.path(""), None, &[BEYOND_NFS_3, GANESHAS_OWN].concat());
    });
}

pub(crate) fn folders() -> String {
    format!("mkdir -m 1777 $(seq 0 {})", CASES.len())
}

pub(crate) fn check(host: &str, top: &Path, port: Option<u16>, exceptions: &[&str]) {
    let mut failed = Vec::new();
    let applies = |case: &&Case| !exceptions.iter().any(|it| case.name.starts_with(it));
    for (number, case) in CASES.iter().filter(applies).enumerate() {
        let short_ids = case.name.starts_with("identity::") && port.is_some();
        let proxy = driver_for(host, &top.join(number.to_string()), port, short_ids);
        let run = || (case.run)(&proxy as &dyn Fs);
        if catch_unwind(AssertUnwindSafe(run)).is_err() {
            failed.push(case.name);
        }
    }
    assert!(failed.is_empty(), "{failed:#?}");
}

pub(super) fn driver(path: &Path, port: Option<u16>, short_ids: bool) -> Proxy {
    driver_for(LOOPBACK, path, port, short_ids)
}

fn driver_for(host: &str, path: &Path, port: Option<u16>, short_ids: bool) -> Proxy {
    let proxy = Proxy::new(ProxySettings {
        name: "the upstream".into(),
        host: host.into(),
        port,
        mount_port: None,
        path: path.into(),
        handles: Handles::new(None).unwrap(),
        short_ids,
    });
    wait_for("MOUNT", || Actor::new(&proxy, Caller::ROOT).find("").ok());
    proxy
}
