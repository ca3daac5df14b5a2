//! The create contexts of a request (MS-SMB2 2.2.13.2). Unknown ones are ignored.

use locks::Caching;

use crate::call::Call;
use crate::metadata::ea;
use crate::opens::durable::{Durable, Reconnect};
use crate::opens::lease::{self, LeaseKey, LeaseName, Wish};
use crate::status::{Result, Status};
use crate::wire::{Dialect, Reader};

pub(super) const DURABLE: &[u8] = b"DHnQ";
pub(super) const DURABLE_V2: &[u8] = b"DH2Q";
pub(super) const LEASE: &[u8] = b"RqLs";
pub(super) const MAXIMAL_ACCESS: &[u8] = b"MxAc";
pub(super) const ON_DISK_ID: &[u8] = b"QFid";
const RECONNECT: &[u8] = b"DHnC";
const RECONNECT_V2: &[u8] = b"DH2C";
const ALLOCATION: &[u8] = b"AlSi";
const EXTENDED_ATTRIBUTES: &[u8] = b"ExtA";
const DESCRIPTOR: &[u8] = b"SecD";
const TIMEWARP: &[u8] = b"TWrp";
const APP_INSTANCE: &[u8] = b"\x45\xBC\xA6\x6A\xEF\xA7\xF7\x4A\x90\x08\xFA\x46\x2E\x14\x4D\x74";

const MAX_CONTEXTS: usize = 64;
const LEASE_V1_LEN: usize = 32;
const LEASE_V2_LEN: usize = 52;

#[derive(Default)]
pub(super) struct Contexts<'a> {
    pub lease: Option<Wish>,
    pub durable: Option<Durable>,
    pub reconnect: Option<Reconnect>,
    pub allocation: u64,
    pub eas: Vec<ea::Entry<'a>>,
    pub descriptor: Option<&'a [u8]>,
    pub has_timewarp: bool,
    pub asks_maximal_access: bool,
    pub asks_on_disk_id: bool,
}

impl<'a> Contexts<'a> {
    pub(super) fn decode(call: &Call, chain: &'a [u8]) -> Result<Self> {
        let all = split(chain)?;
        let (mut contexts, is_smb3) = (Self::default(), call.dialect.is_smb3());
        let count = |names: [&[u8]; 2]| all.iter().filter(|(name, _)| names.contains(name)).count();
        let newer = if is_smb3 { count([DURABLE_V2, RECONNECT_V2]) } else { 0 };
        if newer > 0 && newer + count([DURABLE, RECONNECT]) > 1 {
            return Err(Status::INVALID_PARAMETER);
        }
        let mut app_instance = None;
        for (name, data) in all {
            let mut fields = Reader::new(data);
            match name {
                LEASE if call.dialect >= Dialect::Smb210 => {
                    contexts.lease = Some(wish(call, data)?)
                }
                DURABLE => contexts.durable = Some(Durable::new(0, None)),
                DURABLE_V2 if is_smb3 => {
                    let timeout = fields.u32()?;
                    fields.skip(12)?;
                    contexts.durable = Some(Durable::new(timeout, Some(fields.array()?)));
                }
                RECONNECT | RECONNECT_V2 if name == RECONNECT || is_smb3 => {
                    let id = fields.file_id()?;
                    let create_guid = (name == RECONNECT_V2).then(|| fields.array()).transpose()?;
                    contexts.reconnect = Some(Reconnect { id, create_guid });
                }
                APP_INSTANCE if is_smb3 => app_instance = Some(fields.skip(4).and(fields.array())?),
                ALLOCATION => contexts.allocation = fields.u64()?,
                EXTENDED_ATTRIBUTES if !data.is_empty() => contexts.eas = ea::parse(data)?,
                DESCRIPTOR => contexts.descriptor = Some(data),
                TIMEWARP => contexts.has_timewarp = true,
                MAXIMAL_ACCESS => contexts.asks_maximal_access = true,
                ON_DISK_ID => contexts.asks_on_disk_id = true,
                _ => {}
            }
        }
        contexts.durable.iter_mut().for_each(|durable| durable.app_instance = app_instance);
        Ok(contexts)
    }
}

/// The name and the data of each.
fn split(mut chain: &[u8]) -> Result<Vec<(&[u8], &[u8])>> {
    let mut all = Vec::new();
    while !chain.is_empty() {
        let next = Reader::new(chain).u32()? as usize;
        let len = if next == 0 { chain.len() } else { next };
        let (context, rest) = chain.split_at_checked(len).ok_or(Status::INVALID_PARAMETER)?;
        let mut fields = Reader::new(context);
        fields.skip(4)?;
        let (name_at, name_len, _, data_at) =
            (fields.u16()?, fields.u16()?, fields.u16()?, fields.u16()?);
        let data_len = fields.u32()?;
        if name_len < 4 || all.len() == MAX_CONTEXTS {
            return Err(Status::INVALID_PARAMETER);
        }
        all.push((fields.buffer(name_at, name_len)?, fields.buffer(data_at, data_len)?));
        chain = rest;
    }
    Ok(all)
}

fn wish(call: &Call, data: &[u8]) -> Result<Wish> {
    if !matches!(data.len(), LEASE_V1_LEN | LEASE_V2_LEN) {
        return Err(Status::INVALID_PARAMETER);
    }
    let mut fields = Reader::new(data);
    let name = LeaseName::Key(LeaseKey { client: call.session.client_guid, key: fields.array()? });
    let state = lease::usable(Caching::from_bits_truncate(fields.u32()?));
    // Past the flags, the duration and the parent's key, which only directory leases need.
    let epoch = fields.skip(28).and_then(|()| fields.u16()).ok().filter(|_| call.dialect.is_smb3());
    Ok(Wish { name, state, epoch })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn context(next: u8, name_at: u8, data_len: u8) -> Vec<u8> {
        let header = [next, 0, 0, 0, name_at, 0, 4, 0, 0, 0, 24, 0, data_len, 0, 0, 0];
        [&header[..], b"Name\0\0\0\0datadata"].concat()
    }

    #[test]
    fn no_context_reaches_outside_itself() {
        let last = context(0, 16, 0);
        let two = [context(32, 16, 8), last.clone()].concat();
        assert_eq!(split(&two), Ok(vec![(&b"Name"[..], &b"datadata"[..]), (b"Name", b"")]));
        for bad in [context(32, 16, 9), context(32, 0, 8), context(200, 16, 8), context(8, 16, 0)] {
            assert_eq!(split(&[bad, last.clone()].concat()), Err(Status::INVALID_PARAMETER));
        }
    }

    #[test]
    fn a_create_has_only_so_many_contexts() {
        let count = |count: usize| {
            split(&[context(32, 16, 0).repeat(count - 1), context(0, 16, 0)].concat())
                .map(|it| it.len())
        };
        assert_eq!([64, 65].map(count), [Ok(64), Err(Status::INVALID_PARAMETER)]);
    }
}
