//! The local driver on real file systems. These tests must run as root.

#![allow(clippy::unwrap_used, reason = "a test reports a failure by panicking")]

use std::fs;
use std::ops::Deref;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use drivers::{Host, HostSettings, Local, LocalSettings};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tempfile::TempDir;
use vfs::{At, Caller, Cx, Error, Fs, Name, New, Node, NodeId, SetAttrs, Stability};

/// So few that nearly every call has to find its file again.
const FEW_DESCRIPTORS: usize = 1;

struct Scratch {
    local: Local,
    dir: TempDir,
}

impl Scratch {
    fn new(parent: &str, descriptors: usize) -> Self {
        let dir = TempDir::new_in(Path::new(parent).canonicalize().unwrap()).unwrap();
        fs::set_permissions(&dir, fs::Permissions::from_mode(0o1777)).unwrap();
        Self { local: open(dir.path(), descriptors, None).1, dir }
    }

    fn find(&self, path: &str) -> Node {
        find(&self.local, path)
    }

    /// Leaves the thread free to change the directory behind the driver's back.
    fn path(&self, path: &str) -> std::path::PathBuf {
        sys::credentials::act_as_server().unwrap();
        self.dir.path().join(path)
    }
}

impl Deref for Scratch {
    type Target = Local;

    fn deref(&self) -> &Local {
        &self.local
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        sys::credentials::act_as_server().unwrap();
    }
}

fn open(path: &Path, descriptors: usize, index: Option<&Path>) -> (std::sync::Arc<Host>, Local) {
    // As the server does. The tests run side by side, each with a budget of its own.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let index_file = index.map(Path::to_owned);
    let host = Host::new(&HostSettings { descriptors, state_folder: None, index_file }).unwrap();
    let settings = LocalSettings { path: path.to_owned(), cross_mounts: false, mountpoint: None };
    (host.clone(), Local::new(host, settings))
}

fn root() -> Cx<'static> {
    Cx::new(Caller::ROOT)
}

fn at<'a>(dir: &'a Node, name: &'a str) -> At<'a> {
    At { dir, name: Name::new(name.as_bytes()).unwrap() }
}

fn find(local: &Local, path: &str) -> Node {
    let step = |dir: Node, name| local.lookup(&root(), at(&dir, name)).unwrap();
    path.split('/').fold(local.root(&root()).unwrap(), step)
}

/// Asks again for as long as a search is under way, as a client does.
fn resolve(local: &Local, id: &NodeId) -> vfs::Result<NodeId> {
    let mut attempts = (0..100).map(|_| local.resolve(&root(), id).map(|node| node.id));
    attempts.find(|found| *found != Err(Error::Delay)).unwrap()
}

mod on_disk {
    vfs::conformance_tests!(crate::Scratch::new(env!("CARGO_TARGET_TMPDIR"), 1024));
}

mod on_tmpfs_with_few_descriptors {
    vfs::conformance_tests!(crate::Scratch::new("/dev/shm", crate::FEW_DESCRIPTORS));
}

#[test]
fn the_index_spares_a_search_after_a_restart() {
    let (scratch, state) = (Scratch::new("/dev/shm", 64), TempDir::new().unwrap());
    let index = state.path().join("index");
    fs::create_dir_all(scratch.path("a/b/c")).unwrap();
    let (host, local) = open(scratch.dir.path(), 64, Some(&index));
    let id = find(&local, "a/b/c").id;
    host.finish();

    let searched = std::cell::Cell::new(false);
    let cx = Cx { will_block: &|| searched.set(true), ..root() };
    let (_, with_index) = open(scratch.dir.path(), 64, Some(&index));
    assert_eq!((with_index.resolve(&cx, &id).unwrap().id, searched.get()), (id, false));
    scratch.resolve(&cx, &id).ok();
    assert!(searched.get());
    assert_eq!(resolve(&scratch, &id), Ok(id));
}

#[test]
fn files_deeper_than_a_path_can_name_are_found() {
    let scratch = Scratch::new("/dev/shm", FEW_DESCRIPTORS);
    let name = "x".repeat(200);
    let mut dirs = vec![scratch.root(&root()).unwrap().id];
    for _ in 0..40 {
        let dir = scratch.resolve(&root(), dirs.last().unwrap()).unwrap();
        let made = scratch.make(&root(), at(&dir, &name), New::Directory, &SetAttrs::default());
        dirs.push(made.unwrap().0.id);
    }
    let (_, restarted) = open(scratch.dir.path(), FEW_DESCRIPTORS, None);
    assert_eq!(resolve(&restarted, &dirs[40]), Ok(dirs[40]));
    let deepest = restarted.resolve(&root(), &dirs[40]).unwrap();
    assert_eq!(restarted.parent(&root(), &deepest).unwrap().id, dirs[39]);
}

