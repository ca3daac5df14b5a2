//! The frame around operations and their results (RFC 8881 section 16.2).

use rpc::client::Procedure;
use rpc::xdr::Decoder;

use crate::call::File;
use crate::error::{Cause, Outcome, ensure};
use crate::protocol::NFS;
use crate::status::Status;
use crate::transport::Arguments;

pub(super) const COMPOUND: Procedure = Procedure { program: NFS, version: 4, number: 1 };
const MINOR_VERSION: u32 = 1;

#[derive(Clone, Copy)]
pub(super) struct Operation {
    number: u32,
    pub name: &'static str,
}

macro_rules! operations {
    ($($name:ident = $number:literal,)+) => {
        $(pub(super) const $name: Operation = Operation { number: $number, name: stringify!($name) };)+
    };
}

operations! {
    ACCESS = 3,
    CLOSE = 4,
    COMMIT = 5,
    CREATE = 6,
    GETATTR = 9,
    GETFH = 10,
    LOOKUP = 15,
    OPEN = 18,
    PUTFH = 22,
    PUTROOTFH = 24,
    READ = 25,
    READDIR = 26,
    READLINK = 27,
    REMOVE = 28,
    WRITE = 38,
    EXCHANGE_ID = 42,
    CREATE_SESSION = 43,
    DESTROY_SESSION = 44,
    SEQUENCE = 53,
    DESTROY_CLIENTID = 57,
    RECLAIM_COMPLETE = 58,
}

/// A compound that is being written.
pub(super) struct Compound<'a, 'b> {
    out: &'a mut Arguments<'b>,
    count_position: usize,
    count: u32,
}

impl<'a, 'b> Compound<'a, 'b> {
    pub(super) fn new(out: &'a mut Arguments<'b>) -> Self {
        let tag = b"";
        out.opaque(tag);
        out.u32(MINOR_VERSION);
        let count_position = out.position();
        out.u32(0);
        Self { out, count_position, count: 0 }
    }

    /// Returns where the operation's arguments go.
    pub(super) fn add(&mut self, operation: Operation) -> &mut Arguments<'b> {
        self.count += 1;
        self.out.patch_u32(self.count_position, self.count);
        self.out.u32(operation.number);
        self.out
    }

    pub(super) fn put(&mut self, file: &File) {
        self.add(PUTFH).opaque(file.handle());
    }
}

/// A compound's reply that is being read.
pub(super) struct Results<'a, 'b> {
    reply: &'a mut Decoder<'b>,
    status: u32,
    left: u32,
}

impl<'b> Results<'_, 'b> {
    /// Lets `read` take the results, and checks that it has taken them all.
    pub(super) fn decode<T>(
        reply: &mut Decoder<'b>,
        read: impl FnOnce(&mut Results<'_, 'b>) -> Outcome<T>,
    ) -> Outcome<T> {
        let (status, _tag, left) = (reply.u32()?, reply.opaque(usize::MAX)?, reply.u32()?);
        let mut results = Results { reply, status, left };
        let value = read(&mut results)?;
        Status::check(status, None)?;
        ensure!(results.left == 0, "the reply has more results than the call had operations");
        Ok(value)
    }

    /// The next result, which must be a success of this operation.
    pub(super) fn of(&mut self, operation: Operation) -> Outcome<&mut Decoder<'b>> {
        let Operation { number, name } = operation;
        if self.left == 0 {
            Status::check(self.status, None)?;
            return Err(Cause::Other(format!("the reply has no result for {name}")));
        }
        self.left -= 1;
        let (answered, status) = (self.reply.u32()?, self.reply.u32()?);
        Status::check(status, Some(name))?;
        ensure!(answered == number, "the result for {name} is that of operation {answered}");
        Ok(self.reply)
    }

    pub(super) fn of_put(&mut self) -> Outcome {
        self.of(PUTFH).map(drop)
    }
}
