//! A file's bytes: one chunk, or a tree of indexes over chunks.

use super::wire::Input;
use super::{Kind, MAX_LEVEL, Malformed, Object, ObjectId, require};

/// Refers to a file's bytes, or to a stretch of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Content {
    pub id: ObjectId,
    /// At 0 the object is a chunk. Above, it is an [`Index`] of contents of the next lower level.
    pub level: u8,
    pub size: u64,
}

impl Content {
    /// The largest file, as on Linux.
    pub const MAX_SIZE: u64 = i64::MAX.cast_unsigned();

    pub fn object(&self) -> Object {
        if self.level > 0 {
            return Object::new(Kind::Index, self.id);
        }
        let size = usize::try_from(self.size).unwrap_or(usize::MAX);
        Object { kind: Kind::Chunk, id: self.id, limit: size.min(Kind::Chunk.limit()) }
    }

    pub(super) fn read(input: &mut Input) -> Result<Self, Malformed> {
        let content = Self { id: ObjectId(input.array()?), level: input.u8()?, size: input.u64()? };
        require(content.level <= MAX_LEVEL, "a file has too many levels of indexes")?;
        let limit = if content.level == 0 { Kind::Chunk.limit() as u64 } else { Self::MAX_SIZE };
        require(content.size <= limit, "a chunk or a file is too large")?;
        Ok(content)
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        out.extend(self.id.0);
        out.push(self.level);
        out.extend(self.size.to_be_bytes());
    }
}

/// The consecutive parts of a stretch of a file. There is at least one, and none is empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Index(pub Vec<Content>);

impl Index {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.0.iter().for_each(|part| part.write(&mut out));
        out
    }

    /// The result is good only for this very `reference`: another may claim otherwise of its id.
    pub fn decode(plain: &[u8], reference: &Content) -> Result<Self, Malformed> {
        let parts = Input::all(plain, Content::read)?;
        require(!parts.is_empty(), "an index is empty")?;
        for part in &parts {
            require(part.level + 1 == reference.level, "a part of a file is at the wrong level")?;
            require(part.size > 0, "a part of a file is empty")?;
        }
        let size = parts.iter().try_fold(0, |sum: u64, part| sum.checked_add(part.size));
        require(size == Some(reference.size), "the parts of a file do not add up to its size")?;
        Ok(Self(parts))
    }
}
