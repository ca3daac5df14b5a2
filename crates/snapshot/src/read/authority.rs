//! Snapshots that hold revocations. A mirror can hide a revocation; an authority's mirror cannot,
//! since the absence of a name is signed too.

use super::{Result, Snapshot};
use crate::{KeyId, Node, Revocation, Signed};

pub(super) fn find_revocation(
    authority: &Snapshot,
    key: KeyId,
) -> Result<Option<Signed<Revocation>>> {
    let mut node = authority.top().node;
    for name in [Revocation::FOLDER, &key.to_string()] {
        let Node::Directory { directory, .. } = node else { return Ok(None) };
        let Some(entry) = authority.lookup(&directory, name.as_bytes(), &|| {})? else {
            return Ok(None);
        };
        node = entry.node;
    }
    let mut text = Vec::new();
    if let Node::File { content, .. } = node {
        authority.read(&content, 0, Revocation::MAX_SIZE + 1, &mut text, &|| {})?;
    }
    // Only a key's holder can end it.
    let revocation =
        Revocation::from_file(&text).and_then(Result::ok).filter(|found| found.key == key);
    if revocation.is_none() {
        let folder = Revocation::FOLDER;
        tracing::warn!("an authority's {folder}/{key} is not that key's revocation; it is ignored");
    }
    Ok(revocation)
}
