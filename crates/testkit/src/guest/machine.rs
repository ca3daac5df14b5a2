//! Starts and stops the emulator.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use crate::namespace::shell;

/// The host's end of the cable to the guest.
pub(super) const TAP: &str = "guest0";

/// Holds the shell files of the rig.
const RIG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/guest");

const KERNEL_OPTIONS: &[&str] = &[
    // Only errors reach the test's output, and a panic ends the emulator.
    "console=ttyS0 loglevel=3 panic=-1 reboot=t",
    // Timer checks fail at random on a busy host.
    "tsc=reliable no_timer_check",
    // Probes, self-tests and hardening cost seconds, and this machine lives for one test.
    "pci=off rodata=off mitigations=off cryptomgr.notests initcall_blacklist=trace_eval_init",
    // The emulator reuses its translation of a library only at the same address.
    "norandmaps",
];

/// Returns the folder with the kernel, its modules and the initramfs.
pub(crate) fn prepare_kernel() -> PathBuf {
    prepare("prepare-kernel")
}

/// Returns the program that makes TLS handshakes for the guest's kernel. This may have to
/// download, so it comes before the guest.
pub fn prepare_tlshd() -> PathBuf {
    prepare("prepare-tlshd")
}

fn prepare(script: &str) -> PathBuf {
    let output = Command::new(Path::new(RIG).join(script)).output().expect("starting a script");
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{script} failed; use scripts/test\n{errors}");
    String::from_utf8_lossy(&output.stdout).trim_end().into()
}

/// What moves the guest's clocks.
#[derive(Clone, Copy, Debug)]
pub enum Clock {
    Host,
    /// Each instruction takes one nanosecond, however busy the host is, so CPU time in the guest
    /// is a count of instructions. While the guest is idle, time passes as on the host.
    Instructions,
}

pub(super) struct Machine(Child);

impl Machine {
    /// Powers the guest on, with its agent on the other end of `agent_port`.
    pub(super) fn boot(
        kernel: &Path,
        agent_port: UnixStream,
        clock: Clock,
        more: &str,
        disks: &[PathBuf],
    ) -> Self {
        // An earlier guest leaves its cable behind.
        shell(&format!("ip link delete {TAP} || true; ip tuntap add {TAP} mode tap"));
        let mut qemu = Command::new("qemu-system-x86_64");
        let tsc_khz = match clock {
            Clock::Host => sys::machine::cycle_counter_khz().expect("an x86-64 host"),
            Clock::Instructions => {
                qemu.args(["-icount", "shift=0"]);
                1e6
            }
        };
        let options = format!("{} tsc_early_khz={tsc_khz:.0} {more}", KERNEL_OPTIONS.join(" "));

        qemu.args(["-machine", "microvm,rtc=on", "-accel", "tcg", "-m", "768"])
            .args(["-nodefaults", "-no-user-config", "-no-reboot", "-display", "none"])
            .current_dir(kernel)
            .args(["-kernel", "vmlinux", "-initrd", "initramfs", "-append", &options])
            .args(["-chardev", "file,id=console,path=/dev/stderr,append=on"])
            .args(["-serial", "chardev:console"])
            .args(["-chardev", "socket,id=agent,fd=0", "-device", "virtio-serial-device"])
            .args(["-device", "virtserialport,chardev=agent,nr=1"])
            .stdin(OwnedFd::from(agent_port))
            .args(["-netdev", &format!("tap,id=cable,ifname={TAP},script=no,downscript=no")])
            .args(["-device", "virtio-net-device,netdev=cable"]);
        for (tag, folder) in [("host", "/"), ("modules", "lib/modules"), ("rig", RIG)] {
            let folder = folder.replace(',', ",,");
            let how = "readonly=on,security_model=none,multidevs=remap";
            qemu.args(["-fsdev", &format!("local,id={tag},path={folder},{how}")]);
            qemu.args(["-device", &format!("virtio-9p-device,fsdev={tag},mount_tag={tag}")]);
        }
        for image in disks {
            let name = image.file_name().expect("a file").display();
            let file = image.to_string_lossy().replace(',', ",,");
            // The host outlives every cut, so it need not sync.
            qemu.args([
                "-drive",
                &format!("id={name},file={file},format=raw,if=none,cache=unsafe"),
            ]);
            qemu.args(["-device", &format!("virtio-blk-device,drive={name},serial={name}")]);
        }
        Self(qemu.spawn().expect("starting qemu-system-x86_64; scripts/test installs it"))
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        // Should this fail, the end of the namespace does the same.
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
