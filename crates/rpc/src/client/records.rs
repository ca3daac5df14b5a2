//! Reading records from a stream, a step at a time, so that any thread can take over.

use std::io::{self, BufReader, ErrorKind, Read};
use std::mem;
use std::sync::Arc;

use net::{MAX_FRAGMENTS, MAX_RECORD};
use rustix::net::{RecvFlags, recv};
use socket2::Socket;

use crate::message::read_mark;

/// Short replies come in one read. The rest of a long one goes straight to its place.
const READ_AHEAD: usize = 16 << 10;

pub(super) struct Records {
    stream: BufReader<Stream>,
    mark: [u8; 4],
    mark_filled: usize,
    /// Long enough for the fragments that have been announced.
    record: Vec<u8>,
    filled: usize,
    fragments: usize,
}

struct Stream {
    socket: Arc<Socket>,
    flags: RecvFlags,
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match recv(&*self.socket, buffer, self.flags)? {
            (0, _) => Err(io::Error::new(ErrorKind::UnexpectedEof, "it closed the connection")),
            (len, _) => Ok(len),
        }
    }
}

impl Records {
    pub(super) fn new(socket: Arc<Socket>) -> Self {
        let stream = Stream { socket, flags: RecvFlags::empty() };
        let stream = BufReader::with_capacity(READ_AHEAD, stream);
        Self { stream, mark: [0; 4], mark_filled: 0, record: Vec::new(), filled: 0, fragments: 0 }
    }

    /// Reads once, and returns a record if that completes one. `WouldBlock` loses nothing.
    pub(super) fn step(&mut self, flags: RecvFlags) -> io::Result<Option<Vec<u8>>> {
        self.stream.get_mut().flags = flags;
        if self.mark_filled == self.mark.len() {
            self.filled += self.stream.read(&mut self.record[self.filled..])?;
        } else {
            self.mark_filled += self.stream.read(&mut self.mark[self.mark_filled..])?;
            if self.mark_filled < self.mark.len() {
                return Ok(None);
            }
            self.begin_fragment()?;
        }
        if self.filled < self.record.len() {
            return Ok(None);
        }
        self.mark_filled = 0;
        Ok(read_mark(self.mark).last.then(|| {
            (self.filled, self.fragments) = (0, 0);
            mem::take(&mut self.record)
        }))
    }

    fn begin_fragment(&mut self) -> io::Result<()> {
        let len = read_mark(self.mark).len;
        self.fragments += 1;
        if self.fragments > MAX_FRAGMENTS || len > MAX_RECORD - self.filled {
            return Err(io::Error::new(ErrorKind::InvalidData, "its reply is too long"));
        }
        match self.filled {
            0 => self.record = vec![0; len],
            filled => self.record.resize(filled + len, 0),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::unix::net::UnixStream;

    use super::*;

    /// The length of a record that comes as `len` bytes, and then empty fragments.
    fn read((len, fragments): (usize, usize)) -> Result<usize, ErrorKind> {
        let (near, mut far) = UnixStream::pair().unwrap();
        let mut sent = u32::try_from(len).unwrap().to_be_bytes().to_vec();
        sent.resize(len + 4 * fragments, 0);
        sent[len + 4 * (fragments - 1)] = 0x80;
        std::thread::spawn(move || far.write_all(&sent));
        let mut records = Records::new(Arc::new(near.into()));
        loop {
            if let Some(record) = records.step(RecvFlags::empty()).map_err(|it| it.kind())? {
                return Ok(record.len());
            }
        }
    }

    #[test]
    fn a_reply_is_limited_in_bytes_and_in_fragments() {
        assert_eq!(read((MAX_RECORD, MAX_FRAGMENTS)), Ok(MAX_RECORD));
        let past = [(MAX_RECORD + 1, MAX_FRAGMENTS), (MAX_RECORD, MAX_FRAGMENTS + 1)];
        assert_eq!(past.map(read), [Err(ErrorKind::InvalidData); 2]);
    }
}
