//! The forms of a directory's entries (MS-FSCC 2.4).

use crate::metadata::Facts;
use crate::status::{Result, Status};
use crate::wire::{Writer, utf16};

/// What a class has between the fields that all share and the name.
#[derive(Clone, Copy)]
enum Field {
    EaSize,
    Zeros(usize),
    FileId,
    LongFileId,
}

#[derive(Clone, Copy)]
pub(super) enum Layout {
    Names,
    Described(Fields),
}

#[derive(Clone, Copy)]
pub(super) struct Fields(&'static [Field]);

impl Layout {
    pub(super) fn of(class: u8) -> Result<Self> {
        use Field::{EaSize, FileId, LongFileId, Zeros};
        const NO_SHORT_NAME: Field = Zeros(26);
        const NO_REPARSE_TAG: Field = Zeros(4);
        Ok(Self::Described(Fields(match class {
            0x01 => &[],
            0x02 => &[EaSize],
            0x03 => &[EaSize, NO_SHORT_NAME],
            0x0C => return Ok(Self::Names),
            0x25 => &[EaSize, NO_SHORT_NAME, Zeros(2), FileId],
            0x26 => &[EaSize, Zeros(4), FileId],
            0x3C => &[EaSize, NO_REPARSE_TAG, LongFileId],
            0x4E => &[EaSize, NO_REPARSE_TAG, FileId],
            0x4F => &[EaSize, NO_REPARSE_TAG, FileId, NO_SHORT_NAME],
            0x50 => &[EaSize, NO_REPARSE_TAG, FileId, LongFileId],
            0x51 => &[EaSize, NO_REPARSE_TAG, FileId, LongFileId, NO_SHORT_NAME],
            _ => return Err(Status::INVALID_INFO_CLASS),
        })))
    }

    /// Of an entry without its name.
    pub(super) fn fixed_len(self) -> usize {
        let Self::Described(Fields(fields)) = self else { return 12 };
        let len = |field: &Field| match field {
            Field::EaSize => 4,
            Field::Zeros(len) => *len,
            Field::FileId => 8,
            Field::LongFileId => 16,
        };
        64 + fields.iter().map(len).sum::<usize>()
    }

    /// As the last of a list. `facts` is called only if the class has any.
    pub(super) fn put(self, out: &mut Writer, name: &str, facts: impl FnOnce() -> Facts) {
        // Like NTFS, this server gives no index to resume from.
        out.u32(0).u32(0);
        let Self::Described(Fields(fields)) = self else {
            out.len32(utf16::len(name)).utf16(name);
            return;
        };
        let facts = facts();
        facts.put_times(out);
        out.u64(facts.size).u64(facts.allocation).u32(facts.attributes.bits());
        out.len32(utf16::len(name));
        for field in fields {
            match field {
                Field::EaSize => out.u32(facts.ea_size),
                Field::Zeros(len) => out.zeros(*len),
                Field::FileId => out.u64(facts.file_id),
                Field::LongFileId => out.u64(facts.file_id).u64(0),
            };
        }
        out.utf16(name);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_class_has_the_length_that_the_specification_gives() {
        let classes = [0x01, 0x02, 0x03, 0x0C, 0x25, 0x26, 0x3C, 0x4E, 0x4F, 0x50, 0x51];
        for (class, len) in classes.into_iter().zip([64, 68, 94, 12, 104, 80, 88, 80, 106, 96, 122])
        {
            let (layout, mut entry) = (Layout::of(class).expect("a class"), Vec::new());
            layout.put(&mut Writer::new(&mut entry), "ab", || Facts::withheld(false, 1));
            assert_eq!((layout.fixed_len(), entry.len()), (len, len + 4), "class {class:#x}");
        }
    }
}
