//! What is done on the server shows in the very next reply, whatever has been cached.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

use testkit::client::nfs3::{Attrs, Error, Handle, Nfs3, SetAttrs};
use testkit::client::nfs4::attrs::{Attrs as Attributes, MODE, SIZE};
use testkit::client::nfs4::{ANONYMOUS, Nfs4, Ops, op};
use testkit::client::rpc::{Auth, Client, Route};
use testkit::client::xdr::Reader;
use testkit::{Server, Signal, isolated, wait_for};

use crate::samples::START;
use crate::site::{Host, Shorthand, Site, TABARD, Tree, USER, pages, patiently};

type Listing = BTreeMap<String, (Option<Handle>, Option<Attrs>)>;

const FOLDER: &str = "mkdir -p dir/sub ../other; echo text | tee dir/{file,twin} dir/more-{1..40}
    ln dir/twin ../other/twin; ln -s file dir/link";

/// In several pages.
fn listing(nfs: &Nfs3, dir: &Handle) -> Listing {
    let entries = pages(START, |from| nfs.readdirplus(dir, from, 2048, 2048)).into_iter();
    let entries = entries.filter(|entry| !entry.name.starts_with('.'));
    entries.map(|entry| (entry.name, (entry.handle, entry.attrs))).collect()
}

/// The kernel's line about each of the server's watches.
fn watches(site: &Site) -> Vec<String> {
    let descriptors = fs::read_dir(format!("/proc/{}/fdinfo", site.server.pid())).unwrap();
    let text: String =
        descriptors.filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok()).collect();
    text.lines().filter(|line| line.starts_with("inotify")).map(Into::into).collect()
}

fn is_watched(site: &Site, path: &str) -> bool {
    let mark = format!(" ino:{:x} ", site.tree.stat(path).ino());
    watches(site).iter().any(|line| line.contains(&mark))
}

/// Lists `dir` until all of it comes from the cache.
fn warm(site: &Site, nfs: &Nfs3, dir: &Handle) -> Listing {
    let paths = site.tree.sh("find dir -maxdepth 1");
    wait_for("every entry to be watched", || {
        let listed = [(); 3].map(|()| listing(nfs, dir)).into_iter().last();
        listed.filter(|_| paths.lines().all(|path| is_watched(site, path)))
    })
}

/// Look-ups always ask the kernel.
#[track_caller]
fn assert_true_to_disk(site: &Site, nfs: &Nfs3, dir: &Handle, change: &str) -> Listing {
    let listed = listing(nfs, dir);
    let found = |name: &str| {
        let entry = nfs.lookup(dir, name).unwrap();
        (name.to_owned(), (Some(entry.handle), Some(entry.attrs)))
    };
    let on_disk: Listing = site.tree.sh("ls -U dir").lines().map(found).collect();
    // Reading is the one thing that a listing may be late to show.
    let timeless = |mut listing: Listing| {
        let attrs = listing.values_mut().filter_map(|(_, attrs)| attrs.as_mut());
        attrs.for_each(|attrs| attrs.atime = attrs.mtime);
        listing
    };
    assert_eq!(timeless(listed.clone()), timeless(on_disk), "after {change}");
    listed
}

#[test]
fn a_cached_listing_shows_each_change_at_once() {
    for change in [
        "chmod 600 dir/file",
        "chown 7:8 dir/file",
        "echo more >> dir/file",
        "truncate -s 1 dir/file",
        "fallocate -l 1M dir/file",
        "touch -m -d 2001-01-01 dir/file",
        "chown -h 7 dir/link",
        "chmod 600 ../other/twin",
        "echo more >> ../other/twin",
        "rm ../other/twin",
        "mv ../other/twin ../other/moved",
        "ln dir/file ../other/new; chown 7 ../other/new; rm ../other/new",
        "touch dir/new",
        "rm dir/file",
        "mv dir/file dir/renamed",
        "echo new > ../other/new; mv ../other/new dir/file",
        "mkdir dir/sub/inner",
        "chmod 700 dir/sub",
    ] {
        for host in Host::BOTH {
            let site = Site::of_user(host, Tree::new(FOLDER));
            let nfs = site.client(USER);
            let dir = nfs.walk(&site.root, "dir").unwrap();
            let before = warm(&site, &nfs, &dir);
            site.tree.sh(change);
            assert_ne!(assert_true_to_disk(&site, &nfs, &dir, change), before, "{change}");
            // The watch has been spent on the first change.
            site.tree.sh("chmod 604 dir/twin; chmod -f 604 dir/file || true");
            assert_true_to_disk(&site, &nfs, &dir, "a second change");
        }
    }
}

