//! What a tenant costs: boarding, memory, throughput, and its neighbour's flood.

use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use testkit::client::nfs3::{How, SetAttrs, Stable};
use testkit::{Node, wait_for};

use super::{Run, in_turns};
use crate::report::numbers::{figure, median, percentile, verdict, whole};
use crate::report::table::Table;
use crate::rig::client::Client;
use crate::rig::disks::Disk;
use crate::rig::generator::{Sample, Target, reports};
use crate::rig::policy::CALLER;
use crate::rig::process::{Daemon, cpu_time, milliseconds, proportional_mib};

const WORKLOADS: [(&str, &str); 4] = [
    ("GETATTR", "getattr"),
    ("NFSSTONE mix", "mix"),
    ("READ, 1 MiB", "read1m"),
    ("WRITE, 1 MiB", "write1m"),
];

/// What the flooded tenant is held to.
const LIMITS: [(&str, &str); 3] = [
    ("None", "--cpus none --operations none"),
    ("`--cpus 0.5`", "--cpus 0.5 --operations none"),
    ("`--operations 5000`", "--cpus none --operations 5000"),
];

const OPTIONS: &str = "async,insecure";

/// Longer than a server puts off any work.
const REST: Duration = Duration::from_secs(2);

pub(super) fn measure(run: &Run) -> String {
    let crowd = crowd(run);
    let node = Node::start(&run.binary);
    let [first, second] = [10, 11].map(|number| Tenant::board(&node, number, "2G"));
    let throughput = throughput(run, &first);
    format!("{crowd}\n{throughput}\n{}", neighbour(run, &node, &first, &second))
}

struct Tenant {
    name: String,
    address: Ipv4Addr,
    pid: u32,
    boarding_ms: f64,
}

impl Tenant {
    fn board(node: &Node, number: u8, size: &str) -> Self {
        let (name, address) = (format!("t{number}"), Ipv4Addr::new(192, 0, 2, number));
        let terms = format!("--size {size} --listen {address} --allow {} -o {OPTIONS}", Node::HOST);
        let start = Instant::now();
        node.tenant(&format!("add {name} {terms}"));
        let boarding_ms = milliseconds(start.elapsed());
        Self { pid: node.pid_of(&name), name, address, boarding_ms }
    }

    fn mount(&self) -> Client {
        let server = SocketAddr::from((self.address, 2049));
        Client::mount_from(Node::HOST.into(), server, server, Path::new("/"), 0)
    }

    fn load(&self, run: &Run, workload: &str) -> Command {
        load(run, Target::at_usual_port(self.pid, Path::new("/"), 0), self.address, workload)
    }
}

fn crowd(run: &Run) -> Table<4> {
    let node = Node::start(&run.binary);
    let count = run.scale(200, 5);
    let tenants =
        Vec::from_iter((10..10 + count).map(|number| Tenant::board(&node, number, "16M")));
    let large = median((220..225).map(|number| {
        let tenant = Tenant::board(&node, number, run.scale("10G", "1G"));
        node.tenant(&format!("remove {} --purge", tenant.name));
        tenant.boarding_ms
    }));
    let serving = tenants.iter().filter(|tenant| stores_a_file(tenant)).count();
    sleep(REST);
    let pids = || tenants.iter().map(|tenant| tenant.pid).chain([node.pid()]);
    let each = pids().map(proportional_mib).sum::<f64>() / f64::from(count);
    let cpu = || pids().map(cpu_time).sum::<Duration>();
    let before = cpu();
    sleep(REST);
    let idle = 100.0 * (cpu() - before).div_duration_f64(REST);

    let mut table = Table::new(["What", "Measured", "Target", "Met"]);
    let met = verdict(serving == usize::from(count));
    table.add(["Tenants that serve at once".into(), serving.to_string(), count.to_string(), met]);
    let times = || tenants.iter().map(|tenant| tenant.boarding_ms);
    table.add_below("Boarding, median of the first ten", median(times().take(10)), 500.0, "ms");
    table.add_below("Boarding, median of all", median(times()), 500.0, "ms");
    table.add_below("Boarding, slowest", percentile(times(), 100), 500.0, "ms");
    table.add_below("Boarding one more, with a large volume", large, 500.0, "ms");
    table.add_below("Memory for each idle tenant", each, 8.0, "MiB");
    let idle = format!("{}% of a core", figure(idle));
    table.add(["CPU of them all, idle".into(), idle, String::new(), String::new()]);
    table
}

fn stores_a_file(tenant: &Tenant) -> bool {
    let Client { nfs, root, .. } = tenant.mount();
    let text = tenant.name.as_bytes();
    let read_back =
        nfs.create(&root, "file", How::Guarded(SetAttrs::mode(0o644))).and_then(|file| {
            nfs.write(&file.handle, 0, text, Stable::Unstable)?;
            nfs.read(&file.handle, 0, 4096)
        });
    read_back.is_ok_and(|(data, _)| data == text)
}

/// A plain `tabard serve`, on a disk like a tenant's.
struct Unconfined {
    server: Daemon,
    address: Ipv4Addr,
    disk: Disk,
}

