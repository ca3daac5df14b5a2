//! What can happen to a file.

use std::fs;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Damage {
    Deleted,
    Emptied,
    Halved,
    FlippedBit,
}

impl Damage {
    pub(crate) const ALL: [Self; 4] =
        [Self::Deleted, Self::Emptied, Self::Halved, Self::FlippedBit];

    pub(crate) fn apply(self, file: &Path) {
        let mut bytes = fs::read(file).unwrap();
        let middle = bytes.len() / 2;
        match self {
            Self::Deleted => return fs::remove_file(file).unwrap(),
            Self::Emptied => bytes.clear(),
            Self::Halved => bytes.truncate(middle),
            Self::FlippedBit => bytes[middle] ^= 1,
        }
        fs::write(file, bytes).unwrap();
    }
}
