//! Connection-oriented DCE/RPC (C706, chapter 12; MS-RPCE) on one pipe.
//!
//! The SMB session has said who calls, and protects the calls, so a bind with its own
//! authentication is refused.

use std::collections::VecDeque;
use std::mem;

use super::srvsvc::{self, View};
use crate::status::{Result, Status};
use crate::wire::{Reader, Writer};

const HEAD_BYTES: usize = 16;
const RESPONSE_HEAD_BYTES: usize = 24;
/// Every peer must take fragments of the first size.
const MIN_FRAGMENT: usize = 1432;
const MAX_FRAGMENT: usize = 4280;
/// A call has two names at most.
const MAX_ARGUMENT_BYTES: usize = 4096;
const MAX_CONTEXTS: usize = 16;

const REQUEST: u8 = 0;
const RESPONSE: u8 = 2;
const FAULT: u8 = 3;
const BIND: u8 = 11;
const BIND_ACK: u8 = 12;
const BIND_NAK: u8 = 13;
const ALTER_CONTEXT: u8 = 14;
const ALTER_CONTEXT_ACK: u8 = 15;

const FIRST: u8 = 0x1;
const LAST: u8 = 0x2;
const DID_NOT_EXECUTE: u8 = 0x20;
const HAS_OBJECT: u8 = 0x80;
const LITTLE_ENDIAN: u8 = 0x10;

const PROVIDER_REJECTION: u16 = 2;
const UNKNOWN_INTERFACE: u16 = 1;
const UNKNOWN_TRANSFER_SYNTAX: u16 = 2;
const LIMIT_EXCEEDED: u16 = 3;
const UNKNOWN_AUTHENTICATION: u16 = 8;
const FAULT_BAD_ARGUMENTS: u32 = 0x6F7;
const FAULT_UNKNOWN_OPERATION: u32 = 0x1C01_0002;
const FAULT_UNKNOWN_INTERFACE: u32 = 0x1C01_0003;

/// 4b324fc8-1670-01d3-1278-5a47bf6ee188, version 3.0.
pub(super) const SRVSVC: [u8; 20] =
    *b"\xc8\x4f\x32\x4b\x70\x16\xd3\x01\x12\x78\x5a\x47\xbf\x6e\xe1\x88\x03\0\0\0";
/// 8a885d04-1ceb-11c9-9fe8-08002b104860, version 2.
pub(super) const NDR: [u8; 20] =
    *b"\x04\x5d\x88\x8a\xeb\x1c\xc9\x11\x9f\xe8\x08\x00\x2b\x10\x48\x60\x02\0\0\0";
const ENDPOINT: &[u8] = b"\\PIPE\\srvsvc\0";

#[derive(Default)]
pub(super) struct Association {
    /// The start of a fragment.
    input: Vec<u8>,
    /// Those of the fragments so far.
    arguments: Vec<u8>,
    contexts: Vec<u16>,
    fragment_bytes: usize,
    /// Each is one message of the pipe.
    replies: VecDeque<Vec<u8>>,
}

impl Association {
    /// `PIPE_BUSY` while a reply is unread. After any other error the pipe is of no further use.
    pub(super) fn write(&mut self, view: &dyn View, data: &[u8]) -> Result<()> {
        if !self.replies.is_empty() {
            return Err(Status::PIPE_BUSY);
        }
        if self.input.len() + data.len() > 2 * MAX_FRAGMENT {
            return Err(Status::INVALID_PARAMETER);
        }
        self.input.extend(data);
        while let Some(&[low, high]) = self.input.get(8..10)
            && let len = usize::from(u16::from_le_bytes([low, high]))
            && len <= self.input.len()
        {
            // One call at a time is all that was offered.
            if len < HEAD_BYTES || !self.replies.is_empty() {
                return Err(Status::INVALID_PARAMETER);
            }
            let fragment: Vec<u8> = self.input.drain(..len).collect();
            self.receive(view, &fragment)?;
        }
        Ok(())
    }

    /// Up to `most` bytes of the next message, and whether that has more.
    pub(super) fn read(&mut self, most: usize) -> Result<(Vec<u8>, bool)> {
        let mut message = self.replies.pop_front().ok_or(Status::PIPE_EMPTY)?;
        let has_more = message.len() > most;
        if has_more {
            self.replies.push_front(message.split_off(most));
        }
        Ok((message, has_more))
    }

