//! The answers that are kept, and how changes void them.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use quick_cache::Weighter;
use quick_cache::sync::Cache;
use vfs::{Attrs, Cookie, Detail, FileKey, NodeId, Position, Rights};

const SLOTS: usize = 1 << 14;
/// What a kept answer costs beyond its key and itself.
const OVERHEAD: usize = 64;

/// One for the whole server, so that a change through any export is seen through all.
pub struct Answers {
    kept: Cache<Key, Kept, BySize>,
    clock: AtomicU64,
    /// When a file that hashes to each slot last changed. Sharing a slot only costs a miss.
    changed: Box<[AtomicU64]>,
}

/// No two callers, and no two entries, share an answer.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub layer: u64,
    pub uid: u32,
    pub gid: u32,
    pub groups: Box<[u32]>,
    pub question: Question,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Question {
    Root,
    Resolve(NodeId),
    Lookup(NodeId, Box<[u8]>),
    Access(NodeId),
    /// With the detail as a number.
    List(NodeId, u64, u8),
}

impl Question {
    pub(super) fn list(dir: NodeId, after: Cookie, detail: Detail) -> Self {
        Self::List(dir, after.0, detail as u8)
    }
}

pub(super) enum Answer {
    Node(Box<Facts>),
    Absent,
    Rights(Rights),
    Page { entries: Vec<Entry>, is_last: bool },
}

/// A node without its pin, which may be a descriptor.
pub(super) struct Facts {
    pub id: NodeId,
    pub key: FileKey,
    pub attrs: Attrs,
    pub position: Position,
}

pub(super) struct Entry {
    pub name: Box<[u8]>,
    pub file_id: u64,
    pub cookie: Cookie,
    pub attrs: Option<Attrs>,
    pub id: Option<NodeId>,
}

/// When a question was put to the source.
#[derive(Clone, Copy)]
pub(super) struct Asked {
    tick: u64,
    pub at: Instant,
}

#[derive(Clone)]
struct Kept {
    answer: Arc<Answer>,
    asked: Asked,
}

#[derive(Clone)]
struct BySize;

impl Weighter<Key, Kept> for BySize {
    fn weight(&self, key: &Key, kept: &Kept) -> u64 {
        let name = if let Question::Lookup(_, name) = &key.question { name.len() } else { 0 };
        let boxed = match &*kept.answer {
            Answer::Page { entries, .. } => {
                entries.iter().map(|entry| size_of::<Entry>() + entry.name.len()).sum()
            }
            Answer::Node(_) => size_of::<Facts>(),
            Answer::Absent | Answer::Rights(_) => 0,
        };
        let fixed = size_of::<(Key, Kept, Answer)>() + OVERHEAD;
        (fixed + size_of_val(&*key.groups) + name + boxed) as u64
    }
}

impl Answers {
    pub fn new(bytes: usize) -> Self {
        Self {
            kept: Cache::with_weighter(bytes / 1024, bytes as u64, BySize),
            clock: AtomicU64::new(0),
            changed: (0..SLOTS).map(|_| AtomicU64::new(0)).collect(),
        }
    }

    /// About how much memory the answers take.
    pub fn bytes(&self) -> u64 {
        self.kept.weight()
    }

    /// To be called before the source is asked, so that a change meanwhile voids the answer.
    pub(super) fn asking(&self) -> Asked {
        Asked { tick: self.clock.load(SeqCst), at: Instant::now() }
    }

    pub(super) fn keep(&self, key: Key, answer: Answer, asked: Asked) {
        self.kept.insert(key, Kept { answer: Arc::new(answer), asked });
    }

    /// Unless it has changed since, or any file that the answer describes has. `subject` is the
    /// node that was asked about.
    pub(super) fn recall(
        &self,
        key: &Key,
        subject: Option<&Attrs>,
    ) -> Option<(Arc<Answer>, Asked)> {
        let Kept { answer, asked } = self.kept.get(key)?;
        let is_same = |attrs: &Attrs| self.slot(attrs).load(SeqCst) <= asked.tick;
        let holds = match &*answer {
            Answer::Node(facts) => is_same(&facts.attrs),
            Answer::Page { entries, .. } => entries.iter().flat_map(|it| &it.attrs).all(is_same),
            Answer::Absent | Answer::Rights(_) => true,
        };
        (holds && subject.is_none_or(is_same)).then_some((answer, asked))
    }

    /// To be called after the change, and before anyone is told of it.
    pub(super) fn note_change(&self, file: &Attrs) {
        self.slot(file).fetch_max(self.clock.fetch_add(1, SeqCst) + 1, SeqCst);
    }

    fn slot(&self, file: &Attrs) -> &AtomicU64 {
        let hash = foldhash::fast::FixedState::default().hash_one((file.fs_id, file.file_id));
        &self.changed[usize::try_from(hash % SLOTS as u64).unwrap_or_default()]
    }
}
