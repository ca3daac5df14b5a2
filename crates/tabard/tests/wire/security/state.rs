//! Whose NFSv4 state is, under Kerberos.

use testkit::client::gss::Service::{self, Integrity};
use testkit::client::nfs3;
use testkit::client::nfs4::{
    Callback, Callbacks, Delegation, Lock, Locker, Nfs4, Open, Ops, Status, op, share,
};
use testkit::client::tls::Tls;
use testkit::client::xdr::Raw;
use testkit::isolated;

use super::{ALICE, NODE, Secured, sys};

const EXPORT: &str = "*(rw,insecure,sec=krb5:krb5i:sys)";
const ONE_FILE: &str = "printf old > file; chmod 666 file";

fn locker(it: &Secured, nfs: &Nfs4) -> Locker {
    Locker::new(nfs.open(&it.root(), &Open::named("file", share::BOTH)).unwrap())
}

#[test]
fn nodes_with_one_address_and_one_keytab_keep_separate_state() {
    isolated(|| {
        let it = Secured::with_kerberos(EXPORT, ONE_FILE);
        let (keytab, alice) = (it.login(NODE, Integrity), it.login("alice", Integrity));
        for minor in [0, 1] {
            let [mut first, mut second] =
                ["node 1", "node 2"].map(|name| it.machine(it.plain(1, &keytab), minor, name));
            first.rpc.set_auth(alice.clone());
            second.rpc.set_auth(alice.clone());
            let (holder, rival) = (locker(&it, &first), locker(&it, &second));
            assert_eq!(first.lock(&holder, Lock::WHOLE_FILE), Ok(None));

            // Whoever else says that it is the first node, and has rebooted, is another client.
            for auth in [sys(0), it.login("bob", Integrity)] {
                reboot(&mut Nfs4::without_session(it.plain(1, &auth), minor), "node 1");
            }
            assert!(second.lock(&rival, Lock::WHOLE_FILE).unwrap().is_some());
            first.rpc.set_auth(keytab.clone());
            reboot(&mut first, "node 1");
            let rival = locker(&it, &second);
            assert_eq!(second.lock(&rival, Lock::WHOLE_FILE), Ok(None));
            second.close(&rival.opened).unwrap();
        }
    });
}

fn reboot(nfs: &mut Nfs4, name: &str) {
    if nfs.minor == 0 { nfs.set_client_id(name, 2, None) } else { nfs.start_session(name, 2) }
        .unwrap();
}

#[test]
fn an_open_and_its_locks_outlive_a_context_and_answer_only_to_their_principal() {
    isolated(|| {
        let it = Secured::with_kerberos(EXPORT, ONE_FILE);
        for (minor, refusal) in [(0, Status::ACCESS), (1, Status::WRONG_CRED)] {
            let mut nfs = it.machine(it.plain(1, &it.login(NODE, Integrity)), minor, "node");
            nfs.rpc.set_auth(it.login("alice", Integrity));
            let held = locker(&it, &nfs);
            assert_eq!(nfs.lock(&held, Lock::WHOLE_FILE), Ok(None));

            let seqids = [&held.owner, &held.opened.owner].map(|owner| (owner, owner.seqid.get()));
            for other in [it.login("bob", Integrity), sys(ALICE)] {
                nfs.rpc.set_auth(other);
                assert_eq!(nfs.unlock(&held, Lock::WHOLE_FILE), Err(refusal));
                assert_eq!(nfs.close(&held.opened), Err(refusal));
            }
            seqids.iter().for_each(|(owner, seqid)| owner.seqid.set(*seqid));

            nfs.rpc = it.plain(1, &it.login("alice", Service::None));
            nfs.write_with(&held.opened.file, held.id.get().unwrap(), "new").unwrap();
            nfs.unlock(&held, Lock::WHOLE_FILE).unwrap();
            nfs.close(&held.opened).unwrap();
        }
    });
}

#[test]
fn a_client_follows_its_principal_to_another_address_and_across_a_restart() {
    isolated(|| {
        let mut it = Secured::with_kerberos(EXPORT, ONE_FILE);
        let (keytab, alice) = (it.login(NODE, Integrity), it.login("alice", Integrity));
        let clients =
            [(0, Status::STALE_CLIENTID), (1, Status::BADSESSION)].map(|(minor, unknown)| {
                let mut nfs = it.machine(it.plain(2, &keytab), minor, "laptop");
                nfs.rpc.set_auth(alice.clone());
                let opened = locker(&it, &nfs).opened;
                nfs.rpc = it.plain(3, &alice);
                assert_eq!(nfs.renew(), Err(unknown));
                nfs.rpc.set_auth(keytab.clone());
                nfs.renew().unwrap();
                nfs.rpc.set_auth(alice.clone());
                assert_eq!(nfs.read_with(&opened.file, opened.id).unwrap(), "old");
                (minor, opened.file)
            });

        it.site.server.restart();
        for (minor, file) in clients {
            for (name, outcome) in [("bob", Err(Status::NO_GRACE)), (NODE, Ok(()))] {
                let mut nfs = Nfs4::without_session(it.plain(4, &it.login(name, Integrity)), minor);
                reboot(&mut nfs, "laptop");
                assert_eq!(nfs.open(&file, &Open::reclaim(share::BOTH, false)).map(drop), outcome);
            }
        }
    });
}

