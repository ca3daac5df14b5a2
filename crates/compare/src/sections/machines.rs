//! The same tenants in sandboxes and in virtual machines, as more and more of them are busy.

use std::path::Path;
use std::thread;
use std::time::Instant;

use testkit::{Node, shell};

use super::Run;
use crate::report::numbers::{figure, median, whole};
use crate::report::table::Table;
use crate::rig::generator::{Sample, Target, reports};
use crate::rig::process::proportional_mib;

struct Tenant {
    address: String,
    pid: u32,
    boarding_seconds: f64,
}

pub(super) fn measure(run: &Run) -> String {
    let mut table = Table::new([
        "Kind",
        "Tenants",
        "Boarding, s",
        "Memory, MiB",
        "Mix, operations a second",
        "CPU, cores",
        "CPU for each operation, µs",
        "READ, MiB a second",
    ]);
    for kind in ["sandbox", "vm"] {
        let (node, mut tenants) = (Node::start_with_machines(&run.binary), Vec::new());
        for &count in run.scale(&[1, 2, 5, 10][..], &[1, 2]) {
            tenants.extend((tenants.len()..count).map(|number| Tenant::board(&node, kind, number)));
            let (mix, cores) = load(run, &tenants, "mix");
            let (reads, _) = load(run, &tenants, "read1m");
            table.add([
                label(&node).into(),
                count.to_string(),
                figure(median(tenants.iter().map(|tenant| tenant.boarding_seconds))),
                figure(tenants.iter().map(Tenant::memory_mib).sum()),
                whole(mix),
                figure(cores),
                figure(1e6 * cores / mix),
                whole(reads),
            ]);
        }
    }
    table.to_string()
}

impl Tenant {
    fn board(node: &Node, kind: &str, number: usize) -> Self {
        let (name, address) = (format!("t{number}"), format!("192.0.2.{}", 10 + number));
        let start = Instant::now();
        node.tenant(&format!(
            "add {name} --size 256M --listen {address} --isolation {kind} --allow {} -o async,insecure",
            Node::HOST
        ));
        let boarding_seconds = start.elapsed().as_secs_f64();
        Self { address, pid: node.pid_of(&name), boarding_seconds }
    }

    fn memory_mib(&self) -> f64 {
        let helpers = shell(&format!("pgrep --parent {} || :", self.pid));
        let helpers = helpers.lines().map(|pid| pid.parse().expect("a process id"));
        helpers.chain([self.pid]).map(proportional_mib).sum()
    }
}

/// Of all the tenants together: operations a second, and the cores that they keep busy.
fn load(run: &Run, tenants: &[Tenant], workload: &str) -> (f64, f64) {
    let sample = |tenant: &Tenant| {
        let target = Target::at_usual_port(tenant.pid, Path::new("/"), 0);
        let mut command = target.command(&run.generator, &tenant.address);
        command.args([workload, "--depth", "4", "--file-size", "2M", "--files", "20"]);
        // An emulator first has to translate the server.
        command.args(["--warmup", "2s", "--duration", run.scale("6s", "2s")]);
        let [sample]: [Sample; 1] = reports(&mut command);
        sample
    };
    let samples = thread::scope(|scope| {
        let clients = Vec::from_iter(tenants.iter().map(|it| scope.spawn(move || sample(it))));
        Vec::from_iter(clients.into_iter().map(|client| client.join().expect("a client")))
    });
    let cores = |it: &Sample| it.operations_per_second * it.server_cpu_us_per_operation / 1e6;
    (samples.iter().map(|it| it.operations_per_second).sum(), samples.iter().map(cores).sum())
}

/// A machine says in its log how it runs.
fn label(node: &Node) -> &'static str {
    match node.tenant("show t0 --log 100")["log"].to_string() {
        log if log.contains("emulated") => "Virtual machine, **emulated**",
        log if log.contains("on KVM") => "Virtual machine, on KVM",
        _ => "Sandbox",
    }
}
