//! This program as a part of a tenant's virtual machine, and the node's flags for those.

use std::io;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use tenants::sandbox::VOLUME;
use tenants::vm::{Options, Part};

#[derive(Args)]
pub(crate) struct MachineArgs {
    /// Kernel for tenants with --isolation vm, with its lib/modules in a folder above [default: the newest in /boot]
    #[arg(long, value_name = "FILE")]
    vm_kernel: Option<PathBuf>,

    /// Program that gives virtual machines their volumes [default: the one that is installed]
    #[arg(long, value_name = "FILE")]
    vm_virtiofsd: Option<PathBuf>,

    /// Emulate virtual machines, even if KVM seems to work
    #[arg(long)]
    vm_emulate: bool,
}

impl MachineArgs {
    pub(crate) fn options(&self) -> Options {
        let (kernel, virtiofsd) = (self.vm_kernel.clone(), self.vm_virtiofsd.clone());
        Options { kernel, virtiofsd, emulate: self.vm_emulate }
    }
}

/// `None` if the program was started as itself.
pub(crate) fn play_part() -> Option<ExitCode> {
    let part = Part::named_by(std::env::args_os().skip(1))?;
    Some(part.and_then(|part| part.play(assist)).unwrap_or_else(|error| {
        eprintln!("tabard: {error}");
        ExitCode::FAILURE
    }))
}

fn assist(guest: UnixStream) -> io::Result<()> {
    drivers::tell_ids(Path::new(VOLUME), guest)
}
