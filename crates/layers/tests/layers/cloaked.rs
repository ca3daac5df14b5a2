use std::sync::Arc;

use layers::{Cloaked, RangeMap};
use rules::{Cloak, CloakRule, IdKind, IdMap, MAX_ID, MapRule, Ranges, Target};
use vfs::conformance::Actor;
use vfs::{Caller, Cookie, Copying, Error, Fs, New, SetAttrs, Spot};

use crate::{Scene, at, listed, memory, user};

const SRC: u32 = 100;
const FAC: u32 = 200;
const JOE: Caller = user(1, SRC);
const EZK: Caller = Caller { uid: 2, gid: FAC, groups: &[SRC] };

const OWNERS_ONLY: CloakRule =
    CloakRule { kind: IdKind::User, show_on_hit: true, mask: 0, low: 0, high: MAX_ID };

fn cloaked(inner: Arc<dyn Fs>, rule: CloakRule) -> Cloaked {
    Cloaked::new(inner, Arc::new(Cloak::new(vec![rule]).unwrap()))
}

fn joe_and_ezk(fs: &dyn Fs) -> [Actor<'_>; 2] {
    [JOE, EZK].map(|caller| Actor::new(fs, caller))
}

#[test]
fn the_documented_table_holds() {
    let store = memory();
    let files = [
        (JOE, 0o600, SRC),
        (JOE, 0o640, SRC),
        (JOE, 0o2666, SRC),
        (JOE, 0o700, SRC),
        (EZK, 0o750, SRC),
        (EZK, 0o750, FAC),
        (EZK, 0o4775, SRC),
        (EZK, 0o775, FAC),
        (EZK, 0o6700, SRC),
        (EZK, 0, SRC),
    ];
    for (name, (owner, mode, gid)) in files.into_iter().enumerate() {
        let attrs = SetAttrs { mode: Some(mode), gid: Some(gid), ..SetAttrs::default() };
        Actor::new(&*store, owner).make(&name.to_string(), New::File, attrs).unwrap();
    }
    for (show_on_hit, mask, row) in [
        (true, 0o000, ".........."),
        (true, 0o007, "..A...AA.."),
        (true, 0o070, ".AA.A.A..."),
        (true, 0o077, ".AA.A.AA.."),
        (false, 0o007, "vA.vAv..vv"),
        (false, 0o070, "v..v.v.Avv"),
        (false, 0o077, "v..v.v..vv"),
        (false, 0o004, "vA.vAv..vv"),
        (false, 0o002, "vA.vAvAAvv"),
        (false, 0o400, "vAAvAv.A.v"),
        (false, 0o200, "vA.vAvAA.v"),
        (false, 0o000, "vAAvAvAAvv"),
    ] {
        let fs = cloaked(store.clone(), CloakRule { show_on_hit, mask, ..OWNERS_ONLY });
        let cells = files.iter().enumerate().map(|(name, (owner, ..))| {
            let (name, other) =
                (name.to_string(), Actor::new(&fs, if *owner == JOE { EZK } else { JOE }));
            match (other.ls("").unwrap().contains(&name), other.cat(&name)) {
                (true, Ok(_)) => 'A',
                (true, Err(Error::Denied)) => 'v',
                (false, Err(Error::NotFound)) => '.',
                _ => '?',
            }
        });
        assert_eq!(cells.collect::<String>(), row, "{show_on_hit} {mask:03o}");
    }
}

#[test]
fn no_method_reaches_a_hidden_node() {
    let fs = cloaked(memory(), OWNERS_ONLY);
    let [joe, ezk] = joe_and_ezk(&fs);
    let scene = Scene::new(joe);
    let before = [listed(joe, ""), listed(joe, "dir")];
    for stranger in [ezk, Actor::new(&fs, Caller::ROOT)] {
        assert_eq!(scene.methods_open_to(stranger, Error::Denied), [""; 0]);
    }
    assert_eq!([listed(joe, ""), listed(joe, "dir")], before);
    assert_eq!(scene.methods_open_to(joe, Error::Denied).len(), Scene::CALLS);
}

