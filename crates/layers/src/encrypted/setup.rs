//! Preparing a folder, and unlocking one.

use std::ops::ControlFlow;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use vfs::{Caller, Cookie, Cx, Detail, Error, Fs, Result};

use super::config::{self, Config, SetupError};
use super::folder::Folder;
use super::keys::random;
use super::passphrase::Passphrase;
use super::side_files::{self, SideFiles};

/// Each try costs a run of scrypt.
const BETWEEN_TRIES: Duration = Duration::from_secs(10);

/// Writes a new key into the empty root of `fs`.
pub fn prepare(
    fs: &dyn Fs,
    caller: Caller,
    passphrase: &Passphrase,
    cost: u8,
) -> Result<(), SetupError> {
    let cx = &Cx { durable: true, ..Cx::new(caller) };
    let root = fs.root(cx)?;
    // A server that runs as the folder's owner must be able to read the key.
    let cx = &if caller.is_root() { side_files::as_owner(cx, &root) } else { *cx };
    let files = SideFiles { fs, cx, dir: &root };
    let is_empty = files.insisting(|cx| {
        fs.list(cx, &root, Cookie::START, Detail::Names, &mut |entry| match entry.name.as_bytes() {
            b"lost+found" => ControlFlow::Continue(()),
            _ => ControlFlow::Break(()),
        })
    });
    if !is_empty? {
        return Err(SetupError::NotEmpty);
    }
    let config = Config::new(passphrase, cost)?.text()?;
    let create = |name, mode, bytes: &[u8]| {
        let created = files.insisting(|cx| SideFiles { cx, ..files }.create(name, mode, bytes));
        created.map(drop).map_err(|error| SetupError::File(name, error))
    };
    // The key goes last, so that a folder that has one is complete.
    create(side_files::IV, side_files::MODE, &random::<16>()?)?;
    create(config::NAME, 0o400, config.as_bytes()).inspect_err(|_| {
        files.remove(side_files::IV).ok();
    })
}

/// A folder that is unlocked as soon as its storage answers.
pub(super) struct Unlocking {
    folder: OnceLock<Folder>,
    /// Until then: the passphrase, and when it was last refused.
    waiting: Mutex<Option<(Passphrase, Option<Instant>)>>,
}

impl Unlocking {
    pub(super) fn start(fs: &Arc<dyn Fs>, passphrase: &Passphrase) -> Result<Self, SetupError> {
        let (folder, waiting) = match unlock(fs, &Cx::new(Caller::ROOT), passphrase) {
            Err(error) if is_passing(&error) => (OnceLock::new(), Some((passphrase.clone(), None))),
            folder => (OnceLock::from(folder?), None),
        };
        Ok(Self { folder, waiting: Mutex::new(waiting) })
    }

    pub(super) fn get(&self, fs: &Arc<dyn Fs>, cx: &Cx) -> Result<&Folder> {
        if let Some(folder) = self.folder.get() {
            return Ok(folder);
        }
        let mut waiting = self.waiting.try_lock().ok_or(Error::Delay)?;
        let Some((passphrase, refused)) = &mut *waiting else {
            return self.folder.get().ok_or(Error::Io);
        };
        if refused.is_some_and(|at| at.elapsed() < BETWEEN_TRIES) {
            return Err(Error::Io);
        }
        (cx.will_block)();
        match unlock(fs, &Cx { caller: Caller::ROOT, ..*cx }, passphrase) {
            Ok(folder) => {
                *waiting = None;
                Ok(self.folder.get_or_init(|| folder))
            }
            Err(error) if is_passing(&error) => Err(Error::Delay),
            Err(error) => {
                tracing::error!("cannot open an encrypted folder: {error}");
                *refused = Some(Instant::now());
                Err(Error::Io)
            }
        }
    }
}

fn is_passing(error: &SetupError) -> bool {
    matches!(error, SetupError::Storage(Error::Delay) | SetupError::File(_, Error::Delay))
}

fn unlock(fs: &Arc<dyn Fs>, cx: &Cx, passphrase: &Passphrase) -> Result<Folder, SetupError> {
    let root = fs.root(cx)?;
    let files = SideFiles { fs: &**fs, cx, dir: &root };
    let config = match files.read(config::NAME, config::MAX_LEN) {
        Ok(text) => Config::parse(&text)?,
        Err(Error::NotFound) => return Err(SetupError::Unprepared),
        Err(error) => return Err(SetupError::File(config::NAME, error)),
    };
    let iv = files.iv().and_then(|iv| iv.ok_or(Error::NotFound));
    let iv = iv.map_err(|error| SetupError::File(side_files::IV, error))?;
    Ok(Folder::new(Arc::clone(fs), config.unlock(passphrase)?, config.longest_name(), iv))
}
