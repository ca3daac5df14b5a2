//! A run from start to end: build the files, measure each workload, remove the files.

use std::io;
use std::panic::resume_unwind;
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::thread;
use std::time::{Duration, Instant};

use crate::call::{File, Name};
use crate::client::Server;
use crate::error::{Cause, Error};
use crate::fixture::Fixture;
use crate::ledger::Ledger;
use crate::options::{Length, Options, Workload};
use crate::report::{Measurement, Report};
use crate::usage::{self, Usage};
use crate::worker::{Stretch, Worker};

/// Calls in flight while files are made and removed.
const HOUSEKEEPING_DEPTH: u16 = 8;

/// Measures each workload, and passes on its report at once. Setting `interrupted` ends the run
/// early, as a failure. However it ends, its files are removed if the server allows.
pub fn run(
    options: &Options,
    interrupted: &AtomicBool,
    mut report: impl FnMut(Report),
) -> Result<(), Error> {
    server_usage(options)?;
    let (server, root) = Server::mount(options, interrupted)?;
    let name = Name::plain("tabard-bench").numbered(fastrand::u64(..));
    let mut run = Run { server: &server, ledger: Ledger::default() };

    let outcome = run.build(&root, name).and_then(|fixture| {
        options.prepare.as_deref().map_or(Ok(()), prepare)?;
        options.workloads.iter().try_for_each(|&workload| {
            report(run.workload(&fixture, workload).map_err(|error| error.during(workload))?);
            Ok(())
        })
    });
    let removed = remove(&server, &mut run.ledger, outcome.is_err())
        .map_err(|error| error.during(format_args!("{name} is left in the export")));
    match (outcome, removed) {
        (Err(first), Err(later)) => Err(first.followed_by(&later)),
        (outcome, removed) => outcome.and(removed),
    }
}

/// Each stage connects anew, so no connection or lease lies idle while a workload runs.
struct Run<'a> {
    server: &'a Server<'a>,
    ledger: Ledger,
}

impl Run<'_> {
    fn build(&mut self, root: &File, name: Name) -> Result<Fixture, Error> {
        const STAGE: &str = "making the files";
        if self.server.options.workloads.iter().all(|workload| *workload == Workload::Null) {
            return Ok(Fixture::NONE);
        }
        let client = self.server.connect(HOUSEKEEPING_DEPTH)?;
        let fixture = client.visit(|client| Fixture::build(client, &mut self.ledger, root, name));
        let fixture = fixture.map_err(|error| error.during(STAGE))?;
        self.server.check_not_interrupted(STAGE).map(|()| fixture)
    }

    fn workload(&mut self, fixture: &Fixture, workload: Workload) -> Result<Report, Error> {
        let server = self.server;
        let connect = |index| Worker::connect(server, fixture, workload, index);
        let indexes = 0..server.options.connections.into();
        let mut workers = indexes.map(connect).collect::<Result<Vec<_>, _>>()?;

        let measured = measure(server, &mut workers, workload);
        let left = in_parallel(&mut workers, Worker::leave);
        let mut made = Ledger::default();
        workers.into_iter().for_each(|worker| made.append(worker.into_ledger()));
        let report = measured.and_then(|report| {
            left?;
            remove(server, &mut made, false).map(|()| report)
        });
        self.ledger.append(made);
        report
    }
}

/// What it prints goes to stderr, so that it is not taken for a report.
fn prepare(command: &str) -> Result<(), Error> {
    let cause = match Command::new("/bin/sh").args(["-c", command]).stdout(io::stderr()).status() {
        Ok(status) if status.success() => return Ok(()),
        Ok(status) => Cause::Other(format!("it ended with {status}")),
        Err(error) => error.into(),
    };
    Err(cause.during("the command of --prepare"))
}

fn measure(server: &Server, workers: &mut [Worker], workload: Workload) -> Result<Report, Error> {
    let options = server.options;
    in_parallel(workers, Worker::prepare)?;
    if !options.warmup.is_zero() {
        let warmup = Stretch::new(format!("{workload}: warming up"), Length::Time(options.warmup));
        in_parallel(workers, |worker| worker.load(&warmup))?;
    }

    let (server_before, client_before) = (server_usage(options)?, own_cpu()?);
    let stretch = Stretch::new(workload.to_string(), options.length);
    in_parallel(workers, |worker| worker.load(&stretch))?;
    let drained = Instant::now();
    let mut end = drained;
    if workers.iter().any(Worker::has_written) {
        in_parallel(workers, Worker::commit)?;
        end = Instant::now();
    }
    let (client_after, server_after) = (own_cpu()?, server_usage(options)?);

    let measurement = Measurement {
        time: end - stretch.start,
        commit_time: end - drained,
        client_cpu: client_after.saturating_sub(client_before),
        server: server_after.zip(server_before).map(|(after, before)| after.since(before)),
    };
    let report = Report::new(workload, options, &measurement, workers);
    in_parallel(workers, Worker::read_back).map_err(|error| error.during("reading back"))?;
    server.check_not_interrupted("measuring").map(|()| report)
}

fn remove(server: &Server, ledger: &mut Ledger, in_doubt: bool) -> Result<(), Error> {
    if ledger.is_empty() {
        return Ok(());
    }
    server.connect(HOUSEKEEPING_DEPTH)?.visit(|client| ledger.remove(client, in_doubt))
}

/// Gives each worker a thread, waits for them all, and returns the first one's failure.
fn in_parallel<'a>(
    workers: &mut [Worker<'a>],
    work: impl Fn(&mut Worker<'a>) -> Result<(), Error> + Sync,
) -> Result<(), Error> {
    thread::scope(|scope| {
        let spawn = |worker| thread::Builder::new().spawn_scoped(scope, || work(worker));
        let threads: Vec<_> = workers.iter_mut().map(spawn).collect();
        threads.into_iter().try_for_each(|thread| {
            let thread =
                thread.map_err(|error| Cause::Io(error).during("cannot start a thread"))?;
            thread.join().unwrap_or_else(|panic| resume_unwind(panic))
        })
    })
}

fn server_usage(options: &Options) -> Result<Option<Usage>, Error> {
    let of = |pid| {
        usage::of_tree(pid).map_err(|error| Cause::Io(error).during(format_args!("process {pid}")))
    };
    options.pid.map(of).transpose()
}

fn own_cpu() -> Result<Duration, Error> {
    usage::own_cpu().map_err(|error| Cause::Io(error).during("cannot read the CPU clock"))
}
