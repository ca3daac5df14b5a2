//! Random maps over a few ids at each end of the range, compared id by id with a linear reading of
//! the rules.

use std::collections::BTreeSet;
use std::sync::Arc;

use proptest::prelude::*;
use rules::{IdKind, IdMap, MAX_ID, MapRule, NOBODY, Ranges, Shown, Target, Unmapped};
use vfs::Caller;

const KINDS: [IdKind; 2] = [IdKind::User, IdKind::Group];

/// Reaches well past every id that a rule or an option names.
fn ids() -> impl Iterator<Item = u32> {
    (0..32).chain(MAX_ID - 31..=u32::MAX)
}

/// The first of up to four ids.
fn any_id(few: u32) -> impl Strategy<Value = u32> {
    prop_oneof![4 => 0..few, 1 => MAX_ID - 6..=MAX_ID - 3]
}

fn any_rule() -> impl Strategy<Value = MapRule> {
    let kind = prop_oneof![Just(IdKind::User), Just(IdKind::Group)];
    let target = (0..3, any_id(12)).prop_map(|(form, id)| match form {
        0 => Target::Map(id),
        1 => Target::Squash(id),
        _ => Target::Anonymous,
    });
    (kind, any_id(16), 0..4u32, target).prop_map(|(kind, low, more, target)| MapRule {
        kind,
        low,
        high: low + more,
        target,
    })
}

fn overlap(one: &MapRule, another: &MapRule) -> bool {
    one.kind == another.kind && one.low <= another.high && another.low <= one.high
}

/// With its rules as they were written.
fn any_map() -> impl Strategy<Value = (IdMap, Vec<MapRule>)> {
    let unmapped = [None, Some(Unmapped::Squash), Some(Unmapped::Pass), Some(Unmapped::Deny)];
    (prop::collection::vec(any_rule(), 0..8), 0..4usize, any::<bool>(), 0..4u32, 0..4u32).prop_map(
        move |(drawn, policy, root_squash, anon_uid, anon_gid)| {
            let mut rules = Vec::new();
            for rule in drawn {
                if !rules.iter().any(|kept| overlap(kept, &rule)) {
                    rules.push(rule);
                }
            }
            let ranges = Arc::new(Ranges::new(rules.clone()).expect("disjoint rules"));
            let unmapped = unmapped[policy];
            (IdMap { ranges, unmapped, root_squash, anon_uid, anon_gid, ..IdMap::default() }, rules)
        },
    )
}

/// The rules of one kind, spelled out as (client id, server id, rule) in the order written.
struct Model<'a> {
    map: &'a IdMap,
    rules: &'a [MapRule],
    pairs: Vec<(u32, Option<u32>, MapRule)>,
}

impl<'a> Model<'a> {
    fn new(map: &'a IdMap, rules: &'a [MapRule], kind: IdKind) -> Self {
        let mut pairs = Vec::new();
        for &rule in rules.iter().filter(|rule| rule.kind == kind) {
            for (offset, client) in (0..).zip(rule.low..=rule.high) {
                let server = match rule.target {
                    Target::Map(first) => Some(first + offset),
                    Target::Squash(id) => Some(id),
                    Target::Anonymous => None,
                };
                pairs.push((client, server, rule));
            }
        }
        Self { map, rules, pairs }
    }

    fn passes(&self) -> bool {
        let no_targets = self.rules.iter().all(|rule| rule.target == Target::Anonymous);
        self.map.unmapped.map_or(no_targets, |stated| stated == Unmapped::Pass)
    }

    fn lists(&self, id: u32) -> bool {
        self.pairs.iter().any(|pair| pair.0 == id)
    }

    fn inward(&self, id: u32) -> Option<u32> {
        let is_target = self.pairs.iter().any(|pair| pair.1 == Some(id));
        let server = match self.pairs.iter().find(|pair| pair.0 == id) {
            Some(pair) => pair.1,
            None => (self.passes() && !is_target && id != u32::MAX).then_some(id),
        };
        if server == Some(0) && self.map.root_squash { None } else { server }
    }

    /// A login has the server's ids already, and is only squashed.
    fn login(&self, id: u32) -> Option<u32> {
        let is_denied = self.pairs.iter().any(|pair| (pair.0, pair.1) == (id, None));
        Some(id)
            .filter(|id| !(is_denied || self.map.all_squash || *id == 0 && self.map.root_squash))
    }

