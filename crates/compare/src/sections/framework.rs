//! What the proxy, `encrypt` and a plug-in each cost, in the FIFS paper's benchmarks.

mod files;
mod phases;

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use testkit::ganesha::{MOUNT_PORT, NFS_PORT};
use testkit::{Server, shell};

use super::{Run, in_turns};
use crate::report::numbers::{figure, median, percentile, verdict};
use crate::report::table::Table;
use crate::rig::client::Client;
use crate::rig::disks::Disk;
use crate::rig::fuse::Mount;
use crate::rig::ganesha::Ganesha;
use crate::rig::policy::{CALLER, Policy};
use crate::rig::{make_directory, version_of};
use files::Files;
use phases::{Benchmark, PHASES};

const FILES: u32 = 2000;
const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

pub(super) fn proxy(run: &Run) -> String {
    let disk = Disk::with_room_for(FILES);
    let _ganesha = Ganesha::start(&disk.root, None);
    let [nfs, mountd] =
        [NFS_PORT, MOUNT_PORT].map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    let direct = Client::mount(nfs, mountd, &disk.root, CALLER.on_server());
    let source = format!(r#"source="nfs://{nfs}{}?mountport={MOUNT_PORT}""#, disk.root.display());

    let through = |policy: Policy, with_phases: bool| {
        let server = policy.launch(&run.binary, &disk.root, &source).start();
        let proxied = policy.mount(&server, &disk.root);
        let race = Race { names: ["Proxy, ms", "Direct, ms"], target: 0.7, with_phases };
        race.run(run.scale(5, 1), [&proxied, &direct])
    };
    format!(
        "With mapping:\n\n{}\nWith mapping and cloaking:\n\n{}\nNFS-Ganesha is version {}.\n",
        through(Policy::Mapping(1000), true),
        through(Policy::USUAL, false),
        Ganesha::version()
    )
}

pub(super) fn encrypt(run: &Run) -> String {
    let disk = Disk::with_room_for(2 * FILES);
    let [ours, theirs, passfile] = ["ours", "theirs", "passfile"].map(|name| disk.root.join(name));
    shell(&format!(
        "mkdir {ours:?} {theirs:?}; (umask 077; echo benchmark > {passfile:?})
        {:?} encrypt init {ours:?} --passfile {passfile:?}
        gocryptfs -q -init -passfile {passfile:?} {theirs:?}",
        run.binary
    ));
    let option = format!("encrypt={}", passfile.display());
    let mounts = [
        Mount::tabard(&run.binary, &[&ours.to_string_lossy(), "-o", &option]),
        Mount::gocryptfs(&theirs, &passfile),
    ];
    check_encrypted(&mounts[0], &ours);
    check_encrypted(&mounts[1], &theirs);

    let race = Race { names: ["Tabard, ms", "gocryptfs, ms"], target: 1.0, with_phases: true };
    let table = race.run(run.scale(5, 1), mounts.each_ref());
    for mount in mounts {
        mount.end();
    }
    let version = version_of("gocryptfs");
    format!("{table}\ngocryptfs is version {version}.\n")
}

fn check_encrypted(mount: &Mount, stored: &Path) {
    fs::write(mount.path("plain"), "plain").expect("writing a file");
    assert!(!stored.join("plain").exists(), "a name is stored in the clear");
    fs::remove_file(mount.path("plain")).expect("removing a file");
}

/// On tmpfs, since a disk would hide the cost.
pub(super) fn plugin(run: &Run) -> String {
    let folder = tempfile::tempdir_in("/run").expect("making a folder");
    let [library, bare, layered] = ["pass.so", "bare", "layered"].map(|it| folder.path().join(it));
    shell(&format!(
        "cd {REPOSITORY:?}
        cc -O2 -shared -fPIC -I crates/plugin/include examples/passthrough/passthrough.c -o {library:?}"
    ));
    let layer = format!("layer=plugin:{}", library.display());
    let exports = [(&layered, &*layer), (&bare, "sync")].map(|(root, options)| {
        make_directory(root, CALLER.on_server());
        Policy::USUAL.export(root, options)
    });
    // One server for both, so that they share its luck with memory and cores.
    let server = Server::launch(&run.binary).exports(exports.concat()).start();
    let clients = [&layered, &bare].map(|root| Policy::USUAL.mount(&server, root));
    shell(&format!("grep -qF {library:?} /proc/{}/maps", server.pid()));

    let race = Race { names: ["Plug-in, ms", "None, ms"], target: 0.97, with_phases: false };
    race.run(run.scale(41, 3), clients.each_ref()).to_string()
}

struct Race {
    /// Ours, then the peer's.
    names: [&'static str; 2],
    /// For our rate over the peer's.
    target: f64,
    with_phases: bool,
}

impl Race {
    fn run(&self, rounds: usize, both: [&impl Files; 2]) -> Table<7> {
        let [ours, theirs] = self.names;
        let mut table = Table::new(["", ours, theirs, "Ratio", "Quartiles", "Target", "Met"]);
        for benchmark in Benchmark::ALL {
            let turns = in_turns(rounds, 2, |contender| benchmark.run(both[contender]));
            let total = |phases: &[f64; PHASES]| phases.iter().sum();
            table.add(self.row(format!("**{}**", benchmark.name()), &turns, total));
            if self.with_phases {
                for (at, phase) in benchmark.phases().into_iter().enumerate() {
                    table.add(self.row(phase.into(), &turns, |phases| phases[at]));
                }
            }
        }
        table
    }

    fn row<T>(&self, label: String, turns: &[Vec<T>], time: impl Fn(&T) -> f64) -> [String; 7] {
        let [ours, theirs] = [0, 1].map(|contender| turns[contender].iter().map(&time));
        let ratios = ours.clone().zip(theirs.clone()).map(|(ours, theirs)| theirs / ours);
        let [low, high] = [25, 75].map(|percent| percentile(ratios.clone(), percent));
        let ratio = median(ratios);
        [
            label,
            figure(median(ours)),
            figure(median(theirs)),
            figure(ratio),
            format!("{low:.2} to {high:.2}"),
            self.target.to_string(),
            verdict(ratio >= self.target),
        ]
    }
}