#[test]
fn a_cached_listing_shows_what_clients_change() {
    let site = Site::of_user(Host::Root, Tree::new(FOLDER));
    let nfs = site.client(USER);
    let [dir, file, twin] =
        ["dir", "dir/file", "dir/twin"].map(|p| nfs.walk(&site.root, p).unwrap());
    warm(&site, &nfs, &dir);
    nfs.put(&file, "a longer text").unwrap();
    nfs.setattr(&twin, SetAttrs::mode(0o600), None).unwrap();
    assert_true_to_disk(&site, &nfs, &dir, "WRITE and SETATTR");
    nfs.touch(&dir, "new").unwrap();
    assert!(assert_true_to_disk(&site, &nfs, &dir, "CREATE").contains_key("new"));
}

#[test]
fn a_cached_listing_is_cloaked_and_checked_for_each_caller() {
    let site = Site::new("ro,cloak_list=uid +004 2000", &format!("{FOLDER}; chown 2000 dir/twin"));
    let (owner, other) = (site.client(2000), site.client(USER));
    let dir = other.walk(&site.root, "dir").unwrap();
    assert!(warm(&site, &other, &dir).contains_key("twin"));
    site.tree.sh("chmod 600 ../other/twin");
    assert!(!listing(&other, &dir).contains_key("twin"));
    assert!(listing(&owner, &dir).contains_key("twin"));

    warm(&site, &owner, &dir);
    site.tree.sh("chmod 744 dir");
    assert!(listing(&other, &dir).values().all(|details| *details == (None, None)));
    site.tree.sh("chmod 711 dir");
    assert_eq!(other.readdirplus(&dir, START, 2048, 2048).err(), Some(Error::Acces));
}

#[test]
fn a_cached_listing_shows_a_new_mount() {
    isolated(|| {
        let site = Site::new("ro", FOLDER);
        let nfs = site.client(USER);
        let dir = nfs.walk(&site.root, "dir").unwrap();
        assert_ne!(warm(&site, &nfs, &dir)["sub"], (None, None));
        site.tree.sh("mount -t tmpfs none dir/sub");
        assert_eq!(listing(&nfs, &dir)["sub"], (None, None));
        site.tree.sh("umount -l dir/sub");
    });
}

#[test]
fn a_cached_listing_catches_up_with_times_that_no_event_tells_of() {
    let site = Site::new("ro", FOLDER);
    let nfs = site.client(USER);
    let dir = nfs.walk(&site.root, "dir").unwrap();
    warm(&site, &nfs, &dir);
    let file = fs::File::open(site.tree.path("dir/file")).unwrap();
    file.set_times(fs::FileTimes::new().set_accessed(std::time::UNIX_EPOCH)).unwrap();
    wait_for("the new time", || listing(&nfs, &dir)["file"].1.filter(|a| a.atime.seconds == 0));
}

#[test]
fn more_changes_than_the_kernel_will_queue_are_not_lost() {
    let queued = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
    // Each watch gives two events: the change, and its own end.
    let files = queued.trim().parse::<usize>().unwrap() / 2 + 100;
    let site = Site::new("ro", &format!("mkdir dir; cd dir; seq {files} | xargs touch"));
    let nfs = site.client(USER);
    let dir = nfs.walk(&site.root, "dir").unwrap();
    let modes = || {
        let entries = pages(START, |from| nfs.readdirplus(&dir, from, 1 << 20, 1 << 20));
        entries.into_iter().filter_map(|entry| Some(entry.attrs?.mode)).collect::<Vec<_>>()
    };
    wait_for("the files to be watched", || {
        assert_eq!(modes(), vec![0o644; files]);
        (watches(&site).len() >= files).then_some(())
    });
    site.server.signal(Signal::STOP);
    site.tree.sh("cd dir; ls | xargs chmod 600");
    site.server.signal(Signal::CONT);
    assert_eq!(modes(), vec![0o600; files]);
}

#[test]
fn a_cached_listing_shows_a_change_on_version_4_too() {
    let site = Site::new("ro", FOLDER);
    let (v3, v4) = (site.client(USER), version_4(&site));
    warm(&site, &v3, &v3.walk(&site.root, "dir").unwrap());
    site.tree.sh("chmod 600 ../other/twin");
    let listed = v4.list(&v4.mount(site.tree.path("dir")).unwrap(), &[MODE]).unwrap();
    let twin = listed.iter().find(|entry| entry.name == "twin").unwrap();
    assert_eq!(twin.attrs.get(MODE, Reader::u32), 0o600);
}

