//! The records on disk.
//!
//! `boot` holds the number of the last start, and `summaries` has a module of its own. Every other
//! file is one client's record, named by the hash of its contents, so that damage shows: a line
//! with the format's version and the protocol, and then the client's name.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{FsWord, NFS_SUPER_MAGIC, statfs};
use sys::credentials::act_as_server;

use super::{Protocol, Recovery};

const BOOT: &str = "boot";
pub(super) const SUMMARIES: &str = "summaries";
/// Where a file is written before it gets its name.
const DRAFT: &str = "draft";
const MAX_RECORD_LEN: usize = Recovery::MAX_NAME_LEN + 64;

pub(super) struct Folder(PathBuf);

impl Folder {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        act_as_server()?;
        if !path.is_dir() {
            DirBuilder::new().mode(0o700).create(path)?;
            File::open(path.join(".."))?.sync_all()?;
        }
        let folder = Self(path.to_owned());
        folder.refuse_newer().map(|()| folder)
    }

    /// What a later release wrote must not be cleared away as damage.
    fn refuse_newer(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.0)? {
            let entry = entry?;
            if !entry.file_type()?.is_file() {
                continue;
            }
            let name = entry.file_name();
            let contents = self.read(&name, MAX_RECORD_LEN).unwrap_or_default();
            let is_genuine = name == SUMMARIES || name == *file_name(&contents);
            if let Some(format @ 2..) = format_of(&contents).filter(|_| is_genuine) {
                let why = format!("{name:?} has format {format}, and this version reads only 1");
                return Err(io::Error::new(io::ErrorKind::InvalidData, why));
            }
        }
        Ok(())
    }

    /// Whether writes can be lost while this kernel runs on, and the next start be on another.
    pub(super) fn is_remote(&self) -> io::Result<bool> {
        const FUSE: FsWord = 0x6573_5546;
        const CEPH: FsWord = 0x00c3_6400;
        Ok(matches!(statfs(&self.0)?.f_type, FUSE | CEPH | NFS_SUPER_MAGIC))
    }

    /// With no earlier number to go by, the clock gives one that clients have not seen.
    pub(super) fn count_boot(&mut self) -> io::Result<u32> {
        let text =
            self.read(BOOT, MAX_RECORD_LEN).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        let boot = (text.and_then(|text| text.strip_suffix('\n')?.parse::<u32>().ok()))
            .map(|last| last.wrapping_add(1))
            .unwrap_or_else(|| u32::try_from(vfs::Time::now().secs).unwrap_or(1));
        self.write(BOOT, format!("{boot}\n").as_bytes())?;
        Ok(boot)
    }

    /// Offers each record to `accept`. One that is damaged or declined is deleted: its client loses
    /// its locks now, and must not be able to reclaim them after a later restart.
    pub(super) fn load(
        &mut self,
        mut accept: impl FnMut(Protocol, &[u8]) -> bool,
    ) -> io::Result<()> {
        for entry in fs::read_dir(&self.0)? {
            let entry = entry?;
            let path = entry.path();
            let name = entry.file_name();
            if name == BOOT || name == SUMMARIES || !entry.file_type()?.is_file() {
                continue;
            }
            let contents = self.read(&name, MAX_RECORD_LEN).unwrap_or_default();
            let record = decode(&contents).filter(|_| name == *file_name(&contents));
            if !record.is_some_and(|(protocol, name)| accept(protocol, name)) {
                tracing::warn!(
                    ?path,
                    "skipping an unusable record; its client cannot reclaim locks"
                );
                fs::remove_file(&path)?;
            }
        }
        self.sync()
    }

    pub(super) fn add(&mut self, protocol: Protocol, name: &[u8]) -> io::Result<()> {
        let contents = encode(protocol, name);
        self.write(&file_name(&contents), &contents).map(drop)
    }

    pub(super) fn remove<'a>(
        &mut self,
        records: impl IntoIterator<Item = (Protocol, &'a [u8])>,
    ) -> io::Result<()> {
        act_as_server()?;
        for (protocol, name) in records {
            match fs::remove_file(self.0.join(file_name(&encode(protocol, name)))) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        self.sync()
    }

    pub(super) fn read(&self, name: impl AsRef<Path>, max_len: usize) -> io::Result<Vec<u8>> {
        let mut contents = Vec::new();
        File::open(self.0.join(name))?.take(max_len as u64).read_to_end(&mut contents)?;
        Ok(contents)
    }

    /// After a crash the file is either whole or as it was.
    pub(super) fn write(&mut self, name: &str, contents: &[u8]) -> io::Result<File> {
        act_as_server()?;
        let draft = self.0.join(DRAFT);
        fs::remove_file(&draft).ok();
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
        file.write_all(contents)?;
        file.sync_all()?;
        fs::rename(&draft, self.0.join(name))?;
        self.sync().and(Ok(file))
    }

    fn sync(&self) -> io::Result<()> {
        File::open(&self.0)?.sync_all()
    }
}

fn heading(protocol: Protocol) -> &'static [u8] {
    match protocol {
        Protocol::Nfs4 => b"tabard client 1 nfs4\n",
        Protocol::Nlm => b"tabard client 1 nlm\n",
    }
}

/// From a first line such as `tabard client 1 nlm`.
fn format_of(contents: &[u8]) -> Option<u32> {
    let word = contents.strip_prefix(b"tabard ")?.split(u8::is_ascii_whitespace).nth(1)?;
    str::from_utf8(word).ok()?.parse().ok()
}

fn encode(protocol: Protocol, name: &[u8]) -> Vec<u8> {
    [heading(protocol), name].concat()
}

fn decode(contents: &[u8]) -> Option<(Protocol, &[u8])> {
    let mut protocols = Protocol::ALL.into_iter();
    protocols.find_map(|protocol| Some((protocol, contents.strip_prefix(heading(protocol))?)))
}

fn file_name(contents: &[u8]) -> String {
    blake3::hash(contents).to_hex().to_string()
}
