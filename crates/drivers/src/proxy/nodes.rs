//! Finding files on the upstream.

use std::sync::Arc;
use std::time::{Duration, Instant};

use vfs::permission::require_dir;
use vfs::{At, Attrs, Caller, Cx, Error, FileKey, Node, NodeId, Position, Result};

use super::Remote;
use super::calls::{Request, patiently};
use super::glimpses::Effect;
use super::mount::Mounted;
use super::name_locks::Sighting;
use super::wire::{self, GETATTR, Handle, LOOKUP};

/// How long a directory is taken to stay below the root.
const INSIDE_FOR: Duration = Duration::from_secs(1);
/// No path of 4,096 bytes is deeper.
const MAX_DEPTH: usize = 2048;

/// What a node pins.
pub(super) struct File {
    /// Which driver's it is.
    pub remote: u64,
    pub mounted: Arc<Mounted>,
    pub handle: Handle,
    pub key: FileKey,
    /// As the upstream gave them, whatever a layer makes of the node's.
    pub attrs: Attrs,
    pub sighting: Option<Sighting>,
}

impl File {
    fn is_root(&self) -> bool {
        self.handle == self.mounted.root
    }
}

/// For the server's own decisions, where the caller may not search `dir`.
pub(super) fn as_owner<'a>(cx: &Cx<'a>, dir: &File) -> Cx<'a> {
    Cx { caller: Caller { uid: dir.attrs.uid, gid: dir.attrs.gid, groups: &[] }, ..*cx }
}