#[test]
fn one_hidden_node_among_visible_ones_stops_a_call() {
    let store = memory();
    let [joe, ezk] = joe_and_ezk(&*store);
    let (open, closed) = (&ezk.dir("open", 0o777), &joe.dir("closed", 0o777));
    let (own, hidden) = (&ezk.file("open/own", 0o666), &joe.file("open/hidden", 0o666));
    let inside = &ezk.file("closed/inside", 0o666);

    let (fs, cx) = (cloaked(store.clone(), OWNERS_ONLY), &ezk.cx);
    let start = |file| Spot { file, offset: 0 };
    let errors = [
        fs.lookup(cx, at(closed, "inside")).err(),
        fs.link(cx, hidden, at(open, "new")).err(),
        fs.link(cx, own, at(closed, "new")).err(),
        fs.rename(cx, hidden, at(open, "hidden"), at(open, "new"), None).err(),
        fs.rename(cx, inside, at(closed, "inside"), at(open, "new"), None).err(),
        fs.rename(cx, own, at(open, "own"), at(closed, "new"), None).err(),
        fs.rename(cx, own, at(open, "own"), at(open, "hidden"), Some(hidden)).err(),
        fs.remove(cx, hidden, at(open, "hidden")).err(),
        fs.remove(cx, inside, at(closed, "inside")).err(),
        fs.copy(cx, start(hidden), start(own), 0, Copying::Bytes).err(),
        fs.copy(cx, start(own), start(hidden), 0, Copying::Bytes).err(),
    ];
    assert_eq!(errors, [Some(Error::Denied); 11]);
    assert_eq!(joe.ls("open").unwrap(), ["hidden", "own"]);
}

#[test]
fn a_hidden_name_does_not_exist_and_cannot_be_taken() {
    let store = memory();
    let fs = cloaked(store.clone(), OWNERS_ONLY);
    let ([joe, _], [_, ezk]) = (joe_and_ezk(&*store), joe_and_ezk(&fs));
    ezk.dir("d", 0o777);
    ezk.file("d/own", 0o666);
    ezk.dir("d/own-dir", 0o777);
    for new in [New::File, New::Directory, New::Symlink(b"own"), New::Fifo] {
        let hidden =
            joe.make("d/hidden", new, SetAttrs { mode: Some(0o777), ..SetAttrs::default() });
        let (absent, denied) = (Some(Error::NotFound), Some(Error::Denied));
        assert_eq!(ezk.ls("d").unwrap(), ["own", "own-dir"]);
        assert_eq!(ezk.find("d/hidden").err(), absent);
        assert_eq!(ezk.find("d/hidden/below").err(), absent);
        assert_eq!(ezk.remove("d/hidden").err(), absent);
        assert_eq!(ezk.rename("d/hidden", "d/new").err(), absent);
        assert_eq!(ezk.link("d/hidden", "d/new").err(), absent);

        for new in [New::File, New::Directory, New::Symlink(b"x"), New::Socket] {
            assert_eq!(ezk.make("d/hidden", new, SetAttrs::default()).err(), denied);
        }
        assert_eq!(ezk.link("d/own", "d/hidden").err(), denied);
        assert_eq!(ezk.rename("d/own", "d/hidden").err(), denied);
        assert_eq!(ezk.rename("d/own-dir", "d/hidden").err(), denied);

        assert_eq!(joe.attrs("d/hidden"), hidden.unwrap().attrs);
        joe.remove("d/hidden").unwrap();
    }
}

#[test]
fn a_directory_of_hidden_entries_lists_empty_but_stays() {
    let store = memory();
    let fs = cloaked(store.clone(), OWNERS_ONLY);
    let ([joe, _], [_, ezk]) = (joe_and_ezk(&*store), joe_and_ezk(&fs));
    ezk.dir("d", 0o777);
    ezk.dir("empty", 0o777);
    joe.file("d/hidden", 0o666);
    assert_eq!(ezk.page("d", Cookie::START, 0), Ok((vec![], true)));
    assert_eq!(ezk.remove("d"), Err(Error::NotEmpty));
    assert_eq!(ezk.rename("empty", "d"), Err(Error::NotEmpty));
}

