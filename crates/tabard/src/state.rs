//! The state folder of a running server. `docs/running.md` lists what it holds.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use exports::HandleKey;
use locks::Recovery;
use rustix::rand::{GetRandomFlags, getrandom};

use crate::failure::{Context, Failure};

const FORMAT: &str = "1";

/// Only one server at a time holds a folder.
pub(crate) struct State {
    pub path: PathBuf,
    pub handle_key: HandleKey,
    _lock: File,
}

impl State {
    pub(crate) fn open(path: &Path) -> Result<Self, Failure> {
        let folder = (DirBuilder::new().recursive(true).mode(0o700).create(path))
            .and_then(|()| File::open(path))
            .context(format_args!("cannot open the state folder {path:?} (see --state)"))?;
        match folder.try_lock() {
            Err(TryLockError::WouldBlock) => {
                Err("another server is using it; pass another --state")
            }
            Err(TryLockError::Error(error)) => return Err(error).context("cannot lock the state"),
            Ok(()) => Ok(()),
        }
        .context(format_args!("cannot take the state folder {path:?}"))?;

        let format = read_or_create(path, "format", || Ok(format!("{FORMAT}\n").into()))?;
        if format.trim_ascii() != FORMAT.as_bytes() {
            return Err(Failure::Failed(format!(
                "the state folder {path:?} has format \"{}\", and this version reads only {FORMAT}",
                format.trim_ascii().escape_ascii()
            )));
        }
        if path.join("clients").exists() && !path.join("handle.key").exists() {
            tracing::warn!("{path:?} has lost its handle.key, so every client must mount again");
        }
        let key = checked_key(&read_or_create(path, "handle.key", new_key)?).ok_or_else(|| {
            Failure::Failed(format!(
                "{:?} is damaged; restore it, or delete it and have every client mount again",
                path.join("handle.key")
            ))
        })?;
        Ok(Self { path: path.to_owned(), handle_key: HandleKey(key), _lock: folder })
    }

    pub(crate) fn index_file(&self) -> PathBuf {
        self.path.join("index.redb")
    }

    pub(crate) fn upstream_handles_file(&self) -> PathBuf {
        self.path.join("upstream-handles.redb")
    }

    pub(crate) fn replays_file(&self) -> PathBuf {
        self.path.join("kerberos.replays")
    }

    pub(crate) fn recovery(&self, grace: Duration) -> Result<Arc<Recovery>, Failure> {
        let folder = self.path.join("clients");
        Recovery::open(&folder, grace, Instant::now())
            .context(format_args!("cannot use {folder:?}"))
    }

    /// What clients know this server by. It lasts as long as their handles do, and tells nothing
    /// of the key.
    pub(crate) fn identity(&self) -> [u8; 16] {
        let derived = blake3::derive_key("tabard server identity", &self.handle_key.0);
        std::array::from_fn(|index| derived[index])
    }
}

/// For every command, since most use a folder that no server has opened. Damage is for
/// [`State::open`] to report.
pub(crate) fn refuse_newer(folder: &Path) -> Result<(), Failure> {
    let stated = fs::read_to_string(folder.join("format")).unwrap_or_default();
    match stated.trim_ascii().parse::<u32>() {
        Ok(format) if format.to_string() != FORMAT => Err(Failure::Failed(format!(
            "the state folder {folder:?} has format \"{format}\", and this version reads only {FORMAT}"
        ))),
        _ => Ok(()),
    }
}

/// The secret behind every file handle: 32 bytes, and 16 that show damage.
fn new_key() -> io::Result<Vec<u8>> {
    let mut key = [0; 32];
    // Up to 256 bytes always arrive whole (getrandom(2)).
    getrandom(&mut key, GetRandomFlags::empty())?;
    Ok([&key[..], &key_check(&key)].concat())
}

/// A key that was made by hand may lack the check.
fn checked_key(stored: &[u8]) -> Option<[u8; 32]> {
    let (key, check) = stored.split_first_chunk()?;
    (check.is_empty() || check == key_check(key)).then_some(*key)
}

fn key_check(key: &[u8; 32]) -> [u8; 16] {
    let derived = blake3::derive_key("tabard handle key check", key);
    std::array::from_fn(|index| derived[index])
}

fn read_or_create(
    folder: &Path,
    name: &str,
    make: impl FnOnce() -> io::Result<Vec<u8>>,
) -> Result<Vec<u8>, Failure> {
    let path = folder.join(name);
    match path.metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            make().and_then(|bytes| create(folder, &path, &bytes))
        }
        // Another user could have chosen its contents.
        Ok(found) if ![0, sys::credentials::server().uid].contains(&found.uid()) => {
            Err(io::Error::other(format!("it belongs to user {}", found.uid())))
        }
        found => found.map(drop),
    }
    .and_then(|()| fs::read(&path))
    .context(format_args!("cannot use {path:?}"))
}

/// After a crash the file is either whole or absent.
fn create(folder: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = path.with_extension("new");
    fs::remove_file(&draft).ok();
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    fs::rename(&draft, path)?;
    File::open(folder)?.sync_all()
}
