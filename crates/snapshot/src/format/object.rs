//! Objects: how they are named, stored and verified.

use std::cell::RefCell;
use std::fmt;
use std::str::FromStr;

use data_encoding::HEXLOWER;
use web::Bytes;
use zstd::zstd_safe::{self, CCtx, DCtx};

use super::{Malformed, require};

/// The first byte of a stored object.
const PLAIN: u8 = 0;
const ZSTD: u8 = 1;

const ZSTD_LEVEL: i32 = 3;

thread_local! {
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

/// It is hashed with an object's bytes, so no object can pass for one of another kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// A piece of a file.
    Chunk = 0,
    /// An [`Index`](super::Index).
    Index = 1,
    /// A [`Page`](super::Page).
    Page = 2,
    /// A [`History`](super::History).
    History = 3,
}

impl Kind {
    /// The most plain bytes in an object of this kind.
    pub const fn limit(self) -> usize {
        match self {
            Self::Chunk => 2 << 20,
            Self::Index => 64 << 10,
            Self::Page => 1 << 20,
            Self::History => 8 << 20,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId(pub [u8; 32]);

impl ObjectId {
    /// Where it is in a repository: `objects/ab/cdef…`.
    pub fn path(&self) -> String {
        let hex = HEXLOWER.encode(&self.0);
        format!("objects/{}/{}", &hex[..2], &hex[2..])
    }
}

impl FromStr for ObjectId {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        from_hex(text).map(Self)
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        HEXLOWER.encode_write(&self.0, f)
    }
}

impl fmt::Debug for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Keys the hash, so that an attack on the hash serves against one repository only. It is public.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Salt(pub [u8; 32]);

impl Salt {
    pub fn id(&self, kind: Kind, plain: &[u8]) -> ObjectId {
        // The kind comes last, which keeps the bytes aligned with BLAKE3's own chunks.
        let mut hasher = blake3::Hasher::new_keyed(&self.0);
        ObjectId(hasher.update(plain).update(&[kind as u8]).finalize().into())
    }
}

impl FromStr for Salt {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        from_hex(text).map(Self)
    }
}

impl fmt::Display for Salt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        HEXLOWER.encode_write(&self.0, f)
    }
}

fn from_hex(text: &str) -> Result<[u8; 32], Malformed> {
    let bytes = HEXLOWER.decode(text.as_bytes()).ok().and_then(|bytes| bytes.try_into().ok());
    bytes.ok_or_else(|| Malformed::new("64 hexadecimal digits were expected"))
}

/// All that is needed to fetch an object and to verify it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Object {
    pub kind: Kind,
    pub id: ObjectId,
    /// The most plain bytes that it may have. A chunk has exactly so many.
    pub limit: usize,
}

impl Object {
    pub(super) fn new(kind: Kind, id: ObjectId) -> Self {
        Self { kind, id, limit: kind.limit() }
    }

    /// The most bytes to accept from a mirror.
    pub fn stored_limit(&self) -> usize {
        self.limit + 1
    }

    /// Gives the plain bytes, if `stored` is this very object.
    pub fn open(&self, salt: &Salt, stored: &[u8]) -> Result<Vec<u8>, Malformed> {
        require(stored.len() <= self.stored_limit(), "it is too large")?;
        let plain = match stored {
            [PLAIN, plain @ ..] => plain.to_vec(),
            [ZSTD, frame @ ..] => inflate(frame, self.limit)?,
            _ => return Err(Malformed::new("it is not an object")),
        };
        self.check(salt, &plain)?;
        Ok(plain)
    }

    /// Like [`Self::open`], but what is not compressed is not copied either.
    pub(crate) fn open_shared(&self, salt: &Salt, stored: &Bytes) -> Result<Bytes, Malformed> {
        match &**stored {
            [PLAIN, plain @ ..] if plain.len() <= self.limit => {
                self.check(salt, plain).map(|()| stored.slice_ref(plain))
            }
            _ => self.open(salt, stored).map(Bytes::from),
        }
    }

    /// Checks bytes that are plain already.
    pub fn check(&self, salt: &Salt, plain: &[u8]) -> Result<(), Malformed> {
        require(salt.id(self.kind, plain) == self.id, "its bytes do not match its hash")?;
        require(
            self.kind != Kind::Chunk || plain.len() == self.limit,
            "it does not have the size that was signed",
        )
    }
}

/// The stored form of an object's plain bytes.
pub fn pack(plain: &[u8]) -> Vec<u8> {
    let mut stored = vec![ZSTD; plain.len() + 1];
    // It fails if the frame would be larger than the plain bytes.
    match COMPRESSOR.with_borrow_mut(|zstd| zstd.compress(&mut stored[1..], plain, ZSTD_LEVEL)) {
        Ok(length) => stored.truncate(length + 1),
        Err(_) => {
            stored[0] = PLAIN;
            stored[1..].copy_from_slice(plain);
        }
    }
    stored
}

fn inflate(frame: &[u8], limit: usize) -> Result<Vec<u8>, Malformed> {
    let damaged = || Malformed::new("its compression is damaged");
    if zstd_safe::find_frame_compressed_size(frame) != Ok(frame.len()) {
        return Err(damaged());
    }
    let size = zstd_safe::get_frame_content_size(frame).ok().flatten().ok_or_else(damaged)?;
    let size = usize::try_from(size).unwrap_or(usize::MAX);
    require(size <= limit, "it would inflate beyond its limit")?;
    let mut plain = Vec::with_capacity(size);
    let inflated = DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(&mut plain, frame));
    inflated.map(|_| plain).map_err(|_| damaged())
}
