//! Cases for a source that cannot be changed. They take whatever it holds, and check that its
//! answers agree with each other.

#![allow(clippy::unwrap_used, reason = "a case reports a failure by panicking")]

use std::collections::HashSet;
use std::ops::ControlFlow;

use vfs::conformance::Case;
use vfs::{
    At, Attrs, Caller, Cookie, Cx, Detail, Error, Fs, Kind, Name, New, Node, NodeId, Position,
    Rights, SetAttrs, Time,
};

use super::scratch::patiently;

/// How many nodes a case looks at, nearest the root first, and how much of each file.
const MAX_NODES: usize = 500;
const MAX_READ: usize = 1 << 20;
const ABSENT: &[u8] = b"tabard-check-3f9c1e";

macro_rules! cases {
    ($($case:ident)*) => {
        &[$(Case { name: concat!("reading::", stringify!($case)), run: $case },)*]
    };
}

pub(super) const CASES: &[Case] = cases! {
    the_root_is_its_own_parent
    a_listing_matches_lookup
    pages_cover_a_directory_once
    every_id_leads_to_its_own_node
    made_up_ids_and_names_lead_nowhere
    files_are_as_long_as_they_say
    links_are_as_long_as_they_say
    each_call_takes_only_its_kind
    changes_are_refused
};

struct Entry {
    name: Vec<u8>,
    cookie: Cookie,
    attrs: Option<Attrs>,
    id: Option<NodeId>,
}

fn cx() -> Cx<'static> {
    Cx::new(Caller::ROOT)
}

fn at<'a>(dir: &'a Node, name: &'a [u8]) -> At<'a> {
    At { dir, name: Name::new(name).unwrap() }
}

/// Leaves out what reading may change.
fn settled(attrs: Attrs) -> Attrs {
    Attrs { used: 0, atime: Time::default(), ..attrs }
}

/// Up to `limit` entries, and whether those are the last.
fn page(fs: &dyn Fs, dir: &Node, after: Cookie, limit: usize) -> (Vec<Entry>, bool) {
    let mut page = Vec::new();
    let ended = fs.list(&cx(), dir, after, Detail::AttributesAndIds, &mut |entry| {
        if page.len() == limit {
            return ControlFlow::Break(());
        }
        let name = entry.name.as_bytes().into();
        page.push(Entry { name, cookie: entry.cookie, attrs: entry.attrs, id: entry.id });
        ControlFlow::Continue(())
    });
    (page, ended.unwrap())
}

/// The root comes first. What root may not read is left out, as on a server that squashes it.
fn nodes(fs: &dyn Fs) -> Vec<Node> {
    let (mut found, mut next) = (vec![fs.root(&cx()).unwrap()], 0);
    while let Some(dir) = found.get(next).cloned() {
        next += 1;
        if !dir.attrs.is_dir() {
            continue;
        }
        for entry in page(fs, &dir, Cookie::START, MAX_NODES - found.len()).0 {
            let node = fs.lookup(&cx(), at(&dir, &entry.name)).unwrap();
            let search = if node.attrs.is_dir() { Rights::EXECUTE } else { Rights::empty() };
            if fs.access(&cx(), &node).unwrap().contains(Rights::READ | search) {
                found.push(node);
            }
        }
    }
    found
}

fn of_kind(fs: &dyn Fs, kind: Kind) -> impl Iterator<Item = Node> {
    nodes(fs).into_iter().filter(move |node| node.attrs.kind == kind)
}

fn the_root_is_its_own_parent(fs: &dyn Fs) {
    let root = fs.root(&cx()).unwrap();
    assert_eq!((root.attrs.kind, &root.position), (Kind::Directory, &Position::Root));
    assert_eq!(fs.parent(&cx(), &root).unwrap().id, root.id);
}

fn a_listing_matches_lookup(fs: &dyn Fs) {
    for dir in of_kind(fs, Kind::Directory) {
        for entry in page(fs, &dir, Cookie::START, MAX_NODES).0.iter().filter(|it| it.id.is_some())
        {
            let at = at(&dir, &entry.name);
            let node = fs.lookup(&cx(), at).unwrap();
            let found = (Some(node.id), Some(settled(node.attrs)));
            assert_eq!((entry.id, entry.attrs.map(settled)), found, "{:?}", at.name);
            if node.attrs.is_dir() && fs.access(&cx(), &node).unwrap().contains(Rights::EXECUTE) {
                assert_eq!(fs.parent(&cx(), &node).unwrap().id, dir.id, "above {:?}", at.name);
            }
        }
    }
}