impl Remote {
    pub(super) fn file<'a>(&self, node: &'a Node) -> Result<&'a File> {
        node.pin().ok().filter(|file: &&File| file.remote == self.number).ok_or(Error::CrossDevice)
    }

    pub(super) fn dir<'a>(&self, node: &'a Node) -> Result<&'a File> {
        self.file(node).and_then(|dir| require_dir(&dir.attrs).and(Ok(dir)))
    }

    pub(super) fn root(&self, cx: &Cx) -> Result<Node> {
        let attempt = || {
            let mounted = self.link.mounted(cx).map_err(|it| self.link.refusal().unwrap_or(it))?;
            self.node(cx, self.fetch(cx, &mounted, mounted.root, None)?)
        };
        // The directory may have been made anew.
        match patiently(cx, attempt) {
            Err(Error::Stale) => self.link.unmount(),
            outcome => return outcome,
        }
        attempt()
    }

    pub(super) fn resolve(&self, cx: &Cx, id: &NodeId) -> Result<Node> {
        let mounted = patiently(cx, || self.link.mounted(cx))?;
        let handle = mounted.ids.handle(cx, id)?;
        Ok(self.node_known_as(*id, self.fetch(cx, &mounted, handle, None)?))
    }

    pub(super) fn lookup(&self, cx: &Cx, at: At) -> Result<Node> {
        let (dir, name) = (self.dir(at.dir)?, at.name.as_bytes());
        if self.opens.is_name_aside(name) {
            return Err(Error::NotFound);
        }
        let sighting = self.name_locks.sighting(dir.key, name);
        let file = self.find(cx, dir, name)?;
        self.feeds.place(file.key, dir.key, &sighting.name);
        self.node(cx, File { sighting: Some(sighting), ..file })
    }

    pub(super) fn parent(&self, cx: &Cx, node: &Node) -> Result<Node> {
        let dir = self.dir(node)?;
        if dir.is_root() {
            self.find(cx, dir, b".")?;
            return self.root(cx);
        }
        let parent = self.above(cx, dir)?;
        self.require_inside(cx, &parent)?;
        self.node(cx, parent)
    }

    /// If a directory is moved out of the source on the filer, `..` must not lead to the rest of it.
    fn require_inside(&self, cx: &Cx, dir: &File) -> Result<()> {
        let is_known =
            |key| self.inside.lock().peek(&key).is_some_and(|at| at.elapsed() < INSIDE_FOR);
        let (asked, mut above) = (Instant::now(), None);
        for _ in 0..MAX_DEPTH {
            let here: &File = above.as_ref().unwrap_or(dir);
            if here.is_root() {
                self.inside.lock().insert(dir.key, asked);
            }
            if here.is_root() || is_known(here.key) {
                return Ok(());
            }
            // Holding a directory takes no permission on its ancestors. The caller sees none of this.
            let next = match self.above(cx, here) {
                Err(Error::Denied) => self.above(&as_owner(cx, here), here),
                next => next,
            };
            match next {
                Ok(next) if next.key != here.key => above = Some(next),
                Ok(_) | Err(Error::NotFound) => break,
                Err(error) => return Err(error),
            }
        }
        Err(Error::Stale)
    }

    /// Some servers have several handles for the root. Its numbers do not suffice to know it by,
    /// since Btrfs subvolumes and some filers' snapshots repeat them, so its time must fit too.
    fn above(&self, cx: &Cx, dir: &File) -> Result<File> {
        let (found, mounted) = (self.find(cx, dir, b"..")?, &dir.mounted);
        if found.is_root() || (found.attrs.fs_id, found.attrs.file_id) != mounted.root_numbers {
            return Ok(found);
        }
        let root =
            self.fetch(&Cx { arrived: None, current: true, ..*cx }, mounted, mounted.root, None)?;
        let meanwhile = found.attrs.ctime..=self.getattr(cx, &found.handle, found.key)?.ctime;
        Ok(if meanwhile.contains(&root.attrs.ctime) { root } else { found })
    }

    pub(super) fn find(&self, cx: &Cx, dir: &File, name: &[u8]) -> Result<File> {
        let asked = Instant::now();
        let (handle, attrs, of_dir) = self.call(
            cx,
            Request::to(dir, LOOKUP),
            |out| out.opaque(name),
            |reply| Ok((Handle::decode(reply)?, wire::post_op(reply)?, wire::post_op(reply)?)),
        )?;
        self.glimpses.note(dir.key, of_dir, asked, Effect::Looks);
        self.fetch(cx, &dir.mounted, handle, attrs.map(|attrs| (attrs, asked)))
    }

    /// `told` is what the reply that named the file said of it, and when that was asked.
    pub(super) fn fetch(
        &self,
        cx: &Cx,
        mounted: &Arc<Mounted>,
        handle: Handle,
        told: Option<(Attrs, Instant)>,
    ) -> Result<File> {
        let key = mounted.ids.key(&handle);
        let attrs = match told {
            Some((attrs, asked)) => {
                self.glimpses.note(key, Some(attrs), asked, Effect::Looks);
                attrs
            }
            None => {
                self.glimpses.get(cx, key).map_or_else(|| self.getattr(cx, &handle, key), Ok)?
            }
        };
        let mounted = Arc::clone(mounted);
        Ok(File { remote: self.number, mounted, handle, key, attrs, sighting: None })
    }

    pub(super) fn getattr(&self, cx: &Cx, handle: &Handle, key: FileKey) -> Result<Attrs> {
        let asked = Instant::now();
        let attrs = self.call(cx, Request::on(handle, GETATTR), |_| (), wire::attrs);
        self.glimpses.note(key, attrs.ok(), asked, Effect::Looks);
        attrs
    }

    pub(super) fn node(&self, cx: &Cx, file: File) -> Result<Node> {
        file.mounted.ids.keep(cx, [&file.handle])?;
        Ok(self.node_known_as(file.mounted.ids.id(&file.handle), file))
    }

    fn node_known_as(&self, id: NodeId, file: File) -> Node {
        let position = if file.is_root() { Position::Root } else { Position::Inside };
        Node::new(id, file.key, self.opens.shown(file.key, file.attrs), position, Arc::new(file))
    }
}
