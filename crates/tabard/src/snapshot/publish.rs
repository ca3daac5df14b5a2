//! `tabard publish`.

use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use clap::Args;
use indicatif::{HumanBytes, HumanCount};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde::Serialize;
use snapshot::publish::{Progress, PublishError, Published, Publisher, Source, Terms};
use snapshot::{Address, RepositoryName};

use super::key;
use super::progress::{extent, showing};
use crate::failure::Failure;
use crate::layout::date;
use crate::output::Output;
use crate::settings::Settings;
use crate::span::Span;

/// The longest `--valid`: a hundred years.
const MAX_VALID: Duration = Duration::from_secs(36_500 * 86_400);

/// What a path cannot keep in an address that is pasted into a shell or an exports file.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

#[derive(Args)]
pub(crate) struct PublishArgs {
    /// Folder to take a snapshot of
    #[arg(required_unless_present_any = ["renew", "revert"])]
    dir: Option<PathBuf>,

    /// Private key to sign with; its passphrase comes from a prompt, or stdin when that is no
    /// terminal
    #[arg(long, value_name = "FILE")]
    key: PathBuf,

    /// The repository's folder, which any web server can serve
    #[arg(long, value_name = "REPO")]
    to: PathBuf,

    /// The repository's name in its address [default: that of the folder, at the first publish]
    #[arg(long)]
    name: Option<RepositoryName>,

    /// How long clients accept the snapshot unless it is renewed [default: as last time, at first
    /// 7d]
    #[arg(long, value_name = "TIME", value_parser = lifetime)]
    valid: Option<Span>,

    /// How long a snapshot can still be read once it is replaced [default: as last time, at first
    /// 7d]
    #[arg(long, value_name = "TIME")]
    keep: Option<Span>,

    /// Directory in DIR that lists only the names already looked up (repeatable)
    #[arg(long, value_name = "SUBDIR", conflicts_with_all = ["renew", "revert"])]
    opaque: Vec<PathBuf>,

    /// Also publish what is not world-readable
    #[arg(long)]
    include_private: bool,

    /// Read every file and verify its objects, and mend those that are lost
    #[arg(long, conflicts_with_all = ["renew", "revert"])]
    recheck: bool,

    /// Only sign the current snapshot again; DIR is not read
    #[arg(long, conflicts_with = "revert")]
    renew: bool,

    /// Publish the tree of an old snapshot anew; DIR is not read
    #[arg(long, value_name = "SERIAL")]
    revert: Option<u64>,

    /// Sign even if the clock is far behind the last snapshot's start
    #[arg(long)]
    trust_clock: bool,
}

fn lifetime(text: &str) -> Result<Span, &'static str> {
    let span: Span = text.parse()?;
    if span.0.is_zero() || span.0 > MAX_VALID { Err("it must be 1s to 36500d") } else { Ok(span) }
}

pub(crate) fn publish(
    args: &PublishArgs,
    settings: &Settings,
    output: Output,
) -> Result<(), Failure> {
    let (key, progress) = (key::load(&args.key)?, Progress::default());
    let seconds = |span: Option<Span>| span.map(|span| span.0.as_secs());
    let terms = Terms {
        name: args.name.clone(),
        lifetime: seconds(args.valid),
        keep: seconds(args.keep),
        trust_clock: args.trust_clock,
    };
    let publisher = Publisher { to: &args.to, key: &key, terms, clock: &now, progress: &progress };
    let published = match &args.dir {
        Some(dir) if !args.renew && args.revert.is_none() => {
            let state = match settings.state() {
                // Without a home directory, every file is read each time.
                Err(Failure::Usage(_)) => None,
                state => Some(state?),
            };
            let source = Source {
                dir: dir.clone(),
                opaque: args.opaque.clone(),
                include_private: args.include_private,
                recheck: args.recheck,
                memory: state.as_ref().map(|state| state.join("published")),
                secrets: state.into_iter().chain([args.key.clone()]).collect(),
            };
            showing(|| describe(&progress), || publisher.publish(&source))
        }
        _ => publisher.sign_again(args.revert),
    };
    output.report(&Report::new(&args.to, &published?, &progress))
}

pub(super) fn now() -> u64 {
    vfs::Time::now().secs.cast_unsigned()
}

fn describe(progress: &Progress) -> String {
    format!(
        "{} entries found, {} read, {} written",
        HumanCount(progress.entries.load(Relaxed)),
        HumanBytes(progress.bytes_read.load(Relaxed)),
        HumanBytes(progress.bytes_written.load(Relaxed))
    )
}

impl From<PublishError> for Failure {
    fn from(error: PublishError) -> Self {
        match error {
            PublishError::Opaque(_) | PublishError::Nameless(_) | PublishError::OtherName(_) => {
                Self::Usage(error.to_string())
            }
            _ => Self::Failed(error.to_string()),
        }
    }
}

/// What a new root is, and what it took.
#[derive(Serialize)]
pub(super) struct Report {
    /// On this machine.
    address: String,
    key: String,
    name: String,
    serial: u64,
    expires: String,
    entries: u64,
    bytes: u64,
    skipped: u64,
    files_read: u64,
    bytes_read: u64,
    objects_written: u64,
    bytes_written: u64,
    objects_collected: u64,
    bytes_collected: u64,
}

impl Report {
    pub(super) fn new(to: &Path, published: &Published, progress: &Progress) -> Self {
        let Published { root, collected } = published;
        let path = to.canonicalize().unwrap_or_else(|_| to.to_owned());
        let url = format!("file://{}", percent_encode(path.as_os_str().as_bytes(), ESCAPED));
        let count = |counter: &AtomicU64| counter.load(Relaxed);
        Self {
            address: Address { key: root.key, name: root.name.clone(), url }.to_string(),
            key: root.key.to_string(),
            name: root.name.to_string(),
            serial: root.serial,
            expires: date(root.expires()),
            entries: root.tree.directory.totals.entries,
            bytes: root.tree.directory.totals.bytes,
            skipped: count(&progress.skipped),
            files_read: count(&progress.files_read),
            bytes_read: count(&progress.bytes_read),
            objects_written: count(&progress.objects_written),
            bytes_written: count(&progress.bytes_written),
            objects_collected: collected.objects,
            bytes_collected: collected.bytes,
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.address)?;
        writeln!(f, "serial {}, valid until {}", self.serial, self.expires)?;
        let extent = extent(self.entries, self.bytes);
        let (read, written) = (HumanBytes(self.bytes_read), HumanBytes(self.bytes_written));
        write!(f, "{extent}; read {read}, wrote {written}")?;
        if self.objects_collected > 0 {
            write!(f, ", collected {}", HumanBytes(self.bytes_collected))?;
        }
        Ok(())
    }
}
