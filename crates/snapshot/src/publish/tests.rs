use std::cell::Cell;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::Relaxed;

use tempfile::TempDir;

use super::store::Store;
use super::towers::{Pages, Part, Tower};
use super::*;
use crate::{
    Content, Directory, Entry, History, Index, Kind, Node, ObjectId, Page, Past, Repository,
    RepositoryError, Root, RootFile, Salt, Signed, SigningKey,
};

const HOUR: u64 = 3600;
const DAY: u64 = 24 * HOUR;

/// A folder to publish, a repository, and a clock that the test sets.
struct Shop {
    top: TempDir,
    now: Cell<u64>,
}

impl Shop {
    fn new() -> Self {
        let shop = Self { top: tempfile::tempdir().unwrap(), now: Cell::new(1000 * DAY) };
        fs::create_dir(shop.path("dir")).unwrap();
        shop
    }

    fn path(&self, name: &str) -> PathBuf {
        self.top.path().join(name)
    }

    fn pass(&self, seconds: u64) {
        self.now.set(self.now.get() + seconds);
    }

    fn sign(
        &self,
        terms: Terms,
        act: impl FnOnce(&Publisher) -> Result<Published>,
    ) -> Result<(Root, Progress)> {
        let (key, progress) = (&SigningKey::from_seed(&[1; 32]), Progress::default());
        let (to, clock) = (&self.path("repo"), &|| self.now.get());
        let published = act(&Publisher { to, key, terms, clock, progress: &progress })?;
        Ok((published.root, progress))
    }

    fn publish(&self) -> (Root, Progress) {
        let (dir, memory) = (self.path("dir"), Some(self.path("memory")));
        let source = Source { dir, memory, include_private: true, ..Source::default() };
        self.sign(Terms::default(), |publisher| publisher.publish(&source)).unwrap()
    }

    fn publish_text(&self, text: &str) -> Root {
        fs::write(self.path("dir/file"), text).unwrap();
        self.publish().0
    }

    fn renew(&self, terms: Terms) -> Result<Root> {
        Ok(self.sign(terms, |publisher| publisher.sign_again(None))?.0)
    }

    fn repository(&self) -> Repository {
        Repository::open(&self.path("repo")).unwrap()
    }

    fn serials(&self, root: &Root) -> Vec<u64> {
        self.repository().history(root).unwrap().0.iter().map(|past| past.serial).collect()
    }

    /// The chunks of the tree's first file.
    fn chunks(&self, root: &Root) -> Vec<Content> {
        let repository = self.repository();
        let entries = entries(&repository, &root.salt, root.tree.directory);
        let Node::File { content, .. } = entries[0].node else { panic!("{entries:?}") };
        chunks(&repository, &root.salt, content)
    }

    fn read(&self, root: &Root) -> Vec<u8> {
        let chunks = self.chunks(root);
        let repository = self.repository();
        chunks
            .iter()
            .flat_map(|chunk| repository.read(&chunk.object(), &root.salt).unwrap())
            .collect()
    }

    fn holds(&self, id: ObjectId) -> bool {
        self.path("repo").join(id.path()).exists()
    }
}

fn entries(repository: &Repository, salt: &Salt, directory: Directory) -> Vec<Entry> {
    let plain = repository.read(&directory.object(), salt).unwrap();
    match Page::decode(&plain, &directory).unwrap() {
        Page::Leaf(entries) => entries,
        Page::Branches(branches) => {
            branches.iter().flat_map(|branch| entries(repository, salt, branch.page)).collect()
        }
    }
}

fn chunks(repository: &Repository, salt: &Salt, content: Content) -> Vec<Content> {
    if content.level == 0 {
        return vec![content];
    }
    let index = Index::decode(&repository.read(&content.object(), salt).unwrap(), &content);
    index.unwrap().0.into_iter().flat_map(|part| chunks(repository, salt, part)).collect()
}

fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().finalize_xof().fill(&mut bytes);
    bytes
}

#[test]
fn an_insertion_in_a_large_file_writes_one_new_chunk() {
    let (shop, mut bytes) = (Shop::new(), noise(8 << 20));
    fs::write(shop.path("dir/file"), &bytes).unwrap();
    let before = shop.chunks(&shop.publish().0);
    // Other cuts would make the next publish of every large file share nothing with the last.
    assert_eq!([before[0].size, before[1].size, before[2].size], [531_215, 745_588, 383_206]);

    bytes.insert(1000, 0);
    fs::write(shop.path("dir/file"), &bytes).unwrap();
    let (root, _) = shop.publish();
    assert_eq!(shop.chunks(&root)[1..], before[1..]);
    assert!(shop.read(&root) == bytes);
}

