//! Calls over UDP.

use std::thread;

use testkit::client::mount::{self, Mount};
use testkit::client::nfs3::{Error, Nfs3, Stable};
use testkit::client::rpc::{Auth, Call, Client, Rejection, Route};
use testkit::client::udp::Datagrams;
use testkit::wait_for;

use crate::samples::{PROCEDURES, SAMPLES, START, Samples};
use crate::site::{Host, Shorthand, Site, Tree, USER, from};
use crate::strace::Strace;
use crate::version_2::site;

const TRANSFER: usize = 32 << 10;

fn client(site: &Site, id: u32) -> Nfs3 {
    Nfs3::new(Client::over_udp(Route::to(site.server.address()), Auth::sys(id, id, &[])))
}

#[test]
fn every_procedure_works_but_not_on_a_hidden_file_and_runs_only_once() {
    let site = site("rw, cloak_list = uid +000 1000", SAMPLES);
    let (nfs, other) = (client(&site, USER), client(&site, 7));
    assert_eq!(nfs.mount(site.tree.path("")), Ok(site.root.clone()));
    assert_eq!(other.lookup(&site.root, "dir"), Err(Error::NoEnt));
    let samples = Samples::find(&site, &nfs);
    for (name, _, call) in PROCEDURES {
        assert_eq!(call(&other, &samples), Err(Error::Acces), "{name}");
        assert_eq!(call(&nfs, &samples), Ok(()), "{name}");
        nfs.rpc.use_xid(nfs.rpc.last_call().xid);
        assert_eq!(call(&nfs, &samples), Ok(()), "{name} sent again");
    }
}

#[test]
fn transfers_fit_a_datagram() {
    let site = site("rw", "seq 3000 | xargs touch; truncate -s 1M 1; chmod 666 1");
    let (nfs, root) = (client(&site, USER), &site.root);
    let info = nfs.fsinfo(root).unwrap();
    let sizes = [info.read[0], info.read[1], info.write[0], info.write[1], info.preferred_readdir];
    assert_eq!(sizes.map(|size| size as usize), [TRANSFER; 5]);
    let file = nfs.walk(root, "1").unwrap();
    assert_eq!(nfs.write(&file, 0, &[7; TRANSFER], Stable::Unstable).unwrap().count, sizes[0]);
    for count in [sizes[0], sizes[0] + 1, 1 << 20] {
        assert_eq!(nfs.read(&file, 0, count), Ok((vec![7; TRANSFER], false)));
    }
    for page in [nfs.readdir(root, START, 1 << 20), nfs.readdirplus(root, START, 1 << 20, 1 << 20)]
    {
        assert!((TRANSFER / 2..=TRANSFER).contains(&page.unwrap().size));
    }
}

#[test]
fn lists_are_cut_short_and_a_stranger_never_gets_more_than_it_sent() {
    let tree = Tree::new("");
    let many =
        (0..999).map(|n| format!("/memory/{n} 127.0.0.1(source=mem:) 127.0.0.2(source=mem:)\n"));
    let exports = tree.exports("rw") + &String::from_iter(many);
    let site = Site::start(Host::Root.launch().args(["--udp"]).exports(exports), tree);
    let export = Call::new(mount::PROGRAM, 5, Auth::None, Vec::new());
    let [listed, stranger] =
        ["127.0.0.2", "127.0.0.3"].map(|it| Datagrams::new(from(it, &site.server)));
    assert!((1000..8700).contains(&listed.call(&export).unwrap().remaining()));
    assert!((50..999).contains(&Mount(&client(&site, 0).rpc).export().unwrap().len()));

    let short = &Call { rpc_version: 3, xid: 0, ..export.clone() }.message()[..12];
    listed.send(short);
    assert_eq!(listed.receive().1.err(), Some(Rejection::RpcMismatch { low: 2, high: 2 }));
    for unanswered in [short, &[], &[0xff; 9000]] {
        stranger.send(unanswered);
    }
    for procedure in [2, 5] {
        let list = stranger.call(&Call { procedure, ..export.clone() }).unwrap();
        assert!(!list.finish(|list| list.bool()));
    }
}

#[test]
fn a_blocked_call_holds_up_no_other_and_is_finished_before_the_server_stops() {
    let mut site = site("rw", "");
    let (nfs, other) = (client(&site, USER), client(&site, USER));
    let file = other.touch(&site.root, "file").unwrap().handle;
    let held_up = Strace::hold_syncs(&site.server, &site.tree.path("file"));
    let writer = thread::spawn(move || nfs.write(&file, 0, b"data", Stable::FileSync));
    wait_for("the write to begin", || (site.tree.stat("file").len() > 0).then_some(()));
    assert_eq!(other.ls(&site.root), ["file"]);

    site.server.signal(testkit::Signal::TERM);
    site.server.wait_for_log("stopping");
    assert!(!writer.is_finished());
    drop(held_up);
    assert_eq!(writer.join().unwrap().map(|written| written.count), Ok(4));
    assert_eq!(site.server.wait().code(), Some(0));
}

#[test]
fn the_source_port_counts_as_over_tcp() {
    let site = site("rw", "");
    let route = Route { reserved: false, ..Route::to(site.server.address()) };
    let nfs = Nfs3::new(Client::over_udp(route, Auth::sys(USER, USER, &[])));
    assert_eq!(nfs.getattr(&site.root), Err(Error::Perm));
}