#[test]
fn a_parent_follows_a_move_made_behind_the_drivers_back() {
    for descriptors in [FEW_DESCRIPTORS, 1024] {
        let scratch = Scratch::new("/dev/shm", descriptors);
        fs::create_dir_all(scratch.path("old/dir")).unwrap();
        fs::create_dir(scratch.path("new")).unwrap();
        let dir = scratch.find("old/dir");
        fs::rename(scratch.path("old/dir"), scratch.path("new/dir")).unwrap();
        assert_eq!(scratch.parent(&root(), &dir).unwrap().id, scratch.find("new").id);
    }
}

#[test]
fn reserved_attributes_that_exist_stay_out_of_sight() {
    let scratch = Scratch::new("/dev/shm", 64);
    fs::write(scratch.path("f"), "").unwrap();
    for name in ["user.containers.override_stat", "trusted.secret", "user.plain"] {
        rustix::fs::setxattr(scratch.path("f"), name, b"1", rustix::fs::XattrFlags::empty())
            .unwrap();
    }
    let file = scratch.find("f");
    assert_eq!(scratch.xattr_names(&root(), &file).unwrap(), [b"plain"]);
    assert_eq!(scratch.xattr(&root(), &file, b"containers.override_stat"), Err(Error::NoAttribute));
}

#[test]
fn a_link_put_in_the_roots_place_is_not_followed() {
    let scratch = Scratch::new("/dev/shm", 64);
    fs::create_dir(scratch.path("export")).unwrap();
    let (_, local) = open(&scratch.path("export"), 64, None);
    local.root(&root()).unwrap();
    fs::remove_dir(scratch.path("export")).unwrap();
    std::os::unix::fs::symlink("/etc", scratch.path("export")).unwrap();
    assert_eq!(local.root(&root()).err(), Some(Error::Stale));
}

#[test]
fn unsynced_files_do_not_outgrow_the_descriptor_budget() {
    let scratch = Scratch::new("/dev/shm", 68);
    let (cx, dir) = (Cx { durable: true, ..root() }, scratch.root(&root()).unwrap());
    for number in 0..500 {
        let name = number.to_string();
        let (file, _) =
            scratch.make(&cx, at(&dir, &name), New::File, &SetAttrs::default()).unwrap();
        scratch.write(&cx, &file, 0, b"data", Stability::Unstable).unwrap();
    }
    let targets =
        fs::read_dir("/proc/self/fd").unwrap().flat_map(|fd| fd.unwrap().path().read_link());
    let held = targets.filter(|target| target.starts_with(scratch.dir.path())).count();
    assert!((2..=68).contains(&held), "{held} descriptors");
}

#[test]
fn a_deletion_is_remembered_across_a_restart() {
    let (scratch, state) = (Scratch::new("/dev/shm", 64), TempDir::new().unwrap());
    let index = state.path().join("index");
    fs::write(scratch.path("file"), "").unwrap();
    let (host, local) = open(scratch.dir.path(), 64, Some(&index));
    let file = find(&local, "file");
    local.remove(&root(), &file, at(&local.root(&root()).unwrap(), "file")).unwrap();
    host.finish();

    let cx = Cx { will_block: &|| panic!("a search was started"), ..root() };
    let (_, restarted) = open(scratch.dir.path(), 64, Some(&index));
    assert_eq!(restarted.resolve(&cx, &file.id).err(), Some(Error::Stale));
}

#[test]
fn a_refused_change_of_attributes_costs_no_data() {
    let scratch = Scratch::new("/dev/shm", 64);
    fs::write(scratch.path("file"), "data").unwrap();
    fs::set_permissions(scratch.path("file"), fs::Permissions::from_mode(0o666)).unwrap();
    let stranger = Cx::new(Caller { uid: 7, gid: 7, groups: &[] });
    let emptied = SetAttrs { size: Some(0), ..SetAttrs::default() };
    let dated = Some(vfs::SetTime::To(vfs::Time::default()));
    for set in [SetAttrs { mode: Some(0), ..emptied }, SetAttrs { mtime: dated, ..emptied }] {
        let refusal = scratch.set_attrs(&stranger, &scratch.find("file"), &set, None).err();
        assert_eq!(refusal, Some(Error::NotPermitted));
        assert_eq!(fs::read(scratch.path("file")).unwrap(), b"data");
    }
}

#[test]
fn a_lost_file_is_found_up_to_1024_names_below_the_root() {
    let scratch = Scratch::new("/dev/shm", FEW_DESCRIPTORS);
    fs::create_dir_all(scratch.path(&"d/".repeat(1025))).unwrap();
    let ids = [1024, 1025].map(|depth| scratch.find(&vec!["d"; depth].join("/")).id);
    let (_, restarted) = open(scratch.dir.path(), FEW_DESCRIPTORS, None);
    assert_eq!(ids.map(|id| resolve(&restarted, &id)), [Ok(ids[0]), Err(Error::Stale)]);
}
