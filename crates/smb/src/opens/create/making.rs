//! Making a file, and emptying one.

use vfs::{New, Node, SetAttrs};

use super::asked::Asked;
use crate::call::Call;
use crate::metadata::{self, Attributes, ea, streams};
use crate::opens::path::Spot;
use crate::security::Birth;
use crate::status::{Result, Status};

/// The file is made with all that was asked for, or not at all.
pub(super) fn make(call: &Call, asked: &Asked, spot: &Spot) -> Result<Node> {
    let (fs, cx, at) = (call.fs, &call.cx, spot.at()?);
    if call.server.opens.file(spot.dir.key).is_some_and(|dir| !dir.turn().dooms.is_empty()) {
        return Err(Status::DELETE_PENDING);
    }
    if asked.deletes() && asked.attributes.contains(Attributes::READONLY) {
        return Err(Status::CANNOT_DELETE);
    }
    let birth = Birth::plan(call, &spot.dir, asked.wants_dir(), asked.contexts.descriptor)?;
    let new = if asked.wants_dir() { New::Directory } else { New::File };
    let (node, _) =
        fs.make(cx, at, new, &SetAttrs { mode: Some(birth.mode), ..SetAttrs::default() })?;
    furnish(call, asked, &node, birth).inspect_err(|_| _ = fs.remove(cx, &node, at))
}

fn furnish(call: &Call, asked: &Asked, node: &Node, birth: Birth) -> Result<Node> {
    let file = metadata::File { fs: call.fs, cx: &call.cx, node };
    let is_plain = is_plain(asked);
    if !is_plain {
        describe(file, asked)?;
        asked.path.stream().map(|name| streams::create(file, name)).transpose()?;
    }
    let has_changed = birth.finish(call, node)? || !is_plain;
    Ok(if has_changed { call.fs.resolve(&call.cx, &node.id)? } else { node.clone() })
}

/// Whether a new file needs no extended attribute, which saves several calls to the storage.
pub(super) fn is_plain(asked: &Asked) -> bool {
    let usual = if asked.wants_dir() { Attributes::empty() } else { Attributes::ARCHIVE };
    usual.contains(asked.attributes & Attributes::SETTABLE)
        && asked.contexts.eas.is_empty()
        && asked.path.stream().is_none()
}

/// Leaves the file as if it were new, but for its identity, permissions and extended attributes.
/// What the storage may refuse comes first, so that a CREATE that fails has not cost the data.
pub(super) fn overwrite(file: metadata::File, asked: &Asked) -> Result<()> {
    describe(file, asked)?;
    let empty = SetAttrs { size: Some(0), ..SetAttrs::default() };
    file.fs.set_attrs(file.cx, file.node, &empty, None)?;
    streams::remove_all(file)
}

fn describe(file: metadata::File, asked: &Asked) -> Result<()> {
    if !asked.contexts.eas.is_empty() {
        ea::set(file, &asked.contexts.eas)?;
    }
    file.initialize(asked.attributes)
}