fn pages_cover_a_directory_once(fs: &dyn Fs) {
    for dir in of_kind(fs, Kind::Directory) {
        let (all, is_whole) = page(fs, &dir, Cookie::START, MAX_NODES);
        let names: HashSet<_> = all.iter().map(|entry| &entry.name).collect();
        assert_eq!(names.len(), all.len(), "a name is listed twice");
        let mut after = Cookie::START;
        for entry in &all {
            assert!(Cookie::START < entry.cookie && entry.cookie < Cookie(1 << 63));
            let (next, _) = page(fs, &dir, after, 1);
            assert_eq!(next.first().map(|it| &it.name), Some(&entry.name), "after {after:?}");
            after = entry.cookie;
        }
        assert_eq!(page(fs, &dir, after, 0).1, is_whole);
    }
}

fn every_id_leads_to_its_own_node(fs: &dyn Fs) {
    let mut directories = HashSet::new();
    for node in nodes(fs) {
        let again = patiently(|| fs.resolve(&cx(), &node.id)).unwrap();
        assert_eq!(
            (again.id, again.key, settled(again.attrs)),
            (node.id, node.key, settled(node.attrs))
        );
        assert!(!node.attrs.is_dir() || directories.insert(node.id), "two directories share an id");
    }
}

fn made_up_ids_and_names_lead_nowhere(fs: &dyn Fs) {
    for id in [&[][..], &[0xa5; 16], &[0xff; NodeId::MAX_LEN]].into_iter().filter_map(NodeId::new) {
        assert_eq!(patiently(|| fs.resolve(&cx(), &id)).err(), Some(Error::Stale), "{id:?}");
    }
    for dir in of_kind(fs, Kind::Directory) {
        assert_eq!(fs.lookup(&cx(), at(&dir, ABSENT)).err(), Some(Error::NotFound));
    }
}

fn files_are_as_long_as_they_say(fs: &dyn Fs) {
    for file in of_kind(fs, Kind::File) {
        let read = |offset, count| {
            let mut data = b"kept".to_vec();
            let ended = fs.read(&cx(), &file, offset, count, &mut data).unwrap();
            (data.strip_prefix(b"kept").unwrap().to_vec(), ended)
        };
        let size = file.attrs.size;
        let start = size.saturating_sub(MAX_READ as u64 - 1);
        let (tail, ended) = read(start, MAX_READ);
        assert_eq!((tail.len() as u64, ended), (size - start, true));
        let third = tail.len() / 3;
        let (middle, _) = read(start + third as u64, third);
        assert!(middle == tail[third..][..third], "two reads of the same bytes differ");
        assert_eq!(read(size, 1), (Vec::new(), true));
        assert_eq!(read(size.saturating_add(5000), 1), (Vec::new(), true));
    }
}

fn links_are_as_long_as_they_say(fs: &dyn Fs) {
    for link in of_kind(fs, Kind::Symlink) {
        assert_eq!(fs.read_link(&cx(), &link).unwrap().len() as u64, link.attrs.size);
    }
}

fn each_call_takes_only_its_kind(fs: &dyn Fs) {
    for node in nodes(fs) {
        let reading = fs.read(&cx(), &node, 0, 1, &mut Vec::new()).err();
        assert_eq!(reading, vfs::permission::require_file(&node.attrs).err());
        if node.attrs.kind != Kind::Symlink {
            assert_eq!(fs.read_link(&cx(), &node), Err(Error::Invalid));
        }
        if !node.attrs.is_dir() {
            assert_eq!(fs.lookup(&cx(), at(&node, ABSENT)).err(), Some(Error::NotDirectory));
        }
    }
}

/// None of these would lose anything, were it obeyed.
fn changes_are_refused(fs: &dyn Fs) {
    let (root, refusal) = (fs.root(&cx()).unwrap(), Some(Error::ReadOnly));
    for new in [New::File, New::Directory, New::Symlink(b"nowhere")] {
        let made = fs.make(&cx(), at(&root, ABSENT), new, &SetAttrs::default());
        made.iter().for_each(|(node, _)| _ = fs.remove(&cx(), node, at(&root, ABSENT)));
        assert_eq!(made.err(), refusal);
    }
    for file in of_kind(fs, Kind::File) {
        assert!(!fs.access(&cx(), &file).unwrap().contains(Rights::WRITE));
        assert_eq!(fs.open(&cx(), &file, Rights::WRITE).err(), refusal);
    }
}
