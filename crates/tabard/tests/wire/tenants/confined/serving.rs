//! What the server does unconfined, it does confined.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;

use ::tenants::sandbox::{Exit, Process};
use testkit::certificates::Authority;
use testkit::client::nfs_acl::{ACCESS, NfsAcl};
use testkit::client::nfs3::{Error, How, Nfs3, SetAttrs, SetTime, Stable};
use testkit::client::nfs4::{
    self, Callback, Callbacks, Delegation, Locker, Nfs4, Open, Status, op, share,
};
use testkit::client::nlm::{self, Answer, Machine, Nlm};
use testkit::client::rpc::{Auth, Call, Client, Program, Route};
use testkit::client::tls::{SERVER_NAME, Tls};
use testkit::client::xdr::{Raw, encode};
use testkit::{Signal, isolated, shell, wait_for};

use super::{ADDRESS, IDS, Tenant, caller, client, route};
use crate::nfs4_files::samples::by_handle;
use crate::outputs::done;
use crate::samples::{PROCEDURES, SAMPLES, Samples};
use crate::site::{Shorthand, USER, patiently};

const TO_ALL: &str = "/ 127.0.0.0/8(rw,no_root_squash)";

#[test]
fn every_operation_on_files_works() {
    isolated(|| {
        let script = format!(
            "mkdir tcp udp 4; for top in tcp udp; do (cd $top; {SAMPLES}); done
             echo data > 4/file; head -c 1M /dev/urandom > long"
        );
        let mut tenant = Tenant::new(TO_ALL, &script);
        tenant.give("config.toml", "udp = true");
        tenant.start();

        let over_udp = Nfs3::new(Client::over_udp(route(1), Auth::sys(USER, USER, &[])));
        for (nfs, top) in [(client(USER), "/tcp/dir"), (over_udp, "/udp/dir")] {
            let dir = nfs.mount(top).unwrap();
            let [file, link] = ["file", "link"].map(|name| nfs.walk(&dir, name).unwrap());
            let samples = Samples { dir, file, link };
            for (name, _, call) in PROCEDURES {
                assert_eq!(call(&nfs, &samples), Ok(()), "{name} in {top}");
            }
        }

        // These take the paths that splice, watch, make a file whole and sync a file system.
        let (nfs, long) = (client(0), fs::read(tenant.tree.path("long")).unwrap());
        let root = nfs.mount("/").unwrap();
        let [file, link, dir] =
            ["long", "tcp/dir/link", "4"].map(|it| nfs.walk(&root, it).unwrap());
        for _ in 0..8 {
            assert!(nfs.read(&file, 0, 1 << 20).unwrap().0 == long);
            assert_eq!(nfs.ls(&root), ["4", "long", "tcp", "udp"]);
        }
        nfs.create(&root, "whole", How::Exclusive(7)).unwrap();
        nfs.rename(&root, "whole", &dir, "moved").unwrap();
        nfs.setattr(&link, SetAttrs::times(SetTime::Now, SetTime::Now), None).unwrap();
        nfs.setattr(&file, SetAttrs::mode(0o600), None).unwrap();

        let nfs = Nfs4::new(caller(0), 2);
        let [dir, file] = ["/4", "/4/file"].map(|path| nfs.mount(path).unwrap());
        let all = [by_handle(&dir, &dir, &file), by_handle(&file, &dir, &file)].concat();
        let worked = Vec::from_iter(
            all.iter().filter(|(_, ops)| nfs.send(ops).status == Status::OK).map(|it| it.0),
        );
        let of_space = [op::WRITE, op::COMMIT, op::SEEK, op::ALLOCATE, op::DEALLOCATE];
        let of_xattrs = [op::SETXATTR, op::LISTXATTRS, op::REMOVEXATTR];
        for code in of_space.into_iter().chain(of_xattrs).chain([op::LINK, op::READDIR]) {
            assert!(worked.contains(&code), "operation {code}");
        }
        let (from, whole) = (nfs.mount("/long").unwrap(), Raw([0; 56]));
        let between = || nfs4::Ops::on(&from).and(&file);
        let copy = between().then(op::COPY, &[&whole, &1u32, &1u32, &0u32]);
        assert_eq!(nfs.send(&copy).status, Status::OK);
        assert!(fs::read(tenant.tree.path("4/file")).unwrap() == long);
        let cloned = nfs.run(&between().then(op::CLONE, &[&whole]));
        assert!(matches!(cloned, Ok(()) | Err(Status::NOTSUPP)), "{cloned:?}");
    });
}