#[test]
fn towers_keep_their_parts_in_order_and_change_only_near_an_edit() {
    let shop = Shop::new();
    let (repository, progress) = (&shop.repository(), &Progress::default());
    let store = Store { repository, salt: Salt([0; 32]), progress };
    let build = |entries: &[Entry]| {
        let mut pages = Pages::default();
        entries.iter().for_each(|entry| pages.push(entry.clone(), &store).unwrap());
        pages.finish(&store).unwrap()
    };
    let link = |number: u32, length| Entry {
        name: format!("{number:06}").into_bytes().into(),
        modified: vfs::Time::default(),
        node: Node::Symlink { target: vec![b'x'; length].into() },
    };
    let mut links: Vec<_> = (0..10_000).map(|number| link(number, 1)).collect();
    let directory = build(&links);
    assert_eq!((directory.level, directory.entries), (1, 10_000));
    assert!(entries(repository, &store.salt, directory) == links);
    let before = progress.objects_written.load(Relaxed);
    links.remove(5);
    build(&links);
    assert!(progress.objects_written.load(Relaxed) - before <= 4);

    // More leaves than one page can lead to.
    let mut tower = Tower::default();
    for link in &links[..1025] {
        tower.push(Entry::seal(vec![link.clone()], &store).unwrap(), &store).unwrap();
    }
    let top = tower.finish(&store).unwrap().unwrap().page;
    assert!(top.level == 2 && entries(repository, &store.salt, top) == links[..1025]);

    let longest: Vec<_> = (0..2000).map(|number| link(number, Entry::MAX_TARGET)).collect();
    assert!(entries(repository, &store.salt, build(&longest)) == longest);

    // With these ids a page ends at its 128th part, so each edge of a level is met.
    for count in [1, 127, 128, 129, 128 * 128, 128 * 128 + 1] {
        let parts = vec![Content { id: ObjectId([0; 32]), level: 0, size: 1 }; count];
        let mut tower = Tower::default();
        parts.iter().for_each(|&part| tower.push(part, &store).unwrap());
        assert_eq!(chunks(repository, &store.salt, tower.finish(&store).unwrap().unwrap()), parts);
    }
}

#[test]
fn an_edit_that_keeps_size_and_mtime_is_seen() {
    let shop = Shop::new();
    shop.publish_text("0");
    let modified = shop.path("dir/file").metadata().unwrap().modified().unwrap();
    assert_eq!(shop.publish().1.files_read.load(Relaxed), 0);
    for digit in b'1'..=b'5' {
        let file = File::options().write(true).open(shop.path("dir/file")).unwrap();
        file.write_all_at(&[digit], 0).unwrap();
        file.set_modified(modified).unwrap();
        drop(file);
        assert_eq!(shop.read(&shop.publish().0), [digit]);
    }
}

#[test]
fn digests_are_ignored_if_damaged_or_from_the_future_or_of_another_tree() {
    let shop = Shop::new();
    let reads = || shop.publish().1.files_read.load(Relaxed);
    shop.publish_text("old");
    shop.publish_text("new");
    assert_eq!(reads(), 0);
    let digests = fs::read_dir(shop.path("memory")).unwrap().next().unwrap().unwrap().path();
    File::options().write(true).open(digests).unwrap().write_all_at(&[0; 8], 20).unwrap();
    assert_eq!([reads(), reads()], [1, 0]);
    shop.now.set(shop.now.get() - 1);
    assert_eq!([reads(), reads()], [1, 0]);
    shop.sign(Terms::default(), |publisher| publisher.sign_again(Some(1))).unwrap();
    assert_eq!([reads(), reads()], [1, 0]);
}

