//! Alice gets the same answers whether or not Bob's hidden files exist.
//!
//! She takes the same random steps in two folders. In one of them Bob has files too, and works on
//! them between her steps, through the same server and directly on the disk. All that she is told
//! must agree, but for what `docs/mapping-and-cloaking.md` lists as leaking.

mod local;
mod nfs2;
mod nfs3;
mod nfs4;
mod notes;
mod side_protocols;
mod smb;
mod steps;
mod survey;
mod world;

use std::ops::Range;

use fastrand::Rng;
use testkit::isolated;

use self::notes::Answer;
use self::steps::Step;
use self::survey::Survey;
use self::world::{Protocol, World};

const ALICE: u32 = 1000;
const BOB: u32 = 1001;

/// Export options. Seeds take turns with them.
const SETTINGS: [&str; 2] = [
    "no_casefold, no_follow_symlinks, cloak_list = uid +000 1001",
    "casefold, follow_symlinks, no_client_cache, cloak_list = gid +000 1001",
];

/// How many of the last steps a failure shows.
const TRACE_LEN: usize = 12;

/// What a run has done, which shows that it was not idle.
#[derive(Debug, Default)]
struct Tally {
    changes_by_alice: usize,
    changes_by_bob: usize,
    listed_leaks: usize,
}

fn run(protocol: Protocol, options: &str, seed: u64, steps: usize) -> Result<Tally, String> {
    let trees = world::trees();
    let [bare, crowded] = trees.each_ref().map(|tree| World::start(tree, protocol, options));
    let [mut alone, mut alice] = [&bare, &crowded].map(|world| world.user(ALICE));
    let (mut bob, mut bob_on_disk) = (crowded.user(BOB), crowded.bob_on_disk());
    let (dice, mut tally, mut trace) = (&mut Rng::with_seed(seed), Tally::default(), Vec::new());
    let mut files = Survey::of(&trees[1]);

    for number in 0..steps {
        let failure = |trace: &[String], what: String| {
            let last = trace[trace.len().saturating_sub(TRACE_LEN)..].join("\n");
            format!("{protocol:?} with `{options}`, seed {seed}, step {number}:\n{last}\n{what}")
        };
        let step = Step::of_bob(dice, &files);
        let is_on_disk = dice.bool() || step.could_reach_another_file(&files);
        trace.push(format!("  Bob{}: {step}", if is_on_disk { " on the disk" } else { "" }));
        if is_on_disk { &mut bob_on_disk } else { &mut bob }.take(&step);
        if let heard @ [_, ..] = &alice.client.listen()[..] {
            return Err(failure(&trace, format!("Alice has heard {heard:?}")));
        }
        let before = std::mem::replace(&mut files, Survey::of(&trees[1]));
        tally.changes_by_bob += usize::from(before != files);

        let step = Step::of_alice(dice, &files);
        trace.push(format!("Alice: {step}"));
        let mut answer = alice.take(&step);
        let before = std::mem::replace(&mut files, Survey::of(&trees[1]));
        tally.changes_by_alice += usize::from(before != files);

        // She is refused, so the folders stay alike only if she does not try it in the other.
        let [denied, not_empty] = alice.client.refusals();
        let is_listed = answer.refusal == Some(denied) && step.claims_hidden_name(&before)
            || answer.refusal == Some(not_empty) && step.removes_hidden_entries(&before);
        let mut expected = if is_listed {
            tally.listed_leaks += 1;
            alice.forget(&mut answer);
            Answer::default()
        } else {
            alone.take(&step)
        };
        let bare_files = Survey::of(&trees[0]);
        answer.complete(&files, alice.client.listen());
        expected.complete(&bare_files, alone.client.listen());
        if let Some((with, without)) = first_difference(&answer.lines, &expected.lines) {
            let what = format!("   with Bob's files: {with}\nwithout Bob's files: {without}");
            return Err(failure(&trace, what));
        }
    }
    Ok(tally)
}

fn first_difference<'a>(one: &'a [String], other: &'a [String]) -> Option<(&'a str, &'a str)> {
    let line = |lines: &'a [String], at: usize| lines.get(at).map_or("nothing", |it| &**it);
    let mut pairs = (0..one.len().max(other.len())).map(|at| (line(one, at), line(other, at)));
    pairs.find(|(one, other)| one != other)
}

fn check(protocol: Protocol, seeds: Range<u64>, steps: usize) {
    for seed in seeds {
        let options = SETTINGS[usize::from(seed % 2 == 1)];
        let tally = run(protocol, options, seed, steps).unwrap_or_else(|trace| panic!("{trace}"));
        eprintln!("{protocol:?}, seed {seed}: {tally:?}");
        assert!(tally.changes_by_alice.min(tally.changes_by_bob) >= steps / 40, "{tally:?}");
    }
}

fn check_that_it_fails_without_cloaking(protocol: Protocol) {
    run(protocol, "no_casefold", 0, 100).expect_err("a leak without cloaking");
}

fn on_a_disk(test: impl FnOnce()) {
    isolated(|| {
        world::mount_disk();
        test();
    });
}

/// `TABARD_TEST_SEED` chooses the first seed.
fn check_at_length(protocol: Protocol) {
    let first = std::env::var("TABARD_TEST_SEED").map_or(2, |seed| seed.parse().unwrap());
    check(protocol, first..first + 10, 500);
    check_that_it_fails_without_cloaking(protocol);
}

/// Each with the one seed that CI has time for.
macro_rules! protocols {
    ($($name:ident $protocol:expr, $seed:expr;)*) => {
        $(mod $name {
            use super::*;

            #[test]
            fn briefly() {
                on_a_disk(|| check($protocol, $seed..$seed + 1, 50));
            }

            #[test]
            #[ignore = "takes minutes"]
            fn at_length() {
                on_a_disk(|| check_at_length($protocol));
            }
        })*
    };
}

protocols! {
    over_nfs_2 Protocol::Nfs2, 0;
    over_nfs_3 Protocol::Nfs3, 1;
    over_nfs_4_0 Protocol::Nfs4(0), 0;
    over_nfs_4_1 Protocol::Nfs4(1), 1;
    over_nfs_4_2 Protocol::Nfs4(2), 0;
    over_smb Protocol::Smb, 1;
    over_fuse Protocol::Fuse, 0;
}

#[test]
fn without_cloaking_the_answers_differ() {
    on_a_disk(|| check_that_it_fails_without_cloaking(Protocol::Nfs3));
}
