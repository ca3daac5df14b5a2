//! Reading a file's data into a reply.

use std::os::fd::BorrowedFd;

use rpc::xdr::Encoder;
use vfs::{Error, ReadSink, Result};

/// Whether the data may go by reference. It is then not in the reply's buffer, and shows whatever
/// is written to the file before it is sent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Passing {
    Copied,
    MaySplice,
}

struct Sink<'a, 'b> {
    out: &'a mut Encoder<'b>,
    passing: Passing,
    spliced: usize,
}

impl ReadSink for Sink<'_, '_> {
    fn buffer(&mut self) -> &mut Vec<u8> {
        self.out.buffer()
    }

    fn splice(&mut self, file: BorrowedFd, offset: u64, count: usize) -> usize {
        let taken = match self.passing {
            Passing::Copied => 0,
            Passing::MaySplice => self.out.splice(file, offset, count),
        };
        self.spliced += taken;
        taken
    }
}

/// Encodes what `read` gives as opaque data. Returns its length, and whether it ends the file.
pub(crate) fn put_data(
    out: &mut Encoder,
    passing: Passing,
    read: impl FnOnce(&mut dyn ReadSink) -> Result<bool>,
) -> Result<(u32, bool)> {
    let len_at = out.position();
    out.u32(0);
    let start = out.position();
    let mut sink = Sink { out, passing, spliced: 0 };
    let (at_end, spliced) = (read(&mut sink)?, sink.spliced);
    let len = u32::try_from(spliced + out.position() - start).map_err(|_| Error::Io)?;
    activity::note_read(len as usize);
    out.pad();
    out.patch_u32(len_at, len);
    Ok((len, at_end))
}
