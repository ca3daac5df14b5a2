//! One arbiter for NFSv4 and SMB.

use testkit::client::nfs4::share::{BOTH, READ, WRITE};
use testkit::client::nfs4::{Lock, Open, Status};
use testkit::smb::Create;
use testkit::smb::command::{CREATE, LOCK};
use testkit::smb::status::{
    FILE_LOCK_CONFLICT, LOCK_NOT_GRANTED, PENDING, SHARING_VIOLATION, SUCCESS,
};
use testkit::wait_for;

use super::Machine;
use super::delegations::Delegate;
use crate::smb::claims::{
    Claims, DELETE, DELETE_ON_CLOSE, EVERYTHING, EXCLUSIVE, EXCLUSIVE_WHEN_FREE, HANDLES, READS,
    SHARED, UNLOCK, alice, lock_request, site,
};

#[test]
fn locks_conflict_both_ways() {
    let site = site();
    let (mut smb, machine) = (alice(&site), Machine::new(&site, 2));
    let (file, locker) = (smb.create(&Create::to_write("file")).unwrap(), machine.locker());
    let is_granted = |lock| machine.nfs.lock(&locker, lock).unwrap().is_none();

    // Windows's locks stack, so the shared one is left when the exclusive one goes.
    assert_eq!([EXCLUSIVE, SHARED].map(|mode| smb.lock(file, 10, 10, mode)), [Ok(()); 2]);
    assert!(!is_granted(Lock::shared(19, 1)));
    smb.lock(file, 10, 10, UNLOCK).unwrap();
    assert!(is_granted(Lock::shared(19, 1)) && !is_granted(Lock::exclusive(10, 1)));

    assert!(is_granted(Lock::exclusive(0, 2)));
    assert_eq!(smb.lock(file, 1, 1, SHARED), Err(LOCK_NOT_GRANTED));
    assert_eq!(smb.read(file, 0, 3), Err(FILE_LOCK_CONFLICT));
    let waiting = smb.send(LOCK, &lock_request(file, 1, 1, EXCLUSIVE_WHEN_FREE));
    assert_eq!(smb.first_reply_to(waiting).status, PENDING);
    machine.nfs.unlock(&locker, Lock::exclusive(0, 2)).unwrap();
    assert_eq!(smb.reply_to(waiting).status, SUCCESS);
    assert!(!is_granted(Lock::shared(1, 1)));
}

#[test]
fn share_modes_conflict_both_ways() {
    let site = site();
    let (mut smb, machine) = (alice(&site), Machine::new(&site, 1));
    let file = smb.create(&Create { share: 1, ..Create::to_read("file") }).unwrap();
    assert_eq!(machine.try_open(Open::named("file", WRITE)), Status::SHARE_DENIED);
    smb.close(file).unwrap();
    machine.open(Open::named("file", READ).denying(WRITE)).unwrap();
    let overwrite = Create { disposition: 4, ..Create::to_read("file") };
    assert_eq!(
        [Create::to_write("file"), overwrite].map(|it| smb.create(&it)),
        [Err(SHARING_VIOLATION); 2]
    );
    assert_eq!(site.tree.sh("cat file"), "old");
}

#[test]
fn an_open_breaks_a_lease_and_keeps_it_from_returning() {
    let site = site();
    let (mut smb, machine) = (alice(&site), Machine::new(&site, 1));
    assert_eq!(smb.lease(Create::to_write("file")).1, EVERYTHING);
    assert_eq!(machine.try_open(Open::named("file", READ)), Status::DELAY);
    assert_eq!(smb.hear_break(), READS | HANDLES);
    smb.acknowledge(READS | HANDLES);
    let writer = machine.open(Open::named("file", BOTH)).unwrap();
    assert_eq!(smb.hear_break(), 0);
    smb.acknowledge(0);
    assert_eq!(smb.lease(Create::to_write("file")).1, 0);
    machine.nfs.close(&writer).unwrap();
    assert_eq!(smb.lease(Create::to_write("file")).1, EVERYTHING);
}

#[test]
fn an_smb_open_for_writing_waits_for_the_delegation() {
    let site = site();
    let (mut smb, delegate) = (alice(&site), Delegate::new(&site, 1));
    assert_eq!(smb.lease(Create::to_read("file")).1, READS | HANDLES);
    let waiting = smb.send(CREATE, &Create::to_write("file").body());
    assert_eq!(smb.first_reply_to(waiting).status, PENDING);
    delegate.hear_recall();
    delegate.give_back();
    assert_eq!(smb.reply_to(waiting).status, SUCCESS);
}

#[test]
fn a_file_that_smb_deletes_goes_when_its_delegation_is_back() {
    let site = site();
    let (mut smb, delegate) = (alice(&site), Delegate::new(&site, 1));
    let doomed = Create { access: DELETE, options: DELETE_ON_CLOSE, ..Create::to_read("file") };
    smb.create(&doomed).and_then(|file| smb.close(file)).unwrap();
    delegate.hear_recall();
    assert!(site.tree.path("file").exists());
    delegate.give_back();
    wait_for("the removal", || (!site.tree.path("file").exists()).then_some(()));
}

#[test]
fn smb_waits_out_the_grace_period_unless_it_only_reads() {
    let mut site = site();
    let mut holder = Machine::new(&site, 1);
    let handle = holder.open(Open::named("file", READ).denying(WRITE)).unwrap().file;
    site.server.restart();

    let mut smb = alice(&site);
    assert_eq!(smb.lease(Create::to_read("file")).1, 0);
    let waiting = smb.send(CREATE, &Create::to_write("file").body());
    assert_eq!(smb.first_reply_to(waiting).status, PENDING);
    holder.introduce(1);
    holder.nfs.open(&handle, &Open::reclaim(READ, false).denying(WRITE)).unwrap();
    holder.finish_reclaiming();
    assert_eq!(smb.reply_to(waiting).status, SHARING_VIOLATION);
}
