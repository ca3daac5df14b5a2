//! One connection's part in a workload.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use indicatif::ProgressBar;

use crate::call::{Action, Answer, Call, Name};
use crate::client::{Client, Server, Task, Traffic};
use crate::error::{Error, Outcome};
use crate::fixture::{DATA, Fixture, spans};
use crate::ledger::Ledger;
use crate::operations::Operations;
use crate::options::{Length, Workload};
use crate::progress;
use crate::report::Latencies;

/// How often a worker tells the progress bar.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// A stretch of load, which all workers share.
pub(crate) struct Stretch {
    pub start: Instant,
    length: Length,
    failed: AtomicBool,
    bar: ProgressBar,
}

impl Stretch {
    pub(crate) fn new(stage: String, length: Length) -> Self {
        let steps = match length {
            Length::Time(time) => nanoseconds(time),
            Length::Operations(count) => count,
        };
        let bar = progress::bar(stage, steps);
        Self { start: Instant::now(), length, failed: AtomicBool::new(false), bar }
    }
}

pub(crate) struct Worker<'a> {
    index: u64,
    workload: Workload,
    fixture: &'a Fixture,
    client: Client<'a>,
    operations: Operations<'a>,
    ledger: Ledger,
    /// Of the latest stretch.
    pub latencies: Latencies,
}

impl<'a> Worker<'a> {
    pub(crate) fn connect(
        server: &'a Server,
        fixture: &'a Fixture,
        workload: Workload,
        index: u64,
    ) -> Result<Self, Error> {
        Ok(Self {
            index,
            workload,
            fixture,
            client: server.connect(server.options.depth)?,
            operations: Operations::new(workload, fixture, server.options, index),
            ledger: Ledger::default(),
            latencies: Latencies::new(),
        })
    }

    /// Opens and makes the files that the workload needs.
    pub(crate) fn prepare(&mut self) -> Result<(), Error> {
        let Self { client, operations, ledger, fixture, .. } = self;
        // NULL needs no session, and would not renew its lease.
        if self.workload != Workload::Null {
            client.sign_in()?;
        }
        if self.workload.reads() {
            (operations.data, _) = client.find(fixture.top.call(Action::Open(DATA)))?;
        }
        if self.workload.writes() {
            let name = Name::plain("connection").numbered(self.index);
            let directory = ledger.make(client, &fixture.top, Action::MakeDirectory, name)?;
            operations.directory = directory;
            operations.output =
                ledger.make(client, &directory, Action::Create, Name::plain("output"))?;
        }
        Ok(())
    }

    /// Starts operations until the stretch is over, and finishes them.
    pub(crate) fn load(&mut self, stretch: &Stretch) -> Result<(), Error> {
        let server = self.client.server;
        let left = match stretch.length {
            Length::Time(_) => u64::MAX,
            Length::Operations(count) => {
                let workers = u64::from(server.options.connections);
                count / workers + u64::from(self.index < count % workers)
            }
        };
        self.client.traffic = Traffic::default();
        self.latencies.clear();
        let now = Instant::now();
        let outcome = self.client.run(&mut Load {
            server,
            stretch,
            operations: &mut self.operations,
            latencies: &mut self.latencies,
            began: vec![None; server.options.depth.into()],
            left,
            now,
            shown: (now, 0),
        });
        outcome.inspect_err(|_| stretch.failed.store(true, Ordering::Relaxed))
    }

    /// Of the latest stretch, and what has followed it.
    pub(crate) fn traffic(&self) -> Traffic {
        self.client.traffic
    }

    pub(crate) fn has_written(&self) -> bool {
        self.operations.written > 0
    }

    pub(crate) fn commit(&mut self) -> Result<(), Error> {
        let commit = self.has_written().then(|| self.operations.output.call(Action::Commit));
        self.client.perform(commit)
    }

    /// Checks that the server has what it was sent.
    pub(crate) fn read_back(&mut self) -> Result<(), Error> {
        let spans = spans(self.operations.written, self.client.server);
        self.client.perform(spans.map(|span| self.operations.output.call(Action::Read(span))))
    }

    /// Gives up what the server holds for this connection.
    pub(crate) fn leave(&mut self) -> Result<(), Error> {
        let Self { client, operations, .. } = self;
        client.close(&operations.data).and(client.close(&operations.output)).and(client.sign_out())
    }

    /// What it has made.
    pub(crate) fn into_ledger(mut self) -> Ledger {
        self.operations.note_files(&mut self.ledger);
        self.ledger
    }
}

/// Times operations, and decides whether to start another.
struct Load<'a, 'b> {
    server: &'a Server<'a>,
    stretch: &'a Stretch,
    operations: &'a mut Operations<'b>,
    latencies: &'a mut Latencies,
    /// When each slot's latest operation began.
    began: Vec<Option<Instant>>,
    /// How many more may be started.
    left: u64,
    /// When the latest operation ended, which is when the next begins.
    now: Instant,
    /// When the bar was last told, and of how many operations.
    shown: (Instant, u64),
}

impl Task for Load<'_, '_> {
    fn start(&mut self, slot: usize) -> Option<Call> {
        let is_late = match self.stretch.length {
            // However short the stretch, each slot has one operation to show for it.
            Length::Time(time) => {
                self.began[slot].is_some() && self.now >= self.stretch.start + time
            }
            Length::Operations(_) => false,
        };
        if is_late || self.stretch.failed.load(Ordering::Relaxed) || self.server.is_interrupted() {
            return None;
        }
        self.left = self.left.checked_sub(1)?;
        self.began[slot] = Some(self.now);
        Some(self.operations.start(slot))
    }

    fn follow(&mut self, slot: usize, call: &Call, answer: Answer) -> Outcome<Option<Call>> {
        let next = self.operations.follow(slot, call, answer)?;
        if let (None, Some(began)) = (&next, self.began[slot]) {
            self.now = Instant::now();
            self.latencies.record(nanoseconds(self.now - began));
            if self.now >= self.shown.0 + PROGRESS_INTERVAL {
                self.show_progress();
            }
        }
        Ok(next)
    }
}

impl Load<'_, '_> {
    fn show_progress(&mut self) {
        let Stretch { start, length, bar, .. } = self.stretch;
        let done = self.latencies.count();
        match length {
            Length::Time(_) => bar.set_position(nanoseconds(self.now - *start)),
            Length::Operations(_) => bar.inc(done - self.shown.1),
        }
        self.shown = (self.now, done);
    }
}

fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}