#[test]
fn a_cached_reply_goes_only_to_the_principal_and_flavour_that_it_was_for() {
    isolated(|| {
        let it = Secured::with_kerberos(EXPORT, ONE_FILE);
        let alice = it.login("alice", Integrity);
        let session =
            Raw(it.machine(it.plain(1, &it.login(NODE, Integrity)), 1, "node").session.unwrap());
        let ops = Ops::default().then(op::SEQUENCE, &[&session, &1u32, &1u32, &1u32, &1u32]);
        let ops = ops.put(&it.root()).then(op::REMOVE, &[&"file".as_bytes()]);
        let send = |auth| Nfs4::without_session(it.plain(1, &auth), 1).send(&ops).status;
        assert_eq!(send(alice), Status::OK);
        for other in [it.login("bob", Integrity), it.login("alice", Service::None), sys(ALICE)] {
            assert_eq!(send(other), Status::SEQ_FALSE_RETRY);
        }
        assert_eq!(send(it.login("alice", Integrity)), Status::OK);
    });
}

#[test]
fn version_4_0_is_not_called_back_with_less_protection_than_it_came_with() {
    isolated(|| {
        let it = Secured::with_kerberos(EXPORT, ONE_FILE);
        let [protected, plain] = [(); 2].map(|()| Callbacks::listen([127, 0, 0, 1].into()));
        let clients = [
            (it.plain(1, &it.login(NODE, Integrity)), protected.1),
            (it.tls(1, &sys(0), &[]), protected.1),
            (it.plain(1, &sys(0)), plain.1),
        ];
        let clients = clients.map(|(rpc, address)| {
            let mut nfs = Nfs4::without_session(rpc, 0);
            nfs.set_client_id("node", 1, Some(address)).unwrap();
            nfs
        });
        let is_delegated = |nfs: &Nfs4| {
            // An owner's first open is not confirmed in time for one.
            let open = Open::named("file", share::READ);
            let [_, opened] = [(); 2].map(|()| nfs.open(&it.root(), &open).unwrap());
            matches!(opened.granted.delegation, Delegation::Read { .. })
        };
        plain.0.hear();
        testkit::wait_for("a delegation", || is_delegated(&clients[2]).then_some(()));
        assert!(!is_delegated(&clients[0]) && !is_delegated(&clients[1]));
    });
}

#[test]
fn a_session_is_called_back_under_kerberos_and_over_tls() {
    isolated(|| {
        let it = Secured::with_kerberos(EXPORT, "touch kerberos tls");
        let (keytab, tls) = (it.login(NODE, Integrity), Tls::new(&it.authority, None));
        for (name, rpc, back, auth) in [
            ("kerberos", it.plain(1, &keytab), it.route(1).connect(), keytab.clone()),
            ("tls", it.tls(1, &sys(0), &[]), it.route(1).connect_tls(&tls), sys(0)),
        ] {
            let nfs = it.machine(rpc, 1, name);
            let callbacks = Callbacks::back_channel_on(&nfs, back, auth);
            let opened = nfs.open(&it.root(), &Open::named(name, share::READ)).unwrap();
            let Delegation::Read { id, .. } = opened.granted.delegation else { panic!("{name}") };
            it.site.tree.sh(&format!("chmod 600 {name}"));
            assert_eq!(callbacks.hear(), Callback::Recall(id, opened.file));
        }
    });
}

#[test]
fn while_the_directory_is_down_a_principal_keeps_its_lease_and_can_only_release() {
    isolated(|| {
        let it = Secured::with_kerberos(EXPORT, ONE_FILE);
        let alice = it.login("alice", Integrity);
        let nfs = it.machine(it.plain(1, &alice), 1, "node");
        let opened = locker(&it, &nfs).opened;
        let config =
            "[identity.ldap]\nservers = ['ldap://127.0.0.1']\nbase = 'dc=test'\ncleartext = true";
        std::fs::write(it.site.tree.path("../config.toml"), config).unwrap();
        it.reload(EXPORT);
        assert_eq!(nfs.read_with(&opened.file, opened.id), Err(Status::DELAY));
        assert_eq!(it.v3(&alice).lookup(&it.site.root, "file").err(), Some(nfs3::Error::Jukebox));
        nfs.renew().and(nfs.close(&opened)).unwrap();
    });
}
