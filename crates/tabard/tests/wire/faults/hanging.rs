//! The storage of one export stops answering.

use std::process::{Command, Stdio};

use rustix::process::Signal;
use testkit::client::nfs3::Error;
use testkit::{isolated, shell, wait_for};

use crate::site::{Host, Shorthand, TABARD, Tree, USER, client};

#[test]
fn a_reload_names_it_and_works_without_it_and_the_server_still_stops() {
    isolated(|| {
        let tree = Tree::new("touch file; mkdir /run/hung");
        let mut mount = Command::new(TABARD)
            .args(["mount", "mem:", "/run/hung", "--state", "/run/mounts"])
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        wait_for("the mount", || shell("cat /proc/mounts").contains("/run/hung").then_some(()));
        let both = tree.exports("ro") + "\n/run/hung 127.0.0.1(ro)";
        let launch = || Host::Root.launch().exports(&both).start();
        let (mut server, mut other) = (launch(), launch());
        let nfs = client(&server, USER);
        let root = nfs.mount(tree.path("")).unwrap();
        nfs.mount("/run/hung").unwrap();
        shell(&format!("kill -STOP {}; sleep 1.5 # for the kernel's cache", mount.id()));

        other.signal(Signal::HUP);
        let said = String::from_utf8(server.run(&["reload"]).stderr).unwrap();
        assert!(said.contains("the export /run/hung has not answered"), "{said}");
        assert!(server.run(&["status"]).status.success());
        assert_eq!(nfs.ls(&root), ["file"]);
        server.reload("/another 127.0.0.1(source=mem:)");
        assert!(matches!(nfs.getattr(&root), Err(Error::Stale | Error::Acces)));

        assert!(server.terminate().success() && other.terminate().success());
        mount.kill().unwrap();
        mount.wait().unwrap();
    });
}
