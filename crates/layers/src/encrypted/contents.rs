//! The calls on a file's data, each under the file's lock.

use vfs::extent::{allocation_end, copy_len};
use vfs::{
    Content, Cx, Delta, Error, Node, Result, SetAttrs, SetTime, Space, Spot, Stability, Time,
    Written,
};

use super::blocks::{Blocks, length};
use super::editor::Editor;
use super::folder::Folder;
use super::layout::{BLOCK, MAX_SIZE, ZEROS, plain_size, shown_delta, start_of, stored_node};
use super::shared::{self, Hold, holding};
use super::side_files::as_owner;

/// What one call copies, which it holds in memory.
const MAX_COPY: u64 = 4 << 20;

impl Folder {
    fn reading<T>(&self, cx: &Cx, file: &Node, act: impl FnOnce(Blocks) -> Result<T>) -> Result<T> {
        if shared::interrupted(file.key).is_some() {
            self.editing(&as_owner(cx, file), file, |_| Ok(0))?;
        }
        holding(cx, &mut [(file.key, Hold::Shared)], || match shared::interrupted(file.key) {
            Some(_) => Err(Error::Delay),
            None => act(Blocks { folder: self, file: stored_node(file) }),
        })
    }

    /// `edit` returns a count.
    fn editing(
        &self,
        cx: &Cx,
        file: &Node,
        edit: impl FnOnce(&mut Editor) -> Result<usize>,
    ) -> Result<Written> {
        holding(cx, &mut [(file.key, Hold::Alone)], || {
            let mut editor = Editor::new(self, cx, file)?;
            let count = editor.or_cut_back(edit)?;
            Ok(editor.finish(count))
        })
    }

    pub(super) fn read(&self, cx: &Cx, at: Spot, count: usize, out: &mut Vec<u8>) -> Result<bool> {
        self.reading(cx, at.file, |mut blocks| match blocks.read(cx, at.offset, count, out) {
            // The size is from before the lock, and the storage may have stopped there, in what is
            // now the middle of a block.
            Err(Error::Io) => {
                blocks.file.attrs.size =
                    self.fs.resolve(cx, &at.file.id).or(Err(Error::Io))?.attrs.size;
                if blocks.file.attrs.size == stored_node(at.file).attrs.size {
                    return Err(Error::Io);
                }
                blocks.read(cx, at.offset, count, out)
            }
            result => result,
        })
    }

    pub(super) fn seek(&self, cx: &Cx, at: Spot, content: Content) -> Result<Option<u64>> {
        self.reading(cx, at.file, |mut blocks| {
            blocks.file.attrs = self.fs.resolve(cx, &at.file.id)?.attrs;
            blocks.seek(cx, at.offset, content)
        })
    }

    pub(super) fn write(
        &self,
        cx: &Cx,
        at: Spot,
        data: &[u8],
        stability: Stability,
    ) -> Result<Written> {
        self.sync_side_files(cx, stability)?;
        self.editing(cx, at.file, |editor| {
            within_limit(at.offset.saturating_add(data.len() as u64))?;
            editor.stability = stability;
            if data.is_empty() { Ok(0) } else { editor.write(at.offset, data) }
        })
    }

    pub(super) fn set_attrs(
        &self,
        cx: &Cx,
        node: &Node,
        set: &SetAttrs,
        if_ctime: Option<Time>,
    ) -> Result<Delta> {
        let Some(size) = set.size else {
            return self.fs.set_attrs(cx, node, set, if_ctime).map(shown_delta);
        };
        let edited = self.editing(cx, node, |editor| {
            within_limit(size)?;
            check_rest(cx, editor.file(), set)?;
            if if_ctime.is_some_and(|ctime| ctime != editor.file().attrs.ctime) {
                return Err(Error::Changed);
            }
            // The owner goes first, so that its refusal costs no data.
            if set.uid.or(set.gid).is_some() {
                editor.set(&SetAttrs { uid: set.uid, gid: set.gid, ..SetAttrs::default() })?;
            }
            editor.resize(size, &SetAttrs { uid: None, gid: None, ..*set }).and(Ok(0))
        });
        Ok(edited?.delta)
    }

    pub(super) fn allocate(&self, cx: &Cx, at: Spot, len: u64, space: Space) -> Result<Delta> {
        let edited = self.editing(cx, at.file, |editor| {
            let end = within_limit(allocation_end(at, len)?)?;
            match space {
                Space::Reserve => reserve(editor, at.offset, end),
                Space::Punch => punch(editor, at.offset, end),
            }
            .and(Ok(0))
        });
        Ok(edited?.delta)
    }

    /// A block opens only in its own place, so the storage cannot do the copying.
    pub(super) fn copy(&self, cx: &Cx, from: Spot, to: Spot, len: u64) -> Result<Written> {
        self.read(cx, from, 0, &mut Vec::new())?;
        let size = plain_size(self.fs.resolve(cx, &from.file.id)?.attrs.size);
        let len = copy_len(from, size, to, len)?;
        let mut data = Vec::new();
        self.read(cx, from, length(0, len.min(MAX_COPY)), &mut data)?;
        self.write(cx, to, &data, Stability::Unstable)
    }
}

fn within_limit(end: u64) -> Result<u64> {
    if end > MAX_SIZE { Err(Error::TooLarge) } else { Ok(end) }
}

/// Refuses what the storage would refuse only after blocks have been rewritten.
fn check_rest(cx: &Cx, file: &Node, set: &SetAttrs) -> Result<()> {
    let is_bad =
        |time| matches!(time, Some(SetTime::To(Time { nanos: Time::NANOS_PER_SEC.., .. })));
    let owns = cx.caller.is_root() || cx.caller.uid == file.attrs.uid;
    let only_touches = matches!(
        (set.atime, set.mtime),
        (None, None) | (None | Some(SetTime::Now), Some(SetTime::Now))
    );
    if is_bad(set.atime) || is_bad(set.mtime) {
        Err(Error::Invalid)
    } else if !owns && (set.mode.is_some() || !only_touches) {
        Err(Error::NotPermitted)
    } else {
        Ok(())
    }
}

fn reserve(editor: &mut Editor, start: u64, end: u64) -> Result<()> {
    if end > editor.size() {
        editor.resize(end, &SetAttrs::default())?;
    }
    let stored_end = start_of(end.div_ceil(BLOCK)).min(editor.file().attrs.size);
    editor.allocate(start_of(start / BLOCK).min(stored_end - 1), stored_end, Space::Reserve)
}

/// Whole blocks become holes. The edges, and a short last block, are written with zeros.
fn punch(editor: &mut Editor, start: u64, end: u64) -> Result<()> {
    let end = end.min(editor.size());
    let (first, past) = (start.div_ceil(BLOCK), end / BLOCK);
    if first < past {
        editor.allocate(start_of(first), start_of(past), Space::Punch)?;
    } else {
        // Past the end, where it does nothing but show whether the storage can.
        let stored_end = editor.file().attrs.size;
        editor.allocate(stored_end, stored_end + 1, Space::Punch)?;
    }
    let head_end = end.min(first * BLOCK);
    for (from, to) in [(start, head_end), (head_end.max(past * BLOCK), end)] {
        if from < to {
            editor.write(from, &ZEROS[..length(from, to)])?;
        }
    }
    Ok(())
}
