//! A file as Windows describes it.

use std::sync::LazyLock;

use parking_lot::Mutex;
use vfs::{Attrs, NodeId, Recent, Time};

use super::{Attributes, File, Record, ea, record};
use crate::status::Result;
use crate::wire::{FileTime, Writer};

/// The unit in which space is reported.
pub(crate) const CLUSTER: u64 = 4096;

const REMEMBERED: usize = 32_768;

/// Changing an extended attribute moves the change time, so what is found here is current.
static LISTED: LazyLock<Mutex<Recent<Version, Extras>>> =
    LazyLock::new(|| Mutex::new(Recent::new(REMEMBERED)));

/// A user who could read them, a file system, a file in it, and its change time.
type Version = (u32, u64, u64, Time);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Facts {
    pub created: FileTime,
    pub accessed: FileTime,
    pub written: FileTime,
    pub changed: FileTime,
    pub allocation: u64,
    pub size: u64,
    pub attributes: Attributes,
    pub ea_size: u32,
    pub file_id: u64,
}

/// The part of the facts that takes further calls to learn.
#[derive(Clone, Copy)]
pub(crate) struct Extras {
    record: Record,
    ea_size: u32,
}

impl Facts {
    /// Extended attributes that the caller may not read count as absent.
    pub(crate) fn of(file: File) -> Self {
        let attrs = &file.node.attrs;
        Self::new(attrs, Extras::load(file).unwrap_or_else(|_| Extras::none(attrs)))
    }

    pub(crate) fn new(attrs: &Attrs, Extras { record, ea_size }: Extras) -> Self {
        let mut attributes = record.attributes;
        attributes.set(Attributes::DIRECTORY, attrs.is_dir());
        attributes.set(Attributes::NORMAL, attributes.is_empty());
        let born = attrs.birth.unwrap_or(attrs.mtime.min(attrs.ctime));
        // An empty file's blocks can only hold its extended attributes.
        let (size, used) =
            if attrs.is_dir() || attrs.size == 0 { (0, 0) } else { (attrs.size, attrs.used) };
        Self {
            created: record.created.unwrap_or(born.into()),
            accessed: attrs.atime.into(),
            written: attrs.mtime.into(),
            changed: record.changed.and_then(|c| c.shown(attrs)).unwrap_or(attrs.ctime.into()),
            allocation: used,
            size,
            attributes,
            ea_size,
            file_id: attrs.file_id,
        }
    }

    /// For an entry of which the caller may know no more.
    pub(crate) fn withheld(is_dir: bool, file_id: u64) -> Self {
        let (unknown, size) = (FileTime::default(), 0);
        let attributes = if is_dir { Attributes::DIRECTORY } else { Attributes::NORMAL };
        let (created, accessed, written, changed) = (unknown, unknown, unknown, unknown);
        Self {
            created,
            accessed,
            written,
            changed,
            allocation: size,
            size,
            attributes,
            ea_size: 0,
            file_id,
        }
    }

    /// The same for a named stream of the file.
    pub(crate) fn of_stream(mut self, size: u64) -> Self {
        self.attributes.remove(Attributes::DIRECTORY);
        self.attributes.set(Attributes::NORMAL, (self.attributes - Attributes::NORMAL).is_empty());
        Self { size, allocation: size, ..self }
    }

    pub(crate) fn put_times(&self, out: &mut Writer) {
        out.time(self.created).time(self.accessed).time(self.written).time(self.changed);
    }

    /// The times, sizes and attributes, as CREATE and CLOSE report them.
    pub(crate) fn put(&self, out: &mut Writer) {
        self.put_times(out);
        out.u64(self.allocation).u64(self.size).u32(self.attributes.bits());
    }
}

impl Extras {
    pub(crate) fn none(attrs: &Attrs) -> Self {
        Self { record: Record::usual(attrs), ea_size: 0 }
    }

    /// For an entry of `dir`. Listing a directory again asks the storage only about what changed.
    pub(crate) fn of_entry(dir: File, id: &NodeId, attrs: &Attrs) -> Self {
        let version = (dir.cx.caller.uid, attrs.fs_id, attrs.file_id, attrs.ctime);
        if let Some(known) = LISTED.lock().peek(&version) {
            return *known;
        }
        // A change within the same tick of the storage's clock would leave the time as it is.
        let is_settled = attrs.ctime.secs.saturating_add(1) < Time::now().secs;
        let node = dir.fs.resolve(dir.cx, id).ok();
        let loaded = node.and_then(|node| Self::load(File { node: &node, ..dir }).ok());
        if let Some(extras) = loaded.filter(|_| is_settled) {
            LISTED.lock().insert(version, extras);
        }
        loaded.unwrap_or_else(|| Self::none(attrs))
    }

    /// Takes one call for a file that has none.
    fn load(file: File) -> Result<Self> {
        let names = file.xattr_names()?;
        let record = if names.iter().any(|name| name == record::XATTR) {
            Record::load(file)?
        } else {
            Record::usual(&file.node.attrs)
        };
        Ok(Self { record, ea_size: ea::size(file, &names)? })
    }
}
