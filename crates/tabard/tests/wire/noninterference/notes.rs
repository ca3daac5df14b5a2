//! What a client is told, as text that is the same for any two folders with the same contents.

use std::cell::RefCell;
use std::fmt::Debug;

use super::steps::Step;
use super::survey::Survey;

/// Stands around a file's number, until that is replaced by the file's path.
const MARK: char = '§';
/// The time that files start with, and that clients set.
pub(super) const LONG_AGO: u32 = 1_000_000_000;

/// All the replies to one step.
#[derive(Default)]
pub(super) struct Answer {
    pub lines: Vec<String>,
    /// The last one.
    pub refusal: Option<String>,
    /// How many files the client had met before.
    pub met_before: usize,
}

impl Answer {
    /// Names files by their paths, and adds what else the step has led to.
    pub(super) fn complete(&mut self, files: &Survey, heard: Vec<String>) {
        let path = |number: &str| {
            let number = number.parse::<u64>().unwrap();
            files.0.iter().find(|file| file.number == number).map_or("(gone)", |it| &*it.path)
        };
        for line in &mut self.lines {
            let parts = line.split(MARK).enumerate();
            *line = parts.map(|(at, part)| if at % 2 == 1 { path(part) } else { part }).collect();
        }
        self.lines.extend(heard.into_iter().chain(files.visible()));
    }
}

#[derive(Default)]
pub(super) struct Notes {
    pub answer: RefCell<Answer>,
    /// Handles, in the order in which they first came.
    pub met: RefCell<Vec<Vec<u8>>>,
}

impl Notes {
    pub(super) fn add(&self, line: String) {
        self.answer.borrow_mut().lines.push(line);
    }

    /// Notes a reply as `show` puts it, and passes it on.
    pub(super) fn masked<T, E: Debug>(
        &self,
        reply: Result<T, E>,
        show: impl FnOnce(&T) -> String,
    ) -> Option<T> {
        match &reply {
            Ok(value) => self.add(show(value)),
            Err(refusal) => {
                self.add(format!("refused: {refusal:?}"));
                self.answer.borrow_mut().refusal = Some(format!("{refusal:?}"));
            }
        }
        reply.ok()
    }

    pub(super) fn whole<T: Debug, E: Debug>(&self, reply: Result<T, E>) -> Option<T> {
        self.masked(reply, |value| format!("{value:?}"))
    }

    /// Tells one file's handle from another's, and no more.
    pub(super) fn handle(&self, bytes: &[u8]) -> String {
        let mut met = self.met.borrow_mut();
        let number = met.iter().position(|known| known == bytes).unwrap_or_else(|| {
            met.push(bytes.to_vec());
            met.len() - 1
        });
        format!("handle {number} of {} bytes", bytes.len())
    }

    pub(super) fn earlier_handle(&self, step: &Step) -> Option<Vec<u8>> {
        let met = self.met.borrow();
        Some(met[step.earlier?.checked_rem(met.len())?].clone())
    }
}

pub(super) fn file(number: impl Into<u64>) -> String {
    format!("file /{MARK}{}{MARK}", number.into())
}

/// Exact, unless it comes from the clock.
pub(super) fn time(seconds: impl Into<i64>, fraction: impl Into<i64>) -> String {
    match seconds.into() {
        seconds if seconds > LONG_AGO.into() => "lately".into(),
        seconds => format!("{seconds}+{}", fraction.into()),
    }
}

/// The size, link count and times of a directory are a listed leak.
pub(super) fn unless_dir(is_dir: bool, activity: impl Debug) -> String {
    if is_dir { String::new() } else { format!("{activity:?}") }
}
