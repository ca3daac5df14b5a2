use std::sync::Arc;

use rules::IdKind::{Group, User};
use rules::Target::{Anonymous, Map, Squash};
use rules::{IdKind, IdMap, MAX_ID, MapRule, NOBODY, Ranges, Shown, Target, Unmapped};
use vfs::Caller;

const ANON_UID: u32 = 70_001;
const ANON_GID: u32 = 70_002;

fn uid(low: u32, high: u32, target: Target) -> MapRule {
    MapRule { kind: User, low, high, target }
}

fn gid(low: u32, high: u32, target: Target) -> MapRule {
    MapRule { kind: Group, low, high, target }
}

fn map(rules: &[MapRule]) -> IdMap {
    let ranges = Arc::new(Ranges::new(rules.to_vec()).expect("valid rules"));
    IdMap { ranges, anon_uid: ANON_UID, anon_gid: ANON_GID, ..IdMap::default() }
}

fn with(unmapped: Unmapped, rules: &[MapRule]) -> IdMap {
    IdMap { unmapped: Some(unmapped), ..map(rules) }
}

fn becomes(map: &IdMap, uid: u32, gid: u32, groups: &[u32]) -> Option<(u32, u32, Vec<u32>)> {
    let mapped = map.caller(&Caller { uid, gid, groups })?;
    Some((mapped.uid, mapped.gid, mapped.groups.to_vec()))
}

fn acts_as(map: &IdMap, uid: u32) -> Option<u32> {
    Some(becomes(map, uid, 1, &[])?.0)
}

fn shows_as(map: &IdMap, kind: IdKind, id: u32) -> u32 {
    map.owner_outward(kind, id).id
}

#[test]
fn the_documented_table_holds() {
    let map = map(&[uid(100, 100, Map(10)), uid(400, 500, Map(200)), uid(800, 999, Squash(517))]);
    for (client, server, shown) in [
        (100, 10, 100),
        (400, 200, 400),
        (450, 250, 450),
        (500, 300, 500),
        (800, 517, 800),
        (999, 517, 800),
        (0, ANON_UID, NOBODY),
        (10, ANON_UID, NOBODY),
        (399, ANON_UID, NOBODY),
        (501, ANON_UID, NOBODY),
    ] {
        assert_eq!((acts_as(&map, client), shows_as(&map, User, server)), (Some(server), shown));
    }
}

#[test]
fn without_rules_only_callers_are_squashed() {
    let stock = map(&[]);
    assert_eq!(becomes(&stock, 5, 6, &[7, 0]), Some((5, 6, vec![7, ANON_GID])));
    assert_eq!(becomes(&stock, 0, 6, &[7]), Some((ANON_UID, 6, vec![7])));
    assert_eq!(becomes(&stock, 5, 0, &[]), Some((5, ANON_GID, vec![])));
    assert_eq!(acts_as(&IdMap::default(), 0), Some(NOBODY));

    let trusting = IdMap { root_squash: false, ..map(&[]) };
    assert_eq!(becomes(&trusting, 0, 0, &[0]), Some((0, 0, vec![0])));
    let all = IdMap { all_squash: true, ..trusting };
    assert_eq!(becomes(&all, 0, 6, &[7]), Some((ANON_UID, ANON_GID, vec![])));

    for (map, id) in [(&stock, 0), (&stock, 5), (&all, 0), (&all, MAX_ID)] {
        assert_eq!(map.owner_inward(User, id), Some(id));
        assert_eq!(map.owner_outward(Group, id), Shown { id, strip_set_id: false });
    }
}

#[test]
fn a_caller_without_an_id_is_anonymous_or_refused() {
    let everyone = [uid(0, MAX_ID, Map(0)), gid(0, MAX_ID, Map(0))];
    for map in [map(&[]), map(&everyone), with(Unmapped::Pass, &everyone)] {
        assert_eq!(map.caller(&Caller::UNKNOWN), Some(map.anonymous()));
        assert_eq!(map.owner_inward(User, u32::MAX), None);
    }
    assert_eq!(with(Unmapped::Deny, &everyone).caller(&Caller::UNKNOWN), None);
}

#[test]
fn a_squash_target_shown_as_root_loses_set_id_bits() {
    let map = map(&[uid(0, 9, Squash(50)), uid(10, 19, Squash(60)), gid(0, 0, Map(50))]);
    assert_eq!(map.owner_outward(User, 50), Shown { id: 0, strip_set_id: true });
    assert_eq!(map.owner_outward(User, 60), Shown { id: 10, strip_set_id: false });
    assert_eq!(map.owner_outward(Group, 50), Shown { id: 0, strip_set_id: false });
}

