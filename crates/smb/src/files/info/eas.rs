//! Answering a query for extended attributes (MS-SMB2 3.3.5.20.1).

use crate::call::Call;
use crate::files::subject::Subject;
use crate::metadata::ea::{self, Entry};
use crate::opens::Access;
use crate::status::{Result, Status};
use crate::wire::Writer;

const RESTART: u32 = 0x1;
const SINGLE_ENTRY: u32 = 0x2;
const INDEX_SPECIFIED: u32 = 0x4;
const ALIGNMENT: usize = 4;

pub(super) struct EaQuery<'a> {
    /// A list of those that are wanted. Without one, the open goes through them all in turn.
    pub names: &'a [u8],
    /// Counts from one.
    pub index: u32,
    pub flags: u32,
    pub room: usize,
}

impl EaQuery<'_> {
    pub(super) fn answer(&self, call: &Call, subject: &Subject, out: &mut Writer) -> Result<()> {
        subject.open.require(Access::READ_EA)?;
        let (file, state) = (subject.file(), &subject.open.slots.files.state);
        let stored = ea::names(file)?;
        let asked = ea::parse_names(self.names)?;
        let is_scan = asked.is_empty();
        let first = if is_scan { self.start(state.lock().next_ea, stored.len())? } else { 0 };
        let names = if is_scan { stored.iter().map(Vec::as_slice).collect() } else { asked };
        let most = if self.flags & SINGLE_ENTRY == 0 { usize::MAX } else { 1 };

        let (mut last, mut next) = (0, first);
        for name in names.into_iter().skip(first).take(most) {
            let value = ea::find(&stored, name).map(|name| ea::value(file, name)).transpose()?;
            let entry = Entry { name, value: &value.flatten().unwrap_or_default() };
            if out.position().next_multiple_of(ALIGNMENT) + entry.len() > self.room {
                if next == first {
                    return Err(Status::BUFFER_TOO_SMALL);
                }
                call.reply_with(Status::BUFFER_OVERFLOW);
                break;
            }
            out.start_entry(&mut last, ALIGNMENT);
            entry.put(out);
            next += 1;
        }
        if is_scan {
            state.lock().next_ea = next;
        }
        Ok(())
    }

    fn start(&self, next: usize, count: usize) -> Result<usize> {
        let (start, past_end) = match self.flags {
            _ if count == 0 => return Err(Status::NO_EAS_ON_FILE),
            flags if flags & INDEX_SPECIFIED != 0 => {
                ((self.index as usize).wrapping_sub(1), Status::NONEXISTENT_EA_ENTRY)
            }
            flags => (if flags & RESTART == 0 { next } else { 0 }, Status::NO_MORE_EAS),
        };
        if start < count { Ok(start) } else { Err(past_end) }
    }
}
