//! The bytes read from a connection, and the records in them.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use crate::connection::Broken;
use crate::limits::{BUFFER, MAX_FRAGMENTS, MAX_RECORD, OVERSHOOT, READ_AHEAD};
use crate::pool::Pool;
use crate::service::{HEADER, Service};

/// A record where it was read. The buffer is shared, so that the records behind this one can pass
/// to another worker while it runs.
pub struct Record {
    buffer: Arc<Vec<u8>>,
    range: Range<usize>,
}

/// For calling a [`Service`] without a socket, as the fuzzers do.
impl From<Vec<u8>> for Record {
    fn from(bytes: Vec<u8>) -> Self {
        Self { range: 0..bytes.len(), buffer: Arc::new(bytes) }
    }
}

impl Record {
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.range.clone()]
    }

    /// A long record has its buffer to itself. A short one is copied first.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        if Arc::strong_count(&self.buffer) > 1 {
            *self = Self { buffer: Arc::new(self.bytes().to_vec()), range: 0..self.range.len() };
        }
        &mut Arc::make_mut(&mut self.buffer)[self.range.clone()]
    }

    pub(crate) fn release(self, pool: &Pool) {
        pool.return_input(self.buffer);
    }
}

/// How far a turn may read.
#[derive(Clone, Copy)]
pub(crate) enum Reach {
    /// It begins no long record.
    Short,
    Long,
    /// To the end of the record that has begun, and no further.
    Rest,
}

#[derive(Default)]
pub(crate) struct Input {
    buffer: Option<Arc<Vec<u8>>>,
    /// The part of the buffer that has been read and not yet run.
    pending: Range<usize>,
    scan: Scan,
    progressed: bool,
}

/// What is known of the first pending record. Offsets count from its first header.
#[derive(Default)]
struct Scan {
    /// The fragments that have arrived whole, and where they end.
    fragments: usize,
    offset: usize,
    /// Where the fragment after them will end.
    needed: usize,
}

impl Scan {
    /// With fewer bytes than this, there is nothing more to learn.
    fn wanted(&self) -> usize {
        self.needed.max(self.offset + HEADER)
    }
}

impl Input {
    /// False if [`Self::next_record`] is sure to find nothing new.
    pub(crate) fn may_have_record(&self) -> bool {
        self.pending.len() >= self.scan.wanted()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    /// Whether a record has been taken since this was last asked.
    pub(crate) fn take_progress(&mut self) -> bool {
        mem::take(&mut self.progressed)
    }

    /// Takes the first record if all of it has arrived.
    pub(crate) fn next_record(&mut self, service: &dyn Service) -> Result<Option<Record>, Broken> {
        let Some(buffer) = &mut self.buffer else { return Ok(None) };
        let (pending, scan) = (&buffer[self.pending.clone()], &mut self.scan);
        loop {
            let Some(header) = pending[scan.offset..].first_chunk() else { return Ok(None) };
            let fragment = service.fragment(*header).ok_or(Broken::Header)?;
            if scan.fragments == MAX_FRAGMENTS {
                return Err(Broken::Fragments);
            }
            if fragment.len > MAX_RECORD - (scan.offset - scan.fragments * HEADER) {
                return Err(Broken::LongRecord);
            }
            scan.needed = scan.offset + HEADER + fragment.len;
            if scan.needed > pending.len() {
                return Ok(None);
            }
            scan.offset = scan.needed;
            scan.fragments += 1;
            if fragment.last {
                break;
            }
        }
        let Scan { fragments, offset, .. } = mem::take(scan);
        let start = self.pending.start;
        self.pending.start += offset;
        self.progressed = true;
        if fragments > 1 {
            join(&mut Arc::make_mut(buffer)[start..start + offset], service)?;
        }
        let range = start + HEADER..start + offset - (fragments - 1) * HEADER;
        let record = Record { buffer: Arc::clone(buffer), range };
        if offset > READ_AHEAD {
            let rest = &record.buffer[self.pending.clone()];
            self.buffer = (!rest.is_empty()).then(|| Arc::new(rest.to_vec()));
            self.pending = 0..rest.len();
        }
        Ok(Some(record))
    }

    /// Where to read to, once [`Self::next_record`] has found nothing. The space may be empty.
    pub(crate) fn space(&mut self, pool: &Pool, reach: Reach) -> &mut [u8] {
        let len = self.pending.len();
        let pending = mem::replace(&mut self.pending, 0..len);
        let buffer = self.buffer.get_or_insert_with(|| pool.input());
        if buffer.len() < BUFFER {
            let parked = mem::replace(buffer, pool.input());
            Arc::make_mut(buffer)[..len].copy_from_slice(&parked[pending]);
        } else if pending.start > 0 {
            Arc::make_mut(buffer).copy_within(pending, 0);
        }
        let end = match reach {
            Reach::Short if len <= READ_AHEAD => READ_AHEAD,
            Reach::Short | Reach::Long => READ_AHEAD.max(self.scan.needed + OVERSHOOT),
            Reach::Rest => self.scan.wanted(),
        };
        &mut Arc::make_mut(buffer)[len..end]
    }

    pub(crate) fn filled(&mut self, len: usize) {
        self.pending.end += len;
    }

    /// Gives the pooled buffer back unless it holds much of a long record. Returns the bytes held.
    pub(crate) fn park(&mut self, pool: &Pool) -> usize {
        let len = self.pending.len();
        let wasteful = |buffer: &mut Arc<Vec<u8>>| len == 0 || buffer.len() == BUFFER;
        if len <= READ_AHEAD
            && let Some(buffer) = self.buffer.take_if(wasteful)
        {
            let pending = mem::replace(&mut self.pending, 0..len);
            self.buffer = (len > 0).then(|| Arc::new(buffer[pending].to_vec()));
            pool.return_input(buffer);
        }
        self.buffer.as_ref().map_or(0, |buffer| buffer.len())
    }
}

/// Closes the gaps that the second and later headers make in a record.
fn join(record: &mut [u8], service: &dyn Service) -> Result<(), Broken> {
    let (mut from, mut to) = (0, HEADER);
    while let Some(header) = record[from..].first_chunk() {
        let len = service.fragment(*header).ok_or(Broken::Header)?.len;
        from += HEADER;
        record.copy_within(from..from + len, to);
        from += len;
        to += len;
    }
    Ok(())
}
