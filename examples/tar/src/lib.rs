//! Browses a tar archive, without unpacking it:
//!
//! ```text
//! tabard mount 'plugin:/path/libtar_driver.so?/path/archive.tar' /mnt
//! ```
//!
//! The archive may be hostile, but must not be compressed, nor change while it is served.

use std::cell::Cell;
use std::error::Error as Cause;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};

use indexmap::IndexMap;
use plugin::{Attrs, Call, Data, Entries, Entry, Error, Host, Id, Kind, Node, Plugin, Result};
use tar::EntryType;

plugin::driver!(Tar::open);

/// A name takes some 500 bytes of memory, and one deep path can imply thousands. So an archive may
/// have this many, and a further one for every so many of its bytes.
const FREE_NAMES: u64 = 10_000;
const BYTES_PER_NAME: u64 = 256;
const MAX_NAMES: u64 = 2_000_000;
const MAX_HEADER_BYTES: usize = 1 << 20;

struct Tar {
    file: File,
    /// Tells this archive's ids from those of another that had its path.
    stamp: u64,
    /// A node's number is its place here. The root is first.
    members: Vec<Member>,
    name_count: u64,
}

#[derive(Default)]
struct Member {
    attrs: Attrs,
    /// Where a file's data starts in the archive.
    start: u64,
    target: Vec<u8>,
    parent: usize,
    /// A directory's, in the archive's order.
    entries: IndexMap<Vec<u8>, usize>,
}

impl Tar {
    fn open(path: &str, host: &Host) -> std::result::Result<Self, Box<dyn Cause>> {
        let file = File::open(path).map_err(|cause| format!("cannot open {path:?}: {cause}"))?;
        let (of_file, budget) = (file.metadata()?, Cell::new(MAX_HEADER_BYTES));
        let mut archive = tar::Archive::new(Rationed(file.try_clone()?, &budget));
        let changed = (of_file.mtime() << 30 | of_file.mtime_nsec()).cast_unsigned();
        let stamp = changed ^ of_file.len().reverse_bits();
        let mut tar = Self { file, stamp, members: vec![directory(0)], name_count: 0 };
        let most = MAX_NAMES.min(FREE_NAMES + of_file.len() / BYTES_PER_NAME);
        let mut skipped = 0;
        for entry in archive.entries_with_seek()? {
            let mut entry = entry.map_err(|cause| format!("not a whole tar archive: {cause}"))?;
            let end = entry.raw_file_position().saturating_add(entry.size());
            if end > of_file.len() && entry.header().entry_type() != EntryType::GNUSparse {
                return Err("the archive is cut short".into());
            }
            skipped += usize::from(tar.add(&mut entry).is_none());
            if tar.name_count.max(tar.members.len() as u64) > most {
                return Err(format!("the archive has more than {most} names").into());
            }
            budget.set(MAX_HEADER_BYTES);
        }
        if skipped > 0 {
            host.log(&format!("left out {skipped} sparse, special or misplaced members"));
        }
        Ok(tar)
    }

    /// As when unpacking, a later member replaces an earlier one of its name.
    fn add(&mut self, entry: &mut tar::Entry<impl Read>) -> Option<()> {
        let mut extensions = entry.pax_extensions().ok()?.into_iter().flatten().flatten();
        if extensions.any(|it| it.key_bytes().starts_with(b"GNU.sparse.")) {
            return None;
        }
        let (path, link) = (entry.path_bytes(), entry.link_name_bytes().unwrap_or_default());
        let (names, header) = (components(&path)?, entry.header());
        let (kind, size) = match header.entry_type() {
            EntryType::Regular | EntryType::Continuous => (Kind::FILE, entry.size()),
            EntryType::Directory => (Kind::DIRECTORY, 0),
            EntryType::Symlink if (1..4096).contains(&link.len()) && !link.contains(&0) => {
                (Kind::SYMLINK, link.len() as u64)
            }
            EntryType::Link => {
                let found = components(&link)?.iter().try_fold(0, |dir, it| self.child(dir, it));
                let number = found.filter(|it| self.members[*it].attrs.kind != Kind::DIRECTORY)?;
                return self.name(&names, number);
            }
            EntryType::XGlobalHeader => return Some(()),
            _ => return None,
        };
        let id = |id: io::Result<u64>| u32::try_from(id.ok()?).ok().filter(|id| *id != u32::MAX);
        let (uid, gid) = (id(header.uid()).unwrap_or(65534), id(header.gid()).unwrap_or(65534));
        // A stranger's archive must not hand out privileges.
        let mode = header.mode().ok()? & 0o1777;
        let mtime = plugin::Time { secs: header.mtime().ok()?.try_into().ok()?, nanos: 0 };
        let attrs = Attrs { kind, mode, uid, gid, size, used: size, mtime, ..Attrs::default() };
        let attrs = Attrs { atime: mtime, ctime: mtime, ..attrs };
        if kind == Kind::DIRECTORY {
            let number = self.make_dirs(&names)?;
            self.members[number].attrs = Attrs { links: 1, ..attrs };
            return Some(());
        }
        let (start, target) = (entry.raw_file_position(), link[..link.len().min(4095)].into());
        self.members.push(Member { attrs, start, target, ..Member::default() });
        self.name(&names, self.members.len() - 1)
    }

