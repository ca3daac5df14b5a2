//! Adding, moving and removing the names of existing files. The thread is acting as the caller.

use rustix::fs::{AtFlags, RenameFlags, renameat, renameat_with, unlinkat};
use rustix::io::Errno;
use vfs::{Attrs, Cx, Delta, Error, Kind, Result};

use super::pinned::{Entry, Pinned};
use super::stat::Stat;
use super::tree::Tree;
use super::{acting, contents, descriptor};

pub(super) fn link(tree: &Tree, cx: &Cx, file: &Pinned, entry: Entry) -> Result<(Attrs, Delta)> {
    tree.require_unreserved(entry)?;
    let (dir, name) = entry;
    let ((), delta) = (tree.host.changing(dir, || descriptor::link(&file.fd, &dir.fd, name)))
        .map_err(|error| tree.unless_reserved(error, entry))?;
    tree.remember(entry, &file.id, file.handle.as_ref());
    if file.kind == Kind::File {
        contents::settle(tree, cx, file)?;
    }
    contents::settle(tree, cx, dir)?;
    Ok((file.attrs()?, delta))
}

pub(super) fn remove(tree: &Tree, cx: &Cx, file: &Pinned, entry: Entry) -> Result<Delta> {
    let (dir, name) = entry;
    let flags = if file.kind == Kind::Directory { AtFlags::REMOVEDIR } else { AtFlags::empty() };
    let ((), delta) = unnaming(tree, cx, Some(file), || {
        tree.host.changing(dir, || {
            require_holds(tree, entry, file)?;
            unlinkat(&dir.fd, name.as_bytes(), flags).map_err(not_empty_if_exists)
        })
    })?;
    tree.note_unlinked(entry, file);
    contents::settle(tree, cx, dir)?;
    Ok(delta)
}

pub(super) fn rename(
    tree: &Tree,
    cx: &Cx,
    file: &Pinned,
    from: Entry,
    to: Entry,
    replaced: Option<&Pinned>,
) -> Result<(Delta, Delta)> {
    tree.require_unreserved(to)?;
    let moved = unnaming(tree, cx, replaced, || {
        tree.host.changing_both(from.0, to.0, || {
            require_holds(tree, from, file)?;
            match replaced {
                Some(replaced) => {
                    require_holds(tree, to, replaced).and_then(|()| replace(from, to))?
                }
                None => claim(from, to)?,
            }
            // Under the lock, so that hints are recorded in the order of the moves.
            tree.remember(to, &file.id, file.handle.as_ref());
            Ok(())
        })
    });
    let deltas = moved.map_err(|error| tree.unless_reserved(error, to))?;
    if file.kind == Kind::Directory {
        tree.search.directory_moved();
    }
    if let Some(replaced) = replaced {
        tree.note_unlinked(to, replaced);
    }
    contents::settle(tree, cx, to.0)?;
    if from.0.id != to.0.id {
        contents::settle(tree, cx, from.0)?;
    }
    Ok(deltas)
}

/// Runs `change`, which takes a name from `loser`, sparing those who hold that file open.
fn unnaming<T>(
    tree: &Tree,
    cx: &Cx,
    loser: Option<&Pinned>,
    change: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let Some(file) = loser.filter(|file| file.kind == Kind::File) else { return change() };
    tree.host.held.removing(cx, file.key, || acting::to_change(&cx.caller).and_then(|()| change()))
}

fn replace(from: Entry, to: Entry) -> Result<()> {
    renameat(&from.0.fd, from.1.as_bytes(), &to.0.fd, to.1.as_bytes()).map_err(not_empty_if_exists)
}

fn claim(from: Entry, to: Entry) -> Result<()> {
    let (old, new) = (from.1.as_bytes(), to.1.as_bytes());
    match renameat_with(&from.0.fd, old, &to.0.fd, new, RenameFlags::NOREPLACE) {
        // Some network file systems lack the flag. The directory's lock must do.
        Err(Errno::INVAL) => match Stat::at(&to.0.fd, new) {
            Ok(_) => Err(Error::Exists),
            Err(Error::NotFound) => replace(from, to),
            Err(error) => Err(error),
        },
        result => Ok(result?),
    }
}

/// The name must still lead to the file that the layers above have judged.
fn require_holds(tree: &Tree, (dir, name): Entry, file: &Pinned) -> Result<()> {
    match Stat::at(&dir.fd, name.as_bytes()) {
        Ok(stat) if tree.host.fixtures.load().contains(&stat) => Err(Error::Denied),
        Ok(stat) if file.is(&stat) => Ok(()),
        Ok(_) | Err(Error::NotFound) => Err(Error::Changed),
        Err(error) => Err(error),
    }
}

/// POSIX allows either for a directory that is not empty, and XFS takes the other choice.
fn not_empty_if_exists(errno: Errno) -> Error {
    if errno == Errno::EXIST { Error::NotEmpty } else { errno.into() }
}
