//! Guesses what will be read next.

use std::ops::Range;

use parking_lot::Mutex;
use vfs::Recent;

use crate::ObjectId;

/// Files whose reading is followed.
const MAX_STREAMS: usize = 64;
/// The most that is fetched ahead of a reader. Two such fit the young half of the chunks in memory.
const MAX_WINDOW: u64 = 10 << 20;
/// How far a reader is ahead of itself, as a multiple of what it has read in a row.
const GROWTH: u64 = 8;
/// Kernels send a program's reads several at a time, and they arrive in any order.
const DISORDER: u64 = 4 << 20;
/// What must have been read in a row. Less is a look at a header.
const MIN_RUN: u64 = 256 << 10;
/// The least that is asked for at a time.
const MIN_STEP: u64 = 1 << 20;

pub(super) struct Streams(Mutex<Recent<ObjectId, Stream>>);

#[derive(Default)]
struct Stream {
    position: u64,
    run: u64,
    fetched_to: u64,
}

impl Default for Streams {
    fn default() -> Self {
        Self(Mutex::new(Recent::new(MAX_STREAMS)))
    }
}

impl Streams {
    /// Notes a read, and says which bytes to fetch now. They may lie beyond the file's end.
    pub(super) fn follow(&self, file: ObjectId, read: Range<u64>) -> Option<Range<u64>> {
        let mut streams = self.0.lock();
        let stream = streams.get_or_insert_with(file, Stream::default);
        if stream.position.abs_diff(read.start) > DISORDER {
            *stream = Stream::default();
        }
        stream.position = read.end;
        stream.run = (stream.run + (read.end - read.start)).min(MAX_WINDOW);
        let ahead =
            stream.fetched_to.max(read.end)..read.end + (stream.run * GROWTH).min(MAX_WINDOW);
        (stream.run >= MIN_RUN && ahead.end >= ahead.start + MIN_STEP).then(|| {
            stream.fetched_to = ahead.end;
            ahead
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: ObjectId = ObjectId([1; 32]);
    const READ: u64 = 128 << 10;

    #[test]
    fn a_reader_in_sequence_is_led_by_a_window_without_gaps() {
        let (streams, mut fetched_to) = (Streams::default(), 2 * READ);
        for start in (0..1000).map(|count| count * READ) {
            if let Some(ahead) = streams.follow(FILE, start..start + READ) {
                assert_eq!(ahead.start, fetched_to);
                fetched_to = ahead.end;
            }
            assert!(fetched_to <= start + READ + MAX_WINDOW);
        }
        assert!(fetched_to >= 1000 * READ + MAX_WINDOW - MIN_STEP);
    }

    #[test]
    fn scattered_reads_fetch_nothing_ahead() {
        let streams = Streams::default();
        for start in (0..100).map(|count| (count * 37 % 100) << 24) {
            assert_eq!(streams.follow(FILE, start..start + READ), None);
        }
    }
}