#[test]
fn ids_are_the_tenants_own_and_one_that_it_lacks_is_never_root() {
    isolated(|| {
        let mut tenant = Tenant::new(TO_ALL, "echo secret > private; chmod 600 private");
        tenant.start();
        let (nfs, root) = (client(0), client(0).mount("/").unwrap());
        client(USER).touch(&root, "made").unwrap();
        assert_eq!(tenant.owner("made"), (USER, USER));
        let [made, private] = ["made", "private"].map(|name| nfs.walk(&root, name).unwrap());
        nfs.setattr(&made, SetAttrs::owner(Some(7), Some(IDS - 1)), None).unwrap();
        assert_eq!((tenant.owner("made"), nfs.getattr(&made).unwrap().uid), ((7, IDS - 1), 7));
        assert_eq!(nfs.setattr(&made, SetAttrs::owner(Some(IDS), None), None), Err(Error::Inval));

        let acl = NfsAcl { rpc: &nfs.rpc, version: 3 };
        let naming = |uid| format!("owner:0:6 user:{uid}:4 owning:0:0 mask:0:4 other:0:0");
        assert_eq!(acl.setacl(&private, ACCESS, &naming(IDS), ""), Err(Error::Inval));
        acl.setacl(&private, ACCESS, &naming(9), "").unwrap();
        assert_eq!(acl.getacl(&private, ACCESS).unwrap()[0].1, naming(9));
        assert!(tenant.tree.sh("getfacl -n private").contains("user:3000000009:r--"));
        assert_eq!(client(9).cat(&private).unwrap(), "secret\n");

        let before = tenant.tree.snapshot();
        let outside = [(IDS, 5, 5), (super::ROOT, 5, 5), (5, IDS, 5), (5, 5, IDS)];
        for (uid, gid, group) in outside {
            // The thread has just been root, which a failed switch would leave it.
            nfs.cat(&private).unwrap();
            let stranger = Nfs3::new(Client::new(route(1), Auth::sys(uid, gid, &[group])));
            assert_eq!(stranger.cat(&private), Err(Error::Acces));
            assert_eq!(stranger.write(&private, 0, b"x", Stable::FileSync), Err(Error::Acces));
            assert_eq!(stranger.touch(&root, "new"), Err(Error::Acces));
        }
        assert_eq!(tenant.tree.snapshot(), before);
    });
}

