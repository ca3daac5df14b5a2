//! Files, by identity and in hand.

use std::any::Any;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::{Attrs, Error, FileKey, Ownership, Result};

/// A driver's name for a file. It survives renames, and restarts if the files do, and is never
/// given to another file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct NodeId {
    len: u8,
    bytes: [u8; Self::MAX_LEN],
}

impl NodeId {
    /// What a 64-byte handle has room for. Ids of up to 16 bytes make 32-byte handles.
    pub const MAX_LEN: usize = 48;

    pub fn new(id: &[u8]) -> Option<Self> {
        let mut bytes = [0; Self::MAX_LEN];
        bytes.get_mut(..id.len())?.copy_from_slice(id);
        Some(Self { len: u8::try_from(id.len()).ok()?, bytes })
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..usize::from(self.len)]
    }

    /// The usual shape of an id: a file's number, and a stamp that tells it from other holders of
    /// that number.
    pub fn from_pair(number: u64, stamp: u64) -> Self {
        let mut bytes = [0; Self::MAX_LEN];
        bytes[..8].copy_from_slice(&number.to_be_bytes());
        bytes[8..16].copy_from_slice(&stamp.to_be_bytes());
        Self { len: 16, bytes }
    }

    pub fn to_pair(&self) -> Option<(u64, u64)> {
        let (number, stamp) = self.as_bytes().split_first_chunk()?;
        Some((u64::from_be_bytes(*number), u64::from_be_bytes(stamp.try_into().ok()?)))
    }
}

impl fmt::Debug for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_bytes().iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

/// A file held for the length of one request, so that what was checked is what is acted on.
#[derive(Clone, Debug)]
pub struct Node {
    pub id: NodeId,
    pub key: FileKey,
    /// The attributes when the node was obtained, as the caller should see them.
    pub attrs: Attrs,
    pub position: Position,
    stored: Ownership,
    pin: Arc<dyn Any + Send + Sync>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Position {
    Root,
    /// Another file system is mounted here, at this path below the root.
    MountPoint(Arc<Path>),
    /// On another file system, which is mounted at this path below the root.
    InsideMount(Arc<Path>),
    Inside,
}

impl Node {
    /// For drivers. `pin` is whatever keeps the file in reach.
    pub fn new(
        id: NodeId,
        key: FileKey,
        attrs: Attrs,
        position: Position,
        pin: Arc<dyn Any + Send + Sync>,
    ) -> Self {
        Self { id, key, attrs, position, stored: attrs.ownership(), pin }
    }

    /// Owner and mode as the driver gave them, whatever a layer has since made of `attrs`. For
    /// drivers and layers only: these are the server's ids.
    #[inline]
    pub fn stored(&self) -> Ownership {
        self.stored
    }

    /// What the driver passed to [`Node::new`]. Fails for another driver's node.
    pub fn pin<T: Any>(&self) -> Result<&T> {
        self.pin.downcast_ref().ok_or(Error::CrossDevice)
    }

    /// Like [`Node::pin`], for a driver that keeps the file beyond the request.
    pub fn shared_pin<T: Any + Send + Sync>(&self) -> Result<Arc<T>> {
        Arc::clone(&self.pin).downcast().map_err(|_| Error::CrossDevice)
    }
}
