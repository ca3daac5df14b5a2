//! `IPC$`, and its one named pipe.

mod ndr;
mod rpc;
mod srvsvc;
#[cfg(test)]
mod tests;

use exports::Shared;
use parking_lot::Mutex;
use vfs::{Cx, Rights};

use self::rpc::Association;
use self::srvsvc::View;
use crate::allowance::Portion;
use crate::call::Request;
use crate::status::{Result, Status};
use crate::wire::{Command, FileId, Header, Reader, Writer, utf16};

/// Of one tree.
const MAX_PIPES: usize = 8;
const FILE_OPENED: u32 = 1;
const ATTRIBUTE_NORMAL: u32 = 0x80;
const ALLOCATION: u64 = 4096;

const DFS_GET_REFERRALS: u32 = 0x0006_0194;
const DFS_GET_REFERRALS_EX: u32 = 0x0006_01B0;
const PIPE_TRANSCEIVE: u32 = 0x0011_C017;
const INFO_FILE: u8 = 1;
const STANDARD_INFORMATION: u8 = 5;
const PIPE_INFORMATION: u8 = 23;

/// The pipes that are open on a tree.
#[derive(Default)]
pub(crate) struct Pipes(Mutex<Opened>);

#[derive(Default)]
struct Opened {
    last_id: u64,
    pipes: Vec<Pipe>,
}

struct Pipe {
    id: FileId,
    /// `None` once it has been sent nonsense.
    association: Option<Association>,
    _counted: Portion,
}

pub(crate) fn handle(request: &Request, out: &mut Writer) -> Result<()> {
    // Listing shares may wait for a name service, with this tree's other requests behind it.
    (request.will_block)();
    let opened = &mut request.tree.pipes.0.lock();
    match request.header.command {
        Command::CREATE => opened.create(request, out),
        Command::CLOSE => opened.close(request, out),
        Command::READ => opened.read(request, out),
        Command::WRITE => opened.write(request, out),
        Command::IOCTL => opened.control(request, out),
        Command::QUERY_INFO => opened.query(request, out),
        Command::SET_INFO => opened.set(request, out),
        _ => Err(Status::NOT_SUPPORTED),
    }
}

impl Opened {
    fn create(&mut self, request: &Request, out: &mut Writer) -> Result<()> {
        let mut body = request.body(57)?;
        body.skip(42)?;
        let (offset, len) = (body.u16()?, body.u16()?);
        let name = utf16::decode(body.buffer(offset, len)?)?;
        if !name.trim_start_matches('\\').eq_ignore_ascii_case("srvsvc") {
            return Err(Status::OBJECT_NAME_NOT_FOUND);
        }
        if self.pipes.len() == MAX_PIPES {
            return Err(Status::INSUFFICIENT_RESOURCES);
        }
        let counted = request.server.allowances.pipes.take(request.session.address, 1)?;
        self.last_id += 1;
        let id = FileId { persistent: request.tree.id.into(), volatile: self.last_id };
        self.pipes.push(Pipe { id, association: Some(Association::default()), _counted: counted });
        request.pass_on(id);
        out.u16(89).u16(0).u32(FILE_OPENED).zeros(32).u64(ALLOCATION).u64(0);
        out.u32(ATTRIBUTE_NORMAL).u32(0).file_id(id).zeros(8);
        Ok(())
    }

    fn close(&mut self, request: &Request, out: &mut Writer) -> Result<()> {
        let mut body = request.body(24)?;
        body.skip(6)?;
        let index = self.find(request, &mut body)?;
        self.pipes.swap_remove(index);
        out.u16(60).zeros(58);
        Ok(())
    }

    fn read(&mut self, request: &Request, out: &mut Writer) -> Result<()> {
        let mut body = request.body(49)?;
        let (_, most, _position) = (body.u16()?, body.u32()?, body.u64()?);
        let data = self.take(request, self.find(request, &mut body)?, most)?;
        out.u16(17).len16(Header::LEN + 16).len32(data.len()).zeros(8).bytes(&data);
        Ok(())
    }

    fn write(&mut self, request: &Request, out: &mut Writer) -> Result<()> {
        let mut body = request.body(49)?;
        let (offset, len, _position) = (body.u16()?, body.u32()?, body.u64()?);
        let index = self.find(request, &mut body)?;
        self.give(request, index, body.buffer(offset, len)?)?;
        out.u16(17).u16(0).u32(len).zeros(8);
        Ok(())
    }

