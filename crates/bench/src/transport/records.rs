//! Cutting a stream into records (RFC 5531 section 11).

use rpc::message::read_mark;

use crate::error::{Cause, Outcome, ensure};
use crate::pattern::MAX_TRANSFER;

const MARK: usize = 4;

/// The most data that is ever asked for, and ample room for what surrounds it.
const MAX_RECORD: usize = MAX_TRANSFER as usize + (16 << 10);
/// Enough for the longest record in fragments of a few hundred bytes.
const MAX_FRAGMENTS: usize = 4096;
/// What is read beyond the record in hand may have to be moved, so it is kept short.
const READ_AHEAD: usize = 64 << 10;

pub(super) struct Records {
    buffer: Vec<u8>,
    /// `buffer[start..end]` has been received, but not yet returned.
    start: usize,
    end: usize,
    /// A record of several fragments.
    joined: Vec<u8>,
}

impl Records {
    pub(super) fn new() -> Self {
        Self { buffer: vec![0; MARK + MAX_RECORD], start: 0, end: 0, joined: Vec::new() }
    }

    /// `read` is called only when more bytes are needed, and must yield at least one.
    pub(super) fn next(
        &mut self,
        mut read: impl FnMut(&mut [u8]) -> Outcome<usize>,
    ) -> Outcome<&[u8]> {
        self.joined.clear();
        for _ in 0..MAX_FRAGMENTS {
            self.fill(MARK, &mut read)?;
            let mark = self.buffer[self.start..].first_chunk().expect("it has been filled");
            let mark = read_mark(*mark);
            let (len, last) = (mark.len, mark.last);
            let room = MAX_RECORD - self.joined.len();
            ensure!(len <= room, "a reply is longer than {MAX_RECORD} bytes");

            self.fill(MARK + len, &mut read)?;
            self.start += MARK + len;
            let fragment = self.start - len..self.start;
            if last && self.joined.is_empty() {
                return Ok(&self.buffer[fragment]);
            }
            self.joined.extend_from_slice(&self.buffer[fragment]);
            if last {
                return Ok(&self.joined);
            }
        }
        Err(Cause::Other(format!("a reply has more than {MAX_FRAGMENTS} fragments")))
    }

    /// Whether nothing has been received beyond the records that were returned.
    pub(super) fn is_drained(&self) -> bool {
        self.start == self.end
    }

    fn fill(&mut self, len: usize, read: &mut impl FnMut(&mut [u8]) -> Outcome<usize>) -> Outcome {
        if self.end - self.start >= len {
            return Ok(());
        }
        if self.start == self.end || self.start + len > self.buffer.len() {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        let limit = self.buffer.len().min(self.start + READ_AHEAD.max(len + MARK));
        while self.end - self.start < len {
            self.end += read(&mut self.buffer[self.end..limit])?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    fn fragment(bytes: &[u8], last: bool) -> Vec<u8> {
        let mark = u32::try_from(bytes.len()).unwrap() | u32::from(last) << 31;
        [&mark.to_be_bytes(), bytes].concat()
    }

    /// The records of a stream that arrives in pieces, and why there are no more.
    fn cut(mut stream: &[u8], piece: u64) -> (Vec<Vec<u8>>, String) {
        let mut read = |room: &mut [u8]| match stream.by_ref().take(piece).read(room)? {
            0 => Err(Cause::Closed),
            len => Ok(len),
        };
        let (mut records, mut found) = (Records::new(), Vec::new());
        loop {
            match records.next(&mut read) {
                Ok(record) => found.push(record.to_vec()),
                Err(cause) => return (found, cause.to_string()),
            }
        }
    }

    #[test]
    fn records_are_whole_however_they_arrive() {
        let sizes = [0, 5, MAX_RECORD, 70_000, 3, MAX_RECORD - 1, 900_000, 900_000, 1];
        let records = sizes.map(|len| (1..=251).cycle().take(len).collect::<Vec<u8>>());
        let whole = records.each_ref().map(|record| fragment(record, true)).concat();
        let halved = records.each_ref().map(|record| {
            let (first, second) = record.split_at(record.len() / 2);
            [fragment(first, false), fragment(second, true)].concat()
        });
        for stream in [whole, halved.concat()] {
            for piece in [1001, u64::MAX] {
                assert!(cut(&stream, piece) == (records.to_vec(), Cause::Closed.to_string()));
            }
        }
    }

    #[test]
    fn a_record_is_bounded_in_bytes_and_fragments() {
        assert!(cut(&[0xff; 4], 1).1.contains("longer than"));
        assert!(cut(&fragment(&[0; 600_000], false).repeat(2), 4096).1.contains("longer than"));
        let in_parts = |count: usize| {
            cut(&[fragment(b"", false).repeat(count - 1), fragment(b"x", true)].concat(), 3)
        };
        assert_eq!(in_parts(MAX_FRAGMENTS).0, [b"x"]);
        assert!(in_parts(MAX_FRAGMENTS + 1).1.contains("fragments"));
        let is_whole = |len| cut(&fragment(&vec![0; len], true), 1 << 16).0.len() == 1;
        assert_eq!([1040 << 10, (1040 << 10) + 1].map(is_whole), [true, false]);
    }
}
