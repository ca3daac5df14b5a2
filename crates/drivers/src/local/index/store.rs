//! The index on disk. A file that is damaged is thrown away. One of a later format is left unused.

use std::cell::Cell;
use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::panic::{AssertUnwindSafe, catch_unwind, set_hook, take_hook};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::{Duration, Instant};

use parking_lot::RwLock;
use redb::backends::FileBackend;
use redb::{
    AccessGuard, Database, ReadableDatabase, ReadableTable, ReadableTableMetadata, TableDefinition,
    TableHandle, WriteTransaction,
};
use vfs::NodeId;

use super::{Hint, Key, Place, StoredHandle};

type Table = TableDefinition<'static, &'static [u8; 24], &'static [u8]>;

/// When `YOUNG` is full it replaces `OLD`, so hints of files that nobody uses do not pile up. The
/// names carry the format's version.
const YOUNG: Table = TableDefinition::new("places-v1");
const OLD: Table = TableDefinition::new("old-places-v1");
const MAX_YOUNG: u64 = 8_000_000;
/// On a small disk, such as a tenant's, `YOUNG` has a row for this many of the disk's bytes. With
/// usual names the index then stays under half, and leaves room for the records that matter more.
const DISK_BYTES_PER_ROW: u64 = 2048;
const CACHE_BYTES: usize = 8 << 20;
const RETRY_AFTER: Duration = Duration::from_secs(60);

pub(super) struct Store {
    path: PathBuf,
    max_young: u64,
    state: RwLock<State>,
}

enum State {
    Open(Database),
    Failed(Instant),
    Closed,
}

impl Store {
    pub(super) fn open(path: &Path) -> Self {
        let disk = rustix::fs::statvfs(path.parent().unwrap_or(path)).ok();
        let bytes = disk.map(|disk| disk.f_blocks.saturating_mul(disk.f_frsize)).filter(|n| *n > 0);
        Self::open_on(bytes.unwrap_or(u64::MAX), path)
    }

    fn open_on(disk_bytes: u64, path: &Path) -> Self {
        let max_young = MAX_YOUNG.min(disk_bytes / DISK_BYTES_PER_ROW);
        let store = Self { path: path.to_owned(), max_young, state: RwLock::new(State::Closed) };
        if !store.reopen() {
            store.reopen();
        }
        store
    }

    pub(super) fn get(&self, key: &Key) -> Option<Hint> {
        self.with(|database| {
            let transaction = database.begin_read()?;
            for table in [YOUNG, OLD] {
                if let Some(bytes) = transaction.open_table(table)?.get(&encode_key(key))? {
                    return Ok(decode(bytes.value()));
                }
            }
            Ok(None)
        })?
    }

    pub(super) fn write(&self, batch: &[(Key, Hint)]) {
        if matches!(*self.state.read(), State::Failed(when) if when.elapsed() > RETRY_AFTER) {
            self.reopen();
        }
        let at_once = usize::try_from(self.max_young / 2).unwrap_or(usize::MAX);
        batch.chunks(at_once.max(1)).for_each(|rows| self.commit(rows));
    }

    fn commit(&self, batch: &[(Key, Hint)]) {
        self.with(|database| {
            let transaction = begin(database)?;
            if !apply(&transaction, batch)? {
                return Ok(transaction.abort()?);
            }
            if transaction.open_table(YOUNG)?.len()? > self.max_young {
                transaction.delete_table(OLD)?;
                transaction.rename_table(YOUNG, OLD)?;
                transaction.open_table(YOUNG)?;
            }
            Ok(transaction.commit()?)
        });
    }

    pub(super) fn close(&self) {
        self.replace(State::Closed);
    }

    fn reopen(&self) -> bool {
        let opened = guarded(|| open_database(&self.path));
        let state = |opened: Result<Database, u32>| {
            opened.map(State::Open).unwrap_or_else(|format| {
                tracing::warn!(
                    "{:?} has format {format}, and this version reads only 1; old handles will be \
                     slower until it is deleted",
                    self.path
                );
                State::Closed
            })
        };
        opened.map(|opened| self.replace(state(opened))).map_err(|e| self.discard(&e)).is_ok()
    }

    fn with<T>(&self, work: impl FnOnce(&Database) -> Result<T, redb::Error>) -> Option<T> {
        let result = match &*self.state.read() {
            State::Open(database) => guarded(|| work(database)),
            State::Failed(_) | State::Closed => return None,
        };
        result.map_err(|cause| self.discard(&cause)).ok()
    }

    fn discard(&self, cause: &str) {
        tracing::warn!("starting {:?} afresh, so old handles will be slower: {cause}", self.path);
        self.replace(State::Failed(Instant::now()));
        if sys::credentials::act_as_server().is_ok() {
            std::fs::remove_file(&self.path).ok();
        }
    }

    fn replace(&self, state: State) {
        let old = std::mem::replace(&mut *self.state.write(), state);
        // Closing writes to the file too.
        guarded(|| {
            drop(old);
            Ok(())
        })
        .ok();
    }
}

