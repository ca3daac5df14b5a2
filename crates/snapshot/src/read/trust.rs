//! What this machine has seen signed, so that no mirror can take it back.
//!
//! | File | Holds |
//! |---|---|
//! | `KEY.NAME` | The newest root of that address, with the successors that led to its key. |
//! | `KEY` | The key's revocation. |
//!
//! A file changes by rename, under a lock on the folder.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use sys::credentials::act_as_server;

use super::{Error, Result, date};
use crate::{Address, KeyId, Malformed, Revocation, RootFile, Signed};

/// With the version, this is the folder's name.
const FOLDER: &str = "trust.";
const VERSION: u32 = 1;

/// How many seconds a publisher's clock may be ahead.
const MAX_SKEW: u64 = 3600;

pub(super) struct Trust {
    folder: PathBuf,
}

impl Trust {
    pub(super) fn within(parent: &Path) -> Self {
        Self { folder: parent.join(format!("{FOLDER}{VERSION}")) }
    }

    /// Passing over what a later release has seen would let a mirror take it back.
    fn refuse_newer(&self) -> Result<()> {
        let beside = self.folder.parent().and_then(|parent| fs::read_dir(parent).ok());
        for entry in beside.into_iter().flatten().flatten() {
            let name = entry.file_name();
            let format = name.to_str().and_then(|name| name.strip_prefix(FOLDER)?.parse().ok());
            if let Some(format) = format.filter(|format: &u32| *format > VERSION) {
                let why = format!("it has format {format}, and this version reads only {VERSION}");
                return Err(Error::at(&entry.path(), why));
            }
        }
        Ok(())
    }

    /// Judges a mirror's `root`, and remembers what is new in it. The inner error says why it is
    /// refused. An expired root is admitted: it still shows that older ones were replaced.
    pub(super) fn admit(
        &self,
        address: &Address,
        offer: &RootFile,
        now: u64,
    ) -> Result<Result<(), String>> {
        let lock = self.lock()?;
        // Anybody can revoke keys of their own, so only those that the address leads to are kept.
        let honour = |keys: &[KeyId]| {
            let found = keys.iter().find_map(|&key| offer.revocation(key));
            found.map_or_else(|| self.check(keys), |found| Err(self.revoke_locked(&lock, found)))
        };
        honour(&self.keys(address)?)?;

        let bare = RootFile { revocations: Vec::new(), ..offer.clone() };
        let keys = match bare.trace(address.key, &address.name) {
            Ok(keys) => keys,
            Err(distrust) => return Ok(Err(distrust.to_string())),
        };
        if bare.root.start > now + MAX_SKEW {
            return Ok(Err(format!("it starts at {}; check the clocks", date(bare.root.start))));
        }
        let text = bare.encode();
        let mut outdated = Vec::new();
        for (index, &key) in keys.iter().enumerate() {
            let path = self.root_path(key, address);
            let known = read(&path)?;
            if known.as_deref() == Some(text.as_bytes()) {
                continue;
            }
            if let Some(known) = known {
                let known = RootFile::parse(&known).map_err(|why| damaged(&path, &why))?;
                if let Err(why) = follows(&bare, &keys[index..], &known) {
                    return Ok(Err(format!("{why} (recorded in {path:?})")));
                }
                if known.root == bare.root {
                    continue;
                }
            }
            outdated.push(path);
        }
        outdated.iter().try_for_each(|path| self.write(&lock, path, &text))?;
        honour(&keys).map(Ok)
    }

    /// The newest root that any process has admitted for `address`.
    pub(super) fn newest(&self, address: &Address) -> Result<Option<RootFile>> {
        act_as_server().map_err(|error| Error::at(&self.folder, error))?;
        self.refuse_newer()?;
        let path = self.root_path(address.key, address);
        let parse = |bytes: Vec<u8>| RootFile::parse(&bytes).map_err(|why| damaged(&path, &why));
        read(&path)?.map(parse).transpose()
    }

    /// The address's key, and the successors that have been followed from it.
    pub(super) fn keys(&self, address: &Address) -> Result<Vec<KeyId>> {
        let followed = self.newest(address)?.map(|file| keys_from(&file, address.key));
        Ok(followed.filter(|keys| !keys.is_empty()).unwrap_or_else(|| vec![address.key]))
    }

