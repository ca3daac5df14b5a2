//! NFS versions 4.0, 4.1 and 4.2.

pub mod attrs;
mod callbacks;
mod files;
mod locks;
pub mod numbers;
mod opens;

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering};

pub use callbacks::{Callback, Callbacks};
pub use files::{ChangeInfo, Listed};
pub use locks::{Denied, Lock, Locker};
pub use numbers::{Status, op};
pub use opens::{Delegation, Granted, Open, Opened, Owner, StateId, share};

use super::rpc::{Client, Program};
use super::xdr::{Encode, Raw, Reader, encode};

pub const PROGRAM: Program = Program { number: 100_003, version: 4 };
pub const COMPOUND: u32 = 1;

/// The special stateid for I/O without an open.
pub const ANONYMOUS: Raw<[u8; 16]> = Raw([0; 16]);

pub type Result<T> = std::result::Result<T, Status>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Handle(pub Vec<u8>);

/// The operations of a COMPOUND.
#[derive(Clone, Default)]
pub struct Ops {
    count: u32,
    pub bytes: Vec<u8>,
}

impl Ops {
    /// Starts with PUTFH.
    pub fn on(handle: &Handle) -> Self {
        Self::default().put(handle)
    }

    pub fn put(self, handle: &Handle) -> Self {
        self.then(op::PUTFH, &[&handle.0.as_slice()])
    }

    /// Saves the current handle, and puts another.
    pub fn and(self, handle: &Handle) -> Self {
        self.then(op::SAVEFH, &[]).put(handle)
    }

    pub fn then(mut self, opcode: u32, args: &[&dyn Encode]) -> Self {
        self.count += 1;
        self.bytes.extend(encode(&[&opcode, &Raw(encode(args))]));
        self
    }
}

/// The results of a COMPOUND, to be read in order.
pub struct Results {
    /// That of the last operation that ran.
    pub status: Status,
    left: u32,
    reader: Reader,
}

impl Results {
    /// The result of the next operation, which must be `opcode`.
    pub fn take(&mut self, opcode: u32) -> Result<&mut Reader> {
        let (found, outcome) = self.header()?;
        assert_eq!(found, opcode, "the result of another operation");
        outcome.map(|()| &mut self.reader)
    }

    /// Reads the last result. Those before it must have no body, and so must a failure.
    pub fn last<T>(mut self, body: impl FnOnce(&mut Reader) -> T) -> Result<T> {
        loop {
            match self.header()? {
                (op::SETATTR, Err(status)) => {
                    self.reader.finish(attrs::bitmap);
                    return Err(status);
                }
                (_, Err(status)) => return self.reader.finish(|_| Err(status)),
                (_, Ok(())) if self.left == 0 => return Ok(self.reader.finish(body)),
                (_, Ok(())) => {}
            }
        }
    }

    fn header(&mut self) -> Result<(u32, Result<()>)> {
        self.left = self.left.checked_sub(1).ok_or(self.status)?;
        let (opcode, status) = (self.reader.u32(), Status(self.reader.u32()));
        assert_eq!(status, if self.left == 0 { self.status } else { Status::OK });
        Ok((opcode, if status == Status::OK { Ok(()) } else { Err(status) }))
    }
}

pub struct Nfs4 {
    pub rpc: Client,
    pub minor: u32,
    /// In version 4.0, zero until [`Self::set_client_id`].
    pub client_id: u64,
    /// Calls use its first slot.
    pub session: Option<[u8; 16]>,
    sequence: Cell<u32>,
}

impl Nfs4 {
    /// A client that the server has not met, with nothing to reclaim.
    pub fn new(rpc: Client, minor: u32) -> Self {
        static CLIENTS: AtomicU32 = AtomicU32::new(0);
        let mut nfs = Self::without_session(rpc, minor);
        if minor > 0 {
            let name = format!("client {}", CLIENTS.fetch_add(1, Ordering::Relaxed));
            nfs.start_session(&name, 1).expect("a session");
            nfs.reclaim_complete().expect("RECLAIM_COMPLETE");
        }
        nfs
    }