#[test]
fn locks_and_delegations_work_and_clients_are_called_back() {
    isolated(|| {
        let script = "touch old new; chmod 666 old new; chown 7:7 old new";
        let mut tenant = Tenant::new(TO_ALL, script);
        tenant.start();
        let ask_for_nlm = encode(&[&nlm::PROGRAM, &4u32, &6u32, &0u32]);
        let mut rpcbind = Route::to((ADDRESS.ip(), 111).into()).connect();
        let (portmap, getport) = (Program { number: 100_000, version: 2 }, 3);
        let call = Call::new(portmap, getport, Auth::None, ask_for_nlm);
        assert_eq!(rpcbind.call(&call).unwrap().u32(), 2049);

        let nfs = client(USER);
        let lock = nlm::Lock::on(&nfs.walk(&nfs.mount("/").unwrap(), "old").unwrap());
        let [holder, waiter] =
            [2, 3].map(|host| Nlm::new(Client::new(route(host), Auth::sys(USER, USER, &[]))));
        let machine = Machine::start([127, 0, 0, 3].into(), Answer::Accept);
        assert_eq!(holder.lock(&lock), nlm::Status::Granted);
        assert_eq!(waiter.lock(&lock.blocking()), nlm::Status::Blocked);
        assert_eq!(holder.unlock(&lock), nlm::Status::Granted);
        assert!(machine.hear().from.port() < 1024);

        let mut nfs = Nfs4::without_session(caller(USER), 0);
        let (callbacks, address) = Callbacks::listen(ADDRESS.ip());
        nfs.set_client_id("machine", 1, Some(address)).unwrap();
        assert_eq!(callbacks.hear(), Callback::Null);
        let root = nfs.mount("/").unwrap();
        let locker = Locker::new(nfs.open(&root, &Open::named("old", share::BOTH)).unwrap());
        assert!(nfs.lock(&locker, nfs4::Lock::WHOLE_FILE).unwrap().is_some());

        // The file is neither the server's nor the caller's.
        let open = Open::named("new", share::READ);
        wait_for("a delegation", || {
            let opened = nfs.open(&root, &open).unwrap();
            nfs.close(&opened).unwrap();
            matches!(opened.granted.delegation, Delegation::Read { .. }).then_some(())
        });
        let without_waiting = rustix::fs::OFlags::NONBLOCK.bits().cast_signed();
        let on_host =
            File::options().write(true).custom_flags(without_waiting).open(tenant.tree.path("new"));
        assert_eq!(on_host.unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
        assert!(matches!(callbacks.hear(), Callback::Recall(..)));
    });
}

#[test]
fn it_is_controlled_from_the_host_and_keeps_its_handles_through_restarts() {
    isolated(|| {
        let mut tenant = Tenant::new("/a *(ro)", "mkdir a b a/dir; echo data > a/file");
        tenant.start();
        let file = client(0).walk(&client(0).mount("/a").unwrap(), "file").unwrap();
        assert!(done(tenant.run("status")).contains("export       /a *"));
        tenant.give("exports", "/a *(ro)\n/b *(rw,bandwidth=10M)");
        tenant.give("rates.toml", "operations = 100000");
        assert_eq!(done(tenant.run("reload")), "reloaded 2 exports");
        tenant.give("exports", "/a *(ro,source=mem:)");
        assert_eq!(tenant.run("reload").status.code(), Some(2));
        tenant.give("exports", "/a *(ro)");

        let identity = tenant.process.as_ref().unwrap().identity().clone();
        assert!(Process::adopt(&identity).unwrap().is_some());
        assert_eq!(tenant.end(Signal::TERM), Some(Exit::Code(0)));
        assert!(Process::adopt(&identity).unwrap().is_none());
        tenant.tree.sh("mv a/file a/dir");
        tenant.start();
        assert_eq!(patiently(|| client(0).cat(&file)).unwrap(), "data\n");
        assert_eq!(tenant.end(Signal::KILL), Some(Exit::Signal(9)));
        assert_eq!(tenant.log().matches("listening on 127.0.0.1:2049").count(), 2);
    });
}

#[test]
fn tls_and_grants_work() {
    isolated(|| {
        let mut tenant = Tenant::new("/ cert:pc.test(rw,xprtsec=mtls,grants)", "echo data > file");
        let authority = Authority::new("root");
        let own = authority.issue(&[SERVER_NAME, "127.0.0.1"]);
        tenant.give("server.pem", own.chain);
        tenant.give("server.key", own.key);
        tenant.give("ca.pem", &authority.certificate);
        tenant.give("token", "0123456789".repeat(4));
        tenant.give(
            "config.toml",
            "tls = { cert = 'server.pem', key = 'server.key', ca = 'ca.pem' }
             grant_endpoint = { listen = '127.0.0.1:8443', token_file = 'token' }",
        );
        assert_eq!(tenant.check().unwrap(), "");
        tenant.start();

        let tls = Tls::new(&authority, Some(&authority.issue(&["pc.test"])));
        let over_tls = |id| Nfs3::new(Client::over_tls(route(1), Auth::sys(id, id, &[]), &tls));
        let root = over_tls(0).mount("/").unwrap();
        let read = || over_tls(USER).walk(&root, "file").and_then(|it| over_tls(USER).cat(&it));
        assert_eq!(read(), Err(Error::Acces));
        done(tenant.run("grant add 7 --uid 1000 --client cert:pc.test --for 1h"));
        assert_eq!(read().unwrap(), "data\n");
        shell(&format!(
            "cd {:?}; {} grant remove 7 --server https://127.0.0.1:8443 --token-file token --tls-ca ca.pem",
            tenant.tree.path("../config"),
            crate::site::TABARD
        ));
        assert_eq!(read(), Err(Error::Acces));
    });
}
