use super::super::etcd::{Lease, Stored};
use super::super::schema::Pulse;
use super::*;

const LEASE: Duration = Duration::from_secs(5);

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

fn stored<T>(value: T) -> Stored<T> {
    Stored { value, revision: 1, lease: Lease(0) }
}

fn member(trust: Trust, session: Session) -> Member {
    Member { machine: 1, session, device: 1, trust, draining: false }
}

/// The nodes are a, b, c and so on. Each has one tenant, unless its state ends in `:N`.
fn roll(states: &str) -> Roll {
    let peer = |text: &str| {
        let (state, tenants) = text.split_once(':').unwrap_or((text, "1"));
        let (trust, pulse) = match state {
            "up" | "drained" => (Trust::Trusted, Some(None)),
            "ailing" => (Trust::Trusted, Some(Some("no answer".into()))),
            "down" => (Trust::Trusted, None),
            "fencing" => (Trust::Condemned, None),
            "fenced" => (Trust::Fenced, None),
            _ => panic!("{state}"),
        };
        let member =
            Member { draining: state == "drained", ..member(trust, Session::Run { id: 1 }) };
        let pulse = pulse.map(|storage_problem| stored(Pulse { storage_problem }));
        Peer { member: stored(member), pulse, tenants: tenants.parse().unwrap() }
    };
    Roll(('a'..).map(|it| name(&it.to_string())).zip(states.split(' ').map(peer)).collect())
}

/// Shows `me` a roll each second, or none while the states are "". Returns the first verdict, with
/// the seconds since the last states began.
fn first_verdict(me: &str, story: &[(u64, &str)]) -> Option<(u64, String)> {
    let (mut judge, mut now) = (Judge::new(name(me), LEASE), Instant::now());
    for (index, (seconds, states)) in story.iter().enumerate() {
        for second in 0..*seconds {
            now += Duration::from_secs(1);
            let due = if states.is_empty() { Vec::new() } else { judge.judge(&roll(states), now) };
            if !due.is_empty() {
                assert_eq!(index, story.len() - 1, "{due:?} is due in {states:?}");
                return Some((second, due.iter().map(Name::as_str).collect()));
            }
        }
    }
    None
}

const CALM: (u64, &str) = (100, "up up up");

#[test]
fn one_node_takes_over_at_once_and_deputies_wait() {
    let story = [(100, "up up up up up"), (999, "down up up up up")];
    let waits = ["b", "c", "d", "e"].map(|me| first_verdict(me, &story).map(|(wait, _)| wait));
    assert_eq!(waits, [Some(0), Some(60), Some(120), None]);
    assert_eq!(first_verdict("b", &[(9, "up up"), (9, "down up")]), Some((0, "a".into())));
}

#[test]
fn a_takeover_that_was_left_half_done_is_completed() {
    assert_eq!(first_verdict("c", &[CALM, (9, "fencing fenced up")]), Some((0, "ab".into())));
}

#[test]
fn a_node_without_tenants_is_left_alone() {
    assert_eq!(first_verdict("a", &[CALM, (999, "up down:0 fenced:0")]), None);
}

#[test]
fn after_an_outage_the_others_get_a_lease_to_come_back_and_most_of_them_a_minute() {
    let after_outage = |states| first_verdict("a", &[CALM, (4, ""), (999, states)]);
    assert_eq!(after_outage("up up down"), Some((5, "c".into())));
    assert_eq!(after_outage("up down down"), Some((60, "bc".into())));
    assert_eq!(after_outage("down down up"), None);
    let one_by_one = [CALM, (9, ""), (20, "up down down"), (99, "up up down")];
    assert_eq!(first_verdict("a", &one_by_one), Some((40, "c".into())));
    let flapping = [CALM, (9, ""), (59, "up down down"), (9, ""), (59, "up down down")];
    assert_eq!(first_verdict("a", &flapping), None);
}

#[test]
fn storage_that_fails_for_all_or_for_a_moment_or_behind_a_dead_node_fences_no_living_one() {
    assert_eq!(first_verdict("a", &[CALM, (99, "up ailing up")]), Some((15, "b".into())));
    let outage = [CALM, (999, "ailing ailing ailing"), (15, "up ailing ailing"), CALM];
    assert_eq!(first_verdict("a", &outage), None);
    assert_eq!(first_verdict("b", &[CALM, (9, "down ailing ailing")]), Some((0, "a".into())));
    let (mut judge, start) = (Judge::new(name("c"), LEASE), Instant::now());
    let mut verdicts = (0..99)
        .map(|second| judge.judge(&roll("fencing ailing up"), start + Duration::from_secs(second)));
    assert!(verdicts.all(|due| !due.contains(&name("b"))));
}

#[test]
fn tenants_go_to_the_emptiest_nodes_that_take_any() {
    let tenants = || ["t", "u", "v", "w"].map(name).to_vec();
    let shares = roll("up:2 up:0 drained:0 ailing:0 down:0").spread(tenants()).unwrap();
    assert_eq!(shares.values().map(Vec::len).collect::<Vec<_>>(), [1, 3]);
    assert_eq!(roll("drained fenced").spread(tenants()), None);
}

#[test]
fn a_fenced_session_never_joins_and_a_name_is_one_machines() {
    use Admission::*;
    let ceph = |id: u64| -> Session {
        let json = serde_json::json!({
            "kind": "ceph", "cluster": "c", "file_system": "f", "id": id, "address": "a",
        });
        serde_json::from_value(json).unwrap()
    };
    let run = |id| Session::Run { id };
    assert_eq!(admission(None, 1, &run(1), 1), Afresh);
    assert_eq!(admission(Some(&member(Trust::Trusted, run(1))), 1, &run(2), 2), Afresh);
    for (trust, was, machine, is, verdict) in [
        (Trust::Trusted, ceph(1), 1, ceph(1), AsBefore),
        (Trust::Trusted, run(1), 1, run(2), AsBefore),
        (Trust::Trusted, ceph(1), 1, ceph(2), AfterFencing(ceph(1))),
        (Trust::Trusted, run(1), 2, run(2), NameIsTaken),
        (Trust::Condemned, ceph(1), 1, ceph(1), StillFenced),
        (Trust::Condemned, ceph(1), 1, ceph(2), AfterFencing(ceph(1))),
        (Trust::Condemned, run(1), 1, run(2), Afresh),
        (Trust::Condemned, run(1), 2, run(2), NameIsTaken),
        (Trust::Fenced, run(1), 1, run(1), StillFenced),
        (Trust::Fenced, ceph(1), 2, ceph(2), Afresh),
    ] {
        assert_eq!(
            admission(Some(&member(trust, was)), machine, &is, 1),
            verdict,
            "{trust:?} {is:?}"
        );
    }
}
