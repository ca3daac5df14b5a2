//! The end of what the guest's kernel, qemu and virtiofsd have printed. It says why one of them died.

use std::collections::VecDeque;
use std::io::{self, PipeReader, Read};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::sandbox::printable;

const KEPT_BYTES: usize = 8 << 10;

#[derive(Clone, Default)]
pub(super) struct Console(Arc<Mutex<VecDeque<u8>>>);

impl Console {
    /// Until all who write have gone.
    pub(super) fn follow(&self, mut output: PipeReader) -> io::Result<()> {
        let mut piece = [0; KEPT_BYTES];
        while let length @ 1.. = output.read(&mut piece)? {
            let mut kept = self.0.lock();
            kept.extend(piece[..length].iter().filter(|byte| **byte != b'\r'));
            let surplus = kept.len().saturating_sub(KEPT_BYTES);
            kept.drain(..surplus);
        }
        Ok(())
    }

    /// Safe to print.
    pub(super) fn text(&self) -> String {
        printable(self.0.lock().make_contiguous())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn only_the_end_is_kept_and_it_is_escaped() {
        let (console, (reader, mut writer)) = (Console::default(), io::pipe().unwrap());
        std::thread::spawn(move || write!(writer, "{}\r\n\x1b[2J", "x".repeat(1 << 20)));
        console.follow(reader).unwrap();
        assert_eq!(console.text(), "x".repeat(KEPT_BYTES - 5) + "\n\\u{1b}[2J");
    }
}