    fn control(&mut self, request: &Request, out: &mut Writer) -> Result<()> {
        let mut body = request.body(57)?;
        match (body.u16()?, body.u32()?) {
            (_, PIPE_TRANSCEIVE) => {}
            (_, DFS_GET_REFERRALS | DFS_GET_REFERRALS_EX) => {
                return Err(Status::FS_DRIVER_REQUIRED);
            }
            _ => return Err(Status::INVALID_DEVICE_REQUEST),
        }
        let index = self.find(request, &mut body)?;
        let (offset, len, _, most) = (body.u32()?, body.u32()?, body.skip(12)?, body.u32()?);
        self.give(request, index, body.buffer(offset, len)?)?;
        let (data, start) = (self.take(request, index, most)?, Header::LEN + 48);
        out.u16(49).u16(0).u32(PIPE_TRANSCEIVE).file_id(self.pipes[index].id);
        out.len32(start).u32(0).len32(start).len32(data.len()).zeros(8).bytes(&data);
        Ok(())
    }

    /// Windows asks this of every pipe that it opens.
    fn query(&self, request: &Request, out: &mut Writer) -> Result<()> {
        let mut body = request.body(41)?;
        let (class, room, _) = (body.array()?, body.u32()?, body.skip(16)?);
        self.find(request, &mut body)?;
        match (class, room) {
            ([INFO_FILE, STANDARD_INFORMATION], 24..) => {
                out.u16(9).len16(Header::LEN + 8).u32(24).u64(ALLOCATION).u64(0).u32(1).u32(1);
                Ok(())
            }
            ([INFO_FILE, STANDARD_INFORMATION], _) => Err(Status::INFO_LENGTH_MISMATCH),
            _ => Err(Status::NOT_SUPPORTED),
        }
    }

    /// Clients ask for message mode, which is the only one.
    fn set(&self, request: &Request, out: &mut Writer) -> Result<()> {
        let mut body = request.body(33)?;
        let (class, _) = (body.array()?, body.skip(12)?);
        self.find(request, &mut body)?;
        if class != [INFO_FILE, PIPE_INFORMATION] {
            return Err(Status::NOT_SUPPORTED);
        }
        out.u16(2);
        Ok(())
    }

    fn find(&self, request: &Request, body: &mut Reader) -> Result<usize> {
        let id = request.file_id(body)?;
        self.pipes.iter().position(|pipe| pipe.id == id).ok_or(Status::FILE_CLOSED)
    }

    fn give(&mut self, request: &Request, index: usize, data: &[u8]) -> Result<()> {
        let slot = &mut self.pipes[index].association;
        let outcome = slot.as_mut().ok_or(Status::PIPE_DISCONNECTED)?.write(request, data);
        if outcome.is_err_and(|status| status != Status::PIPE_BUSY) {
            *slot = None;
            return Err(Status::PIPE_DISCONNECTED);
        }
        outcome
    }

    fn take(&mut self, request: &Request, index: usize, most: u32) -> Result<Vec<u8>> {
        let pipe = self.pipes[index].association.as_mut().ok_or(Status::PIPE_DISCONNECTED)?;
        let (data, has_more) = pipe.read(most as usize)?;
        if has_more {
            request.reply_with(Status::BUFFER_OVERFLOW);
        }
        Ok(data)
    }
}

impl View for Request<'_> {
    fn server_name(&self) -> &str {
        self.server.auth.host_name()
    }

    /// Those that admit the user, and whose root it may read or search.
    fn share_names(&self) -> Vec<String> {
        // A share whose upstream is down must not hold up the list of the others.
        let cx = Cx { will_block: self.will_block, in_passing: true, ..self.session.cx() };
        let is_reachable = |share: &Shared| {
            let rights = share.fs().root(&cx).and_then(|root| share.fs().access(&cx, &root));
            rights.is_ok_and(|rights| rights.intersects(Rights::READ | Rights::EXECUTE))
        };
        let shares = self.table.shares_for(self.session.visitor(), self.will_block);
        shares.into_iter().filter(is_reachable).map(|share| share.name().into()).collect()
    }
}
