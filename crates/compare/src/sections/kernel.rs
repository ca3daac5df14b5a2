//! Linux's client with and without `no_client_cache`, and Linux's server beside Tabard.

use std::path::Path;

use testkit::{Clock, Guest, Server, shell};

use super::Run;
use crate::counting::{Counter, Load, Subject};
use crate::report::numbers::{figure, median, whole};
use crate::report::table::Table;
use crate::rig::policy::{CALLER, OWNERS, Policy, User};
use crate::rig::process::{cpu_time, milliseconds};
use crate::rig::{self, make_directory, make_file};

const DIRECTORIES: u32 = 10;
const SOURCES: u32 = 3;
const HEADERS: u32 = 40;

const LIST: &str = "ls -lRn /mnt/tree";
const COMPILE: &str = "cd /mnt/source; cc -Iinclude -c *.c; cc -o program *.o; ./program";

/// In the order in which they are taken on one mount.
const STEPS: [&str; 4] =
    ["`ls -lR`, first", "`ls -lR`, again", "`ls -lR`, after another user's", "Compile"];

pub(super) fn measure(run: &Run) -> String {
    format!(
        "Linux's client. Each cell is without `no_client_cache`, then with it:\n\n{}\n\
        Linux's server. Instructions for each operation:\n\n{}",
        linux_client(run),
        linux_server(run)
    )
}

/// Seconds, calls, and milliseconds of the server's CPU.
type Cost = [f64; 3];

fn linux_client(run: &Run) -> String {
    let mut guest = Guest::boot(Clock::Host);
    let sites = ["sync", "no_client_cache"].map(|options| {
        let folder = rig::folder();
        fill(folder.path());
        let launch = Policy::USUAL.launch(&run.binary, folder.path(), options);
        let server = launch.listen([Guest::HOST_IPV4.parse().expect("an address")]).start();
        Policy::USUAL.mount(&server, folder.path());
        (server, folder)
    });
    // The guest's first use of each program is slow.
    take_steps(&mut guest, &sites[0].0, sites[0].1.path(), "3");

    let mut table = Table::new(["Work", "NFS", "Seconds", "Calls", "Server CPU, ms"]);
    for version in ["3", "4.2"] {
        let rounds = Vec::from_iter((0..run.scale(3, 1)).map(|_| {
            sites.each_ref().map(|site| take_steps(&mut guest, &site.0, site.1.path(), version))
        }));
        for (step, name) in STEPS.into_iter().enumerate() {
            let cell = |part: usize, show: fn(f64) -> String| {
                let of = |site: usize| median(rounds.iter().map(|round| round[site][step][part]));
                format!("{} / {}", show(of(0)), show(of(1)))
            };
            table.add([
                name.into(),
                version.into(),
                cell(0, figure),
                cell(1, whole),
                cell(2, figure),
            ]);
        }
    }
    table.to_string()
}

fn take_steps(guest: &mut Guest, server: &Server, folder: &Path, version: &str) -> [Cost; 4] {
    let port = server.port();
    // Under emulation, attributes would otherwise expire in the middle of a step.
    let mut options = format!("vers={version},proto=tcp,port={port},actimeo=60");
    if version == "3" {
        options += &format!(",mountproto=tcp,mountport={port},nolock");
    }
    shell(&format!("cd {folder:?}/source; rm -f program *.o"));
    guest.run(&format!("mount -t nfs -o {options} server:{folder:?} /mnt"));
    let first = cost(guest, server, LIST);
    let again = cost(guest, server, LIST);
    guest.run_as(User::owner(1).on_client(), LIST);
    let costs = [first, again, cost(guest, server, LIST), cost(guest, server, COMPILE)];
    guest.run("umount /mnt");
    costs
}

fn cost(guest: &mut Guest, server: &Server, commands: &str) -> Cost {
    let script = format!(
        "now() {{ [[ $(</proc/net/rpc/nfs) =~ rpc\\ ([0-9]+) ]]; echo $EPOCHREALTIME ${{BASH_REMATCH[1]}}; }}
        now; {{ {commands}; }} >/dev/null; now"
    );
    let before = cpu_time(server.pid());
    let output = guest.run_as(CALLER.on_client(), &script);
    let cpu = milliseconds(cpu_time(server.pid()) - before);
    let numbers = Vec::from_iter(output.split_whitespace().flat_map(str::parse::<f64>));
    let [start, calls_before, end, calls_after] = numbers[..] else { panic!("{output}") };
    [end - start, calls_after - calls_before, cpu]
}

/// A tree with a file of each owner, and a C program.
fn fill(folder: &Path) {
    let caller = CALLER.on_server();
    let (tree, source) = (folder.join("tree"), folder.join("source"));
    let branch = |index: u32| tree.join((index % DIRECTORIES).to_string());
    let directories = [tree.clone(), source.clone(), source.join("include")];
    for directory in directories.into_iter().chain((0..DIRECTORIES).map(branch)) {
        make_directory(&directory, caller);
    }
    for index in 0..OWNERS {
        let owner = User::owner(index).on_server();
        make_file(&branch(index).join(format!("file-{index}")), b"", owner, 0o644);
    }

    let write = |name: String, text: String| {
        make_file(&source.join(name), text.as_bytes(), caller, 0o644);
    };
    let mut includes = String::new();
    for header in 0..HEADERS {
        write(format!("include/{header}.h"), format!("int declared_{header}(void);\n"));
        includes += &format!("#include \"{header}.h\"\n");
    }
    for index in 0..SOURCES {
        let function = if index == 0 { "main".to_owned() } else { format!("part_{index}") };
        write(format!("{function}.c"), format!("{includes}int {function}(void) {{ return 0; }}\n"));
    }
}

fn linux_server(run: &Run) -> String {
    let rows = [
        ("GETATTR", Load::Getattr),
        ("LOOKUP", Load::Lookup),
        ("READ, 8 KiB", Load::Read),
        ("READDIRPLUS of 1,000 files", Load::OthersListing),
        ("NFSSTONE mix", Load::Mix),
    ];
    let mut counter = Counter::boot(run);
    let [tabard, linux] = [Subject::Tabard(Policy::USUAL), Subject::Linux]
        .map(|subject| counter.count(subject, rows.map(|(_, load)| load)));
    let mut table = Table::new(["Workload", "Tabard", "Linux", "Linux ÷ Tabard"]);
    for (((name, _), tabard), linux) in rows.into_iter().zip(tabard).zip(linux) {
        table.add([name.into(), whole(tabard), whole(linux), figure(linux / tabard)]);
    }
    table.to_string()
}
