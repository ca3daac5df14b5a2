//! Where a link leads, found one name at a time and as the caller.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use vfs::{At, Cx, Error, Fs, Kind, Name, Node, Position, Result, mode};

/// For one name, as on Linux.
const MAX_LINKS: usize = 40;
/// For one name. Linux would take 80,000, but a listing takes them for each of its entries.
const MAX_STEPS: usize = 1024;

/// How far links may lead.
#[derive(Clone, Debug, Default)]
pub struct Bounds {
    /// What absolute targets call the root. Others lead nowhere.
    pub root_paths: Vec<PathBuf>,
    /// Directories below the root that have rules of their own, which a link must not get around.
    pub barred: Vec<PathBuf>,
}

struct Walk<'a> {
    fs: &'a dyn Fs,
    cx: &'a Cx<'a>,
    bounds: &'a Bounds,
    links: usize,
    steps: usize,
}

/// `None` if it leads nowhere, outside, or to what the caller cannot reach. Nothing tells these apart.
pub(super) fn target(
    fs: &dyn Fs,
    cx: &Cx,
    bounds: &Bounds,
    dir: &Node,
    link: &Node,
) -> Result<Option<Node>> {
    match (Walk { fs, cx, bounds, links: 0, steps: 0 }).follow(dir.clone(), link) {
        Ok(target) => Ok(Some(target)),
        Err(error @ (Error::Delay | Error::Io)) => Err(error),
        Err(_) => Ok(None),
    }
}

impl Walk<'_> {
    fn follow(&mut self, mut at: Node, link: &Node) -> Result<Node> {
        self.links += 1;
        if self.may_be_planted(&at, link) {
            return Err(Error::Denied);
        }
        let written = self.fs.read_link(self.cx, link)?;
        let mut path = Path::new(OsStr::from_bytes(&written));
        if path.is_absolute() {
            let below = self.bounds.root_paths.iter().find_map(|root| path.strip_prefix(root).ok());
            (path, at) = (below.ok_or(Error::NotFound)?, self.fs.root(self.cx)?);
        }
        let target = path.components().try_fold(at, |dir, part| self.step(dir, part))?;
        let names_dir = written.ends_with(b"/") || written.ends_with(b"/.");
        if names_dir && !target.attrs.is_dir() { Err(Error::NotDirectory) } else { Ok(target) }
    }

    fn step(&mut self, dir: Node, part: Component) -> Result<Node> {
        self.steps += 1;
        if self.links > MAX_LINKS || self.steps > MAX_STEPS {
            return Err(Error::TooManyLinks);
        }
        let name = match part {
            Component::CurDir => return Ok(dir),
            Component::ParentDir if dir.position != Position::Root => {
                return self.fs.parent(self.cx, &dir);
            }
            Component::Normal(name) => Name::new(name.as_bytes())?,
            _ => return Err(Error::NotFound),
        };
        let node = self.fs.lookup(self.cx, At { dir: &dir, name })?;
        match node.attrs.kind {
            Kind::Symlink => self.follow(dir, &node),
            Kind::Directory if self.is_barred(&node)? => Err(Error::Denied),
            _ => Ok(node),
        }
    }

    /// In a directory like `/tmp`, anyone could lead another's write to any file of theirs. This is
    /// Linux's `fs.protected_symlinks`.
    fn may_be_planted(&self, dir: &Node, link: &Node) -> bool {
        const PUBLIC: u32 = mode::STICKY | 0o002;
        let (dir, maker) = (dir.stored(), link.stored().uid);
        dir.mode & PUBLIC == PUBLIC && maker != self.cx.caller.uid && maker != dir.uid
    }

    fn is_barred(&self, dir: &Node) -> Result<bool> {
        let barred = &self.bounds.barred;
        Ok(!barred.is_empty() && self.fs.local_path(dir)?.is_none_or(|path| barred.contains(&path)))
    }
}