    pub fn without_session(rpc: Client, minor: u32) -> Self {
        Self { rpc, minor, client_id: 0, session: None, sequence: Cell::new(0) }
    }

    /// EXCHANGE_ID and CREATE_SESSION, with no back channel. `boot` tells a client's lives apart.
    pub fn start_session(&mut self, name: &str, boot: u64) -> Result<()> {
        self.session = None;
        let no_flags_protection_or_implementation = Raw([0; 12]);
        let args: [&dyn Encode; 3] =
            [&boot, &name.as_bytes(), &no_flags_protection_or_implementation];
        let mut results = self.send(&Ops::default().then(op::EXCHANGE_ID, &args));
        let reply = results.take(op::EXCHANGE_ID)?;
        self.create_session(reply.u64(), reply.u32())
    }

    pub fn create_session(&mut self, client_id: u64, sequence: u32) -> Result<()> {
        let size: u32 = (1 << 20) + 4096;
        let channel = Raw(encode(&[&0u32, &size, &size, &4096u32, &64u32, &8u32, &0u32]));
        let (flags, program, only_auth_none) =
            (0u32, callbacks::CALLBACK_PROGRAM, [0u32].as_slice());
        let args: [&dyn Encode; 7] =
            [&client_id, &sequence, &flags, &channel, &channel, &program, &only_auth_none];
        let mut results = self.send(&Ops::default().then(op::CREATE_SESSION, &args));
        self.session = Some(sixteen_bytes(results.take(op::CREATE_SESSION)?));
        (self.client_id, self.sequence) = (client_id, Cell::new(0));
        Ok(())
    }

    pub fn reclaim_complete(&self) -> Result<()> {
        self.run(&Ops::default().then(op::RECLAIM_COMPLETE, &[&0u32]))
    }

    /// Sends `ops`, after a SEQUENCE if there is a session. Its result is read if it succeeds.
    pub fn send(&self, ops: &Ops) -> Results {
        let mut all = Ops::default();
        if let Some(session) = self.session {
            let first_slot_and_no_caching = Raw([0; 12]);
            let next = self.sequence.get() + 1;
            all = all.then(op::SEQUENCE, &[&Raw(session), &next, &first_slot_and_no_caching]);
        }
        let (tag, count) = (b"".as_slice(), all.count + ops.count);
        let args: [&dyn Encode; 5] = [&tag, &self.minor, &count, &Raw(all.bytes), &Raw(&ops.bytes)];
        let mut reader = self.rpc.call(PROGRAM, COMPOUND, &args).expect("an accepted call");
        let (status, _tag, left) = (Status(reader.u32()), reader.opaque(), reader.u32());
        let mut results = Results { status, left, reader };
        // A lone result is that of a SEQUENCE that failed, unless the call ended after it.
        let is_sequenced =
            left > 1 || (left == 1 && [Status::OK, Status::BADXDR].contains(&status));
        if self.session.is_some() && is_sequenced {
            let reply = &mut results.reader;
            assert_eq!((reply.u32(), reply.u32()), (op::SEQUENCE, 0));
            assert_eq!(Some(sixteen_bytes(reply)), self.session);
            self.sequence.set(reply.u32());
            let _slots_and_flags = sixteen_bytes(reply);
            results.left -= 1;
        }
        results
    }

    /// For operations whose results have no body.
    pub fn run(&self, ops: &Ops) -> Result<()> {
        self.send(ops).last(|_| ())
    }
}

/// A session's id, or a stateid.
pub fn sixteen_bytes(reply: &mut Reader) -> [u8; 16] {
    (u128::from(reply.u64()) << 64 | u128::from(reply.u64())).to_be_bytes()
}
