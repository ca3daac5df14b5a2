//! What differs between the versions of NFS.

use std::net::SocketAddr;

use rpc::xdr::Decoder;

use crate::call::{Action, Answer, Call, File};
use crate::error::{Error, Outcome, ensure};
use crate::options::Options;
use crate::pattern::MAX_TRANSFER;
use crate::transport::Link;

pub(crate) const NFS: u32 = 100_003;
/// The `stable_how` of every WRITE.
pub(crate) const UNSTABLE: u32 = 0;
/// The `createmode` that fails if the name is taken.
pub(crate) const GUARDED: u32 = 1;

/// One connection's way of putting calls into words, with the state that this takes.
pub(crate) trait Protocol: Send {
    /// Does what must precede any call but NULL.
    fn sign_in(&mut self, link: &mut Link, depth: u16) -> Result<(), Error>;

    /// Undoes as much of [`Self::sign_in`] as has been done.
    fn sign_out(&mut self, link: &mut Link) -> Result<(), Error>;

    fn mount(
        &mut self,
        link: &mut Link,
        server: SocketAddr,
        options: &Options,
    ) -> Result<Export, Error>;

    /// A span must be within the export's sizes.
    fn send(&mut self, link: &mut Link, slot: usize, call: &Call, sizes: Sizes) -> Outcome;

    fn decode<'a>(
        &mut self,
        slot: usize,
        action: &Action,
        results: &mut Decoder<'a>,
    ) -> Outcome<Answer<'a>>;

    /// What the specification calls it.
    fn name(&self, action: &Action) -> &'static str;
}

pub(crate) struct Export {
    pub root: File,
    pub sizes: Sizes,
}

/// The most bytes to move in one call.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sizes {
    pub read: u32,
    pub write: u32,
    pub list: u32,
}

impl Sizes {
    /// From what the server allows.
    pub(crate) fn new(read: u32, write: u32, list: u32) -> Outcome<Self> {
        /// Some servers prefer a page that is too small for a few entries with attributes.
        const MIN_LIST: u32 = 4096;
        ensure!(read > 0 && write > 0, "the server allows no data in a READ or WRITE");
        Ok(Self {
            read: read.min(MAX_TRANSFER),
            write: write.min(MAX_TRANSFER),
            list: list.clamp(MIN_LIST, MAX_TRANSFER),
        })
    }
}
