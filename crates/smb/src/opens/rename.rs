//! Renaming and linking, which SET_INFO asks for (MS-FSA 2.1.5.15.6 and 2.1.5.15.11).

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use vfs::{Error, Node};

use super::access::{Access, ShareMode, Sharing};
use super::file::{StreamId, Turn};
use super::open::Open;
use super::path::{self, Link, Path, Place, Spot, Suffix};
use crate::call::Call;
use crate::metadata::{self, Attributes, Facts, streams};
use crate::security;
use crate::status::{Result, Status};
use crate::wire::{Reader, utf16};

/// FileRenameInformation and FileLinkInformation have one layout (MS-FSCC 2.4.42.2).
struct Target {
    may_replace: bool,
    name: String,
}

impl Target {
    fn decode(information: &[u8]) -> Result<Self> {
        const FIXED_LEN: usize = 20;
        if information.len() < FIXED_LEN {
            return Err(Status::INFO_LENGTH_MISMATCH);
        }
        let mut fields = Reader::new(information);
        let may_replace = fields.u8()? != 0;
        fields.skip(7)?;
        let (root, len) = (fields.u64()?, fields.u32()?);
        if root != 0 || len == 0 {
            return Err(Status::INVALID_PARAMETER);
        }
        Ok(Self { may_replace, name: utf16::decode(fields.bytes(len as usize)?)? })
    }

    fn path(&self) -> Result<Path<'_>> {
        Path::parse(self.name.strip_prefix('\\').unwrap_or(&self.name))
    }

    /// Refuses to replace what Windows would not, and has cached handles to it closed.
    fn make_way(&self, call: &Call, dir: &Node, old: &Node) -> Result<()> {
        if !self.may_replace {
            return Err(Status::OBJECT_NAME_COLLISION);
        }
        security::grant(call, old, Some(dir), Access::DELETE)?;
        let facts = Facts::of(metadata::File { fs: call.fs, cx: &call.cx, node: old });
        if facts.attributes.intersects(Attributes::DIRECTORY | Attributes::READONLY) {
            return Err(Status::ACCESS_DENIED);
        }
        let Some(file) = call.server.opens.file(old.key) else { return Ok(()) };
        file.turn().require_closed(call)
    }
}

pub(crate) fn rename(call: &Call, open: &Arc<Open>, information: &[u8]) -> Result<()> {
    let target = Target::decode(information)?;
    open.require(Access::DELETE)?;
    let (path, node) = (target.path()?, open.node(call)?);
    let renamed = match (path.suffix, open.stream) {
        (Suffix::None | Suffix::Directory, StreamId::MAIN) => {
            rename_file(call, open, &node, &target, path.walk(call.export, &call.cx)?)
        }
        (Suffix::Stream(_) | Suffix::Data, _) if !path.file.is_empty() => {
            Err(Status::SHARING_VIOLATION)
        }
        (Suffix::Stream(_) | Suffix::Data, StreamId::MAIN) | (Suffix::Data, _) => {
            Err(Status::NOT_SUPPORTED)
        }
        (Suffix::Stream(name), _) => rename_stream(call, open, &node, &target, name),
        _ => Err(Status::INVALID_PARAMETER),
    };
    call.outwait_delay(renamed)
}

fn rename_file(call: &Call, open: &Open, node: &Node, target: &Target, to: Spot) -> Result<()> {
    let (fs, cx) = (call.fs, &open.options.terms(call.cx));
    let from = open.whence.lock().place.link.clone().ok_or(Status::ACCESS_DENIED)?;
    require_may_add(call, open, &to.dir)?;
    require_room_in(call, &to.dir)?;
    let stays = to.place.link.as_ref().is_some_and(|link| link.is(&from));
    let replaced = to.find(call.export, cx)?;
    let is_respelling = stays && replaced.as_ref().is_some_and(|old| old.key == node.key);
    if let Some(old) = replaced.as_ref().filter(|_| !is_respelling) {
        target.make_way(call, &to.dir, old)?;
    }
    if open.is_dir {
        require_nothing_open_below(call, node)?;
    }
    let from_dir = path::resolve(call.export, cx, &from.dir)?;

    let mut turn = open.file.turn();
    turn.stream_of(open)?;
    if turn.is_doomed(Some(&from), StreamId::MAIN) {
        return Err(Status::DELETE_PENDING);
    }
    if turn.recall_handles(open.lease) {
        return Err(turn.wait(call, None));
    }
    match fs.rename(cx, node, from.at(&from_dir)?, to.at()?, replaced.as_ref()) {
        // Another protocol has moved the file, or has just put another in the way.
        Err(Error::Changed) => return Err(Status::OBJECT_NAME_NOT_FOUND),
        renamed => renamed?,
    };
    call.server.opens.unnamings.fetch_add(1, SeqCst);
    turn.follow(call, &from, &to.place);
    Ok(())
}

