//! The layer as the server sees it.

use std::path::PathBuf;

use plugin::{Call, Edit};
use vfs::xattr::MAX_VALUE_LEN;
use vfs::{
    Acl, AclKind, At, Attrs, Content, Cookie, Copying, Cx, Delta, Detail, Error, Fs, Heard,
    ListSink, New, Node, NodeId, Opened, ReadSink, Result, Rights, SetAttrs, Space, Spot,
    Stability, Time, Verifier, Volume, Watch, Written, XattrEdit,
};

use super::Layer;
use super::below::{Below, Given};
use crate::convert::{USER, edit_out, id_out, new_out, set_out, with_usage};
use crate::held::Held;
use crate::stand_ins;

impl Layer {
    /// For a call that names one node.
    fn ask_of<T>(
        &self,
        cx: &Cx,
        node: &Node,
        ask: impl Fn(&Call, &plugin::Node) -> plugin::Result<T>,
    ) -> Result<T> {
        let node = self.given(node);
        self.ask(&self.below(cx, &[&node]), |call| ask(call, &node.out))
    }

    fn put_xattr(&self, cx: &Cx, node: &Node, name: &[u8], edit: (&[u8], Edit)) -> Result<Delta> {
        let given = [&self.given(node)];
        let below = self.below(cx, &given);
        self.ask(&below, |call| call.set_xattr(&given[0].out, name, edit.0, edit.1))?;
        self.delta(&below, given[0])
    }

    fn verifier(&self, below: &Below, file: &Given) -> Result<Verifier> {
        let ask = || self.inner.commit(below.cx, file.node, Stability::Unstable);
        below.verifier.get().map_or_else(ask, Ok)
    }

    fn written(&self, below: &Below, file: &Given, count: usize, most: u64) -> Result<Written> {
        if count as u64 > most {
            return Err(self.plugin.fault("an impossible count of bytes written"));
        }
        Ok(Written {
            count,
            delta: self.delta(below, file)?,
            verifier: self.verifier(below, file)?,
        })
    }
}

impl Fs for Layer {
    fn root(&self, cx: &Cx) -> Result<Node> {
        self.find(&self.below(cx, &[]), |call| call.root())
    }

    fn resolve(&self, cx: &Cx, id: &NodeId) -> Result<Node> {
        let asked = id_out(id);
        let found = self.find(&self.below(cx, &[]), |call| call.resolve(&asked))?;
        if found.id == *id { Ok(found) } else { Err(self.plugin.fault("another file for an id")) }
    }

    fn lookup(&self, cx: &Cx, at: At) -> Result<Node> {
        let dir = self.given(at.dir);
        self.find(&self.below(cx, &[&dir]), |call| call.lookup(&dir.out, at.name.as_bytes()))
    }

    fn parent(&self, cx: &Cx, dir: &Node) -> Result<Node> {
        let dir = self.given(dir);
        self.find(&self.below(cx, &[&dir]), |call| call.parent(&dir.out))
    }

    fn local_path(&self, node: &Node) -> Result<Option<PathBuf>> {
        self.inner.local_path(self.original(node))
    }

    fn access(&self, cx: &Cx, node: &Node) -> Result<Rights> {
        self.ask_of(cx, node, |call, node| call.access(node)).map(Rights::from_bits_truncate)
    }

    fn set_attrs(
        &self,
        cx: &Cx,
        node: &Node,
        set: &SetAttrs,
        if_ctime: Option<Time>,
    ) -> Result<Delta> {
        let (given, set) = ([&self.given(node)], set_out(set));
        let below = self.below(cx, &given);
        // The client knows the time that was shown.
        let as_below = |it| if it == node.attrs.ctime { given[0].node.attrs.ctime } else { it };
        below.if_ctime.set(if_ctime.map(as_below));
        self.ask(&below, |call| call.set_attrs(&given[0].out, &set))?;
        self.delta(&below, given[0])
    }

    fn read_link(&self, cx: &Cx, node: &Node) -> Result<Vec<u8>> {
        self.plugin.link_target(|out| self.ask_of(cx, node, |call, link| call.read_link(link, out)))
    }

    fn list(
        &self,
        cx: &Cx,
        dir: &Node,
        after: Cookie,
        detail: Detail,
        sink: ListSink,
    ) -> Result<bool> {
        self.list_from(cx, (dir, after), detail, sink)
    }

