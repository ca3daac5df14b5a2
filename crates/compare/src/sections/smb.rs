//! SMB beside Samba: copies by smbclient, and the memory that logged-in clients take.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use testkit::{Server, shell, wait_for};

use super::{Run, in_turns};
use crate::report::numbers::{figure, median, percentile, verdict, whole};
use crate::report::table::Table;
use crate::rig::disks::Disk;
use crate::rig::make_directory;
use crate::rig::policy::{CALLER, Policy};
use crate::rig::process::{cpu_time, milliseconds, proportional_mib, with_children};
use crate::rig::realm::{Realm, USER};
use crate::rig::samba::{self, Samba};
use crate::rig::smbclient::{Protection, SHARE, Smbclient, check_terms};

const MIB: u32 = 1 << 20;
const SMALL_FILES: u32 = 1000;
const SMALL_FILE_BYTES: u32 = 5000;
const CONNECTIONS: usize = 100;

/// How many clients share the work.
const SHAPES: [(Protection, u32, &str); 3] = [
    (Protection::Signed, 1, "Signed"),
    (Protection::Signed, 4, "Signed, 4 clients"),
    (Protection::Sealed, 1, "Sealed"),
];

/// Tabard and Samba, each with a disk of its own.
struct Servers {
    tabard: Server,
    samba: Samba,
    disks: [Disk; 2],
}

#[derive(Clone, Copy)]
struct Contender<'a> {
    pid: u32,
    port: u16,
    root: &'a Path,
}

/// What is copied, by all clients together.
#[derive(Clone, Copy)]
enum Work {
    Large { mib: u32 },
    Small,
}

#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    cpu_ms: f64,
}

pub(super) fn measure(run: &Run) -> String {
    let _realm = Realm::start();
    let memory = memory(&Servers::start(run));
    let (servers, mib) = (Servers::start(run), run.scale(256, 32));
    format!(
        "Large files, {mib} MiB in all, in MiB a second:\n\n{}\n\
        {} files of 5 kB, in files a second:\n\n{}\n{memory}\n\
        Samba and smbclient are version {}.\n",
        copies(run, &servers, Work::Large { mib }),
        whole(SMALL_FILES),
        copies(run, &servers, Work::Small),
        Samba::version()
    )
}

impl Servers {
    fn start(run: &Run) -> Self {
        let disks = [(); 2].map(|()| Disk::with_room_for(SMALL_FILES));
        let options = format!("async,smb={SHARE}");
        let tabard = Policy::USUAL.launch(&run.binary, &disks[0].root, &options).start();
        Policy::USUAL.mount(&tabard, &disks[0].root);
        tabard.add_user(USER, CALLER.on_server(), CALLER.on_server());
        let servers = Self { tabard, samba: Samba::start(&disks[1].root), disks };
        for Contender { port, .. } in servers.contenders() {
            check_terms(port, Protection::Signed);
            check_terms(port, Protection::Sealed);
        }
        servers
    }

    fn contenders(&self) -> [Contender<'_>; 2] {
        let [ours, theirs] = &self.disks;
        let port = self.tabard.smb_address().port();
        [
            Contender { pid: self.tabard.pid(), port, root: &ours.root },
            Contender { pid: self.samba.pid(), port: samba::PORT, root: &theirs.root },
        ]
    }
}

