//! Who callers are on the upstream, and how soon they see what happens there.

use std::sync::Arc;
use std::time::{Duration, Instant};

use layers::{Answers, DirCache};
use testkit::client::nfs3::{Error, SetAttrs};
use testkit::isolated;
use vfs::conformance::Actor;
use vfs::{Caller, Cx};

use super::{Front, TRUSTING, source};
use crate::fuse::Mount;
use crate::site::{Shorthand, Site};

#[test]
fn a_change_on_the_filer_shows_in_the_next_getattr() {
    let upstream = Site::new(TRUSTING, "touch f");
    let front = Front::of(&upstream, "rw");
    let (nfs, file) = (front.client(0), front.find("f"));
    for size in 1..5 {
        nfs.cat(&file).unwrap();
        std::fs::write(upstream.tree.path("f"), vec![b'x'; size]).unwrap();
        assert_eq!(nfs.getattr(&file).unwrap().size, size as u64);
    }
}

#[test]
fn cloaking_judges_each_call_by_the_filers_present_mode() {
    let upstream = Site::new(TRUSTING, "echo text > f; chown 2000 f");
    let front = Front::of(&upstream, "rw,cloak_list = uid -001 2000");
    let (nfs, file) = (front.client(1000), front.find("f"));
    let (direct, own) = (upstream.client(0), upstream.client(0).walk(&upstream.root, "f").unwrap());
    for (mode, read) in
        [(0o644, Ok("text\n".into())), (0o645, Err(Error::Acces))].into_iter().cycle().take(6)
    {
        direct.setattr(&own, SetAttrs::mode(mode), None).unwrap();
        assert_eq!(nfs.cat(&file), read);
    }
    assert!(nfs.ls(&front.root).is_empty());
    assert_eq!(nfs.remove(&front.root, "f"), Err(Error::NoEnt));
    nfs.touch(&front.root, "own").unwrap();
    assert_eq!(nfs.rename(&front.root, "own", &front.root, "f"), Err(Error::Acces));
    assert_eq!(upstream.tree.sh("cat f"), "text");
}

#[test]
fn of_more_than_16_groups_the_files_own_is_sent() {
    let upstream =
        Site::new(TRUSTING, "echo text > f; cp f g; chgrp 140 f g; chmod 40 f; chmod 4 g");
    let proxy =
        super::conformance::driver(&upstream.tree.path(""), Some(upstream.server.port()), false);
    let groups = Vec::from_iter(100..=140);
    let member = Actor::new(&proxy, Caller { uid: 1000, gid: 1000, groups: &groups });
    assert_eq!([member.cat("f"), member.cat("g")], [Ok("text\n".into()), Err(vfs::Error::Denied)]);
}

#[test]
fn through_fuse_an_open_file_outlives_its_name_and_the_upstreams_restart() {
    isolated(|| {
        let mut upstream = Site::new(TRUSTING, "");
        let source = source(&upstream, upstream.server.port(), "");
        let command = format!("$TABARD mount {source} ../mnt -o rw,no_root_squash");
        let _mount = Mount::start(&upstream.tree, &command);
        let path = upstream.tree.path("../mnt/f");
        let mut file = std::fs::File::create(&path).unwrap();
        std::fs::remove_file(&path).unwrap();
        std::io::Write::write_all(&mut file, b"kept").unwrap();
        upstream.server.restart();
        file.sync_all().unwrap();
        assert_eq!(upstream.tree.sh("ls -A ../mnt; cat .nfs*"), "kept");
        drop(file);
        testkit::wait_for("its removal", || upstream.tree.sh("ls -A").is_empty().then_some(()));
    });
}

#[test]
fn dircache_keeps_nothing_from_before_a_change_through_an_overlapping_source() {
    let (upstream, answers) =
        (Site::new(TRUSTING, "mkdir d; touch d/f"), Arc::new(Answers::new(1 << 20)));
    let [whole, part] = ["", "d"].map(|below| {
        let port = Some(upstream.server.port());
        let proxy = super::conformance::driver(&upstream.tree.path(below), port, false);
        DirCache::new(Arc::new(proxy), Arc::clone(&answers), Duration::from_secs(3600))
    });
    let cx = Cx { arrived: Some(Instant::now()), in_passing: true, ..Cx::new(Caller::ROOT) };
    let slow = Actor { fs: &whole, cx };
    let id = slow.node("d/f").id;
    Actor::new(&part, Caller::ROOT).chmod("f", 0o600).unwrap();
    slow.resolve(&id).unwrap();
    assert_eq!(Actor::new(&whole, Caller::ROOT).resolve(&id).unwrap().attrs.mode, 0o600);
}

#[test]
fn sources_that_overlap_agree_on_what_to_lock() {
    let upstream = Site::new(TRUSTING, "mkdir d; touch d/f d/g");
    let key = |below, path| {
        let port = Some(upstream.server.port());
        let proxy = super::conformance::driver(&upstream.tree.path(below), port, false);
        Actor::new(&proxy, Caller::ROOT).node(path).key
    };
    assert_eq!(key("", "d/f"), key("d", "f"));
    assert_ne!(key("", "d/f"), key("d", "g"));
}
