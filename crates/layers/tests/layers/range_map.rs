use std::cell::Cell;
use std::sync::Arc;

use identity::{Accounts, Directory, Unavailable};
use layers::RangeMap;
use rules::IdKind::{Group, User};
use rules::Target::{Map, Squash};
use rules::{IdKind, IdMap, MAX_ID, MapRule, NOBODY, Ranges, Target, Unmapped};
use vfs::conformance::Actor;
use vfs::{Attrs, Caller, Cx, Error, Fs, New, Ownership, SetAttrs};

use crate::{Scene, listed, memory, user};

/// On the server she is 1100 in group 2100.
pub(crate) const ALICE: Caller = user(100, 100);

pub(crate) fn id_map(rules: &[(IdKind, u32, u32, Target)]) -> IdMap {
    let rules = rules.iter().map(|&(kind, low, high, target)| MapRule { kind, low, high, target });
    IdMap { ranges: Arc::new(Ranges::new(rules.collect()).unwrap()), ..IdMap::default() }
}

pub(crate) fn shifted() -> IdMap {
    id_map(&[
        (User, 100, 199, Map(1100)),
        (Group, 100, 199, Map(2100)),
        (User, 800, 899, Squash(517)),
    ])
}

/// The files as the server has them, and as a client sees them.
pub(crate) fn stack(map: IdMap) -> (Arc<dyn Fs>, RangeMap) {
    let store = memory();
    (store.clone(), RangeMap::new(store, map, None))
}

fn ids(attrs: Attrs) -> (u32, u32) {
    (attrs.uid, attrs.gid)
}

fn owned_by(uid: u32, gid: u32) -> SetAttrs {
    SetAttrs { uid: Some(uid), gid: Some(gid), ..SetAttrs::default() }
}

/// A map that is one to one and keeps root cannot be told from none.
mod with_all_but_root_shifted {
    use super::*;

    fn map() -> IdMap {
        let rules = [User, Group].map(|kind| [(kind, 0, 0, Map(0)), (kind, 1, MAX_ID - 7, Map(8))]);
        IdMap { root_squash: false, ..id_map(rules.as_flattened()) }
    }

    vfs::conformance_tests!(Box::new(stack(map()).1));
}

#[test]
fn every_reply_is_in_the_clients_ids() {
    let (store, fs) = stack(shifted());
    let (admin, alice) = (Actor::new(&*store, Caller::ROOT), Actor::new(&fs, ALICE));
    assert_eq!(ids(alice.attrs("")), (NOBODY, NOBODY));
    admin.set("", owned_by(1100, 2100)).unwrap();

    let nothing = SetAttrs::default();
    let (made, made_in) = alice.at("f", |at| fs.make(&alice.cx, at, New::File, &nothing)).unwrap();
    assert_eq!(ids(admin.attrs("f")), (1100, 2100));
    let (linked, linked_in) = alice.link("f", "g").unwrap();
    let (from, to) = alice.rename("g", "h").unwrap();
    let replies = [
        made.attrs,
        made_in.after,
        linked,
        linked_in.after,
        from.after,
        to.after,
        alice.remove("h").unwrap().after,
        alice.attrs(""),
        alice.attrs("f"),
        alice.resolve(&made.id).unwrap().attrs,
        fs.parent(&alice.cx, &alice.node("")).unwrap().attrs,
        alice.chmod("f", 0o644).unwrap(),
        alice.write("f", 0, b"x").unwrap().delta.after,
        listed(alice, "")[0],
    ];
    assert_eq!(replies.map(ids), [(100, 100); 14]);
}

#[test]
fn a_server_id_sent_by_the_client_opens_nothing() {
    let (store, fs) = stack(shifted());
    let owner = Actor::new(&*store, user(1100, 2100));
    owner.file("f", 0o660);
    let cat_as = |uid, gid, groups| Actor::new(&fs, Caller { uid, gid, groups }).cat("f").err();
    assert_eq!(cat_as(1100, 2100, &[2100]), Some(Error::Denied));
    assert_eq!(cat_as(0, 0, &[]), Some(Error::Denied));
    assert_eq!([cat_as(100, 1, &[]), cat_as(1, 100, &[]), cat_as(1, 1, &[7, 100])], [None; 3]);
}

#[test]
fn a_squash_target_shown_as_root_has_no_set_id_bits() {
    for kind in [User, Group] {
        let (store, fs) = stack(id_map(&[(kind, 0, 9, Squash(50))]));
        Actor::new(&*store, user(50, 50)).file("f", 0o7755);
        let client = Actor::new(&fs, ALICE);
        assert_eq!([client.attrs("f").mode, listed(client, "")[0].mode], [0o1755; 2]);
        assert_eq!(client.node("f").stored(), Ownership { uid: 50, gid: 50, mode: 0o7755 });
    }
}

#[test]
fn chown_maps_its_ids_and_never_makes_an_owner_anonymous() {
    let map =
        id_map(&[(User, 0, 0, Map(0)), (User, 100, 199, Map(1100)), (Group, 100, 199, Map(2100))]);
    let (store, fs) = stack(IdMap { root_squash: false, ..map });
    let (admin, root) = (Actor::new(&*store, Caller::ROOT), Actor::new(&fs, Caller::ROOT));
    root.file("f", 0o600);
    assert_eq!(root.set("f", owned_by(150, 160)).map(ids), Ok((150, 160)));
    for (uid, gid) in [(200, 161), (151, 200), (NOBODY, 161), (u32::MAX, 161)] {
        assert_eq!(root.set("f", owned_by(uid, gid)), Err(Error::Invalid));
        assert_eq!(root.make("g", New::File, owned_by(uid, 200)).err(), Some(Error::Invalid));
    }
    root.make("g", New::File, owned_by(150, 160)).unwrap();
    assert_eq!(["f", "g"].map(|path| ids(admin.attrs(path))), [(1150, 2160); 2]);
}

