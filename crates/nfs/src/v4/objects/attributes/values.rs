//! The value of each attribute that can be read.

use rpc::xdr::Encoder;
use vfs::Time;

use super::numbers::*;
use super::subject::{Home, Subject};
use crate::numbers::file_type;
use crate::v4::compound::Compound;
use crate::v4::objects::change::change;
use crate::v4::objects::{MAX_TRANSFER, acl, owners};
use crate::v4::status::{Outcome, Status};

const HANDLES_PERSIST: u32 = 0;
/// XFS and btrfs clone in blocks of a page.
const CLONE_BLOCK: u32 = 4096;
const CHANGE_IS_CTIME: u32 = 3;
const CHANGE_IS_UNDEFINED: u32 = 4;

impl Subject<'_> {
    pub(super) fn put_value(&self, compound: &Compound, number: u32, out: &mut Encoder) -> Outcome {
        let Self { attrs, volume, .. } = self;
        match number {
            SUPPORTED_ATTRS => self.supported(compound.minor).encode(out),
            SUPPATTR_EXCLCREAT => (self.supported(compound.minor) & SET_WITH_VERIFIER).encode(out),
            TYPE => out.u32(file_type(attrs.kind)),
            CHANGE => out.u64(change(attrs.ctime, self.skew)),
            CHANGE_ATTR_TYPE => out.u32(self.change_type()),
            SIZE => out.u64(attrs.size),
            SPACE_USED => out.u64(attrs.used),
            FSID => self.fs_id().into_iter().for_each(|half| out.u64(half)),
            FILEHANDLE => out.opaque(self.handle().as_bytes()),
            FILEID => out.u64(attrs.file_id),
            MOUNTED_ON_FILEID => out.u64(self.mounted_on),
            MODE => out.u32(attrs.mode),
            NUMLINKS => out.u32(attrs.links),
            OWNER => owners::put(out, attrs.uid),
            OWNER_GROUP => owners::put(out, attrs.gid),
            RAWDEV => [attrs.device.major, attrs.device.minor].into_iter().for_each(|n| out.u32(n)),
            TIME_ACCESS => put_time(out, attrs.atime),
            TIME_METADATA => put_time(out, attrs.ctime),
            TIME_MODIFY => put_time(out, attrs.mtime),
            ACL => self.acl.encode(out)?,
            RDATTR_ERROR => out.u32(Status::Ok as u32),

            ACLSUPPORT => out.u32(if volume.has_acls { acl::TYPES_SUPPORTED } else { 0 }),
            XATTR_SUPPORT => out.bool(volume.has_xattrs),
            FILES_AVAIL | FILES_FREE => out.u64(volume.free_files),
            FILES_TOTAL => out.u64(volume.total_files),
            SPACE_AVAIL => out.u64(volume.available_bytes),
            SPACE_FREE => out.u64(volume.free_bytes),
            SPACE_TOTAL => out.u64(volume.total_bytes),
            MAXFILESIZE => out.u64(volume.max_file_size),
            MAXLINK => out.u32(volume.max_links),
            MAXNAME => out.u32(volume.max_name_len),

            LEASE_TIME => out.u32(compound.server.lease.as_secs().try_into().unwrap_or(u32::MAX)),
            FH_EXPIRE_TYPE => out.u32(HANDLES_PERSIST),
            MAXREAD | MAXWRITE => out.u64(MAX_TRANSFER.into()),
            CLONE_BLKSIZE => out.u32(CLONE_BLOCK),
            TIME_DELTA => put_time(out, Time { secs: 0, nanos: 1 }),
            LINK_SUPPORT | SYMLINK_SUPPORT | UNIQUE_HANDLES | CANSETTIME | CASE_PRESERVING
            | CHOWN_RESTRICTED | HOMOGENEOUS | NO_TRUNC => out.bool(true),
            NAMED_ATTR => out.bool(false),
            CASE_INSENSITIVE => {
                out.bool(matches!(&self.home, Home::Export(export, _) if export.flavour.casefold));
            }
            _ => return Err(Status::Inval),
        }
        Ok(())
    }

    /// Exports of one disk may show it differently, so a client must not share their caches.
    fn fs_id(&self) -> [u64; 2] {
        match &self.home {
            Home::Pseudo(_) => [0, 1],
            Home::Export(export, _) => [self.attrs.fs_id ^ export.export_id(), 0],
        }
    }

    /// A skew that was forgotten starts anew, perhaps lower. A client that was promised a rising
    /// value would take that for an old reply, and keep its caches.
    fn change_type(&self) -> u32 {
        match &self.home {
            Home::Export(export, _) if !export.options().no_client_cache => CHANGE_IS_CTIME,
            _ => CHANGE_IS_UNDEFINED,
        }
    }
}

fn put_time(out: &mut Encoder, time: Time) {
    out.u64(time.secs.cast_unsigned());
    out.u32(time.nanos);
}
