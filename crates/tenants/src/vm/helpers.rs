//! The two programs that make the machine, and what each is told and given.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::fs::getxattr;
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use sys::machine::cycle_counter_khz;
use vfs::AclKind;

use super::messages::{ASSISTING_PORT, OWN_FILES_TAG, STEERING_PORT, VOLUME_TAG};
use super::{Shape, WORD};
use crate::errors::Step;
use crate::sandbox::jail::{Duty, Jail, SHARED, Share};

const QEMU: [&str; 2] = ["/usr/local/bin/qemu-system-x86_64", "/usr/bin/qemu-system-x86_64"];
const VIRTIOFSD: [&str; 2] = ["/usr/libexec/virtiofsd", "/usr/lib/qemu/virtiofsd"];
const PROCESSORS: &str = "/proc/cpuinfo";

/// So many of a guest's calls can wait for the disk at once.
const FILE_THREADS: usize = 8;
/// The beginnings of the extended attributes that pass. So a guest cannot work a storage system's own.
const ATTRIBUTES: [&str; 7] = [
    "user.",
    "system.posix_acl_",
    // The daemon will not start without this, and has no right to set it.
    "security.capability",
    // The server knows its storage and its room by these. The quota that binds it is out of its reach.
    "ceph.cluster_fsid",
    "ceph.dir.rbytes",
    "ceph.quota.max_bytes",
    "glusterfs.gfid.string",
];

/// Only errors are shown, and a panic or a reset ends qemu. There is no PCI bus to look for. The usual
/// root could take only half of the memory.
const KERNEL_OPTIONS: &str = "console=ttyS0 loglevel=3 panic=-1 reboot=t pci=off rootfstype=ramfs";
/// On a busy host the checks of emulated timers fail at random, and self-tests take seconds.
const WHEN_EMULATED: &str = "tsc=reliable no_timer_check cryptomgr.notests";

#[derive(Serialize, Deserialize)]
pub(super) struct Qemu {
    program: PathBuf,
    kernel: PathBuf,
    initramfs: PathBuf,
    /// Why it is emulated, if it is.
    pub emulated: Option<String>,
}

/// The descriptors that qemu inherits. It can open no others that lead anywhere.
pub(super) struct Wiring {
    pub output: RawFd,
    pub steering: RawFd,
    pub assisting: RawFd,
    pub volume: RawFd,
    pub own_files: RawFd,
    pub tap: RawFd,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Virtiofsd {
    program: PathBuf,
    /// The one in C, which came with qemu until 8.0.
    is_qemus_own: bool,
}

impl Qemu {
    pub(super) fn find(kernel: PathBuf, initramfs: PathBuf, emulate: bool) -> io::Result<Self> {
        if !cfg!(target_arch = "x86_64") {
            return Err(io::Error::new(ErrorKind::Unsupported, "that takes an x86-64 host"));
        }
        let program = installed(&QEMU, "qemu-system-x86")?;
        let emulated = match emulate {
            true => Some("the node has --vm-emulate".into()),
            false if !can_virtualise(&fs::read_to_string(PROCESSORS)?) => {
                Some("the processor offers neither VMX nor SVM".into())
            }
            false => sys::machine::check_kvm().err().map(|why| format!("/dev/kvm: {why}")),
        };
        Ok(Self { program, kernel, initramfs, emulated })
    }

    pub(super) fn jail(&self, shape: Shape, mac: &str, wiring: &Wiring) -> io::Result<Jail> {
        let Shape { memory_mib, cpus, .. } = shape;
        let Wiring { steering, assisting, volume, own_files, tap, .. } = wiring;
        let (processor, options) = match self.emulated {
            // Machines inside the guest would open much more of the host's kernel to it.
            None => ("-accel kvm -cpu host,vmx=off,svm=off", KERNEL_OPTIONS.to_owned()),
            Some(_) => (
                "-accel tcg,tb-size=48",
                format!(
                    "{KERNEL_OPTIONS} {WHEN_EMULATED} tsc_early_khz={:.0}",
                    cycle_counter_khz()?
                ),
            ),
        };
        let words = format!(
            "-machine microvm,rtc=on,memory-backend=ram {processor} -smp {cpus} -m {memory_mib}
             -object memory-backend-memfd,id=ram,size={memory_mib}M,share=on
             -nodefaults -no-user-config -no-reboot -display none -serial stdio
             -sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny
             -device virtio-balloon-device,free-page-reporting=on
             -device virtio-rng-device -device virtio-serial-device
             -chardev socket,id=steering,fd={steering}
             -device virtserialport,chardev=steering,nr={STEERING_PORT}
             -chardev socket,id=assisting,fd={assisting}
             -device virtserialport,chardev=assisting,nr={ASSISTING_PORT}
             -chardev socket,id=volume,fd={volume}
             -device vhost-user-fs-device,chardev=volume,tag={VOLUME_TAG},queue-size=1024
             -chardev socket,id=own,fd={own_files}
             -device vhost-user-fs-device,chardev=own,tag={OWN_FILES_TAG},queue-size=1024
             -netdev tap,id=link,fd={tap} -device virtio-net-device,netdev=link,mac={mac}
             -global virtio-mmio.force-legacy=false
             -kernel /kernel -initrd /initramfs -append"
        );
        let mut arguments = Vec::from_iter(words.split_whitespace().map(String::from));
        arguments.push(format!("{options} -- {WORD}"));
        let (kernel, initramfs) = (self.kernel.clone(), self.initramfs.clone());
        let duty = Duty::Machine { kernel, initramfs, with_kvm: self.emulated.is_none() };
        Ok(Jail { program: self.program.clone(), arguments, output: wiring.output, duty })
    }
}

impl Virtiofsd {
    pub(super) fn find(chosen: Option<&Path>) -> io::Result<Self> {
        let program = match chosen {
            Some(path) => path.canonicalize().step(format_args!("use {path:?}"))?,
            None => installed(&VIRTIOFSD, "virtiofsd")?,
        };
        let asked = Command::new(&program).arg("--version").stdin(Stdio::null()).output();
        let version = asked.step(format_args!("run {program:?}"))?.stdout;
        Ok(Self { is_qemus_own: version.starts_with(b"virtiofsd version"), program })
    }

