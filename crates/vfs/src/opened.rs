//! Files that a client holds beyond one call, and what ties its claims to the storage below.
//!
//! Nothing here decides between clients. That is the arbiter's work, which mirrors its decisions
//! through these traits so that programs on the server contend too.

use crate::Result;

/// Names a file whichever export it is reached through, for as long as the server runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileKey(pub [u64; 3]);

/// The bytes from `first` to `last`, inclusive. A `last` of `u64::MAX` has no end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ByteRange {
    pub first: u64,
    pub last: u64,
}

impl ByteRange {
    pub const WHOLE_FILE: Self = Self { first: 0, last: u64::MAX };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockMode {
    Shared,
    Exclusive,
}

/// The proof that a caller was allowed to open a file. While it lives, the file stays within reach
/// of its id even if a client removes its last name. It need not take a descriptor.
///
/// Its methods may be called on any thread, and may change whom that thread acts as.
pub trait Opened: Send + Sync {
    fn key(&self) -> FileKey;

    /// A new, empty set of locks on the file. `Delay` if too many files are held.
    fn mirror(&self) -> Result<Box<dyn LockMirror>>;

    /// Promises to call `on_change`, on any thread, before a program on the server opens the file
    /// for writing or soon after it changes the file otherwise. `None` if that cannot be promised.
    /// Such a program waits until the lease is dropped.
    fn lease(&self, on_change: Box<dyn Fn() + Send + Sync>) -> Option<Box<dyn Lease>>;
}

/// Byte-range locks of one owner in the storage's own lock table. Dropping it releases them all.
/// No method waits.
pub trait LockMirror: Send + Sync {
    /// Replaces what this mirror holds in `range`, unless a program on the server is in the way.
    /// Then it returns that program's lock and changes nothing.
    fn lock(&self, range: ByteRange, mode: LockMode) -> Result<Option<(ByteRange, LockMode)>>;

    /// What `lock` would return.
    fn test(&self, range: ByteRange, mode: LockMode) -> Result<Option<(ByteRange, LockMode)>>;

    fn unlock(&self, range: ByteRange) -> Result<()>;
}

pub trait Lease: Send + Sync {}

/// The locks and the lease of a file that no other program can reach.
pub struct Uncontested;

impl LockMirror for Uncontested {
    fn lock(&self, _: ByteRange, _: LockMode) -> Result<Option<(ByteRange, LockMode)>> {
        Ok(None)
    }

    fn test(&self, _: ByteRange, _: LockMode) -> Result<Option<(ByteRange, LockMode)>> {
        Ok(None)
    }

    fn unlock(&self, _: ByteRange) -> Result<()> {
        Ok(())
    }
}

impl Lease for Uncontested {}
