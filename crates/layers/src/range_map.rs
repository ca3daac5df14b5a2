//! The border between a client's ids and the server's.
//!
//! Callers and the owners that they set are mapped on the way in, and every set of attributes on
//! the way out. The squash options act here too, so every export has this layer.

mod acl;

use std::path::PathBuf;
use std::sync::Arc;

use activity::Cause;
use identity::Accounts;
use rules::IdKind::{Group, User};
use rules::{IdKind, IdMap, Mapped};
use vfs::mode::{SET_GID, SET_UID};
use vfs::{
    Acl, AclKind, At, Attrs, Caller, Content, Cookie, Copying, Cx, Delta, Detail, Error, Fs, Heard,
    ListSink, Listed, New, Node, NodeId, Opened, Ownership, ReadSink, Result, Rights, SetAttrs,
    Space, Spot, Stability, Time, Verifier, Volume, Watch, Written, XattrEdit,
};

pub struct RangeMap {
    inner: Arc<dyn Fs>,
    map: IdMap,
    groups: Option<Arc<dyn Accounts>>,
    trusts_gid: bool,
}

impl RangeMap {
    /// With `groups`, a user's supplementary groups come from there instead of from the client.
    pub fn new(inner: Arc<dyn Fs>, map: IdMap, groups: Option<Arc<dyn Accounts>>) -> Self {
        Self { inner, map, groups, trusts_gid: true }
    }

    /// Lets the client only choose among the groups that the server knows its user to have.
    pub fn trusting_no_group(self) -> Self {
        Self { trusts_gid: false, ..self }
    }

    /// Runs `call` as the server user that the caller becomes.
    pub fn enter<T>(&self, cx: &Cx, call: impl FnOnce(&Cx) -> Result<T>) -> Result<T> {
        let mapped = self.mapped(cx).ok_or_else(|| refuse(cx))?;
        // A caller that ends up anonymous has not been shown to be the user with that id.
        let managed = if mapped.anonymous { None } else { self.managed_groups(cx, mapped.uid)? };
        let (gid, groups) = match managed.as_deref() {
            Some(groups) if self.trusts_gid || groups.contains(&mapped.gid) => (mapped.gid, groups),
            None if self.trusts_gid => (mapped.gid, &mapped.groups[..]),
            Some(groups @ [primary, ..]) => (*primary, groups),
            _ => (self.map.anon_gid, &[][..]),
        };
        call(&Cx { caller: Caller { uid: mapped.uid, gid, groups }, ..*cx })
    }

    fn mapped(&self, cx: &Cx) -> Option<Mapped> {
        if cx.may_only_mount { None } else { self.map.caller(&cx.caller) }
    }

    /// The same for the calls that mounting takes, which a refused caller may make as anonymous.
    fn enter_to_mount<T>(&self, cx: &Cx, call: impl FnOnce(&Cx) -> Result<T>) -> Result<T> {
        if self.may_only_mount(cx) {
            call(&Cx { caller: self.map.anonymous().as_caller(), ..*cx })
        } else {
            self.enter(cx, call)
        }
    }

    fn may_only_mount(&self, cx: &Cx) -> bool {
        cx.mounting && self.mapped(cx).is_none()
    }

    fn managed_groups(&self, cx: &Cx, uid: u32) -> Result<Option<Arc<[u32]>>> {
        let Some(source) = &self.groups else { return Ok(None) };
        let user = source.user_by_uid(uid, cx.will_block);
        let user = user.map_err(|_| noted(Cause::NameService, Error::Delay))?;
        Ok(user.map(|identity::User { groups, .. }| {
            if self.map.root_squash && groups.contains(&0) {
                groups.iter().map(|&gid| if gid == 0 { self.map.anon_gid } else { gid }).collect()
            } else {
                groups
            }
        }))
    }

    fn owner_inward(&self, kind: IdKind, id: Option<u32>) -> Result<Option<u32>> {
        let unmapped = || noted(Cause::UnmappedId, Error::Invalid);
        id.map(|id| self.map.owner_inward(kind, id).ok_or_else(unmapped)).transpose()
    }

    /// Tools such as `cp -p` set the owner that they see. That is no change, even where the id
    /// stands for several on the server or for none.
    fn changes_inward(&self, node: &Node, set: &SetAttrs) -> Result<SetAttrs> {
        let change = |kind, asked: Option<u32>, stored| {
            let shown = self.map.owner_outward(kind, stored).id;
            self.owner_inward(kind, asked.filter(|&id| id != shown))
        };
        let uid = change(User, set.uid, node.stored().uid)?;
        Ok(SetAttrs { uid, gid: change(Group, set.gid, node.stored().gid)?, ..*set })
    }

