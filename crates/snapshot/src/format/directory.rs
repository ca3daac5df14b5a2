//! Directories: trees of pages, sorted by the bytes of the names.

use vfs::{Name, Time};

use super::wire::{Input, put_text, put_time};
use super::{Content, Kind, MAX_LEVEL, Malformed, Object, ObjectId, require};

const FILE: u8 = 0;
const EXECUTABLE: u8 = 1;
const SYMLINK: u8 = 2;
const DIRECTORY: u8 = 3;
const OPAQUE: u8 = 4;

/// Refers to a directory's entries, or to a run of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Directory {
    pub id: ObjectId,
    /// At 0 the page is a leaf. Above, it has branches to pages of the next lower level.
    pub level: u8,
    /// How many names it has, not counting those in subdirectories.
    pub entries: u64,
    pub totals: Totals,
}

impl Directory {
    pub fn object(&self) -> Object {
        Object::new(Kind::Page, self.id)
    }

    pub(super) fn check(self) -> Result<Self, Malformed> {
        require(self.level <= MAX_LEVEL, "a directory has too many levels of pages")?;
        require(self.entries <= self.totals.entries, "a directory has more names than its total")?;
        self.totals.check()?;
        Ok(self)
    }

    fn read(input: &mut Input) -> Result<Self, Malformed> {
        let (id, level, entries) = (ObjectId(input.array()?), input.u8()?, input.u64()?);
        let totals = Totals { entries: input.u64()?, bytes: input.u64()?, depth: input.u16()? };
        Self { id, level, entries, totals }.check()
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.extend(self.id.0);
        out.push(self.level);
        for number in [self.entries, self.totals.entries, self.totals.bytes] {
            out.extend(number.to_be_bytes());
        }
        out.extend(self.totals.depth.to_be_bytes());
    }
}

/// What a full copy of a directory would hold. Each page must bear out the totals that lead to it,
/// so the top's are a bound on any walk, however often pages are shared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Totals {
    /// Files, links and directories, at every depth.
    pub entries: u64,
    /// The sum of the files' sizes.
    pub bytes: u64,
    /// How deep directories nest in it: 0 if it has none.
    pub depth: u16,
}

impl Totals {
    pub const MAX_ENTRIES: u64 = 1 << 32;
    pub const MAX_DEPTH: u16 = 256;

    pub(crate) fn check(self) -> Result<(), Malformed> {
        require(self.entries <= Self::MAX_ENTRIES, "the tree has more than 2^32 entries")?;
        require(self.bytes <= Content::MAX_SIZE, "the tree has 2^63 bytes or more")?;
        require(self.depth <= Self::MAX_DEPTH, "directories nest more than 256 deep")
    }

