//! `tabard get`, `tabard verify` and `tabard mirror pull`: all of a snapshot at once.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use clap::Args;
use indicatif::{HumanBytes, HumanCount};
use serde::Serialize;
use snapshot::read::{self, Progress, Reader, Snapshot};

use super::progress::{extent, showing};
use super::reading::{OriginArgs, RepositoryArgs, library};
use crate::failure::Failure;
use crate::layout::date;
use crate::output::Output;
use crate::serve::resources::raise_open_files;
use crate::settings::Settings;

#[derive(Args)]
pub(crate) struct Get {
    #[command(flatten)]
    source: OriginArgs,

    /// The folder to make, or an empty one to fill
    dir: PathBuf,
}

#[derive(Args)]
pub(crate) struct MirrorPull {
    #[command(flatten)]
    source: RepositoryArgs,

    /// The copy's folder, which any web server can serve
    #[arg(long, value_name = "REPO")]
    to: PathBuf,

    /// Verify every object of the copy, and fetch again those that are lost
    #[arg(long)]
    recheck: bool,
}

pub(crate) fn get(args: &Get, settings: &Settings, output: Output) -> Result<(), Failure> {
    raise_open_files();
    let snapshot = Reader::once(&library(settings)?, args.source.origin())?;
    run(output, "copied", |progress| read::copy(&snapshot, &args.dir, progress).map(|()| snapshot))
}

pub(crate) fn verify(
    args: &OriginArgs,
    settings: &Settings,
    output: Output,
) -> Result<(), Failure> {
    let snapshot = Reader::once(&library(settings)?, args.origin())?;
    run(output, "verified", |progress| read::verify(&snapshot, progress).map(|()| snapshot))
}

pub(crate) fn pull(args: &MirrorPull, settings: &Settings, output: Output) -> Result<(), Failure> {
    let (library, origin) = (library(settings)?, args.source.origin());
    run(output, "pulled", |progress| read::pull(&library, origin, &args.to, args.recheck, progress))
}

fn run(
    output: Output,
    done: &'static str,
    job: impl FnOnce(&Progress) -> read::Result<Arc<Snapshot>>,
) -> Result<(), Failure> {
    let progress = Progress::default();
    let fetched = || (progress.objects.load(Relaxed), progress.bytes.load(Relaxed));
    let snapshot = showing(|| describe(fetched()), || job(&progress))?;
    let (root, totals) = (snapshot.root(), snapshot.tree().directory.totals);
    let (objects_fetched, bytes_fetched) = fetched();
    output.report(&Report {
        done,
        key: root.key.to_string(),
        name: root.name.to_string(),
        serial: snapshot.serial(),
        expires: date(root.expires()),
        entries: totals.entries,
        bytes: totals.bytes,
        objects_fetched,
        bytes_fetched,
    })
}

fn describe((objects, bytes): (u64, u64)) -> String {
    format!("fetched {} in {} objects", HumanBytes(bytes), HumanCount(objects))
}

#[derive(Serialize)]
struct Report {
    #[serde(skip)]
    done: &'static str,
    /// The one that signed the root, which may be a successor of the address's.
    key: String,
    name: String,
    serial: u64,
    expires: String,
    entries: u64,
    bytes: u64,
    objects_fetched: u64,
    bytes_fetched: u64,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { done, name, serial, expires, .. } = self;
        writeln!(f, "{done} serial {serial} of {name}, valid until {expires}")?;
        let extent = extent(self.entries, self.bytes);
        let fetched = describe((self.objects_fetched, self.bytes_fetched));
        write!(f, "{extent}; {fetched}")
    }
}
