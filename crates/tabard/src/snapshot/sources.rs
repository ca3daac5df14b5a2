//! The snapshots that exports name, each opened once and kept across reloads.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use drivers::{Automount, Host};
use exports::{Entry, Export, Reading, Source};
use serde::{Deserialize, Serialize};
use snapshot::Address;
use snapshot::read::{Library, Origin, Reader};
use vfs::Fs;

use super::library;
use crate::failure::{Context, Failure};
use crate::layout::date;
use crate::settings::Settings;

#[derive(Default)]
pub(crate) struct Sources(HashMap<Source, Opened>);

enum Opened {
    One(Arc<Reader>),
    Any { library: Arc<Library>, authorities: Vec<Address> },
}

impl Sources {
    /// Checks every address and URL, and asks no mirror.
    pub(crate) fn open(&mut self, exports: &[Export], settings: &Settings) -> Result<(), Failure> {
        for Entry { options, location, .. } in entries(exports) {
            let source = &options.source;
            if let Some(reading) = source.reading().filter(|_| !self.0.contains_key(source)) {
                let opened = Opened::new(source, reading, library(settings)?);
                let located = |why| Failure::Located(format!("{location}: error: {why}"));
                self.0.insert(source.clone(), opened.map_err(located)?);
            }
        }
        Ok(())
    }

    /// For a source from the command line, which is of no use unless it has a trusted root now.
    pub(crate) fn open_now(&mut self, source: &Source, settings: &Settings) -> Result<(), Failure> {
        let Some(reading) = source.reading() else { return Ok(()) };
        let opened = Opened::new(source, reading, library(settings)?).map_err(Failure::Usage)?;
        if let Opened::One(reader) = &opened {
            reader.current(&|| ()).context(format_args!("cannot read {source}"))?;
        }
        self.0.insert(source.clone(), opened);
        Ok(())
    }

    pub(crate) fn keep_only<'a>(&mut self, exports: impl IntoIterator<Item = &'a Export>) {
        let used: HashSet<&Source> = entries(exports).map(|entry| &entry.options.source).collect();
        self.0.retain(|source, _| used.contains(source));
    }

    /// `source` must have passed [`Self::open`] or [`Self::open_now`].
    pub(crate) fn driver(&self, source: &Source, host: Arc<Host>) -> Arc<dyn Fs> {
        match &self.0[source] {
            Opened::One(reader) => drivers::Snapshot::fs(Arc::clone(reader), host),
            Opened::Any { library, authorities } => {
                let (library, authorities) = (Arc::clone(library), authorities.clone());
                let open = move |address: Address| {
                    let authorities = authorities.clone();
                    Reader::open(&library, Origin { authorities, ..address.into() })
                };
                Automount::fs(open, host)
            }
        }
    }

    /// Starts to follow them in the background, so that trouble and expiry show in the log before
    /// any client asks.
    pub(crate) fn follow(&self) {
        for reader in self.readers().filter(|reader| reader.status().serial.is_none()) {
            let reader = Arc::clone(reader);
            let first_look = move || match reader.current(&|| ()) {
                Ok(root) => {
                    tracing::info!("{}: at serial {}", reader.origin().address, root.serial())
                }
                Err(error) => tracing::warn!("{}: {error}", reader.origin().address),
            };
            // Without the thread, the first client does the same.
            std::thread::Builder::new().name("first look".into()).spawn(first_look).ok();
        }
    }

    pub(crate) fn status(&self) -> Vec<SnapshotStatus> {
        let mut all = Vec::from_iter(self.readers().map(|reader| SnapshotStatus::of(reader)));
        all.sort_by(|a, b| (&a.address, a.serial).cmp(&(&b.address, b.serial)));
        all
    }

    pub(crate) fn readers(&self) -> impl Iterator<Item = &Arc<Reader>> {
        self.0.values().filter_map(|opened| match opened {
            Opened::One(reader) => Some(reader),
            Opened::Any { .. } => None,
        })
    }
}

impl Opened {
    fn new(source: &Source, reading: &Reading, library: Arc<Library>) -> Result<Self, String> {
        let parse = |text: &String| {
            text.parse::<Address>().map_err(|why| format!("{text:?} is not an address: {why}"))
        };
        let Reading { mirrors, authorities, serial } = reading.clone();
        let authorities = authorities.iter().map(parse).collect::<Result<_, _>>()?;
        let Source::Snapshot { address, .. } = source else {
            return Ok(Self::Any { library, authorities });
        };
        let origin = Origin { address: parse(address)?, mirrors, authorities, serial };
        Reader::open(&library, origin).map(Self::One).map_err(|error| error.to_string())
    }
}

fn entries<'a>(exports: impl IntoIterator<Item = &'a Export>) -> impl Iterator<Item = &'a Entry> {
    exports.into_iter().flat_map(|export| &export.entries)
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SnapshotStatus {
    address: String,
    serial: Option<u64>,
    expires: Option<String>,
    trouble: Option<String>,
    mirrors: Vec<MirrorStatus>,
}

#[derive(Serialize, Deserialize)]
struct MirrorStatus {
    url: String,
    serial: Option<u64>,
    fault: Option<String>,
}

impl SnapshotStatus {
    fn of(reader: &Reader) -> Self {
        let status = reader.status();
        let mirrors = status.mirrors.into_iter();
        Self {
            address: reader.origin().address.to_string(),
            serial: status.serial,
            expires: status.expires.map(date),
            trouble: status.trouble.map(|error| error.to_string()),
            mirrors: mirrors
                .map(|it| MirrorStatus { url: it.url, serial: it.serial, fault: it.fault })
                .collect(),
        }
    }
}

/// Whole lines, as part of the server's status.
impl fmt::Display for SnapshotStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "snapshot     {}", self.address)?;
        match self.serial.zip(self.expires.as_ref()) {
            Some((serial, expires)) => writeln!(f, ", serial {serial}, until {expires}")?,
            None => writeln!(f, ", with no trusted root")?,
        }
        if let Some(trouble) = &self.trouble {
            writeln!(f, "  trouble    {trouble}")?;
        }
        for MirrorStatus { url, serial, fault } in &self.mirrors {
            let serial = serial.map(|serial| format!(", serial {serial}")).unwrap_or_default();
            let fault = fault.as_ref().map(|fault| format!(": {fault}")).unwrap_or_default();
            writeln!(f, "  mirror     {url}{serial}{fault}")?;
        }
        Ok(())
    }
}
