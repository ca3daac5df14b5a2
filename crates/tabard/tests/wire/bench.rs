//! `tabard bench`, with Tabard as its server.

pub(crate) mod proxy;
mod secured;
mod tampering;

use std::fs;
use std::process::{Child, Command, Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use testkit::{isolated, shell, wait_for};

use crate::site::{Host, Site, TABARD, Tree};

const VERSIONS: [&str; 2] = ["3", "4.1"];
const WORKLOADS: [&str; 11] = [
    "null",
    "getattr",
    "lookup",
    "readdirplus",
    "read4k",
    "read1m",
    "write1m",
    "read5k",
    "write5k",
    "create",
    "mix",
];

/// Serves an empty export from a tmpfs, where syncs take no time, in a network of its own.
fn site_in_memory(test: impl FnOnce(&Site)) {
    isolated(|| {
        let tree = Tree::within("/run".as_ref(), "");
        let exports = tree.exports("rw,insecure,no_root_squash");
        let launch = Host::Root.launch().exports(exports).state(tree.path("../state"));
        test(&Site::start(launch, tree));
    });
}

fn target(site: &Site) -> String {
    format!("127.0.0.1:{}", site.tree.path("").display())
}

fn bench(site: &Site, port: u16, args: &str) -> Command {
    let mut command = Command::new(TABARD);
    command.args(["bench", &target(site), "--json", "--warmup", "0", "--file-size", "1M"]);
    command.args(format!("--port {port} --mount-port {port} {args}").split_whitespace());
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn run(site: &Site, args: &str) -> Output {
    bench(site, site.server.port(), args).output().unwrap()
}

#[track_caller]
fn reports(output: &Output) -> Vec<Value> {
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    let lines = str::from_utf8(&output.stdout).unwrap().lines();
    lines.map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
fn assert_fails(output: &Output, message: &[&str]) {
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(message.iter().all(|part| stderr.contains(part)), "{message:?} is not in {stderr:?}");
    assert_eq!(output.status.code(), Some(1), "{stderr}");
}

/// Returns once the run has made a file whose name starts with `file`, and gives its path.
fn start_and_wait_for(site: &Site, args: &str, file: &str) -> (Child, String) {
    let child = bench(site, site.server.port(), args).spawn().unwrap();
    let path = wait_for(file, || {
        let found = site.tree.sh(&format!("find . -name '{file}*' -print -quit || true"));
        Some(found).filter(|found| !found.is_empty())
    });
    (child, path)
}

#[test]
fn every_workload_is_measured_and_leaves_nothing() {
    site_in_memory(|site| {
        site.tree.sh("mkdir tabard-bench-1; touch tabard-bench-1/data data");
        let others = || site.tree.sh("find . -mindepth 1 -printf '%p %i %C@\\n' | sort");
        let before = others();
        for version in VERSIONS {
            let pid = site.server.pid();
            let shape = "--connections 3 --depth 4 --operations 20 --files 30";
            let reports =
                reports(&run(site, &format!("{shape} --nfs-version {version} --pid {pid}")));
            let names: Vec<_> = reports.iter().map(|report| &report["workload"]).collect();
            assert_eq!(names, WORKLOADS);
            for report in &reports {
                check_figures(report, version);
            }
            assert_eq!(others(), before);
        }
    });
}

fn check_figures(report: &Value, version: &str) {
    let figure = |name: &str| report.pointer(&format!("/{name}")).unwrap().as_f64().unwrap();
    assert_eq!(report["nfs_version"], version);
    assert_eq!(["connections", "depth", "operations"].map(figure), [3.0, 4.0, 20.0]);
    let total = |rate| (figure(rate) * figure("seconds")).round();
    assert_eq!(total("operations_per_second"), 20.0);

    let commits = 3.0;
    let expected = match (report["workload"].as_str().unwrap(), version) {
        ("read4k", _) => Some((20.0, 4096.0)),
        ("read1m", _) => Some((20.0, 1_048_576.0)),
        ("write1m", _) => Some((20.0 + commits, 1_048_576.0)),
        ("read5k" | "write5k", "3") => Some((40.0, 5000.0)),
        ("read5k" | "write5k", _) => Some((60.0, 5000.0)),
        ("create", "3") => Some((60.0, 1024.0)),
        ("create", _) => Some((80.0, 1024.0)),
        ("mix", _) => None,
        _ => Some((20.0, 0.0)),
    };
    if let Some((calls, bytes)) = expected {
        let found = (figure("calls") - figure("retries"), total("bytes_per_second"));
        assert_eq!(found, (calls, 20.0 * bytes), "{report}");
    }
    let latencies =
        ["p50", "p90", "p99", "p999", "max"].map(|p| figure(&format!("latency_us/{p}")));
    assert!(latencies[0] > 0.0 && latencies.is_sorted(), "{report}");
    for name in ["client_cpu_us_per_operation", "server_cpu_us_per_operation", "server_rss_bytes"] {
        assert!(figure(name) > 0.0, "{report}");
    }
}

#[test]
fn the_table_has_a_row_for_each_workload_and_the_bar_needs_a_terminal() {
    site_in_memory(|site| {
        // No rpcbind runs here, so MOUNT is sought on the port for NFS.
        let (target, port) = (target(site), site.server.port());
        let command = format!("{TABARD} bench {target} null create --port {port} --duration 150ms");
        let table = shell(&format!("{command} --warmup 10ms 2>&1"));
        let rows: Vec<Vec<_>> =
            table.lines().map(|line| line.split_whitespace().collect()).collect();
        assert_eq!(
            rows[1],
            "workload ops/s MiB/s p50 p90 p99 p99.9 max client".split(' ').collect::<Vec<_>>()
        );
        let shapes: Vec<_> = rows[2..].iter().map(|row| (row[0], row.len())).collect();
        assert_eq!(shapes, [("null", 9), ("create", 9)]);

        let on_terminal =
            shell(&format!("TERM=xterm script -qec '{command} --warmup 0' /dev/null"));
        assert!(on_terminal.contains('%') && !table.contains('%'), "{on_terminal}");
    });
}

#[test]
fn a_pass_reads_each_small_file_as_the_preparation_left_it() {
    site_in_memory(|site| {
        let small = site.tree.expand("$TOP/export/*/small");
        let after = |command: &str| {
            let args = "read5k --files 7 --operations 7 --connections 3";
            bench(site, site.server.port(), args).args(["--prepare", command]).output().unwrap()
        };
        let listed = after(&format!("stat --printf '%s ' {small}/*"));
        assert!(listed.status.success() && listed.stderr == b"5000 ".repeat(7), "{listed:?}");
        for number in 0..7 {
            let spoiled = after(&format!("shred -xn1 {small}/file-000{number}"));
            assert_fails(&spoiled, &["read5k: READ at offset 0", "not what was written"]);
        }
        reports(&run(site, "read5k --files 1 --operations 40 --depth 4 --nfs-version 4.1"));
        let grown = after(&format!("truncate -s 5001 {small}/file-0003"));
        assert_fails(&grown, &["of file-0003", "5001 bytes"]);
        assert_eq!(site.tree.sh("ls -A"), "");
    });
}

#[test]
fn rpcbind_names_the_port_for_mount() {
    isolated(|| {
        let tree = Tree::new("");
        let site = Site::start(Host::Root.launch().rpcbind().exports(tree.exports("rw")), tree);
        // A server that knows nothing of this export gets the calls for NFS, and so refuses the
        // handle that the first one's MOUNT has given.
        let other = Site::new("rw", "");
        let port = other.server.port().to_string();
        let args = ["bench", &target(&site), "null", "--port", &port];
        assert_fails(&Command::new(TABARD).args(args).output().unwrap(), &["FSINFO", "STALE"]);
    });
}

#[test]
fn an_interrupted_run_removes_its_files() {
    site_in_memory(|site| {
        for (version, signal) in VERSIONS.into_iter().zip([Signal::INT, Signal::TERM]) {
            for (args, file) in [("mix --files 9", "kept"), ("lookup --files 9999999", "file")] {
                let args = format!("{args} --depth 8 --duration 1h --nfs-version {version}");
                let (child, _) = start_and_wait_for(site, &args, file);
                kill_process(Pid::from_child(&child), signal).unwrap();
                assert_fails(&child.wait_with_output().unwrap(), &["interrupted"]);
                assert_eq!(site.tree.sh("ls -A"), "");
            }
        }
    });
}

#[test]
fn a_file_that_someone_else_has_made_is_left_alone() {
    site_in_memory(|site| {
        let (child, output) = start_and_wait_for(site, "create --duration 1h", "output");
        let theirs = site.tree.path(&output).with_file_name("theirs");
        fs::write(&theirs, "precious").unwrap();
        kill_process(Pid::from_child(&child), Signal::INT).unwrap();
        let message = ["is left in the export: RMDIR of connection-0000", "NOTEMPTY"];
        assert_fails(&child.wait_with_output().unwrap(), &message);
        assert_eq!(fs::read_to_string(theirs).unwrap(), "precious");
    });
}

#[test]
fn calls_come_from_a_reserved_port_and_the_given_user() {
    isolated(|| {
        let site = Site::new("rw,secure", "chown 7:8 .; chmod 070 .");
        let args = "create --operations 1 --uid 9 --gid";
        assert_eq!(reports(&run(&site, &format!("{args} 8"))).len(), 1);
        let refused = run(&site, &format!("{args} 9"));
        assert_fails(&refused, &["making the files: MKDIR of tabard-bench-", "ACCES (13)\n"]);
    });
}

#[test]
fn what_cannot_be_done_is_said() {
    site_in_memory(|site| {
        assert_fails(&run(site, "--nfs-version 4.1 getattr --files 1 --depth 256"), &["--depth"]);
        assert_fails(&run(site, "getattr --files 1 --prepare false"), &["--prepare", "status: 1"]);
        assert_fails(&run(site, "--pid 2147483647"), &["there is no such process"]);
        assert_fails(&bench(site, 9, "").output().unwrap(), &["cannot connect to 127.0.0.1:9"]);
        for (args, cause) in [
            ("nothing", "possible values"),
            ("--depth 257", "1..=256"),
            ("--connections 0", "1..=1000"),
            ("--duration 3", "such as 300ms"),
            ("--duration 0s", "the least is 1ms"),
            ("--timeout 9y", "the most is 30d"),
            ("--duration 1s --operations 1", "cannot be used with"),
            ("--nfs-version 4", "expected 3 or 4.1"),
            ("--sec none", "expected sys, krb5, krb5i or krb5p"),
            ("--tls-ca ca.pem", "need --xprtsec"),
            ("--xprtsec tls", "needs --tls-ca"),
            ("--xprtsec mtls --tls-ca ca.pem", "--tls-cert and --tls-key"),
            ("--xprtsec tls --tls-ca /dev/null", "has no PEM certificate"),
            ("--xprtsec tls --tls-ca /dev/zero", "is longer than"),
        ] {
            let output = run(site, args);
            assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
            assert_eq!(output.status.code(), Some(2));
        }
        assert_eq!(site.tree.sh("ls -A"), "");
    });
}
