//! Snapshots that `publish` would never make, under a good signature.

use std::fs;
use std::time::SystemTime;

use snapshot::{
    Branch, Content, Directory, Entry, Index, Kind, Node, ObjectId, Page, Root, RootFile, Salt,
    Signed, SigningKey, Tree, pack,
};
use vfs::Time;

use super::mirrored::Mirrored;

const SALT: Salt = Salt([7; 32]);
const LONG_AGO: Time = Time { secs: 1, nanos: 0 };

struct Forge(Mirrored);

impl Forge {
    fn put(&self, kind: Kind, plain: &[u8]) -> ObjectId {
        let id = SALT.id(kind, plain);
        let path = self.0.path("repo").join(id.path());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, pack(plain)).unwrap();
        id
    }

    fn chunk(&self, bytes: &[u8]) -> Content {
        Content { id: self.put(Kind::Chunk, bytes), level: 0, size: bytes.len() as u64 }
    }

    fn index(&self, parts: Vec<Content>) -> Content {
        let (level, size) = (parts[0].level + 1, parts.iter().map(|part| part.size).sum());
        Content { id: self.put(Kind::Index, &Index(parts).encode()), level, size }
    }

    fn page(&self, page: &Page) -> Directory {
        page.reference(self.put(Kind::Page, &page.encode()))
    }

    fn leaf(&self, entries: &[(&str, Node)]) -> Directory {
        let entry = |(name, node): &(&str, Node)| Entry {
            name: name.as_bytes().into(),
            modified: LONG_AGO,
            node: node.clone(),
        };
        self.page(&Page::Leaf(entries.iter().map(entry).collect()))
    }

    fn branches(&self, branches: &[(&str, Directory)]) -> Directory {
        let branch = |&(first, page): &(&str, _)| Branch { first: first.as_bytes().into(), page };
        self.page(&Page::Branches(branches.iter().map(branch).collect()))
    }

    /// Every client starts afresh.
    fn sign(&self, directory: Directory) {
        let key = fs::read(self.0.path("key")).unwrap();
        let key = SigningKey::from_openssh(&key, || unreachable!()).unwrap();
        let root = Root {
            key: key.id(),
            name: "repo".parse().unwrap(),
            serial: 1,
            start: SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs(),
            lifetime: 86_400,
            keep: 0,
            salt: SALT,
            tree: Tree { directory, modified: LONG_AGO, opaque: false },
            history: self.put(Kind::History, b""),
        };
        let root = Signed::new(&root, &key).unwrap();
        let file = RootFile { root, successors: Vec::new(), revocations: Vec::new() };
        fs::write(self.0.path("repo/root"), file.encode()).unwrap();
        self.0.run("rm -rf client second");
    }
}

fn file(content: Content) -> Node {
    Node::File { content, executable: false }
}

fn folder(directory: Directory) -> Node {
    Node::Directory { directory, opaque: false }
}

#[test]
fn nothing_malformed_is_copied_verified_or_mirrored() {
    let forge = Forge(Mirrored::new());
    let site = &forge.0;
    site.run("mkdir -p yard/outside");
    let outside = site.path("yard/outside").display().to_string();
    let link = || Node::Symlink { target: outside.as_bytes().into() };
    let bytes = forge.chunk(b"planted");
    let planted = forge.leaf(&[("planted", file(bytes))]);
    let link_then_folder = [
        ("a", forge.leaf(&[("a", file(bytes)), ("x", link())])),
        ("x", forge.leaf(&[("x", folder(planted))])),
    ];
    let cases = [
        (forge.leaf(&[("..", folder(planted))]), "a name is"),
        (forge.leaf(&[("../outside/planted", file(bytes))]), "a name is"),
        (forge.leaf(&[(&format!("{outside}/planted"), file(bytes))]), "a name is"),
        (forge.leaf(&[("x", link()), ("x/planted", file(bytes))]), "a name is"),
        (forge.leaf(&[("x", link()), ("x", folder(planted))]), "repeated"),
        (forge.leaf(&[("x", folder(Directory { entries: 0, ..planted }))]), "belies"),
        (forge.leaf(&[("x", file(Content { size: 8, ..bytes }))]), "size that was signed"),
        (forge.leaf(&[("x", file(Content { size: 1, ..forge.index(vec![bytes]) }))]), "add up"),
        (forge.branches(&link_then_folder), "outside its range"),
    ];
    for (top, cause) in cases {
        forge.sign(top);
        for command in ["client get $WEB yard/out", "client verify $WEB", "pull"] {
            site.says(&format!("fails 1 {command}"), cause);
        }
        assert_eq!(site.run("find yard; test ! -e second/root"), "yard\nyard/outside");
    }
}

#[test]
fn links_are_made_and_never_followed() {
    let forge = Forge(Mirrored::new());
    let link = |target: &str| Node::Symlink { target: target.as_bytes().into() };
    forge.sign(forge.leaf(&[("file", link("../dir/file")), ("folder", link("../dir"))]));
    let look = "stat -c '%a %y' dir dir/file";
    let before = forge.0.run(look);
    assert_eq!(forge.0.run("client get $WEB out >&2; readlink out/*"), "../dir/file\n../dir");
    assert_eq!(forge.0.run(look), before);
}

#[test]
fn a_few_objects_that_describe_a_vast_tree_cost_no_more_than_they_are() {
    let forge = Forge(Mirrored::new());
    let vast_file = (0..3).fold(forge.chunk(b"ha"), |part, _| forge.index(vec![part; 1000]));
    let mut top = forge.leaf(&[("file", file(vast_file))]);
    for _ in 0..30 {
        top = forge.leaf(&[("left", folder(top)), ("right", folder(top))]);
    }
    forge.sign(top);
    for command in ["client verify $WEB --json", "pull"] {
        assert_eq!(forge.0.run(&format!("{command} | field objects_fetched")), "36");
    }
    forge.0.says("fails 1 client get $WEB out; test ! -e out", "no space for");
}