    /// Follows no link.
    fn make_dirs(&mut self, names: &[&[u8]]) -> Option<usize> {
        names.iter().try_fold(0, |dir, name| {
            let number = self.child(dir, name).unwrap_or_else(|| {
                self.members.push(directory(dir));
                self.append(dir, name, self.members.len() - 1)
            });
            (self.members[number].attrs.kind == Kind::DIRECTORY).then_some(number)
        })
    }

    fn name(&mut self, path: &[&[u8]], number: usize) -> Option<()> {
        let (name, dirs) = path.split_last()?;
        let dir = self.make_dirs(dirs)?;
        if let Some(old) = self.child(dir, name) {
            let old = &mut self.members[old].attrs;
            old.links -= (old.kind != Kind::DIRECTORY).then_some(1)?;
        }
        self.members[number].attrs.links += 1;
        self.append(dir, name, number);
        Some(())
    }

    fn append(&mut self, dir: usize, name: &[u8], number: usize) -> usize {
        self.members[dir].entries.insert(name.into(), number);
        self.name_count += 1;
        number
    }

    fn child(&self, dir: usize, name: &[u8]) -> Option<usize> {
        self.members[dir].entries.get(name).copied()
    }

    fn node(&self, number: usize) -> Node {
        let attrs = Attrs { file_id: number as u64 + 1, ..self.members[number].attrs };
        Node { id: Id::from_pair(number as u64, self.stamp), attrs }
    }

    fn number(&self, id: &Id) -> Result<usize> {
        let number = usize::try_from(id.number(self.stamp)?).ok();
        number.filter(|number| *number < self.members.len()).ok_or(Error::STALE)
    }
}

impl Plugin for Tar {
    fn root(&self, _: &Call) -> Result<Node> {
        Ok(self.node(0))
    }

    fn resolve(&self, _: &Call, id: &Id) -> Result<Node> {
        Ok(self.node(self.number(id)?))
    }

    fn lookup(&self, _: &Call, dir: &Node, name: &[u8]) -> Result<Node> {
        Ok(self.node(self.child(self.number(&dir.id)?, name).ok_or(Error::NOT_FOUND)?))
    }

    fn parent(&self, _: &Call, dir: &Node) -> Result<Node> {
        Ok(self.node(self.members[self.number(&dir.id)?].parent))
    }

    fn list(&self, _: &Call, dir: &Node, after: u64, out: &Entries) -> Result<()> {
        let entries = &self.members[self.number(&dir.id)?].entries;
        let rest = usize::try_from(after).ok().and_then(|after| entries.get_range(after..));
        for ((name, number), cookie) in rest.ok_or(Error::BAD_COOKIE)?.iter().zip(after + 1..) {
            if !out.put(&Entry { name: name[..].into(), cookie, node: self.node(*number) }) {
                break;
            }
        }
        Ok(())
    }

    fn read_link(&self, _: &Call, link: &Node, out: &Data) -> Result<()> {
        out.put(&self.members[self.number(&link.id)?].target);
        Ok(())
    }

    fn read(&self, _: &Call, file: &Node, offset: u64, count: usize, out: &Data) -> Result<()> {
        let mut data = vec![0; count];
        self.file.read_exact_at(&mut data, self.members[self.number(&file.id)?].start + offset)?;
        out.put(&data);
        Ok(())
    }
}

/// One that the archive only implies.
fn directory(parent: usize) -> Member {
    let attrs = Attrs { kind: Kind::DIRECTORY, mode: 0o755, links: 1, ..Attrs::default() };
    Member { attrs, parent, ..Member::default() }
}

/// `None` for a path that leads upward, or that no file can have.
fn components(path: &[u8]) -> Option<Vec<&[u8]>> {
    let names = path.split(|byte| *byte == b'/').filter(|name| !matches!(*name, b"" | b"."));
    let is_possible = |name: &[u8]| name != b".." && name.len() <= 255 && !name.contains(&0);
    names.map(|name| (is_possible(name) && path.len() < 4096).then_some(name)).collect()
}

/// Limits the reading, since the `tar` crate holds a member's headers in memory, however long.
struct Rationed<'a>(File, &'a Cell<usize>);

impl Read for Rationed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.1.get().checked_sub(buffer.len());
        self.1.set(left.ok_or_else(|| io::Error::other("a member's headers are too long"))?);
        self.0.read(buffer)
    }
}

impl Seek for Rationed<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}
