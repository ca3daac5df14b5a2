//! File handles that cannot be forged, or carried to another export.
//!
//! | Bytes | Version 1 |
//! |---|---|
//! | 1 | the version |
//! | 5 | the export's tag |
//! | up to 48 | the node's id |
//! | 10 | a MAC of the above, under the export's key |

use std::cell::RefCell;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use vfs::NodeId;

use super::{Refusal, Table, Visitor};

const VERSION: u8 = 1;
const TAG_LEN: usize = 5;
const MAC_LEN: usize = 10;

pub(super) type Tag = [u8; TAG_LEN];
type Mac = [u8; MAC_LEN];

const MACS_KEPT: u64 = 2048;

/// A signer's serial number, and the two halves of an id.
type Signed = (u64, (u64, u64));

thread_local! {
    /// By file number. Computing MACs would be a third of the work of a cached listing.
    static MACS: RefCell<Vec<(Signed, Mac)>> = RefCell::new((0..MACS_KEPT).map(|_| Default::default()).collect());
}

/// The server's secret. Every handle dies with it.
#[derive(Clone)]
pub struct HandleKey(pub [u8; 32]);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Handle {
    len: usize,
    bytes: [u8; Self::MAX_LEN],
}

impl Handle {
    pub const MAX_LEN: usize = 1 + TAG_LEN + NodeId::MAX_LEN + MAC_LEN;

    /// Keeps what a client sent, whether or not it is genuine.
    pub fn as_sent(bytes: &[u8]) -> Option<Self> {
        let mut handle = Self { len: bytes.len(), bytes: [0; _] };
        handle.bytes.get_mut(..bytes.len())?.copy_from_slice(bytes);
        Some(handle)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    fn push(&mut self, bytes: &[u8]) {
        self.bytes[self.len..][..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
    }
}

/// Makes and checks the handles of one export. It depends on nothing but the secret and the
/// export's path, so handles outlive any edit of the exports that keeps the path.
pub(super) struct Signer {
    pub tag: Tag,
    key: [u8; 32],
    /// Never zero, and never reused.
    serial: u64,
}

impl Signer {
    pub(super) fn new(secret: &HandleKey, export: &Path) -> Self {
        let mut derived = blake3::Hasher::new_keyed(&secret.0)
            .update(b"handles\0")
            .update(export.as_os_str().as_bytes())
            .finalize_xof();
        static SERIALS: AtomicU64 = AtomicU64::new(1);
        let serial = SERIALS.fetch_add(1, Ordering::Relaxed);
        let mut signer = Self { tag: [0; _], key: [0; _], serial };
        derived.fill(&mut signer.key);
        derived.fill(&mut signer.tag);
        signer
    }

    #[inline]
    pub(super) fn sign(&self, id: &NodeId) -> Handle {
        let mut handle = Handle { len: 0, bytes: [0; _] };
        handle.push(&[VERSION]);
        handle.push(&self.tag);
        handle.push(id.as_bytes());
        let compute = || {
            let hash = blake3::keyed_hash(&self.key, handle.as_bytes());
            std::array::from_fn(|index| hash.as_bytes()[index])
        };
        let mac: Mac = match id.to_pair() {
            Some(pair) => remembered((self.serial, pair), compute),
            None => compute(),
        };
        handle.push(&mac);
        handle
    }

    pub(super) fn verify(&self, handle: &Unverified) -> Option<NodeId> {
        let expected = blake3::keyed_hash(&self.key, handle.signed);
        // The comparison of whole hashes takes constant time, so the rest is borrowed from ours.
        let mut given = *expected.as_bytes();
        given[..MAC_LEN].copy_from_slice(handle.mac);
        (expected == given).then_some(handle.id)
    }
}

fn remembered(signed @ (_, (number, _)): Signed, compute: impl FnOnce() -> Mac) -> Mac {
    MACS.with_borrow_mut(|macs| {
        let slot = &mut macs[usize::try_from(number % MACS_KEPT).unwrap_or_default()];
        if slot.0 != signed {
            *slot = (signed, compute());
        }
        slot.1
    })
}

pub(super) struct Unverified<'a> {
    pub tag: Tag,
    id: NodeId,
    signed: &'a [u8],
    mac: &'a [u8; MAC_LEN],
}

impl<'a> Unverified<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Result<Self, Refusal> {
        let parse = || {
            let (signed, mac) = bytes.split_last_chunk()?;
            let (tag, id) = signed.strip_prefix(&[VERSION])?.split_first_chunk()?;
            Some(Self { tag: *tag, id: NodeId::new(id)?, signed, mac })
        };
        parse().ok_or(Refusal::MalformedHandle)
    }
}

impl Table {
    /// Tells the administrator why a handle from a later release fails.
    pub(super) fn note_if_newer(&self, handle: &[u8], visitor: &Visitor) {
        if let Some(format) = handle.first().filter(|format| **format > VERSION) {
            let detail = format_args!(
                "its file handle has format {format}, and this version reads only {VERSION}; \
                 mount again"
            );
            self.refusals.note(visitor.peer.ip(), Refusal::MalformedHandle, None, detail);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn signer(secret: u8, path: &str) -> Signer {
        Signer::new(&HandleKey([secret; 32]), Path::new(path))
    }

    fn opens(signer: &Signer, bytes: &[u8]) -> Option<NodeId> {
        signer.verify(&Unverified::parse(bytes).ok()?)
    }

    /// Clients keep handles across upgrades.
    #[test]
    fn the_format_stays_as_it_is() {
        let handle = signer(7, "/home").sign(&NodeId::from_pair(2, 3));
        let hex: String = handle.as_bytes().iter().map(|byte| format!("{byte:02x}")).collect();
        assert_eq!(hex, "016a0bdf1937000000000000000200000000000000038c84a4c9b3aabc90776e");
    }

    #[test]
    fn a_remembered_mac_serves_only_its_own_export_and_file() {
        let ids = [(0, 0), (0, 1), (MACS_KEPT, 0)].map(|(a, b)| NodeId::from_pair(a, b));
        let signers = [signer(7, "/home"), signer(8, "/home")];
        for id in ids.iter().chain(&ids) {
            for signer in signers.iter().flat_map(|signer| [signer; 2]) {
                assert_eq!(opens(signer, signer.sign(id).as_bytes()), Some(*id));
            }
        }
    }

    #[test]
    fn only_the_very_handle_opens() {
        let (home, id) = (signer(7, "/home"), NodeId::new(&[9; NodeId::MAX_LEN]).unwrap());
        let handle = home.sign(&id).as_bytes().to_vec();
        assert_eq!((handle.len(), opens(&home, &handle)), (64, Some(id)));
        assert_eq!(opens(&signer(8, "/home"), &handle), None);
        assert_eq!(opens(&signer(7, "/home2"), &handle), None);
        for bit in 0..handle.len() * 8 {
            let mut altered = handle.clone();
            altered[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(opens(&home, &altered), None);
            assert_eq!(opens(&home, &handle[..bit / 8]), None);
        }
    }
}
