//! A mount namespace whose root holds only the tenant's own files.

use std::ffi::CStr;
use std::fmt::Display;
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode};
use rustix::mount::{
    MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags, mount,
    mount_change, mount_remount, move_mount, open_tree, unmount,
};
use sys::isolation::{Namespace, enter_new};

use super::orders::Orders;
use super::{CONFIG, RESOLVER, STATE, Step, VOLUME};

pub(super) const WRITABLE: MountFlags =
    MountFlags::NOSUID.union(MountFlags::NODEV).union(MountFlags::NOEXEC);
pub(super) const READ_ONLY: MountFlags = WRITABLE.union(MountFlags::RDONLY);

/// All of `/proc` that is there: two of the process's own entries, and copies of two values.
pub(super) const OWN_ENTRIES: [&str; 2] = ["/proc/self/fd", "/proc/self/mountinfo"];
const COPIED: [&str; 2] =
    ["/proc/sys/kernel/random/boot_id", "/proc/sys/fs/inotify/max_user_watches"];

/// Links to the tenant's own files, which it may be given at any time.
const NAME_SERVICE: [&str; 5] = ["passwd", "group", "hosts", "netgroup", RESOLVER];

/// A copy of a mount, without those below it, on its way into the new root.
pub(super) struct Graft {
    tree: OwnedFd,
    to: PathBuf,
    flags: MountFlags,
}

pub(super) fn change(orders: &Orders, etc: &[(&str, &str)]) -> io::Result<()> {
    go_private()?;
    begin(orders, &grafts(orders)?)?;
    copy_values(&COPIED)?;
    fill_etc(etc).step("fill /etc")?;
    pivot(CONFIG).step("change the root")
}

pub(super) fn go_private() -> io::Result<()> {
    enter_new(Namespace::Mount).step("make a mount namespace")?;
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .step("make the mounts private")
}

/// Until then, `/proc` has the host's numbers for this process's children.
pub(super) fn show_own_processes() -> io::Result<()> {
    go_private()?;
    mount("proc", "/proc", "proc", WRITABLE, None::<&CStr>).step("mount /proc")
}

/// The new root is then the working folder.
pub(super) fn begin(orders: &Orders, grafts: &[Graft]) -> io::Result<()> {
    rustix::process::umask(Mode::from_raw_mode(0o022));
    // Any folder will do to build on, and this one is known to exist.
    mount("tenant", &orders.config, "tmpfs", WRITABLE, c"mode=755,size=1m").step("mount a root")?;
    std::env::set_current_dir(&orders.config)?;
    grafts.iter().try_for_each(|graft| graft.attach().step(format_args!("mount {:?}", graft.to)))
}

/// A program does without one that the kernel lacks.
pub(super) fn copy_values(values: &[&str]) -> io::Result<()> {
    let copy = |value: &&str| fs::read(value).map_or(Ok(()), |text| write(value, &text));
    values.iter().try_for_each(copy).step("fill /proc")
}

fn grafts(orders: &Orders) -> io::Result<Vec<Graft>> {
    let of_volume = if orders.state.is_some() { WRITABLE } else { READ_ONLY };
    let of_config = if orders.bring_code() { READ_ONLY - MountFlags::NOEXEC } else { READ_ONLY };
    let mut wanted =
        vec![(&*orders.volume, VOLUME, of_volume), (&orders.config, CONFIG, of_config)];
    wanted.extend(orders.state.as_deref().map(|state| (state, STATE, WRITABLE)));
    wanted.extend(OWN_ENTRIES.map(|entry| (Path::new(entry), entry, READ_ONLY)));
    wanted.into_iter().map(|(from, to, flags)| Graft::new(from, to.into(), flags)).collect()
}

impl Graft {
    pub(super) fn new(from: &Path, to: PathBuf, flags: MountFlags) -> io::Result<Self> {
        let how = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
        let tree = open_tree(CWD, from, how).step(format_args!("use {from:?}"))?;
        Ok(Self { tree, to, flags })
    }

    fn attach(&self) -> io::Result<()> {
        let place = in_new_root(self.to.display())?;
        if FileType::from_raw_mode(rustix::fs::fstat(&self.tree)?.st_mode).is_dir() {
            fs::create_dir(&place)?;
        } else {
            File::create(&place)?;
        }
        move_mount(&self.tree, "", CWD, &place, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
        Ok(mount_remount(&place, MountFlags::BIND | self.flags, "")?)
    }
}

fn fill_etc(more: &[(&str, &str)]) -> io::Result<()> {
    for name in NAME_SERVICE {
        symlink(format!("{CONFIG}/{name}"), in_new_root(format!("/etc/{name}"))?)?;
    }
    // With nobody to ask, an unknown name must be absent, not "try again later".
    let has_resolver = Path::new(&format!(".{CONFIG}/{RESOLVER}")).exists();
    let hosts = if has_resolver { "files dns" } else { "files" };
    let switch = format!("passwd: files\ngroup: files\nnetgroup: files\nhosts: {hosts}\n");
    let own = [("nsswitch.conf", switch.as_str()), ("host.conf", "multi on\n")];
    let mut files = own.iter().chain(more);
    files.try_for_each(|(name, text)| write(&format!("/etc/{name}"), text.as_bytes()))
}

fn write(path: &str, contents: &[u8]) -> io::Result<()> {
    fs::write(in_new_root(path)?, contents)
}

/// Makes the folders on the way.
fn in_new_root(path: impl Display) -> io::Result<PathBuf> {
    let place = PathBuf::from(format!(".{path}"));
    place.parent().map_or(Ok(()), fs::create_dir_all)?;
    Ok(place)
}

/// The old root ends up on top of the new one, and is taken off: see pivot_root(2).
pub(super) fn pivot(working_folder: &str) -> io::Result<()> {
    rustix::process::pivot_root(".", ".")?;
    unmount(".", UnmountFlags::DETACH)?;
    std::env::set_current_dir(working_folder)?;
    Ok(mount_remount("/", MountFlags::BIND | READ_ONLY, "")?)
}
