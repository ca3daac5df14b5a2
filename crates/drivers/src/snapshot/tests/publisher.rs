//! Signs a tree that is held in memory, so that a test decides every time, page and old root.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use snapshot::read::{Library, Origin, Reader, Settings};
use snapshot::{
    Address, Branch, Content, Directory, Entry, History, Kind, Node, ObjectId, Page, Past, Root,
    Salt, Signed, SigningKey, Tree, pack,
};
use tempfile::TempDir;
use vfs::{Fs, Time};

use crate::{Host, HostSettings, Snapshot};

/// Everything has this time, in every root.
pub(super) const MODIFIED: Time = Time { secs: 1_000_000_000, nanos: 5 };
const PAGE_LEN: usize = 100;
const SALT: Salt = Salt([1; 32]);

#[derive(Clone)]
pub(super) enum Item {
    File { data: Vec<u8>, executable: bool },
    Link(Vec<u8>),
    Dir { items: Items, opaque: bool },
}

type Items = BTreeMap<Vec<u8>, Item>;

pub(super) fn file(text: &str) -> Item {
    Item::File { data: text.into(), executable: false }
}

pub(super) fn dir(opaque: bool) -> Item {
    Item::Dir { items: Items::new(), opaque }
}

pub(super) struct Publisher {
    folder: TempDir,
    key: SigningKey,
    items: Items,
    /// Newest first, the current one included.
    published: Vec<Past>,
    pub library: Arc<Library>,
    pub host: Arc<Host>,
}

impl Publisher {
    pub(super) fn new() -> Self {
        let folder = TempDir::new_in("/dev/shm").unwrap();
        let settings = Settings::new(folder.path().join("state"));
        Self {
            library: Library::new(Settings { refresh: Duration::ZERO, ..settings }),
            host: new_host(),
            folder,
            key: SigningKey::generate().unwrap(),
            items: Items::new(),
            published: Vec::new(),
        }
    }

    pub(super) fn address(&self) -> Address {
        format!("{}.test@file://{}", self.key.id(), self.path("").display()).parse().unwrap()
    }

    pub(super) fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    pub(super) fn reader(&self, serial: Option<u64>) -> Arc<Reader> {
        Reader::open(&self.library, Origin { serial, ..self.address().into() }).unwrap()
    }

    /// A driver as after a restart: it has nothing but what is in the state folder and the index.
    pub(super) fn mount(&self) -> Arc<dyn Fs> {
        Snapshot::fs(self.reader(None), Arc::clone(&self.host))
    }

    /// The directory that holds `path`, which is made if need be, and the last name.
    pub(super) fn place(&mut self, path: impl AsRef<[u8]>) -> (&mut Items, Vec<u8>) {
        let mut names = Vec::from_iter(path.as_ref().split(|byte| *byte == b'/').map(Vec::from));
        let last = names.pop().unwrap();
        let items = names.into_iter().fold(&mut self.items, |items, name| {
            match items.entry(name).or_insert_with(|| dir(false)) {
                Item::Dir { items, .. } => items,
                Item::File { .. } | Item::Link(_) => panic!("not a directory"),
            }
        });
        (items, last)
    }

    pub(super) fn put(&mut self, path: impl AsRef<[u8]>, item: Item) -> &mut Self {
        let (items, name) = self.place(path);
        items.insert(name, item);
        self
    }

    pub(super) fn remove(&mut self, path: impl AsRef<[u8]>) -> &mut Self {
        let (items, name) = self.place(path);
        items.remove(&name).unwrap();
        self
    }

    pub(super) fn publish(&mut self) -> &mut Self {
        self.publish_keeping(usize::MAX)
    }

    /// The history has only so many of the latest roots.
    pub(super) fn publish_keeping(&mut self, kept: usize) -> &mut Self {
        let (serial, start) = (self.serial() + 1, Time::now().secs.cast_unsigned());
        let tree =
            Tree { directory: self.store_dir(&self.items), modified: MODIFIED, opaque: false };
        self.published.truncate(kept);
        let history = self.store(Kind::History, &History(self.published.clone()).encode());
        self.published.insert(0, Past { serial, start, replaced: start, tree });
        let Address { key, name, .. } = self.address();
        let root =
            Root { key, name, serial, start, lifetime: 3600, keep: 0, salt: SALT, tree, history };
        fs::write(self.path("draft"), Signed::new(&root, &self.key).unwrap().text()).unwrap();
        fs::rename(self.path("draft"), self.path("root")).unwrap();
        self
    }

    pub(super) fn serial(&self) -> u64 {
        self.published.first().map_or(0, |current| current.serial)
    }

    /// Takes from the mirror every object that has these bytes in it. Publishing puts them back.
    pub(super) fn withhold(&self, text: &str) {
        let folders = fs::read_dir(self.path("objects")).unwrap().map(|it| it.unwrap().path());
        let files = folders.flat_map(|it| fs::read_dir(it).unwrap()).map(|it| it.unwrap().path());
        let has_text = |file: &PathBuf| {
            fs::read(file).unwrap().windows(text.len()).any(|bytes| bytes == text.as_bytes())
        };
        assert_ne!(files.filter(has_text).map(|file| fs::remove_file(file).unwrap()).count(), 0);
    }

    fn store_dir(&self, items: &Items) -> Directory {
        let entries = Vec::from_iter(items.iter().map(|(name, item)| Entry {
            name: name.clone().into(),
            modified: MODIFIED,
            node: self.store_item(item),
        }));
        let store = |page: Page| page.reference(self.store(Kind::Page, &page.encode()));
        if entries.len() <= PAGE_LEN {
            return store(Page::Leaf(entries));
        }
        let branch = |run: &[Entry]| Branch {
            first: run[0].name.clone(),
            page: store(Page::Leaf(run.into())),
        };
        store(Page::Branches(entries.chunks(PAGE_LEN).map(branch).collect()))
    }

    fn store_item(&self, item: &Item) -> Node {
        match item {
            Item::File { data, executable } => {
                let (id, size) = (self.store(Kind::Chunk, data), data.len() as u64);
                Node::File { content: Content { id, level: 0, size }, executable: *executable }
            }
            Item::Link(target) => Node::Symlink { target: target.clone().into() },
            Item::Dir { items, opaque } => {
                Node::Directory { directory: self.store_dir(items), opaque: *opaque }
            }
        }
    }

    /// Never compressed, for the sake of `withhold`.
    fn store(&self, kind: Kind, plain: &[u8]) -> ObjectId {
        let id = SALT.id(kind, plain);
        // No reader asks for the chunk of an empty file.
        if kind != Kind::Chunk || !plain.is_empty() {
            let path = self.path(&id.path());
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            if !path.exists() {
                fs::write(path, [&pack(b"")[..], plain].concat()).unwrap();
            }
        }
        id
    }
}

/// One whose index is empty.
pub(super) fn new_host() -> Arc<Host> {
    Host::new(&HostSettings { descriptors: 16, state_folder: None, index_file: None }).unwrap()
}
