//! The old snapshots that a root still vouches for.

use super::wire::Input;
use super::{Malformed, Root, Tree, require};

/// A snapshot that a later one has replaced. Times are seconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Past {
    pub serial: u64,
    pub start: u64,
    pub replaced: u64,
    pub tree: Tree,
}

/// Newest first. A serial below the root's that is not here has been collected.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct History(pub Vec<Past>);

impl History {
    /// The most snapshots in a history: those of a week, at one every ten seconds.
    pub const MAX_LEN: usize = 65_536;

    pub fn find(&self, serial: u64) -> Option<&Past> {
        self.0.binary_search_by(|past| serial.cmp(&past.serial)).ok().map(|index| &self.0[index])
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        for past in &self.0 {
            for number in [past.serial, past.start, past.replaced] {
                out.extend(number.to_be_bytes());
            }
            past.tree.write(&mut out);
        }
        out
    }

    pub fn decode(plain: &[u8], root: &Root) -> Result<Self, Malformed> {
        let kept = Input::all(plain, |input| {
            let (serial, start, replaced) = (input.u64()?, input.u64()?, input.u64()?);
            require((1..root.serial).contains(&serial), "an old serial is not below the root's")?;
            require(start.max(replaced) <= Root::MAX_TIME, "a time is after the year 9999")?;
            Ok(Past { serial, start, replaced, tree: Tree::read(input)? })
        })?;
        require(kept.len() <= Self::MAX_LEN, "the history is too long")?;
        require(kept.is_sorted_by(|a, b| a.serial > b.serial), "the history is out of order")?;
        Ok(Self(kept))
    }
}
