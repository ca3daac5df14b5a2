//! What calls take and give. Every bit pattern is a value, so the server can check each.

use std::marker::PhantomData;
use std::ops::Deref;
use std::time::{SystemTime, UNIX_EPOCH};
use std::{fmt, slice};

/// A `&[u8]`, as C sees it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Bytes<'a> {
    pub(crate) data: *const u8,
    pub(crate) len: usize,
    borrowed: PhantomData<&'a [u8]>,
}

impl<'a> From<&'a [u8]> for Bytes<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self { data: bytes.as_ptr(), len: bytes.len(), borrowed: PhantomData }
    }
}

impl<'a> From<Bytes<'a>> for &'a [u8] {
    fn from(bytes: Bytes<'a>) -> Self {
        if bytes.data.is_null() {
            return &[];
        }
        // SAFETY: it was made from a slice, or by C code that promises as much.
        unsafe { slice::from_raw_parts(bytes.data, bytes.len) }
    }
}

impl Deref for Bytes<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        (*self).into()
    }
}

impl Default for Bytes<'_> {
    fn default() -> Self {
        b"".as_slice().into()
    }
}

impl fmt::Debug for Bytes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.escape_ascii())
    }
}

/// A driver's name for a file. It must outlast renames, and restarts if the file does, and never be
/// given to another file. NFSv2 has room for 16 bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Id {
    pub(crate) len: u32,
    pub(crate) bytes: [u8; Self::MAX_LEN],
}

impl Id {
    pub const MAX_LEN: usize = 48;
    pub const NONE: Self = Self { len: 0, bytes: [0; Self::MAX_LEN] };

    /// [`Self::NONE`] if it is too long.
    #[inline]
    pub fn new(id: &[u8]) -> Self {
        let mut new = Self::NONE;
        if let (Some(room), Ok(len)) = (new.bytes.get_mut(..id.len()), id.len().try_into()) {
            room.copy_from_slice(id);
            new.len = len;
        }
        new
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        self.bytes.get(..self.len as usize).unwrap_or_default()
    }

    /// The usual shape of an id: a file's number, and a stamp that tells it from other holders of
    /// that number.
    pub fn from_pair(number: u64, stamp: u64) -> Self {
        Self::new([number.to_be_bytes(), stamp.to_be_bytes()].as_flattened())
    }

    /// The number in an id that [`Self::from_pair`] made with this stamp.
    pub fn number(&self, stamp: u64) -> crate::Result<u64> {
        let number = self.as_bytes().strip_suffix(&stamp.to_be_bytes());
        number.and_then(|it| it.try_into().ok()).map(u64::from_be_bytes).ok_or(crate::Error::STALE)
    }
}

impl Default for Id {
    fn default() -> Self {
        Self::NONE
    }
}

impl PartialEq for Id {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.as_bytes() == other.as_bytes()
    }
}

impl Eq for Id {}

