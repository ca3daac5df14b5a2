//! The server service (MS-SRVS), from which clients learn the names of shares.

use super::ndr::Field::{self, Number, Text};
use super::ndr::{read_string, read_unique, write_pointer, write_structures};
use crate::status::{Result, Status};
use crate::wire::{Reader, Writer};

const SHARE_ENUM: u16 = 15;
const SHARE_GET_INFO: u16 = 16;
const SERVER_GET_INFO: u16 = 21;

const SUCCESS: u32 = 0;
const ACCESS_DENIED: u32 = 5;
const INVALID_LEVEL: u32 = 124;
const MORE_DATA: u32 = 234;
const NO_SUCH_SHARE: u32 = 2310;

const DISK: u32 = 0;
const SPECIAL_IPC: u32 = 0x8000_0003;
const PLATFORM_NT: u32 = 500;
/// A file server, on Unix, that behaves as NT does (2.2.2.7).
const SERVER_TYPE: u32 = 0x2 | 0x800 | 0x1000 | 0x8000;
/// In one reply, which is kept until it has been read. That is 200 KiB at most.
const MAX_SHARES: usize = 1000;

/// What one user may know of the server.
pub(super) trait View {
    fn server_name(&self) -> &str;
    fn share_names(&self) -> Vec<String>;
}

/// `NOT_IMPLEMENTED` for an unknown operation. Any other error means bad arguments.
pub(super) fn call(
    view: &dyn View,
    operation: u16,
    arguments: &[u8],
    out: &mut Writer,
) -> Result<()> {
    let operation = match operation {
        SHARE_ENUM => list_shares,
        SHARE_GET_INFO => describe_share,
        SERVER_GET_INFO => describe_server,
        _ => return Err(Status::NOT_IMPLEMENTED),
    };
    let input = &mut Reader::new(arguments);
    let _server_name = read_unique(input, read_string)?;
    let outcome = operation(view, input, out)?;
    out.u32(outcome);
    Ok(())
}

/// 3.1.4.8
fn list_shares(view: &dyn View, input: &mut Reader, out: &mut Writer) -> Result<u32> {
    let (level, _level_again) = (input.u32()?, input.u32()?);
    let container = read_unique(input, |input| Ok((input.u32()?, input.u32()?)))?;
    if container.is_some_and(|(count, entries)| count != 0 && entries != 0) {
        return Err(Status::INVALID_PARAMETER);
    }
    let (_preferred_bytes, resume) = (input.u32()?, read_unique(input, Reader::u32)?);
    let names = all_names(view);
    let start = (resume.unwrap_or(0) as usize).min(names.len());
    let page = names[start..].iter().take(MAX_SHARES).map(|name| share_fields(name, level));
    let page = share_fields("", level).and_then(|_| page.collect::<Result<Vec<_>, _>>());

    out.u32(level).u32(level);
    let (end, outcome) = match page {
        Ok(page) => {
            write_pointer(out);
            write_pointer(out.len32(page.len()));
            write_structures(out.len32(page.len()), &page);
            out.len32(names.len() - start);
            let end = start + page.len();
            if end < names.len() { (end, MORE_DATA) } else { (0, SUCCESS) }
        }
        Err(error) => {
            out.u32(0).u32(0);
            (0, error)
        }
    };
    if resume.is_some() {
        write_pointer(out);
    }
    out.len32(if resume.is_some() { end } else { 0 });
    Ok(outcome)
}

/// 3.1.4.10
fn describe_share(view: &dyn View, input: &mut Reader, out: &mut Writer) -> Result<u32> {
    let (asked, level) = (read_string(input)?.to_lowercase(), input.u32()?);
    let name = all_names(view).into_iter().find(|name| name.to_lowercase() == asked);
    let fields = name.as_ref().ok_or(NO_SUCH_SHARE).and_then(|name| match level {
        1005 => Ok(vec![Number(0)]),
        _ => share_fields(name, level),
    });
    Ok(write_union(out, level, fields))
}

/// 3.1.4.17
fn describe_server(view: &dyn View, input: &mut Reader, out: &mut Writer) -> Result<u32> {
    let (level, start) = (input.u32()?, [Number(PLATFORM_NT), Text(view.server_name())]);
    let fields = match level {
        100 => Ok(start.into()),
        101 => Ok([&start[..], &[Number(6), Number(1), Number(SERVER_TYPE), Text("")]].concat()),
        102 | 103 | 502 | 503 => Err(ACCESS_DENIED),
        _ => Err(INVALID_LEVEL),
    };
    Ok(write_union(out, level, fields))
}

fn all_names(view: &dyn View) -> Vec<String> {
    let mut names = view.share_names();
    names.push("IPC$".into());
    names
}

fn share_fields(name: &str, level: u32) -> Result<Vec<Field<'_>>, u32> {
    let kind = Number(if name == "IPC$" { SPECIAL_IPC } else { DISK });
    match level {
        0 => Ok(vec![Text(name)]),
        1 => Ok(vec![Text(name), kind, Text("")]),
        501 => Ok(vec![Text(name), kind, Text(""), Number(0)]),
        // These would tell the server's paths. Windows keeps them for administrators.
        2 | 502 | 503 => Err(ACCESS_DENIED),
        _ => Err(INVALID_LEVEL),
    }
}

fn write_union(out: &mut Writer, level: u32, fields: Result<Vec<Field>, u32>) -> u32 {
    out.u32(level);
    match fields {
        Ok(fields) => {
            write_pointer(out);
            write_structures(out, &[fields]);
            SUCCESS
        }
        Err(error) => {
            out.u32(0);
            error
        }
    }
}
