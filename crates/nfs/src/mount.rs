//! MOUNT: version 3 for NFSv3 (RFC 1813, appendix I), and version 1 for NFSv2 (RFC 1094, appendix
//! A). U-Boot asks for version 2, whose procedures are those of version 1.

use std::ffi::OsStr;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use activity::{Operation, Protocol};
use exports::{Entry, Export, Live, Security};
use parking_lot::Mutex;
use rpc::xdr::{Decoder, Encoder};
use rpc::{AUTH_NONE, AUTH_SYS, Call, Fault, Program, Udp};
use vfs::Recent;

use crate::credentials::Credentials;
use crate::failure::{Failure, Outcome, Status};
use crate::request::Request;
use crate::{counting, v2};

const MNT: u32 = 1;
const DUMP: u32 = 2;
const UMNT: u32 = 3;
const UMNTALL: u32 = 4;
const EXPORT: u32 = 5;

const MAX_PATH_LEN: usize = 1024;
const MAX_NAME_LEN: usize = 255;
/// The protocol has no paging, so a longer list is cut short.
const MAX_LIST_BYTES: usize = 1 << 20;
/// With the entry that passes it, this fits the 8,800 bytes that clients take over UDP.
const MAX_UDP_LIST_BYTES: usize = 7 << 10;
/// The list of mounts is only advisory: clients need not say when they leave.
const MOUNTS_KEPT: usize = 16_384;

pub struct Mount {
    exports: Arc<Live>,
    versions: RangeInclusive<u32>,
    mounted: Mutex<Recent<Mounted, ()>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Mounted {
    pub client: IpAddr,
    pub path: PathBuf,
}

impl Mount {
    /// Has the versions that go with these of NFS, which lie within 2 to 3.
    pub fn new(exports: Arc<Live>, nfs_versions: &RangeInclusive<u32>) -> Self {
        let first = if nfs_versions.contains(&2) { 1 } else { 3 };
        Self {
            exports,
            versions: first..=*nfs_versions.end(),
            mounted: Mutex::new(Recent::new(MOUNTS_KEPT)),
        }
    }

    /// What has been mounted since the server started, and not unmounted.
    pub fn mounted(&self) -> Vec<Mounted> {
        self.mounted_by(|_| true)
    }

    fn mounted_by(&self, is_wanted: impl Fn(IpAddr) -> bool) -> Vec<Mounted> {
        let wanted =
            |(mounted, ()): (&Mounted, &())| is_wanted(mounted.client).then(|| mounted.clone());
        let mut all: Vec<Mounted> = self.mounted.lock().iter().filter_map(wanted).collect();
        all.sort();
        all
    }

    fn mount(&self, call: &Call, path: &Path, out: &mut Encoder) -> Outcome {
        let counted = activity::Call::begin(Protocol::Mount, call.arrived);
        let outcome = self.admit(call, path, out);
        counting::end(counted, call, Operation::Session, outcome.err().map(Into::into));
        outcome
    }

    fn admit(&self, call: &Call, path: &Path, out: &mut Encoder) -> Outcome {
        let table = self.exports.current();
        let credentials = Credentials::of(call, &table);
        let request = Request::new(&table, &credentials, true);
        let (export, dir) = table.mount(path, &request.visitor, request.caller)?;
        let mounted = Mounted { client: request.visitor.peer.ip(), path: path.to_owned() };
        self.mounted.lock().insert(mounted, ());
        out.u32(Status::Ok as u32);
        if call.version < 3 {
            return v2::wire::put_handle(out, &export.handle(&dir.id));
        }
        out.opaque(export.handle(&dir.id).as_bytes());
        let offered = export.offered(&request.visitor);
        out.u32(offered.len().try_into().unwrap_or_default());
        for security in offered {
            // Those of Kerberos are the pseudo-flavours of RFC 2623, 4.2.
            out.u32(match security {
                Security::None => AUTH_NONE,
                Security::Sys => AUTH_SYS,
                Security::Krb5 => 390_003,
                Security::Krb5i => 390_004,
                Security::Krb5p => 390_005,
            });
        }
        Ok(())
    }

