//! The server can open nothing more. Its budgets keep clients from causing that, so the tests
//! lower its limit while it runs.

use std::time::Duration;
use std::{fs, thread};

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use testkit::Server;
use testkit::client::nfs3::{Error, Position};

use super::{Clients, Lasting, OPTIONS, Refusal, Way, with_alice};
use crate::site::{Shorthand, Site, USER, names, patiently};

/// Lets the server open so many more, or as many as it could at first.
fn leave_room(server: &Server, room: Option<usize>) {
    let (pid, maximum) = (server.pid(), getrlimit(Resource::Nofile).maximum);
    let mut free = (0..).filter(|fd| fs::symlink_metadata(format!("/proc/{pid}/fd/{fd}")).is_err());
    let current = room.map_or(maximum, |room| free.nth(room));
    let pid = Pid::from_raw(pid.cast_signed());
    prlimit(pid, Resource::Nofile, Rlimit { current, maximum }).unwrap();
}

/// With each amount of room, a call fails at another of its steps.
#[test]
fn an_nfs_call_that_finds_no_descriptor_is_told_to_try_again() {
    let script = "for n in {0..5}-{Nfs3,Nfs4}; do echo $n > old-$n; done";
    let site = with_alice(Site::new(OPTIONS, script));
    let clients = &mut Clients::of(&site);
    clients.try_out(Way::Nfs4).unwrap();
    for way in [Way::Nfs3, Way::Nfs4] {
        let mut refusals = 0;
        for room in 0..6 {
            let (old, new) = (format!("old-{room}-{way:?}"), format!("new-{room}-{way:?}"));
            let (text, how) = (format!("{room}-{way:?}\n").into_bytes(), (way, Lasting::ByCommit));
            let mut try_all = |room| {
                leave_room(&site.server, room);
                let read = clients.read(way, &old, 0, 100).map(|it| assert_eq!(it, text));
                leave_room(&site.server, room);
                [read, clients.write(how, &new, 0, &text).map(drop)]
            };
            for refusal in try_all(Some(room)).into_iter().filter_map(Result::err) {
                assert_eq!(refusal, Refusal::TryAgain, "{way:?} with room for {room}");
                refusals += 1;
            }
            assert_eq!(try_all(None), [Ok(()), Ok(())], "{way:?} after room for {room}");
            assert_eq!(fs::read(site.tree.path(&new)).unwrap(), text);
        }
        assert!(refusals >= 2, "{way:?} was refused {refusals} times");
    }
}

#[test]
fn an_smb_request_waits_for_a_descriptor() {
    let site = with_alice(Site::new(OPTIONS, ""));
    let clients = &mut Clients::of(&site);
    for room in 0..6 {
        let name = format!("new-{room}");
        leave_room(&site.server, Some(room));
        thread::scope(|scope| {
            let writer =
                scope.spawn(|| clients.write((Way::Smb, Lasting::ByCommit), &name, 0, b"text"));
            thread::sleep(Duration::from_millis(100));
            assert!(room > 0 || !writer.is_finished());
            leave_room(&site.server, None);
            assert_eq!(writer.join().unwrap(), Ok(4), "with room for {room}");
        });
        assert_eq!(fs::read(site.tree.path(&name)).unwrap(), b"text");
    }
}

#[test]
fn a_shortage_makes_no_handle_stale_and_no_listing_short() {
    let mut site = Site::new("rw", "mkdir -p a/b; echo text > a/b/file; touch a/{1..9}");
    let nfs = site.client(USER);
    let [dir, file] = ["a", "a/b/file"].map(|path| nfs.walk(&site.root, path).unwrap());
    site.server.kill();
    fs::remove_file(site.server.state().join("index.redb")).ok();
    site.server.restart();
    nfs.null().unwrap();

    let mut refusals = 0;
    for room in 0..4 {
        leave_room(&site.server, Some(room));
        let read = nfs.cat(&file).map(|text| assert_eq!(text, "text\n"));
        let listed = nfs.readdirplus(&dir, Position::default(), 4096, 8192);
        let listed = listed.map(|page| assert!(!page.eof || names(page.entries).len() == 10));
        for error in [read, listed].into_iter().filter_map(Result::err) {
            assert_eq!(error, Error::Jukebox, "with room for {room}");
            refusals += 1;
        }
    }
    assert!(refusals >= 2);
    leave_room(&site.server, None);
    assert_eq!(patiently(|| nfs.cat(&file)).unwrap(), "text\n");
}
