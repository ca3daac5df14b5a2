//! The read-only directories that are generated to lead NFSv4 clients to their exports.

use std::os::unix::ffi::OsStrExt;

use vfs::{Attrs, Device, Kind, NodeId};

use super::handle::Unverified;
use super::junctions::Junction;
use super::{Handle, Refusal, Table, Visitor};
use crate::Security;

/// A generated directory that the client may know of.
#[derive(Clone, Copy)]
pub struct PseudoDir<'a> {
    pub(super) table: &'a Table,
    pub(super) index: usize,
}

impl Table {
    /// The generated directory that a handle names, or `None` for any other kind of handle.
    pub fn pseudo_dir(
        &self,
        handle: &[u8],
        visitor: &Visitor,
    ) -> Result<Option<PseudoDir<'_>>, Refusal> {
        self.note_if_newer(handle, visitor);
        let (tree, handle) = (&self.junctions, Unverified::parse(handle).map_err(Refusal::noted)?);
        let id = (handle.tag == tree.signer.tag).then(|| tree.signer.verify(&handle)).flatten();
        let Some((id, _)) = id.and_then(|id| id.to_pair()) else { return Ok(None) };
        let view = self.view(visitor)?;
        match tree.with_id(id).filter(|&index| view.shows(&tree.all[index])) {
            // If the path has since been exported, the client has to look it up again.
            Some(index) if view.first_in(index..index + 1).is_none() => {
                Ok(Some(PseudoDir { table: self, index }))
            }
            None if view.is_partial => Err(Refusal::NameLookupFailed),
            _ => Err(Refusal::UnknownHandle.noted()),
        }
    }
}

impl<'a> PseudoDir<'a> {
    pub(super) fn junction(&self) -> &'a Junction {
        &self.table.junctions.all[self.index]
    }

    /// It takes any flavour. Kerberos is worth naming only if some export has it.
    pub fn offered(&self) -> Vec<Security> {
        let is_used = |security: &Security| !security.is_kerberos() || self.table.has_kerberos;
        Security::ALL.into_iter().filter(is_used).collect()
    }

    pub fn handle(&self) -> Handle {
        self.table.junctions.signer.sign(&NodeId::from_pair(self.junction().id, 0))
    }

    /// The same for every client, so they tell nothing of the others' exports. The times are those
    /// of the last reload.
    pub fn attrs(&self) -> Attrs {
        let made = self.table.junctions.made;
        Attrs {
            kind: Kind::Directory,
            mode: 0o555,
            links: 1,
            uid: 0,
            gid: 0,
            size: 0,
            used: 0,
            device: Device::default(),
            fs_id: 0,
            file_id: self.junction().id,
            atime: made,
            mtime: made,
            ctime: made,
            birth: None,
        }
    }

    /// The names that lead to this client's exports, each with the number that is both its cookie
    /// and its file id, from the first whose number is above `after`.
    pub fn entries(
        &self,
        after: u64,
        visitor: &Visitor,
    ) -> Result<impl Iterator<Item = (&'a [u8], u64)> + use<'a>, Refusal> {
        let (view, all) = (self.table.view(visitor)?, &self.table.junctions.all);
        let Junction { children, span, .. } = self.junction();
        let first = children.get(children.partition_point(|&child| all[child].id <= after));
        let mut rest = first.map_or(span.end, |first| *first)..span.end;
        Ok(std::iter::from_fn(move || {
            let export = view.first_in(rest.clone())?;
            let child = &all[children[children.partition_point(|&child| child <= export) - 1]];
            rest.start = child.span.end;
            Some((child.path.file_name()?.as_bytes(), child.id))
        }))
    }
}
