//! A handle leads to its own file for as long as that exists, and never to another.

use testkit::client::nfs3::Error;

use super::{Front, TRUSTING, exports, source};
use crate::site::{Host, Shorthand, Site, patiently};

#[test]
fn they_survive_our_crash_and_renames_on_the_filer() {
    for (versions, is_stored) in [("3,4", false), ("2,3", true)] {
        let upstream = Site::new(TRUSTING, "mkdir d; echo kept > d/f; touch gone");
        let exports = exports(&source(&upstream, upstream.server.port(), ""), "rw");
        let launch = Host::Root.launch().exports(exports).args(["--nfs-versions", versions]);
        let mut front = Front::mount(launch.start());
        let [file, gone] = ["d/f", "gone"].map(|path| front.find(path));
        let store = front.server.state().join("upstream-handles.redb");
        assert_eq!((file.0.len() == 32, store.exists()), (is_stored, is_stored));

        front.server.kill();
        upstream.tree.sh("mv d/f moved; rm gone; touch gone");
        front.server.restart();
        let nfs = front.client(0);
        assert_eq!(patiently(|| nfs.cat(&file)).unwrap(), "kept\n");
        assert_eq!(patiently(|| nfs.getattr(&gone)).err(), Some(Error::Stale));
        assert_eq!(front.find("moved"), file);
    }
}

#[test]
fn narrowing_the_source_ends_the_old_ones() {
    let upstream = Site::new(TRUSTING, "mkdir public; echo secret > private");
    let front = Front::of(&upstream, "rw");
    let private = front.find("private");
    front.server.reload(&exports(&source(&upstream, upstream.server.port(), "public"), "rw"));
    assert_eq!(patiently(|| front.client(0).cat(&private)), Err(Error::Stale));
}

#[test]
fn no_parent_lies_outside_the_source() {
    let upstream = Site::new(TRUSTING, "mkdir -p public/a/b public/leaver other");
    let front = Front::at(&source(&upstream, upstream.server.port(), "public"), "rw");
    let (nfs, leaver) = (front.client(0), front.find("leaver"));
    assert_eq!(front.find("a/b/../../.."), front.root);
    upstream.tree.sh("mv public/leaver other/");
    assert_eq!(patiently(|| nfs.lookup(&leaver, "..")).err(), Some(Error::Stale));
}
