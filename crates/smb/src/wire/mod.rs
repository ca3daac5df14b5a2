//! The pieces that every message is made of. Numbers are little-endian.

mod filetime;
mod header;
mod reader;
pub(crate) mod utf16;
mod writer;

pub(crate) use filetime::FileTime;
pub(crate) use header::{Command, Flags, Header};
pub(crate) use reader::Reader;
pub(crate) use writer::Writer;

pub(crate) type Guid = [u8; 16];

/// Names an open (MS-SMB2 2.2.14.1).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FileId {
    pub persistent: u64,
    pub volatile: u64,
}

impl FileId {
    /// No file, or in a compound the file of the request before.
    pub(crate) const NONE: Self = Self { persistent: u64::MAX, volatile: u64::MAX };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Dialect {
    Smb202 = 0x0202,
    Smb210 = 0x0210,
    Smb300 = 0x0300,
    Smb302 = 0x0302,
    Smb311 = 0x0311,
}

impl std::fmt::Display for Dialect {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Smb202 => "2.0.2",
            Self::Smb210 => "2.1",
            Self::Smb300 => "3.0",
            Self::Smb302 => "3.0.2",
            Self::Smb311 => "3.1.1",
        })
    }
}

impl Dialect {
    pub(crate) fn from_wire(number: u16) -> Option<Self> {
        let all = [Self::Smb202, Self::Smb210, Self::Smb300, Self::Smb302, Self::Smb311];
        all.into_iter().find(|dialect| *dialect as u16 == number)
    }

    pub(crate) fn is_smb3(self) -> bool {
        self >= Self::Smb300
    }

    /// The most data in one read, write, listing or other transaction.
    pub(crate) fn max_payload(self) -> u32 {
        if self == Self::Smb202 { 64 << 10 } else { 1 << 20 }
    }
}
