//! `tabard bench`: its flags, its signals and its output.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bench::{
    FILE_SIZES, Flavor, Length, MAX_CONNECTIONS, MAX_DEPTH, MAX_FILES, Options, Target, Tls,
    Version, Workload,
};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum, value_parser};
use rustix::process::{getegid, geteuid};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::flag;

use crate::failure::{Context, Failure};
use crate::output::Output;

/// Beyond any soak test, and far from what would overflow a clock.
const LONGEST_TIME: Duration = Duration::from_secs(30 * 24 * 3600);
const SHORTEST_TIME: Duration = Duration::from_millis(1);

#[derive(Args)]
pub(crate) struct Bench {
    /// The server, and an export in which files may be made
    #[arg(value_name = "HOST:/EXPORT")]
    target: Target,

    /// What to measure [default: all]
    #[arg(value_name = "WORKLOAD", value_parser = workload())]
    workloads: Vec<Workload>,

    /// The server's port for NFS
    #[arg(long, value_name = "N", default_value_t = 2049, value_parser = value_parser!(u16).range(1..))]
    port: u16,

    /// Its port for NFSv3's MOUNT [default: what rpcbind says, else the port for NFS]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    mount_port: Option<u16>,

    /// The version of NFS to speak
    #[arg(long, value_name = "3|4.1", default_value = "3")]
    nfs_version: Version,

    /// The flavour of the calls. Kerberos takes its tickets from the credential cache
    #[arg(long, value_name = "sys|krb5|krb5i|krb5p", default_value = "sys")]
    sec: Flavor,

    /// Whether to use TLS, and whether with a certificate of the client's own
    #[arg(long, value_name = "none|tls|mtls", default_value = "none", hide_possible_values = true)]
    xprtsec: Xprtsec,

    /// The authorities that may vouch for the server, for tls and mtls
    #[arg(long, value_name = "FILE")]
    tls_ca: Option<PathBuf>,

    /// The client's certificate and its intermediates, for mtls
    #[arg(long, value_name = "FILE")]
    tls_cert: Option<PathBuf>,

    /// The client's private key, for mtls
    #[arg(long, value_name = "FILE")]
    tls_key: Option<PathBuf>,

    /// Connections, each with a thread of its own
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u16).range(1..=MAX_CONNECTIONS.into()))]
    connections: u16,

    /// Operations in flight on each connection
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u16).range(1..=MAX_DEPTH.into()))]
    depth: u16,

    /// How long to measure each workload
    #[arg(long, value_name = "TIME", default_value = "3s", value_parser = time)]
    duration: Duration,

    /// How long to run each workload before measuring it
    #[arg(long, value_name = "TIME", default_value = "300ms", value_parser = time_or_zero)]
    warmup: Duration,

    /// Measure so many operations in all, instead of a duration
    #[arg(long, value_name = "N", conflicts_with = "duration")]
    #[arg(value_parser = value_parser!(u64).range(1..))]
    operations: Option<u64>,

    /// Size of the files that are read and written
    #[arg(long, value_name = "SIZE", default_value = "64M", value_parser = file_size)]
    file_size: u64,

    /// Files in the directory that is listed and looked into, and small files to read
    #[arg(long, value_name = "N", default_value_t = 1000)]
    #[arg(value_parser = value_parser!(u32).range(1..=MAX_FILES.into()))]
    files: u32,

    /// A shell command to run once the files are made, such as one that empties the server's cache
    #[arg(long, value_name = "COMMAND")]
    prepare: Option<String>,

    /// The user id to call as, without Kerberos [default: this process's]
    #[arg(long, value_name = "N")]
    uid: Option<u32>,

    /// The group id to call as, without Kerberos [default: this process's]
    #[arg(long, value_name = "N")]
    gid: Option<u32>,

    /// Also report the CPU time and memory of this process and its descendants
    #[arg(long, value_parser = value_parser!(i32).range(1..))]
    pid: Option<i32>,

    /// How long a call may go unanswered, or be put off by a busy or restarted server
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = time)]
    timeout: Duration,
}

#[derive(Clone, Copy, ValueEnum)]
enum Xprtsec {
    None,
    Tls,
    Mtls,
}

