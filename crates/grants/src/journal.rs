//! The grants on disk: a file of changes, rewritten when most of them no longer matter.
//!
//! ```text
//! tabard grants 1 LENGTH
//! CHECKSUM {"add":{"job":"7","uid":1000,"clients":["192.0.2.7"],"expires_ms":1798761600000}}
//! CHECKSUM {"remove":{"job":"7","clients":null}}
//! ```
//!
//! CHECKSUM is the first 16 hex digits of the JSON's BLAKE3. LENGTH, in 20 digits, is how much of
//! the file is known to have reached the disk. A bad line past it is a write that a crash cut short
//! and nobody was told of. One before it is damage, which must not be passed over: it may have been
//! a removal.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sys::credentials::{act_as_server, server};

use crate::{Client, Job, Moment};

const FILE: &str = "journal";
const DRAFT: &str = "journal.new";
const TITLE: &str = "tabard grants ";
const VERSION: &str = "1";
const CHECKSUM_DIGITS: usize = 16;
/// Above a record of the most clients with the longest names.
const MAX_LINE_BYTES: u64 = 32 << 20;
/// So that a journal of few grants is not rewritten at every other change.
const TOLERATED_WASTE: usize = 4096;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub(crate) enum Record {
    Add { job: Job, uid: u32, clients: Vec<Client>, expires_ms: Moment },
    Remove { job: Job, clients: Option<Vec<Client>> },
}

impl Record {
    fn weight(&self) -> usize {
        match self {
            Self::Add { clients, .. } | Self::Remove { clients: Some(clients), .. } => {
                clients.len()
            }
            Self::Remove { clients: None, .. } => 1,
        }
    }

    fn to_line(&self) -> io::Result<String> {
        let json = serde_json::to_string(self)?;
        Ok(format!("{} {json}\n", checksum(&json)))
    }

    fn from_line(line: &[u8]) -> Option<Self> {
        let (sum, json) = str::from_utf8(line).ok()?.strip_suffix('\n')?.split_once(' ')?;
        (sum == checksum(json)).then(|| serde_json::from_str(json).ok())?
    }
}

pub(crate) struct Journal {
    path: PathBuf,
    /// Holds the lock.
    folder: File,
    /// `None` before the first grant.
    file: Option<File>,
    length: u64,
    /// How many clients the records name.
    weight: usize,
    is_behind: bool,
}

impl Journal {
    pub(crate) fn open(path: &Path, replay: impl FnMut(Record)) -> io::Result<Self> {
        act_as_server()?;
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let folder = File::open(path)?;
        check_owner(&folder)?;
        folder.try_lock()?;
        let path = path.to_owned();
        let mut journal = Self { path, folder, file: None, length: 0, weight: 0, is_behind: false };
        match OpenOptions::new().read(true).write(true).open(journal.path.join(FILE)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            file => journal.read(file?, replay)?,
        }
        Ok(journal)
    }

    /// After a failure the file's contents are unknown, until it has been rewritten.
    pub(crate) fn is_behind(&self) -> bool {
        self.is_behind
    }

    /// A rewrite is due only after as many changes as it costs.
    pub(crate) fn is_wasteful(&self, live_clients: usize) -> bool {
        self.weight > 2 * live_clients + TOLERATED_WASTE
    }

    /// Returns once the record is on the disk.
    pub(crate) fn append(&mut self, record: &Record) -> io::Result<()> {
        let Some(file) = &self.file else { return self.rewrite([record.clone()]) };
        act_as_server()?;
        let was_behind = std::mem::replace(&mut self.is_behind, true);
        let line = record.to_line()?;
        if let Err(error) =
            file.write_all_at(line.as_bytes(), self.length).and_then(|()| file.sync_data())
        {
            // The issuer hears of a failure, so a restart should not find the record.
            file.set_len(self.length).ok();
            return Err(error);
        }
        self.length += line.len() as u64;
        self.weight += record.weight();
        // It needs no sync, since whole records past the stated length count too.
        self.is_behind = file.write_all_at(header(self.length).as_bytes(), 0).is_err() | was_behind;
        Ok(())
    }

