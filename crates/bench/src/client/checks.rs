//! What must hold of an answer, whichever task made the call.

use crate::call::{Action, Answer, Kind, LINK_TARGET};
use crate::error::{Cause, Outcome, ensure};
use crate::pattern::contents;

#[derive(Default)]
pub(super) struct Checks {
    write_verifier: Option<u64>,
}

impl Checks {
    /// Returns how many bytes the call has read or written.
    pub(super) fn check(&mut self, action: &Action, answer: &Answer) -> Outcome<u32> {
        match (action, answer) {
            (Action::Read(span), Answer::Data(data)) => {
                let count = u32::try_from(data.len()).unwrap_or(u32::MAX);
                ensure!((1..=span.len).contains(&count), "{count} bytes of {} came", span.len);
                compare(data, contents(span.offset, count), span.offset)?;
                return Ok(count);
            }
            (Action::Write(span), &Answer::Written { count, verifier }) => {
                let len = span.len;
                ensure!((1..=len).contains(&count), "{count} bytes of {len} were written");
                self.check_verifier(verifier)?;
                return Ok(count);
            }
            (_, &Answer::Committed { verifier }) => self.check_verifier(verifier)?,
            (_, &Answer::Target(target)) => ensure!(target == LINK_TARGET, "the target is wrong"),
            (_, Answer::Found(_, found)) => {
                let kind = match action {
                    Action::MakeDirectory(_) => Kind::DIRECTORY,
                    Action::MakeLink(_) => Kind::LINK,
                    _ => Kind::REGULAR,
                };
                ensure!(found.kind == kind, "it is {}, not {kind}", found.kind);
                let is_full = matches!(action, Action::Create(_)) && found.size > 0;
                ensure!(!is_full, "the new file has {} bytes", found.size);
            }
            _ => {}
        }
        Ok(0)
    }

    fn check_verifier(&mut self, verifier: u64) -> Outcome {
        ensure!(
            *self.write_verifier.get_or_insert(verifier) == verifier,
            "the write verifier changed, so the server may have lost data"
        );
        Ok(())
    }
}

fn compare(data: &[u8], written: &[u8], offset: u64) -> Outcome {
    if data == written {
        return Ok(());
    }
    let alike = data.iter().zip(written).take_while(|(read, written)| read == written).count();
    Err(Cause::Other(format!("byte {} is not what was written", offset + alike as u64)))
}
