use std::fs::{File, remove_file, rename};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use layers::{CaseFolded, Spellings};
use vfs::conformance::Actor;
use vfs::{At, Caller, Cx, Error, Fs, Name, New, SetAttrs};

use crate::{Disk, memory, owners_only, user};

const JOE: Caller = user(1, 1);
const EZK: Caller = user(2, 2);

fn folded(driver: &Arc<dyn Fs>) -> CaseFolded {
    CaseFolded::new(driver.clone(), driver.clone(), Arc::default())
}

fn make(actor: Actor, path: &str) -> Option<Error> {
    actor.make(path, New::File, SetAttrs::default()).err()
}

#[test]
fn names_match_in_any_case_and_keep_their_own() {
    let fs = folded(&memory());
    let joe = Actor::new(&fs, JOE);
    joe.dir("Docs", 0o700);
    for (written, sought) in [("ReadMe", "README"), ("Ærø", "æRØ"), ("ΟΔΟΣ", "οδος"), ("ẞ", "ß")]
    {
        let id = joe.file(&format!("docs/{written}"), 0o600).id;
        assert_eq!(joe.node(&format!("DOCS/{sought}")).id, id);
        assert_eq!(make(joe, &format!("Docs/{sought}")), Some(Error::Exists));
        assert_eq!(joe.link("docs/readme", &format!("Docs/{sought}")), Err(Error::Exists));
    }
    assert_eq!(joe.find("docs/ss").err(), Some(Error::NotFound));
    joe.remove("docs/README").unwrap();
    assert_eq!(joe.ls("docs").unwrap(), ["Ærø", "ΟΔΟΣ", "ẞ"]);
}

#[test]
fn a_name_that_is_not_utf_8_matches_only_itself() {
    let fs = folded(&memory());
    let cx = &Cx::new(JOE);
    let dir = &fs.root(cx).unwrap();
    let at = |name| At { dir, name: Name::new(name).unwrap() };
    fs.make(cx, at(b"A\xff"), New::File, &SetAttrs::default()).unwrap();
    assert!(fs.lookup(cx, at(b"A\xff")).is_ok());
    assert_eq!(fs.lookup(cx, at(b"a\xff")).err(), Some(Error::NotFound));
}

#[test]
fn a_rename_changes_case_and_replaces_any_spelling() {
    let fs = folded(&memory());
    let joe = Actor::new(&fs, JOE);
    let file = joe.file("one", 0o600);
    joe.rename("One", "ONE").unwrap();
    assert_eq!(joe.ls("").unwrap(), ["ONE"]);
    joe.file("two", 0o600);
    let unasked =
        joe.at("one", |from| joe.at("TWO", |to| fs.rename(&joe.cx, &file, from, to, None)));
    assert_eq!(unasked, Err(Error::Exists));
    joe.rename("one", "Two").unwrap();
    assert_eq!((joe.ls("").unwrap(), joe.node("two").id), (vec!["Two".into()], file.id));
}

#[test]
fn the_exact_spelling_wins() {
    let store = memory();
    let ids = ["AB", "Ab", "ab"].map(|name| Actor::new(&*store, JOE).file(name, 0o600).id);
    let fs = folded(&store);
    let joe = Actor::new(&fs, JOE);
    assert_eq!(["AB", "Ab", "ab"].map(|name| joe.node(name).id), ids);
    assert_eq!(joe.node("aB").id, ids[0]);
    joe.remove("Ab").unwrap();
    assert_eq!(joe.ls("").unwrap(), ["AB", "ab"]);
}

#[test]
fn a_hidden_name_is_neither_found_nor_in_the_way() {
    let store = memory();
    let fs = CaseFolded::new(owners_only(&store), store, Arc::default());
    let [joe, ezk] = [JOE, EZK].map(|caller| Actor::new(&fs, caller));
    let secret = joe.file("Secret", 0o666).id;
    assert_eq!(ezk.find("SECRET").err(), Some(Error::NotFound));
    assert_eq!(make(ezk, "Secret"), Some(Error::Denied));
    let own = ezk.file("secret", 0o666).id;
    for name in ["Secret", "secret", "SECRET"] {
        assert_eq!((joe.node(name).id, ezk.node(name).id), (secret, own));
    }
    ezk.remove("Secret").unwrap();
    assert_eq!((joe.ls("").unwrap(), ezk.ls("").unwrap()), (vec!["Secret".into()], vec![]));
}

#[test]
fn searching_a_directory_is_enough_and_is_needed() {
    let disk = Disk::new();
    let (fs, owner) = (folded(&disk.fs), Actor::new(&*disk.fs, JOE));
    let ezk = Actor::new(&fs, EZK);
    owner.dir("d", 0o711);
    owner.file("d/File", 0o644);
    assert!(ezk.find("D/FILE").is_ok());
    owner.chmod("d", 0o700).unwrap();
    for name in ["d/FILE", "d/none"] {
        assert_eq!(
            (ezk.find(name).err(), make(ezk, name)),
            (Some(Error::Denied), Some(Error::Denied))
        );
    }
}

