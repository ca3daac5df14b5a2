use std::sync::Arc;
use std::time::Duration;

use layers::{Answers, DirCache};
use vfs::conformance::Actor;
use vfs::{Caller, Error, Fs, Rights};

use crate::{Disk, listed, memory, owners_only, user};

const JOE: Caller = user(1, 1);
const EZK: Caller = user(2, 2);
const LONG: Duration = Duration::from_secs(3600);

fn answers() -> Arc<Answers> {
    Arc::new(Answers::new(1 << 20))
}

#[test]
fn only_changes_behind_its_back_take_time_to_show() {
    let store = memory();
    let fs = DirCache::new(store.clone(), answers(), LONG);
    let (direct, joe) = (Actor::new(&*store, JOE), Actor::new(&fs, JOE));
    let id = direct.file("f", 0o600).id;
    let view = || {
        let sizes = [joe.attrs("f"), joe.resolve(&id).unwrap().attrs, listed(joe, "")[0]];
        (sizes.map(|attrs| attrs.size), joe.ls("").unwrap().len(), joe.find("g").is_ok())
    };
    assert_eq!(view(), ([0; 3], 1, false));
    direct.write("f", 0, b"abc").unwrap();
    direct.file("g", 0o600);
    assert_eq!(view(), ([0; 3], 1, false));
    assert_eq!(joe.cat("f").unwrap(), "abc");

    Actor::new(&fs, Caller::ROOT).write("f", 3, b"d").unwrap();
    assert_eq!(view(), ([4; 3], 1, false));
    Actor::new(&fs, EZK).file("h", 0o600);
    assert_eq!(view(), ([4; 3], 3, true));
}

#[test]
fn an_answer_lasts_no_longer_than_stated() {
    let (store, time) = (memory(), Duration::from_millis(20));
    let fs = DirCache::new(store.clone(), answers(), time);
    let joe = Actor::new(&fs, JOE);
    assert_eq!((joe.ls("").unwrap().len(), joe.find("f").is_ok()), (0, false));
    Actor::new(&*store, JOE).file("f", 0o600);
    std::thread::sleep(time);
    assert_eq!((joe.ls("").unwrap().len(), joe.find("f").is_ok()), (1, true));
}

#[test]
fn a_change_through_an_entry_that_does_not_cache_is_seen_at_once() {
    let (disk, answers) = (Disk::new(), answers());
    let [caching, other] =
        [LONG, Duration::ZERO].map(|time| DirCache::new(disk.fs.clone(), answers.clone(), time));
    let (joe, elsewhere) = (Actor::new(&caching, JOE), Actor::new(&other, JOE));
    joe.dir("d", 0o700);
    joe.file("d/f", 0o600);
    elsewhere.link("d/f", "linked").unwrap();
    assert_eq!(listed(joe, "d")[0].size, 0);
    elsewhere.write("linked", 0, b"abc").unwrap();
    assert_eq!(listed(joe, "d")[0].size, 3);
}

#[test]
fn callers_who_differ_in_any_id_share_nothing() {
    let store = memory();
    let fs = DirCache::new(store.clone(), answers(), LONG);
    let owner = Actor::new(&*store, JOE);
    owner.dir("d", 0o750);
    owner.file("d/f", 0o644);
    let member = Actor::new(&fs, Caller { groups: &[1], ..EZK });
    assert_eq!((member.ls("d").unwrap().len(), member.find("d/f").is_ok()), (1, true));
    assert_eq!(member.access("d"), Ok(Rights::READ | Rights::EXECUTE));
    let stranger = Actor::new(&fs, EZK);
    assert_eq!(stranger.ls("d"), Err(Error::Denied));
    assert_eq!(stranger.find("d/f").err(), Some(Error::Denied));
    assert_eq!(stranger.access("d"), Ok(Rights::empty()));
}

#[test]
fn data_and_cloaking_go_by_the_file_as_it_is_now() {
    let store = memory();
    let cached: Arc<dyn Fs> = Arc::new(DirCache::new(store.clone(), answers(), LONG));
    let cloaked = owners_only(&cached);
    let [plain, under_cloak] = [&cached, &cloaked].map(|fs| Actor::new(&**fs, JOE));
    let id = Actor::new(&*store, JOE).file("f", 0o600).id;
    for joe in [plain, under_cloak] {
        assert_eq!((listed(joe, "").len(), joe.cat("f").is_ok()), (1, true));
        joe.resolve(&id).unwrap();
    }
    Actor::new(&*store, Caller::ROOT).chown("f", EZK.uid).unwrap();
    assert_eq!((plain.attrs("f").uid, plain.cat("f")), (JOE.uid, Err(Error::Denied)));
    assert_eq!(under_cloak.find("f").err(), Some(Error::NotFound));
    assert_eq!(under_cloak.resolve(&id).err(), Some(Error::Denied));
    assert_eq!(listed(under_cloak, ""), []);
}

#[test]
fn a_name_that_changed_hands_unseen_is_removed_all_the_same() {
    let store = memory();
    let fs = DirCache::new(store.clone(), answers(), LONG);
    let (direct, joe) = (Actor::new(&*store, JOE), Actor::new(&fs, JOE));
    direct.file("f", 0o600);
    joe.node("f");
    direct.remove("f").unwrap();
    direct.file("f", 0o600);
    joe.at("f", |at| vfs::by_name::remove(&fs, &joe.cx, at, vfs::by_name::Removal::Any)).unwrap();
    assert_eq!(direct.ls("").unwrap(), [""; 0]);
}

#[test]
fn memory_is_bounded_and_long_listings_come_whole() {
    let answers = answers();
    let fs = DirCache::new(memory(), answers.clone(), LONG);
    let joe = Actor::new(&fs, JOE);
    let names: Vec<_> = (0..2100).map(|n| format!("{n:04}")).collect();
    names.iter().for_each(|name| _ = joe.file(name, 0o600));
    for uid in [1, 1, 2, 3, 4] {
        let caller = Actor::new(&fs, user(uid, 1));
        assert_eq!(caller.ls("").unwrap(), names);
        names.iter().for_each(|name| _ = caller.node(name));
    }
    assert!((1..=1 << 20).contains(&answers.bytes()), "{}", answers.bytes());
}