    fn receive(&mut self, view: &dyn View, fragment: &[u8]) -> Result<()> {
        let mut input = Reader::new(fragment);
        let [5, 0 | 1, kind, flags, LITTLE_ENDIAN, ..] = input.array::<10>()? else {
            return Err(Status::INVALID_PARAMETER);
        };
        let (authentication_len, call) = (input.u16()?, input.u32()?);
        match (kind, authentication_len) {
            (BIND, 0) => self.bind(BIND_ACK, call, input)?,
            (BIND, _) => self.reply(BIND_NAK, FIRST | LAST, call, |out| {
                out.u16(UNKNOWN_AUTHENTICATION).bytes(&[1, 5, 0]).align(4);
            }),
            (ALTER_CONTEXT, 0) => self.bind(ALTER_CONTEXT_ACK, call, input)?,
            (REQUEST, 0) => self.request(view, flags, call, input)?,
            _ => return Err(Status::INVALID_PARAMETER),
        }
        Ok(())
    }

    fn bind(&mut self, answer: u8, call: u32, mut input: Reader) -> Result<()> {
        let (_sends, takes, _group) = (input.u16()?, input.u16()?, input.u32()?);
        let size = usize::from(takes).clamp(MIN_FRAGMENT, MAX_FRAGMENT);
        let [count, ..] = input.array::<4>()?;
        let verdicts: Vec<_> =
            (0..count).map(|_| self.add_context(&mut input)).collect::<Result<_>>()?;
        self.fragment_bytes = size;
        self.reply(answer, FIRST | LAST, call, |out| {
            let endpoint = if answer == BIND_ACK { ENDPOINT } else { &[] };
            out.len16(size).len16(MAX_FRAGMENT).u32(1).len16(endpoint.len()).bytes(endpoint);
            out.align(4).u32(count.into());
            for refusal in verdicts {
                match refusal {
                    None => out.u32(0).bytes(&NDR),
                    Some(reason) => out.u16(PROVIDER_REJECTION).u16(reason).zeros(NDR.len()),
                };
            }
        });
        Ok(())
    }

    /// Returns the reason for refusing it, if any.
    fn add_context(&mut self, input: &mut Reader) -> Result<Option<u16>> {
        let (id, [count, _], interface) = (input.u16()?, input.array()?, input.array()?);
        let (syntaxes, _) = input.bytes(usize::from(count) * NDR.len())?.as_chunks();
        Ok(if interface != SRVSVC {
            Some(UNKNOWN_INTERFACE)
        } else if !syntaxes.contains(&NDR) {
            Some(UNKNOWN_TRANSFER_SYNTAX)
        } else if self.contexts.len() == MAX_CONTEXTS {
            Some(LIMIT_EXCEEDED)
        } else {
            self.contexts.push(id);
            None
        })
    }

    fn request(&mut self, view: &dyn View, flags: u8, call: u32, mut input: Reader) -> Result<()> {
        let (_size_hint, context, operation) = (input.u32()?, input.u16()?, input.u16()?);
        input.skip(if flags & HAS_OBJECT == 0 { 0 } else { 16 })?;
        if flags & FIRST != 0 {
            self.arguments.clear();
        }
        self.arguments.extend(input.rest());
        if self.arguments.len() > MAX_ARGUMENT_BYTES {
            return Err(Status::INVALID_PARAMETER);
        }
        if flags & LAST == 0 {
            return Ok(());
        }
        let (arguments, mut results) = (mem::take(&mut self.arguments), Vec::new());
        let run = || srvsvc::call(view, operation, &arguments, &mut Writer::new(&mut results));
        let fault = match self.contexts.contains(&context).then(run) {
            Some(Ok(())) => {
                self.respond(call, context, &results);
                return Ok(());
            }
            Some(Err(Status::NOT_IMPLEMENTED)) => FAULT_UNKNOWN_OPERATION,
            Some(Err(_)) => FAULT_BAD_ARGUMENTS,
            None => FAULT_UNKNOWN_INTERFACE,
        };
        self.reply(FAULT, FIRST | LAST | DID_NOT_EXECUTE, call, |out| {
            out.u32(0).u16(context).u16(0).u32(fault).u32(0);
        });
        Ok(())
    }

    fn respond(&mut self, call: u32, context: u16, results: &[u8]) {
        let room = (self.fragment_bytes - RESPONSE_HEAD_BYTES) & !7;
        for (index, piece) in results.chunks(room).enumerate() {
            let left = results.len() - index * room;
            let flags = if index == 0 { FIRST } else { 0 } | if left <= room { LAST } else { 0 };
            self.reply(RESPONSE, flags, call, |out| {
                out.len32(left).u16(context).u16(0).bytes(piece);
            });
        }
    }

    fn reply(&mut self, kind: u8, flags: u8, call: u32, body: impl FnOnce(&mut Writer)) {
        let mut fragment = Vec::new();
        let out = &mut Writer::new(&mut fragment);
        body(out.bytes(&[5, 0, kind, flags, LITTLE_ENDIAN]).zeros(7).u32(call));
        out.patch_len16(8, out.position());
        self.replies.push_back(fragment);
    }
}
