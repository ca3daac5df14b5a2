//! Keeping a change that lingers on a failed channel from undoing a later one (MS-SMB2 3.3.5.2.10).
//!
//! A client raises its session's channel sequence when a channel fails, and sends again what was
//! unanswered there.

use parking_lot::Mutex;

use crate::status::{Result, Status};
use crate::wire::{Flags, Header};

#[derive(Default)]
pub(crate) struct ChannelSequence(Mutex<State>);

#[derive(Default)]
struct State {
    latest: Option<u16>,
    /// The sequence of each change that is running.
    running: Vec<u16>,
}

/// A change, for as long as it runs.
pub(crate) struct Running<'a>(&'a ChannelSequence, u16);

impl ChannelSequence {
    pub(crate) fn begin(&self, header: &Header) -> Result<Running<'_>> {
        let [low, high, ..] = header.status.0.to_le_bytes();
        let (sequence, mut state) = (u16::from_le_bytes([low, high]), self.0.lock());
        if state.latest.is_some_and(|latest| sequence.wrapping_sub(latest).cast_signed() < 0) {
            return Err(Status::FILE_NOT_AVAILABLE);
        }
        state.latest = Some(sequence);
        if header.flags.contains(Flags::REPLAY) && state.running.iter().any(|it| *it != sequence) {
            return Err(Status::FILE_NOT_AVAILABLE);
        }
        state.running.push(sequence);
        Ok(Running(self, sequence))
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let running = &mut self.0.0.lock().running;
        if let Some(index) = running.iter().position(|sequence| *sequence == self.1) {
            running.swap_remove(index);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Command;

    fn write(sequence: u32, flags: Flags) -> Header {
        Header { status: Status(sequence), flags, ..Header::unsolicited(Command::WRITE) }
    }

    #[test]
    fn a_replay_waits_for_the_original_and_a_straggler_is_refused() {
        let sequence = ChannelSequence::default();
        let original = sequence.begin(&write(0xFFFF, Flags::empty())).unwrap();
        assert!(sequence.begin(&write(0, Flags::REPLAY)).is_err());
        drop(original);
        assert!(sequence.begin(&write(0, Flags::REPLAY)).is_ok());
        assert!(sequence.begin(&write(0xFFFF, Flags::empty())).is_err());
    }
}
