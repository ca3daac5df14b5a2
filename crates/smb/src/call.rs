//! What a handler is given.
//!
//! A handler is `fn(&Call, &mut Writer) -> Result<()>`. It reads [`Request::body`] and writes its
//! reply from the structure size on. If it fails, an error reply replaces what it wrote.
//!
//! A handler never waits for another client. It gives [`Request::waker`] to whatever it waits for
//! and fails with `PENDING`. Once woken it is run again from the start, on the same message and
//! with admission checked anew, and the rest of its compound follows.

use std::any::Any;
use std::cell::{Cell, OnceCell};
use std::ops::Deref;
use std::sync::Arc;

use exports::{Shared, Table};
use net::Splice;
use vfs::{Cx, Fs};

use crate::link::Link;
use crate::server::Server;
use crate::session::Session;
use crate::status::{Result, Status};
use crate::tree::Tree;
use crate::waiting::Waker;
use crate::wire::{Dialect, FileId, Header, Reader};

/// The payload that one credit pays for.
pub(crate) const CREDIT_BYTES: u32 = 64 << 10;

/// A request on a tree of any kind, whose signature, session and tree have been checked.
pub(crate) struct Request<'a> {
    pub server: &'a Arc<Server>,
    pub table: &'a Arc<Table>,
    pub link: &'a Arc<Link>,
    pub session: &'a Arc<Session>,
    pub tree: &'a Arc<Tree>,
    pub will_block: &'a dyn Fn(),
    pub dialect: Dialect,
    pub header: Header,
    /// From the header on.
    pub message: &'a [u8],
    /// Only if the reply is neither signed nor sealed, and the request is not in a compound.
    pub splice: Option<&'a Splice<'a>>,
    pub notes: &'a Notes,
}

/// A request on a share of files.
pub(crate) struct Call<'a> {
    pub request: &'a Request<'a>,
    pub export: &'a Shared,
    pub fs: &'a dyn Fs,
    pub cx: Cx<'a>,
}

/// What passes between a handler and its compound, beside the reply.
#[derive(Default)]
pub(crate) struct Notes {
    /// The file of the request before, if this one is related to it.
    pub inherited: Option<FileId>,
    pub is_resumed: bool,
    pub file: Cell<Option<FileId>>,
    pub status: Cell<Option<Status>>,
    pub error_data: Cell<Vec<u8>>,
    pub waker: OnceCell<Waker>,
    pub kept: Cell<Option<Box<dyn Any + Send>>>,
}

impl Notes {
    /// Lets go of whatever the request waited with.
    pub(crate) fn end(&self) {
        self.waker.get().inspect(|waker| waker.end());
        self.kept.take();
    }
}

/// The fields of a message after its structure size, which must be `size`.
pub(crate) fn body(message: &[u8], size: u16) -> Result<Reader<'_>> {
    let mut body = Reader::new(message);
    body.skip(Header::LEN)?;
    // An odd size counts one byte of a buffer, which may be absent.
    let is_whole = body.rest().len() >= usize::from(size & !1);
    if is_whole && body.u16()? == size { Ok(body) } else { Err(Status::INVALID_PARAMETER) }
}

impl<'a> Request<'a> {
    /// The fields after the structure size, which must be `size`.
    pub(crate) fn body(&self, size: u16) -> Result<Reader<'a>> {
        body(self.message, size)
    }

    /// Reads a file id. In a related compound, that of the request before takes its place.
    pub(crate) fn file_id(&self, body: &mut Reader) -> Result<FileId> {
        let id = self.notes.inherited.unwrap_or(body.file_id()?);
        self.pass_on(id);
        Ok(id)
    }

    /// Names the file that related requests after this one act on.
    pub(crate) fn pass_on(&self, id: FileId) {
        self.notes.file.set(Some(id));
    }

    /// Refuses to move more bytes, in either direction, than were negotiated and paid for with
    /// credits (MS-SMB2 3.3.5.2.5).
    pub(crate) fn check_payload(&self, len: u32) -> Result<()> {
        let paid = u32::from(self.header.credit_charge.max(1)) * CREDIT_BYTES;
        let is_covered = len <= paid.min(self.dialect.max_payload());
        if is_covered { Ok(()) } else { Err(Status::INVALID_PARAMETER) }
    }

    /// Sends the reply that the handler writes with a status other than success.
    pub(crate) fn reply_with(&self, status: Status) {
        self.notes.status.set(Some(status));
    }

    /// Adds data to the error reply, should the handler fail (MS-SMB2 2.2.2.2).
    pub(crate) fn explain(&self, error_data: Vec<u8>) {
        self.notes.error_data.set(error_data);
    }

    /// The same on every run of this request. It may be used even before the handler returns.
    pub(crate) fn waker(&self) -> Waker {
        self.notes.waker.get_or_init(|| Waker::new(self.server)).clone()
    }

    /// Whether the request has waited, and is being run again.
    pub(crate) fn is_resumed(&self) -> bool {
        self.notes.is_resumed
    }

    /// Holds a value while the request waits. It is dropped when the request ends in any way.
    pub(crate) fn keep(&self, value: impl Any + Send) {
        self.notes.kept.set(Some(Box::new(value)));
    }

    /// Takes what an earlier run has kept.
    pub(crate) fn take_kept<T: Any>(&self) -> Option<T> {
        self.notes.kept.take()?.downcast().ok().map(|kept| *kept)
    }
}

impl<'a> Deref for Call<'a> {
    type Target = Request<'a>;

    fn deref(&self) -> &Request<'a> {
        self.request
    }
}
