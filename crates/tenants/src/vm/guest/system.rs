//! What a system's start-up scripts would do.

use std::ffi::CStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::mount::{MountFlags, mount, mount_bind, mount_move};
use rustix::process::{Resource, Rlimit, chroot, setrlimit};
use rustix::time::{ClockId, clock_settime};

use crate::errors::Step;
use crate::sandbox::VOLUME;
use crate::sandbox::jail::SHARED;
use crate::vm::initramfs::MODULES;
use crate::vm::messages::{OWN_FILES_TAG, VOLUME_TAG};

const CGROUPS: &str = "/cgroups";
const OF_SERVER: &str = "/cgroups/server";

pub(super) fn boot() -> io::Result<()> {
    leave_first_mount().step("change the root")?;
    mount_new("devtmpfs", "/dev", "devtmpfs")?;
    mount_new("proc", "/proc", "proc")?;
    let modules = fs::read_dir(MODULES).into_iter().flatten();
    let mut modules: Vec<_> = modules.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
    modules.sort();
    for module in modules {
        let is_compressed = module.extension().is_some_and(|ending| ending != "ko");
        sys::machine::load_module(File::open(&module)?.as_fd(), is_compressed)
            .step(format_args!("load {module:?}"))?;
        fs::remove_file(module)?;
    }
    fs::write("/proc/sys/kernel/modules_disabled", "1").or(Ok(()))
}

pub(super) fn set_clock(now: SystemTime) -> io::Result<()> {
    let since = now.duration_since(UNIX_EPOCH).map_err(io::Error::other)?;
    Ok(clock_settime(ClockId::Realtime, since.try_into().map_err(io::Error::other)?)?)
}

/// Each of the `parts` of the own files is mounted when it is first entered. If the server did that in
/// its namespace, it would have other inodes than this process, and its sockets could not be reached.
pub(super) fn mount_shares(parts: &[&str]) -> io::Result<()> {
    mount_new(VOLUME_TAG, VOLUME, "virtiofs")?;
    mount_new(OWN_FILES_TAG, SHARED, "virtiofs")?;
    parts.iter().try_for_each(|part| fs::read_dir(part).map(drop))
}

pub(super) fn limit(open_files: u64, processes: Option<u32>) -> io::Result<()> {
    setrlimit(Resource::Nofile, Rlimit { current: Some(open_files), maximum: Some(open_files) })?;
    // The kernel would choose this by the size of its memory.
    fs::write("/proc/sys/fs/file-max", (2 * open_files).to_string())?;
    mount_new("cgroup2", CGROUPS, "cgroup2")?;
    fs::write(format!("{CGROUPS}/cgroup.subtree_control"), "+pids")?;
    fs::create_dir(OF_SERVER)?;
    processes.map_or(Ok(()), |most| fs::write(format!("{OF_SERVER}/pids.max"), most.to_string()))
}

pub(super) fn hold_to_limits(pid: u32) -> io::Result<()> {
    fs::write(format!("{OF_SERVER}/cgroup.procs"), pid.to_string())
}

/// The sandbox uses pivot_root(2), which refuses the mount that the kernel starts with.
fn leave_first_mount() -> io::Result<()> {
    fs::create_dir("/again")?;
    mount_bind("/", "/again")?;
    std::env::set_current_dir("/again")?;
    mount_move(".", "/")?;
    Ok(chroot(".")?)
}

fn mount_new(source: &str, place: &str, kind: &str) -> io::Result<()> {
    fs::create_dir_all(place)?;
    mount(source, place, kind, MountFlags::NOSUID | MountFlags::NOEXEC, None::<&CStr>)
        .step(format_args!("mount {place}"))
}
