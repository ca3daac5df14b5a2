//! A short way to write calls.

use testkit::client::xdr::encode;

use super::{ACTS, Act, program};
use crate::input::Kind;

/// The items one after another. A plain number is a word, and a `Vec` goes as it is.
macro_rules! xdr {
    ($($item:expr),* $(,)?) => {{
        let items: &[Vec<u8>] = &[$($crate::calls::writing::Item::bytes(&$item)),*];
        items.concat()
    }};
}
pub(crate) use xdr;

pub(crate) trait Item {
    fn bytes(&self) -> Vec<u8>;
}

impl Item for i32 {
    fn bytes(&self) -> Vec<u8> {
        self.to_be_bytes().into()
    }
}

impl Item for u32 {
    fn bytes(&self) -> Vec<u8> {
        self.to_be_bytes().into()
    }
}

impl Item for u64 {
    fn bytes(&self) -> Vec<u8> {
        self.to_be_bytes().into()
    }
}

impl Item for &str {
    fn bytes(&self) -> Vec<u8> {
        opaque(self.as_bytes())
    }
}

impl Item for Vec<u8> {
    fn bytes(&self) -> Vec<u8> {
        self.clone()
    }
}

pub(super) fn opaque(bytes: &[u8]) -> Vec<u8> {
    encode(&[&bytes])
}

pub(crate) fn handle(index: i8) -> Vec<u8> {
    Kind::Handle.at(index)
}

pub(crate) fn step(act: Act, procedure: u8, args: Vec<u8>) -> Vec<u8> {
    let (place, _) = (0..).zip(ACTS).find(|(_, listed)| *listed == act).expect("a listed act");
    [vec![0, place, procedure], args].concat()
}

pub(crate) fn call(number: u32, version: u32, procedure: u8, args: Vec<u8>) -> Vec<u8> {
    step(program(number, version), procedure, args)
}

pub(crate) fn with(flags: u8, mut step: Vec<u8>) -> Vec<u8> {
    step[0] = flags;
    step
}
