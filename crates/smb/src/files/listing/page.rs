//! The entries of one reply. They are gathered first and described afterwards, because describing
//! one takes further calls on the file system.

use vfs::{At, Attrs, Listed, Name, Node, NodeId};

use super::layout::Layout;
use crate::call::Call;
use crate::files::subject::Subject;
use crate::metadata::{Extras, Facts, File};
use crate::spelling;
use crate::status::{Result, Status};
use crate::wire::{Writer, utf16};

const ALIGNMENT: usize = 8;

pub(super) enum Entry {
    /// `.`, and `..` too, which must not tell of what is above the share.
    Itself,
    Listed(NodeId, Attrs),
    Found(Node),
    /// A listing may not tell more of it, though a look-up might.
    Withheld {
        is_dir: bool,
        file_id: u64,
    },
}

pub(super) struct Page {
    layout: Layout,
    room: usize,
    used: usize,
    is_single: bool,
    entries: Vec<(String, Entry)>,
}

impl Entry {
    pub(super) fn listed(call: &Call, listed: &Listed) -> Self {
        match (listed.id, listed.attrs) {
            (Some(id), Some(attrs)) if !call.export.has_inner_exports() => Self::Listed(id, attrs),
            (_, attrs) => Self::Withheld {
                is_dir: attrs.is_some_and(|attrs| attrs.is_dir()),
                file_id: listed.file_id,
            },
        }
    }

    pub(super) fn found(call: &Call, node: Node) -> Self {
        match call.export.check_governs(&node, call.cx.will_block) {
            Ok(()) => Self::Found(node),
            Err(_) => Self::Withheld { is_dir: node.attrs.is_dir(), file_id: node.attrs.file_id },
        }
    }

    fn facts(&self, call: &Call, dir: &Subject, name: &str) -> Facts {
        let of = |node| Facts::of(File { node, ..dir.file() });
        match self {
            Self::Itself => of(&dir.node),
            Self::Listed(id, attrs) => Facts::new(attrs, Extras::of_entry(dir.file(), id, attrs)),
            Self::Found(node) => of(node),
            Self::Withheld { is_dir, file_id } => {
                let look_up = |name| dir.fs.lookup(&dir.cx, At { dir: &dir.node, name });
                let stored = spelling::stored(name);
                match Name::new(&stored).and_then(look_up).map(|node| Self::found(call, node)) {
                    Ok(found @ Self::Found(_)) => found.facts(call, dir, name),
                    _ => Facts::withheld(*is_dir, *file_id),
                }
            }
        }
    }
}

impl Page {
    pub(super) fn new(layout: Layout, room: usize, is_single: bool) -> Result<Self> {
        if room < layout.fixed_len() {
            return Err(Status::INFO_LENGTH_MISMATCH);
        }
        Ok(Self { layout, room, used: 0, is_single, entries: Vec::new() })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(super) fn has_only_names(&self) -> bool {
        matches!(self.layout, Layout::Names)
    }

    /// False if the entry must be offered again. A first entry that does not fit is also sent cut
    /// short, to tell the client how much room it takes.
    pub(super) fn add(&mut self, name: String, entry: Entry) -> bool {
        let end =
            self.used.next_multiple_of(ALIGNMENT) + self.layout.fixed_len() + utf16::len(&name);
        let fits = end <= self.room && (self.is_empty() || !self.is_single);
        if fits || self.is_empty() {
            self.used = end;
            self.entries.push((name, entry));
        }
        fits
    }

    pub(super) fn put(&self, call: &Call, dir: &Subject, out: &mut Writer) {
        let mut last = 0;
        for (name, entry) in &self.entries {
            out.start_entry(&mut last, ALIGNMENT);
            self.layout.put(out, name, || entry.facts(call, dir, name));
        }
        if self.used > self.room {
            out.truncate(self.room);
            call.reply_with(Status::BUFFER_OVERFLOW);
        }
    }
}