    /// Some clients name their own ids, or the directory's group, on every create. That must not
    /// keep a squashed caller from making files.
    fn new_attrs_inward(&self, caller: &Caller, dir: &Node, asked: &SetAttrs) -> Result<SetAttrs> {
        let own_uid = self.map.on_client(User, caller.uid);
        let own_gid = self.map.on_client(Group, caller.gid);
        let is_usual =
            |gid| gid == own_gid || gid == self.map.owner_outward(Group, dir.stored().gid).id;
        let gid = match self.owner_inward(Group, asked.gid) {
            Err(_) if asked.gid.is_some_and(is_usual) => None,
            mapped => mapped?,
        };
        let uid = self.owner_inward(User, asked.uid.filter(|&uid| uid != own_uid))?;
        Ok(SetAttrs { uid, gid, ..*asked })
    }

    fn ownership_outward(&self, Ownership { uid, gid, mode }: Ownership) -> Ownership {
        let (user, group) = (self.map.owner_outward(User, uid), self.map.owner_outward(Group, gid));
        let stripped = if user.strip_set_id || group.strip_set_id { SET_UID | SET_GID } else { 0 };
        Ownership { uid: user.id, gid: group.id, mode: mode & !stripped }
    }

    fn attrs_outward(&self, attrs: Attrs) -> Attrs {
        attrs.owned(self.ownership_outward(attrs.ownership()))
    }

    fn node_outward(&self, mut node: Node) -> Node {
        node.attrs = self.attrs_outward(node.attrs);
        node
    }

    fn delta_outward(&self, delta: Delta) -> Delta {
        Delta { after: self.attrs_outward(delta.after), ..delta }
    }

    fn written_outward(&self, written: Written) -> Written {
        Written { delta: self.delta_outward(written.delta), ..written }
    }
}

fn refuse(cx: &Cx) -> Error {
    noted(if cx.may_only_mount { Cause::NoGrant } else { Cause::UnmappedId }, Error::Denied)
}

#[cold]
fn noted(cause: Cause, answer: Error) -> Error {
    activity::note_refusal(cause);
    answer
}

impl Fs for RangeMap {
    fn root(&self, cx: &Cx) -> Result<Node> {
        Ok(self.node_outward(self.enter_to_mount(cx, |cx| self.inner.root(cx))?))
    }

    fn resolve(&self, cx: &Cx, id: &NodeId) -> Result<Node> {
        let node = self.enter_to_mount(cx, |cx| self.inner.resolve(cx, id))?;
        if !node.attrs.is_dir() && self.may_only_mount(cx) {
            return Err(refuse(cx));
        }
        Ok(self.node_outward(node))
    }

    fn lookup(&self, cx: &Cx, at: At) -> Result<Node> {
        Ok(self.node_outward(self.enter_to_mount(cx, |cx| self.inner.lookup(cx, at))?))
    }

    fn parent(&self, cx: &Cx, dir: &Node) -> Result<Node> {
        Ok(self.node_outward(self.enter_to_mount(cx, |cx| self.inner.parent(cx, dir))?))
    }

    fn local_path(&self, node: &Node) -> Result<Option<PathBuf>> {
        self.inner.local_path(node)
    }

    fn access(&self, cx: &Cx, node: &Node) -> Result<Rights> {
        self.enter(cx, |cx| self.inner.access(cx, node))
    }

    fn set_attrs(
        &self,
        cx: &Cx,
        node: &Node,
        set: &SetAttrs,
        if_ctime: Option<Time>,
    ) -> Result<Delta> {
        let delta = self.enter(cx, |cx| {
            self.inner.set_attrs(cx, node, &self.changes_inward(node, set)?, if_ctime)
        })?;
        Ok(self.delta_outward(delta))
    }

    fn read_link(&self, cx: &Cx, node: &Node) -> Result<Vec<u8>> {
        self.enter_to_mount(cx, |cx| self.inner.read_link(cx, node))
    }

    fn list(
        &self,
        cx: &Cx,
        dir: &Node,
        after: Cookie,
        detail: Detail,
        sink: ListSink,
    ) -> Result<bool> {
        // An entry mostly has the owner and mode of the one before.
        let mut last = None;
        let mut outward = |stored| match last {
            Some((same, shown)) if same == stored => shown,
            _ => last.insert((stored, self.ownership_outward(stored))).1,
        };
        self.enter(cx, |cx| {
            self.inner.list(cx, dir, after, detail, &mut |entry| {
                let attrs =
                    entry.attrs.as_ref().map(|attrs| attrs.owned(outward(attrs.ownership())));
                sink(&Listed { attrs, ..*entry })
            })
        })
    }

