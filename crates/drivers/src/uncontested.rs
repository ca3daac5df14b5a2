//! Claims on files that no other program can reach.

use vfs::{ByteRange, Lease, LockMirror, LockMode, Result};

pub(crate) struct Uncontested;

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
