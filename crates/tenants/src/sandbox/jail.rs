//! Confines one of the system's programs, which knows nothing of tenants: qemu or virtiofsd.
//!
//! A confined program starts a jailer from its [`Wing`]. The jailer confines itself as a server does,
//! but with the system's libraries in view and with no network, and then becomes the program.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::error::Error;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use landlock::AccessFs;
use libc::c_long;
use rustix::fs::{CWD, FileType, Mode, mknodat};
use rustix::mount::{MountFlags, mount};
use rustix::process::{Resource, Rlimit, setrlimit, umask};
use rustix::thread::{CapabilitiesSecureBits, CapabilitySet, set_capabilities_secure_bits};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};
use serde::{Deserialize, Serialize};

use super::orders::Orders;
use super::root::{Graft, READ_ONLY, WRITABLE};
use super::seccomp::Arg::Masked;
use super::{CONFIG, Layer, Process, STATE, Spec, Step};
use super::{confine, file_rules, root, seccomp, user};

/// Where a program with [`Duty::Files`] finds its [`Share`].
pub(crate) const SHARED: &str = "/shared";

const LIBRARIES: [&str; 5] = ["/usr/lib", "/usr/lib64", "/usr/local/lib", "/lib", "/lib64"];
const FIRMWARE: [&str; 3] = ["/usr/share/qemu", "/usr/share/seabios", "/usr/local/share/qemu"];
const KERNELS_LIMITS: [&str; 3] =
    ["/proc/sys/fs/file-max", "/proc/sys/fs/nr_open", "/proc/sys/kernel/cap_last_cap"];
const LOADER: &str = "/lib64/ld-linux-x86-64.so.2";
const FOR_CODE: MountFlags = READ_ONLY.difference(MountFlags::NOEXEC);
const TIME_TO_START: Duration = Duration::from_secs(60);

/// The last two are for the program's own sandbox, and it drops them.
const TO_SERVE_FILES: CapabilitySet = (user::KEPT.difference(CapabilitySet::DAC_READ_SEARCH))
    .union(CapabilitySet::SYS_CHROOT)
    .union(CapabilitySet::SETPCAP);

/// Each program adds a filter of its own. That of qemu would allow most of these.
const FORBIDDEN_CALLS: &[&[c_long]] = &[
    &[libc::SYS_socket, libc::SYS_connect, libc::SYS_bind, libc::SYS_setns, libc::SYS_clone3],
    &[libc::SYS_io_uring_setup, libc::SYS_bpf, libc::SYS_perf_event_open, libc::SYS_userfaultfd],
    &[libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key, libc::SYS_open_by_handle_at],
    &[libc::SYS_ptrace, libc::SYS_process_vm_readv, libc::SYS_process_vm_writev],
    &[libc::SYS_mount, libc::SYS_fsopen, libc::SYS_open_tree, libc::SYS_pivot_root, libc::SYS_sync],
];

/// The place of a program that is about to be confined, in which it can start others.
pub(crate) struct Wing<'a>(pub(super) &'a Orders);