    fn outward(&self, id: u32) -> Shown {
        if let Some(&(client, _, rule)) = self.pairs.iter().find(|pair| pair.1 == Some(id)) {
            return Shown {
                id: client,
                strip_set_id: client == 0 && rule.target == Target::Squash(id),
            };
        }
        let covered = self.pairs.iter().any(|pair| pair.0 == id && pair.1.is_some());
        Shown { id: if self.passes() && !covered { id } else { NOBODY }, strip_set_id: false }
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn callers_agree_with_the_model((map, rules) in any_map()) {
        let [users, groups] = KINDS.map(|kind| Model::new(&map, &rules, kind));
        for id in ids() {
            let mapped = map.caller(&Caller { uid: id, gid: id, groups: &[id] });
            let refused = map.unmapped == Some(Unmapped::Deny) && !users.lists(id);
            prop_assert_eq!(mapped.is_none(), refused);
            let Some(mapped) = mapped else { continue };
            let gid = groups.inward(id).unwrap_or(map.anon_gid);
            let kept = (groups.lists(id) || groups.passes()).then_some(gid);
            prop_assert_eq!(mapped.uid, users.inward(id).unwrap_or(map.anon_uid));
            prop_assert_eq!(mapped.anonymous, users.inward(id).is_none());
            prop_assert_eq!((mapped.gid, &mapped.groups[..]), (gid, kept.as_slice()));
        }
    }

    #[test]
    fn logins_agree_with_the_model((map, rules) in any_map(), all_squash: bool) {
        let map = IdMap { logins: true, all_squash, ..map };
        let [users, groups] = KINDS.map(|kind| Model::new(&map, &rules, kind));
        for id in ids().filter(|id| *id <= MAX_ID) {
            let mapped = map.caller(&Caller { uid: id, gid: id, groups: &[id] }).expect("a login");
            let gid = groups.login(id).unwrap_or(map.anon_gid);
            let kept = (!all_squash).then_some(gid);
            prop_assert_eq!(mapped.uid, users.login(id).unwrap_or(map.anon_uid));
            prop_assert_eq!((mapped.gid, &mapped.groups[..]), (gid, kept.as_slice()));
        }
    }

    #[test]
    fn owners_agree_with_the_model((map, rules) in any_map()) {
        for kind in KINDS {
            let model = Model::new(&map, &rules, kind);
            for id in ids() {
                prop_assert_eq!(map.owner_outward(kind, id), model.outward(id));
                // Without rules, the squash options apply to callers only.
                let is_kept = rules.is_empty() && model.passes() && id <= MAX_ID;
                let due = if is_kept { Some(id) } else { model.inward(id) };
                prop_assert_eq!(map.owner_inward(kind, id), due);
                // A file that is given away shows with an id that leads to the same owner.
                if let Some(stored) = due {
                    let shown = map.owner_outward(kind, stored).id;
                    prop_assert_eq!(map.owner_inward(kind, shown), Some(stored));
                }
            }
        }
    }

    #[test]
    fn another_user_is_found_whenever_there_is_one((map, _) in any_map(), all_squash: bool) {
        let map = IdMap { all_squash, ..map };
        let callers = ids().filter_map(|uid| map.caller(&Caller { uid, gid: 0, groups: &[] }));
        let reachable: BTreeSet<u32> = callers.map(|mapped| mapped.uid).collect();
        for uid in 0..16 {
            match map.other_user_than(uid) {
                Some(other) => prop_assert!(other != uid && reachable.contains(&other)),
                None => prop_assert!(reachable.iter().all(|&only| only == uid)),
            }
        }
    }

    #[test]
    fn every_overlap_is_refused(rules in prop::collection::vec(any_rule(), 0..6)) {
        match Ranges::new(rules.clone()) {
            Err(error) => {
                let earlier = error.other.expect("only overlaps are drawn");
                prop_assert!(earlier < error.rule && overlap(&rules[earlier], &rules[error.rule]));
            }
            Ok(_) => for (index, rule) in rules.iter().enumerate() {
                prop_assert!(!rules[..index].iter().any(|earlier| overlap(earlier, rule)));
            },
        }
    }
}
