//! Storage that goes away: in the middle of a write, as a filer does, or before it has synced.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use vfs::{
    Acl, AclKind, At, Attrs, Content, Cookie, Copying, Cx, Delta, Detail, Error, Fs, Heard,
    ListSink, New, Node, NodeId, Opened, ReadSink, Result, Rights, SetAttrs, Space, Spot,
    Stability, Time, Verifier, Volume, Watch, Written, XattrEdit,
};

use super::{contents, encrypted, pattern, root, stored_name};
use crate::memory;

struct Flaky {
    inner: Arc<dyn Fs>,
    /// The next write that is longer stops here.
    stops_after: Mutex<Option<usize>>,
    synced: Mutex<Vec<NodeId>>,
}

fn flaky() -> Arc<Flaky> {
    Arc::new(Flaky { inner: memory(), stops_after: Mutex::default(), synced: Mutex::default() })
}

macro_rules! forward {
    ($($method:ident($($arg:ident: $type:ty),*) -> $result:ty;)*) => {
        $(fn $method(&self, $($arg: $type),*) -> Result<$result> { self.inner.$method($($arg),*) })*
    };
}

impl Fs for Flaky {
    fn write(&self, cx: &Cx, file: &Node, at: u64, data: &[u8], how: Stability) -> Result<Written> {
        match self.stops_after.lock().take_if(|len| *len < data.len()) {
            Some(len) => self.inner.write(cx, file, at, &data[..len], how).and(Err(Error::Delay)),
            None => self.inner.write(cx, file, at, data, how),
        }
    }

    fn commit(&self, cx: &Cx, file: &Node, how: Stability) -> Result<Verifier> {
        self.synced.lock().push(file.id);
        self.inner.commit(cx, file, how)
    }

    forward! {
        root(cx: &Cx) -> Node;
        resolve(cx: &Cx, id: &NodeId) -> Node;
        lookup(cx: &Cx, at: At) -> Node;
        parent(cx: &Cx, dir: &Node) -> Node;
        local_path(node: &Node) -> Option<PathBuf>;
        access(cx: &Cx, node: &Node) -> Rights;
        set_attrs(cx: &Cx, node: &Node, set: &SetAttrs, guard: Option<Time>) -> Delta;
        read_link(cx: &Cx, node: &Node) -> Vec<u8>;
        list(cx: &Cx, dir: &Node, after: Cookie, detail: Detail, sink: ListSink) -> bool;
        make(cx: &Cx, at: At, new: New, attrs: &SetAttrs) -> (Node, Delta);
        link(cx: &Cx, node: &Node, at: At) -> (Attrs, Delta);
        rename(cx: &Cx, node: &Node, from: At, to: At, old: Option<&Node>) -> (Delta, Delta);
        remove(cx: &Cx, node: &Node, at: At) -> Delta;
        read(cx: &Cx, file: &Node, at: u64, count: usize, out: &mut dyn ReadSink) -> bool;
        volume(cx: &Cx, node: &Node) -> Volume;
        acl(cx: &Cx, node: &Node, kind: AclKind) -> Option<Acl>;
        set_acl(cx: &Cx, node: &Node, kind: AclKind, acl: Option<&Acl>) -> Delta;
        xattr(cx: &Cx, node: &Node, name: &[u8]) -> Vec<u8>;
        xattr_names(cx: &Cx, node: &Node) -> Vec<Vec<u8>>;
        set_xattr(cx: &Cx, node: &Node, name: &[u8], edit: XattrEdit) -> Delta;
        seek(cx: &Cx, at: Spot, content: Content) -> Option<u64>;
        allocate(cx: &Cx, at: Spot, len: u64, space: Space) -> Delta;
        copy(cx: &Cx, from: Spot, to: Spot, len: u64, how: Copying) -> Written;
        open(cx: &Cx, file: &Node, access: Rights) -> Box<dyn Opened>;
        watch(cx: &Cx, dir: &Node, watch: &mut Watch) -> Heard;
    }
}

#[test]
fn a_torn_write_is_finished_before_the_file_is_used_again() {
    let flaky = flaky();
    let fs = encrypted(&(flaky.clone() as Arc<dyn Fs>));
    let (actor, data) = (root(&fs), pattern(12_000));
    actor.file("f", 0o600);
    for (old, offset) in [(0, 0), (0, 5000), (5000, 5000), (12_000, 4000)] {
        for (stop, reads_first) in
            [5, 100, 5000].into_iter().flat_map(|it| [(it, false), (it, true)])
        {
            actor.truncate("f", 0).unwrap();
            actor.write("f", 0, &data[..old]).unwrap();
            *flaky.stops_after.lock() = Some(stop);
            let write = || actor.write("f", offset as u64, &[0xff; 6000]).map(|it| it.count);
            assert_eq!(write(), Err(Error::Delay));
            if reads_first {
                assert!(contents(actor, "f").unwrap().starts_with(&data[..old.min(offset)]));
            }
            assert_eq!(write(), Ok(6000));

            let mut model = data[..old].to_vec();
            model.resize(old.max(offset + 6000), 0);
            model[offset..][..6000].fill(0xff);
            assert!(contents(actor, "f").unwrap() == model, "{old} {offset} {stop}");
        }
    }
}

#[test]
fn an_old_file_gets_no_name_that_a_loss_of_power_could_make_unreadable() {
    let flaky = flaky();
    let fs = encrypted(&(flaky.clone() as Arc<dyn Fs>));
    let (actor, long) = (root(&fs), "x".repeat(200));
    let is_synced = |name, side_file| {
        let side_file = stored_name(&*flaky, &fs, name) + side_file;
        flaky.synced.lock().contains(&root(&*flaky).node(&side_file).id)
    };
    actor.file("old", 0o600);
    actor.rename("old", &long).unwrap();
    assert!(is_synced(&long, ".name"));
    actor.dir("a", 0o700);
    assert!(!is_synced("a", "/gocryptfs.diriv"));
    actor.rename(&long, "a/moved").unwrap();
    assert!(is_synced("a", "/gocryptfs.diriv"));
    actor.dir("b", 0o700);
    actor.link("a/moved", "b/linked").unwrap();
    assert!(is_synced("b", "/gocryptfs.diriv"));
}