#[test]
fn listings_are_true_with_few_watches_or_none() {
    isolated(|| {
        for limit in ["4200", "8", "unreadable"] {
            let tree = Tree::new(&format!(
                "{FOLDER}; echo {limit} > ../limit
                mount --bind ../limit /proc/sys/fs/inotify/max_user_watches"
            ));
            let site = Site::of_user(Host::Root, tree);
            let nfs = site.client(USER);
            let dir = nfs.walk(&site.root, "dir").unwrap();
            for mode in 600..605 {
                site.tree.sh(&format!("chmod {mode} dir/more-*"));
                assert_true_to_disk(&site, &nfs, &dir, limit);
            }
            assert!(watches(&site).len() <= limit.parse().unwrap_or(0) / 4);
            site.tree.sh("umount -l /proc/sys/fs/inotify/max_user_watches");
        }
    });
}

#[test]
fn a_directory_that_only_its_owner_can_read_is_listed_again_and_again() {
    let tree = Tree::new(&format!(
        "{FOLDER}; chown -R {USER} dir; chmod 700 dir
        echo '#!/bin/sh\nexec setpriv --bounding-set=-dac_override,-dac_read_search {TABARD} \"$@\"' > ../server
        chmod +x ../server"
    ));
    let site =
        Site::start(Server::launch(tree.path("../server")).exports(tree.exports("ro")), tree);
    let nfs = site.client(USER);
    let dir = nfs.walk(&site.root, "dir").unwrap();
    (0..4).for_each(|_| drop(assert_true_to_disk(&site, &nfs, &dir, "nothing")));
}

#[test]
fn operations_that_arrive_together_see_each_others_changes() {
    let site = Site::of_user(Host::Root, Tree::new(FOLDER));
    let nfs = version_4(&site);
    let file = nfs.mount(site.tree.path("dir/file")).unwrap();
    let write = Ops::on(&file).then(op::WRITE, &[&ANONYMOUS, &99u64, &0u32, &&b"x"[..]]);
    let mut results = nfs.send(&write.put(&file).then(op::GETATTR, &[&&[1u32 << SIZE][..]]));
    results.take(op::PUTFH).unwrap();
    let _written = [(); 4].map({
        let reply = results.take(op::WRITE).unwrap();
        move |()| reply.u32()
    });
    assert_eq!(results.last(Attributes::decode).unwrap().get(SIZE, Reader::u64), 100);
}

fn version_4(site: &Site) -> Nfs4 {
    Nfs4::new(Client::new(Route::to(site.server.address()), Auth::sys(USER, USER, &[])), 2)
}

/// A site whose `a/b/file` has been used until the server watches the way to it.
fn with_busy_file(host: Host) -> (Site, Nfs3, Handle) {
    let site = Site::of_user(host, Tree::new("mkdir -p a/b ../other; echo text > a/b/file"));
    let nfs = site.client(USER);
    let file = nfs.walk(&site.root, "a/b/file").unwrap();
    wait_for("the way to be watched", || {
        (0..20).for_each(|_| assert_eq!(nfs.cat(&file).unwrap(), "text\n"));
        ["", "a", "a/b"].iter().all(|dir| is_watched(&site, dir)).then_some(())
    });
    (site, nfs, file)
}

#[test]
fn a_busy_file_that_leaves_the_export_is_stale_at_once() {
    for change in [
        "mv a/b/file ../other",
        "mv a/b ../other",
        "mv a ../other",
        "rm a/b/file",
        "ln a/b/file ../other; rm a/b/file",
        "ln a/b/file ../other; touch ../new; mv ../new a/b/file",
        "mv ../export ../gone",
    ] {
        for host in Host::BOTH {
            let (site, nfs, file) = with_busy_file(host);
            site.tree.sh(change);
            assert_eq!(patiently(|| nfs.cat(&file)), Err(Error::Stale), "{change}, {host:?}");
        }
    }
}

#[test]
fn a_busy_file_shows_each_change_at_once_and_survives_a_move_inside() {
    let (site, nfs, file) = with_busy_file(Host::Root);
    site.tree.sh("chmod 640 a/b/file; chgrp 7 a/b/file; echo more >> a/b/file");
    let attrs = nfs.getattr(&file).unwrap();
    assert_eq!((attrs.mode, attrs.gid, attrs.size), (0o640, 7, 10));
    site.tree.sh("mv a/b elsewhere");
    assert_eq!(nfs.cat(&file).unwrap(), "text\nmore\n");
}