#[test]
fn the_first_rule_written_decides_how_an_id_shows() {
    let (wide, narrow) = (uid(100, 109, Map(10)), uid(5, 6, Squash(15)));
    let shown = |rules: &[MapRule]| [14, 15, 16].map(|id| shows_as(&map(rules), User, id));
    assert_eq!(shown(&[wide, narrow]), [104, 105, 106]);
    assert_eq!(shown(&[narrow, wide]), [104, 5, 106]);
}

#[test]
fn unlisted_ids_of_both_kinds_are_anonymous_and_unlisted_groups_dropped() {
    let users_only = map(&[uid(1, 1, Map(11))]);
    assert_eq!(becomes(&users_only, 1, 1, &[1]), Some((11, ANON_GID, vec![])));
    assert_eq!(shows_as(&users_only, Group, 11), NOBODY);
    let both = map(&[uid(1, 1, Map(11)), gid(2, 3, Map(22)), gid(4, 4, Anonymous)]);
    assert_eq!(becomes(&both, 2, 2, &[1, 3, 4]), Some((ANON_UID, 22, vec![23, ANON_GID])));
    assert_eq!(shows_as(&both, Group, ANON_GID), NOBODY);
}

#[test]
fn deny_lists_are_root_squashing_and_all_squashing() {
    let up_to = |high| IdMap {
        root_squash: false,
        ..map(&[uid(0, high, Anonymous), gid(0, high, Anonymous)])
    };
    let (root, all) = (up_to(0), up_to(MAX_ID));
    assert!(root.ranges.is_deny_list() && !Ranges::default().is_deny_list());
    assert!(!map(&[uid(0, 0, Anonymous), gid(1, 1, Map(1))]).ranges.is_deny_list());
    for id in [0, 1, ANON_UID, MAX_ID] {
        assert_eq!(becomes(&root, id, id, &[id]), becomes(&map(&[]), id, id, &[id]));
        assert_eq!(becomes(&all, id, id, &[]), Some((ANON_UID, ANON_GID, vec![])));
        assert_eq!((shows_as(&root, User, id), shows_as(&all, User, id)), (id, id));
    }
    assert_eq!(acts_as(&with(Unmapped::Squash, root.ranges.rules()), 1), Some(ANON_UID));
}

#[test]
fn deny_refuses_by_the_uid_alone() {
    let map = with(Unmapped::Deny, &[uid(1, 1, Map(11)), uid(2, 2, Anonymous), gid(3, 3, Map(33))]);
    assert_eq!(becomes(&map, 1, 4, &[3, 4]), Some((11, ANON_GID, vec![33])));
    assert_eq!(acts_as(&map, 2), Some(ANON_UID));
    assert_eq!(becomes(&map, 3, 3, &[]), None);
    assert_eq!(acts_as(&with(Unmapped::Deny, &[]), 1), None);
}

#[test]
fn pass_lets_nobody_into_a_mapped_users_files() {
    let map = with(Unmapped::Pass, &[uid(100, 109, Map(105)), uid(200, 209, Squash(50))]);
    assert_eq!([7, 115].map(|id| acts_as(&map, id)), [Some(7), Some(115)]);
    assert_eq!([0, 50, 110, 114].map(|id| acts_as(&map, id)), [Some(ANON_UID); 4]);
    assert_eq!(acts_as(&map, 105), Some(110));
    assert_eq!([0, 7, 105, 115].map(|id| shows_as(&map, User, id)), [0, 7, 100, 115]);
    assert_eq!([100, 104, 209].map(|id| shows_as(&map, User, id)), [NOBODY; 3]);
}

#[test]
fn whatever_comes_out_as_root_is_squashed() {
    let squashing = map(&[uid(0, 0, Map(1000)), uid(5, 6, Map(0)), gid(5, 5, Squash(0))]);
    assert_eq!([0, 6].map(|id| acts_as(&squashing, id)), [Some(1000), Some(1)]);
    assert_eq!(becomes(&squashing, 5, 5, &[5]), Some((ANON_UID, ANON_GID, vec![ANON_GID])));
    assert_eq!(squashing.owner_inward(User, 5), None);
    assert_eq!(shows_as(&squashing, User, 0), 5);

    let trusting = IdMap { root_squash: false, ..squashing.clone() };
    assert_eq!(becomes(&trusting, 5, 5, &[5]), Some((0, 0, vec![0])));
    assert_eq!(acts_as(&IdMap { anon_uid: 0, ..squashing }, 77), Some(0));
}