#[test]
fn a_snapshot_is_kept_from_its_replacement_and_outlasts_its_last_mention() {
    let shop = Shop::new();
    let first = shop.publish_text("first");
    let chunk = shop.chunks(&first)[0].id;
    shop.pass(30 * DAY);
    assert_eq!(shop.serials(&shop.publish_text("second")), [1]);
    shop.pass(7 * DAY - 1);
    let last_to_list_it = shop.renew(Terms::default()).unwrap();
    assert_eq!(shop.serials(&last_to_list_it), [2, 1]);

    shop.pass(1);
    assert_eq!(shop.serials(&shop.renew(Terms::default()).unwrap()), [3, 2]);
    let revert = shop.sign(Terms::default(), |publisher| publisher.sign_again(Some(1)));
    assert!(matches!(revert, Err(PublishError::NoSuchSerial(1))));
    shop.pass(HOUR - 1);
    shop.renew(Terms::default()).unwrap();
    assert_eq!((shop.serials(&last_to_list_it), shop.read(&first)), (vec![2, 1], b"first".into()));

    shop.pass(1);
    let last = shop.renew(Terms::default()).unwrap();
    let gone = [chunk, first.tree.directory.id, last_to_list_it.history];
    assert_eq!(gone.map(|id| shop.holds(id)), [false; 3]);
    assert_eq!(shop.read(&last), b"second");
}

#[test]
fn renewals_leave_nothing_behind() {
    let shop = Shop::new();
    shop.publish_text("text");
    let terms = Terms { keep: Some(2 * DAY), ..Terms::default() };
    let renew = |_| {
        shop.pass(DAY);
        shop.renew(terms.clone()).unwrap().history
    };
    let histories: BTreeSet<_> = (0..5).map(renew).collect();
    assert_eq!(histories.into_iter().filter(|&id| shop.holds(id)).count(), 2);
    assert_eq!(fs::read_dir(shop.path("repo/.tabard/replaced")).unwrap().count(), 1);
}

#[test]
fn a_clock_that_stepped_back_neither_rolls_back_nor_collects_early() {
    let shop = Shop::new();
    let first = shop.publish_text("text");
    shop.now.set(first.start - DAY);
    let second = shop.renew(Terms::default()).unwrap();
    assert_eq!((second.serial, second.start), (2, first.start - DAY));
    assert_eq!(shop.repository().history(&second).unwrap().0[0].replaced, first.start);

    shop.now.set(DAY);
    assert!(matches!(shop.renew(Terms::default()), Err(PublishError::Clock(_))));
    let third = shop.renew(Terms { trust_clock: true, ..Terms::default() }).unwrap();
    assert_eq!((third.start, shop.serials(&third)), (DAY, vec![2, 1]));
    shop.pass(7 * DAY);
    assert_eq!(shop.serials(&shop.renew(Terms::default()).unwrap()), [3]);
}

#[test]
fn objects_that_a_power_cut_tore_are_not_taken_for_whole() {
    let shop = Shop::new();
    let salt = shop.publish_text("old").salt;
    let [wanted, unwanted] = [b"new", b"odd"].map(|text| salt.id(Kind::Chunk, text));
    let interrupted = shop.repository();
    interrupted.put(wanted, b"\0\0\0\0").unwrap();
    interrupted.put(unwanted, b"").unwrap();
    assert!(matches!(Repository::open(&shop.path("repo")), Err(RepositoryError::Busy(_))));
    drop(interrupted);

    for text in ["new", "odd"] {
        assert_eq!(shop.read(&shop.publish_text(text)), text.as_bytes());
        assert!(shop.repository().is_tidy());
    }
}

#[test]
#[ignore = "writes and reads 65,536 old snapshots"]
fn a_full_history_loses_its_oldest_snapshot() {
    let shop = Shop::new();
    let (first, now) = (shop.publish_text("text"), shop.now.get());
    let past = |serial| Past { serial, start: now, replaced: now, tree: first.tree };
    let full = History((1..=65_536).rev().map(past).collect()).encode();
    let mut repository = shop.repository();
    let store = Store { repository: &repository, salt: first.salt, progress: &Progress::default() };
    let root =
        Root { serial: 65_537, history: store.put(Kind::History, &full).unwrap(), ..first.clone() };
    let root = Signed::new(&root, &SigningKey::from_seed(&[1; 32])).unwrap();
    repository
        .commit(RootFile { root, successors: Vec::new(), revocations: Vec::new() }, now)
        .unwrap();
    drop(repository);
    assert!(
        shop.serials(&shop.renew(Terms::default()).unwrap()).into_iter().eq((2..=65_537).rev())
    );
}
