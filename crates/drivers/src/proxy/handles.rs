//! The upstreams' handles that do not fit in an id, by their digests.
//!
//! A handle is on stable storage before any client hears of its id. Losing the file makes ids
//! stale, until the files are looked up again.

use std::fs::{File, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use redb::backends::{FileBackend, InMemoryBackend};
use redb::{
    Database, ReadableDatabase, ReadableTable, ReadableTableMetadata, TableDefinition,
    WriteTransaction,
};
use vfs::{Cx, Error, Recent, Result};

use super::wire::Handle;

pub(super) type Digest = [u8; 16];
type Table = TableDefinition<'static, &'static Digest, &'static [u8]>;
type Fault = Box<dyn std::error::Error>;

const VERSION: u32 = 1;
const FORMAT: TableDefinition<&str, u32> = TableDefinition::new("format");
/// When `YOUNG` is full it replaces `OLD`, so the handles of deleted files do not pile up.
const YOUNG: Table = TableDefinition::new("handles");
const OLD: Table = TableDefinition::new("old-handles");
const MAX_YOUNG_ON_DISK: u64 = 8_000_000;
const MAX_YOUNG_IN_MEMORY: u64 = 500_000;
const AT_HAND: usize = 32_768;
const CACHE_BYTES: usize = 8 << 20;

/// One for all the `nfs://` sources of a process.
pub struct Handles {
    file: Option<PathBuf>,
    max_young: u64,
    /// Opened when it is first needed, which for most upstreams is never.
    database: Mutex<Option<Arc<Database>>>,
    /// All of these are in `YOUNG`.
    at_hand: Mutex<Recent<Digest, Handle>>,
}

impl Handles {
    /// Without a file, ids last only as long as the process.
    pub fn new(file: Option<PathBuf>) -> Result<Arc<Self>, String> {
        let at_hand = Mutex::new(Recent::new(AT_HAND));
        let max_young = if file.is_some() { MAX_YOUNG_ON_DISK } else { MAX_YOUNG_IN_MEMORY };
        let handles = Self { file, max_young, database: Mutex::new(None), at_hand };
        if handles.file.as_ref().is_some_and(|file| file.exists()) {
            handles.attempt(|_| Ok(()))?;
        }
        Ok(handles.into())
    }

    pub(super) fn get(&self, cx: &Cx, digest: &Digest) -> Result<Option<Handle>> {
        if let Some(handle) = self.at_hand.lock().peek(digest) {
            return Ok(Some(*handle));
        }
        let found = self.with(cx, |database| {
            let transaction = database.begin_read()?;
            for table in [YOUNG, OLD] {
                if let Some(bytes) = transaction.open_table(table)?.get(digest)? {
                    return Ok(Handle::new(bytes.value()));
                }
            }
            Ok(None)
        })?;
        self.keep(cx, Vec::from_iter(found.map(|handle| (*digest, handle))))?;
        Ok(found)
    }

    pub(super) fn keep(&self, cx: &Cx, mut rows: Vec<(Digest, Handle)>) -> Result<()> {
        rows.retain(|(digest, _)| self.at_hand.lock().peek(digest).is_none());
        if rows.is_empty() {
            return Ok(());
        }
        self.with(cx, |database| {
            let young = database.begin_read()?.open_table(YOUNG)?;
            if rows.iter().all(|(digest, _)| young.get(digest).is_ok_and(|row| row.is_some())) {
                return Ok(());
            }
            let transaction = database.begin_write()?;
            self.make_room(&transaction)?;
            for (digest, handle) in &rows {
                transaction.open_table(YOUNG)?.insert(digest, handle.as_bytes())?;
            }
            Ok(transaction.commit()?)
        })?;
        let mut at_hand = self.at_hand.lock();
        for (digest, handle) in rows {
            at_hand.insert(digest, handle);
        }
        Ok(())
    }

    fn make_room(&self, transaction: &WriteTransaction) -> Result<(), Fault> {
        if transaction.open_table(YOUNG)?.len()? >= self.max_young {
            transaction.delete_table(OLD)?;
            transaction.rename_table(YOUNG, OLD)?;
            *self.at_hand.lock() = Recent::new(AT_HAND);
        }
        Ok(())
    }

    fn with<T>(&self, cx: &Cx, work: impl FnOnce(&Database) -> Result<T, Fault>) -> Result<T> {
        (cx.will_block)();
        self.attempt(work).map_err(|why| {
            tracing::error!("{why}");
            // After a failed write, such as to a full disk, redb must be opened anew.
            *self.database.lock() = None;
            Error::Io
        })
    }

    /// redb trusts its pages, and may panic on damaged ones.
    fn attempt<T>(&self, work: impl FnOnce(&Database) -> Result<T, Fault>) -> Result<T, String> {
        let outcome = catch_unwind(AssertUnwindSafe(|| work(&*self.database()?)));
        outcome.unwrap_or_else(|_| Err("it is damaged".into())).map_err(|why| {
            let place = self.file.as_ref().map_or("memory".into(), |file| format!("{file:?}"));
            format!("cannot keep the handles of `nfs://` sources in {place}: {why}")
        })
    }

    fn database(&self) -> Result<Arc<Database>, Fault> {
        sys::credentials::act_as_server()?;
        let mut database = self.database.lock();
        let open = database.take().map_or_else(|| self.open().map(Arc::new), Ok)?;
        Ok(Arc::clone(database.insert(open)))
    }

    fn open(&self) -> Result<Database, Fault> {
        let mut builder = Database::builder();
        builder.set_cache_size(CACHE_BYTES);
        let database = match &self.file {
            None => builder.create_with_backend(InMemoryBackend::new())?,
            Some(path) => {
                // Opening it to write would change it. After a crash there is no other way.
                builder.open_read_only(path).iter().try_for_each(refuse_newer)?;
                let mut options = OpenOptions::new();
                let file = options.read(true).write(true).create(true).mode(0o600).open(path)?;
                path.parent().map(|folder| File::open(folder)?.sync_all()).transpose()?;
                builder.create_with_backend(FileBackend::new(file))?
            }
        };
        refuse_newer(&database)?;
        let transaction = database.begin_write()?;
        transaction.open_table(FORMAT)?.insert("version", VERSION)?;
        transaction.open_table(YOUNG)?;
        transaction.open_table(OLD)?;
        transaction.commit()?;
        Ok(database)
    }
}

fn refuse_newer(database: &impl ReadableDatabase) -> Result<(), Fault> {
    let Ok(table) = database.begin_read()?.open_table(FORMAT) else { return Ok(()) };
    match table.get("version")?.map(|version| version.value()) {
        None | Some(VERSION) => Ok(()),
        Some(other) => {
            Err(format!("it has format {other}, and this version reads only {VERSION}").into())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_handles_are_kept() {
        let handles =
            Handles { max_young: 3, ..Arc::into_inner(Handles::new(None).unwrap()).unwrap() };
        let cx = &Cx::new(vfs::Caller::ROOT);
        for number in 0..7 {
            handles.keep(cx, vec![([number; 16], Handle::new(&[number]).unwrap())]).unwrap();
        }
        let is_kept = |number| handles.get(cx, &[number; 16]).unwrap().is_some();
        assert_eq!([2, 3, 6].map(is_kept), [false, true, true]);
    }

    #[test]
    fn a_newer_or_foreign_file_is_refused_and_left_alone() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let open = || Handles::new(Some(file.path().into()));
        let raise_version = |database: &Database| {
            let transaction = database.begin_write()?;
            transaction.open_table(FORMAT)?.insert("version", VERSION + 1)?;
            Ok(transaction.commit()?)
        };
        open().unwrap().attempt(raise_version).unwrap();
        for _ in 0..2 {
            assert!(open().err().unwrap().contains("has format 2, and this version reads only 1"));
        }
        std::fs::write(&file, [b'x'; 8192]).unwrap();
        assert!(open().err().unwrap().contains("cannot keep the handles"));
        assert_eq!(std::fs::read(&file).unwrap(), [b'x'; 8192]);
    }
}