fn rename_stream(call: &Call, open: &Open, node: &Node, target: &Target, name: &str) -> Result<()> {
    let file = metadata::File { fs: call.fs, cx: &open.options.terms(call.cx), node };
    let mut turn = open.file.turn();
    let from = turn.stream_of(open)?.name.clone();
    let taken = streams::find(file, name)?.filter(|taken| *taken != from);
    match &taken {
        Some(_) if !target.may_replace => return Err(Status::OBJECT_NAME_COLLISION),
        Some(taken) if turn.streams.iter().any(|it| it.name == *taken) => {
            return Err(Status::INVALID_PARAMETER);
        }
        _ => {}
    }
    let to = taken.unwrap_or_else(|| name.to_owned());
    streams::rename(file, &from, &to)?;
    turn.stream_of(open)?.name = to;
    Ok(())
}

pub(crate) fn link(call: &Call, open: &Arc<Open>, information: &[u8]) -> Result<()> {
    let target = Target::decode(information)?;
    let (path, node) = (target.path()?, open.node(call)?);
    if open.is_dir {
        return Err(Status::FILE_IS_A_DIRECTORY);
    }
    if path.suffix != Suffix::None || open.stream != StreamId::MAIN {
        return Err(Status::INVALID_PARAMETER);
    }
    call.outwait_delay(link_file(call, open, &node, &target, &path.walk(call.export, &call.cx)?))
}

fn link_file(call: &Call, open: &Open, node: &Node, target: &Target, to: &Spot) -> Result<()> {
    let (fs, cx, at) = (call.fs, &open.options.terms(call.cx), to.at()?);
    require_may_add(call, open, &to.dir)?;
    let Some(old) = to.find(call.export, cx)? else { return Ok(fs.link(cx, node, at).map(drop)?) };
    if old.key == node.key && target.may_replace {
        return Ok(());
    }
    target.make_way(call, &to.dir, &old)?;
    // By way of a spare name, so that a link that fails has not cost the old file.
    let spare = format!(".link-{:016x}", call.server.opens.new_id().persistent);
    let spare = vfs::At { name: vfs::Name::new(spare.as_bytes())?, ..at };
    fs.link(cx, node, spare)?;
    let replaced = fs.rename(cx, node, spare, at, Some(&old));
    call.server.opens.unnamings.fetch_add(1, SeqCst);
    if replaced.is_err() {
        fs.remove(cx, node, spare)?;
    }
    Ok(replaced.map(drop)?)
}

/// The directory's descriptor may allow less than its mode does.
fn require_may_add(call: &Call, open: &Open, dir: &Node) -> Result<()> {
    let adding = if open.is_dir { Access::APPEND_DATA } else { Access::WRITE_DATA };
    security::grant(call, dir, None, adding).map(drop)
}

/// Windows opens the new parent to add a name to it, and does not share deletion meanwhile.
fn require_room_in(call: &Call, dir: &Node) -> Result<()> {
    let Some(file) = call.server.opens.file(dir.key) else { return Ok(()) };
    let adding = ShareMode::new(Access::WRITE_DATA, Sharing::READ | Sharing::WRITE);
    let turn = file.turn();
    if turn.opens().any(|open| open.is_dir && open.share_mode.conflicts_with(adding)) {
        return Err(Status::SHARING_VIOLATION);
    }
    if turn.dooms.is_empty() { Ok(()) } else { Err(Status::DELETE_PENDING) }
}

/// A file that is hidden from the caller does not count: the refusal would give it away.
fn require_nothing_open_below(call: &Call, dir: &Node) -> Result<()> {
    let mut below =
        call.server.opens.matching(|open| open.whence.lock().place.ancestors.contains(&dir.key));
    below.retain(|open| !matches!(call.fs.resolve(&call.cx, &open.node_id), Err(Error::Denied)));
    // All are recalled before any is waited for.
    let verdicts: Vec<_> = below.iter().map(|open| open.file.turn().require_closed(call)).collect();
    let is_refused = verdicts.contains(&Err(Status::ACCESS_DENIED));
    if is_refused { Err(Status::ACCESS_DENIED) } else { verdicts.into_iter().collect() }
}

impl Turn<'_> {
    fn require_closed(&mut self, call: &Call) -> Result<()> {
        if self.recall_handles(None) {
            return Err(self.wait(call, None));
        }
        if self.streams.is_empty() { Ok(()) } else { Err(Status::ACCESS_DENIED) }
    }

    /// Opens through other shares keep the name that they know, which may not even be theirs to learn.
    fn follow(&mut self, call: &Call, from: &Link, to: &Place) {
        for open in self.opens().filter(|open| open.has_link(from)) {
            let mut whence = open.whence.lock();
            if whence.tree.export_id == call.tree.export_id {
                whence.place = to.clone();
            }
        }
    }
}
