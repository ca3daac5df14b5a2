//! What a server has promised, as its client noted it.
//!
//! A change that was sent and not answered may or may not have happened. So what it touches is
//! taken out of the ledger before it is sent, and put back when the answer comes.

use std::collections::BTreeMap;
use std::ops::Range;

use testkit::client::nfs3::Handle;

use super::changes::{Act, Change, Protocol, Stability};

pub(super) const BLOCK_LEN: usize = 4096;
/// The most that a file has.
pub(super) const BLOCKS: usize = 12;
/// The object that is the ledger's own directory.
pub(super) const TOP: usize = 0;

/// The answer that something rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Promise {
    pub kind: &'static str,
    pub protocol: Protocol,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub dir: usize,
    pub name: String,
}

pub(super) struct Ledger {
    top: String,
    pub objects: Vec<Object>,
    /// `None` for a name that is gone.
    pub names: BTreeMap<Place, (Option<usize>, Promise)>,
}

pub(super) struct Object {
    pub handle: Handle,
    pub exists: Option<(bool, Promise)>,
    pub mode: Option<(u32, Promise)>,
    pub mtime: Option<(u32, Promise)>,
    pub body: Body,
}

pub(super) enum Body {
    File(Vec<Block>),
    Directory,
    Symlink(String),
}

#[derive(Clone, Debug)]
pub(super) struct Block {
    /// The stamps that it may have: the stable one, then each later one. `None` is past the end.
    pub states: Vec<Option<u64>>,
    pub promise: Promise,
    /// Its last state was acknowledged, but not as stable.
    pub is_unstable: bool,
}

impl Ledger {
    /// For a directory that has just been made.
    pub(super) fn new(top: String, handle: Handle) -> Self {
        let promise = Promise { kind: "mkdir", protocol: Protocol::Nfs3 };
        let objects = vec![Object::new(handle, Body::Directory, promise)];
        Self { top, objects, names: BTreeMap::new() }
    }

    pub(super) fn taken(&self) -> impl Iterator<Item = (&Place, usize)> {
        self.names.iter().filter_map(|(place, (object, _))| Some((place, (*object)?)))
    }

    pub(super) fn at(&self, place: &Place) -> Option<usize> {
        self.names.get(place)?.0
    }

    /// As SMB spells it.
    pub(super) fn path(&self, place: &Place) -> String {
        match self.taken().find(|(_, object)| *object == place.dir) {
            Some((dir, _)) => format!(r"{}\{}", self.path(dir), place.name),
            None => format!(r"{}\{}", self.top, place.name),
        }
    }

    pub(super) fn begin(&mut self, Change { place, object, act, .. }: &Change) {
        match act {
            Act::Create | Act::Mkdir | Act::Symlink(_) | Act::Link(_) => {}
            Act::Rename(to) => {
                self.names.remove(place);
                self.unname(to);
            }
            Act::Remove => self.unname(place),
            Act::SetMode(_) => self.objects[*object].mode = None,
            Act::SetTime(_) => self.objects[*object].mtime = None,
            Act::Resize(len) => {
                let (kept, cut) = self.blocks(*object).split_at_mut(*len);
                kept.iter_mut().for_each(Block::may_become_a_hole);
                cut.iter_mut().for_each(|block| block.may_become(None));
            }
            Act::Write(range, stamp, _) => {
                let blocks = self.blocks(*object);
                blocks[..range.end].iter_mut().for_each(Block::may_become_a_hole);
                blocks[range.clone()].iter_mut().for_each(|block| block.may_become(Some(*stamp)));
            }
        }
    }

    /// `made` is the handle of what the change has made.
    pub(super) fn acknowledge(&mut self, change: Change, made: Option<Handle>) {
        let Change { protocol, place, object, act } = change;
        let promise = Promise { kind: act.kind(), protocol };
        if let Some(handle) = made {
            let absent = Block { states: vec![None], promise, is_unstable: false };
            let body = match &act {
                Act::Create => Body::File(vec![absent; BLOCKS]),
                Act::Symlink(target) => Body::Symlink(target.clone()),
                _ => Body::Directory,
            };
            self.objects.push(Object::new(handle, body, promise));
        }
        match act {
            Act::Create | Act::Mkdir | Act::Symlink(_) => self.name(place, Some(object), promise),
            Act::Link(to) => self.name(to, Some(object), promise),
            Act::Rename(to) => {
                self.name(place, None, promise);
                self.name(to, Some(object), promise);
            }
            Act::Remove => self.name(place, None, promise),
            Act::SetMode(mode) => self.objects[object].mode = Some((mode, promise)),
            Act::SetTime(time) => self.objects[object].mtime = Some((time, promise)),
            Act::Resize(len) => self.settle(object, len..BLOCKS, len, promise),
            Act::Write(range, _, Stability::Unstable) => {
                self.blocks(object)[range].iter_mut().for_each(|block| block.is_unstable = true);
            }
            Act::Write(range, _, Stability::Stable) => {
                self.settle(object, range.clone(), range.start, promise);
            }
            Act::Write(.., Stability::Committed) => self.settle(object, 0..BLOCKS, 0, promise),
        }
        for object in &mut self.objects {
            object.exists.get_or_insert((false, promise));
        }
    }

    fn name(&mut self, place: Place, object: Option<usize>, promise: Promise) {
        self.names.insert(place, (object, promise));
    }

    /// An object may go with its last name.
    fn unname(&mut self, place: &Place) {
        if let Some((Some(object), _)) = self.names.remove(place)
            && self.taken().all(|(_, other)| other != object)
        {
            self.objects[object].exists = None;
        }
    }

    /// The blocks in `range` are stable, and the file has at least `least_len`.
    fn settle(&mut self, file: usize, range: Range<usize>, least_len: usize, promise: Promise) {
        for (index, block) in self.blocks(file).iter_mut().enumerate() {
            let before = block.states.len();
            if range.contains(&index) {
                block.states.drain(..before - 1);
                block.is_unstable = false;
            } else if index < least_len {
                block.states.retain(Option::is_some);
            }
            if block.states.len() < before {
                block.promise = promise;
            }
        }
    }

    fn blocks(&mut self, file: usize) -> &mut [Block] {
        let Body::File(blocks) = &mut self.objects[file].body else { panic!("no file") };
        blocks
    }
}

impl Object {
    fn new(handle: Handle, body: Body, promise: Promise) -> Self {
        let mode = match body {
            Body::File(_) => Some((0o644, promise)),
            Body::Directory => Some((0o755, promise)),
            Body::Symlink(_) => None,
        };
        Self { handle, exists: Some((true, promise)), mode, mtime: None, body }
    }
}

impl Block {
    fn may_become(&mut self, state: Option<u64>) {
        if self.states.last() != Some(&state) {
            self.states.push(state);
            self.is_unstable = false;
        }
    }

    fn may_become_a_hole(&mut self) {
        if self.states.last() == Some(&None) {
            self.may_become(Some(0));
        }
    }
}
