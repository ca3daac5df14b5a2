//! An empty source, borrowed for the cases that change things.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use vfs::{At, Caller, Cookie, Cx, Detail, Error, Fs, Name, Node, Ownership, Result, SetAttrs};

/// What every case expects of the root.
const OPEN_TO_ALL: Ownership = Ownership { uid: 0, gid: 0, mode: 0o1777 };
/// No case makes a deeper tree. A driver that shows one is going round in circles.
const MAX_DEPTH: usize = 32;
const MAX_NAMES: usize = 100_000;
const PATIENCE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Scratch<'a> {
    fs: &'a dyn Fs,
    cx: Cx<'static>,
    /// The root's, to be put back.
    ownership: Ownership,
}

impl<'a> Scratch<'a> {
    /// Refuses a source that holds anything.
    pub(super) fn claim(fs: &'a dyn Fs) -> Result<Self, String> {
        let cx = Cx::new(Caller::ROOT);
        let root = fs.root(&cx).map_err(|error| error.to_string())?;
        let scratch = Self { fs, cx, ownership: root.stored() };
        if let Some(name) = scratch.names(&root).map_err(|error| error.to_string())?.first() {
            return Err(format!(
                "it holds \"{}\", and the suite removes all that it finds\n \
                 = help: name an empty source, or add `-o ro` for the cases that only read",
                name.escape_ascii()
            ));
        }
        scratch.own_root(OPEN_TO_ALL).map_err(|error| {
            format!(
                "the suite acts as root and as other users, but root cannot take it over: {error}\n \
                 = help: run this as root, with `no_root_squash` on any upstream, or add \
                 `-o owners=xattr` or `-o ro`"
            )
        })?;
        Ok(scratch)
    }

    /// Makes it as the next case expects it.
    pub(super) fn reset(&self) -> Result<()> {
        self.own_root(OPEN_TO_ALL)?;
        self.empty(&self.fs.root(&self.cx)?, 0)
    }

    pub(super) fn give_back(self) -> Result<()> {
        self.own_root(self.ownership)
    }

    fn own_root(&self, wanted @ Ownership { uid, gid, mode }: Ownership) -> Result<()> {
        let root = patiently(|| self.fs.root(&self.cx))?;
        if root.stored() == wanted {
            return Ok(());
        }
        let set =
            SetAttrs { uid: Some(uid), gid: Some(gid), mode: Some(mode), ..Default::default() };
        self.fs.set_attrs(&self.cx, &root, &set, None).map(drop)
    }

    fn empty(&self, dir: &Node, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(Error::TooManyLinks);
        }
        for name in self.names(dir)? {
            let at = At { dir, name: Name::new(&name)? };
            let node = match patiently(|| self.fs.lookup(&self.cx, at)) {
                Err(Error::NotFound) => continue,
                found => found?,
            };
            if node.attrs.is_dir() {
                self.empty(&node, depth + 1)?;
            }
            patiently(|| self.fs.remove(&self.cx, &node, at))?;
        }
        Ok(())
    }

    fn names(&self, dir: &Node) -> Result<Vec<Vec<u8>>> {
        let mut names = Vec::new();
        self.fs.list(&self.cx, dir, Cookie::START, Detail::Names, &mut |entry| {
            names.push(entry.name.as_bytes().to_vec());
            if names.len() < MAX_NAMES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        Ok(names)
    }
}

/// Asks again while the answer is `Delay`, as a client would.
pub(super) fn patiently<T>(ask: impl Fn() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match ask() {
            Err(Error::Delay) if start.elapsed() < PATIENCE => std::thread::sleep(PAUSE),
            answer => return answer,
        }
    }
}
