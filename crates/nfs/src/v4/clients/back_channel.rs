//! Calling a client over a connection that it made (RFC 8881, 2.10.3.1).

use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use net::Connection;
use parking_lot::Mutex;
use rpc::client::Procedure;
use rpc::gss::RPCSEC_GSS;
use rpc::xdr::{Decoder, Encoder, Garbage};
use rpc::{AUTH_NONE, AUTH_SYS, Auth, AuthSys};
use vfs::Recent;

use super::MAX_OPAQUE_LEN;
use super::registry::random;
use super::session::{Channel, Session};
use crate::v4::status::Status;

pub(super) const PATIENCE: Duration = Duration::from_secs(5);
/// As in the XDR of RFC 7863. RFC 5661 says 4, which clients do not go by.
pub(super) const CALLBACK_VERSION: u32 = 1;
pub(super) const CB_COMPOUND: u32 = 1;
const CB_SEQUENCE: u32 = 11;
const MAX_SECURITY_CHOICES: u32 = 16;
/// A reply to an older call than these closes its connection.
const CALLS_KEPT: usize = 4096;

/// Which program to call, and as whom.
#[derive(Clone, Copy)]
pub(super) struct Target {
    program: u32,
    auth: Auth<'static>,
}

impl Target {
    /// A program and `callback_sec_parms4<>`. `None` if no choice among those is of use.
    pub(super) fn decode(args: &mut Decoder) -> Result<Option<Self>, Garbage> {
        let (program, count) = (args.u32()?, args.u32()?);
        if count > MAX_SECURITY_CHOICES {
            return Err(Garbage);
        }
        let mut chosen = None;
        for _ in 0..count {
            let auth = match args.u32()? {
                AUTH_NONE => Some(Auth::None),
                AUTH_SYS => Some(Auth::Sys(AuthSys::decode(args)?)),
                RPCSEC_GSS => {
                    let _gss =
                        (args.u32()?, args.opaque(MAX_OPAQUE_LEN)?, args.opaque(MAX_OPAQUE_LEN)?);
                    None
                }
                _ => return Err(Garbage),
            };
            chosen = chosen.or(auth);
        }
        Ok(chosen.map(|auth| Self { program, auth }))
    }
}

/// It has one slot, so callbacks take turns.
#[derive(Default)]
pub(super) struct BackChannel {
    minor: u32,
    target: Option<Target>,
    /// Whether the client takes a CB_SEQUENCE with another operation.
    has_room: bool,
    connection: Option<Connection>,
    /// Of the last call that the client took.
    sequence: u32,
    is_silent: bool,
}

impl BackChannel {
    pub(super) fn new(minor: u32, target: Option<Target>, limits: &Channel) -> Self {
        Self { minor, target, has_room: limits.max_operations >= 2, ..Self::default() }
    }

    pub(super) fn bind(&mut self, connection: &Connection) {
        (self.connection, self.is_silent) = (Some(connection.clone()), false);
    }

    pub(super) fn retarget(&mut self, target: Target) {
        self.target = Some(target);
    }

    pub(super) fn was_bound(&self) -> bool {
        self.has_room && self.target.is_some() && self.connection.is_some()
    }

    pub(super) fn is_connected(&self) -> bool {
        self.was_bound() && self.connection.as_ref().is_some_and(Connection::is_open)
    }

    pub(super) fn is_up(&self) -> bool {
        self.is_connected() && !self.is_silent
    }
}

/// Sends one operation, and returns the status of the client's reply.
pub(super) fn call(session: &Session, replies: &Replies, operation: &[u8]) -> Option<u32> {
    let back = session.back.lock();
    let (connection, target) = (back.connection.clone()?, back.target?);
    let (minor, sequence) = (back.minor, back.sequence.wrapping_add(1));
    drop(back);
    let results = replies.call(&connection, target, |out| {
        for word in [0, minor, 0, 2, CB_SEQUENCE] {
            out.u32(word); // No tag, no callback ident, and two operations.
        }
        out.fixed(&session.id);
        for word in [sequence, 0, 0, 0, 0] {
            out.u32(word); // Slot 0 of 1, no caching, and no referring calls.
        }
        out.fixed(operation);
    });
    let statuses = results.and_then(|results| statuses(&mut Decoder::new(&results)).ok());
    let mut back = session.back.lock();
    back.is_silent = statuses.is_none();
    let (overall, of_sequence) = statuses?;
    // After a lost reply, the client has used this number already.
    let used = [Status::Ok, Status::RetryUncachedRep, Status::SeqFalseRetry];
    if used.iter().any(|status| *status as u32 == of_sequence) {
        back.sequence = sequence;
    }
    Some(overall)
}

/// The status of a CB_COMPOUND, and that of its first operation.
fn statuses(results: &mut Decoder) -> Result<(u32, u32), Garbage> {
    let (overall, _tag) = (results.u32()?, results.opaque(MAX_OPAQUE_LEN)?);
    let (_count, _opcode) = (results.u32()?, results.u32()?);
    Ok((overall, results.u32()?))
}

/// Calls that await their replies, by transaction id.
pub(super) struct Replies(Mutex<Recent<u32, Awaited>>);

struct Awaited {
    connection: Connection,
    caller: SyncSender<Option<Vec<u8>>>,
}

impl Default for Replies {
    fn default() -> Self {
        Self(Mutex::new(Recent::new(CALLS_KEPT)))
    }
}

impl Replies {
    fn call(
        &self,
        connection: &Connection,
        target: Target,
        args: impl FnOnce(&mut Encoder),
    ) -> Option<Vec<u8>> {
        let (xid, mut record) = (u32::try_from(random() >> 32).ok()?, Vec::new());
        let out = &mut Encoder::new(&mut record);
        let procedure =
            Procedure { program: target.program, version: CALLBACK_VERSION, number: CB_COMPOUND };
        procedure.encode_call(xid, &target.auth, out);
        args(out);
        let (caller, reply) = sync_channel(1);
        self.0.lock().insert(xid, Awaited { connection: connection.clone(), caller });
        connection.send(&record).ok()?;
        reply.recv_timeout(PATIENCE).ok()?
    }

    /// Returns whether the reply is to a call made on that connection, however late it is.
    pub(super) fn deliver(&self, from: &Connection, xid: u32, results: Option<&[u8]>) -> bool {
        let mut awaited = self.0.lock();
        let is_ours = awaited.peek(&xid).is_some_and(|call| call.connection == *from);
        if is_ours && let Some(call) = awaited.remove(&xid) {
            call.caller.try_send(results.map(<[u8]>::to_vec)).ok();
        }
        is_ours
    }
}
