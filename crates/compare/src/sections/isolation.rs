//! How long cached calls take while other calls wait for a slow disk.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::path::Path;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use testkit::client::nfs3::{Handle, Stable};
use testkit::client::rpc::{Call, Connection, Route};

use super::Run;
use crate::report::numbers::{figure, median, percentile, verdict, whole};
use crate::report::table::Table;
use crate::rig::client::Client;
use crate::rig::disks::Disk;
use crate::rig::policy::{CALLER, Policy};
use crate::rig::process::milliseconds;
use crate::rig::{self, make_directory, make_file};

const TARGET_MS: f64 = 5.0;
const REQUESTS_PER_SECOND: u32 = 100;
/// Between a cached call's reply and the next such call.
const PAUSE: Duration = Duration::from_millis(1);

/// Of files and of places in a file. More than the disk can serve in a run.
const COLD: u32 = 2000;
/// Further apart than the kernel reads ahead for a call on its own.
const COLD_SPACING: u32 = 64 << 10;
const BLOCK: u32 = 4096;
const WRITERS: u32 = 8;

#[derive(Clone, Copy)]
enum Slow {
    Read,
    Write,
    Lookup,
}

/// A name, and which calls wait, how many at a time.
const ROWS: [(&str, Slow, usize); 5] = [
    ("Nothing", Slow::Read, 0),
    ("8 cold READs (announced)", Slow::Read, 8),
    ("8 stable WRITEs (announced)", Slow::Write, 8),
    ("8 cold LOOKUPs (unannounced)", Slow::Lookup, 8),
    ("64 cold LOOKUPs (unannounced)", Slow::Lookup, 64),
];

pub(super) fn measure(run: &Run) -> String {
    let contents = rig::folder();
    fill(contents.path());
    let disk = Disk::slow(contents.path(), REQUESTS_PER_SECOND);
    let server = Policy::USUAL.launch(&run.binary, &disk.root, "sync").start();
    let client = Policy::USUAL.mount(&server, &disk.root);
    let mut slow_calls = SlowCalls::new(&client);

    let file = client.find("cached");
    let cached = [
        client.getattr(&file),
        client.lookup(&client.root, "cached"),
        client.read(&file, 0, BLOCK),
    ];
    let mut same = client.route.connect();
    let mut other = Route { source: Ipv4Addr::new(127, 0, 0, 2).into(), ..client.route }.connect();
    Client::run(&mut same, &cached);

    let mut table = Table::new([
        "Waiting for the disk",
        "Their median, ms",
        "Another client: p99, ms",
        "Worst",
        "Under 5 ms",
        "Same connection: p99, ms",
        "Worst",
        "Under 5 ms",
    ]);
    for (name, kind, depth) in ROWS {
        let end = Instant::now() + Duration::from_secs(run.scale(6, 1));
        let (same, other) = thread::scope(|scope| {
            let other = scope.spawn(|| probe(&mut other, &cached, end, |_| None));
            let top_up = |waiting| (waiting < depth).then(|| slow_calls.next(kind));
            (probe(&mut same, &cached, end, top_up), other.join().expect("the other client"))
        });
        let waited = (depth > 0).then(|| median(same.slow));
        assert!(waited.is_none_or(|waited| waited > 4.0 * TARGET_MS), "{name} did not wait");
        let [[a, b, c], [d, e, f]] = [other.cached, same.cached].map(|times| {
            let [p99, worst] = [99, 100].map(|at| percentile(times.iter().copied(), at));
            [figure(p99), figure(worst), verdict(p99 < TARGET_MS)]
        });
        table.add([name.into(), waited.map(whole).unwrap_or_default(), a, b, c, d, e, f]);
    }
    table.to_string()
}

/// In milliseconds.
#[derive(Default)]
struct Times {
    cached: Vec<f64>,
    slow: Vec<f64>,
}

/// Makes the cached calls in turn, one at a time. Before each it sends whatever slow calls
/// `top_up` has, given how many are waiting. So every slow call has a cached one right behind it.
fn probe(
    connection: &mut Connection,
    cached: &[Call],
    end: Instant,
    mut top_up: impl FnMut(usize) -> Option<Call>,
) -> Times {
    let mut times = Times::default();
    let mut waiting = HashMap::new();
    for call in cached.iter().cycle().take_while(|_| Instant::now() < end) {
        while let Some(slow) = top_up(waiting.len()) {
            connection.send(&slow.record());
            waiting.insert(slow.xid, Instant::now());
        }
        let sent = Instant::now();
        connection.send(&call.record());
        while let Some(since) = waiting.remove(&Client::receive(connection)) {
            times.slow.push(milliseconds(since.elapsed()));
        }
        times.cached.push(milliseconds(sent.elapsed()));
        sleep(PAUSE);
    }
    while !waiting.is_empty() {
        let since = waiting.remove(&Client::receive(connection)).expect("a known xid");
        times.slow.push(milliseconds(since.elapsed()));
    }
    times
}

struct SlowCalls<'a> {
    client: &'a Client,
    large: Handle,
    directory: Handle,
    outputs: Vec<Handle>,
    /// How many there have been of each kind.
    made: [u32; 3],
}

impl<'a> SlowCalls<'a> {
    fn new(client: &'a Client) -> Self {
        let outputs = (0..WRITERS).map(|index| client.find(&format!("output-{index}"))).collect();
        let (large, directory) = (client.find("large"), client.find("cold"));
        Self { client, large, directory, outputs, made: [0; 3] }
    }

    fn next(&mut self, kind: Slow) -> Call {
        let index = self.made[kind as usize];
        self.made[kind as usize] += 1;
        assert!(index < COLD, "the disk is not slow");
        match kind {
            Slow::Read => self.client.read(&self.large, (index * COLD_SPACING).into(), BLOCK),
            Slow::Write => {
                let output = &self.outputs[(index % WRITERS) as usize];
                self.client.write(output, 0, &[2; BLOCK as usize], Stable::FileSync)
            }
            Slow::Lookup => self.client.lookup(&self.directory, &index.to_string()),
        }
    }
}

fn fill(folder: &Path) {
    let owner = CALLER.on_server();
    let file = |name: &str, size: u32| {
        make_file(&folder.join(name), &vec![1; size as usize], owner, 0o644);
    };
    file("cached", BLOCK);
    file("large", COLD * COLD_SPACING);
    (0..WRITERS).for_each(|index| file(&format!("output-{index}"), BLOCK));
    make_directory(&folder.join("cold"), owner);
    (0..COLD).for_each(|index| file(&format!("cold/{index}"), 0));
}
