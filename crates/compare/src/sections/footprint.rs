//! Memory, the time to start, and how both hold up under many connections and files.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags, openat};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tempfile::TempDir;
use testkit::{PATIENCE, wait_for};

use super::Run;
use crate::report::numbers::{figure, median, verdict, whole};
use crate::report::table::Table;
use crate::rig::client::Client;
use crate::rig::disks::Disk;
use crate::rig::policy::Policy;
use crate::rig::process::{Daemon, cpu_time, milliseconds, peak_resident_mib, resident_mib};

const ADDRESS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 2049));
const FILES_IN_A_BRANCH: u32 = 1000;
const STARTS: u32 = 5;

/// Longer than the server puts off any work.
const REST: Duration = Duration::from_millis(1500);

pub(super) fn measure(run: &Run) -> String {
    let (files, connections) = run.scale((1_000_000, 10_000), (20_000, 1000));
    let few = files / 10;
    let disk = Disk::with_room_for(2 * files + few);
    fill(&disk.root, files, few);
    let new_site = || Site::new(&run.binary, &disk.root);

    let mut table = Table::new(["What", "Measured", "Target", "Met"]);
    let (idle, added) = hold_connections(&new_site(), connections);
    table.add_below("Resident when idle", idle, 12.0, "MiB");
    table.add_below(
        &format!("Added by {} idle connections", whole(connections)),
        added,
        100.0,
        "MiB",
    );
    let used = new_site();
    let peak = walk_tree(&used, files);
    table.add_below(&format!("Peak in a walk of {} files", whole(files)), peak, 256.0, "MiB");

    let fresh = median((0..STARTS).map(|_| new_site().start().first_reply_ms));
    table.add_below("First reply, with a new state folder", fresh, 50.0, "ms");
    let after_stop = median((0..STARTS).map(|_| used.start().stop()));
    table.add_below("First reply, with the state of that walk", after_stop, 50.0, "ms");
    let after_crash = median((0..STARTS).map(|turn| start_after_crash(&used, turn)));
    table.add_below("The same after `kill -9`", after_crash, 50.0, "ms");

    let small = || cpu_per_entry(&new_site(), "small", few);
    let (before, large) = (small(), cpu_per_entry(&new_site(), "large", files));
    let small = median([before, small(), small()]);
    for (entries, cost) in [(few, small), (files, large)] {
        let what = format!("CPU for each entry, listing {}", whole(entries));
        let [target, met] = match entries == files {
            true => [format!("≤ {} µs", figure(small)), verdict(large <= small)],
            false => Default::default(),
        };
        table.add([what, format!("{} µs", figure(cost)), target, met]);
    }
    table.to_string()
}

/// A state folder and an exports file, for one server after another.
struct Site<'a> {
    binary: &'a Path,
    export: &'a Path,
    folder: TempDir,
}

struct Running {
    server: Daemon,
    client: Client,
    first_reply_ms: f64,
}

impl<'a> Site<'a> {
    fn new(binary: &'a Path, export: &'a Path) -> Self {
        let site = Self { binary, export, folder: tempfile::tempdir().expect("making a folder") };
        fs::write(site.file("exports"), Policy::USUAL.export(export, "sync")).expect("writing");
        site
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The test kit's launcher would add milliseconds of its own.
    fn start(&self) -> Running {
        let mut command = Command::new(self.binary);
        command.args(["serve", "--no-rpcbind", "--listen", "127.0.0.1"]);
        command.arg("--exports").arg(self.file("exports")).arg("--state").arg(self.file("state"));
        command.stderr(File::create(self.file("log")).expect("making a log"));

        let start = Instant::now();
        let server = Daemon::start(&mut command);
        while TcpStream::connect(ADDRESS).is_err() {
            assert!(start.elapsed() < PATIENCE, "{:?}", fs::read_to_string(self.file("log")));
            sleep(Duration::from_micros(200));
        }
        let client = Client::mount(ADDRESS, ADDRESS, self.export, Policy::USUAL.caller());
        Running { server, client, first_reply_ms: milliseconds(start.elapsed()) }
    }
}

impl Running {
    /// Returns the time to its first reply.
    fn stop(self) -> f64 {
        self.server.terminate();
        self.first_reply_ms
    }
}

/// Returns the resident MiB without them, and what they add. Each has made one call.
fn hold_connections(site: &Site, count: u32) -> (f64, f64) {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).expect("more descriptors");
    let Running { server, client, .. } = site.start();
    sleep(REST);
    let idle = resident_mib(server.pid());

    let call = [client.getattr(&client.root)];
    let mut connections = Vec::from_iter((0..count).map(|_| {
        let mut connection = client.route.connect();
        Client::run(&mut connection, &call);
        connection
    }));
    sleep(REST);
    let added = resident_mib(server.pid()) - idle;
    // This fails if the server has saved memory by dropping any.
    connections.iter_mut().for_each(|connection| Client::run(connection, &call));
    (idle, added)
}

/// Lists every directory and asks for each file's attributes. Returns the peak in MiB.
fn walk_tree(site: &Site, files: u32) -> f64 {
    let running = site.start();
    let client = &running.client;
    let mut connection = client.route.connect();
    let mut seen = 0;
    for branch in 0..files / FILES_IN_A_BRANCH {
        client.list(&client.find(&format!("tree/{branch}")), |page| {
            let handles = page.iter().flat_map(|entry| &entry.handle);
            let calls = Vec::from_iter(handles.map(|file| client.getattr(file)));
            Client::run(&mut connection, &calls);
            seen += calls.len();
        });
    }
    assert_eq!(seen, files as usize, "files in the tree");
    wait_until_idle(&running.server);
    let peak = peak_resident_mib(running.server.pid());
    running.stop();
    peak
}

/// The server that is killed has written to its index since it started.
fn start_after_crash(site: &Site, turn: u32) -> f64 {
    let victim = site.start();
    victim.client.find(&format!("small/{}", name(turn)));
    sleep(REST);
    drop(victim);
    site.start().stop()
}

/// In µs, for a first listing and the work that it leaves behind.
fn cpu_per_entry(site: &Site, directory: &str, entries: u32) -> f64 {
    let Running { server, client, .. } = site.start();
    let directory = client.find(directory);
    let before = cpu_time(server.pid());
    client.list_expecting(&directory, entries);
    wait_until_idle(&server);
    (cpu_time(server.pid()) - before).as_secs_f64() * 1e6 / f64::from(entries)
}

fn wait_until_idle(server: &Daemon) {
    wait_for("the server to rest", || {
        let before = cpu_time(server.pid());
        sleep(REST);
        (cpu_time(server.pid()) - before < REST / 100).then_some(())
    });
}

fn fill(root: &Path, files: u32, few: u32) {
    eprintln!("  making {} files", whole(2 * files + few));
    thread::scope(|scope| {
        scope.spawn(|| fill_directory(&root.join("large"), files));
        fill_directory(&root.join("small"), few);
        for branch in 0..files / FILES_IN_A_BRANCH {
            fill_directory(&root.join(format!("tree/{branch}")), FILES_IN_A_BRANCH);
        }
    });
    // The loop device's own file is on the scratch folder's file system.
    testkit::shell(&format!("sync --file-system {root:?} \"$TMPDIR\""));
}

fn fill_directory(path: &Path, files: u32) {
    let directory = fs::create_dir_all(path).and_then(|()| File::open(path)).expect("a directory");
    for index in 0..files {
        openat(&directory, name(index), OFlags::CREATE, Mode::from(0o644)).expect("making a file");
    }
}

fn name(index: u32) -> String {
    format!("file-{index:07}")
}
