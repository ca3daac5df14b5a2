//! An upstream that is down, frozen or unwilling.

use testkit::client::nfs3::{Error, Stable};
use testkit::smb::smbclient;
use testkit::{Signal, isolated, wait_for};

use super::{Front, TRUSTING, exports, source};
use crate::site::{Host, Shorthand, Site, client, patiently};

#[test]
fn clients_retry_while_it_is_down_and_learn_of_its_restart() {
    let mut upstream = Site::new(TRUSTING, "touch f");
    let mut front = Front::of(&upstream, TRUSTING);
    let (nfs, file) = (front.client(0), front.find("f"));
    let before = nfs.write(&file, 0, b"data", Stable::Unstable).unwrap().verifier;
    assert_eq!(
        upstream.client(0).commit(&upstream.client(0).walk(&upstream.root, "f").unwrap()),
        Ok(before)
    );

    upstream.server.kill();
    assert_eq!(nfs.commit(&file), Err(Error::Jukebox));
    front.server.wait_for_log("so its clients must wait: Connection refused");
    front.server.restart();
    let nfs = front.client(0);
    assert_eq!(nfs.getattr(&file).err(), Some(Error::Jukebox));

    upstream.server.restart();
    assert_ne!(patiently(|| nfs.commit(&file)).unwrap(), before);
    front.server.wait_for_log("answers again");
}

#[test]
fn a_frozen_one_is_sent_nothing_more_and_holds_up_no_other_export() {
    let upstream = Site::new(TRUSTING, "touch f");
    let source = source(&upstream, upstream.server.port(), "");
    let both = exports(&source, TRUSTING) + "/near 127.0.0.1(rw,source=mem:)\n";
    let front = Front::mount(Host::Root.launch().exports(both).start());
    let (nfs, file) = (front.client(0), front.find("f"));

    upstream.server.signal(Signal::STOP);
    let stat = format!("/proc/{}/stat", upstream.server.pid());
    wait_for("it to stop", || std::fs::read_to_string(&stat).ok().filter(|it| it.contains(") T ")));
    assert_eq!(nfs.getattr(&file).err(), Some(Error::Jukebox));
    // Were each to wait as the first did, the test would take over half an hour.
    for _ in 0..1000 {
        assert_eq!(nfs.put(&file, "refused"), Err(Error::Jukebox));
    }
    assert!(nfs.ls(&nfs.mount("/near").unwrap()).is_empty());

    upstream.server.signal(Signal::CONT);
    assert_eq!(patiently(|| nfs.cat(&file)).unwrap(), "");
}

/// Were each share waited for, smbclient would give up.
#[test]
fn shares_are_listed_without_waiting_for_it() {
    isolated(|| {
        let far = |name| format!("/{name} 127.0.0.1(smb={name},source=nfs://127.0.0.1:9/{name})\n");
        let exports = ["a", "b", "c"].map(far).concat() + "/near 127.0.0.1(smb=near,source=mem:)\n";
        let server = Host::Root.launch().exports(exports).start();
        server.add_user("alice", 1001, 1001);
        let shares = smbclient(&server, "alice", "IPC$", &["-gL", "127.0.0.1"], "").unwrap();
        assert!(shares.contains("Disk|near|"), "{shares}");
    });
}

#[test]
fn a_refused_mount_is_explained() {
    let upstream = Site::new(TRUSTING, "");
    let exports = exports(&source(&upstream, upstream.server.port(), "../elsewhere"), "rw");
    let front = Host::Root.launch().exports(exports).start();
    wait_for("a refusal", || {
        client(&front, 0).mount("/front").err().filter(|it| *it == Error::Acces)
    });
    front.wait_for_log("it refused MOUNT (permission denied); it must export the path");
}