    fn make(&self, cx: &Cx, at: At, new: New, attrs: &SetAttrs) -> Result<(Node, Delta)> {
        let (given, what) = ([&self.given(at.dir)], new_out(new, attrs));
        let below = self.below(cx, &given);
        let made = self.find(&below, |call| call.make(&given[0].out, at.name.as_bytes(), &what))?;
        Ok((made, self.delta(&below, given[0])?))
    }

    fn link(&self, cx: &Cx, node: &Node, at: At) -> Result<(Attrs, Delta)> {
        let given @ [node, dir] = [&self.given(node), &self.given(at.dir)];
        let below = self.below(cx, &given);
        self.ask(&below, |call| call.link(&node.out, &dir.out, at.name.as_bytes()))?;
        Ok((self.delta(&below, node)?.after, self.delta(&below, dir)?))
    }

    fn rename(
        &self,
        cx: &Cx,
        node: &Node,
        from: At,
        to: At,
        replaced: Option<&Node>,
    ) -> Result<(Delta, Delta)> {
        let [node, old, new] = [node, from.dir, to.dir].map(|node| self.given(node));
        let replaced = replaced.map(|node| self.given(node));
        let given = [&node, &old, &new, replaced.as_ref().unwrap_or(&node)];
        let (below, replaced) = (self.below(cx, &given), replaced.as_ref().map(|it| &it.out));
        let (from, to) = (from.name.as_bytes(), to.name.as_bytes());
        self.ask(&below, |call| call.rename(&node.out, &old.out, from, &new.out, to, replaced))?;
        Ok((self.delta(&below, &old)?, self.delta(&below, &new)?))
    }

    fn remove(&self, cx: &Cx, node: &Node, at: At) -> Result<Delta> {
        let given @ [node, dir] = [&self.given(node), &self.given(at.dir)];
        let below = self.below(cx, &given);
        self.ask(&below, |call| call.remove(&node.out, &dir.out, at.name.as_bytes()))?;
        self.delta(&below, dir)
    }

    fn read(
        &self,
        cx: &Cx,
        file: &Node,
        offset: u64,
        count: usize,
        out: &mut dyn ReadSink,
    ) -> Result<bool> {
        self.read_at(cx, Spot { file, offset }, count, out)
    }

    fn write(
        &self,
        cx: &Cx,
        file: &Node,
        offset: u64,
        data: &[u8],
        stability: Stability,
    ) -> Result<Written> {
        let given @ [file] = [&self.given(file)];
        let mut below = self.below(cx, &given);
        below.stability = Some(stability);
        let count = self.ask(&below, |call| call.write(&file.out, offset, data))?;
        self.written(&below, file, count, data.len() as u64)
    }

    fn commit(&self, cx: &Cx, file: &Node, stability: Stability) -> Result<Verifier> {
        let given @ [file] = [&self.given(file)];
        let mut below = self.below(cx, &given);
        below.stability = Some(stability);
        if stability != Stability::Unstable {
            self.ask(&below, |call| call.commit(&file.out))?;
        }
        // If the layer has not passed it on, it is still owed.
        below.committed.get().map_or_else(|| self.inner.commit(cx, file.node, stability), Ok)
    }

    fn volume(&self, cx: &Cx, node: &Node) -> Result<Volume> {
        let given @ [node] = [&self.given(node)];
        let below = self.below(cx, &given);
        let usage = self.ask(&below, |call| call.usage(&node.out))?;
        let volume = below.volume.get().map_or_else(|| self.inner.volume(cx, node.node), Ok)?;
        let keeps_data = !self.may_change_data();
        let can_clone = volume.can_clone && (keeps_data || self.ops().copy.is_some());
        let immutable = volume.immutable && keeps_data && self.ops().adjust.is_none();
        Ok(with_usage(Volume { can_clone, immutable, ..volume }, usage))
    }

    fn acl(&self, cx: &Cx, node: &Node, kind: AclKind) -> Result<Option<Acl>> {
        let name = kind.xattr_name().as_bytes();
        let get =
            |out: &plugin::Data| self.ask_of(cx, node, |call, it| call.get_xattr(it, name, out));
        let mut acl = self.plugin.acl(get)?;
        if kind == AclKind::Access {
            let (shown, acl) =
                (node.stored().mode, acl.get_or_insert(Acl::from_mode(node.stored().mode)));
            if shown != self.original(node).stored().mode {
                acl.set_mode(shown);
            }
        }
        Ok(acl)
    }

