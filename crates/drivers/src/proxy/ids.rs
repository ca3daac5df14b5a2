//! Node ids from the upstream's handles, and back.
//!
//! A handle that fits is carried in the id, with a checksum. Another is kept in [`Handles`], and
//! its id is a digest. Both depend on the source, so if an export is pointed elsewhere, its old
//! ids are stale and lead to none of the other files.

use std::net::SocketAddr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use blake3::Hasher;
use vfs::{Cx, Error, FileKey, NodeId, Result};

use super::ProxySettings;
use super::handles::{Digest, Handles};
use super::wire::Handle;

const CHECK_LEN: usize = 4;

pub(super) struct Ids {
    source: [u8; 32],
    /// Leaves the path out, so that sources which overlap agree on locks.
    server: [u8; 32],
    handles: Arc<Handles>,
    are_short: bool,
}

impl Ids {
    pub(super) fn new(settings: &ProxySettings, server: SocketAddr, root: &Handle) -> Self {
        let mut source = Hasher::new_derive_key("tabard nfs source 1");
        for part in [settings.host.as_bytes(), settings.path.as_os_str().as_bytes()] {
            source.update(part).update(&[0]);
        }
        Self {
            source: source.update(root.as_bytes()).finalize().into(),
            server: blake3::derive_key("tabard nfs server", server.to_string().as_bytes()),
            handles: Arc::clone(&settings.handles),
            are_short: settings.short_ids,
        }
    }

    pub(super) fn key(&self, handle: &Handle) -> FileKey {
        let hash = blake3::keyed_hash(&self.server, handle.as_bytes());
        let (words, _) = hash.as_bytes().as_chunks();
        FileKey([words[0], words[1], words[2]].map(u64::from_be_bytes))
    }

    /// It may be given to a client only once the handle has been passed to [`Self::keep`].
    pub(super) fn id(&self, handle: &Handle) -> NodeId {
        let digest = self.digest(handle);
        let carried = || NodeId::new(&[handle.as_bytes(), &digest[..CHECK_LEN]].concat());
        self.is_carried(handle).then(carried).flatten().unwrap_or_else(|| {
            let (halves, _) = digest.as_chunks();
            NodeId::from_pair(u64::from_be_bytes(halves[0]), u64::from_be_bytes(halves[1]))
        })
    }

    pub(super) fn keep<'a>(
        &self,
        cx: &Cx,
        all: impl IntoIterator<Item = &'a Handle>,
    ) -> Result<()> {
        let long = all.into_iter().filter(|handle| !self.is_carried(handle));
        self.handles.keep(cx, long.map(|handle| (self.digest(handle), *handle)).collect())
    }

    pub(super) fn handle(&self, cx: &Cx, id: &NodeId) -> Result<Handle> {
        let (handle, check) = match (Digest::try_from(id.as_bytes()), id.as_bytes()) {
            (Ok(digest), whole) => (self.handles.get(cx, &digest)?, whole),
            (Err(_), bytes) => {
                let (handle, check) = bytes.split_last_chunk::<CHECK_LEN>().ok_or(Error::Stale)?;
                (Handle::new(handle), &check[..])
            }
        };
        handle.filter(|handle| self.digest(handle).starts_with(check)).ok_or(Error::Stale)
    }

    /// An id's length tells its kind.
    fn is_carried(&self, handle: &Handle) -> bool {
        let len = handle.as_bytes().len() + CHECK_LEN;
        !self.are_short && len <= NodeId::MAX_LEN && len != size_of::<Digest>()
    }

    fn digest(&self, handle: &Handle) -> Digest {
        blake3::keyed_hash(&self.source, handle.as_bytes()).as_bytes().as_chunks().0[0]
    }
}
