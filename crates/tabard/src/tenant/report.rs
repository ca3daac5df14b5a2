//! What `tabard tenant` prints.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use exports::{Rate, Size};
use tenants::Terms;
use tenants::transfer::Copied;

use crate::layout::{joined, write_table};
use crate::node::replies::{Changed, Details, LastFailure, Listing, Metrics, State, Summary};
use crate::status::ExportStatus;

impl Display for State {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Boarding => "boarding",
            Self::Starting => "starting",
            Self::Running => "running",
            Self::Restarting => "restarting",
            Self::Unreachable => "unreachable",
            Self::Suspended => "suspended",
            Self::Removed => "removed",
            Self::Purging => "purging",
        })
    }
}

impl Display for Listing {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_tenants(f, &self.tenants)?;
        self.damaged.iter().try_for_each(|why| writeln!(f, "damaged: {why}"))
    }
}

pub(super) fn write_tenants(f: &mut Formatter<'_>, tenants: &[Summary]) -> fmt::Result {
    let Some(first) = tenants.first() else { return writeln!(f, "no tenants") };
    let heads = ["NAME", "STATE", "ADDRESS", "SIZE", "USED", "MEMORY", "FAILURES"];
    let heads = heads.into_iter().chain(first.node.as_ref().map(|_| "NODE"));
    let size = |bytes: Option<u64>| or(bytes.map(Size), "-");
    let row = |tenant: &Summary| {
        vec![
            tenant.name.to_string(),
            tenant.state.to_string(),
            tenant.terms.listen.to_string(),
            size(tenant.volume.as_ref().map(|volume| volume.size)),
            size(tenant.volume.as_ref().map(|volume| volume.used)),
            size(tenant.resources.as_ref().map(|resources| resources.memory)),
            tenant.failures.to_string(),
            or(tenant.node.as_ref(), ""),
        ]
    };
    let mut rows = vec![heads.map(String::from).collect()];
    rows.extend(tenants.iter().map(row));
    write_table(f, &rows)
}

impl Display for Changed {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let name = &self.name;
        match (&self.copied, &self.tenant) {
            (Some(copied), _) => write_copied(f, copied),
            (None, None) => write!(f, "{name} is purged"),
            (None, Some(Summary { state: State::Removed, .. })) => write!(
                f,
                "{name} is removed, and keeps its data\n\
                 `tenant resume {name}` brings it back, and `tenant remove {name} --purge` deletes it"
            ),
            (None, Some(Summary { state, terms, node, .. })) => {
                let node = or(node.as_ref().map(|node| format!(", on node {node}")), "");
                write!(f, "{name} is {state} at {}{node}", terms.listen)
            }
        }
    }
}

fn write_copied(f: &mut Formatter<'_>, copied: &Copied) -> fmt::Result {
    writeln!(f, "copied {} files, with {} of data", copied.files, Size(copied.bytes))?;
    if copied.devices_left_out > 0 {
        writeln!(f, "left out {} devices", copied.devices_left_out)?;
    }
    if copied.set_id_bits_cleared > 0 {
        writeln!(f, "cleared the set-id bits of {} files", copied.set_id_bits_cleared)?;
    }
    Ok(())
}

impl Display for Details {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Summary { name, state, terms, ids, host_id, folder, .. } = &self.summary;
        let mut lines = health(self);
        lines.extend(self.summary.node.as_ref().map(|node| ("node", node.to_string())));
        let bridge = terms.interface.as_ref().map(|name| format!(", bridged to {name}"));
        lines.push(("address", format!("{}{}", terms.listen, or(bridge, ""))));
        lines.extend(usage(&self.summary));
        lines.extend(permissions(terms));
        lines.push(("ids", format!("{ids}; its root is {host_id} on the host")));
        lines.push(("folder", folder.display().to_string()));
        lines.extend(self.metrics.iter().flat_map(metrics));
        lines.extend(self.log.iter().map(|line| ("log", line.clone())));
        writeln!(f, "{name} is {state}")?;
        lines.iter().try_for_each(|(label, text)| writeln!(f, "{label:12} {text}"))
    }
}

type Lines = Vec<(&'static str, String)>;

fn health(Details { summary, healthy, problems, .. }: &Details) -> Lines {
    let verdict = if *healthy { "answers" } else { "does not answer" };
    let running = summary.pid.map(|pid| format!("process {pid} {verdict}"));
    let waiting = summary.next_try_seconds.map(|seconds| format!("the next try is in {seconds} s"));
    let mut lines: Lines = running.into_iter().chain(waiting).map(|it| ("health", it)).collect();
    lines.extend(problems.iter().map(|problem| ("problem", problem.clone())));
    if let Some(LastFailure { time, why }) = &summary.last_failure {
        lines.push(("failures", format!("{}, the last at {time}: {why}", summary.failures)));
    }
    lines
}

fn usage(Summary { terms, volume, resources, .. }: &Summary) -> Lines {
    let mut lines = Lines::new();
    if let Some(volume) = volume {
        let (used, size) = (Size(volume.used), Size(volume.size));
        let files = match volume.max_files {
            0 => String::new(),
            most => format!("; {} of {most} files", volume.files),
        };
        lines.push(("volume", format!("{used} of {size} used{files}")));
    }
    let (mut memory, mut cpu, mut processes) = Default::default();
    if let Some(used) = resources {
        memory =
            format!("{} used, {} kills for lack of it; ", Size(used.memory), used.memory_kills);
        cpu =
            format!("{:.1} s used, {:.1} s held back; ", used.cpu_seconds, used.throttled_seconds);
        processes = format!("{}; ", used.processes);
    }
    let limited = |used: String, limit: String| format!("{used}limit {limit}");
    lines.push(("memory", limited(memory, or(terms.memory.map(Size), "none"))));
    lines.push(("cpus", limited(cpu, or(terms.cpus, "none"))));
    lines.push(("processes", limited(processes, or(terms.processes, "none"))));
    lines
}

fn permissions(terms: &Terms) -> Lines {
    let without: Vec<_> = terms.without.iter().collect();
    let rate = |rate: Option<_>| or(rate.map(|rate| format!("limit {}/s", Rate(rate))), "");
    let lines = [
        ("bandwidth", rate(terms.bandwidth)),
        ("operations", or(terms.operations.map(|most| format!("limit {most}/s")), "")),
        ("may call", joined(&terms.directory_servers, ", ")),
        ("isolation", if terms.isolation.is_sandbox() { "sandbox" } else { "vm" }.into()),
        ("without", joined(&without, ", ")),
    ];
    lines.into_iter().filter(|(_, text)| !text.is_empty()).collect()
}

fn metrics(metrics: &Metrics) -> Lines {
    let up = humantime::format_duration(Duration::from_secs(metrics.uptime_seconds));
    let grace = if metrics.in_grace { "; clients are reclaiming their locks" } else { "" };
    let mut lines = vec![
        ("up", format!("{up}{grace}")),
        ("connections", metrics.connections.to_string()),
        ("calls", metrics.calls.to_string()),
    ];
    let export = |it: &ExportStatus| ("export", format!("{} {}", it.path, it.clients.join(" ")));
    lines.extend(metrics.exports.iter().map(export));
    lines
}

fn or(value: Option<impl Display>, otherwise: &str) -> String {
    value.map_or_else(|| otherwise.into(), |value| value.to_string())
}