    /// A sum that overflows is above every limit.
    fn plus(self, other: Self) -> Self {
        Self {
            entries: self.entries.saturating_add(other.entries),
            bytes: self.bytes.saturating_add(other.bytes),
            depth: self.depth.max(other.depth),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Entry {
    /// Once decoded, a valid [`Name`]. Only the top's is empty.
    pub name: Box<[u8]>,
    pub modified: Time,
    pub node: Node,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    File { content: Content, executable: bool },
    Symlink { target: Box<[u8]> },
    Directory { directory: Directory, opaque: bool },
}

impl Entry {
    /// The longest target of a symbolic link, as on Linux.
    pub const MAX_TARGET: usize = 4095;

    fn totals(&self) -> Totals {
        let alone = Totals { entries: 1, bytes: 0, depth: 0 };
        match &self.node {
            Node::File { content, .. } => Totals { bytes: content.size, ..alone },
            Node::Symlink { .. } => alone,
            Node::Directory { directory: Directory { totals, .. }, .. } => {
                alone.plus(Totals { depth: totals.depth.saturating_add(1), ..*totals })
            }
        }
    }

    fn read(input: &mut Input) -> Result<Self, Malformed> {
        let (name, modified) = (read_name(input)?, input.time()?);
        let node = match input.u8()? {
            kind @ (FILE | EXECUTABLE) => {
                Node::File { content: Content::read(input)?, executable: kind == EXECUTABLE }
            }
            SYMLINK => {
                let target = input.text()?;
                require(
                    (1..=Self::MAX_TARGET).contains(&target.len()) && !target.contains(&0),
                    "a link's target is empty, too long, or has a NUL",
                )?;
                Node::Symlink { target: target.into() }
            }
            kind @ (DIRECTORY | OPAQUE) => {
                Node::Directory { directory: Directory::read(input)?, opaque: kind == OPAQUE }
            }
            _ => return Err(Malformed::new("an entry is of an unknown type")),
        };
        Ok(Self { name, modified, node })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put_text(out, &self.name);
        put_time(out, self.modified);
        match &self.node {
            Node::File { content, executable } => {
                out.push(if *executable { EXECUTABLE } else { FILE });
                content.write(out);
            }
            Node::Symlink { target } => {
                out.push(SYMLINK);
                put_text(out, target);
            }
            Node::Directory { directory, opaque } => {
                out.push(if *opaque { OPAQUE } else { DIRECTORY });
                directory.write(out);
            }
        }
    }
}

fn read_name(input: &mut Input) -> Result<Box<[u8]>, Malformed> {
    let name = Name::new(input.text()?).map_err(|_| {
        Malformed::new("a name is empty, too long, \".\" or \"..\", or has a slash or a NUL")
    })?;
    Ok(name.as_bytes().into())
}

/// The top directory of one snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tree {
    pub directory: Directory,
    pub modified: Time,
    pub opaque: bool,
}

impl Tree {
    /// As an entry with an empty name.
    pub fn entry(&self) -> Entry {
        let node = Node::Directory { directory: self.directory, opaque: self.opaque };
        Entry { name: Box::default(), modified: self.modified, node }
    }

    pub(super) fn read(input: &mut Input) -> Result<Self, Malformed> {
        let (modified, kind) = (input.time()?, input.u8()?);
        require(matches!(kind, DIRECTORY | OPAQUE), "the top is not a directory")?;
        Ok(Self { directory: Directory::read(input)?, modified, opaque: kind == OPAQUE })
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        put_time(out, self.modified);
        out.push(if self.opaque { OPAQUE } else { DIRECTORY });
        self.directory.write(out);
    }
}

/// Leads to the names from `first` up to the next branch's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Branch {
    pub first: Box<[u8]>,
    pub page: Directory,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Page {
    /// Empty only as the whole of an empty directory.
    Leaf(Vec<Entry>),
    /// Never empty.
    Branches(Vec<Branch>),
}

impl Page {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        match self {
            Self::Leaf(entries) => entries.iter().for_each(|entry| entry.write(&mut out)),
            Self::Branches(branches) => branches.iter().for_each(|branch| {
                put_text(&mut out, &branch.first);
                branch.page.write(&mut out);
            }),
        }
        out
    }

    /// The result is good only for this very `reference`: another may claim otherwise of its id.
    /// A page that was reached through a branch must also pass [`Self::check_range`].
    pub fn decode(plain: &[u8], reference: &Directory) -> Result<Self, Malformed> {
        let (page, sorted);
        if reference.level == 0 {
            let entries = Input::all(plain, Entry::read)?;
            sorted = entries.is_sorted_by(|a, b| a.name < b.name);
            page = Self::Leaf(entries);
        } else {
            let branches = Input::all(plain, |input| {
                let branch = Branch { first: read_name(input)?, page: Directory::read(input)? };
                require(branch.page.level + 1 == reference.level, "a page is at the wrong level")?;
                require(branch.page.entries > 0, "a branch leads to no names")?;
                Ok(branch)
            })?;
            sorted = branches.is_sorted_by(|a, b| a.first < b.first);
            page = Self::Branches(branches);
        }
        require(sorted, "names are repeated or out of order")?;
        require(page.reference(reference.id) == *reference, "a page belies its counts")?;
        Ok(page)
    }

    /// Checks the page against the branch that led to it, which begins at `first`. `before` is
    /// where the next branch begins: the next in the parent, else the parent's own `before`.
    pub fn check_range(&self, first: &[u8], before: Option<&[u8]>) -> Result<(), Malformed> {
        let fits = self.names().is_some_and(|(lowest, highest)| {
            lowest == first && before.is_none_or(|before| highest < before)
        });
        require(fits, "a page has names outside its range")
    }

    /// The true reference to this page, if it is stored as `id`.
    pub fn reference(&self, id: ObjectId) -> Directory {
        let mut sum = Directory { id, level: 0, entries: 0, totals: Totals::default() };
        match self {
            Self::Leaf(entries) => {
                sum.entries = entries.len() as u64;
                sum.totals = entries.iter().map(Entry::totals).fold(sum.totals, Totals::plus);
            }
            Self::Branches(branches) => {
                for Branch { page, .. } in branches {
                    sum.level = page.level.saturating_add(1);
                    sum.entries = sum.entries.saturating_add(page.entries);
                    sum.totals = sum.totals.plus(page.totals);
                }
            }
        }
        sum
    }

    /// The first and the last name on the page itself.
    pub(crate) fn names(&self) -> Option<(&[u8], &[u8])> {
        match self {
            Self::Leaf(entries) => Some((&entries.first()?.name, &entries.last()?.name)),
            Self::Branches(branches) => Some((&branches.first()?.first, &branches.last()?.first)),
        }
    }
}
