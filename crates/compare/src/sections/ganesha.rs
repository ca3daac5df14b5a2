//! Server CPU for each operation, beside NFS-Ganesha.

use super::{Results, Run, in_turns};
use crate::report::chart::{self, Bar, Panel};
use crate::report::numbers::{figure, median, percentile, verdict, whole};
use crate::report::page::CHART_FILE;
use crate::report::table::Table;
use crate::rig::disks::Disk;
use crate::rig::ganesha::Ganesha;
use crate::rig::generator::{Sample, Target, reports};
use crate::rig::policy::Policy;

const TITLE: &str = "Ganesha's server CPU for each operation, divided by Tabard's (more is better)";

/// Far more than any workload makes.
const MAX_FILES: u32 = 200_000;

/// A title, connections, and calls in flight on each.
const SHAPES: [(&str, &str, &str); 2] =
    [("4 connections, depth 16", "4", "16"), ("1 connection, depth 1", "1", "1")];

/// A workload of `tabard bench`, and the rows that share Ganesha's runs of it.
struct Workload {
    name: &'static str,
    version: &'static str,
    rows: &'static [Row],
}

struct Row {
    label: &'static str,
    export: Export,
    /// The least ratio, for each of the [`SHAPES`].
    targets: Option<[f64; 2]>,
}

#[derive(Clone, Copy)]
enum Export {
    Sync,
    Async,
}

const fn v3(name: &'static str, rows: &'static [Row]) -> Workload {
    Workload { name, version: "3", rows }
}

const fn row(label: &'static str, export: Export, targets: Option<[f64; 2]>) -> Row {
    Row { label, export, targets }
}

const WORKLOADS: [Workload; 9] = [
    v3("getattr", &[row("GETATTR", Export::Sync, Some([5.0, 1.7]))]),
    v3("lookup", &[row("LOOKUP", Export::Sync, Some([5.0, 1.7]))]),
    v3(
        "mix",
        &[
            row("NFSSTONE mix", Export::Sync, Some([3.0, 1.5])),
            row("NFSSTONE mix, async", Export::Async, None),
        ],
    ),
    v3("read4k", &[row("READ, 4 KiB", Export::Sync, Some([3.0, 1.5]))]),
    v3(
        "create",
        &[
            row("Create, async", Export::Async, Some([3.0, 1.5])),
            row("Create, durable in Tabard only", Export::Sync, None),
        ],
    ),
    v3("readdirplus", &[row("READDIRPLUS of 1,000 files", Export::Sync, Some([3.0, 3.0]))]),
    v3("read1m", &[row("READ, 1 MiB", Export::Sync, Some([2.5, 1.5]))]),
    v3("write1m", &[row("WRITE, 1 MiB", Export::Sync, Some([1.4, 1.2]))]),
    Workload {
        name: "mix",
        version: "4.1",
        rows: &[row("NFSSTONE mix, NFSv4.1", Export::Sync, Some([2.0, 2.0]))],
    },
];

pub(super) fn measure(run: &Run) -> Results {
    let disks = [(); 3].map(|()| Disk::with_room_for(MAX_FILES));
    let [synced, unsynced, theirs] = disks.each_ref().map(|disk| &*disk.root);
    let servers = [(synced, "sync"), (unsynced, "async")].map(|(folder, options)| {
        let server = Policy::USUAL.launch(&run.binary, folder, options).start();
        Policy::USUAL.mount(&server, folder);
        (server, folder)
    });
    let tabard = servers.each_ref().map(|(server, folder)| Target::tabard(server, folder));
    let server = Ganesha::start(theirs, None);
    let ganesha = Target::ganesha(&server, theirs);

    let mut text = format!("![{TITLE}]({CHART_FILE})\n");
    let mut panels = Vec::new();
    for (shape, (title, ..)) in SHAPES.into_iter().enumerate() {
        let mut table = Table::new([
            title,
            "Tabard, µs",
            "Ganesha, µs",
            "Ratio",
            "In single rounds",
            "Target",
            "Met",
            "Tabard, per second",
            "Ganesha, per second",
        ]);
        let mut bars = Vec::new();
        for workload in &WORKLOADS {
            let ours = workload.rows.iter().map(|row| &tabard[row.export as usize]);
            let contenders = Vec::from_iter([&ganesha].into_iter().chain(ours));
            let samples = in_turns(run.scale(5, 1), contenders.len(), |contender| {
                sample(run, contenders[contender], workload, shape)
            });
            for (row, ours) in workload.rows.iter().zip(&samples[1..]) {
                let target = row.targets.map(|targets| targets[shape]);
                let (bar, cells) = compare(row.label, target, ours, &samples[0]);
                table.add(cells);
                bars.push(bar);
            }
        }
        text += &format!("\n{table}");
        panels.push(Panel { title, bars });
    }
    text += &format!("\nNFS-Ganesha is version {}.\n", Ganesha::version());
    Results { text, chart: Some(chart::draw(TITLE, &panels)) }
}

fn compare(
    label: &'static str,
    target: Option<f64>,
    ours: &[Sample],
    theirs: &[Sample],
) -> (Bar, [String; 9]) {
    let cpu = |sample: &Sample| sample.server_cpu_us_per_operation;
    let [our_cpu, their_cpu] = [ours, theirs].map(|samples| median(samples.iter().map(cpu)));
    let [our_rate, their_rate] = [ours, theirs]
        .map(|samples| median(samples.iter().map(|sample| sample.operations_per_second)));
    let ratio = their_cpu / our_cpu;
    let rounds = ours.iter().zip(theirs).map(|(ours, theirs)| cpu(theirs) / cpu(ours));
    let [least, most] = [0, 100].map(|at| percentile(rounds.clone(), at));
    let cells = [
        label.into(),
        figure(our_cpu),
        figure(their_cpu),
        figure(ratio),
        format!("{least:.1} to {most:.1}"),
        target.map(|target| target.to_string()).unwrap_or_default(),
        target.map(|target| verdict(ratio >= target)).unwrap_or_default(),
        whole(our_rate),
        whole(their_rate),
    ];
    (Bar { label, ratio, target }, cells)
}

fn sample(run: &Run, target: &Target, workload: &Workload, shape: usize) -> Sample {
    let (_, connections, depth) = SHAPES[shape];
    let mut command = target.command(&run.generator, "127.0.0.1");
    command.args([workload.name, "--nfs-version", workload.version]);
    command.args(["--connections", connections, "--depth", depth]);
    command.args(["--duration", run.scale("1s", "200ms")]);
    command.args(["--warmup", run.scale("200ms", "50ms")]);
    command.args(["--file-size", run.scale("64M", "4M")]);
    let [sample] = reports(&mut command);
    sample
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_divides_ganeshas_median_by_ours() {
        let samples = |times: [f64; 3]| {
            times.map(|us| Sample {
                operations_per_second: 1e6 / us,
                server_cpu_us_per_operation: us,
            })
        };
        let (ours, theirs) = (samples([4.0, 5.0, 50.0]), samples([40.0, 20.0, 10.0]));
        let (bar, cells) = compare("READ", Some(4.0), &ours, &theirs);
        assert_eq!(bar.ratio, 4.0);
        let expected =
            ["READ", "5.00", "20.0", "4.00", "0.2 to 10.0", "4", "yes", "200,000", "50,000"];
        assert_eq!(cells, expected);
        assert_eq!(compare("READ", Some(4.1), &ours, &theirs).1[6], "**no**");
    }
}
