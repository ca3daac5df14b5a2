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

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::net::IpAddr;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, chown, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use crate::name::{FileName, Name};
use crate::record::Record;
use crate::sandbox::Identity;
use crate::tool::Step;

const RECORD: &str = "record.json";
const PROCESS: &str = "process.json";
const CONFIG: &str = "config";
const DRAFT: &str = "draft";
const NEXT: &str = "next";
/// `next/` while it is replaced, where two names cannot be exchanged.
const FORMER: &str = "former";
const ADDRESS: &str = "address";
/// A file on its way to its name.
const SPARE: &str = "spare";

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
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.local);
        made.step(format_args!("make {:?}", self.local))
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

    /// Returns the folder that holds `files`.
    pub(crate) fn write_draft(&self, record: &Record, files: &Files) -> io::Result<PathBuf> {
        let draft = self.kept.join(DRAFT);
        let write = || {
            self.discard_draft()?;
            make_folder(&draft)?;
            write_files(&draft.join(CONFIG), files, record.ids.root())?;
            Self::at(draft.clone()).write_record(record)
        };
        write().map(|()| draft.join(CONFIG)).step("store the change")
    }

    pub(crate) fn discard_draft(&self) -> io::Result<()> {
        unless_absent(fs::remove_dir_all(self.kept.join(DRAFT))).map(drop)
    }

    /// From here on, a crash completes the change. It replaces one that was decided before.
    pub(crate) fn decide_draft(&self) -> io::Result<()> {
        let (draft, next) = (self.kept.join(DRAFT), self.kept.join(NEXT));
        let decide = || {
            if next.try_exists()? {
                match renameat_with(CWD, &draft, CWD, &next, RenameFlags::EXCHANGE) {
                    Err(Errno::INVAL | Errno::NOSYS | Errno::OPNOTSUPP) => {
                        let former = self.kept.join(FORMER);
                        fs::rename(&next, &former)?;
                        fs::rename(&draft, &next)?;
                        fs::rename(&former, &draft)?;
                    }
                    exchanged => exchanged?,
                }
            } else {
                fs::rename(&draft, &next)?;
            }
            sync(&self.kept)?;
            self.discard_draft()
        };
        decide().step("store the change")
    }

    /// The record of a change that is decided, but not yet [finished](Self::finish_next).
    pub(crate) fn read_next(&self) -> Result<Option<Record>, String> {
        let (next, former) = (self.kept.join(NEXT), self.kept.join(FORMER));
        let find = || {
            if former.try_exists()? {
                if next.try_exists()? {
                    fs::remove_dir_all(&former)
                } else {
                    fs::rename(&former, &next)
                }?;
            }
            next.try_exists()
        };
        let is_there = find().map_err(|error| format!("cannot read {next:?}: {error}"))?;
        if is_there { Self::at(next).read_record() } else { Ok(None) }
    }

    /// A running tenant has `config/` itself mounted, so the files are replaced one by one.
    pub(crate) fn install_next_files(&self) -> io::Result<()> {
        let (from, to, spare) =
            (self.kept.join(NEXT).join(CONFIG), self.config(), self.kept.join(SPARE));
        let install = || {
            let wanted = names_in(&from)?;
            for name in &wanted {
                unless_absent(fs::remove_file(&spare))?;
                fs::hard_link(from.join(name.as_str()), &spare)?;
                fs::rename(&spare, to.join(name.as_str()))?;
            }
            for name in names_in(&to)?.iter().filter(|name| !wanted.contains(name)) {
                fs::remove_file(to.join(name.as_str()))?;
            }
            sync(&to)
        };
        install().step("replace the tenant's files")
    }

    /// Half of `next/` must never be found, so it goes under another name.
    pub(crate) fn finish_next(&self) -> io::Result<()> {
        let finish = || {
            self.discard_draft()?;
            fs::rename(self.kept.join(NEXT), self.kept.join(DRAFT))?;
            sync(&self.kept)?;
            self.discard_draft()
        };
        finish().step("finish the change")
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

fn replace(
    folder: &Path,
    name: &str,
    bytes: &[u8],
    seal: fn(&File) -> io::Result<()>,
) -> io::Result<()> {
    let spare = folder.join(SPARE);
    unless_absent(fs::remove_file(&spare))?;
    seal(&write_new(&spare, bytes)?)?;
    fs::rename(&spare, folder.join(name))
}

fn write_files(folder: &Path, files: &Files, owner: u32) -> io::Result<()> {
    make_folder(folder)?;
    chown(folder, Some(owner), Some(owner))?;
    let write = |(name, bytes): (&FileName, &Vec<u8>)| {
        let file = write_new(&folder.join(name.as_str()), bytes)?;
        fchown(&file, Some(owner), Some(owner)).map(|()| file)
    };
    // One commit of the journal then covers them all.
    let written: Vec<File> = files.iter().map(write).collect::<io::Result<_>>()?;
    written.iter().try_for_each(File::sync_all)?;
    sync(folder)
}

/// Passes over what an administrator's editor has left.
fn names_in(folder: &Path) -> io::Result<Vec<FileName>> {
    let entries: Vec<_> = fs::read_dir(folder)?.collect::<io::Result<_>>()?;
    Ok(entries.iter().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
}

fn write_new(path: &Path, bytes: &[u8]) -> io::Result<File> {
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    file.write_all(bytes).map(|()| file)
}

fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(path)
}

fn sync(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

pub(crate) fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