pub(crate) fn bench(args: &Bench, output: Output) -> Result<(), Failure> {
    let options = args.options(args.tls().map_err(Failure::Usage)?);
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        flag::register(signal, Arc::clone(&interrupted)).context("cannot handle signals")?;
    }
    // A second Ctrl-C does not wait for the files to be removed. The others may well come twice.
    let impatient = Arc::new(AtomicBool::new(false));
    flag::register_conditional_shutdown(SIGINT, 1, Arc::clone(&impatient))
        .and_then(|_| flag::register(SIGINT, impatient))
        .context("cannot handle signals")?;

    let (mut needs_heading, mut printed) = (!output.json, Ok(()));
    let outcome = bench::run(&options, &interrupted, |report| {
        let heading = std::mem::take(&mut needs_heading).then(|| report.heading());
        let shown =
            output.print(&heading.unwrap_or_default()).and_then(|()| output.report(&report));
        if shown.is_err() {
            printed = shown;
            interrupted.store(true, Ordering::Relaxed);
        }
    });
    printed.and(outcome.map_err(|error| Failure::Failed(error.to_string())))
}

impl Bench {
    /// A file that would go unused is refused, since the figures would not be those that were meant.
    fn tls(&self) -> Result<Option<Tls>, String> {
        let loaded = match (self.xprtsec, &self.tls_ca, &self.tls_cert, &self.tls_key) {
            (Xprtsec::None, None, None, None) => return Ok(None),
            (Xprtsec::Tls, Some(ca), None, None) => Tls::load(ca, None),
            (Xprtsec::Mtls, Some(ca), Some(cert), Some(key)) => Tls::load(ca, Some((cert, key))),
            (Xprtsec::None, ..) => return Err("the --tls flags need --xprtsec tls or mtls".into()),
            (Xprtsec::Tls, ..) => {
                return Err("--xprtsec tls needs --tls-ca, and takes no certificate or key".into());
            }
            (Xprtsec::Mtls, ..) => {
                return Err("--xprtsec mtls needs --tls-ca, --tls-cert and --tls-key".into());
            }
        };
        loaded.map(Some).map_err(|error| error.to_string())
    }

    fn options(&self, tls: Option<Tls>) -> Options {
        let workloads =
            if self.workloads.is_empty() { &Workload::ALL } else { &self.workloads[..] };
        Options {
            target: self.target.clone(),
            port: self.port,
            mount_port: self.mount_port,
            version: self.nfs_version,
            flavor: self.sec,
            tls,
            uid: self.uid.unwrap_or_else(|| geteuid().as_raw()),
            gid: self.gid.unwrap_or_else(|| getegid().as_raw()),
            workloads: workloads.to_vec(),
            connections: self.connections,
            depth: self.depth,
            warmup: self.warmup,
            length: self.operations.map_or(Length::Time(self.duration), Length::Operations),
            timeout: self.timeout,
            file_size: self.file_size,
            files: self.files,
            prepare: self.prepare.clone(),
            pid: self.pid,
        }
    }
}

fn workload() -> impl TypedValueParser<Value = Workload> {
    PossibleValuesParser::new(Workload::ALL.map(Workload::name)).try_map(|name| name.parse())
}

fn time(text: &str) -> Result<Duration, &'static str> {
    Some(time_or_zero(text)?).filter(|time| *time >= SHORTEST_TIME).ok_or("the least is 1ms")
}

fn time_or_zero(text: &str) -> Result<Duration, &'static str> {
    let time =
        humantime::parse_duration(text).or(Err("expected a time such as 300ms, 3s or 2m"))?;
    if time > LONGEST_TIME { Err("the most is 30d") } else { Ok(time) }
}

fn file_size(text: &str) -> Result<u64, &'static str> {
    text.parse()
        .ok()
        .map(|exports::Size(bytes)| bytes)
        .filter(|size| FILE_SIZES.contains(size))
        .ok_or("expected a size from 1M to 1T, such as 64M")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_size_has_a_binary_unit_and_limits() {
        for (text, size) in [("1048577", 1_048_577), ("1024k", 1 << 20), ("1T", 1 << 40)] {
            assert_eq!(file_size(text), Ok(size));
        }
        for text in ["", "M", "1048575", "1099511627777", "1.5G", "-1M", "18446744073709551615G"] {
            assert!(file_size(text).is_err(), "{text}");
        }
    }
}