    /// Fails if one of the keys is revoked.
    pub(super) fn check(&self, keys: &[KeyId]) -> Result<()> {
        for key in keys {
            let path = self.folder.join(key.to_string());
            if let Some(bytes) = read(&path)? {
                let revocation = Signed::parse(&bytes).map_err(|why| damaged(&path, &why))?;
                return Err(Error::Revoked(revocation));
            }
        }
        Ok(())
    }

    /// Remembers the revocation, and returns the error that it means.
    pub(super) fn revoke(&self, revocation: &Signed<Revocation>) -> Error {
        match self.lock() {
            Ok(lock) => self.revoke_locked(&lock, revocation),
            Err(error) => unrecorded(revocation, &error),
        }
    }

    fn revoke_locked(&self, lock: &File, revocation: &Signed<Revocation>) -> Error {
        match self.write(lock, &self.folder.join(revocation.key.to_string()), revocation.text()) {
            Ok(()) => Error::Revoked(revocation.clone()),
            Err(error) => unrecorded(revocation, &error),
        }
    }

    fn root_path(&self, key: KeyId, address: &Address) -> PathBuf {
        self.folder.join(format!("{key}.{}", address.name))
    }

    fn lock(&self) -> Result<File> {
        let lock = || {
            act_as_server()?;
            DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            let folder = File::open(&self.folder)?;
            folder.lock().map(|()| folder)
        };
        lock().map_err(|error| Error::at(&self.folder, format_args!("{error} (see --state)")))
    }

    fn write(&self, lock: &File, path: &Path, text: &str) -> Result<()> {
        let write = || {
            let draft = self.folder.join("draft");
            let mut file = File::create(&draft)?;
            file.write_all(text.as_bytes())?;
            file.sync_all()?;
            fs::rename(&draft, path)?;
            lock.sync_all()
        };
        write().map_err(|error| Error::at(path, error))
    }
}

/// Whether `offer`, which `keys` lead to, may come after `known`.
fn follows(offer: &RootFile, keys: &[KeyId], known: &RootFile) -> Result<(), String> {
    let (serial, floor) = (offer.root.serial, known.root.serial);
    if serial < floor {
        return Err(format!("serial {serial} is a rollback, older than serial {floor}"));
    }
    if !keys.first().is_some_and(|&key| keys.starts_with(&keys_from(known, key))) {
        return Err(format!("it does not follow the change of key to {}", known.root.key));
    }
    if serial == floor && *offer.root != *known.root {
        return Err(format!("another root with serial {serial} has been seen"));
    }
    Ok(())
}

fn keys_from(file: &RootFile, first: KeyId) -> Vec<KeyId> {
    file.keys().into_iter().skip_while(|&key| key != first).collect()
}

fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    match act_as_server().and_then(|()| fs::read(path)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        found => found.map(Some).map_err(|error| Error::at(path, error)),
    }
}

fn damaged(path: &Path, why: &Malformed) -> Error {
    Error::Local(format!("{path:?} is damaged ({why}); restore it, or delete it to forget it"))
}

fn unrecorded(revocation: &Signed<Revocation>, error: &Error) -> Error {
    tracing::warn!("a revocation will be forgotten when this process ends: {error}");
    Error::Revoked(revocation.clone())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Root;
    use crate::format::tests::{key, root};

    #[test]
    fn a_root_may_start_an_hour_ahead_and_no_more() {
        let folder = tempfile::tempdir().unwrap();
        let address = format!("{}.pub@file:///", key(1).id()).parse().unwrap();
        let root = Signed::new(&Root { start: 5000, ..root(1) }, &key(1)).unwrap();
        let offer = RootFile { root, successors: Vec::new(), revocations: Vec::new() };
        let ahead =
            |by: u64| Trust::within(folder.path()).admit(&address, &offer, 5000 - by).unwrap();
        assert!(ahead(3601).unwrap_err().contains("check the clocks"));
        assert_eq!(ahead(3600), Ok(()));
    }
}
