//! The options that say how snapshots are read.

use std::sync::Arc;

use super::list::Setting;
use super::report::{Fault, Span};
use super::values;
use crate::{Reading, Source};

/// Of mirrors, and of authorities, in one entry.
const MAX_LISTED: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ReadingOption {
    Mirror,
    Authority,
    Serial,
}

#[derive(Clone, Default)]
pub(super) struct ReadingDraft {
    reading: Arc<Reading>,
    /// The first option of any kind, and the first that is about one snapshot in particular.
    first: Option<Span>,
    first_particular: Option<Span>,
}

impl ReadingDraft {
    pub(super) fn set(&mut self, option: ReadingOption, setting: &Setting) -> Result<(), Fault> {
        let span = setting.name.span;
        self.first.get_or_insert(span);
        if option != ReadingOption::Authority {
            self.first_particular.get_or_insert(span);
        }
        let reading = Arc::make_mut(&mut self.reading);
        let (list, word) = match option {
            ReadingOption::Mirror => (&mut reading.mirrors, setting.word("https://host/repo")?),
            ReadingOption::Authority => (&mut reading.authorities, setting.word("KEY.NAME@URL")?),
            ReadingOption::Serial => {
                let word = setting.word("12")?;
                let refusal = || word.is_not("a serial number", "write a whole number");
                reading.serial = Some(word.parse().ok_or_else(refusal)?);
                return Ok(());
            }
        };
        let text = values::text(word)?;
        if !list.contains(&text) {
            if list.len() == MAX_LISTED {
                let message = format!("more than {MAX_LISTED} of {}", setting.name.cited());
                return Err(Fault::new(span, message, "keep the nearest"));
            }
            list.push(text);
        }
        Ok(())
    }

    /// Gives `source` these options, unless they mean nothing to it.
    pub(super) fn complete(&self, mut source: Source) -> Result<Source, Fault> {
        let misplaced = match &mut source {
            Source::Local(_) | Source::Memory | Source::Nfs(_) | Source::Plugin(_) => self.first,
            Source::Snapshot { reading, .. } => {
                reading.clone_from(&self.reading);
                None
            }
            Source::Automount(reading) => {
                reading.clone_from(&self.reading);
                self.first_particular
            }
        };
        misplaced.map_or(Ok(source), |span| {
            let help = "remove it, or name a snapshot as the source: `KEY.NAME@URL`";
            Err(Fault::new(span, "this option is for a snapshot, which the source is not", help))
        })
    }
}
