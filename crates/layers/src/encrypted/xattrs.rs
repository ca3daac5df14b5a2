//! Extended attributes. A name is encrypted whole, with its namespace, under one fixed IV.

use vfs::xattr::{check_edit, check_read, is_reserved};
use vfs::{Cx, Delta, Node, Result, XattrEdit};

use super::folder::{Folder, damaged};
use super::keys::Nonce;
use super::layout::shown_delta;

const IV: &Nonce = b"xattr_name_iv_xx";
const PREFIX: &[u8] = b"gocryptfs.";
const NAMESPACE: &[u8] = b"user.";

/// The longest name that fits in `stored` bytes, after the namespace, padding, Base64 and prefix.
pub(super) fn longest_name(stored: usize) -> usize {
    let padded = stored.saturating_sub(PREFIX.len()) * 3 / 4 / IV.len() * IV.len();
    padded.saturating_sub(1 + NAMESPACE.len())
}

impl Folder {
    fn stored_xattr_name(&self, name: &[u8]) -> Result<Vec<u8>> {
        Ok([PREFIX, self.keys.hide_name(IV, &[NAMESPACE, name].concat())?.as_bytes()].concat())
    }

    pub(super) fn xattr(&self, cx: &Cx, node: &Node, name: &[u8]) -> Result<Vec<u8>> {
        check_read(node.attrs.kind, name)?;
        let sealed = self.fs.xattr(cx, node, &self.stored_xattr_name(name)?)?;
        self.keys.open_value(&sealed).map_err(|_| damaged(node, "has a bad extended attribute"))
    }

    pub(super) fn xattr_names(&self, cx: &Cx, node: &Node) -> Result<Vec<Vec<u8>>> {
        let reveal = |stored: Vec<u8>| {
            let full = self.keys.reveal_name(IV, stored.strip_prefix(PREFIX)?)?;
            let name = full.strip_prefix(NAMESPACE)?;
            (!name.is_empty() && !name.contains(&0) && !is_reserved(name)).then(|| name.to_vec())
        };
        let mut names: Vec<_> =
            self.fs.xattr_names(cx, node)?.into_iter().filter_map(reveal).collect();
        names.sort_unstable();
        Ok(names)
    }

    pub(super) fn set_xattr(
        &self,
        cx: &Cx,
        node: &Node,
        name: &[u8],
        edit: XattrEdit,
    ) -> Result<Delta> {
        use XattrEdit::{Create, Remove, Replace, Set};
        check_edit(node.attrs.kind, name, edit)?;
        let sealed = match edit {
            Set(value) | Create(value) | Replace(value) => self.keys.seal_value(value)?,
            Remove => Vec::new(),
        };
        let edit = match edit {
            Set(_) => Set(&sealed),
            Create(_) => Create(&sealed),
            Replace(_) => Replace(&sealed),
            Remove => Remove,
        };
        self.fs.set_xattr(cx, node, &self.stored_xattr_name(name)?, edit).map(shown_delta)
    }
}