#[test]
fn setting_the_owner_that_shows_changes_nothing() {
    let (store, fs) = stack(shifted());
    let (admin, alice) = (Actor::new(&*store, Caller::ROOT), Actor::new(&fs, ALICE));
    for (name, server, shown) in [
        ("own", (1100, 7), (100, NOBODY)),
        ("squashed", (517, 2101), (800, 101)),
        ("unreached", (7, 7), (NOBODY, NOBODY)),
    ] {
        let attrs = SetAttrs { mode: Some(0o6755), ..owned_by(server.0, server.1) };
        let old = admin.make(name, New::File, attrs).unwrap().attrs;
        assert_eq!(alice.set(name, owned_by(shown.0, shown.1)).map(ids), Ok(shown));
        assert_eq!(admin.attrs(name), old);
    }
    let with_mode = SetAttrs { mode: Some(0o600), ..owned_by(100, NOBODY) };
    alice.set("own", with_mode).unwrap();
    assert_eq!(admin.attrs("own").ownership(), Ownership { uid: 1100, gid: 7, mode: 0o600 });
}

#[test]
fn a_squashed_caller_may_name_itself_or_the_directorys_group_on_create() {
    for map in [shifted(), IdMap::default(), IdMap { all_squash: true, ..IdMap::default() }] {
        let (_, fs) = stack(map);
        let root = Actor::new(&fs, user(0, 33));
        let usual = root.file("usual", 0o600).stored();
        for (name, gid) in [("own", 33), ("directorys", root.attrs("").gid)] {
            assert_eq!(root.make(name, New::File, owned_by(0, gid)).unwrap().stored(), usual);
        }
    }
}

#[test]
fn deny_leaves_an_unlisted_caller_only_mounting() {
    let (store, fs) = stack(IdMap { unmapped: Some(Unmapped::Deny), ..shifted() });
    let scene = Scene::new(Actor::new(&fs, ALICE));
    Actor::new(&*store, user(7, 7)).dir("private", 0o700);
    let mounting = |caller| Actor { fs: &fs, cx: Cx { mounting: true, ..Cx::new(caller) } };
    for caller in [user(7, 100), Caller::ROOT, Caller::UNKNOWN] {
        assert_eq!(Actor::new(&fs, caller).find("").err(), Some(Error::Denied));
        assert_eq!(scene.methods_open_to(Actor::new(&fs, caller), Error::Denied), [""; 0]);
        assert_eq!(
            scene.methods_open_to(mounting(caller), Error::Denied),
            ["resolve", "lookup", "parent", "read_link", "volume"]
        );
        assert_eq!(ids(mounting(caller).attrs("private")), (NOBODY, NOBODY));
        assert_eq!(mounting(caller).find("private/absent").err(), Some(Error::Denied));
    }
    assert_eq!(scene.methods_open_to(mounting(ALICE), Error::Denied).len(), Scene::CALLS);
}

struct Staff;

impl Accounts for Staff {
    fn user_by_uid(&self, uid: u32, _: &dyn Fn()) -> Result<Option<identity::User>, Unavailable> {
        match uid {
            1100 => Ok(Some(identity::User::new(uid, 3000, (3001..3100).chain([0])))),
            1101 => Ok(None),
            1102 => Err(Unavailable),
            _ => Ok(Some(identity::User::new(uid, 4000, []))),
        }
    }
}

#[test]
fn managed_groups_replace_those_sent() {
    let store = memory();
    let admin = Actor::new(&*store, Caller::ROOT);
    for gid in [0, 2150, 3099, 4000] {
        let attrs = SetAttrs { mode: Some(0o040), ..owned_by(9, gid) };
        admin.make(&gid.to_string(), New::File, attrs).unwrap();
    }
    let readable = |map, uid| {
        let fs = RangeMap::new(store.clone(), map, Some(Arc::new(Staff)));
        let actor = Actor::new(&fs, Caller { uid, gid: 100, groups: &[150] });
        actor.ls("").map(|mut names| {
            names.retain(|name| actor.cat(name).is_ok());
            names.join(" ")
        })
    };
    assert_eq!(readable(shifted(), 100).unwrap(), "3099");
    assert_eq!(readable(IdMap { root_squash: false, ..shifted() }, 100).unwrap(), "0 3099");
    assert_eq!(readable(shifted(), 101).unwrap(), "2150");
    assert_eq!(readable(shifted(), 102), Err(Error::Delay));
    assert_eq!(readable(shifted(), 850).unwrap(), "4000");
    // Anonymous callers get neither the anonymous user's groups nor those of the id they sent.
    assert_eq!(readable(shifted(), 1100).unwrap(), "2150");
    assert_eq!(readable(IdMap { all_squash: true, ..IdMap::default() }, 1100).unwrap(), "");
}

#[test]
fn a_look_up_of_groups_is_announced() {
    let groups = Arc::new(Directory::default());
    let (fs, waits) = (RangeMap::new(memory(), shifted(), Some(groups)), Cell::new(0));
    let cx = Cx { will_block: &|| waits.update(|n| n + 1), ..Cx::new(ALICE) };
    fs.root(&cx).unwrap();
    fs.root(&cx).unwrap();
    assert_eq!(waits.get(), 1);
}
