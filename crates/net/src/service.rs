//! What a protocol implements to be served.

use std::time::Instant;

use crate::{Connection, Record, Splice};

/// The bytes in front of each fragment.
pub(crate) const HEADER: usize = 4;

/// What a header says of the bytes that follow it.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Fragment {
    pub len: usize,
    /// This fragment ends its record.
    pub last: bool,
}

/// Where a record came from.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub connection: &'a Connection,
    /// To be called before a wait for a disk or a network, so that other calls go on meanwhile.
    /// Calling it again costs nothing.
    pub will_block: &'a dyn Fn(),
    /// A moment just past, by which the record had arrived. The calls of a turn share one.
    pub arrived: Instant,
    pub splice: Option<&'a Splice<'a>>,
}

/// What follows a call.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Outcome {
    /// Send what was appended to the reply buffer, as one record.
    Reply,
    /// Send the reply in the clear, and then expect a TLS handshake. If the client has sent more,
    /// or has other calls running, the connection is closed instead (RFC 9289 section 5.1.1).
    StartTls,
    /// Send nothing now.
    Silent,
    /// Close the connection.
    Close,
}

/// A protocol of records, each made of fragments with a four-byte header.
pub trait Service: Send + Sync {
    /// Reads a header. `None` closes the connection.
    fn fragment(&self, header: [u8; 4]) -> Option<Fragment>;

    /// The header of a record that is sent as one fragment of `len` bytes.
    fn header(&self, len: u32) -> [u8; 4];

    /// Runs a call and appends its reply to `reply`, which already holds room for the header.
    /// Calls of one connection may run at the same time, and be answered in any order.
    fn call(&self, request: &Request, record: &mut Record, reply: &mut Vec<u8>) -> Outcome;

    /// Comes before any call. Locks are held, so it may neither wait nor use any connection.
    fn opened(&self, _: &Connection) {}

    /// Calls may still be running. Locks are held, as for [`Self::opened`].
    fn closed(&self, _: &Connection) {}
}
