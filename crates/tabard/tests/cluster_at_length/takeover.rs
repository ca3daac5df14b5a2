//! A kernel client goes on through the loss of its tenant's node.

use std::time::{Duration, Instant};

use testkit::{Signal, Storage, assert_has, shell, wait_for, with_guest};

use crate::client::Writers;
use crate::site::Site;

/// The old node learns that it is fenced, drops the tenant and disturbs nobody. It is then booted.
fn comes_back(site: &mut Site, writers: &mut Writers, old: usize, new: usize) {
    site.machines[old].node.wait_for_log("it has been fenced");
    wait_for("the old server to go", || (!site.machines[old].has_tenant()).then_some(()));
    assert_eq!(site.view(new, old)["state"], "fenced");
    writers.check();
    site.boot(old);
    writers.check();
}

/// Reads through a new mount, which has nothing cached.
fn finish(site: &Site, writers: Writers) {
    let mut mount = None;
    writers.finish(|| {
        mount.insert(site.storage.mount("/run/fresh")).path().join("tenants/acme/volume/files")
    });
}

#[test]
fn ceph_loses_nothing_when_a_node_is_killed_frozen_cut_off_or_left() {
    with_guest(|guest| {
        let mut site = Site::on_ceph();
        let first = site.board();
        let mut writers = Writers::start(guest);

        let (server, began) = (site.machines[first].server(), Instant::now());
        site.machines[first].cut_power(server);
        let second = site.wait_for_home(Some(first));
        writers.resume("killed", began);
        site.boot(first);

        let (server, began) = (site.machines[second].server(), Instant::now());
        site.machines[second].signal_all(server, Signal::STOP);
        let third = site.wait_for_home(Some(second));
        writers.resume("frozen", began);
        site.machines[second].signal_all(server, Signal::CONT);
        comes_back(&mut site, &mut writers, second, third);

        let began = Instant::now();
        site.machines[third].plug("back", "down");
        let fourth = site.wait_for_home(Some(third));
        writers.resume("cut off", began);
        site.machines[third].plug("back", "up");
        comes_back(&mut site, &mut writers, third, fourth);

        // Its server and its mount run on, and acknowledge writes until its lease ends.
        let began = Instant::now();
        site.machines[fourth].node.signal(Signal::STOP);
        let fifth = site.wait_for_home(Some(fourth));
        writers.resume("supervisor frozen", began);
        site.machines[fourth].node.signal(Signal::CONT);
        comes_back(&mut site, &mut writers, fourth, fifth);

        let (node, began) = (&site.machines[fourth].node, Instant::now());
        node.json(&format!("tenant move acme --to {}", node.name));
        writers.resume("moved", began);
        assert_eq!(site.view(fourth, fifth)["state"], "up");
        finish(&site, writers);
    });
}

#[test]
fn an_outage_of_ceph_moves_nothing_but_one_node_that_loses_it_is_taken_over() {
    with_guest(|guest| {
        let mut site = Site::on_ceph();
        let home = site.board();
        let (other, server) = ((home + 1) % 3, site.machines[home].server());
        let mut writers = Writers::start(guest);

        // Freezing the OSD would not do: alone, it takes no writes again afterwards.
        site.storage.ask_ceph("osd pause");
        wait_for("the outage to show", || {
            (site.view(other, home)["state"] == "ailing").then_some(())
        });
        // Longer than the others would wait for one node.
        std::thread::sleep(Duration::from_secs(20));
        site.storage.ask_ceph("osd unpause");
        writers.check();
        wait_for("health", || (0..3).all(|it| site.view(other, it)["state"] == "up").then_some(()));
        assert_eq!(site.machines[home].server(), server);
        assert_eq!(site.storage.ask_ceph("osd blocklist ls"), "");

        let began = Instant::now();
        site.machines[home].signal_mount(Signal::STOP);
        wait_for("the verdict", || {
            std::thread::sleep(Duration::from_millis(500));
            site.view(other, home)["state"].as_str()?.starts_with("fenc").then_some(())
        });
        let new = site.wait_for_home(Some(home));
        writers.wait_for_grace();
        eprintln!("mount frozen: I/O resumed after {:.1?}", began.elapsed());
        writers.check();
        site.machines[home].signal_mount(Signal::CONT);
        comes_back(&mut site, &mut writers, home, new);
        finish(&site, writers);
    });
}

#[test]
fn gluster_is_taken_over_by_a_fence_command_or_by_hand() {
    with_guest(|guest| {
        shell(
            r#"printf '%s\n' '#!/bin/sh' 'kill -9 "$(cat "/run/$1.pid")" && echo "$1" >> /run/fenced' \
                > /run/fence; chmod +x /run/fence"#,
        );
        let mut site = Site::start(Storage::gluster(), "--fence-command /run/fence");
        let first = site.board();
        let mut writers = Writers::start(guest);

        let began = Instant::now();
        site.machines[first].node.kill();
        let second = site.wait_for_home(Some(first));
        writers.resume("killed", began);
        assert_eq!(shell("cat /run/fenced"), site.machines[first].node.name);
        site.boot(first);

        for machine in &mut site.machines {
            machine.node.args = machine.node.args.replace("--fence-command /run/fence", "");
            machine.node.restart();
        }
        writers.check();
        site.machines[second].node.kill();
        wait_for("the loss to show", || {
            (site.view(first, second)["state"] == "down").then_some(())
        });
        // By now a takeover would be over.
        std::thread::sleep(Duration::from_secs(6));
        let view = site.view(first, second);
        assert_has(view["problem"].as_str().unwrap(), "there is no --fence-command");
        assert_eq!(site.machines.iter().filter(|machine| machine.has_tenant()).count(), 1);

        let (name, began) = (&site.machines[second].node.name, Instant::now());
        shell(&format!("/run/fence {name}"));
        site.machines[first].node.json(&format!("node remove {name} --fenced"));
        site.wait_for_home(Some(second));
        writers.resume("removed by hand", began);
        finish(&site, writers);
    });
}
