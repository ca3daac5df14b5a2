use testkit::client::nlm::Status::{Denied, Granted, NoLocks};
use testkit::client::nlm::{Holder, Lock, NM_LOCK, Nlm, SHARE, UNSHARE};
use testkit::client::rpc::Route;
use testkit::isolated;
use testkit::smb::Create;
use testkit::smb::status::{FILE_LOCK_CONFLICT, LOCK_NOT_GRANTED};

use super::{exports, handle, host, host_by, lock_locally, route, site};
use crate::site::{AS_USER, Host, Shorthand, Site, Tree, USER};
use crate::smb::claims::{Claims, EXCLUSIVE, alice};

const READ: u32 = 1;
const WRITE: u32 = 2;

fn holder(process: u32, offset: u64, len: u64) -> Option<Holder> {
    Some(Holder { exclusive: true, process, owner: Vec::new(), offset, len })
}

#[test]
fn ranges_conflict_and_only_their_own_machine_learns_or_releases_them() {
    isolated(|| {
        let (site, lock) = site("rw,insecure");
        let (one, other) = (host(&site, 2), host(&site, 3));
        assert_eq!(one.lock(&lock.at(10, 10).by(7)), Granted);
        assert_eq!(one.test(&lock.by(7)), Ok(None));
        assert_eq!(one.test(&lock.shared()), Ok(holder(7, 10, 10)));

        let user_there = host_by(Route { reserved: false, ..route(&site, 2) });
        for stranger in [&other, &user_there] {
            assert_eq!(stranger.unlock(&lock.by(7)), Granted);
            stranger.notify("client", 99);
            stranger.free_all();
            assert_eq!(stranger.test(&lock.by(7)), Ok(holder(0, 10, 10)));
            assert_eq!(stranger.lock(&lock.at(19, 1).by(7).shared()), Denied);
        }

        assert_eq!(one.unlock(&lock.at(12, 2).by(7)), Granted);
        assert_eq!([&one, &other].map(|host| host.lock(&lock.at(12, 2).shared())), [Granted; 2]);
        assert_eq!(other.lock(&lock.at(12, 2)), Denied);
        assert_eq!(other.lock(&lock.at(20, u64::MAX)), Granted);
        assert_eq!(one.test(&lock.at(u64::MAX, 1)), Ok(holder(0, 20, 0)));
    });
}

#[test]
fn smb_contends_both_ways() {
    isolated(|| {
        let (site, lock) = site("rw,smb=share");
        site.server.add_user("alice", USER, USER);
        let (nlm, mut smb) = (host(&site, 2), alice(&site));
        let file = smb.create(&Create::to_write("file")).unwrap();
        smb.lock(file, 0, 10, EXCLUSIVE).unwrap();
        assert_eq!([9, 10].map(|at| nlm.lock(&lock.at(at, 1))), [Denied, Granted]);
        assert_eq!(smb.lock(file, 10, 1, EXCLUSIVE), Err(LOCK_NOT_GRANTED));
        assert_eq!(smb.write(file, 10, b"x"), Err(FILE_LOCK_CONFLICT));
        smb.close(file).unwrap();
        assert_eq!(nlm.lock(&lock.at(9, 1)), Granted);
    });
}

#[test]
fn programs_on_the_server_contend_both_ways() {
    isolated(|| {
        for who in Host::BOTH {
            let tree = Tree::new("touch file").given_to_user();
            let site = Site::start(who.launch().exports(exports(&tree, AS_USER)), tree);
            let (client, lock) = (host(&site, 2), Lock::on(&handle(&site, "file")));
            for lock in [lock.at(5, 1), lock.shared()] {
                assert_eq!(client.lock(&lock), Granted);
                assert!(lock_locally(&site).is_none());
                client.unlock(&lock);
                let _local = lock_locally(&site).unwrap();
                assert_eq!(client.lock(&lock), Denied);
                assert_eq!(client.test(&lock), Ok(holder(0, 0, 0)));
            }
        }
    });
}

#[test]
fn the_versions_for_nfsv2_meet_the_same_locks() {
    isolated(|| {
        let tree = Tree::new("touch file; chmod 666 file");
        let launch = Host::Root.launch().exports(exports(&tree, "rw"));
        let site = Site::start(launch.args(["--nfs-versions", "2,3"]), tree);
        let (new, lock) = (host(&site, 2), Lock::on(&handle(&site, "file")));
        assert_eq!(new.lock(&lock.at(100, 1 << 40)), Granted);
        for version in [1, 3] {
            let old = Nlm { version, ..host(&site, 3) };
            assert_eq!(old.test(&lock), Ok(holder(0, 100, 0)));
            assert_eq!(old.lock(&lock.at(0, 100)), Granted);
            assert_eq!(new.test(&lock), Ok(holder(0, 0, 100)));
            assert_eq!(old.unlock(&lock), Granted);
            let mut stale = lock.clone();
            stale.file.0[20] ^= 1;
            assert_eq!(old.lock(&stale), NoLocks);
        }
    });
}

#[test]
fn dos_shares_bind_each_other_but_not_io_and_go_with_free_all() {
    isolated(|| {
        let (site, lock) = site("rw");
        let (one, other, file) = (host(&site, 2), host(&site, 3), &lock.file);
        assert_eq!(one.share(SHARE, file, READ | WRITE, WRITE), Granted);
        assert_eq!(other.share(SHARE, file, WRITE, 0), Denied);
        assert_eq!(other.share(SHARE, file, READ, READ), Denied);
        assert_eq!(other.share(SHARE, file, READ, 0), Granted);
        site.client(USER).put(file, "by the holder, for all the server knows").unwrap();

        assert_eq!(one.share(SHARE, file, READ, READ), Denied);
        assert_eq!(other.share(UNSHARE, file, READ, 0), Granted);
        assert_eq!(one.share(SHARE, file, READ, READ), Granted);
        assert_eq!(one.ask(NM_LOCK, &lock), Granted);
        assert_eq!(other.ask(NM_LOCK, &lock.blocking()), Denied);
        one.free_all();
        assert_eq!([other.share(SHARE, file, READ, 0), other.lock(&lock)], [Granted; 2]);
    });
}
