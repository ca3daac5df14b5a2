//! Counts the instructions that a server runs for each operation, the kernel's included.
//!
//! Server and client both run in a guest whose clock ticks once for each instruction, so the
//! server's CPU time is the count. The client is this program, started there with a [`Job`]. It
//! makes the same calls every time.

use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::{lchown, symlink};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use testkit::client::nfs3::{Handle, Stable};
use testkit::client::rpc::{Call, Connection};
use testkit::{Clock, Guest, shell};

use crate::report::numbers::median;
use crate::rig::client::Client;
use crate::rig::policy::{CALLER, OWNERS, Policy, User};
use crate::rig::process::cpu_time;
use crate::rig::{self, make_directory, make_file};
use crate::sections::Run;

/// The environment variable that holds the job, as JSON.
pub(crate) const JOB: &str = "TABARD_BENCHMARK_JOB";

/// The shares of the NFSSTONE mix are published in tenths of a percent, and add up to this.
const CALLS_IN_A_ROUND: u32 = 994;
/// Has no factor in common with [`CALLS_IN_A_ROUND`], so its multiples shuffle a round.
const STRIDE: u32 = 389;
const BLOCK: u32 = 8192;
const BLOCKS: u32 = 128;

/// Long enough for the work that a server puts off, such as writing its index.
const SETTLING: Duration = Duration::from_millis(700);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Subject {
    Tabard(Policy),
    /// Once in a guest's life.
    Linux,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Load {
    Getattr,
    Lookup,
    Read,
    Mix,
    /// Of 1,000 files that belong to the caller.
    OwnListing,
    /// Of 1,000 files that belong to as many others, and that the caller may see.
    OthersListing,
}

#[derive(Serialize, Deserialize)]
struct Job {
    binary: PathBuf,
    subject: Subject,
    loads: Vec<Load>,
    rounds: u32,
}

pub(crate) struct Counter<'a> {
    guest: Guest,
    run: &'a Run,
}

impl<'a> Counter<'a> {
    pub(crate) fn boot(run: &'a Run) -> Self {
        Self { guest: Guest::boot(Clock::Instructions), run }
    }

    /// Starts a server, and returns its instructions for one operation of each load.
    pub(crate) fn count<const N: usize>(&mut self, subject: Subject, loads: [Load; N]) -> [f64; N] {
        let rounds = if self.run.quick { 1 } else { 5 };
        let job = Job { binary: self.run.binary.clone(), subject, loads: loads.into(), rounds };
        let job = serde_json::to_string(&job).expect("paths in UTF-8");
        let program = &self.run.this_program;
        let output = self.guest.run(&format!("export TMPDIR=/run {JOB}='{job}'\n{program:?}"));
        let counts: Vec<f64> = serde_json::from_str(&output).expect("counts from the guest");
        counts.try_into().expect("a count for each load")
    }
}

pub(crate) fn work_in_guest(job: &str) {
    let job: Job = serde_json::from_str(job).expect("a job");
    let folder = rig::folder();
    let folder = folder.path();
    fill(folder);
    let counts = match job.subject {
        Subject::Tabard(policy) => {
            let server = policy.launch(&job.binary, folder, "async").start();
            job.count(policy.mount(&server, folder), &[server.pid()])
        }
        Subject::Linux => {
            let (client, threads) = start_linux_server(folder);
            job.count(client, &threads)
        }
    };
    println!("{counts:?}");
}

impl Job {
    /// Medians of the rounds, after two that fill the caches.
    fn count(&self, client: Client, server: &[u32]) -> Vec<f64> {
        let spent = || server.iter().copied().map(cpu_time).sum::<Duration>();
        let mut worker = Worker::new(client);
        let mut count = |load| {
            worker.round(load);
            worker.round(load);
            sleep(SETTLING);
            median((0..self.rounds).map(|_| {
                let before = spent();
                let operations = worker.round(load);
                (spent() - before).as_nanos() as f64 / f64::from(operations)
            }))
        };
        self.loads.iter().map(|&load| count(load)).collect()
    }
}