/// Like an enum, except that C can put any number in it.
macro_rules! numbered {
    ($(#[$doc:meta])* $name:ident { $($(#[$each:meta])* $case:ident = $number:literal,)* }) => {
        $(#[$doc])*
        #[repr(transparent)]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $name(pub u32);

        impl $name {
            $($(#[$each])* pub const $case: Self = Self($number);)*

            #[cfg(test)]
            pub(crate) const NAMED: &[(&str, u32)] = &[$((stringify!($case), $number),)*];
        }
    };
}

numbered! {
    /// The numbers are those of `st_mode >> 12`.
    Kind {
        FIFO = 1,
        CHAR_DEVICE = 2,
        DIRECTORY = 4,
        BLOCK_DEVICE = 6,
        FILE = 8,
        SYMLINK = 10,
        SOCKET = 12,
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time {
    /// Since 1970.
    pub secs: i64,
    pub nanos: u32,
}

impl Time {
    pub fn now() -> Self {
        let since = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self { secs: since.as_secs().cast_signed(), nanos: since.subsec_nanos() }
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attrs {
    pub kind: Kind,
    /// Permission, set-id and sticky bits, without the kind.
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    pub major: u32,
    pub minor: u32,
    pub links: u32,
    pub size: u64,
    /// Bytes of storage taken.
    pub used: u64,
    /// The inode number that clients show. No two files may have the same at once.
    pub file_id: u64,
    /// The server's own. A driver leaves it 0.
    pub fs_id: u64,
    pub atime: Time,
    pub mtime: Time,
    /// Clients keep what they have cached until this changes.
    pub ctime: Time,
    /// Zero if it is not known.
    pub birth: Time,
}

/// A file of any kind.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub id: Id,
    pub attrs: Attrs,
}

/// A name in a listing.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub name: Bytes<'a>,
    /// Where to go on after this entry: ascending, from 1 to 2^63 - 1. It must stay good while
    /// others come and go.
    pub cookie: u64,
    /// A layer gets no id if the caller may not search the directory, and may then get only the
    /// `file_id` of the attributes.
    pub node: Node,
}

/// Attributes to set.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Set {
    /// Which of the others count.
    pub which: u32,
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    pub size: u64,
    pub atime: Time,
    pub mtime: Time,
}

impl Set {
    pub const MODE: u32 = 1;
    pub const UID: u32 = 2;
    pub const GID: u32 = 4;
    pub const SIZE: u32 = 8;
    pub const ATIME: u32 = 16;
    pub const MTIME: u32 = 32;
    /// Beside [`Self::ATIME`]: the client asked for the present time, which takes less permission.
    pub const ATIME_IS_NOW: u32 = 64;
    pub const MTIME_IS_NOW: u32 = 128;

    pub fn has(&self, which: u32) -> bool {
        self.which & which == which
    }

    /// Copies those that count.
    pub fn apply_to(&self, attrs: &mut Attrs) {
        fn copy<T>(counts: bool, from: T, to: &mut T) {
            if counts {
                *to = from;
            }
        }
        copy(self.has(Self::MODE), self.mode, &mut attrs.mode);
        copy(self.has(Self::UID), self.uid, &mut attrs.uid);
        copy(self.has(Self::GID), self.gid, &mut attrs.gid);
        copy(self.has(Self::SIZE), self.size, &mut attrs.size);
        copy(self.has(Self::ATIME), self.atime, &mut attrs.atime);
        copy(self.has(Self::MTIME), self.mtime, &mut attrs.mtime);
    }
}

/// What to make.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct New<'a> {
    pub kind: Kind,
    pub major: u32,
    pub minor: u32,
    /// Of a symbolic link.
    pub target: Bytes<'a>,
    /// A driver is always given the mode, the owner, the group and both times.
    pub set: Set,
}

numbered! {
    /// What to do to an extended attribute. A driver gets only `SET` and `REMOVE`.
    Edit {
        SET = 0,
        CREATE = 1,
        REPLACE = 2,
        REMOVE = 3,
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub total_bytes: u64,
    pub free_bytes: u64,
    /// The part of `free_bytes` that an ordinary user may take.
    pub available_bytes: u64,
    pub total_files: u64,
    pub free_files: u64,
}

numbered! {
    LockMode {
        UNLOCKED = 0,
        SHARED = 1,
        EXCLUSIVE = 2,
    }
}

/// The bytes from `first` to `last`, inclusive. A `last` of `u64::MAX` has no end.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lock {
    pub mode: LockMode,
    pub first: u64,
    pub last: u64,
}

numbered! {
    Event {
        /// Anything may have changed.
        LOST = 0,
        ADDED = 1,
        /// From another directory.
        MOVED_IN = 2,
        /// Or moved out.
        REMOVED = 3,
        /// Within the directory.
        RENAMED = 4,
        DATA = 5,
        ATTRIBUTES = 6,
    }
}

/// Something that has happened to a file.
///
/// A driver names the `node`, and for a change of names also `dir` and `name`. A layer is told only
/// names.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Change<'a> {
    pub event: Event,
    pub is_dir: bool,
    pub node: Id,
    pub dir: Id,
    pub name: Bytes<'a>,
    /// For [`Event::RENAMED`].
    pub old_name: Bytes<'a>,
}
