//! What each NLM host held when it was last answered.
//!
//! They change with every lock, so they are written without waiting for the disk. They are
//! therefore believed only if the kernel that took the writes is still running, or if the server
//! stopped cleanly. On a cluster's file system neither would hold at a takeover, so there each write
//! is synced.
//!
//! The file is made of 64-byte slots, so that no write spans two pages. The first has the format's
//! version and the kernel's boot id, "stopped" or "synced". Each other is empty, or has the hash of
//! a host's name, its summary, and a checksum.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;

use foldhash::HashMap;

use super::Recovery;
use super::folder::{Folder, SUMMARIES};

const SLOT_LEN: usize = 64;
const MAX_FILE_LEN: usize = (1 + Recovery::MAX_RECORDS) * SLOT_LEN;
const STOPPED: &str = "stopped";
const SYNCED: &str = "synced";
const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";

type Key = [u8; 32];
type Slot = [u8; SLOT_LEN];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Summary {
    /// The state number of the host's status monitor, or zero.
    pub state: u32,
    /// See [`crate::Tally`].
    pub digest: u64,
}

pub(super) struct Summaries {
    file: File,
    phase: Phase,
    syncs: bool,
    /// With the offset of each one's slot.
    kept: HashMap<Key, (u64, Summary)>,
    free: Vec<u64>,
}

#[derive(PartialEq, Eq)]
enum Phase {
    Writing,
    /// A write has failed, and the file has been emptied.
    Abandoned,
    Sealed,
}

impl Summaries {
    /// Starts a new file with what can be believed of the hosts in `names`.
    pub(super) fn open<'a>(
        folder: &mut Folder,
        names: impl Iterator<Item = &'a [u8]>,
    ) -> io::Result<Self> {
        let syncs = folder.is_remote()?;
        let boot_id = if syncs { Some(SYNCED.into()) } else { fs::read_to_string(BOOT_ID).ok() };
        let old = folder.read(SUMMARIES, MAX_FILE_LEN).unwrap_or_default();
        let believed = believable(&old, boot_id.as_deref());
        let mut contents = heading(boot_id.as_deref().unwrap_or_default()).to_vec();
        let mut kept = HashMap::default();
        for key in names.map(key) {
            if let Some(&Some(summary)) = believed.get(&key) {
                kept.insert(key, (contents.len() as u64, summary));
                contents.extend(encode(&key, summary));
            }
        }
        let file = folder.write(SUMMARIES, &contents)?;
        Ok(Self { file, phase: Phase::Writing, syncs, kept, free: Vec::new() })
    }

    pub(super) fn get(&self, name: &[u8]) -> Option<Summary> {
        self.kept.get(&key(name)).map(|(_, summary)| *summary)
    }

    /// Fails only if an older summary may still be believed.
    pub(super) fn set(&mut self, name: &[u8], summary: Summary) -> io::Result<()> {
        let (key, end) = (key(name), ((1 + self.kept.len()) * SLOT_LEN) as u64);
        let known = self.kept.get(&key).copied();
        if known.is_some_and(|(_, old)| old == summary) {
            return Ok(());
        }
        let offset = known.map(|(offset, _)| offset).or_else(|| self.free.pop()).unwrap_or(end);
        let written = self.write(offset, &encode(&key, summary));
        match (&written, known) {
            (Ok(()), _) => drop(self.kept.insert(key, (offset, summary))),
            (Err(_), None) if offset != end => self.free.push(offset),
            (Err(_), _) => {}
        }
        written
    }

    pub(super) fn remove(&mut self, name: &[u8]) {
        if let Some((offset, _)) = self.kept.remove(&key(name)) {
            // If it stays, it has no record, or clashes with the host's next summary.
            self.write(offset, &[0; SLOT_LEN]).ok();
            self.free.push(offset);
        }
    }

    pub(super) fn seal(&mut self) -> io::Result<()> {
        if self.phase != Phase::Writing {
            return Ok(());
        }
        self.phase = Phase::Sealed;
        self.file.sync_all()?;
        self.file.write_all_at(&heading(STOPPED), 0)?;
        self.file.sync_all()
    }

    fn write(&mut self, offset: u64, slot: &Slot) -> io::Result<()> {
        let settle = |()| if self.syncs { self.file.sync_all() } else { Ok(()) };
        match self.phase {
            Phase::Writing => self.file.write_all_at(slot, offset).and_then(settle).or_else(|error| {
                tracing::warn!(%error, "cannot write to the state folder; the next grace will be long");
                self.file.set_len(0).and_then(settle).map(|()| self.phase = Phase::Abandoned)
            }),
            Phase::Abandoned => Ok(()),
            Phase::Sealed => Err(io::Error::other("the server is stopping")),
        }
    }
}

/// A host with two slots has `None`.
fn believable(contents: &[u8], boot_id: Option<&str>) -> HashMap<Key, Option<Summary>> {
    let mut slots = contents.as_chunks::<SLOT_LEN>().0.iter();
    let mut found = HashMap::default();
    let first = slots.next();
    if boot_id.into_iter().chain([STOPPED, SYNCED]).any(|mark| first == Some(&heading(mark))) {
        for (key, summary) in slots.filter_map(decode) {
            found.entry(key).and_modify(|known| *known = None).or_insert(Some(summary));
        }
    }
    found
}

fn key(name: &[u8]) -> Key {
    blake3::hash(name).into()
}

fn heading(mark: &str) -> Slot {
    fill(format!("tabard summaries 1 {}\n", mark.trim()).as_bytes())
}

fn encode(key: &Key, Summary { state, digest }: Summary) -> Slot {
    let body = [&key[..], &state.to_be_bytes(), &digest.to_be_bytes()].concat();
    fill(&[&body[..], blake3::hash(&body).as_bytes()].concat())
}

fn decode(slot: &Slot) -> Option<(Key, Summary)> {
    let (key, rest) = slot.split_first_chunk()?;
    let (state, rest) = rest.split_first_chunk()?;
    let (state, digest) = (u32::from_be_bytes(*state), u64::from_be_bytes(*rest.first_chunk()?));
    let summary = Summary { state, digest };
    (encode(key, summary) == *slot).then_some((*key, summary))
}

/// Cuts or pads.
fn fill(bytes: &[u8]) -> Slot {
    std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0))
}
