//! A plug-in that keeps files.
//!
//! The plug-in only stores. Permissions, ACLs, the order of changes, the attributes before and
//! after each, the write verifier and change notification are all done here.

mod data;
mod feeds;
mod fs;
mod listing;
mod names;
mod rules;
mod turns;
mod xattrs;

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use plugin::{Call, Event, flags};
use vfs::{Attrs, Cx, Delta, Error, FileKey, Node, NodeId, Position, Result, Verifier};

pub(crate) use self::feeds::Feeds;
use self::turns::Turns;
use crate::convert::{attrs_in, caller_out, error_in, id_in, id_out, node_out};
use crate::open::Open;
use crate::{Answer, Controlled, Library, LoadError};

pub struct Driver {
    plugin: Arc<Open>,
    /// Every node's pin. It is the same for the same library and configuration.
    origin: Arc<Origin>,
    root: OnceLock<NodeId>,
    verifier: AtomicU64,
    turns: Turns,
    feeds: Arc<Feeds>,
}

struct Origin([u8; 32]);

impl Driver {
    pub fn open(library: &Library, config: &str) -> Result<Self, LoadError> {
        let feeds = Arc::default();
        let plugin = library.open(config, Arc::downgrade(&feeds))?;
        let plugin::abi::Table { role, flags, ops, .. } = *plugin.instance.table();
        if role != plugin::abi::DRIVER {
            return Err(LoadError::Role("driver"));
        }
        if flags & !(flags::WRITABLE | flags::XATTRS | flags::TELLS_ALL) != 0 {
            return Err(LoadError::Flags);
        }
        let needed = [
            ("root", ops.root.is_some()),
            ("resolve", ops.resolve.is_some()),
            ("lookup", ops.lookup.is_some()),
            ("parent", ops.parent.is_some()),
            ("list", ops.list.is_some()),
            ("read", ops.read.is_some()),
        ];
        if let Some((name, _)) = needed.into_iter().find(|(_, is_there)| !is_there) {
            return Err(LoadError::Lacks(name));
        }
        let origin = blake3::hash(format!("{}?{config}", plugin.name).as_bytes());
        Ok(Self {
            plugin,
            origin: Arc::new(Origin(origin.into())),
            root: OnceLock::new(),
            verifier: RandomState::new().hash_one(()).into(),
            turns: Turns::default(),
            feeds,
        })
    }

    fn has(&self, flag: u32) -> bool {
        self.plugin.has(flag)
    }

    fn require_writable(&self) -> Result<()> {
        if self.has(flags::WRITABLE) { Ok(()) } else { Err(Error::ReadOnly) }
    }

    /// `None` if the plug-in lacks the call.
    fn try_ask<T>(
        &self,
        cx: &Cx,
        ask: impl FnOnce(&Call) -> plugin::Result<T>,
    ) -> Result<Option<T>> {
        // The thread may last have acted as a client of another export.
        sys::credentials::act_as_server().map_err(|_| Error::Io)?;
        match ask(&self.plugin.instance.call(caller_out(cx.caller), None)) {
            Err(plugin::Error::DEFAULT) => Ok(None),
            answer => answer.map(Some).map_err(error_in),
        }
    }

    fn ask<T>(&self, cx: &Cx, ask: impl FnOnce(&Call) -> plugin::Result<T>) -> Result<T> {
        self.try_ask(cx, ask)?.ok_or(Error::Unsupported)
    }

    fn checked(&self, node: &plugin::Node) -> Result<(NodeId, Attrs)> {
        let id = id_in(&node.id).ok_or_else(|| self.plugin.fault("a node without an id"))?;
        let attrs = attrs_in(&node.attrs).ok_or_else(|| self.plugin.fault("impossible attributes"));
        Ok((id, Attrs { fs_id: words(&self.origin.0)[0], ..attrs? }))
    }

    fn node(&self, cx: &Cx, node: &plugin::Node) -> Result<Node> {
        let (id, attrs) = self.checked(node)?;
        let root = match self.root.get() {
            Some(root) => root,
            None => {
                let (root, _) = self.checked(&self.ask(cx, |call| call.root())?)?;
                self.root.get_or_init(|| root)
            }
        };
        let position = if id == *root { Position::Root } else { Position::Inside };
        let key = FileKey(words(blake3::keyed_hash(&self.origin.0, id.as_bytes()).as_bytes()));
        Ok(Node::new(id, key, attrs, position, self.origin.clone()))
    }

    fn by_id(&self, cx: &Cx, id: &NodeId) -> Result<Node> {
        let found = match self.ask(cx, |call| call.resolve(&id_out(id))) {
            Err(Error::NotFound) => return Err(Error::Stale),
            found => self.node(cx, &found?)?,
        };
        // A driver that reads only a part of the id has found some other file.
        if found.id == *id { Ok(found) } else { Err(Error::Stale) }
    }

    /// The node as the plug-in is given it.
    fn own(&self, node: &Node) -> Result<plugin::Node> {
        let is_own = std::ptr::eq(node.pin::<Origin>()?, &*self.origin);
        if is_own { Ok(node_out(node)) } else { Err(Error::CrossDevice) }
    }

    fn fresh(&self, cx: &Cx, node: &Node) -> Result<Node> {
        self.own(node)?;
        self.by_id(cx, &node.id)
    }

    fn delta_since(&self, cx: &Cx, old: &Node) -> Result<Delta> {
        Ok(Delta { before: old.attrs.before(), after: self.by_id(cx, &old.id)?.attrs })
    }

    /// Runs `change` on the node as it is now, with no other change in between. It returns what
    /// watchers are to hear, if it did anything.
    fn change(
        &self,
        cx: &Cx,
        node: &Node,
        change: impl FnOnce(&Node) -> Result<Option<Event>>,
    ) -> Result<Delta> {
        self.require_writable()?;
        let _turn = self.turns.take(cx, [node]);
        let node = self.fresh(cx, node)?;
        if let Some(event) = change(&node)? {
            let (node, is_dir) = (id_out(&node.id), node.attrs.is_dir());
            self.feeds.post(&plugin::Change { event, node, is_dir, ..Default::default() });
        }
        self.delta_since(cx, &node)
    }

    fn verifier(&self) -> Verifier {
        Verifier(self.verifier.load(SeqCst))
    }

    /// After a failure, clients send their unstable writes again.
    fn sync(&self, cx: &Cx, node: &Node) -> Result<()> {
        let node = self.own(node)?;
        if self.has(flags::WRITABLE) && self.plugin.instance.table().ops.commit.is_some() {
            (cx.will_block)();
            let outcome = self.try_ask(cx, |call| call.commit(&node));
            outcome.inspect_err(|_| _ = self.verifier.fetch_add(1, SeqCst))?;
        }
        Ok(())
    }

    /// Passes on `done` once its changes to `nodes` are as stable as the caller needs them.
    fn settled<T>(&self, cx: &Cx, nodes: &[&Node], done: T) -> Result<T> {
        nodes.iter().filter(|_| cx.durable).try_for_each(|node| self.sync(cx, node))?;
        Ok(done)
    }
}

impl Controlled for Driver {
    fn control(&self, request: &[u8]) -> Option<Answer> {
        self.plugin.control(None, request)
    }
}

fn words(hash: &[u8; 32]) -> [u64; 3] {
    std::array::from_fn(|index| u64::from_le_bytes(hash.as_chunks().0[index]))
}
