//! The scripts in contrib/slurm, under a real Slurm. The guest is its controller and its one node,
//! and mounts with the kernel's client. See docs/grants.md.

#![cfg(test)]

#[expect(dead_code, reason = "the stock clients' tests use the rest")]
#[path = "../stock_clients/setup.rs"]
mod setup;

use std::path::Path;

use serde_json::Value;
use setup::{Folder, mount, start_client_daemons, usual_server};
use testkit::certificates::Authority;
use testkit::{Guest, Server, with_guest};

const CRATE: &str = env!("CARGO_MANIFEST_DIR");
const TABARD: &str = env!("CARGO_BIN_EXE_tabard");
const SCRIPTS: &str = "/usr/local/libexec/tabard";
const ALICE: u32 = 21_001;
const BOB: u32 = 21_002;
/// Where the guest mounts the export, with NFSv3 and NFSv4.2.
const MOUNTS: [&str; 2] = ["/mnt/3", "/mnt/4.2"];

#[test]
fn a_job_reaches_its_owners_files_and_nobody_else_does() {
    with_guest(|guest| {
        let folder = Folder::with(&format!(
            "mkdir -p home/alice; echo notice > home/public; echo thesis > home/alice/private
            chown -R {ALICE}:{ALICE} home/alice; chmod 700 home/alice
            printf '%s\\n' '[grant_endpoint]' 'listen = \"{}:2050\"' 'token_file = \"token\"' > config
            umask 077; od -An -N32 -tx1 /dev/urandom | tr -d ' \\n' > token",
            Guest::HOST_IPV4
        ));
        let mut server = serve(&folder);
        start_client_daemons(guest);
        for at in MOUNTS {
            mount(guest, &format!("{}/home", folder.path()), &at.replace("/mnt/", "vers="), at);
        }
        start_slurm(guest, &folder);
        assert_refused(guest, ALICE);

        // A job that reads, and ends by itself when told to.
        submit(guest, "--time=10", "cat /mnt/*/alice/private /mnt/*/public", "");
        assert_eq!(guest.run("cat /run/work/output"), "thesis\nthesis\nnotice\nnotice");
        let (job, minutes) = the_grant(&server).unwrap();
        assert!(job == "slurm-1" && (60..=70).contains(&minutes), "{job}, {minutes} minutes");
        assert_refused(guest, BOB);
        assert_refused(guest, 0);

        // Its time is extended, and its grant is lost. Reconciling mends each.
        guest.run("scontrol update JobId=1 TimeLimit=2-08:09:00");
        for _ in 0..2 {
            guest.run(&format!("{SCRIPTS}/reconcile"));
            let minutes = the_grant(&server).unwrap().1;
            assert!((57 * 60..=57 * 60 + 9).contains(&minutes), "{minutes} minutes");
            assert!(server.run(&["grant", "remove", "slurm-1"]).status.success());
        }
        guest.run(&format!("{SCRIPTS}/reconcile"));
        finish(guest, "echo > /run/work/go");
        assert_eq!(the_grant(&server), None);
        assert_refused(guest, ALICE);

        // A job that is cancelled can still save its work.
        submit(guest, "", "true", "sleep 10; echo saved > /mnt/4.2/alice/checkpoint");
        finish(guest, "scancel 2");
        assert_eq!(folder.shell("cat home/alice/checkpoint"), "saved");
        assert_eq!(the_grant(&server), None);

        // The server is down when the epilog runs.
        submit(guest, "--time=10", "true", "");
        server.kill();
        finish(guest, "echo > /run/work/go");
        server.restart();
        assert_eq!(the_grant(&server).unwrap().0, "slurm-3");
        guest.run(&format!("{SCRIPTS}/reconcile"));
        assert_eq!(the_grant(&server), None);
    });
}

fn serve(folder: &Folder) -> Server {
    let (top, authority) = (folder.path(), Authority::new("cluster"));
    authority.write(Path::new(top), "ca");
    authority.issue(&["server"]).write(Path::new(top), "server");
    let flags =
        format!("--config={top}/config --tls-cert={top}/server.pem --tls-key={top}/server.key");
    usual_server(&format!("{top}/home {}(rw,grants)", Guest::IPV4)).args(flags.split(' ')).start()
}

fn start_slurm(guest: &mut Guest, folder: &Folder) {
    let (secrets, node) = (folder.path(), Guest::IPV4);
    guest.run(&format!("{CRATE}/tests/slurm/start-slurm {TABARD} {secrets} {node} {ALICE}"));
    wait_until(guest, "[[ $(sinfo --noheader --format=%t) == idle ]]");
}

/// Returns once Alice's job has run `first`. It then waits for /run/work/go, or for SIGTERM.
fn submit(guest: &mut Guest, flags: &str, first: &str, on_term: &str) {
    guest.run_as(
        ALICE,
        &format!(
            "cd /run/work; rm -f started
            sbatch --output=output {flags} <<< '#!/bin/bash
                trap \"{on_term}; exit\" TERM
                {first}
                : > started
                # Slurm may signal the child first.
                until {{ cat go > /dev/null & wait $!; }}; do :; done'"
        ),
    );
    wait_until(guest, "[[ -e /run/work/started ]]");
}

/// A job stays in the queue until its epilog has ended.
fn finish(guest: &mut Guest, how: &str) {
    guest.run(how);
    wait_until(guest, "queue=$(squeue --noheader) && [[ -z $queue ]]");
}

/// A failure shows Slurm's logs.
#[track_caller]
fn wait_until(guest: &mut Guest, condition: &str) {
    guest.run(&format!(
        "SECONDS=0
        until {condition}; do
            ((SECONDS < 240)) || {{ tail -n 40 /run/slurm/*.log /run/work/output; exit 1; }}
            sleep 1
        done"
    ));
}

/// The mode of `public` lets everyone read it.
#[track_caller]
fn assert_refused(guest: &mut Guest, uid: u32) {
    for at in MOUNTS {
        for file in ["public", "alice/private"] {
            let said = guest.run_as(uid, &format!("cat {at}/{file} 2>&1 || true"));
            assert_eq!(said, format!("cat: {at}/{file}: Permission denied"), "uid {uid}");
        }
    }
}

/// The job that admits Alice from the node, and the minutes that its grant has left.
fn the_grant(server: &Server) -> Option<(String, u64)> {
    let list: Value =
        serde_json::from_slice(&server.run(&["grant", "list", "--json"]).stdout).unwrap();
    let grants = list["grants"].as_array().unwrap();
    let (grant, term) = grants.first().map(|grant| (grant, &grant["terms"][0]))?;
    assert!(
        grants.len() == 1 && grant["uid"] == ALICE && term["clients"][0] == Guest::IPV4,
        "{list}"
    );
    let left = term["expires_ms"].as_u64().unwrap() - grants::now();
    Some((grant["job"].as_str().unwrap().into(), left / 60_000))
}
