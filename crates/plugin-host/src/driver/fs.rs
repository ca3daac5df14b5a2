//! The driver as the server sees it.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use plugin::flags;
use vfs::permission::require_file;
use vfs::watch::Interest;
use vfs::{
    Acl, AclKind, At, Attrs, Content, Cookie, Copying, Cx, Delta, Detail, Error, Fs, Heard, Kind,
    ListSink, Listed, New, Node, NodeId, Opened, ReadSink, Result, Rights, SetAttrs, Space, Spot,
    Stability, Time, Verifier, Volume, Watch, Written, XattrEdit, xattr,
};

use super::Driver;
use super::feeds::Leasable;
use super::names::MAX_LINKS;
use crate::convert::{node_out, with_usage};
use crate::held::Held;

impl Fs for Driver {
    fn root(&self, cx: &Cx) -> Result<Node> {
        let root = self.node(cx, &self.ask(cx, |call| call.root())?)?;
        if root.attrs.is_dir() { Ok(root) } else { Err(self.plugin.fault("a file as the root")) }
    }

    fn resolve(&self, cx: &Cx, id: &NodeId) -> Result<Node> {
        self.by_id(cx, id)
    }

    fn lookup(&self, cx: &Cx, at: At) -> Result<Node> {
        self.find(cx, at.dir, at.name)?.ok_or(Error::NotFound)
    }

    fn parent(&self, cx: &Cx, dir: &Node) -> Result<Node> {
        self.require_of_dir(cx, dir, Rights::EXECUTE)?;
        self.parent_of(cx, dir)
    }

    fn local_path(&self, _: &Node) -> Result<Option<PathBuf>> {
        Ok(None)
    }

    fn access(&self, cx: &Cx, node: &Node) -> Result<Rights> {
        let mut rights = Rights::empty();
        for right in Rights::all() {
            let is_possible = right != Rights::WRITE || self.has(flags::WRITABLE);
            rights.set(right, is_possible && self.allows(cx, node, right)?);
        }
        Ok(rights)
    }

    fn set_attrs(
        &self,
        cx: &Cx,
        node: &Node,
        set: &SetAttrs,
        if_ctime: Option<Time>,
    ) -> Result<Delta> {
        let delta = self.change(cx, node, |node| match if_ctime {
            Some(ctime) if ctime != node.attrs.ctime => Err(Error::Changed),
            _ => self.set(cx, node, set),
        });
        self.settled(cx, &[node], delta?)
    }

    fn read_link(&self, cx: &Cx, node: &Node) -> Result<Vec<u8>> {
        let link = self.own(node)?;
        if node.attrs.kind != Kind::Symlink {
            return Err(Error::Invalid);
        }
        self.plugin.link_target(|out| self.ask(cx, |call| call.read_link(&link, out)))
    }

    fn list(
        &self,
        cx: &Cx,
        dir: &Node,
        after: Cookie,
        detail: Detail,
        sink: ListSink,
    ) -> Result<bool> {
        self.require_of_dir(cx, dir, Rights::READ)?;
        let with_ids =
            detail == Detail::AttributesAndIds && self.allows(cx, dir, Rights::EXECUTE)?;
        self.entries(cx, dir, after, &mut |entry| {
            let attrs = entry.attrs.filter(|_| detail >= Detail::Attributes);
            sink(&Listed { attrs, id: entry.id.filter(|_| with_ids), ..*entry })
        })
    }

    fn make(&self, cx: &Cx, at: At, new: New, attrs: &SetAttrs) -> Result<(Node, Delta)> {
        let (made, delta) = self.make_at(cx, at, new, attrs)?;
        self.settled(cx, &[&made, at.dir], ())?;
        Ok((made, delta))
    }

    fn link(&self, cx: &Cx, node: &Node, at: At) -> Result<(Attrs, Delta)> {
        self.settled(cx, &[node, at.dir], self.link_at(cx, node, at)?)
    }

    fn rename(
        &self,
        cx: &Cx,
        node: &Node,
        from: At,
        to: At,
        replaced: Option<&Node>,
    ) -> Result<(Delta, Delta)> {
        let deltas = self.move_to(cx, node, (from, to), replaced)?;
        let dirs = if from.dir.id == to.dir.id { &[to.dir][..] } else { &[to.dir, from.dir] };
        self.settled(cx, dirs, deltas)
    }

    fn remove(&self, cx: &Cx, node: &Node, at: At) -> Result<Delta> {
        self.settled(cx, &[at.dir], self.remove_at(cx, node, at)?)
    }

    fn read(
        &self,
        cx: &Cx,
        file: &Node,
        offset: u64,
        count: usize,
        out: &mut dyn ReadSink,
    ) -> Result<bool> {
        self.read_at(cx, Spot { file, offset }, count, out.buffer())
    }

    fn write(
        &self,
        cx: &Cx,
        file: &Node,
        offset: u64,
        data: &[u8],
        stability: Stability,
    ) -> Result<Written> {
        let written = self.write_at(cx, Spot { file, offset }, data)?;
        self.commit(cx, file, stability).and(Ok(written))
    }

