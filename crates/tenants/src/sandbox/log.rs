//! A tenant's log, which it keeps in its own state folder.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// Takes one entry with each write, and never holds more than twice [`Self::MAX_FILE_BYTES`].
pub struct Log {
    folder: PathBuf,
    file: File,
    length: u64,
}

impl Log {
    /// The file that is written to. When it is full, it replaces [`Self::OLDER`].
    pub const NEWER: &str = "log";
    pub const OLDER: &str = "log.1";
    pub const MAX_FILE_BYTES: u64 = 1 << 20;
    /// A longer entry is cut short.
    const MAX_ENTRY_BYTES: usize = 64 << 10;

    pub fn open(folder: &Path) -> io::Result<Self> {
        let path = folder.join(Self::NEWER);
        let file = File::options().create(true).append(true).mode(0o600).open(path)?;
        Ok(Self { folder: folder.into(), length: file.metadata()?.len(), file })
    }

    /// The thread may be in the middle of acting for a client, so another does this.
    fn rotate(&mut self) -> io::Result<()> {
        let rotate = || {
            sys::credentials::act_as_server()?;
            fs::rename(self.folder.join(Self::NEWER), self.folder.join(Self::OLDER)).ok();
            Self::open(&self.folder)
        };
        let fresh = std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, rotate)?;
            thread.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into()))
        });
        match fresh {
            Ok(fresh) if fresh.length == 0 => *self = fresh,
            // Out of threads or descriptors, which is when the newest entries matter most.
            _ => self.file.set_len(0).map(|()| self.length = 0)?,
        }
        Ok(())
    }
}

impl Write for Log {
    fn write(&mut self, entry: &[u8]) -> io::Result<usize> {
        let is_too_long = entry.len() > Self::MAX_ENTRY_BYTES;
        let cut = is_too_long.then(|| [&entry[..Self::MAX_ENTRY_BYTES], b"...\n"].concat());
        let kept = cut.as_deref().unwrap_or(entry);
        if self.length + kept.len() as u64 > Self::MAX_FILE_BYTES {
            self.rotate()?;
        }
        self.length += kept.len() as u64;
        self.file.write_all(kept).map(|()| entry.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_entries_are_kept_whole_within_the_bound() {
        let folder = tempfile::tempdir().unwrap();
        let entry = |number: usize| format!("{number:0999}\n");
        for numbers in [0..1500, 1500..3500] {
            let mut log = Log::open(folder.path()).unwrap();
            numbers.for_each(|number| log.write_all(entry(number).as_bytes()).unwrap());
        }
        let [older, newer] =
            [Log::OLDER, Log::NEWER].map(|it| fs::read_to_string(folder.path().join(it)).unwrap());
        assert!(older == (2096..3144).map(entry).collect::<String>());
        assert!(newer == (3144..3500).map(entry).collect::<String>());
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
    }

    #[test]
    fn a_huge_entry_is_cut_short() {
        for len in [Log::MAX_ENTRY_BYTES, Log::MAX_ENTRY_BYTES + 1, 3 << 20] {
            let folder = tempfile::tempdir().unwrap();
            Log::open(folder.path()).unwrap().write_all(&vec![b'x'; len]).unwrap();
            let text = fs::read_to_string(folder.path().join(Log::NEWER)).unwrap();
            let mark = if len > Log::MAX_ENTRY_BYTES { "...\n" } else { "" };
            assert!(text == "x".repeat(Log::MAX_ENTRY_BYTES) + mark, "{len}");
        }
    }
}
