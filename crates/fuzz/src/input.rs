//! The shape of an input: steps, in which placeholders stand for what only the server can know.

use std::borrow::Borrow;

use testkit::client::xdr::encode;

/// A mark, unlike a length, survives the insertion of bytes.
const SEPARATOR: &[u8] = b"\xF5--\xF5";
const PLACEHOLDER: [u8; 2] = [0xF5, 0xF6];
const MAX_STEPS: usize = 64;

pub(crate) fn steps(mut input: &[u8]) -> Vec<&[u8]> {
    let mut steps = Vec::new();
    while let Some(end) = find(input, SEPARATOR).filter(|_| steps.len() + 1 < MAX_STEPS) {
        steps.push(&input[..end]);
        input = &input[end + SEPARATOR.len()..];
    }
    steps.push(input);
    steps
}

pub(crate) fn join(steps: &[impl Borrow<[u8]>]) -> Vec<u8> {
    steps.join(SEPARATOR)
}

pub(crate) fn find(bytes: &[u8], wanted: &[u8]) -> Option<usize> {
    bytes.windows(wanted.len()).position(|window| window == wanted)
}

/// Any byte chooses something.
pub(crate) fn pick<T: Copy>(choices: &[T], byte: u8) -> T {
    choices[usize::from(byte) % choices.len()]
}

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    /// With its length.
    Handle,
    /// The same without, as NFSv2 has it.
    BareHandle,
    StateId,
    ClientId,
    Confirmation,
    Session,
    Cookie,
    FileId,
    /// Each of these gives 1, then 2, and so on.
    Counter,
}

const KINDS: usize = Kind::Counter as usize + 1;

impl Kind {
    /// The placeholder for one of the values, in the order in which they came. The latest is -1.
    pub(crate) fn at(self, index: i8) -> Vec<u8> {
        [PLACEHOLDER, [self as u8, index.cast_unsigned()]].concat()
    }
}

/// What the server has handed out so far.
pub(crate) struct Known {
    values: [Vec<Vec<u8>>; KINDS],
    counters: [u32; 256],
}

impl Known {
    pub(crate) fn new() -> Self {
        Self { values: Default::default(), counters: [0; _] }
    }

    pub(crate) fn learn(&mut self, kind: Kind, value: &[u8]) {
        if matches!(kind, Kind::BareHandle) {
            self.values[Kind::Handle as usize].push(encode(&[&value]));
        }
        self.values[kind as usize].push(value.into());
    }

    pub(crate) fn fill(&mut self, mut step: &[u8]) -> Vec<u8> {
        let mut filled = Vec::new();
        while let Some(at) = find(step, &PLACEHOLDER)
            && let Some((&[_, _, kind, index], rest)) = step[at..].split_first_chunk()
        {
            filled.extend(&step[..at]);
            filled.extend(self.value(usize::from(kind) % KINDS, index));
            step = rest;
        }
        filled.extend(step);
        filled
    }

    fn value(&mut self, kind: usize, index: u8) -> Vec<u8> {
        if kind == Kind::Counter as usize {
            let counter = &mut self.counters[usize::from(index)];
            *counter += 1;
            return counter.to_be_bytes().into();
        }
        let values = &self.values[kind];
        let at = isize::from(index.cast_signed()).checked_rem_euclid(values.len().cast_signed());
        at.map(|at| values[at.cast_unsigned()].clone()).unwrap_or_default()
    }
}