    fn commit(&self, cx: &Cx, file: &Node, stability: Stability) -> Result<Verifier> {
        if !file.attrs.is_dir() {
            require_file(&file.attrs)?;
        }
        if stability != Stability::Unstable {
            self.sync(cx, file)?;
        }
        Ok(self.verifier())
    }

    fn volume(&self, cx: &Cx, node: &Node) -> Result<Volume> {
        let node = self.own(node)?;
        let volume = Volume {
            total_bytes: 0,
            free_bytes: 0,
            available_bytes: 0,
            total_files: 0,
            free_files: 0,
            max_file_size: vfs::extent::MAX_OFFSET,
            max_links: MAX_LINKS,
            max_name_len: u8::MAX.into(),
            max_target_len: New::MAX_TARGET_LEN,
            max_xattr_name_len: xattr::MAX_NAME_LEN,
            has_acls: self.has(flags::XATTRS),
            has_xattrs: self.has(flags::XATTRS),
            can_clone: false,
            immutable: false,
        };
        Ok(with_usage(volume, self.try_ask(cx, |call| call.usage(&node))?.unwrap_or_default()))
    }

    fn acl(&self, cx: &Cx, node: &Node, kind: AclKind) -> Result<Option<Acl>> {
        let node = self.fresh(cx, node)?;
        let implied = (kind == AclKind::Access).then(|| Acl::from_mode(node.attrs.mode));
        Ok(self.stored_acl(cx, &node, kind)?.or(implied))
    }

    fn set_acl(&self, cx: &Cx, node: &Node, kind: AclKind, acl: Option<&Acl>) -> Result<Delta> {
        let delta = self.change(cx, node, |node| self.replace_acl(cx, node, kind, acl))?;
        self.settled(cx, &[node], delta)
    }

    fn xattr(&self, cx: &Cx, node: &Node, name: &[u8]) -> Result<Vec<u8>> {
        if !cx.reserved_xattrs {
            xattr::check_read(node.attrs.kind, name)?;
        }
        self.require(cx, node, Rights::READ)?;
        self.user_xattr(cx, node, name)
    }

    fn xattr_names(&self, cx: &Cx, node: &Node) -> Result<Vec<Vec<u8>>> {
        self.user_xattr_names(cx, node)
    }

    fn set_xattr(&self, cx: &Cx, node: &Node, name: &[u8], edit: XattrEdit) -> Result<Delta> {
        let delta = self.change(cx, node, |node| {
            if !cx.reserved_xattrs {
                xattr::check_edit(node.attrs.kind, name, edit)?;
            }
            self.edit_xattr(cx, node, name, edit)
        });
        self.settled(cx, &[node], delta?)
    }

    fn seek(&self, cx: &Cx, at: Spot, content: Content) -> Result<Option<u64>> {
        self.seek_from(cx, at, content)
    }

    fn allocate(&self, cx: &Cx, at: Spot, len: u64, space: Space) -> Result<Delta> {
        self.settled(cx, &[at.file], self.allocate_at(cx, at, len, space)?)
    }

    fn copy(&self, cx: &Cx, from: Spot, to: Spot, len: u64, how: Copying) -> Result<Written> {
        self.copy_between(cx, (from, to), len, how)
    }

    fn open(&self, cx: &Cx, file: &Node, access: Rights) -> Result<Box<dyn Opened>> {
        let _turn = self.turns.take(cx, [file]);
        let file = self.fresh(cx, file)?;
        require_file(&file.attrs)?;
        if access.contains(Rights::READ) {
            self.require_readable_file(cx, &file)?;
        }
        if access.contains(Rights::WRITE) {
            self.require_writable_file(cx, &file)?;
        }
        self.try_ask(cx, |call| call.open(&node_out(&file), access.bits()))?;
        let feeds = self.has(flags::TELLS_ALL).then(|| Arc::clone(&self.feeds));
        let own_part = Box::new(Leasable { key: file.key, id: file.id, feeds });
        Ok(Box::new(Held::new(&self.plugin, cx, &file, own_part)))
    }

    fn watch(&self, cx: &Cx, dir: &Node, watch: &mut Watch) -> Result<Heard> {
        self.require_of_dir(cx, dir, Rights::READ)?;
        watch.start(|inbox| {
            let _turn = self.turns.take(cx, [dir]);
            let feed = self.feeds.watch(dir.id, inbox, self.has(flags::TELLS_ALL));
            let learn = &mut |entry: &Listed| match entry.id {
                Some(id) if self.feeds.learn(dir.id, entry.name.as_bytes(), id) => {
                    ControlFlow::Continue(())
                }
                _ => ControlFlow::Break(()),
            };
            let knows_enough =
                inbox.interest == Interest::Names || self.entries(cx, dir, Cookie::START, learn)?;
            if knows_enough { Ok(Box::new(feed)) } else { Err(Error::Delay) }
        })?;
        Ok(watch.collect())
    }
}
