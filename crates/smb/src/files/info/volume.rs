//! What a client can ask about the storage (MS-FSCC 2.5).

use vfs::Volume;

use super::unserved;
use crate::call::Call;
use crate::files::subject::Subject;
use crate::metadata::{CLUSTER, Facts, File};
use crate::status::Result;
use crate::wire::{Writer, utf16};

const VOLUME: u8 = 1;
const SIZE: u8 = 3;
const DEVICE: u8 = 4;
const ATTRIBUTE: u8 = 5;
const CONTROL: u8 = 6;
const FULL_SIZE: u8 = 7;
const OBJECT_ID: u8 = 8;
const SECTOR_SIZE: u8 = 11;

const SECTOR: u32 = 512;
const SECTORS_PER_CLUSTER: u32 = 8;
const DISK: u32 = 0x7;
const IS_MOUNTED: u32 = 0x20;
const ALIGNED_AND_TRIMMED: u32 = 0xB;
const NO_QUOTA: u64 = u64::MAX;

/// Programs look at this name to decide whether they may use streams, ACLs and large files.
const FILE_SYSTEM: &str = "NTFS";

bitflags::bitflags! {
    struct Abilities: u32 {
        const CASE_SENSITIVE_SEARCH = 0x1;
        const CASE_PRESERVED_NAMES = 0x2;
        const UNICODE_ON_DISK = 0x4;
        const PERSISTENT_ACLS = 0x8;
        const SPARSE_FILES = 0x40;
        const NAMED_STREAMS = 0x4_0000;
        const READ_ONLY_VOLUME = 0x8_0000;
        const HARD_LINKS = 0x40_0000;
        const EXTENDED_ATTRIBUTES = 0x80_0000;
        const BLOCK_REFCOUNTING = 0x800_0000;
    }
}

/// Returns the least room in which the answer may be given.
pub(super) fn describe(
    call: &Call,
    subject: &Subject,
    class: u8,
    out: &mut Writer,
) -> Result<usize> {
    let volume = || subject.fs.volume(&subject.cx, &subject.node);
    let export_id = call.export.export_id();
    match class {
        VOLUME => {
            let root = call.fs.root(&call.cx)?;
            let label = call.export.name();
            out.time(Facts::of(File { node: &root, ..subject.file() }).created);
            out.bytes(&export_id.to_le_bytes()[..4]).len32(utf16::len(label)).u16(0).utf16(label);
            // Clients refuse less than the padded structure, however short the label.
            out.zeros(24_usize.saturating_sub(out.position()));
            return Ok(24);
        }
        ATTRIBUTE => {
            let volume = volume()?;
            out.u32(abilities(call, &volume).bits()).u32(volume.max_name_len);
            out.len32(utf16::len(FILE_SYSTEM)).utf16(FILE_SYSTEM);
            return Ok(16);
        }
        SIZE | FULL_SIZE => {
            let volume = volume()?;
            out.u64(volume.total_bytes / CLUSTER).u64(volume.available_bytes / CLUSTER);
            if class == FULL_SIZE {
                out.u64(volume.free_bytes / CLUSTER);
            }
            out.u32(SECTORS_PER_CLUSTER).u32(SECTOR)
        }
        DEVICE => out.u32(DISK).u32(IS_MOUNTED),
        CONTROL => out.zeros(24).u64(NO_QUOTA).u64(NO_QUOTA).zeros(8),
        OBJECT_ID => out.u64(export_id).u64(subject.node.attrs.fs_id).zeros(48),
        SECTOR_SIZE => {
            out.u32(SECTOR).u32(SECTOR).u32(SECTOR).u32(SECTOR).u32(ALIGNED_AND_TRIMMED).zeros(8)
        }
        _ => return Err(unserved(class, SECTOR_SIZE)),
    };
    Ok(out.position())
}

fn abilities(call: &Call, volume: &Volume) -> Abilities {
    let mut abilities = Abilities::all();
    let in_xattrs =
        Abilities::NAMED_STREAMS | Abilities::EXTENDED_ATTRIBUTES | Abilities::SPARSE_FILES;
    abilities.set(in_xattrs, volume.has_xattrs);
    abilities.set(Abilities::READ_ONLY_VOLUME, call.export.flavour().read_only);
    abilities.set(Abilities::HARD_LINKS, volume.max_links > 1);
    abilities.set(Abilities::BLOCK_REFCOUNTING, volume.can_clone);
    abilities
}
