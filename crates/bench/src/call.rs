//! Calls and their answers, in terms that both versions share. None owns heap memory.

use std::fmt;
use std::io::Write;

use rpc::xdr::{Decoder, Encoder};

use crate::error::{Outcome, ensure};
use crate::listing::{Page, Position};

/// What the one symbolic link points to.
pub(crate) const LINK_TARGET: &[u8] = b"list/file-0000";
pub(crate) const FILE_MODE: u32 = 0o644;
pub(crate) const DIRECTORY_MODE: u32 = 0o755;

/// NFS4_FHSIZE. Those of NFSv3 are shorter.
pub(crate) const MAX_HANDLE: usize = 128;
/// Room for the longest stem and any number.
const MAX_NAME: usize = 48;

#[derive(Clone, Copy)]
pub(crate) struct Call {
    /// The directory, for an action that has a name.
    pub file: File,
    pub action: Action,
}

#[derive(Clone, Copy)]
pub(crate) enum Action {
    Null,
    GetAttr,
    Lookup(Name),
    ReadLink,
    List(Position),
    Read(Span),
    /// Unstable, and always of the pattern.
    Write(Span),
    Commit,
    /// Makes a regular file and opens it for reading and writing.
    Create(Name),
    /// Opens a file for reading.
    Open(Name),
    Close,
    MakeDirectory(Name),
    MakeLink(Name),
    Remove(Name),
    RemoveDirectory(Name),
}

impl Action {
    /// What tells this call from others of its kind, to follow its name in a message.
    pub(crate) fn detail(&self) -> String {
        match self {
            Self::Null | Self::GetAttr | Self::ReadLink | Self::Commit | Self::Close => {
                String::new()
            }
            Self::List(from) => format!(" from cookie {}", from.cookie),
            Self::Read(span) | Self::Write(span) => format!(" at offset {}", span.offset),
            Self::Lookup(name)
            | Self::Create(name)
            | Self::Open(name)
            | Self::MakeDirectory(name)
            | Self::MakeLink(name)
            | Self::Remove(name)
            | Self::RemoveDirectory(name) => format!(" of {name}"),
        }
    }
}

pub(crate) enum Answer<'a> {
    Done,
    Attributes(Attributes),
    Found(File, Attributes),
    Target(&'a [u8]),
    Page(Page<'a>),
    Data(&'a [u8]),
    Written { count: u32, verifier: u64 },
    Committed { verifier: u64 },
}

impl Answer<'_> {
    /// Decodes the results of WRITE, which are alike in both versions.
    pub(crate) fn written(results: &mut Decoder) -> Outcome<Self> {
        const FILE_SYNC: u32 = 2;
        let (count, stability, verifier) = (results.u32()?, results.u32()?, results.u64()?);
        ensure!(stability <= FILE_SYNC, "{stability} is no level of stability");
        Ok(Self::Written { count, verifier })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub offset: u64,
    pub len: u32,
}

/// The `stateid4` of an open.
pub(crate) type StateId = [u8; 16];

/// A handle of a file of any type.
#[derive(Clone, Copy)]
pub(crate) struct File {
    bytes: [u8; MAX_HANDLE],
    len: usize,
    pub open: Option<StateId>,
}

impl File {
    /// Stands in where a call or a workload needs no file.
    pub(crate) const NONE: Self = Self { bytes: [0; MAX_HANDLE], len: 0, open: None };

    pub(crate) fn decode(reply: &mut Decoder) -> Outcome<Self> {
        let handle = reply.opaque(MAX_HANDLE)?;
        let mut file = Self { len: handle.len(), ..Self::NONE };
        file.bytes[..handle.len()].copy_from_slice(handle);
        Ok(file)
    }

    pub(crate) fn handle(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    pub(crate) fn call(&self, action: Action) -> Call {
        Call { file: *self, action }
    }

    /// The call that closes it, if the server keeps it open.
    pub(crate) fn close(&self) -> Option<Call> {
        self.open.map(|_| self.call(Action::Close))
    }
}

/// Those that can be checked.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) struct Attributes {
    pub kind: Kind,
    pub size: u64,
    pub id: u64,
}

impl fmt::Display for Attributes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} of {} bytes with file id {}", self.kind, self.size, self.id)
    }
}

/// An `ftype3` or `nfs_ftype4`.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) struct Kind(pub u32);

impl Kind {
    pub(crate) const REGULAR: Self = Self(1);
    pub(crate) const DIRECTORY: Self = Self(2);
    pub(crate) const LINK: Self = Self(5);
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::REGULAR => f.write_str("a regular file"),
            Self::DIRECTORY => f.write_str("a directory"),
            Self::LINK => f.write_str("a symbolic link"),
            Self(other) => write!(f, "a file of type {other}"),
        }
    }
}

/// A stem, and perhaps a hyphen and a number of at least four digits.
#[derive(Clone, Copy)]
pub(crate) struct Name {
    stem: &'static str,
    number: Option<u64>,
}

impl Name {
    pub(crate) const fn plain(stem: &'static str) -> Self {
        Self { stem, number: None }
    }

    pub(crate) const fn numbered(self, number: u64) -> Self {
        Self { number: Some(number), ..self }
    }

    /// The number with which this stem is spelled exactly as `name`.
    pub(crate) fn number_in(self, name: &[u8]) -> Option<usize> {
        let digits = name.strip_prefix(self.stem.as_bytes())?.strip_prefix(b"-")?;
        if !matches!(digits, [_, _, _, _] | [b'1'..=b'9', _, _, _, ..]) {
            return None;
        }
        digits.iter().try_fold(0usize, |number, &digit| {
            number.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)? as usize)
        })
    }

    pub(crate) fn encode(self, out: &mut Encoder) {
        let mut buffer = [0; MAX_NAME];
        let mut room = &mut buffer[..];
        write!(room, "{self}").expect("stems are short");
        let len = MAX_NAME - room.len();
        out.opaque(&buffer[..len]);
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.stem)?;
        self.number.map_or(Ok(()), |number| write!(f, "-{number:04}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_has_one_spelling() {
        let stem = Name::plain("file");
        for number in [0, 7, 9999, 10_000, 1_234_567] {
            let name = stem.numbered(number as u64).to_string();
            assert_eq!(stem.number_in(name.as_bytes()), Some(number));
        }
        let huge = format!("file-{}", "9".repeat(30));
        for name in ["file-7", "file-00007", "file-+007", "file0007", "pile-0007", &huge] {
            assert_eq!(stem.number_in(name.as_bytes()), None, "{name}");
        }
    }
}
