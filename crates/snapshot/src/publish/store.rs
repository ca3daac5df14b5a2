//! Where the plain bytes of new objects go.

use std::sync::atomic::Ordering::Relaxed;

use super::{Progress, Result};
use crate::{Content, Kind, Object, ObjectId, Repository, Salt, pack};

#[derive(Clone, Copy)]
pub(super) struct Store<'a> {
    pub repository: &'a Repository,
    pub salt: Salt,
    pub progress: &'a Progress,
}

impl Store<'_> {
    /// Compresses and writes only what the repository lacks.
    pub(super) fn put(&self, kind: Kind, plain: &[u8]) -> Result<ObjectId> {
        let id = self.salt.id(kind, plain);
        if !self.repository.has(&Object { kind, id, limit: plain.len() }, &self.salt)? {
            let stored = pack(plain);
            self.repository.put(id, &stored)?;
            self.progress.objects_written.fetch_add(1, Relaxed);
            self.progress.bytes_written.fetch_add(stored.len() as u64, Relaxed);
        }
        Ok(id)
    }

    pub(super) fn put_chunk(&self, plain: &[u8]) -> Result<Content> {
        Ok(Content { id: self.put(Kind::Chunk, plain)?, level: 0, size: plain.len() as u64 })
    }
}