#[derive(Serialize, Deserialize)]
pub(crate) struct Jail {
    pub program: PathBuf,
    pub arguments: Vec<String>,
    /// An inherited pipe, for stdout and stderr.
    pub output: RawFd,
    pub duty: Duty,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Duty {
    /// It can act as any of the tenant's users.
    Files(Share),
    /// It has the two files, as `/kernel` and `/initramfs`, and no capability.
    Machine { kernel: PathBuf, initramfs: PathBuf, with_kvm: bool },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Share {
    Volume,
    /// A folder that holds [`STATE`] and [`CONFIG`].
    OwnFiles,
}

impl Wing<'_> {
    /// `arguments` make `program` a jailer. It inherits what is not close-on-exec.
    pub(crate) fn launch(
        &self,
        program: &Path,
        arguments: &[OsString],
        id_map: &str,
    ) -> io::Result<Process> {
        let Orders { volume, state, config, .. } = self.0;
        let launched = super::launch(&Spec {
            program,
            arguments,
            volume,
            state: state.as_deref(),
            config,
            id_map,
            network: None,
            on_start: &|_| Ok(()),
            without: &self.without(),
            patience: TIME_TO_START,
        });
        launched.map_err(io::Error::other)
    }

    pub(crate) fn volume(&self) -> &Path {
        &self.0.volume
    }

    pub(crate) fn without(&self) -> Vec<Layer> {
        Layer::OPTIONAL.into_iter().filter(|layer| !self.0.has(*layer)).collect()
    }
}

impl Jail {
    /// For a process that a [`Wing`] has launched, and that has one thread.
    pub(crate) fn enter(&self) -> io::Result<Infallible> {
        let mut channel = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        let orders = confine::hear_orders(&channel).step("hear from the warden")?;
        let output = File::options().write(true).open(format!("/proc/self/fd/{}", self.output))?;
        // A core dump would put the tenant's keys on the host's disk.
        setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
        confine::leave_shared_memory(&orders)?;
        self.change_root(&orders)?;
        user::enter_namespace(orders.root).step("make a user namespace")?;
        confine::have_ids_mapped(&mut channel).step("have the ids mapped")?;
        self.shed_privileges().step("drop capabilities")?;
        if orders.has(Layer::Landlock) {
            self.restrict_files().step("apply Landlock")?;
        }
        if orders.has(Layer::Seccomp) {
            forbid_calls().step("apply the seccomp filter")?;
        }
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).stdin(File::open("/dev/null")?);
        // Left to choose, the allocator counts the processors when a ninth thread comes. The filter of
        // qemu's virtiofsd kills it for that.
        command.env("MALLOC_ARENA_MAX", "4");
        command.stdout(output.try_clone()?).stderr(output);
        confine::Confined(channel).ready()?;
        Err(command.exec()).step(format_args!("run {:?}", self.program))
    }

    fn change_root(&self, orders: &Orders) -> io::Result<()> {
        root::go_private()?;
        let code = LIBRARIES.iter().map(Path::new).filter(|it| it.exists());
        let mut wanted = Vec::from_iter(code.map(|it| (it, it.into(), FOR_CODE)));
        if !LIBRARIES.iter().any(|folder| self.program.starts_with(folder)) {
            wanted.push((&self.program, self.program.clone(), FOR_CODE));
        }
        let mut devices = vec!["/dev/null", "/dev/urandom"];
        match &self.duty {
            Duty::Files(Share::Volume) => wanted.push((&orders.volume, SHARED.into(), WRITABLE)),
            Duty::Files(Share::OwnFiles) => {
                let shared = |folder| PathBuf::from(format!("{SHARED}{folder}"));
                wanted.extend(orders.state.as_deref().map(|it| (it, shared(STATE), WRITABLE)));
                wanted.push((&orders.config, shared(CONFIG), READ_ONLY));
            }
            Duty::Machine { kernel, initramfs, with_kvm } => {
                let firmware = FIRMWARE.iter().map(Path::new).filter(|it| it.exists());
                wanted.extend(firmware.map(|it| (it, it.into(), READ_ONLY)));
                wanted.push((kernel, "/kernel".into(), READ_ONLY));
                wanted.push((initramfs, "/initramfs".into(), READ_ONLY));
                devices.extend(with_kvm.then_some("/dev/kvm"));
            }
        }
        if matches!(self.duty, Duty::Files(_)) {
            wanted.extend(root::OWN_ENTRIES.map(|it| (Path::new(it), it.into(), READ_ONLY)));
        }
        let grafts = wanted.into_iter().map(|(from, to, flags)| Graft::new(from, to, flags));
        root::begin(orders, &grafts.collect::<io::Result<Vec<_>>>()?)?;
        make_devices(&devices).step("fill /dev")?;
        if matches!(self.duty, Duty::Files(_)) {
            root::copy_values(&KERNELS_LIMITS)?;
        }
        root::pivot("/").step("change the root")
    }

