//! The format's own small files: a directory's IV, the long names, and the key.
//!
//! Whoever may use a directory needs them, whatever its mode and whoever made them. So where the
//! caller is refused, an owner or root is tried. No name from a client ever gets here.

use std::ops::ControlFlow;

use vfs::{
    At, Caller, Cookie, Cx, Delta, Detail, Error, Fs, Kind, Name, New, Node, NodeId, Result,
    SetAttrs, Stability,
};

use super::keys::Nonce;

pub(super) const IV: &str = "gocryptfs.diriv";
pub(super) const LONG_PREFIX: &str = "gocryptfs.longname.";
pub(super) const LONG_SUFFIX: &str = ".name";

/// As gocryptfs makes them, so that anyone who can read the data can copy the folder.
pub(super) const MODE: u32 = 0o444;

/// So many left-overs are cleared from a directory at a time.
const MAX_LEFT_OVER: usize = 4096;

#[derive(Clone, Copy)]
pub(super) struct SideFiles<'a> {
    pub fs: &'a dyn Fs,
    pub cx: &'a Cx<'a>,
    pub dir: &'a Node,
}

pub(super) fn is_side_file(name: &[u8]) -> bool {
    // gocryptfs moves an IV to the parent, with a suffix, while it removes a directory.
    name.starts_with(IV.as_bytes())
        || (name.starts_with(LONG_PREFIX.as_bytes()) && name.ends_with(LONG_SUFFIX.as_bytes()))
}

/// Tries `act` as the caller, and if that is refused, as the owner of `node`.
pub(super) fn or_as_owner<T>(
    cx: &Cx,
    node: &Node,
    mut act: impl FnMut(&Cx) -> Result<T>,
) -> Result<T> {
    unless_refused(act(cx), || act(&as_owner(cx, node)))
}

pub(super) fn as_owner<'a>(cx: &Cx<'a>, node: &Node) -> Cx<'a> {
    Cx { caller: Caller { uid: node.stored().uid, gid: node.stored().gid, groups: &[] }, ..*cx }
}

fn unless_refused<T>(first: Result<T>, second: impl FnOnce() -> Result<T>) -> Result<T> {
    if matches!(first, Err(Error::Denied | Error::NotPermitted)) { second() } else { first }
}

impl<'a> SideFiles<'a> {
    /// Tries `act` as the caller, the directory's owner, and root.
    pub(super) fn insisting<T>(self, mut act: impl FnMut(&Cx) -> Result<T>) -> Result<T> {
        let as_root = Cx { caller: Caller::ROOT, ..*self.cx };
        unless_refused(or_as_owner(self.cx, self.dir, &mut act), || act(&as_root))
    }

    /// Where root is nobody special, as on a filer that squashes it, the owner of a closed directory
    /// can still lend itself the rights for a moment.
    pub(super) fn forcing<T>(self, mut act: impl FnMut(SideFiles) -> Result<T>) -> Result<T> {
        let insisted = self.insisting(|cx| act(SideFiles { cx, ..self }));
        unless_refused(insisted, || {
            let cx = &as_owner(self.cx, self.dir);
            let mode = self.fs.resolve(cx, &self.dir.id)?.stored().mode;
            let set_mode = |mode| {
                let set = SetAttrs { mode: Some(mode), ..SetAttrs::default() };
                self.fs.set_attrs(cx, self.dir, &set, None)
            };
            set_mode(mode | 0o700)?;
            let dir = self.fs.resolve(cx, &self.dir.id);
            let result = dir.and_then(|dir| act(SideFiles { fs: self.fs, cx, dir: &dir }));
            set_mode(mode).and(result)
        })
    }

    fn at<'n>(self, name: &'n str) -> Result<At<'n>>
    where
        'a: 'n,
    {
        Ok(At { dir: self.dir, name: Name::new(name.as_bytes())? })
    }

    fn find(self, name: &str) -> Result<Node> {
        self.insisting(|cx| self.fs.lookup(cx, self.at(name)?))
    }

    pub(super) fn read(self, name: &str, limit: usize) -> Result<Vec<u8>> {
        let (file, mut bytes) = (self.find(name)?, Vec::new());
        if file.attrs.kind != Kind::File {
            return Err(Error::Io);
        }
        or_as_owner(self.cx, &file, |cx| self.fs.read(cx, &file, 0, limit + 1, &mut bytes))?;
        if bytes.len() > limit { Err(Error::TooLarge) } else { Ok(bytes) }
    }

    /// `None` if it is missing, or was never completely written.
    pub(super) fn iv(self) -> Result<Option<Nonce>> {
        match self.read(IV, size_of::<Nonce>()) {
            Ok(bytes) => Ok(bytes.try_into().ok().filter(|iv| *iv != Nonce::default())),
            Err(Error::NotFound | Error::TooLarge) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// As the caller only. The delta is the directory's.
    pub(super) fn create(self, name: &str, mode: u32, bytes: &[u8]) -> Result<(NodeId, Delta)> {
        let Self { fs, cx, .. } = self;
        let attrs = SetAttrs { mode: Some(mode), ..SetAttrs::default() };
        let (file, delta) = fs.make(cx, self.at(name)?, New::File, &attrs)?;
        let stability = if cx.durable { Stability::File } else { Stability::Unstable };
        match fs.write(cx, &file, 0, bytes, stability) {
            Ok(written) if written.count == bytes.len() => Ok((file.id, delta)),
            failed => {
                fs.remove(cx, &file, self.at(name)?).ok();
                failed.and(Err(Error::NoSpace))
            }
        }
    }

    /// The directory's delta, if there was such a file.
    pub(super) fn remove(self, name: &str) -> Result<Option<Delta>> {
        match self.find(name) {
            Err(Error::NotFound) => Ok(None),
            found => {
                let file = found?;
                self.insisting(|cx| self.fs.remove(cx, &file, self.at(name)?)).map(Some)
            }
        }
    }

    /// The names of the side files, or `NotEmpty` if the directory holds anything else.
    pub(super) fn sole_contents(self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        let is_bare = self.insisting(|cx| {
            self.fs.list(cx, self.dir, Cookie::START, Detail::Names, &mut |entry| {
                let name = str::from_utf8(entry.name.as_bytes()).ok();
                let Some(name) = name.filter(|name| is_side_file(name.as_bytes())) else {
                    return ControlFlow::Break(());
                };
                if names.len() < MAX_LEFT_OVER {
                    names.push(name.to_owned());
                }
                ControlFlow::Continue(())
            })
        })?;
        if is_bare { Ok(names) } else { Err(Error::NotEmpty) }
    }
}
