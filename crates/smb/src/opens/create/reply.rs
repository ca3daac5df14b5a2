//! A CREATE response (MS-SMB2 2.2.14).

use std::sync::Arc;

use locks::Caching;

use super::contexts::{self, Contexts};
use crate::call::Call;
use crate::metadata::Facts;
use crate::opens::access::Access;
use crate::opens::lease::{self, LEVEL_LEASE, LeaseName};
use crate::opens::open::Open;
use crate::security;
use crate::status::{Result, Status};
use crate::wire::Writer;

const BREAK_IN_PROGRESS: u32 = 0x2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    Superseded = 0,
    Opened = 1,
    Created = 2,
    Overwritten = 3,
}

pub(super) struct Opened {
    pub open: Arc<Open>,
    pub action: Action,
    pub facts: Facts,
}

impl Opened {
    pub(super) fn put(&self, call: &Call, asked: &Contexts, out: &mut Writer) {
        let open = &*self.open;
        let (state, epoch, is_breaking) = {
            let mut turn = open.file.turn();
            let lease = turn.stream_of(open).ok().and_then(|stream| stream.lease(open.lease));
            lease.map_or((Caching::empty(), None, false), |it| {
                (it.state, it.epoch, it.breaking.is_some())
            })
        };
        let key = open.lease.and_then(LeaseName::key).map(|it| it.key);
        let level = if key.is_some() { LEVEL_LEASE } else { lease::oplock_level(state) };
        out.u16(89).u8(level).u8(0).u32(self.action as u32);
        open.slots.files.view(self.facts).put(out);
        out.u32(0).file_id(open.id);

        let mut chain = Chain::new(out);
        if let Some(key) = key {
            chain.add(contexts::LEASE, |out| {
                out.bytes(&key)
                    .u32(state.bits())
                    .u32(if is_breaking { BREAK_IN_PROGRESS } else { 0 })
                    .u64(0);
                epoch.into_iter().for_each(|epoch| _ = out.zeros(16).u16(epoch).u16(0));
            });
        }
        match open.durable.filter(|_| asked.reconnect.is_none()) {
            Some(it) if it.create_guid.is_some() => {
                chain.add(contexts::DURABLE_V2, |out| _ = out.u32(it.timeout_millis).u32(0))
            }
            Some(_) => chain.add(contexts::DURABLE, |out| _ = out.u64(0)),
            None => {}
        }
        if asked.asks_maximal_access {
            let most = maximal_access(call, open);
            let status = most.err().unwrap_or(Status::SUCCESS);
            chain.add(contexts::MAXIMAL_ACCESS, |out| {
                _ = out.u32(status.0).u32(most.unwrap_or_default().bits())
            });
        }
        if asked.asks_on_disk_id {
            chain.add(contexts::ON_DISK_ID, |out| {
                _ = out.u64(self.facts.file_id).u64(call.export.export_id()).zeros(16)
            });
        }
    }
}

fn maximal_access(call: &Call, open: &Open) -> Result<Access> {
    security::maximal_access(call, &open.node(call)?, open.parent(call).ok().as_ref())
}

/// The contexts of a reply, behind their offset and length.
struct Chain<'a, 'b> {
    out: &'a mut Writer<'b>,
    start: usize,
    last: Option<usize>,
}

impl<'a, 'b> Chain<'a, 'b> {
    fn new(out: &'a mut Writer<'b>) -> Self {
        Self { start: out.zeros(8).position(), out, last: None }
    }

    /// Every name has four letters.
    fn add(&mut self, name: &[u8], put_data: impl FnOnce(&mut Writer)) {
        const NAME_AT: usize = 16;
        const DATA_AT: usize = 24;
        let (out, start) = (&mut *self.out, self.start);
        let at = out.align(8).position();
        if let Some(last) = self.last.replace(at) {
            out.patch_len32(last, at - last);
        }
        out.u32(0)
            .len16(NAME_AT)
            .len16(name.len())
            .u16(0)
            .len16(DATA_AT)
            .u32(0)
            .bytes(name)
            .align(8);
        put_data(out);
        let end = out.position();
        out.patch_len32(at + NAME_AT - 4, end - at - DATA_AT);
        out.patch_len32(start - 8, start);
        out.patch_len32(start - 4, end - start);
    }
}
