//! Changing an input step by step, which libFuzzer's own changes know nothing of.

use fastrand::Rng;

use crate::input::{join, steps};

/// Where sums overflow and limits lie. Each is also tried a little higher and a little lower.
const EDGES: [u64; 10] =
    [0, 1 << 7, 1 << 8, 1 << 12, 1 << 15, 1 << 16, 1 << 20, 1 << 31, 1 << 32, 1 << 63];

/// Most changes are left to `change_bytes`, within one step.
pub fn mutate(
    input: &[u8],
    seeds: &[Vec<u8>],
    seed: u32,
    change_bytes: impl FnOnce(&mut Vec<u8>),
) -> Vec<u8> {
    let random = &mut Rng::with_seed(seed.into());
    let mut all: Vec<Vec<u8>> = steps(input).into_iter().map(Vec::from).collect();
    // The first steps mostly prepare for the others.
    let chosen = random.usize(..all.len()).max(random.usize(..all.len()));
    match random.u8(..16) {
        0 | 1 => {
            let donor = steps(&seeds[random.usize(..seeds.len())]);
            all.insert(chosen + 1, donor[random.usize(..donor.len())].into());
        }
        2 => all.insert(chosen + 1, all[random.usize(..=chosen)].clone()),
        3 if all.len() > 1 => drop(all.remove(chosen)),
        4..8 => put_edge(&mut all[chosen], random),
        _ => change_bytes(&mut all[chosen]),
    }
    join(&all)
}

/// Fields are aligned, if the three bytes that most steps begin with are left out.
fn put_edge(step: &mut [u8], random: &mut Rng) {
    let edge = EDGES[random.usize(..EDGES.len())].wrapping_add_signed(random.i64(-2..=1));
    let mut bytes = edge.to_le_bytes()[..[2, 4, 8, 8][random.usize(..4)]].to_vec();
    if random.bool() {
        bytes.reverse();
    }
    let alignment = bytes.len().min(4);
    let at = 3 + random.usize(..=step.len() / alignment) * alignment;
    step.iter_mut().skip(at).zip(bytes).for_each(|(old, new)| *old = new);
}
