//! The layers, mostly over the memory driver.

#![allow(clippy::unwrap_used, reason = "helpers of tests fail by panicking")]

mod arbitrated;
mod audit;
mod casefold;
mod cloaked;
mod cloaked_watch;
mod dircache;
mod disk;
mod encrypted;
mod follow_symlinks;
mod matrix;
mod owners;
mod policy_model;
mod range_map;
mod range_map_acl;
mod read_only;

use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use disk::Disk;
use drivers::Memory;
use rules::{Cloak, CloakRule, IdKind, MAX_ID};
use vfs::conformance::{Actor, CASES, Case};
use vfs::watch::Interest;
use vfs::{
    Acl, AclKind, At, Attrs, Caller, Content, Cookie, Copying, Detail, Error, Fs, Name, New, Node,
    Rights, SetAttrs, Space, Spot, Stability, Watch, XattrEdit,
};

fn memory() -> Arc<dyn Fs> {
    Arc::new(Memory::new(64 << 20))
}

fn owners_only(inner: &Arc<dyn Fs>) -> Arc<dyn Fs> {
    let rule = CloakRule { kind: IdKind::User, show_on_hit: true, mask: 0, low: 0, high: MAX_ID };
    Arc::new(layers::Cloaked::new(inner.clone(), Arc::new(Cloak::new(vec![rule]).unwrap())))
}

/// For a layer whose very purpose is to fail some cases.
fn conforms_but_for<F: Fs>(failing: &[&str], new: impl Fn() -> F) {
    let fails = |case: &&Case| catch_unwind(AssertUnwindSafe(|| (case.run)(&new()))).is_err();
    assert_eq!(CASES.iter().filter(fails).map(|case| case.name).collect::<Vec<_>>(), failing);
}

const fn user(uid: u32, gid: u32) -> Caller<'static> {
    Caller { uid, gid, groups: &[] }
}

fn at<'a>(dir: &'a Node, name: &'a str) -> At<'a> {
    At { dir, name: Name::new(name.as_bytes()).unwrap() }
}

/// The attributes that a listing gives of each entry.
fn listed(actor: Actor, path: &str) -> Vec<Attrs> {
    let mut all = Vec::new();
    let dir = actor.node(path);
    let ended =
        actor.fs.list(&actor.cx, &dir, Cookie::START, Detail::AttributesAndIds, &mut |entry| {
            all.push(entry.attrs.unwrap());
            ControlFlow::Continue(())
        });
    assert_eq!(ended, Ok(true));
    all
}

/// Nodes that their owner has opened to everyone, so that only a layer can refuse a call on them.
struct Scene {
    dir: Node,
    file: Node,
    symlink: Node,
}

impl Scene {
    /// How many calls `methods_open_to` makes.
    const CALLS: usize = 28;

    fn new(owner: Actor) -> Self {
        let (dir, file) = (owner.dir("dir", 0o777), owner.file("dir/file", 0o666));
        owner.write("dir/file", 0, b"secret").unwrap();
        owner.set_xattr("dir/file", "a", XattrEdit::Set(b"secret")).unwrap();
        Self { dir, file, symlink: owner.symlink("dir/symlink", "file") }
    }

    /// Calls every method but `root`, in an order in which all can succeed, and returns the names
    /// of those that do. The rest must fail with `refusal`.
    #[track_caller]
    fn methods_open_to(&self, actor: Actor, refusal: Error) -> Vec<&'static str> {
        let Actor { fs, cx } = &actor;
        let Self { dir, file, symlink } = self;
        let empty = SetAttrs { size: Some(0), ..SetAttrs::default() };
        let mut sink = |_: &vfs::Listed| ControlFlow::Continue(());
        let (start, next) = (Spot { file, offset: 0 }, Spot { file, offset: 1 });
        let acl = Acl::from_mode(0o666);
        let outcomes = [
            ("resolve", fs.resolve(cx, &dir.id).err()),
            ("resolve a file", fs.resolve(cx, &file.id).err()),
            ("lookup", fs.lookup(cx, at(dir, "file")).err()),
            ("parent", fs.parent(cx, dir).err()),
            ("access", fs.access(cx, file).err()),
            ("set_attrs", fs.set_attrs(cx, file, &empty, None).err()),
            ("read_link", fs.read_link(cx, symlink).err()),
            ("list", fs.list(cx, dir, Cookie::START, Detail::Names, &mut sink).err()),
            ("make", fs.make(cx, at(dir, "made"), New::File, &SetAttrs::default()).err()),
            ("link", fs.link(cx, file, at(dir, "linked")).err()),
            ("rename", fs.rename(cx, file, at(dir, "file"), at(dir, "moved"), None).err()),
            ("remove", fs.remove(cx, symlink, at(dir, "symlink")).err()),
            ("read", fs.read(cx, file, 0, 1, &mut Vec::new()).err()),
            ("write", fs.write(cx, file, 0, b"x", Stability::File).err()),
            ("commit", fs.commit(cx, file, Stability::File).err()),
            ("volume", fs.volume(cx, file).err()),
            ("acl", fs.acl(cx, file, AclKind::Access).err()),
            ("set_acl", fs.set_acl(cx, file, AclKind::Access, Some(&acl)).err()),
            ("xattr", fs.xattr(cx, file, b"a").err()),
            ("xattr_names", fs.xattr_names(cx, file).err()),
            ("set_xattr", fs.set_xattr(cx, file, b"b", XattrEdit::Set(b"")).err()),
            ("seek", fs.seek(cx, start, Content::Data).err()),
            ("allocate", fs.allocate(cx, start, 1, Space::Reserve).err()),
            ("copy", fs.copy(cx, start, next, 1, Copying::Bytes).err()),
            ("open", fs.open(cx, file, Rights::empty()).err()),
            ("open to read", fs.open(cx, file, Rights::READ).err()),
            ("open to write", fs.open(cx, file, Rights::WRITE).err()),
            ("watch", fs.watch(cx, dir, &mut Watch::new(Interest::Names, 1, None)).err()),
        ];
        for (method, error) in outcomes {
            assert!(error.is_none_or(|error| error == refusal), "{method}: {error:?}");
        }
        outcomes.iter().filter(|(_, error)| error.is_none()).map(|(method, _)| *method).collect()
    }
}

#[test]
fn without_a_layer_the_scene_is_open_to_all_but_for_its_acl() {
    let fs = memory();
    let scene = Scene::new(Actor::new(&*fs, user(1, 1)));
    let open = scene.methods_open_to(Actor::new(&*fs, user(2, 2)), Error::NotPermitted);
    assert_eq!((open.len(), open.contains(&"set_acl")), (Scene::CALLS - 1, false));
}
