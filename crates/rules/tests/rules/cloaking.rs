use proptest::prelude::*;
use rules::IdKind::{Group, User};
use rules::{Cloak, CloakRule, IdKind, MAX_ID};
use vfs::{Caller, Ownership};

const SRC: u32 = 100;
const FAC: u32 = 200;
const JOE: Caller = Caller { uid: 1, gid: SRC, groups: &[] };
const EZK: Caller = Caller { uid: 2, gid: FAC, groups: &[SRC] };

fn rule(kind: IdKind, mask: &str, low: u32, high: u32) -> CloakRule {
    let show_on_hit = mask.starts_with('+');
    let mask = u32::from_str_radix(&mask[1..], 8).expect("octal digits");
    CloakRule { kind, show_on_hit, mask, low, high }
}

fn cloak(rules: &[CloakRule]) -> Cloak {
    Cloak::new(rules.to_vec()).expect("valid rules")
}

fn file(uid: u32, gid: u32, mode: u32) -> Ownership {
    Ownership { uid, gid, mode }
}

#[test]
fn the_documented_table_holds() {
    let joes = [0o600, 0o640, 0o2666, 0o700].map(|mode| (JOE, EZK, file(JOE.uid, SRC, mode)));
    let ezks = [(0o750, SRC), (0o750, FAC), (0o4775, SRC), (0o775, FAC), (0o6700, SRC), (0, SRC)]
        .map(|(mode, gid)| (EZK, JOE, file(EZK.uid, gid, mode)));
    for (mask, row) in [
        ("+000", ".........."),
        ("+007", "..A...AA.."),
        ("+070", ".AA.A.A..."),
        ("+077", ".AA.A.AA.."),
        ("-007", "vA.vAv..vv"),
        ("-070", "v..v.v.Avv"),
        ("-077", "v..v.v..vv"),
        ("-004", "vA.vAv..vv"),
        ("-002", "vA.vAvAAvv"),
        ("-400", "vAAvAv.A.v"),
        ("-200", "vA.vAvAA.v"),
        ("-000", "vAAvAvAAvv"),
    ] {
        for kind in [User, Group] {
            let cloak = cloak(&[rule(kind, mask, 0, MAX_ID)]);
            for ((owner, other, file), cell) in joes.iter().chain(&ezks).zip(row.chars()) {
                assert_eq!(cloak.is_visible(other, *file), cell != '.', "{mask} {file:?}");
                assert!(cloak.is_visible(owner, *file));
            }
        }
    }
}

#[test]
fn a_rule_covers_its_range_of_its_kind_and_binds_root() {
    let cloak = cloak(&[rule(User, "+000", 10, 20), rule(Group, "+000", 30, MAX_ID)]);
    let visible = |uid, gid| cloak.is_visible(&Caller::ROOT, file(uid, gid, 0o777));
    assert_eq!([9, 10, 20, 21, 30].map(|uid| visible(uid, 0)), [true, false, false, true, true]);
    assert_eq!([10, 29, 30, MAX_ID].map(|gid| visible(1, gid)), [true, true, false, false]);
}

#[test]
fn every_covering_rule_must_agree() {
    let rules = [rule(User, "+004", 0, 9), rule(User, "-100", 5, 20), rule(Group, "-002", 7, 7)];
    let cloak = cloak(&rules);
    for (file, hidden_by) in [
        (file(5, 7, 0o0004), None),
        (file(5, 7, 0o0770), Some(0)),
        (file(5, 7, 0o1004), Some(1)),
        (file(4, 7, 0o1004), None),
        (file(5, 7, 0o0006), Some(2)),
        (file(JOE.uid, 7, 0o1002), None),
    ] {
        assert_eq!(cloak.is_visible(&JOE, file), hidden_by.is_none(), "{file:?}");
        assert_eq!(cloak.hiding_rule(&JOE, file), hidden_by.map(|index| &rules[index]));
    }
}

#[test]
fn mistakes_name_the_rule() {
    for (bad, message) in [
        (rule(User, "+000", 2, 1), "`uid +000 2 1` has LOW above HIGH"),
        (
            rule(Group, "-1000", 2, MAX_ID),
            "`gid -1000 2 -1` has a mask of more than three octal digits",
        ),
        (
            rule(User, "-070", u32::MAX, u32::MAX),
            "`uid -070 4294967295` has a range that passes the highest id, 4294967294",
        ),
    ] {
        let error = Cloak::new(vec![rule(User, "+777", 0, MAX_ID), bad]).unwrap_err();
        assert_eq!((error.rule, error.other, &*error.to_string()), (1, None, message));
    }
}

#[test]
fn a_hundred_thousand_nested_rules() {
    const COUNT: u32 = 100_000;
    let nested = (0..COUNT).map(|n| CloakRule {
        mask: if n == COUNT / 2 { 0o001 } else { (n % 64) << 3 },
        ..rule(User, "-000", 10 + n, 10 + 2 * COUNT - n)
    });
    let cloak = cloak(&nested.collect::<Vec<_>>());
    for offset in 0..=2 * COUNT {
        let hidden = (COUNT / 2..=COUNT + COUNT / 2).contains(&offset);
        assert_eq!(cloak.is_visible(&JOE, file(10 + offset, 0, 0o001)), !hidden);
    }
}

/// The documented formula, digit by digit.
fn model_shows(rule: &CloakRule, caller: &Caller, file: Ownership) -> bool {
    let id = if rule.kind == User { file.uid } else { file.gid };
    let meets =
        |in_mask: u32, in_mode: u32| (rule.mask >> in_mask) & (file.mode >> in_mode) & 7 != 0;
    let is_member = caller.gid == file.gid || caller.groups.contains(&file.gid);
    let hit = meets(6, 9) || meets(0, 0) || (is_member && meets(3, 3));
    id < rule.low || id > rule.high || caller.uid == file.uid || rule.show_on_hit == hit
}

fn any_rule() -> impl Strategy<Value = CloakRule> {
    // Two masks joined, so that few bits are set and both verdicts are common.
    let mask = (0..=0o777u32, 0..=0o777u32).prop_map(|(one, another)| one & another);
    let mask = prop_oneof![mask, Just(0o004)];
    (prop_oneof![Just(User), Just(Group)], any::<bool>(), mask, 0..8u32, 0..5u32).prop_map(
        |(kind, show_on_hit, mask, low, more)| CloakRule {
            kind,
            show_on_hit,
            mask,
            low,
            high: low + more,
        },
    )
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn overlapping_rules_agree_with_the_model(
        rules in prop::collection::vec(any_rule(), 0..8),
        modes in prop::collection::vec(0..=0o7777u32, 4),
        (uid, gid, groups) in (0..13u32, 0..13u32, prop::collection::vec(0..13u32, 0..4)),
    ) {
        let cloak = cloak(&rules);
        let caller = Caller { uid, gid, groups: &groups };
        for (uid, gid) in (0..13).flat_map(|uid| (0..13).map(move |gid| (uid, gid))) {
            for file in modes.iter().map(|&mode| file(uid, gid, mode)) {
                let hiding = rules.iter().find(|rule| !model_shows(rule, &caller, file));
                prop_assert_eq!(cloak.is_visible(&caller, file), hiding.is_none());
                prop_assert_eq!(cloak.hiding_rule(&caller, file), hiding);
            }
        }
    }
}
