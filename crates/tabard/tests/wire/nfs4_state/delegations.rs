//! Read delegations: who gets one, and what takes it back.

use std::process::Command;

use testkit::client::nfs3::{Error, SetAttrs};
use testkit::client::nfs4::share::{
    BOTH, READ, WANT_NO_DELEGATION, WANT_READ_DELEGATION, WANT_WRITE_DELEGATION, WRITE,
};
use testkit::client::nfs4::{Callback, Callbacks, Delegation, Handle, Open, StateId, Status};
use testkit::client::rpc::Route;
use testkit::wait_for;

use super::repeats::Slot;
use super::{Machine, ONE_FILE, OPEN_TO_ALL, outwait, site_with_short_lease};
use crate::site::{Shorthand, Site, USER, patiently};

/// With these, both kinds of callback channel are covered.
const MINORS: [u32; 2] = [0, 1];

/// A machine that can be called back.
pub(super) fn reachable(site: &Site, minor: u32) -> (Machine, Callbacks) {
    let (mut machine, server) = (Machine::new(site, minor), site.server.address());
    if minor > 0 {
        let callbacks = Callbacks::back_channel(&machine.nfs, Route::to(server));
        return (machine, callbacks);
    }
    let (callbacks, address) = Callbacks::listen(server.ip());
    machine.nfs.set_client_id(&machine.name, 1, Some(address)).unwrap();
    assert_eq!(callbacks.hear(), Callback::Null);
    (machine, callbacks)
}

/// A machine that holds a delegation of `file`, and nothing else.
pub(super) struct Delegate {
    machine: Machine,
    callbacks: Callbacks,
    file: Handle,
    id: StateId,
}

impl Delegate {
    pub(super) fn new(site: &Site, minor: u32) -> Self {
        let (machine, callbacks) = reachable(site, minor);
        // In version 4.0 the owner must be confirmed first, and the server have had its answer.
        let open = Open::named("file", READ);
        let (file, id) = wait_for("a delegation", || {
            let opened = machine.open(open.clone()).unwrap();
            machine.nfs.close(&opened).unwrap();
            match opened.granted.delegation {
                Delegation::Read { id, is_recalled: false } => Some((opened.file, id)),
                _ => None,
            }
        });
        Self { machine, callbacks, file, id }
    }

    #[track_caller]
    pub(super) fn hear_recall(&self) {
        let Callback::Recall(id, file) = self.callbacks.hear() else { panic!("no recall") };
        assert_eq!((id.other, &file), (self.id.other, &self.file));
    }

    #[track_caller]
    pub(super) fn give_back(&self) {
        self.machine.nfs.return_delegation(&self.file, self.id).unwrap();
    }
}

#[test]
fn another_clients_open_waits_for_every_delegation() {
    for conflicting in [Open::named("file", WRITE), Open::named("file", READ).denying(READ)] {
        let site = Site::new(OPEN_TO_ALL, ONE_FILE);
        let (delegates, rival) =
            (MINORS.map(|it| Delegate::new(&site, it)), Machine::new(&site, 2));
        assert_eq!(rival.try_open(Open::named("file", READ)), Status::OK);
        for delegate @ Delegate { machine, file, id, .. } in &delegates {
            assert_eq!(rival.try_open(conflicting.clone()), Status::DELAY);
            delegate.hear_recall();
            assert_eq!(machine.nfs.read_with(file, *id).unwrap(), "old");
            assert_eq!(machine.nfs.write_with(file, *id, "x"), Err(Status::OPENMODE));
            assert_eq!(machine.try_open(Open::under(*id, "file")), Status::OK);
            delegate.give_back();
            assert_eq!(machine.try_open(Open::under(*id, "file")), Status::BAD_STATEID);
        }
        assert_eq!(rival.try_open(conflicting), Status::OK);
    }
}

#[test]
fn a_change_by_version_3_waits_for_the_delegation() {
    for minor in MINORS {
        for change in ["write", "chmod", "rename", "remove"] {
            let site = Site::new(OPEN_TO_ALL, ONE_FILE);
            let (delegate, v3, root) = (Delegate::new(&site, minor), site.client(0), &site.root);
            let (file, before) = (v3.walk(root, "file").unwrap(), site.tree.snapshot());
            let attempt = || match change {
                "write" => v3.put(&file, "newer"),
                "chmod" => v3.setattr(&file, SetAttrs::mode(0o600), None),
                "rename" => v3.rename(root, "file", root, "moved"),
                _ => v3.remove(root, "file"),
            };
            assert_eq!(attempt(), Err(Error::Jukebox), "{change}");
            delegate.hear_recall();
            assert_eq!(site.tree.snapshot(), before, "{change}");
            delegate.give_back();
            assert_eq!(patiently(attempt), Ok(()), "{change}");
        }
    }
}

#[test]
fn a_write_on_the_server_waits_for_the_delegation() {
    for minor in MINORS {
        let site = Site::new(OPEN_TO_ALL, ONE_FILE);
        let delegate = Delegate::new(&site, minor);
        let mut writer = Command::new("sh");
        writer.args(["-c", "printf new > file"]).current_dir(site.tree.path(""));
        let mut writer = writer.spawn().unwrap();
        delegate.hear_recall();
        assert_eq!((writer.try_wait().unwrap(), site.tree.stat("file").len()), (None, 3));
        delegate.give_back();
        assert!(writer.wait().unwrap().success());
        assert_eq!(site.tree.sh("cat file"), "new");
    }
}

