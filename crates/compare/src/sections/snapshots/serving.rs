//! `mirror serve` beside nginx, under wrk.

use std::fs;
use std::path::Path;

use testkit::{WebServer, shell};

use super::{Desk, against};
use crate::report::numbers::{figure, median, whole};
use crate::report::table::Table;
use crate::rig::process::{cpu_time, with_children};

const CLIENTS: u32 = 1000;
const FILE_CACHE: &str = "open_file_cache max=10000;";

/// Asks for random paths of a list, and prints requests, bytes, microseconds and errors.
const SCRIPT: &str = r#"
local requests = {}
function init(args)
    for path in io.lines(args[1]) do requests[#requests + 1] = wrk.format("GET", path) end
end
function request() return requests[math.random(#requests)] end
function done(total)
    local e = total.errors
    print(total.requests, total.bytes, total.duration, e.connect + e.read + e.write + e.status)
end
"#;

#[derive(Clone, Copy)]
struct Rates {
    requests: f64,
    /// Of bodies and heads, also of replies that the end of the run cut off.
    mib: f64,
    cpu_us_per_request: f64,
}

pub(super) fn measure(desk: &Desk, small: &Path, large: &Path) -> String {
    fs::write(desk.path("wrk.lua"), SCRIPT).expect("writing a script");
    let mut table = Table::new([
        "1,000 clients",
        "Tabard",
        "nginx",
        "Ratio",
        "Target",
        "Met",
        "Tabard's CPU for each, µs",
        "nginx's",
    ]);
    let mut add = |what: String, rate: fn(&Rates) -> f64, ours: Rates, theirs: Rates| {
        let [ratio, target, met] = against(rate(&ours) / rate(&theirs), 0.8);
        let [our_cpu, their_cpu] = [ours, theirs].map(|it| figure(it.cpu_us_per_request));
        table.add([
            what,
            whole(rate(&ours)),
            whole(rate(&theirs)),
            ratio,
            target,
            met,
            our_cpu,
            their_cpu,
        ]);
    };
    let tabard = |repository: &Path| {
        WebServer::tabard(&desk.run.binary, [Path::new("mirror"), Path::new("serve"), repository])
    };
    let nginx = |repository, more| WebServer::nginx(repository, &format!("{FILE_CACHE} {more}"));

    let what = list_objects(desk, small);
    let [ours, spliced, copied] =
        race(desk, [tabard(small), nginx(small, ""), nginx(small, "sendfile off;")]);
    let best = if copied.requests > spliced.requests { copied } else { spliced };
    add(format!("{what}: requests/s"), |rates| rates.requests, ours, best);

    let what = list_objects(desk, large);
    let [ours, theirs] = race(desk, [tabard(large), nginx(large, "")]);
    add(format!("{what}: MiB/s"), |rates| rates.mib, ours, theirs);
    table.to_string()
}

/// Writes the list of paths for wrk, and describes it.
fn list_objects(desk: &Desk, repository: &Path) -> String {
    let sizes = shell(&format!(
        "cd {repository:?}; find objects -type f -fprintf {:?} '/%p\\n' -printf '%s\\n'",
        desk.path("paths")
    ));
    let sizes = numbers(&sizes);
    let mean = sizes.iter().sum::<f64>() / sizes.len() as f64;
    format!("{} objects of {} KiB on average", whole(sizes.len() as f64), figure(mean / 1024.0))
}

fn race<const N: usize>(desk: &Desk, servers: [WebServer; N]) -> [Rates; N] {
    desk.in_turns(|contender| load(desk, &servers[contender])).map(|runs| {
        let middle = |part: fn(&Rates) -> f64| median(runs.iter().map(part));
        Rates {
            requests: middle(|run| run.requests),
            mib: middle(|run| run.mib),
            cpu_us_per_request: middle(|run| run.cpu_us_per_request),
        }
    })
}

fn load(desk: &Desk, server: &WebServer) -> Rates {
    let before = cpu_seconds_with_children(server.pid());
    let report = shell(&format!(
        "prlimit --nofile=4096 wrk --threads 2 --connections {CLIENTS} --duration 3s \
            --script {:?} {} -- {:?} | tail -n 1",
        desk.path("wrk.lua"),
        server.url(),
        desk.path("paths")
    ));
    let cpu = cpu_seconds_with_children(server.pid()) - before;
    let [requests, bytes, microseconds, 0.0] = numbers(&report)[..] else {
        panic!("wrk met errors: {report}")
    };
    let seconds = microseconds / 1e6;
    Rates {
        requests: requests / seconds,
        mib: bytes / seconds / f64::from(1 << 20),
        cpu_us_per_request: cpu * 1e6 / requests,
    }
}

fn cpu_seconds_with_children(pid: u32) -> f64 {
    with_children(pid).into_iter().map(|pid| cpu_time(pid).as_secs_f64()).sum()
}

fn numbers(text: &str) -> Vec<f64> {
    text.split_whitespace().map(|word| word.parse().expect("a number")).collect()
}