    fn make(&self, cx: &Cx, at: At, new: New, attrs: &SetAttrs) -> Result<(Node, Delta)> {
        let client = &cx.caller;
        let (node, delta) = self.enter(cx, |cx| {
            self.inner.make(cx, at, new, &self.new_attrs_inward(client, at.dir, attrs)?)
        })?;
        Ok((self.node_outward(node), self.delta_outward(delta)))
    }

    fn link(&self, cx: &Cx, node: &Node, at: At) -> Result<(Attrs, Delta)> {
        let (attrs, delta) = self.enter(cx, |cx| self.inner.link(cx, node, at))?;
        Ok((self.attrs_outward(attrs), self.delta_outward(delta)))
    }

    fn rename(
        &self,
        cx: &Cx,
        node: &Node,
        from: At,
        to: At,
        replaced: Option<&Node>,
    ) -> Result<(Delta, Delta)> {
        let (from, to) = self.enter(cx, |cx| self.inner.rename(cx, node, from, to, replaced))?;
        Ok((self.delta_outward(from), self.delta_outward(to)))
    }

    fn remove(&self, cx: &Cx, node: &Node, at: At) -> Result<Delta> {
        Ok(self.delta_outward(self.enter(cx, |cx| self.inner.remove(cx, node, at))?))
    }

    fn read(
        &self,
        cx: &Cx,
        file: &Node,
        offset: u64,
        count: usize,
        out: &mut dyn ReadSink,
    ) -> Result<bool> {
        self.enter(cx, |cx| self.inner.read(cx, file, offset, count, out))
    }

    fn write(
        &self,
        cx: &Cx,
        file: &Node,
        offset: u64,
        data: &[u8],
        stability: Stability,
    ) -> Result<Written> {
        let written = self.enter(cx, |cx| self.inner.write(cx, file, offset, data, stability))?;
        Ok(self.written_outward(written))
    }

    fn commit(&self, cx: &Cx, file: &Node, stability: Stability) -> Result<Verifier> {
        self.enter(cx, |cx| self.inner.commit(cx, file, stability))
    }

    fn volume(&self, cx: &Cx, node: &Node) -> Result<Volume> {
        self.enter_to_mount(cx, |cx| self.inner.volume(cx, node))
    }

    fn acl(&self, cx: &Cx, node: &Node, kind: AclKind) -> Result<Option<Acl>> {
        let stored = self.enter(cx, |cx| self.inner.acl(cx, node, kind))?;
        Ok(stored.map(|stored| acl::outward(&self.map, stored)))
    }

    fn set_acl(&self, cx: &Cx, node: &Node, kind: AclKind, acl: Option<&Acl>) -> Result<Delta> {
        let delta = self.enter(cx, |cx| {
            let inward = |asked| acl::inward(&self.map, asked, self.inner.acl(cx, node, kind)?);
            self.inner.set_acl(cx, node, kind, acl.map(inward).transpose()?.as_ref())
        })?;
        Ok(self.delta_outward(delta))
    }

    fn xattr(&self, cx: &Cx, node: &Node, name: &[u8]) -> Result<Vec<u8>> {
        self.enter(cx, |cx| self.inner.xattr(cx, node, name))
    }

    fn xattr_names(&self, cx: &Cx, node: &Node) -> Result<Vec<Vec<u8>>> {
        self.enter(cx, |cx| self.inner.xattr_names(cx, node))
    }

    fn set_xattr(&self, cx: &Cx, node: &Node, name: &[u8], edit: XattrEdit) -> Result<Delta> {
        Ok(self.delta_outward(self.enter(cx, |cx| self.inner.set_xattr(cx, node, name, edit))?))
    }

    fn seek(&self, cx: &Cx, at: Spot, content: Content) -> Result<Option<u64>> {
        self.enter(cx, |cx| self.inner.seek(cx, at, content))
    }

    fn allocate(&self, cx: &Cx, at: Spot, len: u64, space: Space) -> Result<Delta> {
        Ok(self.delta_outward(self.enter(cx, |cx| self.inner.allocate(cx, at, len, space))?))
    }

    fn copy(&self, cx: &Cx, from: Spot, to: Spot, len: u64, how: Copying) -> Result<Written> {
        Ok(self.written_outward(self.enter(cx, |cx| self.inner.copy(cx, from, to, len, how))?))
    }

    fn open(&self, cx: &Cx, file: &Node, access: Rights) -> Result<Box<dyn Opened>> {
        self.enter(cx, |cx| self.inner.open(cx, file, access))
    }

    fn watch(&self, cx: &Cx, dir: &Node, watch: &mut Watch) -> Result<Heard> {
        self.enter(cx, |cx| self.inner.watch(cx, dir, watch))
    }
}
