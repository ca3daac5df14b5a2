//! Reading one file into chunks.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fastcdc::v2020::FastCDC;
use rustix::fs::{Mode, OFlags, openat};
use rustix::io::Errno;

use super::pool::{Pool, Ticket};
use super::stamp::{Stamp, Trust};
use super::store::Store;
use super::towers::Tower;
use super::{PublishError, Result};
use crate::{Content, Kind};

const MIN_CHUNK: usize = 256 << 10;
const AVERAGE_CHUNK: usize = 512 << 10;
const MAX_CHUNK: usize = Kind::Chunk.limit();

/// How many of a file's chunks may be handed over before the first one's result is waited for.
const CHUNKS_AHEAD: usize = 32;

/// The pause before each try at a file that changes while it is read.
const PAUSES: [Duration; 4] =
    [Duration::ZERO, Duration::from_millis(20), Duration::from_millis(200), Duration::from_secs(1)];

/// An open directory. Its path is for messages only.
pub(super) struct Folder {
    pub fd: OwnedFd,
    pub path: PathBuf,
}

impl Folder {
    pub(super) fn path_of(&self, name: &[u8]) -> PathBuf {
        self.path.join(OsStr::from_bytes(name))
    }
}

pub(super) struct Job {
    pub folder: Arc<Folder>,
    pub name: Box<[u8]>,
}

/// One version of a file.
pub(super) struct Version {
    pub stamp: Stamp,
    pub content: Content,
    pub trust: Trust,
}

pub(super) struct FileReader<'a> {
    pub store: Store<'a>,
    pub chunks: Pool<Vec<u8>, Content>,
    pub include_private: bool,
    pub stop: &'a AtomicBool,
    pub buffer: Vec<u8>,
}

impl FileReader<'_> {
    /// Gives `None` if the file has been deleted.
    pub(super) fn read(&mut self, Job { folder, name }: &Job) -> Result<Option<Version>> {
        let path = folder.path_of(name);
        // By now the name may lead to a link, a pipe or a terminal.
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let mut problem = PublishError::Stopped;
        for pause in PAUSES {
            if self.stop.load(Relaxed) {
                break;
            }
            std::thread::sleep(pause);
            problem = match openat(&folder.fd, &**name, flags, Mode::empty()) {
                Err(Errno::NOENT) => return Ok(None),
                // Someone's lease is being recalled.
                Err(Errno::AGAIN) => PublishError::read(&path, Errno::AGAIN),
                Err(cause) => return Err(PublishError::read(&path, cause)),
                Ok(file) => match self.read_version(&file.into(), &path)? {
                    None => PublishError::Changing(path.clone()),
                    version => return Ok(version),
                },
            };
        }
        Err(problem)
    }

    /// Gives `None` if the file changed meanwhile.
    fn read_version(&mut self, file: &File, path: &Path) -> Result<Option<Version>> {
        let look = || Stamp::of(file, b"").map_err(|cause| PublishError::read(path, cause));
        let stamp = look()?;
        if !stamp.kind().is_file() {
            return Ok(None);
        }
        if !stamp.is_public() && !self.include_private {
            return Err(PublishError::Private { examples: vec![path.to_owned()], count: 1 });
        }
        let trust = stamp.trust(file.as_fd());
        let Some(content) = self.cut(file, stamp.size, path)? else { return Ok(None) };
        // Where the stamp need not show a change, a second reading does.
        if trust == Trust::Busy && self.cut(file, stamp.size, path)? != Some(content) {
            return Ok(None);
        }
        if look()? != stamp {
            return Ok(None);
        }
        self.store.progress.files_read.fetch_add(1, Relaxed);
        Ok(Some(Version { stamp, content, trust }))
    }

    /// Gives `None` if the file turns out not to have `size` bytes.
    fn cut(&mut self, file: &File, size: u64, path: &Path) -> Result<Option<Content>> {
        let mut window = Window { file, buffer: &mut self.buffer, start: 0, end: 0, offset: 0 };
        let (mut tower, mut ahead) = (Tower::default(), VecDeque::<Ticket<Content>>::new());
        loop {
            if self.stop.load(Relaxed) {
                return Err(PublishError::Stopped);
            }
            if !window.fill(size).map_err(|cause| PublishError::read(path, cause))? {
                return Ok(None);
            }
            let (chunk, is_last) = window.take_chunk(size);
            self.store.progress.bytes_read.fetch_add(chunk.len() as u64, Relaxed);
            if is_last {
                let last = self.store.put_chunk(chunk)?;
                ahead.into_iter().try_for_each(|part| tower.push(part.wait()?, &self.store))?;
                tower.push(last, &self.store)?;
                return tower.finish(&self.store);
            }
            if ahead.len() == CHUNKS_AHEAD
                && let Some(part) = ahead.pop_front()
            {
                tower.push(part.wait()?, &self.store)?;
            }
            ahead.push_back(self.chunks.submit(chunk.to_vec()));
        }
    }
}

/// The bytes that have been read and not yet cut.
struct Window<'a> {
    file: &'a File,
    buffer: &'a mut Vec<u8>,
    start: usize,
    end: usize,
    /// The place in the file that `end` stands for.
    offset: u64,
}

impl Window<'_> {
    /// Reads until the largest chunk fits, or to the end. False if that is not at `size`.
    fn fill(&mut self, size: u64) -> std::io::Result<bool> {
        if self.buffer.is_empty() {
            *self.buffer = vec![0; 3 * MAX_CHUNK];
        }
        // Even an empty file is asked for bytes: those in /proc only claim to be empty.
        while self.end - self.start < MAX_CHUNK && (self.offset < size || size == 0) {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
            let count = self.file.read_at(&mut self.buffer[self.end..], self.offset)?;
            self.end += count;
            self.offset += count as u64;
            if count == 0 || self.offset > size {
                return Ok(self.offset == size);
            }
        }
        Ok(true)
    }

    /// The next chunk, and whether it is the file's last.
    fn take_chunk(&mut self, size: u64) -> (&[u8], bool) {
        let bytes = &self.buffer[self.start..self.end];
        let (_, length) =
            FastCDC::new(bytes, MIN_CHUNK, AVERAGE_CHUNK, MAX_CHUNK).cut(0, bytes.len());
        self.start += length;
        (&bytes[..length], self.start == self.end && self.offset == size)
    }
}