/// redb trusts its pages, and may panic on damaged ones. That is an error like any other here, so
/// it is kept from the panic hook, which would log it as a crash.
fn guarded<T>(work: impl FnOnce() -> Result<T, redb::Error>) -> Result<T, String> {
    thread_local!(static GUARDED: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = take_hook();
        set_hook(Box::new(move |panic| {
            if !GUARDED.get() {
                report(panic);
            }
        }));
    });
    GUARDED.set(true);
    let outcome = catch_unwind(AssertUnwindSafe(work));
    GUARDED.set(false);
    match outcome {
        Ok(result) => result.map_err(|error| error.to_string()),
        Err(_) => Err("it is damaged".into()),
    }
}

/// The inner error is the number of a later format.
fn open_database(path: &Path) -> Result<Result<Database, u32>, redb::Error> {
    sys::credentials::act_as_server()?;
    // Opening it to write would change it. After a crash there is no other way.
    if let Ok(unchanged) = Database::builder().open_read_only(path)
        && let Some(format) = later_format(&unchanged)?
    {
        return Ok(Err(format));
    }
    let mut options = OpenOptions::new();
    let file =
        options.read(true).write(true).create(true).truncate(false).mode(0o600).open(path)?;
    let database = Database::builder()
        .set_cache_size(CACHE_BYTES)
        .create_with_backend(FileBackend::new(file))?;
    if let Some(format) = later_format(&database)? {
        return Ok(Err(format));
    }
    if database.begin_read()?.open_table(YOUNG).is_err() {
        let transaction = begin(&database)?;
        transaction.open_table(YOUNG)?;
        transaction.open_table(OLD)?;
        transaction.commit()?;
    }
    Ok(Ok(database))
}

fn later_format(database: &impl ReadableDatabase) -> Result<Option<u32>, redb::Error> {
    let transaction = database.begin_read()?;
    let tables = transaction.list_tables()?;
    let mut formats = tables.filter_map(|table| table.name().rsplit_once("-v")?.1.parse().ok());
    Ok(formats.find(|format| *format > 1))
}

fn begin(database: &Database) -> Result<WriteTransaction, redb::Error> {
    let mut transaction = database.begin_write()?;
    // Otherwise the start after a crash reads the whole file.
    transaction.set_quick_repair(true);
    Ok(transaction)
}

/// Returns whether anything changed.
fn apply(transaction: &WriteTransaction, batch: &[(Key, Hint)]) -> Result<bool, redb::Error> {
    let mut table = transaction.open_table(YOUNG)?;
    let (mut changed, mut last_was_news) = (false, false);
    for (key, hint) in batch {
        let (key, bytes) = (encode_key(key), encode(hint));
        let differs =
            |stored: Option<AccessGuard<&[u8]>>| stored.is_none_or(|s| s.value() != bytes);
        // Looking first spares a page that holds the row already, but news comes in runs.
        if last_was_news || differs(table.get(&key)?) {
            last_was_news = differs(table.insert(&key, &bytes[..])?);
            changed |= last_was_news;
        }
    }
    Ok(changed)
}

fn encode_key(&(tree, number, stamp): &Key) -> [u8; 24] {
    let mut key = [0; 24];
    key.copy_from_slice([tree, number, stamp].map(u64::to_be_bytes).as_flattened());
    key
}

/// The parent's id, the name, and then perhaps a NUL with the handle's region, kind and bytes.
/// For a deleted file, nothing.
fn encode(hint: &Hint) -> Vec<u8> {
    let Hint::At(place) = hint else { return Vec::new() };
    let mut bytes = [place.parent.as_bytes(), &place.name].concat();
    if let Some(handle) = &place.handle {
        bytes.push(0);
        bytes.extend(handle.region.to_be_bytes());
        bytes.extend(handle.kind.to_be_bytes());
        bytes.extend(&handle.bytes);
    }
    bytes
}

fn decode(bytes: &[u8]) -> Option<Hint> {
    if bytes.is_empty() {
        return Some(Hint::Deleted);
    }
    let (parent, rest) = bytes.split_first_chunk::<16>()?;
    let mut parts = rest.splitn(2, |byte| *byte == 0);
    let name = parts.next()?.into();
    let handle = parts.next().and_then(|handle| {
        let (region, handle) = handle.split_first_chunk()?;
        let (kind, bytes) = handle.split_first_chunk()?;
        let (region, kind) = (u64::from_be_bytes(*region), i32::from_be_bytes(*kind));
        Some(StoredHandle { region, kind, bytes: bytes.into() })
    });
    Some(Hint::At(Place { parent: NodeId::new(parent)?, name, handle, earlier: None }.into()))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[test]
    fn on_a_small_disk_the_newest_hints_are_kept_in_half_of_it() {
        let (disk_bytes, file) = (8 << 20, tempfile::NamedTempFile::new().unwrap());
        let store = Store::open_on(disk_bytes, file.path());
        let (parent, name) = (NodeId::from_pair(1, 1), [b'n'; 40].into());
        let hint = Hint::At(Place { parent, name, handle: None, earlier: None }.into());
        store.write(&Vec::from_iter((0..40_000).map(|number| ((0, number, 0), hint.clone()))));
        assert!(store.get(&(0, 39_999, 0)).is_some() && store.get(&(0, 0, 0)).is_none());
        let used = file.path().metadata().unwrap().blocks() * 512;
        assert!(used < disk_bytes / 2, "{used} bytes");
    }
}
