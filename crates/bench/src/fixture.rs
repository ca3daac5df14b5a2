//! The files that all connections share.

use indicatif::ProgressBar;

use crate::call::{Action, Answer, Attributes, Call, File, Kind, Name, Span};
use crate::client::{Client, Server, Task};
use crate::error::{Error, Outcome, ensure};
use crate::ledger::{Ledger, Made};
use crate::options::{MAX_DEPTH, Workload};
use crate::pattern::MAX_TRANSFER;
use crate::progress;

pub(crate) const LISTED: Name = Name::plain("file");
pub(crate) const DATA: Name = Name::plain("data");
/// The whole of a small file.
pub(crate) const SMALL: Span = Span { offset: 0, len: 5000 };

/// What none of the run's workloads uses is not made.
pub(crate) struct Fixture {
    /// Holds all the rest, among it [`DATA`].
    pub top: File,
    pub link: File,
    /// Holds the listed files, and nothing else.
    pub list: File,
    pub listed: Vec<Listed>,
    /// Holds as many files again, with the same names, which are [`SMALL`].
    pub small: File,
}

/// An empty file, as it was when it was made.
#[derive(Clone, Copy)]
pub(crate) struct Listed {
    pub file: File,
    id: u64,
}

impl Listed {
    pub(crate) fn check(&self, handle: &[u8], found: Attributes) -> Outcome {
        ensure!(handle == self.file.handle(), "the handle is not the one that the file was given");
        let made = Attributes { kind: Kind::REGULAR, size: 0, id: self.id };
        ensure!(found == made, "it is {found}, not {made}");
        Ok(())
    }
}

impl Fixture {
    pub(crate) const NONE: Self = Self {
        top: File::NONE,
        link: File::NONE,
        list: File::NONE,
        listed: Vec::new(),
        small: File::NONE,
    };

    pub(crate) fn build(
        client: &mut Client,
        ledger: &mut Ledger,
        root: &File,
        name: Name,
    ) -> Result<Self, Error> {
        let workloads = &client.server.options.workloads;
        let top = ledger.make(client, root, Action::MakeDirectory, name)?;
        let mut fixture = Self { top, ..Self::NONE };
        if workloads.contains(&Workload::Mix) {
            fixture.link = ledger.make(client, &top, Action::MakeLink, Name::plain("link"))?;
        }
        if workloads.iter().any(|workload| workload.uses_listed_files()) {
            fixture.list = ledger.make(client, &top, Action::MakeDirectory, Name::plain("list"))?;
            fixture.listed = make_series(client, ledger, &fixture.list, None)?;
        }
        if workloads.contains(&Workload::Read5k) {
            fixture.small =
                ledger.make(client, &top, Action::MakeDirectory, Name::plain("small"))?;
            make_series(client, ledger, &fixture.small, Some(SMALL))?;
        }
        if workloads.iter().any(|workload| workload.reads()) {
            let data = ledger.make(client, &top, Action::Create, DATA)?;
            fill(client, &data).and(client.close(&data))?;
        }
        Ok(fixture)
    }
}

/// Cuts the first `len` bytes of a file into transfers, and stops early if the run is interrupted.
pub(crate) fn spans(len: u64, server: &Server) -> impl Iterator<Item = Span> {
    let offsets = (0..len).step_by(MAX_TRANSFER as usize);
    offsets.take_while(|_| !server.is_interrupted()).map(move |offset| {
        let left = u32::try_from(len - offset).unwrap_or(u32::MAX);
        Span { offset, len: left.min(MAX_TRANSFER) }
    })
}

fn fill(client: &mut Client, data: &File) -> Result<(), Error> {
    let size = client.server.options.file_size;
    let bar = progress::bar("writing the data file", size);
    let spans = spans(size, client.server).inspect(|span| bar.inc(span.len.into()));
    client.perform(spans.map(|span| data.call(Action::Write(span))))?;
    client.perform([data.call(Action::Commit)])
}

fn make_series(
    client: &mut Client,
    ledger: &mut Ledger,
    list: &File,
    contents: Option<Span>,
) -> Result<Vec<Listed>, Error> {
    let server = client.server;
    let mut task = MakeSeries {
        server,
        list,
        contents,
        listed: Vec::new(),
        making: [0; _],
        bar: progress::bar("making files", server.options.files.into()),
    };
    let outcome = client.run(&mut task);
    ledger.note(list, Made::Series(LISTED, task.listed.len() as u64));
    outcome.map(|()| task.listed)
}

struct MakeSeries<'a> {
    server: &'a Server<'a>,
    list: &'a File,
    contents: Option<Span>,
    /// Has a place for each file that has been begun.
    listed: Vec<Listed>,
    /// Which file each slot is making.
    making: [usize; MAX_DEPTH as usize],
    bar: ProgressBar,
}

impl Task for MakeSeries<'_> {
    fn start(&mut self, slot: usize) -> Option<Call> {
        let index = self.listed.len();
        if index == self.server.options.files as usize || self.server.is_interrupted() {
            return None;
        }
        self.making[slot] = index;
        self.listed.push(Listed { file: File::NONE, id: 0 });
        self.bar.inc(1);
        Some(self.list.call(Action::Create(LISTED.numbered(index as u64))))
    }

    fn follow(&mut self, slot: usize, call: &Call, answer: Answer) -> Outcome<Option<Call>> {
        Ok(match answer {
            Answer::Found(file, Attributes { id, .. }) => {
                self.listed[self.making[slot]] = Listed { file, id };
                self.contents.map(|span| file.call(Action::Write(span))).or_else(|| file.close())
            }
            Answer::Written { .. } => call.file.close(),
            _ => None,
        })
    }
}