#[test]
fn changes_on_the_server_show_at_once() {
    // With no room, the directory is read each time.
    for spellings in [Spellings::default(), Spellings::within(0)] {
        let disk = Disk::new();
        let fs = CaseFolded::new(disk.fs.clone(), disk.fs.clone(), Arc::new(spellings));
        let has = |name: &str| Actor::new(&fs, JOE).find(name).is_ok();
        assert!(!has("ONE"));
        File::create(disk.path("one")).unwrap();
        assert!(has("ONE"));
        rename(disk.path("one"), disk.path("two")).unwrap();
        assert!(!has("ONE") && has("TWO"));
        remove_file(disk.path("two")).unwrap();
        assert!(!has("TWO"));
        // More than a watch holds.
        (0..200).for_each(|number| drop(File::create(disk.path(&format!("f{number}"))).unwrap()));
        assert!((0..200).all(|number| has(&format!("F{number}"))));
    }
}

/// Reading a large directory is announced, so the announcements count the readings.
fn readings_while_making_files(driver: &Arc<dyn Fs>) -> usize {
    let (fs, owner, readings) = (folded(driver), Actor::new(&**driver, JOE), AtomicUsize::new(0));
    owner.file("f", 0o600);
    (0..1100).for_each(|number| _ = owner.link("f", &format!("old{number}")).unwrap());
    let will_block = &|| _ = readings.fetch_add(1, SeqCst);
    let joe = Actor { fs: &fs, cx: Cx { will_block, ..owner.cx } };
    for number in 0..300 {
        assert_eq!(joe.find(&format!("NEW{number}")).err(), Some(Error::NotFound));
        joe.link("F", &format!("new{number}")).unwrap();
        joe.rename(&format!("NEW{number}"), &format!("Moved{number}")).unwrap();
        joe.remove(&format!("OLD{number}")).unwrap();
    }
    readings.into_inner()
}

#[test]
fn a_directory_is_read_once() {
    assert_eq!(readings_while_making_files(&memory()), 1);
    assert_eq!(readings_while_making_files(&Disk::new().fs), 1);
}

#[test]
fn the_directory_that_was_used_longest_ago_makes_room() {
    let (store, readings) = (memory(), AtomicUsize::new(0));
    let owner = Actor::new(&*store, JOE);
    for dir in ["a", "b", "c"] {
        owner.dir(dir, 0o700);
        (0..1100).for_each(|number| _ = owner.file(&format!("{dir}/f{number}"), 0o600));
    }
    // Room for two of them.
    let fs = CaseFolded::new(store.clone(), store.clone(), Arc::new(Spellings::within(200_000)));
    let will_block = &|| _ = readings.fetch_add(1, SeqCst);
    let joe = Actor { fs: &fs, cx: Cx { will_block, ..owner.cx } };
    let counts = ["a", "b", "a", "c", "a", "b"].map(|dir| {
        joe.node(&format!("{dir}/F7"));
        readings.swap(0, SeqCst)
    });
    assert_eq!(counts, [1, 1, 0, 1, 0, 1]);
}

#[test]
fn storage_that_cannot_be_watched_goes_by_the_directorys_times() {
    let disk = Disk::unwatchable();
    let began = std::time::Instant::now();
    let readings = readings_while_making_files(&disk.fs);
    assert!((1..=1 + began.elapsed().as_secs() / 2).contains(&(readings as u64)), "{readings}");

    let fs = folded(&disk.fs);
    let joe = Actor::new(&fs, JOE);
    assert!(joe.find("LATE").is_err());
    File::create(disk.path("late")).unwrap();
    File::open(disk.path("")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    assert!(joe.find("LATE").is_ok());
}

#[test]
fn one_maker_wins_all_spellings() {
    let fs = &folded(&memory());
    std::thread::scope(|scope| {
        for prefix in ["ab", "Ab", "aB", "AB"] {
            let joe = move || Actor::new(fs, JOE);
            scope.spawn(move || (0..200).for_each(|n| _ = make(joe(), &format!("{prefix}{n}"))));
        }
    });
    assert_eq!(Actor::new(fs, JOE).ls("").unwrap().len(), 200);
}

#[test]
fn only_the_first_256_spellings_are_tried() {
    let store = memory();
    let fs = CaseFolded::new(owners_only(&store), store.clone(), Arc::default());
    // In byte order.
    let spelling =
        |n: u32| String::from_iter((0..9).rev().map(|bit| ['A', 'a'][(n >> bit & 1) as usize]));
    let hide = |n| _ = Actor::new(&*store, JOE).file(&spelling(n), 0o600);
    let own = Actor::new(&*store, EZK).file(&spelling(300), 0o600).id;
    let find = || Actor::new(&fs, EZK).find(&spelling(511)).map(|node| node.id);
    (0..255).for_each(hide);
    assert_eq!(find(), Ok(own));
    hide(255);
    assert_eq!(find(), Err(Error::NotFound));
}
