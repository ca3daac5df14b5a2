//! What a run has made on the server. Only these names are ever removed, and never what a listing
//! shows, so nothing of anyone else's can be.

use crate::call::{Action, Answer, Call, File, Name};
use crate::client::{Client, Task};
use crate::error::{Cause, Error, Outcome};
use crate::progress;

#[derive(Default)]
pub(crate) struct Ledger {
    /// A directory comes before what is in it.
    entries: Vec<Entry>,
}

struct Entry {
    parent: File,
    made: Made,
}

#[derive(Clone, Copy)]
pub(crate) enum Made {
    Directory(Name),
    File(Name),
    /// So many files with this stem, numbered from 0.
    Series(Name, u64),
}

impl Ledger {
    pub(crate) fn note(&mut self, parent: &File, made: Made) {
        self.entries.push(Entry { parent: *parent, made });
    }

    pub(crate) fn append(&mut self, mut other: Self) {
        self.entries.append(&mut other.entries);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// `action` is one of those that make something.
    pub(crate) fn make(
        &mut self,
        client: &mut Client,
        parent: &File,
        action: fn(Name) -> Action,
        name: Name,
    ) -> Result<File, Error> {
        let action = action(name);
        let outcome = client.find(parent.call(action));
        // Unless the server has said no, it may have made the file, whatever became of the reply.
        let refused = |cause: &Cause| {
            matches!(cause, Cause::Status(_) | Cause::PutOff(..) | Cause::Refused(_))
        };
        if !outcome.as_ref().is_err_and(|error| refused(&error.cause)) {
            let is_directory = matches!(action, Action::MakeDirectory(_));
            self.note(parent, if is_directory { Made::Directory(name) } else { Made::File(name) });
        }
        outcome.map(|(file, _)| file)
    }

    /// Removes everything. `in_doubt` says that some of it may not be there.
    pub(crate) fn remove(&mut self, client: &mut Client, in_doubt: bool) -> Result<(), Error> {
        let total = self.entries.iter().map(|entry| entry.made.count()).sum();
        let bar = progress::bar("removing files", total);
        while let Some(Entry { parent, made }) = self.entries.last() {
            let calls = (0..made.count()).map(|number| parent.call(made.removal(number)));
            client.run(&mut Removal { calls: calls.inspect(|_| bar.inc(1)), in_doubt })?;
            self.entries.pop();
        }
        Ok(())
    }
}

impl Made {
    fn count(self) -> u64 {
        match self {
            Self::Directory(_) | Self::File(_) => 1,
            Self::Series(_, count) => count,
        }
    }

    fn removal(self, number: u64) -> Action {
        match self {
            Self::Directory(name) => Action::RemoveDirectory(name),
            Self::File(name) => Action::Remove(name),
            Self::Series(stem, _) => Action::Remove(stem.numbered(number)),
        }
    }
}

struct Removal<I> {
    calls: I,
    in_doubt: bool,
}

impl<I: Iterator<Item = Call>> Task for Removal<I> {
    fn start(&mut self, _: usize) -> Option<Call> {
        self.calls.next()
    }

    fn follow(&mut self, _: usize, _: &Call, _: Answer) -> Outcome<Option<Call>> {
        Ok(None)
    }

    fn forgives(&self, cause: &Cause) -> bool {
        self.in_doubt && matches!(cause, Cause::Status(status) if status.is_no_such_file())
    }
}
