//! A tenant's folder on the host. Only the node writes in it, but for the two mounts.
//!
//! | File | Holds |
//! |---|---|
//! | `record.json` | The [`Record`]. It is the first to come and the last to go. |
//! | `config/` | The files that the tenant reads. |
//! | `draft/` | A record and a `config/` that are being checked. |
//! | `next/` | The same, once the change is decided and until it is in force. |
//! | `process.json` | Who the tenant's server is, or last was. |
//! | `volume.img`, `state.img` | The tenant's data, and its server's own files. |
//! | `volume/`, `state/`, `network` | Where those and its network namespace are mounted. |
//!
//! In a cluster, the first four are on the shared file system. The rest are the node's own, with
//! `address`, by which it can take the network away while that file system hangs.

mod change;
mod writing;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use crate::disk::{make_folders, names_in, sync};
use crate::errors::{Step, unless_absent};
use crate::name::{FileName, Name};
use crate::record::Record;
use crate::sandbox::Identity;
use writing::{SPARE, make_folder, replace, write_files};

const RECORD: &str = "record.json";
const PROCESS: &str = "process.json";
const CONFIG: &str = "config";
const ADDRESS: &str = "address";

/// The contents of `config/`.
pub type Files = BTreeMap<FileName, Vec<u8>>;

/// A volume's image, and where it is mounted.
pub(crate) struct Disk {
    pub image: PathBuf,
    pub mount_point: PathBuf,
}

pub(crate) struct Folder {
    /// For what outlasts the machine.
    kept: PathBuf,
    local: PathBuf,
}

impl Folder {
    pub(crate) fn all_in(state: &Path) -> PathBuf {
        state.join("tenants")
    }

    pub(crate) fn of(state: &Path, name: &Name) -> Self {
        Self::at(Self::all_in(state).join(name.as_str()))
    }

    fn at(path: PathBuf) -> Self {
        Self { kept: path.clone(), local: path }
    }

    pub(crate) fn kept_in(self, kept: PathBuf) -> Self {
        Self { kept, ..self }
    }

    pub(crate) fn has_record(&self) -> bool {
        self.kept.join(RECORD).exists()
    }

    /// Makes this node's part of a folder that is kept elsewhere.
    pub(crate) fn lodge(&self) -> io::Result<()> {
        make_folders(&self.local).step(format_args!("make {:?}", self.local))
    }

    /// Removes that part. Nothing may be mounted in it any more.
    pub(crate) fn vacate(&self) -> io::Result<()> {
        fs::remove_dir_all(&self.local).step(format_args!("delete {:?}", self.local))
    }

    pub(crate) fn write_address(&self, address: IpAddr) -> io::Result<()> {
        replace(&self.local, ADDRESS, address.to_string().as_bytes(), |_| Ok(()))
            .step("note the address")
    }

    pub(crate) fn read_address(&self) -> io::Result<Option<IpAddr>> {
        let text = unless_absent(fs::read(self.local.join(ADDRESS))).step("read the address")?;
        Ok(text.and_then(|text| str::from_utf8(&text).ok()?.parse().ok()))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.kept
    }

    pub(crate) fn config(&self) -> PathBuf {
        self.kept.join(CONFIG)
    }

    pub(crate) fn volume(&self) -> Disk {
        Disk { image: self.local.join("volume.img"), mount_point: self.local.join("volume") }
    }

    pub(crate) fn state(&self) -> Disk {
        Disk { image: self.local.join("state.img"), mount_point: self.local.join("state") }
    }

    pub(crate) fn network(&self) -> PathBuf {
        self.local.join("network")
    }

    pub(crate) fn create(&self) -> io::Result<()> {
        make_folder(&self.kept).step(format_args!("make {:?}", self.kept))?;
        self.lodge()
    }

    /// Fills a new folder. Nothing counts until a later record says that the boarding is over.
    pub(crate) fn fill(&self, record: &Record, files: &Files) -> io::Result<()> {
        self.write_record(record)?;
        self.kept.parent().map_or(Ok(()), sync)?;
        write_files(&self.config(), files, record.ids.root()).step("store the tenant's files")
    }

    /// `None` if there was only the empty shell that a crash can leave, which is then removed.
    pub(crate) fn read_record(&self) -> Result<Option<Record>, String> {
        let path = self.kept.join(RECORD);
        let read = match fs::read(&path) {
            Err(error)
                if error.kind() == ErrorKind::NotFound
                    && unless_absent(self.remove_shell()).is_ok() =>
            {
                return Ok(None);
            }
            read => read.map_err(|error| error.to_string()).and_then(|json| Record::parse(&json)),
        };
        read.map(Some).map_err(|why| format!("cannot read {path:?}: {why}"))
    }

    pub(crate) fn write_record(&self, record: &Record) -> io::Result<()> {
        let write = || {
            replace(&self.kept, RECORD, &serde_json::to_vec_pretty(record)?, File::sync_all)?;
            sync(&self.kept)
        };
        write().step("store the tenant's record")
    }

    /// No process outlives the machine, so this is not synced, and may be found damaged.
    pub(crate) fn write_process(&self, identity: &Identity) -> io::Result<()> {
        replace(&self.local, PROCESS, &serde_json::to_vec(identity)?, |_| Ok(()))
            .step("note the process")
    }

    pub(crate) fn read_process(&self) -> io::Result<Option<Identity>> {
        let json =
            unless_absent(fs::read(self.local.join(PROCESS))).step("read the process's note")?;
        Ok(json.and_then(|json| serde_json::from_slice(&json).ok()))
    }

    pub(crate) fn read_files(&self) -> io::Result<Files> {
        let read =
            |name: FileName| Ok((name.clone(), fs::read(self.config().join(name.as_str()))?));
        let files =
            names_in(&self.config()).and_then(|names| names.into_iter().map(read).collect());
        files.step("read the tenant's files")
    }

    /// Nothing may be mounted in the folder any more.
    pub(crate) fn delete(&self) -> io::Result<()> {
        let delete = || {
            for entry in fs::read_dir(&self.kept)? {
                match entry? {
                    entry if entry.file_name() == RECORD => {}
                    entry if entry.file_type()?.is_dir() => fs::remove_dir_all(entry.path())?,
                    entry => fs::remove_file(entry.path())?,
                }
            }
            sync(&self.kept)?;
            unless_absent(fs::remove_file(self.kept.join(RECORD)))?;
            self.remove_shell()?;
            unless_absent(self.vacate()).map(drop)
        };
        delete().step(format_args!("delete {:?}", self.kept))
    }

    fn remove_shell(&self) -> io::Result<()> {
        unless_absent(fs::remove_file(self.kept.join(SPARE)))?;
        fs::remove_dir(&self.kept)
    }
}