    fn set_acl(&self, cx: &Cx, node: &Node, kind: AclKind, acl: Option<&Acl>) -> Result<Delta> {
        let value = acl.map(Acl::to_xattr);
        let edit = edit_out(value.as_deref().map_or(XattrEdit::Remove, XattrEdit::Set));
        self.put_xattr(cx, node, kind.xattr_name().as_bytes(), edit)
    }

    fn xattr(&self, cx: &Cx, node: &Node, name: &[u8]) -> Result<Vec<u8>> {
        let name = [USER, name].concat();
        let get =
            |out: &plugin::Data| self.ask_of(cx, node, |call, it| call.get_xattr(it, &name, out));
        self.plugin.gather(MAX_VALUE_LEN, get)
    }

    fn xattr_names(&self, cx: &Cx, node: &Node) -> Result<Vec<Vec<u8>>> {
        self.plugin.xattr_names(|out| self.ask_of(cx, node, |call, it| call.list_xattrs(it, out)))
    }

    fn set_xattr(&self, cx: &Cx, node: &Node, name: &[u8], edit: XattrEdit) -> Result<Delta> {
        self.put_xattr(cx, node, &[USER, name].concat(), edit_out(edit))
    }

    fn seek(&self, cx: &Cx, at: Spot, content: Content) -> Result<Option<u64>> {
        let given @ [file] = [&self.given(at.file)];
        let seek = |call: &Call| match call.seek(&file.out, at.offset, content == Content::Hole) {
            Err(plugin::Error::PAST_THE_END) => Ok(None),
            found => found.map(Some),
        };
        let below = self.below(cx, &given);
        match self.try_ask(&below, seek)? {
            Some(Some(found)) if found < at.offset => {
                Err(self.plugin.fault("a place before the start"))
            }
            Some(found) => Ok(found),
            None if self.may_change_data() => stand_ins::seek(self, cx, at, content),
            None => below.ask(seek),
        }
    }

    fn allocate(&self, cx: &Cx, at: Spot, len: u64, space: Space) -> Result<Delta> {
        let given @ [file] = [&self.given(at.file)];
        let allocate =
            |call: &Call| call.allocate(&file.out, at.offset, len, space == Space::Punch);
        let below = self.below(cx, &given);
        match self.try_ask(&below, allocate)? {
            Some(()) => {}
            None if self.may_change_data() => return Err(Error::Unsupported),
            None => below.ask(allocate)?,
        }
        self.delta(&below, file)
    }

    fn copy(&self, cx: &Cx, from: Spot, to: Spot, len: u64, how: Copying) -> Result<Written> {
        let given @ [source, target] = [&self.given(from.file), &self.given(to.file)];
        let clone = how == Copying::Clone;
        let copy =
            |it: &Call| it.copy(&source.out, from.offset, &target.out, to.offset, len, clone);
        let mut below = self.below(cx, &given);
        below.stability = (!clone).then_some(Stability::Unstable);
        let count = match self.try_ask(&below, copy)? {
            Some(count) => count,
            None if self.may_change_data() => {
                return stand_ins::copy(self, cx, (from, to), len, how);
            }
            None => below.ask(copy)?,
        };
        self.written(&below, target, count, if len == 0 { u64::MAX } else { len })
    }

    fn open(&self, cx: &Cx, file: &Node, access: Rights) -> Result<Box<dyn Opened>> {
        let given @ [file] = [&self.given(file)];
        let below = self.below(cx, &given);
        self.ask(&below, |call| call.open(&file.out, access.bits()))?;
        let opened =
            below.opened.take().map_or_else(|| self.inner.open(cx, file.node, access), Ok)?;
        if self.ops().close.is_none() && self.ops().lock.is_none() {
            return Ok(opened);
        }
        Ok(Box::new(Held::new(&self.plugin, cx, file.node, opened)))
    }

    fn watch(&self, cx: &Cx, dir: &Node, watch: &mut Watch) -> Result<Heard> {
        self.hear(cx, dir, watch)
    }
}