/// Returns a client, and the server's threads.
fn start_linux_server(folder: &Path) -> (Client, Vec<u32>) {
    const NFS_PORT: u16 = 2049;
    const MOUNT_PORT: u16 = 20048;
    shell(&format!(
        "modprobe nfsd; mount -t nfsd nfsd /proc/fs/nfsd
        mkdir -p /run/rpcbind; rpcbind
        exportfs -i -o rw,async,insecure,no_subtree_check,fsid=1 127.0.0.1:{folder:?}
        rpc.mountd --port {MOUNT_PORT}
        rpc.nfsd --no-nfs-version 4 8"
    ));
    let threads = shell("grep -lx nfsd /proc/[0-9]*/comm | cut -d / -f 3");
    let at = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    let client = Client::mount(at(NFS_PORT), at(MOUNT_PORT), folder, CALLER.on_server());
    (client, threads.lines().map(|pid| pid.parse().expect("a process id")).collect())
}

/// Whatever is only read belongs to others, as that gives the layers the most to do.
fn fill(folder: &Path) {
    let (caller, other) = (CALLER.on_server(), User::owner(1).on_server());
    make_directory(&folder.join("own"), caller);
    make_directory(&folder.join("others"), other);
    make_directory(&folder.join("new"), caller);
    for index in 0..OWNERS {
        make_file(&folder.join("own").join(name(index)), b"", caller, 0o644);
        let owner = User::owner(index).on_server();
        make_file(&folder.join("others").join(name(index)), b"", owner, 0o644);
    }
    let data = vec![1; (BLOCK * BLOCKS) as usize];
    make_file(&folder.join("input"), &data, other, 0o644);
    make_file(&folder.join("output"), &data, caller, 0o644);
    let link = folder.join("link");
    symlink("input", &link).and_then(|()| lchown(&link, Some(other), Some(other))).expect("a link");
}

fn name(index: u32) -> String {
    format!("file-{index:04}")
}

struct Worker {
    client: Client,
    connection: Connection,
    own: Handle,
    others: Handle,
    /// The files in `others`.
    files: Vec<Handle>,
    new: Handle,
    input: Handle,
    output: Handle,
    link: Handle,
    rounds: u32,
}

impl Worker {
    fn new(client: Client) -> Self {
        let [own, others, new, input, output, link] =
            ["own", "others", "new", "input", "output", "link"].map(|name| client.find(name));
        let mut files = Vec::new();
        client.list(&others, |page| files.extend(page.into_iter().flat_map(|entry| entry.handle)));
        let connection = client.route.connect();
        Self { client, connection, own, others, files, new, input, output, link, rounds: 0 }
    }

    /// Returns how many operations that was.
    fn round(&mut self, load: Load) -> u32 {
        self.rounds += 1;
        let call = match load {
            Load::Getattr => Self::getattr,
            Load::Lookup => Self::lookup,
            Load::Read => Self::read,
            Load::Mix => Self::mixed,
            Load::OwnListing => return self.list(&self.own),
            Load::OthersListing => return self.list(&self.others),
        };
        let turns = (0..CALLS_IN_A_ROUND).map(|turn| turn * STRIDE % CALLS_IN_A_ROUND);
        let calls = Vec::from_iter(turns.map(|index| call(self, index)));
        Client::run(&mut self.connection, &calls);
        CALLS_IN_A_ROUND
    }

    fn list(&self, dir: &Handle) -> u32 {
        self.client.list_expecting(dir, OWNERS);
        1
    }

    fn getattr(&self, index: u32) -> Call {
        self.client.getattr(&self.files[index as usize])
    }

    fn lookup(&self, index: u32) -> Call {
        // The mix has few indexes for this, and they should still reach owners all over the span.
        self.client.lookup(&self.others, &name(index * STRIDE % OWNERS))
    }

    fn read(&self, index: u32) -> Call {
        self.client.read(&self.input, offset(index), BLOCK)
    }

    fn mixed(&self, index: u32) -> Call {
        let data = &[2; BLOCK as usize];
        match index {
            0..530 => self.lookup(index),
            530..850 => self.read(index),
            850..925 => self.client.readlink(&self.link),
            925..948 => self.getattr(index),
            948..980 => self.client.write(&self.output, offset(index), data, Stable::Unstable),
            _ => self.client.create(&self.new, &format!("{}-{index}", self.rounds)),
        }
    }
}

fn offset(index: u32) -> u64 {
    u64::from(index % BLOCKS * BLOCK)
}