fn copies(run: &Run, servers: &Servers, work: Work) -> Table<10> {
    let mut table = Table::new([
        "",
        "Tabard",
        "Samba",
        "Ratio",
        "In single rounds",
        "Target",
        "Met",
        "Tabard's CPU, ms",
        "Samba's",
        "CPU ratio",
    ]);
    for (protection, clients, shape) in SHAPES {
        let (amount, target, files, bytes) = match work {
            Work::Large { mib } => (mib, 1.3, 1, mib * MIB / clients),
            Work::Small => (SMALL_FILES, 2.0, SMALL_FILES / clients, SMALL_FILE_BYTES),
        };
        let local = tempfile::tempdir_in("/run").expect("making a folder");
        shell(&format!(
            "cd {:?}; mkdir source
            head -c {} /dev/urandom | split --bytes={bytes} --suffix-length=4 -d - source/file",
            local.path(),
            files * bytes
        ));
        let turns = in_turns(run.scale(5, 1), 2, |contender| {
            there_and_back(servers.contenders()[contender], protection, clients, local.path())
        });
        for (step, direction) in ["write", "read"].into_iter().enumerate() {
            let [ours, theirs] =
                [0, 1].map(|at| Vec::from_iter(turns[at].iter().map(|turn| turn[step])));
            let middle =
                |of: fn(&Cost) -> f64| [&ours, &theirs].map(|it| median(it.iter().map(of)));
            let (seconds, cpu) = (middle(|cost| cost.seconds), middle(|cost| cost.cpu_ms));
            let rounds = ours.iter().zip(&theirs).map(|(our, their)| their.seconds / our.seconds);
            let [least, most] = [0, 100].map(|percent| percentile(rounds.clone(), percent));
            let ratio = seconds[1] / seconds[0];
            let target = (protection == Protection::Signed).then_some(target);
            table.add([
                format!("{shape}: {direction}"),
                whole(f64::from(amount) / seconds[0]),
                whole(f64::from(amount) / seconds[1]),
                figure(ratio),
                format!("{least:.1} to {most:.1}"),
                target.map(|target| target.to_string()).unwrap_or_default(),
                target.map(|target| verdict(ratio >= target)).unwrap_or_default(),
                figure(cpu[0]),
                figure(cpu[1]),
                figure(cpu[1] / cpu[0]),
            ]);
        }
    }
    table
}

/// Each client copies `source` in `local` to a new directory of its own, and fetches it again.
fn there_and_back(to: Contender, protection: Protection, clients: u32, local: &Path) -> [Cost; 2] {
    let idle = with_children(to.pid).len();
    let names = Vec::from_iter((0..clients).map(|client| format!("copy{client}")));
    let mut clients = Vec::from_iter(names.iter().map(|name| {
        make_directory(&to.root.join(name), CALLER.on_server());
        fs::create_dir(local.join(name)).expect("making a directory");
        Smbclient::log_in(to.port, protection, &local.join("source"), name)
    }));

    let write = all_at_once(to, &mut clients, "mput *");
    for (client, name) in clients.iter_mut().zip(&names) {
        client.run(&format!("lcd ../{name}"));
    }
    let read = all_at_once(to, &mut clients, "mget *");

    for (mut client, name) in clients.into_iter().zip(&names) {
        let stored = to.root.join(name);
        shell(&format!("cd {local:?}; diff -rq source {stored:?}; diff -rq source {name}"));
        // Through the server, so that it lets go of the files before they are written back.
        client.run("del *");
        shell(&format!("cd {local:?}; rm -r {name} {stored:?}"));
    }
    wait_for("the clients' processes to end", || {
        (with_children(to.pid).len() <= idle).then_some(())
    });
    [write, read]
}

fn all_at_once(server: Contender, clients: &mut [Smbclient], command: &str) -> Cost {
    let processes = with_children(server.pid);
    let cpu = || processes.iter().copied().map(cpu_time).sum::<Duration>();
    let (cpu_before, start) = (cpu(), Instant::now());
    clients.iter_mut().for_each(|client| client.begin(command));
    clients.iter_mut().for_each(Smbclient::finish);
    Cost { seconds: start.elapsed().as_secs_f64(), cpu_ms: milliseconds(cpu() - cpu_before) }
}

fn memory(servers: &Servers) -> Table<6> {
    let [ours, theirs] = servers.contenders().map(|server| {
        let mib = || with_children(server.pid).into_iter().map(proportional_mib).sum::<f64>();
        let idle = mib();
        let log_in = |_| Smbclient::log_in(server.port, Protection::Signed, Path::new("/"), "/");
        let mut clients = Vec::from_iter((0..CONNECTIONS).map(log_in));
        clients.iter_mut().for_each(|client| client.run("ls"));
        let busy = mib();
        // None of them has been dropped.
        clients.iter_mut().for_each(|client| client.run("ls"));
        [idle, busy]
    });
    let mut table = Table::new(["Memory", "Tabard, MiB", "Samba, MiB", "Ratio", "Target", "Met"]);
    let rows = [("No connection".into(), None), (format!("{CONNECTIONS} connections"), Some(10.0))];
    for ((label, target), (ours, theirs)) in rows.into_iter().zip(ours.into_iter().zip(theirs)) {
        let ratio = theirs / ours;
        let met = target.map(|target| verdict(ratio >= target)).unwrap_or_default();
        let target = target.map(|target: f64| target.to_string()).unwrap_or_default();
        table.add([label, figure(ours), figure(theirs), figure(ratio), target, met]);
    }
    table
}
