//! Where plaintext lies in a stored file, and how sizes translate.
//!
//! An empty file is empty. Any other has a header and sealed blocks, all full but the last. A full
//! block of zeros is a hole.

use vfs::extent::MAX_OFFSET;
use vfs::{Attrs, Before, Delta, Kind, Node};

use super::keys::{NONCE_LEN, Nonce, OVERHEAD};

const VERSION: [u8; 2] = [0, 2];

pub(super) const HEADER_LEN: usize = VERSION.len() + NONCE_LEN;
pub(super) const BLOCK_LEN: usize = 4096;
pub(super) const SEALED_LEN: usize = BLOCK_LEN + OVERHEAD;
pub(super) const BLOCK: u64 = BLOCK_LEN as u64;
const HEADER: u64 = HEADER_LEN as u64;
const SEALED: u64 = SEALED_LEN as u64;

pub(super) const MAX_SIZE: u64 = (MAX_OFFSET - HEADER) / SEALED * BLOCK;

pub(super) static ZEROS: [u8; SEALED_LEN] = [0; SEALED_LEN];

pub(super) fn header(id: &Nonce) -> Vec<u8> {
    [&VERSION[..], id].concat()
}

pub(super) fn id_in(header: &[u8]) -> Option<Nonce> {
    header.strip_prefix(&VERSION)?.first_chunk().copied().filter(|id| *id != Nonce::default())
}

/// Where a block is stored.
pub(super) fn start_of(block: u64) -> u64 {
    HEADER + block * SEALED
}

/// The block that is stored at an offset.
pub(super) fn block_at(stored: u64) -> u64 {
    stored.saturating_sub(HEADER) / SEALED
}

/// How far into its block a byte of plaintext lies.
pub(super) fn within_block(offset: u64) -> usize {
    (offset % BLOCK) as usize
}

pub(super) fn stored_size(size: u64) -> u64 {
    match size % BLOCK {
        _ if size == 0 => 0,
        0 => start_of(size / BLOCK),
        rest => start_of(size / BLOCK) + rest + OVERHEAD as u64,
    }
}

/// A stump of a header or a block counts as a byte, so that reading it reports the damage.
pub(super) fn plain_size(stored: u64) -> u64 {
    let Some(blocks) = stored.checked_sub(HEADER) else { return stored.min(1) };
    let rest = blocks % SEALED;
    blocks / SEALED * BLOCK + rest.saturating_sub(OVERHEAD as u64).max(rest.min(1))
}

/// A target is sealed, and spelt in Base64.
pub(super) fn plain_target_len(stored: u64) -> u64 {
    (stored.saturating_mul(3) / 4).saturating_sub(OVERHEAD as u64)
}

fn shown_size(kind: Kind, stored: u64) -> u64 {
    match kind {
        Kind::File => plain_size(stored.min(MAX_OFFSET)).min(MAX_SIZE),
        Kind::Symlink => plain_target_len(stored),
        _ => stored,
    }
}

pub(super) fn shown_attrs(attrs: Attrs) -> Attrs {
    Attrs { size: shown_size(attrs.kind, attrs.size), ..attrs }
}

pub(super) fn shown_node(mut node: Node) -> Node {
    node.attrs = shown_attrs(node.attrs);
    node
}

pub(super) fn shown_delta(Delta { before, after }: Delta) -> Delta {
    let before = Before { size: shown_size(after.kind, before.size), ..before };
    Delta { before, after: shown_attrs(after) }
}

/// A file as the storage below gave it, whose reads go by its size.
pub(super) fn stored_node(file: &Node) -> Node {
    let mut file = file.clone();
    if file.attrs.kind == Kind::File {
        file.attrs.size = stored_size(file.attrs.size.min(MAX_SIZE));
    }
    file
}