#[test]
fn any_other_change_on_the_server_recalls() {
    for minor in MINORS {
        for change in ["chmod 600 file", "mv file moved", "rm file", "touch new; mv new file"] {
            let site = Site::new(OPEN_TO_ALL, ONE_FILE);
            let delegate = Delegate::new(&site, minor);
            site.tree.sh(change);
            delegate.hear_recall();
            delegate.give_back();
        }
    }
}

#[test]
fn an_open_under_a_delegation_is_of_its_file_whatever_has_become_of_the_name() {
    for change in ["mv file moved", "mv file moved; printf new > file"] {
        let site = Site::new(OPEN_TO_ALL, ONE_FILE);
        let delegate = Delegate::new(&site, 0);
        site.tree.sh(change);
        delegate.hear_recall();
        let opened = delegate.machine.open(Open::under(delegate.id, "file")).unwrap();
        assert_eq!(opened.file, delegate.file, "{change}");
        delegate.give_back();
    }
}

#[test]
fn a_change_of_the_exports_recalls() {
    for minor in MINORS {
        let site = Site::new(OPEN_TO_ALL, ONE_FILE);
        let delegate = Delegate::new(&site, minor);
        site.tree.sh("mkdir ../other");
        site.server.reload(&site.tree.expand("$TOP/other 127.0.0.1(ro)\n"));
        delegate.hear_recall();
        assert_eq!(delegate.machine.nfs.read_with(&delegate.file, delegate.id), Err(Status::STALE));
        delegate.give_back();
    }
}

#[test]
fn a_delegation_that_is_kept_is_revoked() {
    const DELEGATION_REVOKED: u32 = 0x40;
    for (minor, verdict) in [(0, Status::BAD_STATEID), (1, Status::DELEG_REVOKED)] {
        let site = site_with_short_lease();
        let (delegate, rival) = (Delegate::new(&site, minor), Machine::new(&site, 1));
        let Delegate { machine: Machine { nfs, .. }, file, id, .. } = &delegate;
        let opened = outwait(Status::DELAY, || {
            assert!([Ok(()), Err(Status::CB_PATH_DOWN)].contains(&nfs.renew()));
            rival.open(Open::named("file", BOTH))
        });
        assert!(opened.is_ok());
        assert_eq!(nfs.read_with(file, *id), Err(verdict));
        if minor > 0 {
            let slot = Slot::of(&delegate.machine, Route::to(site.server.address()));
            assert_eq!(slot.flags(1), Ok(DELEGATION_REVOKED));
            assert_eq!(nfs.test_stateid(*id), Ok(Status::DELEG_REVOKED));
            nfs.free_stateid(*id).unwrap();
            assert_eq!(slot.flags(2), Ok(0));
        }
    }
}

#[test]
fn a_delegation_lets_no_other_user_of_the_client_in() {
    let site = Site::new(OPEN_TO_ALL, "printf old > file; chmod 600 file");
    let Delegate { mut machine, file, id, .. } = Delegate::new(&site, 1);
    machine.act_as(USER);
    assert_eq!(machine.nfs.read_with(&file, id), Err(Status::ACCESS));
    assert_eq!(machine.try_open(Open::under(id, "file")), Status::ACCESS);
}

#[test]
fn a_client_that_asks_is_told_why_it_gets_none() {
    let [not_wanted, contention, resource, no_writing] = [0, 1, 2, 4].map(Delegation::Withheld);
    let offer = |machine: &Machine, access| {
        let opened = machine.open(Open::named("file", access)).unwrap();
        machine.nfs.close(&opened).unwrap();
        opened.granted.delegation
    };
    let site = Site::new(OPEN_TO_ALL, ONE_FILE);
    let ((machine, _callbacks), unreachable) = (reachable(&site, 1), Machine::new(&site, 1));
    assert_eq!(offer(&unreachable, READ), Delegation::None);
    assert_eq!(offer(&unreachable, READ | WANT_READ_DELEGATION), resource);
    assert_eq!(offer(&machine, READ | WANT_NO_DELEGATION), not_wanted);
    assert_eq!(offer(&machine, BOTH), Delegation::None);
    assert_eq!(offer(&machine, BOTH | WANT_WRITE_DELEGATION), no_writing);
    let _writer = unreachable.locker();
    assert_eq!(offer(&machine, READ | WANT_READ_DELEGATION), contention);

    let site = Site::new("rw,no_client_cache", ONE_FILE);
    assert_eq!(offer(&reachable(&site, 1).0, READ | WANT_READ_DELEGATION), resource);
}

#[test]
fn a_delegates_own_open_recalls_nothing_but_its_write_does() {
    for minor in MINORS {
        let site = Site::new(OPEN_TO_ALL, ONE_FILE);
        let delegate = Delegate::new(&site, minor);
        let opened = delegate.machine.open(Open::named("file", BOTH)).unwrap();
        let write = || delegate.machine.nfs.write_with(&opened.file, opened.id, "new");
        assert_eq!(write(), Err(Status::DELAY));
        delegate.hear_recall();
        delegate.give_back();
        assert_eq!(outwait(Status::DELAY, write), Ok(()));
    }
}
