//! One user's calls on a file system, by path, so that a test reads like a shell script.

use std::ops::ControlFlow;
use std::thread::sleep;
use std::time::Duration;

use crate::watch::{Change, Event};
use crate::{
    Acl, AclKind, At, Attrs, Caller, Content, Cookie, Copying, Cx, Delta, Detail, Error, Fs, Heard,
    Name, New, Node, NodeId, Opened, Result, Rights, SetAttrs, SetTime, Space, Spot, Stability,
    Time, Watch, Written, XattrEdit, by_name,
};

/// Alice and Bob are both in this group. Carol is not.
pub(super) const STAFF: u32 = 5000;
pub(super) const ALICE: Caller = Caller { uid: 1001, gid: 2001, groups: &[STAFF] };
pub(super) const BOB: Caller = Caller { uid: 1002, gid: 2002, groups: &[STAFF] };
pub(super) const CAROL: Caller = Caller { uid: 1003, gid: 2003, groups: &[] };

/// Setting a time to this first shows a change even on a coarse clock.
pub(super) const LONG_AGO: Time = Time { secs: 1_000_000_000, nanos: 123_456_789 };

/// Root, Alice, Bob and Carol.
pub(super) fn cast(fs: &dyn Fs) -> [Actor<'_>; 4] {
    [Caller::ROOT, ALICE, BOB, CAROL].map(|caller| Actor::new(fs, caller))
}

pub(super) fn with_mode(mode: u32) -> SetAttrs {
    SetAttrs { mode: Some(mode), ..SetAttrs::default() }
}

pub(super) fn with_times(time: SetTime) -> SetAttrs {
    SetAttrs { atime: Some(time), mtime: Some(time), ..SetAttrs::default() }
}

pub(super) fn at<'a>(dir: &'a Node, name: &'a str) -> At<'a> {
    At { dir, name: Name::new(name.as_bytes()).unwrap() }
}

/// Leaves out what a file system may change of its own accord.
pub(super) fn settled(attrs: Attrs) -> Attrs {
    Attrs { used: 0, atime: Time::default(), ..attrs }
}

/// Checks that `delta` leads from `old` to `new`, and that the contents changed after `LONG_AGO`.
#[track_caller]
pub(super) fn assert_modified(old: Attrs, delta: Delta, new: Attrs) {
    assert_eq!(delta.before, old.before());
    assert_eq!(settled(delta.after), settled(new));
    assert!(new.mtime > LONG_AGO && new.ctime >= old.ctime, "{old:?} became {new:?}");
}

/// Paths start at the root, which is `""`, and are looked up afresh for each call. Methods that
/// return no `Result` set a scene, and panic if they cannot.
#[derive(Clone, Copy)]
pub struct Actor<'a> {
    pub fs: &'a dyn Fs,
    pub cx: Cx<'a>,
}

impl<'a> Actor<'a> {
    pub fn new(fs: &'a dyn Fs, caller: Caller<'a>) -> Self {
        Self { fs, cx: Cx::new(caller) }
    }

    pub fn find(&self, path: &str) -> Result<Node> {
        let mut names = path.split_terminator('/');
        names
            .try_fold(self.fs.root(&self.cx)?, |dir, name| self.fs.lookup(&self.cx, at(&dir, name)))
    }

    #[track_caller]
    pub fn node(&self, path: &str) -> Node {
        self.find(path).unwrap()
    }

    #[track_caller]
    pub fn attrs(&self, path: &str) -> Attrs {
        self.node(path).attrs
    }

    /// Asks again while the answer is `Delay`, as a client would, for up to half a minute.
    pub fn resolve(&self, id: &NodeId) -> Result<Node> {
        for _ in 0..3000 {
            match self.fs.resolve(&self.cx, id) {
                Err(Error::Delay) => sleep(Duration::from_millis(10)),
                answer => return answer,
            }
        }
        Err(Error::Delay)
    }

    /// Calls `act` with the last name of `path` and its directory.
    pub fn at<T>(&self, path: &str, act: impl FnOnce(At) -> Result<T>) -> Result<T> {
        let (dir, name) = path.rsplit_once('/').unwrap_or(("", path));
        act(at(&self.find(dir)?, name))
    }

    pub fn make(&self, path: &str, new: New, attrs: SetAttrs) -> Result<Node> {
        Ok(self.at(path, |at| self.fs.make(&self.cx, at, new, &attrs))?.0)
    }

    #[track_caller]
    pub fn file(&self, path: &str, mode: u32) -> Node {
        self.make(path, New::File, with_mode(mode)).unwrap()
    }

    #[track_caller]
    pub fn dir(&self, path: &str, mode: u32) -> Node {
        self.make(path, New::Directory, with_mode(mode)).unwrap()
    }

    #[track_caller]
    pub fn symlink(&self, path: &str, target: &str) -> Node {
        self.make(path, New::Symlink(target.as_bytes()), SetAttrs::default()).unwrap()
    }

    pub fn link(&self, from: &str, to: &str) -> Result<(Attrs, Delta)> {
        self.at(to, |at| self.fs.link(&self.cx, &self.find(from)?, at))
    }

    pub fn rename(&self, from: &str, to: &str) -> Result<(Delta, Delta)> {
        self.at(from, |from| self.at(to, |to| by_name::rename(self.fs, &self.cx, from, to)))
    }

    pub fn remove(&self, path: &str) -> Result<Delta> {
        self.at(path, |at| self.fs.remove(&self.cx, &self.fs.lookup(&self.cx, at)?, at))
    }