    /// The guest caches nothing: a write has reached the host when it returns, and what an import
    /// changes shows at once.
    pub(super) fn jail(
        &self,
        share: Share,
        volume: &Path,
        listener: RawFd,
        output: RawFd,
        open_files: u64,
    ) -> Jail {
        let attributes =
            ATTRIBUTES.map(|it| format!(":ok:all:{it}:{it}:")).concat() + ":bad:all:::";
        // A guest that is promised ACLs where there are none refuses all but a file's owner.
        let has_acls = matches!(share, Share::Volume) && can_hold_acls(volume);
        let own = if self.is_qemus_own {
            let acls = if has_acls { "posix_acl" } else { "no_posix_acl" };
            format!(
                "-o source={SHARED} -o cache=none -o xattr -o {acls} -o announce_submounts
                 -o xattrmap={attributes} -o sandbox=chroot -o modcaps=-mknod:-setfcap
                 -o log_level=warn"
            )
        } else {
            let acls = if has_acls { "--posix-acl" } else { "" };
            format!(
                "--shared-dir={SHARED} --cache=never --xattr {acls} --announce-submounts
                 --xattrmap={attributes} --sandbox=chroot --modcaps=-mknod:-setfcap
                 --log-level=warn --inode-file-handles=never --killpriv-v2"
            )
        };
        let words = format!(
            "--fd={listener} --thread-pool-size={FILE_THREADS} --rlimit-nofile={open_files} {own}"
        );
        let arguments = words.split_whitespace().map(Into::into).collect();
        Jail { program: self.program.clone(), arguments, output, duty: Duty::Files(share) }
    }
}

fn can_hold_acls(folder: &Path) -> bool {
    getxattr(folder, AclKind::Access.xattr_name(), &mut [0u8; 0]) != Err(Errno::OPNOTSUPP)
}

fn installed(places: &[&str], package: &str) -> io::Result<PathBuf> {
    places.iter().find_map(|place| fs::canonicalize(place).ok()).ok_or_else(|| {
        let why = format!("there is no {}; install the package {package}", places.join(" or "));
        io::Error::new(ErrorKind::Unsupported, why)
    })
}

/// Some hosts that are guests themselves have a KVM without either. It makes machines, in which a
/// stock kernel never finishes starting.
fn can_virtualise(processors: &str) -> bool {
    let flags = processors.lines().filter(|line| line.starts_with("flags"));
    flags.flat_map(str::split_whitespace).any(|flag| matches!(flag, "vmx" | "svm"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn on_kvm_qemu_gets_the_device_and_the_guest_can_make_no_machines() {
        let [program, kernel, initramfs] = <[PathBuf; 3]>::default();
        let qemu = Qemu { program, kernel, initramfs, emulated: None };
        let wiring =
            Wiring { output: 3, steering: 4, assisting: 5, volume: 6, own_files: 7, tap: 8 };
        let shape = Shape { memory_mib: 192, cpus: 1, processes: None };
        let jail = qemu.jail(shape, "02:00:00:00:00:01", &wiring).unwrap();
        assert!(matches!(jail.duty, Duty::Machine { with_kvm: true, .. }));
        let line = jail.arguments.join(" ");
        assert!(line.contains(" -accel kvm -cpu host,vmx=off,svm=off "), "{line}");
        assert!(!line.contains("tsc"), "{line}");
    }

    #[test]
    fn kvm_is_tried_only_with_the_processors_help() {
        assert!(can_virtualise("model\t: 85\nflags\t\t: fpu vmx sse\n"));
        assert!(can_virtualise("flags\t\t: fpu svm\n"));
        assert!(!can_virtualise("model name\t: svm\nflags\t\t: fpu hypervisor svm_lock\n"));
    }
}
