//! How this process reads snapshots: the `[snapshots]` settings, and the flags that name one.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use clap::Args;
use exports::Size;
use serde::Deserialize;
use snapshot::Address;
use snapshot::read::{self, Library, Origin};

use crate::failure::Failure;
use crate::settings::Settings;
use crate::span::Span;

/// For `timeout` and `refresh`.
const SECONDS: RangeInclusive<u64> = 1..=86_400;

/// One for the process, so that its limits are the process's.
static LIBRARY: OnceLock<Arc<Library>> = OnceLock::new();

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SnapshotSettings {
    cache_size: Option<Size>,
    ca: Option<PathBuf>,
    timeout: Option<Wait>,
    refresh: Option<Wait>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
struct Wait(Duration);

impl TryFrom<String> for Wait {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let Span(time) = text.parse()?;
        SECONDS.contains(&time.as_secs()).then_some(Self(time)).ok_or("it must be 1s to 1d")
    }
}

impl SnapshotSettings {
    pub(crate) fn resolve_from(&mut self, folder: &Path) {
        self.ca = self.ca.take().map(|ca| folder.join(ca));
    }
}

/// What every reader of this process is opened with. It touches no file until one reads.
pub(crate) fn library(settings: &Settings) -> Result<Arc<Library>, Failure> {
    let SnapshotSettings { cache_size, ca, timeout, refresh } = settings.snapshots.clone();
    let usual = read::Settings::new(settings.state()?);
    let chosen = read::Settings {
        cache_bytes: cache_size.map_or(usual.cache_bytes, |size| size.0),
        ca,
        timeout: timeout.map_or(usual.timeout, |wait| wait.0),
        refresh: refresh.map_or(usual.refresh, |wait| wait.0),
        ..usual
    };
    Ok(Arc::clone(LIBRARY.get_or_init(|| Library::new(chosen))))
}

/// For the end of the process.
pub(crate) fn flush_cache() {
    if let Some(library) = LIBRARY.get() {
        library.flush();
    }
}

/// A repository, and whom to ask about it.
#[derive(Args)]
pub(crate) struct RepositoryArgs {
    /// KEY.NAME@URL, with an http, https or file URL
    address: Address,

    /// A further mirror (repeatable)
    #[arg(long, value_name = "URL", value_parser = Address::parse_url)]
    mirror: Vec<String>,

    /// A snapshot of revocations to honour (repeatable)
    #[arg(long, value_name = "ADDRESS")]
    authority: Vec<Address>,
}

impl RepositoryArgs {
    pub(crate) fn origin(&self) -> Origin {
        let (mirrors, authorities) = (self.mirror.clone(), self.authority.clone());
        Origin { address: self.address.clone(), mirrors, authorities, serial: None }
    }
}

/// One snapshot of a repository.
#[derive(Args)]
pub(crate) struct OriginArgs {
    #[command(flatten)]
    repository: RepositoryArgs,

    /// Read this snapshot, in place of the newest
    #[arg(long, value_name = "N")]
    serial: Option<u64>,
}

impl OriginArgs {
    pub(crate) fn origin(&self) -> Origin {
        Origin { serial: self.serial, ..self.repository.origin() }
    }
}

impl From<read::Error> for Failure {
    fn from(error: read::Error) -> Self {
        match error {
            read::Error::Unusable(why) => Self::Usage(why),
            error => Self::Failed(error.to_string()),
        }
    }
}
