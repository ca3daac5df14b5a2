//! NLM, which Linux sends with AUTH_SYS and without TLS whatever the mount uses.

use testkit::client::gss::Service::Privacy;
use testkit::client::nfs3::Nfs3;
use testkit::client::nlm::Status::{Failed, Granted};
use testkit::client::nlm::{Lock, Nlm, Status};
use testkit::client::rpc::{Client, Route};
use testkit::isolated;

use super::{ALICE, BOB, Secured, sys};

const FILES: &str = "install -o 1000 -m 600 /dev/null hers; install -m 666 /dev/null anyones";

fn try_lock(rpc: Client, lock: &Lock) -> Status {
    let nlm = Nlm::new(rpc);
    let status = nlm.lock(lock);
    nlm.unlock(lock);
    status
}

#[test]
fn a_lock_request_is_judged_as_its_users_kerberos_calls_from_that_address() {
    isolated(|| {
        let it = Secured::with_kerberos("*(rw,sec=krb5p,range_map=id 500 501 map 1000)", FILES);
        let [alice, bob] = ["alice", "bob"].map(|name| it.login(name, Privacy));
        let [hers, anyones] = ["hers", "anyones"]
            .map(|name| Lock::on(&it.v3(&alice).walk(&it.site.root, name).unwrap()));
        assert_eq!(try_lock(it.plain(1, &sys(500)), &hers), Granted);
        assert_eq!(try_lock(it.plain(2, &sys(500)), &hers), Failed);
        assert_eq!(try_lock(it.plain(2, &alice), &hers), Granted);
        let unreserved = Route { reserved: false, ..it.route(1) };
        assert_eq!(try_lock(Client::new(unreserved, sys(500)), &hers), Failed);
        for uid in [0, 501, ALICE] {
            assert_eq!(try_lock(it.plain(1, &sys(uid)), &anyones), Failed, "{uid}");
        }
        it.v3(&bob).getattr(&it.site.root).unwrap();
        assert_eq!(
            [&anyones, &hers].map(|lock| try_lock(it.plain(1, &sys(501)), lock)),
            [Granted, Failed]
        );

        it.reload("*(rw,sec=krb5i)");
        assert_eq!(try_lock(it.plain(1, &sys(500)), &hers), Failed);
        it.reload("*(rw,sec=krb5i,insecure_locks)");
        assert_eq!(try_lock(it.plain(2, &sys(BOB)), &hers), Granted);
    });
}

#[test]
fn a_lock_request_gets_the_entry_of_the_certificate_at_its_address() {
    isolated(|| {
        let it = Secured::new("cert:laptop(rw,xprtsec=mtls,range_map=id 500 map 1000)", FILES);
        let hers =
            Nfs3::new(it.tls(2, &sys(500), &["laptop"])).walk(&it.site.root, "hers").unwrap();
        let from = |(host, uid)| try_lock(it.plain(host, &sys(uid)), &Lock::on(&hers));
        assert_eq!([(2, 500), (2, ALICE), (3, 500)].map(from), [Granted, Failed, Failed]);
    });
}

#[test]
fn after_a_restart_only_a_host_on_record_is_taken_at_its_word() {
    isolated(|| {
        let options = "rw,sec=krb5p,xprtsec=tls,cloak_list=uid +000 1000";
        let mut it = Secured::with_kerberos(&format!("*({options})"), FILES);
        let nfs = Nfs3::new(it.tls(2, &it.login("alice", Privacy), &[]));
        let lock = Lock::on(&nfs.walk(&it.site.root, "hers").unwrap());
        let [holder, other] = [2, 3].map(|host| Nlm::new(it.plain(host, &sys(ALICE))));
        assert_eq!(holder.lock(&lock), Granted);
        it.site.server.restart();
        assert_eq!([other.lock(&lock.reclaimed()), holder.lock(&lock)], [Failed; 2]);
        assert_eq!(holder.lock(&lock.reclaimed()), Granted);
    });
}
