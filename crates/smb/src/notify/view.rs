//! Directories, as a watcher's user finds them.

use std::path::PathBuf;

use exports::Shared;
use vfs::{At, Cx, Error, Name, Node, NodeId, Result, Rights};

#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub export: &'a Shared,
    pub cx: &'a Cx<'a>,
}

impl View<'_> {
    pub(super) fn resolve(self, id: &NodeId) -> Result<Node> {
        let node = self.export.fs().resolve(self.cx, id)?;
        self.export.check_governs(&node, self.cx.will_block).map(|()| node)
    }

    /// A directory that the user may list, and that is really there: a link's target is not.
    pub(super) fn subdirectory(self, dir: &Node, name: &[u8]) -> Result<Node> {
        let fs = self.export.fs();
        let node = fs.lookup(self.cx, At { dir, name: Name::new(name)? })?;
        self.export.check_governs(&node, self.cx.will_block)?;
        let is_open = node.attrs.is_dir()
            && fs.access(self.cx, &node)?.contains(Rights::READ | Rights::EXECUTE);
        let has_name =
            |path: PathBuf| path.file_name().is_some_and(|it| it.as_encoded_bytes() == name);
        let is_here = is_open && node.id != dir.id && fs.parent(self.cx, &node)?.id == dir.id;
        if is_here && fs.local_path(&node)?.is_none_or(has_name) {
            Ok(node)
        } else {
            Err(Error::Denied)
        }
    }
}
