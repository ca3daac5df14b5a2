//! SP4_MACH_CRED.

use testkit::client::gss::Service::{self, Integrity, Privacy};
use testkit::client::nfs4::attrs::{Numbers, SIZE, bitmap};
use testkit::client::nfs4::{Nfs4, Open, Ops, Result, Status, op, share};
use testkit::client::rpc::{Auth, Client};
use testkit::client::xdr::Raw;
use testkit::isolated;

use super::{NODE, Secured, sys};

/// What Linux asks for.
const ENFORCE: [u32; 5] = [
    op::BIND_CONN_TO_SESSION,
    op::EXCHANGE_ID,
    op::CREATE_SESSION,
    op::DESTROY_SESSION,
    op::DESTROY_CLIENTID,
];
const ALLOW: [u32; 5] = [op::CLOSE, op::COMMIT, op::LOCKU, op::SECINFO, op::WRITE];

fn exchange_id() -> Ops {
    let (name, enforce, allow) = ("node".as_bytes(), Numbers(&ENFORCE), Numbers(&ALLOW));
    Ops::default().then(op::EXCHANGE_ID, &[&1u64, &name, &0u32, &1u32, &enforce, &allow, &0u32])
}

/// Returns the operations that are enforced, and those that are allowed.
fn ask(nfs: &Nfs4) -> Result<[Vec<u32>; 2]> {
    let mut results = nfs.send(&exchange_id());
    let reply = results.take(op::EXCHANGE_ID)?;
    let (_id, _sequence, _flags, how) = (reply.u64(), reply.u32(), reply.u32(), reply.u32());
    assert_eq!(how, 1);
    Ok([bitmap(reply), bitmap(reply)])
}

fn protected(rpc: Client) -> Nfs4 {
    let mut nfs = Nfs4::without_session(rpc, 1);
    let mut introduced = nfs.send(&exchange_id());
    let reply = introduced.take(op::EXCHANGE_ID).unwrap();
    nfs.create_session(reply.u64(), reply.u32()).unwrap();
    nfs.reclaim_complete().unwrap();
    nfs
}

#[test]
fn only_the_machine_may_bind_connections_and_end_its_sessions() {
    isolated(|| {
        let it = Secured::with_kerberos("*(sec=krb5p)", "");
        let (keytab, unsigned) = (it.login(NODE, Integrity), it.login(NODE, Service::None));
        let alone = |auth: &Auth| Nfs4::without_session(it.plain(1, auth), 1);
        assert_eq!(
            [&sys(0), &unsigned].map(|auth| ask(&alone(auth)).err()),
            [Some(Status::INVAL); 2]
        );
        assert_eq!(ask(&alone(&keytab)), Ok([ENFORCE.into(), vec![op::CLOSE, op::LOCKU]]));

        let mut nfs = protected(it.plain(1, &keytab));
        let (session, alice) = (Raw(nfs.session.unwrap()), it.login("alice", Privacy));
        let bind = Ops::default().then(op::BIND_CONN_TO_SESSION, &[&session, &1u32, &0u32]);
        let destroy = Ops::default().then(op::DESTROY_SESSION, &[&session]);
        let forget = Ops::default().then(op::DESTROY_CLIENTID, &[&nfs.client_id]);
        for auth in [&sys(0), &alice, &unsigned] {
            for ops in [&bind, &destroy, &forget] {
                assert_eq!(alone(auth).send(ops).status, Status::WRONG_CRED);
            }
            assert_eq!(alone(auth).create_session(nfs.client_id, 2), Err(Status::WRONG_CRED));
        }
        assert_eq!(alone(&unsigned).start_session("node", 2), Err(Status::CLID_INUSE));

        // Neither a neighbour behind the same router, nor the machine itself at a new address.
        for host in [1, 2] {
            nfs.rpc = it.plain(host, &alice);
            assert_eq!(nfs.renew(), Err(Status::CONN_NOT_BOUND_TO_SESSION));
        }
        let kept = nfs.session.take();
        nfs.rpc.set_auth(keytab.clone());
        assert_eq!(nfs.send(&bind).status, Status::OK);
        nfs.session = kept;
        nfs.rpc.set_auth(alice);
        nfs.renew().unwrap();
        nfs.rpc.set_auth(keytab);
        nfs.run(&destroy).unwrap();
    });
}

#[test]
fn the_machine_may_close_a_users_file_but_not_read_it() {
    isolated(|| {
        let script = "install -o 1000 -m 600 /dev/null file";
        let it = Secured::with_kerberos("*(rw,sec=krb5p,cloak_list=uid +000 1000)", script);
        let keytab = it.login(NODE, Integrity);
        let protected = protected(it.plain(1, &keytab));
        let unprotected = it.machine(it.plain(1, &keytab), 1, "other node");
        for (mut nfs, closing) in [(protected, Status::OK), (unprotected, Status::WRONGSEC)] {
            nfs.rpc.set_auth(it.login("alice", Privacy));
            let opened = nfs.open(&it.root(), &Open::named("file", share::BOTH)).unwrap();
            let close = Ops::on(&opened.file).then(op::GETATTR, &[&Numbers(&[SIZE])]);
            let close = close.then(op::CLOSE, &[&0u32, &opened.id]);
            nfs.rpc.set_auth(it.login("alice", Integrity));
            assert_eq!(nfs.send(&close).status, Status::WRONGSEC);
            nfs.rpc.set_auth(keytab.clone());
            assert_eq!(nfs.read_with(&opened.file, opened.id), Err(Status::WRONGSEC));
            assert_eq!(nfs.send(&close).status, closing);
        }
    });
}
