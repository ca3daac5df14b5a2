//! From the path that a client asks to mount to an export and a directory in it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rules::NOBODY;
use vfs::{At, Caller, Cx, Error, Kind, Name, Node, Position};

use super::{Admitted, Obstacle, Table, Visitor};
use crate::Security;

/// How many symbolic links and `..` a path may hold in all.
const MAX_DETOURS: usize = 40;

enum Walked {
    To(Box<Node>),
    /// A symbolic link has turned the path into this one.
    Detour(PathBuf),
}

impl Table {
    /// Inside an export the walk is the caller's, so it passes nothing hidden or closed to them.
    /// After each link or `..` the export is chosen anew, so neither leads anywhere that the client
    /// could not have named.
    pub fn mount(
        &self,
        asked: &Path,
        visitor: &Visitor,
        caller: Caller,
    ) -> Result<(Admitted<'_>, Node), Obstacle> {
        let mut path = Path::new("/").join(asked);
        for _ in 0..=MAX_DETOURS {
            let (straight, after_dots) = split_at_dots(&path);
            let covering = match self.covering(&straight, visitor)? {
                None if after_dots.is_none() => self.ahead_of_certificate(&straight, visitor),
                covering => covering,
            };
            let detour = match covering {
                None if self
                    .entries_for(visitor.peer.ip(), visitor.will_block)
                    .next()
                    .is_some() =>
                {
                    (visitor.will_block)();
                    follow_outside(&straight)
                }
                None => None,
                Some(admitted) => {
                    match walk(&admitted, &straight, &admitted.cx(visitor, caller))? {
                        Walked::To(node) if !node.attrs.is_dir() => Err(Error::NotDirectory)?,
                        Walked::To(node) if after_dots.is_none() => return Ok((admitted, *node)),
                        Walked::To(_) => None,
                        Walked::Detour(path) => Some(path),
                    }
                }
            };
            path = match (detour, after_dots) {
                (Some(detour), None) => detour,
                (Some(detour), Some(rest)) => detour.join("..").join(rest),
                (None, Some(rest)) => straight.parent().unwrap_or(&straight).join(rest),
                (None, None) => return Err(self.refuse_address(&straight, visitor).into()),
            };
        }
        Err(Error::Denied.into())
    }

    /// Linux sends MOUNT without TLS, so a `cert:` client cannot be told from a stranger yet. Anyone
    /// who knows the path of such an export gets the handle of its root, which grants nothing.
    fn ahead_of_certificate(&self, path: &Path, visitor: &Visitor) -> Option<Admitted<'_>> {
        let share = self.share_at(path).filter(|_| visitor.is_in_the_clear())?;
        let entries = share.export.entries.iter().enumerate();
        let mut certified = entries.filter(|(_, entry)| entry.client.is_certificate());
        let stranger = Visitor { security: Security::None, ..*visitor };
        certified.find_map(|(index, _)| self.enter(share, index, &stranger).ok())
    }
}

/// The part before the first `..`, and the part after it.
fn split_at_dots(path: &Path) -> (PathBuf, Option<PathBuf>) {
    let mut parts = path.components();
    let straight = parts.by_ref().take_while(|part| *part != Component::ParentDir).collect();
    let has_dots = path.components().any(|part| part == Component::ParentDir);
    (straight, has_dots.then(|| parts.collect()))
}

fn walk(admitted: &Admitted, path: &Path, cx: &Cx) -> Result<Walked, Error> {
    let mut node = admitted.root(cx)?;
    let mut here = admitted.path().to_owned();
    let mut names = path.strip_prefix(&here).map_err(|_| Error::NotFound)?.iter();
    while let Some(name) = names.next() {
        node = admitted.fs.lookup(cx, At { dir: &node, name: Name::new(name.as_bytes())? })?;
        if node.attrs.kind == Kind::Symlink {
            let target = admitted.fs.read_link(cx, &node)?;
            return Ok(Walked::Detour(here.join(OsStr::from_bytes(&target)).join(names.as_path())));
        }
        if matches!(node.position, Position::MountPoint(_)) && !admitted.options().crossmnt {
            return Err(Error::Denied);
        }
        here.push(name);
    }
    Ok(Walked::To(node.into()))
}

/// Follows the first symbolic link on a path that no export covers, such as `/home` where that
/// leads to an exported `/var/home`. It looks only where anyone may.
fn follow_outside(path: &Path) -> Option<PathBuf> {
    if sys::credentials::server().can_switch {
        sys::credentials::act_as(NOBODY, NOBODY, &[]).ok()?;
    }
    let mut here = PathBuf::new();
    let mut names = path.iter();
    while let Some(name) = names.next() {
        if let Ok(target) = here.join(name).read_link() {
            return Some(here.join(target).join(names.as_path()));
        }
        here.push(name);
    }
    None
}