    pub fn access(&self, path: &str) -> Result<Rights> {
        self.fs.access(&self.cx, &self.find(path)?)
    }

    /// Returns the new attributes.
    pub fn set(&self, path: &str, set: SetAttrs) -> Result<Attrs> {
        Ok(self.fs.set_attrs(&self.cx, &self.find(path)?, &set, None)?.after)
    }

    pub fn chmod(&self, path: &str, mode: u32) -> Result<Attrs> {
        self.set(path, with_mode(mode))
    }

    pub fn chown(&self, path: &str, uid: u32) -> Result<Attrs> {
        self.set(path, SetAttrs { uid: Some(uid), ..SetAttrs::default() })
    }

    pub fn chgrp(&self, path: &str, gid: u32) -> Result<Attrs> {
        self.set(path, SetAttrs { gid: Some(gid), ..SetAttrs::default() })
    }

    pub fn truncate(&self, path: &str, size: u64) -> Result<Attrs> {
        self.set(path, SetAttrs { size: Some(size), ..SetAttrs::default() })
    }

    /// Sets both times to `LONG_AGO`.
    #[track_caller]
    pub(super) fn age(&self, path: &str) -> Attrs {
        self.set(path, with_times(SetTime::To(LONG_AGO))).unwrap()
    }

    pub fn write(&self, path: &str, offset: u64, data: &[u8]) -> Result<Written> {
        self.fs.write(&self.cx, &self.find(path)?, offset, data, Stability::Unstable)
    }

    /// The data, and whether it reaches the end.
    pub fn read(&self, path: &str, offset: u64, count: usize) -> Result<(Vec<u8>, bool)> {
        let mut data = Vec::new();
        let ended = self.fs.read(&self.cx, &self.find(path)?, offset, count, &mut data)?;
        Ok((data, ended))
    }

    /// The start of a file, as text.
    pub fn cat(&self, path: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.read(path, 0, 4096)?.0).into_owned())
    }

    pub fn acl(&self, path: &str, kind: AclKind) -> Result<Option<Acl>> {
        self.fs.acl(&self.cx, &self.find(path)?, kind)
    }

    pub fn set_acl(&self, path: &str, kind: AclKind, acl: Option<&Acl>) -> Result<Delta> {
        self.fs.set_acl(&self.cx, &self.find(path)?, kind, acl)
    }

    pub fn xattr(&self, path: &str, name: &str) -> Result<Vec<u8>> {
        self.fs.xattr(&self.cx, &self.find(path)?, name.as_bytes())
    }

    pub fn set_xattr(&self, path: &str, name: &str, edit: XattrEdit) -> Result<Delta> {
        self.fs.set_xattr(&self.cx, &self.find(path)?, name.as_bytes(), edit)
    }

    pub fn seek(&self, path: &str, offset: u64, content: Content) -> Result<Option<u64>> {
        self.fs.seek(&self.cx, Spot { file: &self.find(path)?, offset }, content)
    }

    pub fn allocate(&self, path: &str, offset: u64, len: u64, space: Space) -> Result<Delta> {
        self.fs.allocate(&self.cx, Spot { file: &self.find(path)?, offset }, len, space)
    }

    /// Copies bytes from one path and offset to another.
    pub fn copy(&self, from: (&str, u64), to: (&str, u64), len: u64) -> Result<Written> {
        let from = Spot { file: &self.find(from.0)?, offset: from.1 };
        let to = Spot { file: &self.find(to.0)?, offset: to.1 };
        self.fs.copy(&self.cx, from, to, len, Copying::Bytes)
    }

    pub fn open(&self, path: &str, access: Rights) -> Result<Box<dyn Opened>> {
        self.fs.open(&self.cx, &self.find(path)?, access)
    }

    /// What a watch has heard, as in `added file, removed dir/, renamed old new`, or `lost`.
    pub fn hear(&self, path: &str, watch: &mut Watch) -> Result<String> {
        let Heard::Events(events) = self.fs.watch(&self.cx, &self.find(path)?, watch)? else {
            return Ok("lost".into());
        };
        let tell = |Event { change, name, is_dir, .. }: &Event| {
            let what = match change {
                Change::Renamed { from } => format!("renamed {}", from.escape_ascii()),
                Change::MovedIn => "moved in".into(),
                other => format!("{other:?}").to_lowercase(),
            };
            format!("{what} {}{}", name.escape_ascii(), if *is_dir { "/" } else { "" })
        };
        Ok(events.iter().map(tell).collect::<Vec<_>>().join(", "))
    }

    /// The names in a directory, sorted.
    pub fn ls(&self, path: &str) -> Result<Vec<String>> {
        let (page, ended) = self.page(path, Cookie::START, usize::MAX)?;
        assert!(ended, "a listing stopped although nothing was declined");
        let mut names: Vec<_> = page.into_iter().map(|(name, _)| name).collect();
        names.sort();
        Ok(names)
    }

    /// Up to `limit` entries, and whether those are the last.
    pub fn page(
        &self,
        path: &str,
        after: Cookie,
        limit: usize,
    ) -> Result<(Vec<(String, Cookie)>, bool)> {
        let mut page = Vec::new();
        let ended =
            self.fs.list(&self.cx, &self.find(path)?, after, Detail::Names, &mut |entry| {
                if page.len() == limit {
                    return ControlFlow::Break(());
                }
                page.push((
                    String::from_utf8_lossy(entry.name.as_bytes()).into_owned(),
                    entry.cookie,
                ));
                ControlFlow::Continue(())
            })?;
        Ok((page, ended))
    }
}
