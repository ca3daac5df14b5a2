//! A plug-in that stands in front of another file system.
//!
//! Its calls down go to a [`Below`], which lives on the stack for one request. That notes what the
//! interface leaves out, such as pins and deltas, and the answer is put together from both. A call
//! that is only passed on takes no lock and allocates nothing.

mod below;
mod down;
mod fs;
mod streams;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use plugin::Call;
use plugin::abi::Ops;
use plugin::flags::{KEEPS_DATA, KEEPS_NAMES};
use vfs::{Attrs, Caller, Cx, Delta, Fs, Node, NodeId, Result};

use self::below::{Below, Given};
use crate::convert::{attrs_in, attrs_out, caller_out, error_in, id_out, node_out, stored};
use crate::open::Open;
use crate::{Answer, Controlled, Library, LoadError};

pub struct Layer {
    plugin: Arc<Open>,
    inner: Arc<dyn Fs>,
    serial: u64,
}

/// The pin of a node whose attributes the plug-in has changed. What lies below judges by its own.
struct Altered {
    by: u64,
    original: Node,
}

impl Layer {
    pub fn open(library: &Library, config: &str, inner: Arc<dyn Fs>) -> Result<Self, LoadError> {
        static LAYERS: AtomicU64 = AtomicU64::new(0);
        let plugin = library.open(config, Default::default())?;
        if plugin.instance.table().role != plugin::abi::LAYER {
            return Err(LoadError::Role("layer"));
        }
        if plugin.instance.table().flags & !(KEEPS_DATA | KEEPS_NAMES) != 0 {
            return Err(LoadError::Flags);
        }
        Ok(Self { plugin, inner, serial: LAYERS.fetch_add(1, Relaxed) })
    }

    fn ops(&self) -> &Ops {
        &self.plugin.instance.table().ops
    }

    /// Whether the bytes above may differ from those below.
    fn may_change_data(&self) -> bool {
        (self.ops().read.is_some() || self.ops().write.is_some()) && !self.plugin.has(KEEPS_DATA)
    }

    /// Whether the names above may differ from those below.
    fn may_change_names(&self) -> bool {
        (self.ops().lookup.is_some() || self.ops().list.is_some()) && !self.plugin.has(KEEPS_NAMES)
    }

    fn original<'a>(&self, node: &'a Node) -> &'a Node {
        match node.pin::<Altered>() {
            Ok(altered) if altered.by == self.serial => &altered.original,
            _ => node,
        }
    }

    fn given<'a>(&self, node: &'a Node) -> Given<'a> {
        let node = self.original(node);
        Given { node, out: node_out(node) }
    }

    fn below<'a>(&'a self, cx: &'a Cx<'a>, given: &'a [&'a Given<'a>]) -> Below<'a> {
        Below::new(&*self.inner, cx, given)
    }

    /// `None` if the plug-in lacks the call.
    fn try_ask<T>(
        &self,
        below: &Below,
        ask: impl FnOnce(&Call) -> plugin::Result<T>,
    ) -> Result<Option<T>> {
        let caller = caller_out(below.cx.caller);
        match ask(&self.plugin.instance.call(caller, Some(&Call::to(below, caller, None)))) {
            Err(plugin::Error::DEFAULT) => Ok(None),
            answer => answer.map(Some).map_err(error_in),
        }
    }

    /// Passes on what the plug-in lacks.
    fn ask<T>(&self, below: &Below, ask: impl Fn(&Call) -> plugin::Result<T>) -> Result<T> {
        self.try_ask(below, &ask)?.map_or_else(|| below.ask(ask), Ok)
    }

    /// For a call that gives a node, which must be one that exists below.
    fn find(
        &self,
        below: &Below,
        ask: impl Fn(&Call) -> plugin::Result<plugin::Node>,
    ) -> Result<Node> {
        let found = self.ask(below, ask)?;
        let (original, is_new) = match below.take_found(&found.id) {
            Some(node) => (node, true),
            None => (below.node(&found).map_err(error_in)?.into_owned(), false),
        };
        let mut attrs = stored(&original);
        // Those of a node that the layer has kept from an earlier request are out of date.
        if is_new && attrs_out(&attrs) != found.attrs {
            attrs = self.checked(&found.attrs, &attrs)?;
        }
        let attrs = self.adjusted(below.cx, Some(&original.id), attrs)?;
        if attrs == stored(&original) {
            return Ok(original);
        }
        let (id, key, position) = (original.id, original.key, original.position.clone());
        Ok(Node::new(id, key, attrs, position, Arc::new(Altered { by: self.serial, original })))
    }

    fn adjusted(&self, cx: &Cx, id: Option<&NodeId>, attrs: Attrs) -> Result<Attrs> {
        if self.ops().adjust.is_none() {
            return Ok(attrs);
        }
        let node =
            plugin::Node { id: id.map(id_out).unwrap_or_default(), attrs: attrs_out(&attrs) };
        let shown = self.try_ask(&self.below(cx, &[]), |call| call.adjust(&node))?;
        shown.map_or(Ok(attrs), |shown| self.checked(&shown, &attrs))
    }

    /// A layer cannot make one file pass for another, or for another kind.
    fn checked(&self, shown: &plugin::Attrs, real: &Attrs) -> Result<Attrs> {
        let shown = attrs_in(shown).filter(|shown| shown.kind == real.kind);
        let shown = shown.ok_or_else(|| self.plugin.fault("impossible attributes"))?;
        Ok(Attrs { fs_id: real.fs_id, file_id: real.file_id, ..shown })
    }

    /// What the request has done to `node`. If it did not come down, nothing is known of before.
    fn delta(&self, below: &Below, node: &Given) -> Result<Delta> {
        let id = &node.node.id;
        let delta = match below.delta(id) {
            Some(delta) => delta,
            None => {
                let after = self.inner.resolve(below.cx, id)?.attrs;
                Delta { before: after.before(), after }
            }
        };
        Ok(Delta { after: self.adjusted(below.cx, Some(id), delta.after)?, ..delta })
    }
}

impl Controlled for Layer {
    fn control(&self, request: &[u8]) -> Option<Answer> {
        let cx = Cx { durable: true, ..Cx::new(Caller::ROOT) };
        let below = self.below(&cx, &[]);
        self.plugin.control(Some(&Call::to(&below, caller_out(cx.caller), None)), request)
    }
}
