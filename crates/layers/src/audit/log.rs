//! The file that records go to.

use std::fs::{File, OpenOptions};
use std::io::{self, Seek, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use rustix::fs::OFlags;

use super::line::Line;
use super::trail::Trail;

/// Shared by all the entries that name one file, and kept over reloads.
pub struct AuditLog {
    path: PathBuf,
    output: Mutex<Output>,
    calls: AtomicU64,
    pub(super) trail: Trail,
}

struct Output {
    file: Arc<File>,
    /// It ends with part of a line.
    is_torn: bool,
    /// Records that could not be written since the last that was.
    lost: u64,
}

impl AuditLog {
    pub fn open(path: &Path) -> io::Result<Self> {
        let output = Mutex::new(Output::open(path)?);
        Ok(Self { path: path.into(), output, calls: AtomicU64::new(0), trail: Trail::default() })
    }

    /// Opens whatever has the path now. If that fails, records still go to the old file.
    pub fn reopen(&self) -> io::Result<()> {
        let mut output = self.output.lock();
        let new = Output { lost: output.lost, ..Output::open(&self.path)? };
        let old = std::mem::replace(&mut *output, new);
        drop(output);
        sync(&old.file)
    }

    pub(super) fn next_call(&self) -> u64 {
        self.calls.fetch_add(1, Relaxed) + 1
    }

    pub(super) fn append(&self, line: &Line) -> io::Result<()> {
        let mut text = line.text(0)?;
        let mut output = self.output.lock();
        if output.lost > 0 {
            text = line.text(output.lost)?;
        }
        let written = output.write(&text);
        match (&written, output.lost) {
            (Err(error), 0) => tracing::error!(
                "cannot write to the audit log {:?}: {error}; changes are refused until it works",
                self.path
            ),
            (Ok(()), 1..) => tracing::info!("the audit log {:?} works again", self.path),
            _ => {}
        }
        output.lost = if written.is_ok() { 0 } else { output.lost + 1 };
        written
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        let file = Arc::clone(&self.output.lock().file);
        sync(&file).inspect_err(|error| {
            tracing::error!("cannot sync the audit log {:?}: {error}", self.path);
        })
    }
}

impl Output {
    /// A pipe that nobody empties must refuse changes, not hold the server up.
    fn open(path: &Path) -> io::Result<Self> {
        sys::credentials::act_as_server()?;
        let flags = (OFlags::NONBLOCK | OFlags::NOCTTY).bits().cast_signed();
        let file = OpenOptions::new()
            .append(true)
            .create(true)
            .mode(0o600)
            .custom_flags(flags)
            .open(path)?;
        let (metadata, mut last) = (file.metadata()?, [b'\n']);
        if metadata.is_file() && metadata.len() > 0 {
            File::open(path).and_then(|file| file.read_at(&mut last, metadata.len() - 1)).ok();
        }
        Ok(Self { file: Arc::new(file), is_torn: last != [b'\n'], lost: 0 })
    }

    fn write(&mut self, line: &str) -> io::Result<()> {
        let mut file = &*self.file;
        if self.is_torn {
            file.write_all(b"\n")?;
            self.is_torn = false;
        }
        let count = file.write(line.as_bytes())?;
        if count == line.len() {
            return Ok(());
        }
        self.is_torn = !self.take_back(count as u64).unwrap_or(false);
        Err(io::ErrorKind::StorageFull.into())
    }

    /// Cuts off the part of a line that did fit, unless another process has written since.
    fn take_back(&self, count: u64) -> io::Result<bool> {
        let end = (&*self.file).stream_position()?;
        let is_last = end >= count && self.file.metadata()?.len() == end;
        Ok(is_last && self.file.set_len(end - count).is_ok())
    }
}

/// Pipes and terminals have nothing to sync.
fn sync(file: &File) -> io::Result<()> {
    match file.sync_data() {
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
        synced => synced,
    }
}