    /// After a crash the file is either the old one or the new.
    pub(crate) fn rewrite(&mut self, records: impl IntoIterator<Item = Record>) -> io::Result<()> {
        self.is_behind = true;
        act_as_server()?;
        let draft = self.path.join(DRAFT);
        fs::remove_file(&draft).ok();
        let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
        let (mut writer, mut weight) = (BufWriter::new(&file), 0);
        writer.write_all(header(0).as_bytes())?;
        for record in records {
            writer.write_all(record.to_line()?.as_bytes())?;
            weight += record.weight();
        }
        let length = writer.into_inner()?.stream_position()?;
        file.write_all_at(header(length).as_bytes(), 0)?;
        file.sync_all()?;
        fs::rename(&draft, self.path.join(FILE))?;
        (self.file, self.length, self.weight) = (Some(file), length, weight);
        self.folder.sync_all()?;
        // The folder itself may be new.
        File::open(self.path.join(".."))?.sync_all()?;
        self.is_behind = false;
        Ok(())
    }

    fn read(&mut self, file: File, mut replay: impl FnMut(Record)) -> io::Result<()> {
        check_owner(&file)?;
        let mut reader = BufReader::new(&file);
        let first = read_line(&mut reader)?;
        let synced = stated_length(&first)?;
        self.length = first.len() as u64;
        for number in 2.. {
            let line = read_line(&mut reader)?;
            match Record::from_line(&line) {
                Some(record) => {
                    self.length += line.len() as u64;
                    self.weight += record.weight();
                    replay(record);
                }
                None if self.length < synced => return Err(damaged(number)),
                None => break,
            }
        }
        if file.metadata()?.len() > synced {
            tracing::info!("the last change of the grants was interrupted");
            file.set_len(self.length)?;
            file.sync_data()?;
            file.write_all_at(header(self.length).as_bytes(), 0)?;
        }
        self.file = Some(file);
        Ok(())
    }
}

fn header(length: u64) -> String {
    format!("{TITLE}{VERSION} {length:020}\n")
}

fn stated_length(line: &[u8]) -> io::Result<u64> {
    let text = str::from_utf8(line).ok().and_then(|text| text.strip_prefix(TITLE));
    let mut words = text.unwrap_or_default().split_ascii_whitespace();
    match (words.next(), words.next().and_then(|digits| digits.parse().ok())) {
        (_, Some(length)) if line == header(length).as_bytes() => Ok(length),
        (Some(other), _) if other != VERSION && other.parse::<u32>().is_ok() => {
            let text = format!("{FILE} has format {other}, and this version reads only {VERSION}");
            Err(io::Error::new(ErrorKind::InvalidData, text))
        }
        _ => Err(damaged(1)),
    }
}

fn read_line(reader: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    reader.take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
    Ok(line)
}

fn checksum(json: &str) -> String {
    blake3::hash(json.as_bytes()).to_hex()[..CHECKSUM_DIGITS].into()
}

fn damaged(line: u64) -> io::Error {
    let mend = "delete it, which ends every grant, and add those of running jobs again";
    io::Error::new(ErrorKind::InvalidData, format!("{FILE} is damaged at line {line}; {mend}"))
}

/// Whoever can write here can grant themselves anything.
fn check_owner(file: &File) -> io::Result<()> {
    let found = file.metadata()?;
    if ![0, server().uid].contains(&found.uid()) || found.mode() & 0o022 != 0 {
        let (uid, mode) = (found.uid(), found.mode() & 0o777);
        let text = format!("another user could have written it (owner {uid}, mode {mode:o})");
        return Err(io::Error::new(ErrorKind::PermissionDenied, text));
    }
    Ok(())
}
