//! What the last run learnt of each file: its stamp's fingerprint, and its content.
//!
//! Whoever can write this decides what gets signed, so it is kept with the publisher's state and
//! not in the repository. It only saves time: a file that is damaged, or belongs to another tree
//! than the repository's current one, is ignored.

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::stamp::Stamp;
use crate::{Content, ObjectId, Salt};

const VERSION: &[u8] = b"tabard digests 1";
const FINGERPRINT: usize = 16;
/// A fingerprint, an id and a level.
type Record = [u8; FINGERPRINT + 32 + 1];
/// After the records: when they were written, and a hash of all that with the version and the tree.
const TRAILER: u64 = 8 + 32;

/// The digests of a folder that has not been published for so long are deleted.
const FORGET_AFTER: Duration = Duration::from_secs(90 * 86_400);

/// Where in the folder `memory` the digests of `dir` are, as published with `salt`.
pub(super) fn place(memory: &Path, salt: &Salt, dir: &Path) -> PathBuf {
    let name = blake3::keyed_hash(&salt.0, dir.as_os_str().as_bytes()).to_hex();
    // With the version, so that no release takes another's for damage and replaces it.
    memory.join(format!("{}.1", &name[..32]))
}

#[derive(Default)]
pub(super) struct Digests(Vec<Record>);

impl Digests {
    pub(super) fn load(path: &Path, tree: ObjectId, now: u64) -> Option<Self> {
        let file = File::open(path).ok()?;
        let found = file.metadata().ok()?;
        if found.uid() != rustix::process::geteuid().as_raw() {
            return None;
        }
        let count = usize::try_from(found.len().checked_sub(TRAILER)?).ok()? / size_of::<Record>();
        let mut records = Vec::<Record>::new();
        records.try_reserve_exact(count).ok()?;
        records.resize(count, [0; _]);
        let (mut input, mut written, mut hash) = (BufReader::new(file), [0; 8], [0; 32]);
        for part in [records.as_flattened_mut(), &mut written, &mut hash] {
            input.read_exact(part).ok()?;
        }
        let mut hasher = blake3::Hasher::new();
        hasher.update(records.as_flattened());
        // A clock that has stepped back can give an edit the ctime that an earlier one had.
        let written = u64::from_be_bytes(written);
        (seal(&mut hasher, tree, written) == hash && written <= now).then(|| {
            records.sort_unstable();
            Self(records)
        })
    }

    pub(super) fn find(&self, stamp: &Stamp) -> Option<Content> {
        let wanted = stamp.fingerprint();
        let index = self.0.binary_search_by(|record| record[..FINGERPRINT].cmp(&wanted)).ok()?;
        let [id @ .., level] = *self.0[index].last_chunk::<33>()?;
        Some(Content { id: ObjectId(id), level, size: stamp.size })
    }
}

/// The digests for the next run. They replace the old ones only when they are saved.
pub(super) struct Draft {
    path: PathBuf,
    out: BufWriter<Hashed>,
    failure: Option<io::Error>,
}

impl Draft {
    pub(super) fn create(path: &Path) -> io::Result<Self> {
        let folder = path.parent().unwrap_or(path);
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        forget_old(folder);
        let draft = path.with_extension("new");
        fs::remove_file(&draft).ok();
        let file = File::options().write(true).create_new(true).mode(0o600).open(draft)?;
        let out = BufWriter::with_capacity(64 << 10, Hashed(file, blake3::Hasher::new()));
        Ok(Self { path: path.to_owned(), out, failure: None })
    }

    pub(super) fn add(&mut self, stamp: &Stamp, content: &Content) {
        for part in [&stamp.fingerprint()[..], &content.id.0, &[content.level]] {
            if self.failure.is_none() {
                self.failure = self.out.write_all(part).err();
            }
        }
    }

    pub(super) fn save(mut self, tree: ObjectId, now: u64) -> io::Result<()> {
        self.failure.take().map_or_else(|| self.out.flush(), Err)?;
        let Hashed(file, hasher) = self.out.get_mut();
        file.write_all(&now.to_be_bytes())?;
        file.write_all(&seal(hasher, tree, now))?;
        fs::rename(self.path.with_extension("new"), &self.path)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        fs::remove_file(self.path.with_extension("new")).ok();
    }
}

struct Hashed(File, blake3::Hasher);

impl Write for Hashed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.0.write(bytes)?;
        self.1.update(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

fn seal(records: &mut blake3::Hasher, tree: ObjectId, written: u64) -> [u8; 32] {
    records.update(VERSION).update(&tree.0).update(&written.to_be_bytes()).finalize().into()
}

fn forget_old(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let age = entry.metadata().and_then(|found| found.modified()).map(|time| time.elapsed());
        if matches!(age, Ok(Ok(age)) if age > FORGET_AFTER) {
            fs::remove_file(entry.path()).ok();
        }
    }
}
