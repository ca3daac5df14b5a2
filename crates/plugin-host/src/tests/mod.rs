//! Plug-ins behind the `Fs` trait. Those over the local driver take root.

mod archives;
mod conformance;
mod drivers;
mod layers;
mod loading;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, LazyLock};

use ::drivers::{Host, HostSettings, Local, LocalSettings, Memory};
use tempfile::TempDir;
use vfs::conformance::Actor;
use vfs::{Caller, Fs};

use crate::{Driver, Layer, Library, LoadError};

static PASSTHROUGH: LazyLock<Library> = LazyLock::new(|| {
    compiled(include_str!("../../../../examples/passthrough/passthrough.c")).unwrap()
});

/// Makes a [`Library`] of a constructor, as `plugin::driver!` and `plugin::layer!` would.
macro_rules! built_in {
    ($role:ident, $open:expr) => {{
        extern "C" fn entry(
            config: plugin::Bytes,
            version: u32,
            host: &'static plugin::Host,
        ) -> *const plugin::abi::Table {
            plugin::abi::open(plugin::abi::$role, config, version, host, $open)
        }
        crate::Library::built_in("of a test", entry)
    }};
}
use built_in;

fn compiled(source: &str) -> Result<Library, LoadError> {
    sys::credentials::act_as_server().unwrap();
    let folder = TempDir::new_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap();
    fs::write(folder.path().join("it.c"), source).unwrap();
    let status = Command::new("cc")
        .args("-std=c11 -pedantic -Wall -Wextra -Werror -shared -fPIC -o it.so it.c -I".split(' '))
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../plugin/include"))
        .current_dir(&folder)
        .status();
    assert!(status.unwrap().success());
    // The local driver clears the whole process's umask.
    fs::set_permissions(folder.path().join("it.so"), fs::Permissions::from_mode(0o755)).unwrap();
    Library::load(&folder.path().join("it.so"))
}

/// Cargo leaves the library beside the test.
fn example(name: &str, config: &str) -> Result<Driver, LoadError> {
    let path = std::env::current_exe().unwrap().with_file_name(format!("lib{name}_driver.so"));
    Driver::open(&Library::load(&path)?, config)
}

fn memory() -> Arc<dyn Fs> {
    Arc::new(Memory::new(64 << 20))
}

fn over(inner: &Arc<dyn Fs>, library: &Library) -> Layer {
    Layer::open(library, "", Arc::clone(inner)).unwrap()
}

fn user(fs: &dyn Fs, id: u32) -> Actor<'_> {
    Actor::new(fs, Caller { uid: id, gid: id, groups: &[] })
}

struct Disk {
    fs: Arc<dyn Fs>,
    dir: TempDir,
}

impl Disk {
    fn new() -> Self {
        sys::credentials::act_as_server().unwrap();
        let dir = TempDir::new_in("/dev/shm").unwrap();
        fs::set_permissions(&dir, fs::Permissions::from_mode(0o1777)).unwrap();
        let host = HostSettings { descriptors: 64, state_folder: None, index_file: None };
        let path = dir.path().canonicalize().unwrap();
        let local = LocalSettings { path, cross_mounts: false, mountpoint: None };
        Self { fs: Arc::new(Local::new(Host::new(&host).unwrap(), local)), dir }
    }

    /// Leaves the thread free to use it.
    fn path(&self) -> &Path {
        sys::credentials::act_as_server().unwrap();
        self.dir.path()
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        self.path();
    }
}