#[test]
fn paging_advances_past_any_number_of_hidden_entries() {
    let fs = cloaked(memory(), OWNERS_ONLY);
    let [joe, ezk] = joe_and_ezk(&fs);
    for n in 0..15_000 {
        if n == 5000 || n == 10_000 { ezk } else { joe }.file(&n.to_string(), 0o666);
    }
    let (first, ended) = ezk.page("", Cookie::START, 1).unwrap();
    assert_eq!((&*first[0].0, ended), ("5000", false));
    let (second, ended) = ezk.page("", first[0].1, 1).unwrap();
    assert_eq!((&*second[0].0, ended), ("10000", true));
}

#[test]
fn a_node_is_judged_alone_and_the_root_always_shows() {
    let store = memory();
    let fs = cloaked(store.clone(), OWNERS_ONLY);
    let ([joe, ezk_on_server], [_, ezk]) = (joe_and_ezk(&*store), joe_and_ezk(&fs));
    joe.dir("hidden", 0o777);
    let inside = ezk.resolve(&ezk_on_server.dir("hidden/own", 0o700).id).unwrap();
    assert_eq!(fs.parent(&ezk.cx, &inside).err(), Some(Error::Denied));

    let root = ezk.node("");
    assert_eq!(ezk.resolve(&root.id).unwrap().attrs.uid, 0);
    assert_eq!(fs.parent(&ezk.cx, &ezk.dir("own", 0o700)).unwrap().id, root.id);
}

#[test]
fn a_change_on_the_server_counts_at_once() {
    let store = memory();
    let fs = cloaked(store.clone(), CloakRule { mask: 0o004, ..OWNERS_ONLY });
    let (admin, ezk) = (Actor::new(&*store, Caller::ROOT), Actor::new(&fs, EZK));
    let id = admin.file("f", 0o644).id;
    let sees = || [ezk.resolve(&id).is_ok(), ezk.find("f").is_ok(), ezk.ls("").unwrap() == ["f"]];
    assert_eq!(sees(), [true; 3]);
    admin.chmod("f", 0o600).unwrap();
    assert_eq!(sees(), [false; 3]);
    admin.chown("f", EZK.uid).unwrap();
    assert_eq!(sees(), [true; 3]);
}

#[test]
fn a_caller_learns_the_outcome_of_hiding_a_node_from_itself() {
    let fs = cloaked(memory(), OWNERS_ONLY);
    let root = Actor::new(&fs, Caller::ROOT);
    let for_joe = SetAttrs { uid: Some(JOE.uid), ..SetAttrs::default() };
    assert_eq!(root.make("made", New::File, for_joe).unwrap().attrs.uid, JOE.uid);
    root.file("given", 0o600);
    assert_eq!(root.set("given", for_joe).unwrap().uid, JOE.uid);
    assert!(root.ls("").unwrap().is_empty());
}

#[test]
fn below_a_range_map_the_servers_ids_are_judged() {
    // Joe and Ezk swap numbers, so a layer that judged by the client's would get both wrong.
    let swap = |low, to| MapRule { kind: IdKind::User, low, high: low, target: Target::Map(to) };
    let ranges = Arc::new(Ranges::new(vec![swap(1, 2), swap(2, 1)]).unwrap());
    let inner = Arc::new(cloaked(memory(), OWNERS_ONLY));
    let fs = RangeMap::new(inner, IdMap { ranges, ..IdMap::default() }, None);
    let [joe, ezk] = joe_and_ezk(&fs);
    let scene = Scene::new(joe);
    assert_eq!((joe.ls("").unwrap(), ezk.ls("").unwrap()), (vec!["dir".into()], vec![]));
    assert_eq!(scene.methods_open_to(ezk, Error::Denied), [""; 0]);
    assert_eq!(scene.methods_open_to(joe, Error::Denied).len(), Scene::CALLS);

    // All anonymous callers are one owner.
    Actor::new(&fs, user(77, 77)).file("anonymous", 0o600);
    assert_eq!(Actor::new(&fs, Caller::ROOT).ls("").unwrap(), ["anonymous"]);
}
