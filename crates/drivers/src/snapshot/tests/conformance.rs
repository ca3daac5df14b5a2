//! The cases of the common suite that need no owners, modes, special files or further names.
//!
//! What a case changes is published as a new root, and is then read through a new driver. So each
//! id and cookie must also outlast a restart.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use vfs::conformance::CASES;
use vfs::permission::require_dir;
use vfs::{
    Acl, AclKind, At, Attrs, Content, Cookie, Copying, Cx, Delta, Detail, Fs, Heard, ListSink, New,
    Node, NodeId, Opened, ReadSink, Result, Rights, SetAttrs, Space, Spot, Stability, Time,
    Verifier, Volume, Watch, Written, XattrEdit,
};

use super::publisher::{Item, Publisher, dir, file};
use crate::snapshot::found::Found;

#[test]
fn cases_that_use_the_nodes_that_they_make() {
    run(
        false,
        &[
            "data::large_unaligned_writes_read_back",
            "data::reads_append_and_report_the_end",
            "data::truncated_data_never_returns",
            "identity::lookup_finds_exact_names_only",
            "identity::lookup_never_follows_a_symlink",
            "identity::made_up_ids_are_stale",
            "listing::each_detail_matches_lookup",
        ],
    );
}

#[test]
fn cases_that_only_list_them() {
    run(
        true,
        &[
            "listing::a_declined_entry_is_offered_again",
            "listing::an_empty_directory_lists_nothing",
            "listing::an_impossible_cookie_is_refused",
            "listing::cookies_survive_changes",
            "listing::pages_cover_a_large_directory_once",
            "listing::the_sink_may_look_names_up",
        ],
    );
}

fn run(is_lazy: bool, names: &[&str]) {
    for name in names {
        let mut publisher = Publisher::new();
        let driver = publisher.publish().mount();
        let state = Mutex::new(State { publisher, driver, is_behind: false });
        (CASES.iter().find(|case| case.name == *name).unwrap().run)(&Republished {
            state,
            is_lazy,
        });
    }
}

struct Republished {
    state: Mutex<State>,
    /// Many files are made under one root, and `make` returns their directory in their place.
    is_lazy: bool,
}

struct State {
    publisher: Publisher,
    driver: Arc<dyn Fs>,
    is_behind: bool,
}

impl Republished {
    fn driver(&self) -> Arc<dyn Fs> {
        let state = &mut *self.state.lock();
        if std::mem::take(&mut state.is_behind) {
            state.driver = state.publisher.publish().mount();
        }
        Arc::clone(&state.driver)
    }

    /// No case here looks at a delta.
    fn change(&self, node: &Node, edit: impl FnOnce(&mut Publisher)) -> Delta {
        let mut state = self.state.lock();
        edit(&mut state.publisher);
        state.is_behind = true;
        Delta { before: node.attrs.before(), after: node.attrs }
    }

    fn change_file(&self, node: &Node, edit: impl FnOnce(&mut Vec<u8>, &mut bool)) -> Delta {
        self.change(node, |publisher| {
            let (items, name) = publisher.place(&node.pin::<Found>().unwrap().path.as_bytes()[1..]);
            let Some(Item::File { data, executable }) = items.get_mut(&name) else { panic!() };
            edit(data, executable);
        })
    }
}

fn path_of(at: At) -> Vec<u8> {
    at.dir.pin::<Found>().unwrap().path.join(at.name.as_bytes()).as_bytes()[1..].into()
}

macro_rules! forward {
    ($($method:ident($($name:ident: $type:ty),*) -> $result:ty;)*) => {
        $(fn $method(&self, cx: &Cx, $($name: $type),*) -> Result<$result> {
            self.driver().$method(cx, $($name),*)
        })*
    };
}

impl Fs for Republished {
    fn root(&self, cx: &Cx) -> Result<Node> {
        if self.is_lazy { self.state.lock().driver.root(cx) } else { self.driver().root(cx) }
    }

    fn make(&self, cx: &Cx, at: At, new: New, _: &SetAttrs) -> Result<(Node, Delta)> {
        require_dir(&at.dir.attrs)?;
        let item = match new {
            New::File => file(""),
            New::Directory => dir(false),
            New::Symlink(target) => Item::Link(target.into()),
            other => panic!("no snapshot holds a {other:?}"),
        };
        let delta = self.change(at.dir, |publisher| _ = publisher.put(path_of(at), item));
        Ok((if self.is_lazy { at.dir.clone() } else { self.lookup(cx, at)? }, delta))
    }

    fn remove(&self, _: &Cx, _: &Node, at: At) -> Result<Delta> {
        Ok(self.change(at.dir, |publisher| _ = publisher.remove(path_of(at))))
    }

    fn set_attrs(&self, _: &Cx, node: &Node, set: &SetAttrs, _: Option<Time>) -> Result<Delta> {
        Ok(self.change_file(node, |data, executable| {
            data.resize(set.size.map_or(data.len(), |size| size.try_into().unwrap()), 0);
            *executable = set.mode.map_or(*executable, |mode| mode & 0o100 != 0);
        }))
    }

    fn write(&self, _: &Cx, file: &Node, offset: u64, new: &[u8], _: Stability) -> Result<Written> {
        let start = usize::try_from(offset).unwrap();
        let delta = self.change_file(file, |data, _| {
            data.resize(data.len().max(start + new.len()), 0);
            data[start..][..new.len()].copy_from_slice(new);
        });
        Ok(Written { count: new.len(), delta, verifier: Verifier(0) })
    }

    fn local_path(&self, node: &Node) -> Result<Option<PathBuf>> {
        self.driver().local_path(node)
    }

    forward! {
        resolve(id: &NodeId) -> Node;
        lookup(at: At) -> Node;
        parent(dir: &Node) -> Node;
        access(node: &Node) -> Rights;
        read_link(node: &Node) -> Vec<u8>;
        list(dir: &Node, after: Cookie, detail: Detail, sink: ListSink) -> bool;
        link(node: &Node, at: At) -> (Attrs, Delta);
        rename(node: &Node, from: At, to: At, replaced: Option<&Node>) -> (Delta, Delta);
        read(file: &Node, offset: u64, count: usize, out: &mut dyn ReadSink) -> bool;
        commit(file: &Node, stability: Stability) -> Verifier;
        volume(node: &Node) -> Volume;
        acl(node: &Node, kind: AclKind) -> Option<Acl>;
        set_acl(node: &Node, kind: AclKind, acl: Option<&Acl>) -> Delta;
        xattr(node: &Node, name: &[u8]) -> Vec<u8>;
        xattr_names(node: &Node) -> Vec<Vec<u8>>;
        set_xattr(node: &Node, name: &[u8], edit: XattrEdit) -> Delta;
        seek(at: Spot, content: Content) -> Option<u64>;
        allocate(at: Spot, len: u64, space: Space) -> Delta;
        copy(from: Spot, to: Spot, len: u64, how: Copying) -> Written;
        open(file: &Node, access: Rights) -> Box<dyn Opened>;
        watch(dir: &Node, watch: &mut Watch) -> Heard;
    }
}
