//! What one operation of each workload is, on one connection.

use std::iter::{Cycle, StepBy};
use std::ops::Range;

use fastrand::Rng;

use crate::call::{Action, Answer, Call, File, Name, Span};
use crate::error::{Outcome, ensure};
use crate::fixture::{Fixture, LISTED, SMALL};
use crate::ledger::{Ledger, Made};
use crate::listing::{Listing, Position};
use crate::options::{Options, Workload};

const KIB: u32 = 1 << 10;
const MIB: u32 = 1 << 20;

const KEPT: Name = Name::plain("kept");
const TEMPORARY: Name = Name::plain("temporary");

pub(crate) struct Operations<'a> {
    workload: Workload,
    fixture: &'a Fixture,
    file_size: u64,
    random: Rng,
    slots: Vec<Slot>,
    /// The fixture's data file, as this connection has opened it.
    pub data: File,
    /// A directory, and a file in it, that are this connection's own.
    pub directory: File,
    pub output: File,
    /// How much of `output` has been written.
    pub written: u64,
    /// Where sequential reading or writing goes on.
    position: u64,
    created: u64,
    /// Which small file to read next. Connections take turns, so that one pass reads each once.
    small_files: Cycle<StepBy<Range<u64>>>,
}

/// What an operation remembers between its calls.
#[derive(Default)]
struct Slot {
    /// Which listed file it is about.
    listed: usize,
    listing: Listing,
    /// A file that it has begun to make, and has yet to remove.
    temporary: Option<Name>,
}

impl<'a> Operations<'a> {
    pub(crate) fn new(
        workload: Workload,
        fixture: &'a Fixture,
        options: &Options,
        connection: u64,
    ) -> Self {
        let files = u64::from(options.files);
        Self {
            workload,
            fixture,
            file_size: options.file_size,
            random: Rng::with_seed(connection),
            slots: (0..options.depth).map(|_| Slot::default()).collect(),
            data: File::NONE,
            directory: File::NONE,
            output: File::NONE,
            written: 0,
            position: 0,
            created: 0,
            small_files: (connection % files..files).step_by(options.connections.into()).cycle(),
        }
    }

    pub(crate) fn start(&mut self, slot: usize) -> Call {
        match self.workload {
            Workload::Null => File::NONE.call(Action::Null),
            Workload::GetAttr => self.get_attributes(slot),
            Workload::Lookup => self.look_up(slot),
            Workload::ReadDirPlus => {
                self.slots[slot].listing.restart(self.fixture);
                self.fixture.list.call(Action::List(Position::default()))
            }
            Workload::Read4k => self.read_anywhere(4 * KIB),
            Workload::Read1m => {
                let span = self.next_span(MIB);
                self.data.call(Action::Read(span))
            }
            Workload::Write1m => self.write_on(MIB),
            Workload::Read5k => {
                let number = self.small_files.next().expect("at least one file");
                self.fixture.small.call(Action::Open(LISTED.numbered(number)))
            }
            Workload::Write5k => self.create_kept(),
            Workload::Create => {
                let name = self.next_name(TEMPORARY);
                self.slots[slot].temporary = Some(name);
                self.directory.call(Action::Create(name))
            }
            // The shares of NFSSTONE in thousandths, which as published add up to 994.
            Workload::Mix => match self.random.u32(0..994) {
                0..530 => self.look_up(slot),
                530..850 => self.read_anywhere(8 * KIB),
                850..925 => self.fixture.link.call(Action::ReadLink),
                925..948 => self.get_attributes(slot),
                948..980 => self.write_on(8 * KIB),
                _ => self.create_kept(),
            },
        }
    }

    /// The operation's next call, or `None` if it is done.
    pub(crate) fn follow(
        &mut self,
        slot: usize,
        call: &Call,
        answer: Answer,
    ) -> Outcome<Option<Call>> {
        let Slot { listed, listing, temporary } = &mut self.slots[slot];
        let removal = || temporary.map(|name| self.directory.call(Action::Remove(name)));
        Ok(match (call.action, answer) {
            (_, Answer::Attributes(found)) => {
                self.fixture.listed[*listed].check(call.file.handle(), found)?;
                None
            }
            (Action::Lookup(_), Answer::Found(file, found)) => {
                self.fixture.listed[*listed].check(file.handle(), found)?;
                None
            }
            (_, Answer::Page(page)) => {
                listing.check(page, self.fixture)?.map(|next| call.file.call(Action::List(next)))
            }
            (Action::Create(_), Answer::Found(file, _)) if temporary.is_some() => {
                Some(file.call(Action::Write(Span { offset: 0, len: KIB })))
            }
            (Action::Create(_), Answer::Found(file, _)) if self.workload == Workload::Write5k => {
                Some(file.call(Action::Write(SMALL)))
            }
            (Action::Create(_), Answer::Found(file, _)) => file.close(),
            (Action::Open(_), Answer::Found(file, found)) => {
                ensure!(found.size == SMALL.len.into(), "it is {found}");
                Some(file.call(Action::Read(SMALL)))
            }
            _ if matches!(self.workload, Workload::Read5k | Workload::Write5k) => {
                call.file.close().filter(|_| !matches!(call.action, Action::Close))
            }
            (Action::Write(_), _) if temporary.is_some() => call.file.close().or_else(removal),
            (Action::Close, _) => removal(),
            (Action::Remove(_), _) => {
                *temporary = None;
                None
            }
            _ => None,
        })
    }

    /// Notes the files that operations have left in `directory`.
    pub(crate) fn note_files(&self, ledger: &mut Ledger) {
        if matches!(self.workload, Workload::Mix | Workload::Write5k) {
            ledger.note(&self.directory, Made::Series(KEPT, self.created));
        }
        for name in self.slots.iter().filter_map(|slot| slot.temporary) {
            ledger.note(&self.directory, Made::File(name));
        }
    }

    fn get_attributes(&mut self, slot: usize) -> Call {
        let index = self.choose_listed(slot);
        self.fixture.listed[index].file.call(Action::GetAttr)
    }

    fn look_up(&mut self, slot: usize) -> Call {
        let index = self.choose_listed(slot);
        self.fixture.list.call(Action::Lookup(LISTED.numbered(index as u64)))
    }

    fn choose_listed(&mut self, slot: usize) -> usize {
        self.slots[slot].listed = self.random.usize(..self.fixture.listed.len());
        self.slots[slot].listed
    }

    fn read_anywhere(&mut self, len: u32) -> Call {
        let block = self.random.u64(..self.file_size / u64::from(len));
        self.data.call(Action::Read(Span { offset: block * u64::from(len), len }))
    }

    fn write_on(&mut self, len: u32) -> Call {
        let span = self.next_span(len);
        self.written = self.written.max(self.position);
        self.output.call(Action::Write(span))
    }

    fn create_kept(&mut self) -> Call {
        let name = self.next_name(KEPT);
        self.directory.call(Action::Create(name))
    }

    /// The next block of a file, starting over where a whole one no longer fits.
    fn next_span(&mut self, len: u32) -> Span {
        let fits = self.position + u64::from(len) <= self.file_size;
        let offset = if fits { self.position } else { 0 };
        self.position = offset + u64::from(len);
        Span { offset, len }
    }

    fn next_name(&mut self, stem: Name) -> Name {
        self.created += 1;
        stem.numbered(self.created - 1)
    }
}
