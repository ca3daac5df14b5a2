//! Runs one target under libFuzzer, in the current folder. `scripts/fuzz` sets it up.
//!
//! `FUZZ_TARGET` names the target; without it, the names are printed. The file `spent` has the
//! CPU-seconds and the executions of all runs so far, and the run ends at `FUZZ_UNTIL` seconds.
//! Without that variable, the files that are named are replayed.

#![no_main]

use std::sync::{LazyLock, OnceLock};
use std::time::Duration;
use std::{env, fs, process, thread};

use fuzz::{Refusals, TARGETS, Target};
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use parking_lot::Mutex;
use rustix::process::{Signal, getpid, kill_process};
use rustix::time::{ClockId, clock_gettime};
use sys::isolation::{Namespace, enter_new};

/// Of CPU, for one input. libFuzzer's own time-out goes by the clock, and so only finds hangs.
const MOST_TIME: Duration = Duration::from_secs(5);
/// A server's threads take a few seconds to notice that it has gone.
const MOST_THREADS: usize = 400;

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).unwrap_or_else(|| {
        TARGETS.iter().for_each(|target| println!("{}", target.name));
        process::exit(if name.is_empty() { 0 } else { 2 })
    })
});
static SEEDS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| (TARGET.seeds)());
static LEDGER: OnceLock<Mutex<Ledger>> = OnceLock::new();

fuzz_target!(init: prepare(), |input: &[u8]| {
    let (start, mut refusals) = (cpu_time(), Refusals::default());
    (TARGET.run)(input, &mut refusals);
    sys::credentials::act_as_server().expect("the ids that this process began with");
    let end = cpu_time();
    assert!(end - start < MOST_TIME, "one input took {:?} of CPU", end - start);
    match LEDGER.get() {
        Some(ledger) => ledger.lock().count(end),
        None => refusals.0.iter().for_each(|why| eprintln!("refused: {why}")),
    }
});

fuzz_mutator!(|buffer: &mut [u8], len: usize, most: usize, seed: u32| {
    let mutated = fuzz::mutate(&buffer[..len], &SEEDS, seed, |step| {
        let len = step.len();
        step.resize(len + len / 4 + 64, 0);
        let room = step.len();
        let len = fuzzer_mutate(step, len, room);
        step.truncate(len);
    });
    let len = mutated.len().min(most).min(buffer.len());
    buffer[..len].copy_from_slice(&mutated[..len]);
    len
});

fn prepare() {
    let words = TARGET.words.split('|').filter(|word| !word.is_empty());
    enter_new(Namespace::Network).and(enter_new(Namespace::Mount)).expect("namespaces need root");
    testkit::shell("mount --make-rprivate /; mount -t tmpfs tmpfs /run; ip link set lo up");
    let Ok(until) = env::var("FUZZ_UNTIL") else { return };

    fs::create_dir_all("corpus").expect("a writable folder");
    for (number, seed) in SEEDS.iter().enumerate() {
        fs::write(format!("corpus/seed-{number}"), seed).expect("a writable folder");
    }
    let escaped = |word: &str| String::from_iter(word.bytes().map(|it| format!("\\x{it:02x}")));
    let dictionary = String::from_iter(words.map(|word| format!("\"{}\"\n", escaped(word))));
    fs::write("dictionary", dictionary).expect("a writable folder");
    LEDGER.get_or_init(|| Ledger::open(until.parse().expect("a number of seconds")).into());
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().expect("a time since the start")
}

struct Ledger {
    earlier_seconds: u64,
    seconds: u64,
    executions: u64,
    until: u64,
}

impl Ledger {
    fn open(until: u64) -> Self {
        let spent = fs::read_to_string("spent").unwrap_or_default();
        let mut numbers = spent.split_whitespace().map(|word| word.parse().expect("a number"));
        let (seconds, executions) = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
        Self { earlier_seconds: seconds, seconds, executions, until }
    }

    fn count(&mut self, cpu_time: Duration) {
        self.executions += 1;
        while self.executions.is_multiple_of(256) && threads() > MOST_THREADS {
            thread::sleep(Duration::from_millis(250));
        }
        let seconds = self.earlier_seconds + cpu_time.as_secs();
        if seconds == self.seconds {
            return;
        }
        self.seconds = seconds;
        let saved = fs::write("spent.new", format!("{seconds} {}\n", self.executions));
        saved.and_then(|()| fs::rename("spent.new", "spent")).expect("a writable folder");
        if seconds >= self.until {
            // libFuzzer's signal for a clean end.
            kill_process(getpid(), Signal::USR1).expect("a signal to this process");
        }
    }
}

fn threads() -> usize {
    fs::read_dir("/proc/self/task").map_or(0, Iterator::count)
}
