//! Directories, as a watcher's user finds them.

use exports::Shared;
use vfs::{At, Cx, Error, Name, Node, NodeId, Result, Rights};

use crate::opens::lies_in;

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
        if is_open && lies_in((self.export, self.cx), &dir.id, &node, |own| own == name)? {
            Ok(node)
        } else {
            Err(Error::Denied)
        }
    }
}