    fn shed_privileges(&self) -> io::Result<()> {
        let kept = match self.duty {
            // virtiofsd makes a file as its owner, but does not know the owner's other groups. The
            // guest's kernel does, and has judged the call, so the right to override must last.
            Duty::Files(_) => {
                set_capabilities_secure_bits(CapabilitiesSecureBits::NO_SETUID_FIXUP)?;
                TO_SERVE_FILES
            }
            Duty::Machine { .. } => CapabilitySet::empty(),
        };
        // The program gets those of the bounding set as it starts.
        user::keep_only(kept, kept)?;
        Ok(rustix::thread::set_no_new_privs(true)?)
    }

    fn restrict_files(&self) -> Result<(), Box<dyn Error>> {
        let state = format!("{SHARED}{STATE}");
        let devices = AccessFs::WriteFile | AccessFs::IoctlDev;
        let mut granted = vec![
            (Path::new("/"), file_rules::TO_READ),
            (Path::new("/dev"), devices),
            (Path::new(LOADER), AccessFs::Execute.into()),
            (&self.program, AccessFs::Execute.into()),
        ];
        let writable = match self.duty {
            Duty::Files(Share::Volume) => Some(SHARED),
            Duty::Files(Share::OwnFiles) => Some(&*state),
            Duty::Machine { .. } => None,
        };
        granted.extend(writable.map(|folder| (Path::new(folder), file_rules::to_write())));
        file_rules::grant_only(granted)
    }
}

/// Copies, since the tenant's user may not open the host's own `/dev/kvm`.
fn make_devices(devices: &[&str]) -> io::Result<()> {
    fs::create_dir("dev")?;
    let flags = MountFlags::NOSUID | MountFlags::NOEXEC;
    mount("devices", "dev", "tmpfs", flags, c"mode=755,size=4k")?;
    let usual = umask(Mode::empty());
    for device in devices {
        let (number, mode) = (fs::metadata(device)?.rdev(), Mode::from_raw_mode(0o666));
        mknodat(CWD, format!(".{device}"), FileType::CharacterDevice, mode, number)?;
    }
    umask(usual);
    Ok(())
}

fn forbid_calls() -> Result<(), Box<dyn Error>> {
    let forbidden = FORBIDDEN_CALLS.iter().copied().flatten().map(|call| (*call, Vec::new()));
    let mut rules: BTreeMap<c_long, Vec<SeccompRule>> = forbidden.collect();
    // In a new user namespace it would have capabilities again.
    for call in [libc::SYS_clone, libc::SYS_unshare] {
        let makes_one = Masked(0, libc::CLONE_NEWUSER, &[libc::CLONE_NEWUSER]);
        rules.insert(call, seccomp::ways_to_pass(&[makes_one])?);
    }
    // qemu needs a local pair. Asking for any other has the kernel load that protocol and make sockets.
    let local = libc::AF_UNIX.cast_unsigned().into();
    let is_not_local = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, local)?;
    rules.insert(libc::SYS_socketpair, vec![SeccompRule::new(vec![is_not_local])?]);
    let refuse = SeccompAction::Errno(libc::ENOSYS.cast_unsigned());
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refuse, seccomp::architecture()?)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}

#[cfg(test)]
mod tests {
    use rustix::io::Errno;
    use rustix::net::{AddressFamily, SocketFlags, SocketType, socket, socketpair};

    use super::*;

    #[test]
    fn a_helper_can_make_no_socket_but_a_local_pair() {
        // The filter binds only this thread.
        let confined = std::thread::spawn(|| {
            forbid_calls().unwrap();
            let pair = |family| socketpair(family, SocketType::STREAM, SocketFlags::CLOEXEC, None);
            assert_eq!(pair(AddressFamily::UNIX).err(), None);
            assert_eq!(pair(AddressFamily::INET).err(), Some(Errno::NOSYS));
            assert_eq!(
                socket(AddressFamily::UNIX, SocketType::STREAM, None).err(),
                Some(Errno::NOSYS)
            );
        });
        confined.join().unwrap();
    }
}
