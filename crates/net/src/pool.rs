//! Buffers that are lent for a turn, so that calls allocate nothing and idle connections hold
//! nothing. Each can take the longest record, but costs only the pages that have been touched.

use std::cell::Cell;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::limits::BUFFER;
use crate::splice::Pipes;

/// The most unused buffers kept of each kind.
const SPARES: usize = 32;

thread_local! {
    /// The reply buffer that this thread gave back last, which it can take again without a lock.
    static AT_HAND: Cell<Option<Vec<u8>>> = const { Cell::new(None) };
}

pub(crate) struct Pool {
    inputs: Mutex<Vec<Arc<Vec<u8>>>>,
    replies: Mutex<Vec<Vec<u8>>>,
    pub(crate) pipes: Pipes,
}

impl Pool {
    pub(crate) fn new(pipes: usize) -> Self {
        Self { inputs: Mutex::default(), replies: Mutex::default(), pipes: Pipes::new(pipes) }
    }

    /// An unshared buffer whose length is [`BUFFER`], with any contents.
    pub(crate) fn input(&self) -> Arc<Vec<u8>> {
        let spare = self.inputs.lock().pop();
        spare.unwrap_or_else(|| Arc::new(vec![0; BUFFER]))
    }

    /// Keeps the buffer if it came from here and nobody else still reads it.
    pub(crate) fn return_input(&self, buffer: Arc<Vec<u8>>) {
        if buffer.len() == BUFFER && Arc::strong_count(&buffer) == 1 {
            keep(&self.inputs, buffer);
        }
    }

    /// An empty buffer whose capacity is [`BUFFER`].
    pub(crate) fn reply(&self) -> Vec<u8> {
        let spare = AT_HAND.take().or_else(|| self.replies.lock().pop());
        spare.unwrap_or_else(|| Vec::with_capacity(BUFFER))
    }

    pub(crate) fn return_reply(&self, mut buffer: Vec<u8>) {
        if buffer.capacity() == BUFFER {
            buffer.clear();
            if let Some(earlier) = AT_HAND.replace(Some(buffer)) {
                keep(&self.replies, earlier);
            }
        }
    }

    pub(crate) fn clear(&self) {
        self.inputs.lock().clear();
        self.replies.lock().clear();
        self.pipes.clear();
    }
}

fn keep<T>(spares: &Mutex<Vec<T>>, buffer: T) {
    let mut spares = spares.lock();
    if spares.len() < SPARES {
        spares.push(buffer);
    }
}
