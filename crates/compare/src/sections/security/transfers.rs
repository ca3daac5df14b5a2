//! One contender's turn: writing files, and reading them with a cold cache and a warm one.

use std::fmt;
use std::path::Path;
use std::time::Instant;

use serde::Deserialize;
use testkit::{Kdc, shell};

use crate::rig::cache::{EVICT, evict};
use crate::rig::disks::Disk;
use crate::rig::generator::{Target, reports};
use crate::rig::process::{bytes_from_disk, cpu_time_of_past_children, milliseconds};
use crate::rig::realm::Realm;
use crate::rig::sshd::Sshd;
use crate::sections::Run;

const SMALL_BYTES: u32 = 5000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Protection {
    Sys,
    Krb5,
    Krb5i,
    Krb5p,
    Tls,
}

impl fmt::Display for Protection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Sys => "sys",
            Self::Krb5 => "krb5",
            Self::Krb5i => "krb5i",
            Self::Krb5p => "krb5p",
            Self::Tls => "TLS",
        })
    }
}

#[derive(Clone, Copy)]
pub(super) enum Files {
    Large { mebibytes: u32 },
    Small { count: u32 },
}

#[derive(Clone, Copy)]
pub(super) struct Turn {
    pub(super) write: Sample,
    pub(super) warm: Sample,
    pub(super) cold: Sample,
}

#[derive(Clone, Copy)]
pub(super) struct Sample {
    /// Mebibytes of a large file, or small files, in a second.
    pub(super) rate: f64,
    pub(super) server_cpu_ms: f64,
}

/// Part of a line of `tabard bench --json`.
#[derive(Deserialize)]
struct Report {
    operations: f64,
    seconds: f64,
    commit_seconds: f64,
    server_cpu_us_per_operation: f64,
}

impl From<Report> for Sample {
    /// The wait for the disk is left out, since scp does not sync.
    fn from(report: Report) -> Self {
        Self {
            rate: report.operations / (report.seconds - report.commit_seconds),
            server_cpu_ms: report.operations * report.server_cpu_us_per_operation / 1e3,
        }
    }
}

impl Files {
    pub(super) fn over_nfs(
        self,
        run: &Run,
        realm: &Realm,
        disk: &Disk,
        target: Target,
        protection: Protection,
    ) -> Turn {
        let (version, load) = match self {
            Self::Large { mebibytes } => {
                ("4.1", format!("read1m read1m write1m --file-size {mebibytes}M"))
            }
            Self::Small { count } => ("3", format!("read5k read5k write5k --files {count}")),
        };
        let mut command = target.command(&run.generator, Kdc::HOST);
        command.args(load.split(' ')).args(["--operations", &self.units().to_string()]);
        command.args([
            "--nfs-version",
            version,
            "--depth",
            "8",
            "--warmup",
            "0",
            "--timeout",
            "30s",
        ]);
        match protection {
            Protection::Tls => command.args(["--xprtsec", "tls", "--tls-ca"]).arg(&realm.authority),
            flavor => {
                command.args(["--sec", &flavor.to_string()]).env("KRB5CCNAME", &realm.tickets)
            }
        };
        command.args(["--prepare", r#""$EVICTOR""#]);
        command.env("EVICTOR", &run.this_program).env(EVICT, &disk.root);
        let [cold, warm, write] =
            self.read_from_disk_by(target.pid, || reports::<Report, 3>(&mut command));
        Turn { write: write.into(), warm: warm.into(), cold: cold.into() }
    }

    /// The client's files are in memory.
    pub(super) fn over_scp(self, sshd: &Sshd, disk: &Disk, folder: &Path) -> Turn {
        let own = tempfile::tempdir_in("/run").expect("making a folder");
        let (top, bytes) = (own.path().display(), self.bytes());
        let size = if matches!(self, Self::Small { .. }) { SMALL_BYTES } else { bytes };
        shell(&format!(
            "cd {top}; mkdir first; head -c {bytes} /dev/urandom | split -b {size} - first/"
        ));

        let timed = |from: &str, to: &str| {
            let (cpu, start) = (cpu_time_of_past_children(sshd.pid()), Instant::now());
            sshd.copy(from, to);
            let rate = f64::from(self.units()) / start.elapsed().as_secs_f64();
            Sample {
                rate,
                server_cpu_ms: milliseconds(cpu_time_of_past_children(sshd.pid()) - cpu),
            }
        };
        let copy = folder.join("copy");
        let fetch = || {
            let sample = timed(&Sshd::remote(&copy), &format!("{top}/second"));
            shell(&format!("cd {top}; diff -r first second; rm -r second"));
            sample
        };
        let write = timed(&format!("{top}/first"), &Sshd::remote(&copy));
        evict(&disk.root);
        let (cold, warm) = (self.read_from_disk_by(sshd.pid(), fetch), fetch());
        shell(&format!("rm -r {copy:?}"));
        Turn { write, warm, cold }
    }

    /// Checks that the cache was cold.
    fn read_from_disk_by<T>(self, pid: u32, work: impl FnOnce() -> T) -> T {
        let (before, outcome) = (bytes_from_disk(pid), work());
        let (read, all) = (bytes_from_disk(pid) - before, f64::from(self.bytes()));
        assert!(read >= 0.95 * all, "only {read} of {all} bytes came from the disk");
        outcome
    }

    fn units(self) -> u32 {
        let (Self::Large { mebibytes: units } | Self::Small { count: units }) = self;
        units
    }

    fn bytes(self) -> u32 {
        match self {
            Self::Large { mebibytes } => mebibytes << 20,
            Self::Small { count } => count * SMALL_BYTES,
        }
    }
}