impl Unconfined {
    fn on_loopback(run: &Run) -> Self {
        Self::start(Command::new(&run.binary), Ipv4Addr::LOCALHOST)
    }

    /// The link ends with its namespace, which ends with the server.
    fn behind_a_link(run: &Run) -> Self {
        let mut command = Command::new("unshare");
        command.args(["--net", "sh", "-ec"]).arg(
            "ip link add inside type veth peer name outside netns 1
            ip address add 198.51.100.2/24 dev inside; ip link set inside up
            nsenter --net --target 1 \
                sh -ec 'ip address add 198.51.100.1/24 dev outside; ip link set outside up'
            exec \"$0\" \"$@\"",
        );
        command.arg(&run.binary);
        Self::start(command, Ipv4Addr::new(198, 51, 100, 2))
    }

    fn start(mut command: Command, address: Ipv4Addr) -> Self {
        let disk = Disk::with_room_for(100_000);
        command.arg("serve").arg(&disk.root).arg("--state").arg(disk.root.with_file_name("state"));
        command.args(["--no-rpcbind", "--allow", "*", "-o", OPTIONS]);
        command.args(["--listen", &address.to_string()]);
        let server = Daemon::start(command.stdout(Stdio::null()).stderr(Stdio::null()));
        wait_for("the unconfined server", || TcpStream::connect((address, 2049)).ok());
        Self { server, address, disk }
    }

    fn load(&self, run: &Run, workload: &str) -> Command {
        let target = Target::at_usual_port(self.server.pid(), &self.disk.root, CALLER.on_server());
        load(run, target, self.address, workload)
    }
}

fn load(run: &Run, target: Target, host: Ipv4Addr, workload: &str) -> Command {
    let mut command = target.command(&run.generator, &host.to_string());
    command.args([workload, "--connections", "4", "--depth", "16", "--file-size", "16M"]);
    command
}

fn throughput(run: &Run, tenant: &Tenant) -> Table<7> {
    let (linked, local) = (Unconfined::behind_a_link(run), Unconfined::on_loopback(run));
    let mut table = Table::new([
        "Operations a second",
        "Tenant",
        "Unconfined",
        "Ratio",
        "Middle half of rounds",
        "0.95 or more",
        "Unconfined, on loopback",
    ]);
    for (label, workload) in WORKLOADS {
        let rates = in_turns(run.scale(15, 1), 3, |contender| {
            let mut command = match contender {
                0 => tenant.load(run, workload),
                1 => linked.load(run, workload),
                _ => local.load(run, workload),
            };
            let [sample]: [Sample; 1] =
                reports(command.args(["--duration", "500ms", "--warmup", "100ms"]));
            sample.operations_per_second
        });
        let ratios = rates[0].iter().zip(&rates[1]).map(|(confined, free)| confined / free);
        let [low, high] = [25, 75].map(|at| percentile(ratios.clone(), at));
        let (ratio, spread) = (median(ratios), format!("{low:.2} to {high:.2}"));
        let [confined, linked, local] = [0, 1, 2].map(|at| whole(median(rates[at].clone())));
        let met = verdict(ratio >= 0.95);
        table.add([label.into(), confined, linked, figure(ratio), spread, met, local]);
    }
    table
}

fn neighbour(run: &Run, node: &Node, flooded: &Tenant, neighbour: &Tenant) -> Table<7> {
    let mut table = Table::new([
        "Limit on the flooded tenant",
        "Its CPU, cores",
        "Neighbour's usual median, µs",
        "In the flood",
        "Ratio",
        "2 or less",
        "p99 in the flood, µs",
    ]);
    let client = neighbour.mount();
    for (label, limits) in LIMITS {
        node.tenant(&format!("set {} {limits}", flooded.name));
        let (mut usual, mut disturbed, mut cores) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..run.scale(3, 1) {
            usual.extend(latencies(&client));
            let mut flood = flooded.load(run, "mix");
            let flood = Daemon::start(flood.args(["--duration", "60s"]).stdout(Stdio::null()));
            sleep(REST);
            let (start, before) = (Instant::now(), cpu_time(flooded.pid));
            disturbed.extend(latencies(&client));
            cores.push((cpu_time(flooded.pid) - before).div_duration_f64(start.elapsed()));
            flood.terminate();
        }
        let (p99, cores) = (percentile(disturbed.clone(), 99), median(cores));
        assert!(cores > 0.01, "the flood did not arrive");
        let [usual, disturbed] = [usual, disturbed].map(median);
        let [cores, before, during, p99] = [cores, usual, disturbed, p99].map(figure);
        let ratio = disturbed / usual;
        table.add([label.into(), cores, before, during, figure(ratio), verdict(ratio <= 2.0), p99]);
    }
    table
}

/// Of calls that are 1 ms apart, in µs.
fn latencies(client: &Client) -> Vec<f64> {
    let (mut connection, call) = (client.route.connect(), [client.getattr(&client.root)]);
    Vec::from_iter((0..1000).map(|_| {
        sleep(Duration::from_millis(1));
        let start = Instant::now();
        Client::run(&mut connection, &call);
        milliseconds(start.elapsed()) * 1e3
    }))
}