    fn dump(&self, call: &Call, out: &mut Encoder) {
        let shown =
            self.mounted_by(|client| is_from_this_machine(call) || client == call.peer.ip());
        put_list(out, list_limit(call, out), shown.into_iter(), |out, mounted| {
            out.opaque(mounted.client.to_string().as_bytes());
            out.opaque(mounted.path.as_os_str().as_bytes());
        });
    }

    fn unmount_all(&self, client: IpAddr) {
        for own in self.mounted_by(|other| other == client) {
            self.mounted.lock().remove(&own);
        }
    }
}

impl Program for Mount {
    fn number(&self) -> u32 {
        100_005
    }

    fn versions(&self) -> RangeInclusive<u32> {
        self.versions.clone()
    }

    fn udp(&self, _: u32) -> Udp {
        Udp::OnRequest
    }

    fn changes_state(&self, _: u32, _: u32) -> bool {
        false
    }

    fn call(&self, call: &Call, args: &mut Decoder, out: &mut Encoder) -> Result<(), Fault> {
        let (table, start) = (self.exports.current(), out.position());
        let mut path = || args.opaque(MAX_PATH_LEN).map(|path| Path::new(OsStr::from_bytes(path)));
        match call.procedure {
            MNT => match self.mount(call, path()?, out) {
                Ok(()) => {}
                Err(Failure::Status(status)) => {
                    out.truncate(start);
                    out.u32(mount_status(status) as u32);
                }
                Err(Failure::Rpc(fault)) => return Err(fault),
            },
            DUMP => self.dump(call, out),
            UMNT => {
                let mounted = Mounted { client: call.peer.ip(), path: path()?.to_owned() };
                self.mounted.lock().remove(&mounted);
            }
            UMNTALL => self.unmount_all(call.peer.ip()),
            EXPORT if is_from_this_machine(call) => {
                put_exports(call, out, table.exports().map(|export| (export, &export.entries[..])));
            }
            EXPORT => {
                let own = table.entries_for(call.peer.ip(), call.will_block);
                put_exports(
                    call,
                    out,
                    own.map(|(export, entry)| (export, std::slice::from_ref(entry))),
                );
            }
            _ => return Err(Fault::NoSuchProcedure),
        }
        Ok(())
    }
}

/// Other machines are told only of their own exports and mounts.
fn is_from_this_machine(call: &Call) -> bool {
    call.peer.ip() == call.local.ip()
}

fn mount_status(status: Status) -> Status {
    use Status::{Acces, Inval, Io, NameTooLong, NoEnt, NotDir, NotSupp, Perm, Stale};
    match status {
        Acces | Inval | NameTooLong | NoEnt | NotDir | NotSupp => status,
        Perm => Acces,
        Stale => NoEnt,
        _ => Io,
    }
}

fn list_limit(call: &Call, out: &Encoder) -> usize {
    out.position() + if call.connection.is_some() { MAX_LIST_BYTES } else { MAX_UDP_LIST_BYTES }
}

fn put_exports<'a>(
    call: &Call,
    out: &mut Encoder,
    exports: impl Iterator<Item = (&'a Export, &'a [Entry])>,
) {
    let limit = list_limit(call, out);
    let exports = exports.filter(|(export, _)| export.path.as_os_str().len() <= MAX_PATH_LEN);
    put_list(out, limit, exports, |out, (export, entries)| {
        out.opaque(export.path.as_os_str().as_bytes());
        let names = entries.iter().map(|entry| entry.client.to_string());
        put_list(out, limit, names.filter(|name| name.len() <= MAX_NAME_LEN), |out, name| {
            out.opaque(name.as_bytes());
        });
    });
}

/// A linked list, which ends early once the reply has reached `limit`.
fn put_list<T>(
    out: &mut Encoder,
    limit: usize,
    items: impl Iterator<Item = T>,
    put: impl Fn(&mut Encoder, T),
) {
    for item in items {
        if out.position() >= limit {
            break;
        }
        out.bool(true);
        put(out, item);
    }
    out.bool(false);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_ends_with_the_entry_that_reaches_its_limit() {
        let entries = |limit| {
            let mut list = Vec::new();
            put_list(&mut Encoder::new(&mut list), limit, 0..9, |out, number| out.u32(number));
            list.len() / 8
        };
        assert_eq!([16, 17].map(entries), [2, 3]);
    }
}
