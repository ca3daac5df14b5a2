//! Random changes that are sure to be allowed.

use std::ops::Range;

use fastrand::Rng;

use super::ledger::{BLOCKS, Body, Ledger, Place, TOP};

pub(super) const KINDS: [&str; 11] = [
    "create", "mkdir", "symlink", "link", "rename", "remove", "mode", "time", "size", "write",
    "commit",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Protocol {
    Nfs3,
    Nfs4,
    Smb,
}

#[derive(Debug)]
pub(super) struct Change {
    pub protocol: Protocol,
    pub place: Place,
    /// What is at that place, or is about to be.
    pub object: usize,
    pub act: Act,
}

#[derive(Debug)]
pub(super) enum Act {
    Create,
    Mkdir,
    Symlink(String),
    Link(Place),
    Rename(Place),
    Remove,
    SetMode(u32),
    SetTime(u32),
    /// In blocks.
    Resize(usize),
    Write(Range<usize>, u64, Stability),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stability {
    Unstable,
    /// `FILE_SYNC`, or write-through.
    Stable,
    /// Followed by COMMIT or FLUSH, which covers the file's earlier writes too.
    Committed,
}

impl Act {
    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Mkdir => "mkdir",
            Self::Symlink(_) => "symlink",
            Self::Link(_) => "link",
            Self::Rename(_) => "rename",
            Self::Remove => "remove",
            Self::SetMode(_) => "mode",
            Self::SetTime(_) => "time",
            Self::Resize(_) => "size",
            Self::Write(.., Stability::Committed) => "commit",
            Self::Write(..) => "write",
        }
    }
}

impl Change {
    pub(super) fn choose(ledger: &Ledger, random: &mut Rng) -> Self {
        loop {
            let protocol = [Protocol::Nfs3, Protocol::Nfs4, Protocol::Smb][random.usize(..3)];
            let change = match random.usize(..=ledger.taken().count().min(4)) {
                0 => Some(making(protocol, ledger, random)),
                _ => altering(protocol, ledger, random),
            };
            if let Some(change) = change.filter(|it| it.suits_its_protocol(ledger)) {
                return change;
            }
        }
    }

    /// SMB has neither modes nor symbolic links.
    fn suits_its_protocol(&self, ledger: &Ledger) -> bool {
        let is_link = |object: usize| matches!(ledger.objects[object].body, Body::Symlink(_));
        match &self.act {
            Act::SetTime(_) => self.protocol == Protocol::Nfs3,
            _ if self.protocol != Protocol::Smb => true,
            Act::Create | Act::Mkdir => true,
            Act::Symlink(_) | Act::SetMode(_) => false,
            Act::Rename(to) if ledger.at(to).is_some_and(is_link) => false,
            _ => !is_link(self.object),
        }
    }
}

/// Directories lie only at the top.
fn making(protocol: Protocol, ledger: &Ledger, random: &mut Rng) -> Change {
    let (place, act) = match random.u32(..5) {
        0 => (free_place(TOP, random), Act::Mkdir),
        // A short target is kept in the inode, and a long one in a block.
        1 => (any_free_place(ledger, random), Act::Symlink("t".repeat(random.usize(1..600)))),
        _ => (any_free_place(ledger, random), Act::Create),
    };
    Change { protocol, place, object: ledger.objects.len(), act }
}

fn altering(protocol: Protocol, ledger: &Ledger, random: &mut Rng) -> Option<Change> {
    let taken: Vec<_> = ledger.taken().collect();
    let (place, object) = *random.choice(&taken)?;
    let is_dir = |object: usize| matches!(ledger.objects[object].body, Body::Directory);
    let act = match (&ledger.objects[object].body, random.u32(..14)) {
        (Body::Directory, 0..4) => Act::Rename(free_place(TOP, random)),
        (Body::Directory, 4..7) if taken.iter().all(|(it, _)| it.dir != object) => Act::Remove,
        (Body::Directory, 7..10) => Act::SetMode(0o700 | random.u32(..0o100)),
        (Body::Directory, _) => return None,
        (_, 0) => Act::Link(any_free_place(ledger, random)),
        (_, 1) => Act::Rename(any_free_place(ledger, random)),
        (_, 2) => {
            let (to, replaced) = *random.choice(&taken)?;
            (replaced != object && !is_dir(replaced)).then(|| Act::Rename(to.clone()))?
        }
        (_, 3) => Act::Remove,
        (Body::Symlink(_), _) => Act::SetTime(random.u32(1..1 << 30)),
        (_, 4) => Act::SetMode(0o600 | random.u32(..0o100)),
        (_, 5) => Act::Resize(random.usize(..=BLOCKS)),
        _ => {
            let first = random.usize(..BLOCKS);
            let all = [Stability::Unstable, Stability::Stable, Stability::Committed];
            let blocks = first..BLOCKS.min(first + random.usize(1..=4));
            Act::Write(blocks, random.u64(1..), all[random.usize(..3)])
        }
    };
    Some(Change { protocol, place: place.clone(), object, act })
}

fn any_free_place(ledger: &Ledger, random: &mut Rng) -> Place {
    let named = ledger.taken().map(|(_, object)| object);
    let dirs = named.filter(|object| matches!(ledger.objects[*object].body, Body::Directory));
    let dirs: Vec<usize> = dirs.chain([TOP]).collect();
    free_place(dirs[random.usize(..dirs.len())], random)
}

/// `encrypt` keeps a long name in a file of its own.
fn free_place(dir: usize, random: &mut Rng) -> Place {
    let padding = if random.u32(..5) == 0 { 180 } else { 0 };
    Place { dir, name: format!("{:016x}{}", random.u64(..), "n".repeat(padding)) }
}
