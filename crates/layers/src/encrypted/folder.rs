//! An unlocked folder, and the IVs of its directories.

use std::sync::Arc;

use parking_lot::Mutex;
use vfs::permission::require_dir;
use vfs::{Caller, Cx, Error, Fs, Node, NodeId, Position, Recent, Result, Stability};

use super::keys::{Keys, Nonce};
use super::shared;
use super::side_files::{self, SideFiles};

const MAX_UNSYNCED: usize = 4096;
const LONG_NAMES_KEPT: usize = 2048;

pub(super) struct Folder {
    pub fs: Arc<dyn Fs>,
    pub keys: Keys,
    /// An encrypted name that is longer is stored under its hash.
    pub longest_name: usize,
    /// Long names by their hashes, for telling watchers of those that have gone.
    pub long_names: Mutex<Recent<Vec<u8>, Vec<u8>>>,
    root_iv: Nonce,
    /// Side files that a crash could lose, and with them the names of files that were synced.
    unsynced: Mutex<Vec<NodeId>>,
}

impl Folder {
    pub(super) fn new(fs: Arc<dyn Fs>, keys: Keys, longest_name: usize, root_iv: Nonce) -> Self {
        let long_names = Mutex::new(Recent::new(LONG_NAMES_KEPT));
        Self { fs, keys, longest_name, long_names, root_iv, unsynced: Mutex::default() }
    }

    pub(super) fn side_files<'a>(&'a self, cx: &'a Cx, dir: &'a Node) -> SideFiles<'a> {
        SideFiles { fs: &*self.fs, cx, dir }
    }

    /// `None` for an empty directory without one, which is what a crash leaves of making or
    /// removing a directory.
    pub(super) fn iv(&self, cx: &Cx, dir: &Node) -> Result<Option<Nonce>> {
        require_dir(&dir.attrs)?;
        let iv = match shared::recall(dir) {
            None => self.read_iv(cx, dir)?,
            known => known,
        };
        // Files made with this key in another folder could never be read again.
        if dir.position == Position::Root && iv != Some(self.root_iv) {
            return Err(damaged(dir, "is no longer the folder that was unlocked"));
        }
        Ok(iv)
    }

    fn read_iv(&self, cx: &Cx, dir: &Node) -> Result<Option<Nonce>> {
        let files = self.side_files(cx, dir);
        let iv = match files.iv()? {
            Some(iv) => iv,
            None => match files.sole_contents() {
                // Another call may have given it an IV and an entry meanwhile.
                Err(Error::NotEmpty) => files.iv()?.ok_or_else(|| damaged(dir, "has no IV"))?,
                contents => return contents.and(Ok(None)),
            },
        };
        shared::remember(dir.key, iv, dir.attrs.ctime);
        Ok(Some(iv))
    }

    /// Replaces whatever stump of one there is. The directory must be held alone.
    pub(super) fn write_iv(&self, cx: &Cx, dir: &Node, iv: &Nonce) -> Result<()> {
        let (id, _) = self.side_files(cx, dir).forcing(|files| {
            let create = || files.create(side_files::IV, side_files::MODE, iv);
            match create() {
                Err(Error::Exists) if files.iv()?.is_none() => {
                    files.remove(side_files::IV).and_then(|_| create())
                }
                created => created,
            }
        })?;
        self.sync_later(cx, id)
    }

    pub(super) fn sync_later(&self, cx: &Cx, side_file: NodeId) -> Result<()> {
        if cx.durable {
            return Ok(());
        }
        let mut unsynced = self.unsynced.lock();
        unsynced.push(side_file);
        let is_full = unsynced.len() >= MAX_UNSYNCED;
        drop(unsynced);
        if is_full { self.sync_side_files(cx, Stability::Data) } else { Ok(()) }
    }

    /// To be called before anything is promised to have this stability.
    pub(super) fn sync_side_files(&self, cx: &Cx, stability: Stability) -> Result<()> {
        if stability == Stability::Unstable {
            return Ok(());
        }
        let cx = &Cx { caller: Caller::ROOT, ..*cx };
        // Held throughout, so that a concurrent call does not promise too early.
        let mut unsynced = self.unsynced.lock();
        while let Some(id) = unsynced.pop() {
            let synced = self.fs.resolve(cx, &id).and_then(|file| {
                self.fs.commit(&side_files::as_owner(cx, &file), &file, Stability::Data)
            });
            match synced {
                Ok(_) | Err(Error::Stale | Error::NotFound | Error::Denied) => {}
                Err(Error::Delay) => {
                    unsynced.push(id);
                    return Err(Error::Delay);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

/// Logs the stored file's number, which `find -inum` takes. Its name is a secret.
pub(super) fn damaged(node: &Node, what: impl std::fmt::Display) -> Error {
    tracing::warn!("encrypted inode {} {what}", node.attrs.file_id);
    Error::Io
}
