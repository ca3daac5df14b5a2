//! The names by which nodes were last reached. Clients hold ids, but a record needs a path.

use parking_lot::Mutex;
use vfs::{Name, NodeId, Recent};

/// At least this many names are remembered, and at most twice as many.
const NAMES: usize = 32_768;
/// A longer way is cut short. That also ends a circle, which followed links can make.
const MAX_DEPTH: usize = 256;

/// By export and node.
pub(super) struct Trail(Mutex<Recent<(u64, NodeId), Step>>);

#[derive(Clone)]
enum Step {
    Root,
    In(NodeId, Box<[u8]>),
}

impl Default for Trail {
    fn default() -> Self {
        Self(Mutex::new(Recent::new(NAMES)))
    }
}

impl Trail {
    pub(super) fn note_root(&self, export: u64, root: NodeId) {
        self.0.lock().insert((export, root), Step::Root);
    }

    pub(super) fn note(&self, export: u64, node: NodeId, dir: NodeId, name: Name) {
        let mut steps = self.0.lock();
        if !matches!(steps.peek(&(export, node)), Some(Step::Root)) {
            steps.insert((export, node), Step::In(dir, name.as_bytes().into()));
        }
    }

    /// Empty for the root. It starts with `?` if the way from the root is not known.
    pub(super) fn path(&self, export: u64, mut node: NodeId) -> Vec<u8> {
        let (mut steps, mut names) = (self.0.lock(), Vec::new());
        let top: &[u8] = loop {
            let Some(step) = steps.peek(&(export, node)).cloned() else { break b"?" };
            // What is in use stays remembered.
            steps.get_or_insert_with((export, node), || step.clone());
            match step {
                Step::Root => break b"",
                Step::In(..) if names.len() == MAX_DEPTH => break b"?",
                Step::In(dir, name) => {
                    names.push(name);
                    node = dir;
                }
            }
        };
        drop(steps);
        names.push(top.into());
        names.reverse();
        names.join(&b'/')
    }
}