#[test]
fn no_owner_is_ever_made_anonymous() {
    let map = map(&[uid(1, 2, Map(11)), uid(3, 4, Squash(ANON_UID)), uid(5, 5, Anonymous)]);
    let owners = [2, 4, 5, 6].map(|id| map.owner_inward(User, id));
    assert_eq!(owners, [Some(12), Some(ANON_UID), None, None]);
}

#[test]
fn mistakes_name_the_rules() {
    let fault = |rules: &[MapRule]| {
        Ranges::new(rules.to_vec()).err().map(|error| (error.rule, error.other, error.to_string()))
    };
    let fine = [uid(10, 20, Map(MAX_ID - 10)), gid(10, 20, Map(5)), uid(21, MAX_ID, Anonymous)];
    assert_eq!(fault(&fine), None);
    assert_eq!(
        fault(&[fine[0], fine[1], uid(5, 10, Squash(1))]),
        Some((
            2,
            Some(0),
            "the client range of `uid 5 10 squash 1` overlaps that of `uid 10 20 map 4294967284`"
                .into()
        ))
    );
    let passing = "has a target range that passes the highest id, 4294967294";
    for (rule, message) in [
        (gid(2, 1, Map(5)), "`gid 2 1 map 5` has LOW above HIGH".to_owned()),
        (uid(0, MAX_ID, Map(1)), format!("`uid 0 -1 map 1` {passing}")),
        (uid(0, MAX_ID, Map(MAX_ID)), format!("`uid 0 -1 map 4294967294` {passing}")),
        (uid(1, 1, Squash(u32::MAX)), format!("`uid 1 squash 4294967295` {passing}")),
        (
            uid(1, u32::MAX, Anonymous),
            "`uid 1 4294967295 squash -2` has a range that passes the highest id, 4294967294"
                .into(),
        ),
    ] {
        assert_eq!(fault(&[fine[1], rule]), Some((1, None, message)));
    }
}

#[test]
fn explanations_name_what_decides() {
    let rules = [uid(5, 6, Map(0)), uid(8, 8, Anonymous)];
    let [stock, plain] = [&[][..], &rules].map(map);
    let [pass, deny] = [Unmapped::Pass, Unmapped::Deny].map(|unmapped| with(unmapped, &rules));
    let all = IdMap { all_squash: true, ..map(&[]) };
    for (map, id, text) in [
        (&stock, 3, "stays 3: there is no range_map"),
        (&stock, 0, "becomes anonymous (70001): root_squash"),
        (&stock, u32::MAX, "becomes anonymous (70001): it is no valid id"),
        (&all, 3, "becomes anonymous (70001): all_squash"),
        (&plain, 6, "becomes 1: rule `uid 5 6 map 0`"),
        (
            &plain,
            5,
            "becomes anonymous (70001): rule `uid 5 6 map 0` gives 0, and root_squash applies",
        ),
        (&plain, 8, "becomes anonymous (70001): rule `uid 8 squash -2`"),
        (&plain, 3, "becomes anonymous (70001): no rule lists it"),
        (&pass, 3, "stays 3: no rule lists it, and unlisted ids pass"),
        (&pass, 1, "becomes anonymous (70001): it is a target of rule `uid 5 6 map 0`"),
        (&deny, 3, "is refused: no rule lists it, and unmapped=deny"),
    ] {
        assert_eq!(map.explain(User, id).to_string(), format!("uid {id} {text}"));
    }
    let group = deny.explain(Group, 3).to_string();
    assert_eq!(group, "gid 3 becomes anonymous (70002): no rule lists it");
}

#[test]
fn a_hundred_thousand_rules_with_overlapping_targets() {
    const COUNT: u32 = 100_000;
    const WIDTH: u32 = 10_000;
    let rules = (0..COUNT).rev().map(|n| uid(n * WIDTH, n * WIDTH + WIDTH - 1, Map(n + 1)));
    let map = map(&rules.collect::<Vec<_>>());
    for n in 0..COUNT {
        assert_eq!(acts_as(&map, n * WIDTH + 7), Some(n + 8));
        assert_eq!(shows_as(&map, User, n + 1), n * WIDTH);
    }
}

#[test]
fn a_login_is_squashed_but_not_mapped_by_rules_of_both_kinds() {
    let rules = [
        uid(1, 1, Anonymous),
        gid(4, 4, Anonymous),
        uid(100, 100, Map(200)),
        gid(100, 100, Squash(200)),
    ];
    let map = IdMap { logins: true, ..map(&rules) };
    assert_eq!(becomes(&map, 1, 4, &[4, 5]), Some((ANON_UID, ANON_GID, vec![ANON_GID, 5])));
    assert_eq!(becomes(&map, 100, 100, &[200]), Some((100, 100, vec![200])));
}
