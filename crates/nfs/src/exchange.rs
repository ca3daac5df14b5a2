//! One call of NFSv2 or NFSv3: its files, and their attributes as its client is to see them.

use exports::Admitted;
use rpc::Call;
use vfs::{Attrs, NodeId};

use crate::failure::Outcome;
use crate::request::{File, Request};
use crate::stateless::Nfs;
use crate::turns::{Visit, skewed};

/// The most that one READ or WRITE carries, or one page of a listing.
pub(crate) const MAX_TRANSFER: u32 = 1 << 20;
/// The same over UDP: the largest power of two that fits a datagram.
const MAX_UDP_TRANSFER: u32 = 32 << 10;

pub(crate) struct Exchange<'a> {
    pub server: &'a Nfs,
    pub request: Request<'a>,
    pub version: u32,
    pub max_transfer: u32,
    /// What the call is to the directories that it names by handle.
    pub visit: Visit,
    /// The files that the call names by handle, for a failed reply to report on.
    pub opened: [Option<(Admitted<'a>, NodeId, Attrs)>; 2],
}

impl<'a> Exchange<'a> {
    pub(crate) fn new(server: &'a Nfs, call: &Call, request: Request<'a>, visit: Visit) -> Self {
        let max_transfer = if call.connection.is_some() { MAX_TRANSFER } else { MAX_UDP_TRANSFER };
        Self { server, request, version: call.version, max_transfer, visit, opened: [None; 2] }
    }

    /// Handles must be opened in the order of the arguments.
    pub(crate) fn open(&mut self, handle: &[u8]) -> Outcome<File<'a>> {
        self.open_for(self.request, handle)
    }

    /// For the calls by which no client checks its caches. See [`vfs::Cx::in_passing`].
    pub(crate) fn open_in_passing(&mut self, handle: &[u8]) -> Outcome<File<'a>> {
        self.open_for(Request { in_passing: true, ..self.request }, handle)
    }

    fn open_for(&mut self, request: Request<'a>, handle: &[u8]) -> Outcome<File<'a>> {
        let file = request.open(handle).inspect_err(|_| self.opened = [None; 2])?;
        if !file.export.may_describe(&file.node) {
            file.export.require_taken(&self.request.visitor)?;
        }
        self.server.vouchers.note(&self.request, &file.export);
        if let Some(free) = self.opened.iter_mut().find(|slot| slot.is_none()) {
            *free = Some((file.export, file.node.id, file.node.attrs));
        }
        Ok(file)
    }

    /// Attributes of a file that the call names.
    pub(crate) fn shown(&self, file: &File, attrs: &Attrs) -> Attrs {
        self.present(&file.export, &file.node.id, attrs, self.visit).0
    }

    /// The same for a file that the call only comes across.
    pub(crate) fn mentioned(&self, export: &Admitted, id: &NodeId, attrs: &Attrs) -> Attrs {
        self.present(export, id, attrs, Visit::Mention).0
    }

    /// Counts a use of a directory whose attributes the reply has no room for.
    pub(crate) fn note_visit(&self, dir: &File) {
        self.shown(dir, &dir.node.attrs);
    }

    /// Also returns the nanoseconds that were added to the ctime.
    pub(crate) fn present(
        &self,
        export: &Admitted,
        id: &NodeId,
        attrs: &Attrs,
        visit: Visit,
    ) -> (Attrs, u32) {
        let mut skew = self.server.turns.skew(&self.request, export, id, attrs, visit);
        if self.version == 2 {
            skew = skew % 1_000_000 * 1000; // A step must show in microseconds.
        }
        // Exports of one disk may show it differently, so a client must not share their caches.
        let fs_id = attrs.fs_id ^ export.export_id();
        (Attrs { fs_id, ctime: skewed(attrs.ctime, skew), ..*attrs }, skew)
    }
}
