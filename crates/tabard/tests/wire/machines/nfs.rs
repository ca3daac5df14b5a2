//! NFS is the same in both kinds of tenant.

use std::fs;

use testkit::certificates::Authority;
use testkit::client::gss::{Service, Session};
use testkit::client::nfs_acl::{ACCESS, DEFAULT, NfsAcl};
use testkit::client::nfs3::{Error, How, Nfs3, SetAttrs, Stable};
use testkit::client::nfs4::{self, Callbacks, Delegation, Locker, Nfs4, Open, Status, op, share};
use testkit::client::nlm::{self, Nlm};
use testkit::client::rpc::{Auth, Client, Route};
use testkit::client::tls::{SERVER_NAME, Tls};
use testkit::client::xdr::Raw;
use testkit::{Kdc, Node, shell};

use super::{ADDRESS, VOLUME, board, caller, client, fill, node, route};
use crate::nfs4_files::samples::by_handle;
use crate::outputs::done;
use crate::proxy::conformance::{BEYOND_NFS_3, check, folders};
use crate::samples::{PROCEDURES, SAMPLES, Samples};
use crate::site::{Shorthand, USER, patiently};

for_both_kinds!(files, conformance, no_acls_on_the_volume, kerberos_tls_and_grants, bridged_ipv6);

/// One boot serves them all.
fn files(kind: &str) {
    let node = node();
    node.sh("echo 'udp = true' > config");
    board(&node, kind, "--allow * -o insecure --config config");
    fill(
        &node,
        &format!(
            "mkdir tcp udp 4; for top in tcp udp; do (cd $top; {SAMPLES}); done
             echo data > 4/file; head -c 1M /dev/urandom > long; touch locked; chmod 666 locked
             echo secret > private; chmod 600 private; mkdir -m 2770 team; chgrp 77 team"
        ),
    );
    every_procedure_of_version_3();
    every_operation_of_version_4(&node);
    owners_groups_and_acls(&node);
    handles_of_deleted_files();
    locks();
    assert_eq!(is_delegated("long"), kind == "sandbox");
    space();
    // Enough for virtiofsd to start all its threads.
    let shape = "--connections 8 --depth 4 --operations 500 --files 300 --file-size 1M";
    let load = node.run(&format!("bench 192.0.2.10:/ mix {shape}"));
    assert!(load.status.success(), "{load:?}");
    assert_eq!(node.tenant("show acme")["failures"], 0);
}

fn every_procedure_of_version_3() {
    let over_udp = Nfs3::new(Client::over_udp(route(), Auth::sys(USER, USER, &[])));
    for (nfs, top) in [(client(USER), "/tcp/dir"), (over_udp, "/udp/dir")] {
        let dir = nfs.mount(top).unwrap();
        let [file, link] = ["file", "link"].map(|name| nfs.walk(&dir, name).unwrap());
        let samples = Samples { dir, file, link };
        for (name, _, call) in PROCEDURES {
            assert_eq!(call(&nfs, &samples), Ok(()), "{name} in {top}");
        }
    }
    let (nfs, root) = (client(0), client(0).mount("/").unwrap());
    let made = nfs.create(&root, "a (deleted)", How::Exclusive(7)).unwrap().handle;
    assert_eq!(nfs.create(&root, "a (deleted)", How::Exclusive(7)).unwrap().handle, made);
    assert_eq!(nfs.create(&root, "a (deleted)", How::Exclusive(8)), Err(Error::Exist));
    assert_eq!(
        nfs.ls(&root),
        ["4", "a (deleted)", "locked", "long", "private", "tcp", "team", "udp"]
    );
}

fn every_operation_of_version_4(node: &Node) {
    let nfs = Nfs4::new(caller(0, &[]), 2);
    let [dir, file, long] = ["/4", "/4/file", "/long"].map(|path| nfs.mount(path).unwrap());
    let all = [by_handle(&dir, &dir, &file), by_handle(&file, &dir, &file)].concat();
    let worked = all.iter().filter(|(_, ops)| nfs.send(ops).status == Status::OK);
    let worked = Vec::from_iter(worked.map(|it| it.0));
    let of_space = [op::WRITE, op::COMMIT, op::SEEK, op::ALLOCATE, op::DEALLOCATE];
    let of_xattrs = [op::SETXATTR, op::LISTXATTRS, op::REMOVEXATTR];
    for code in of_space.into_iter().chain(of_xattrs).chain([op::LINK, op::READDIR]) {
        assert!(worked.contains(&code), "operation {code}");
    }
    let copy =
        nfs4::Ops::on(&long).and(&file).then(op::COPY, &[&Raw([0; 56]), &1u32, &1u32, &0u32]);
    assert_eq!(nfs.send(&copy).status, Status::OK);
    node.sh(&format!("cmp given/long {VOLUME}/4/file"));
    let long = client(0).walk(&client(0).mount("/").unwrap(), "long").unwrap();
    let read = client(0).read(&long, 0, 1 << 20).unwrap().0;
    assert!(read == fs::read(node.path("given/long")).unwrap());
}

fn owners_groups_and_acls(node: &Node) {
    const IDS: u32 = 1 << 20;
    let (nfs, root) = (client(0), client(0).mount("/").unwrap());
    let [team, private] = ["team", "private"].map(|name| nfs.walk(&root, name).unwrap());
    let on_host = node.tenant("show acme")["host_id"].as_u64().unwrap();

    // Only one of the caller's further groups lets it in.
    let member = Nfs3::new(caller(USER, &[5, 77]));
    assert_eq!(client(USER).touch(&team, "made"), Err(Error::Acces));
    let made = member.touch(&team, "made").unwrap().handle;
    member.mkdir(&team, "folder", SetAttrs::mode(0o750)).unwrap();
    let (user, group) = (on_host + 1000, on_host + 77);
    let stored = node.sh(&format!("stat -c '%u %g %a' {VOLUME}/team/folder"));
    assert_eq!(stored, format!("{user} {group} 2750"));

    nfs.setattr(&made, SetAttrs::mode(0o6777), None).unwrap();
    client(5).write(&made, 0, b"x", Stable::FileSync).unwrap();
    assert_eq!(node.sh(&format!("stat -c %a {VOLUME}/team/made")), "777");
    assert_eq!(member.setattr(&made, SetAttrs::owner(Some(7), None), None), Err(Error::Perm));
    assert_eq!(nfs.setattr(&made, SetAttrs::owner(Some(IDS), None), None), Err(Error::Inval));
    assert_eq!(client(IDS).touch(&root, "new"), Err(Error::Acces));

    let acl = NfsAcl { rpc: &nfs.rpc, version: 3 };
    let naming = |rights| format!("owner:0:7 user:9:{rights} owning:0:0 mask:0:{rights} other:0:0");
    assert_eq!(client(9).cat(&private), Err(Error::Acces));
    acl.setacl(&private, ACCESS, &naming(4), "").unwrap();
    assert_eq!(acl.getacl(&private, ACCESS).unwrap()[0].1, naming(4));
    let stored = node.sh(&format!("getfacl -n {VOLUME}/private"));
    assert!(stored.contains(&format!("user:{}:r--", on_host + 9)), "{stored}");
    assert_eq!(client(9).cat(&private).unwrap(), "secret\n");

    acl.setacl(&team, ACCESS | DEFAULT, &naming(7), &naming(6)).unwrap();
    let heir = nfs.create(&team, "heir", How::Guarded(SetAttrs::mode(0o660))).unwrap().handle;
    assert_eq!(client(9).put(&heir, "inherited"), Ok(()));
    assert_eq!(client(8).cat(&heir), Err(Error::Acces));
}

/// ext4 gives a deleted file's number to the next, and virtiofs shows nothing else of either.
fn handles_of_deleted_files() {
    let (nfs, root) = (client(0), client(0).mount("/").unwrap());
    let mut earlier = Vec::new();
    let reused = (0..200).find_map(|_| {
        let file = nfs.touch(&root, "brief").unwrap().handle;
        let number = nfs.getattr(&file).unwrap().fileid;
        if let Some((_, old)) = earlier.iter().find(|(known, _)| *known == number) {
            return Some((file, Clone::clone(old)));
        }
        earlier.push((number, file));
        nfs.remove(&root, "brief").map(|()| None).unwrap()
    });
    let (new, old) = reused.expect("a number that is used twice");
    assert_ne!(new, old);
    assert_eq!(patiently(|| nfs.getattr(&old)), Err(Error::Stale));
}

fn locks() {
    let nfs = client(USER);
    let lock = nlm::Lock::on(&nfs.walk(&nfs.mount("/").unwrap(), "locked").unwrap());
    let over_nlm = Nlm::new(caller(USER, &[]));
    let nfs = Nfs4::new(caller(USER, &[]), 2);
    let opened = nfs.open(&nfs.mount("/").unwrap(), &Open::named("locked", share::BOTH));
    assert_eq!(over_nlm.lock(&lock), nlm::Status::Granted);
    assert_eq!(over_nlm.unlock(&lock), nlm::Status::Granted);
    assert!(nfs.lock(&Locker::new(opened.unwrap()), nfs4::Lock::WHOLE_FILE).unwrap().is_none());
    assert_eq!(over_nlm.lock(&lock), nlm::Status::Denied);
}

fn is_delegated(name: &str) -> bool {
    let nfs = Nfs4::new(caller(0, &[]), 2);
    let _callbacks = Callbacks::back_channel(&nfs, route());
    let open = Open::named(name, share::READ | share::WANT_READ_DELEGATION);
    let opened = nfs.open(&nfs.mount("/").unwrap(), &open).unwrap();
    matches!(opened.granted.delegation, Delegation::Read { .. })
}

fn space() {
    let (nfs, root) = (client(0), client(0).mount("/").unwrap());
    assert_eq!(nfs.fsstat(&root).unwrap().bytes[0] >> 20, 256);
}

/// The suite that every driver passes, with the proxy as the tenant's client.
fn conformance(kind: &str) {
    let node = node();
    board(&node, kind, "--allow * -o async,insecure");
    fill(&node, &folders());
    // Linux lets only the host's root make a device, or write and keep a file's set-id bits.
    let of_hosts_root = ["making::only_root_makes_devices", "data::writing_clears_set_id_bits"];
    let exceptions = [BEYOND_NFS_3, &of_hosts_root].concat();
    check(&ADDRESS.to_string(), "/".as_ref(), Some(2049), &exceptions);
}

/// As on CephFS and GlusterFS.
fn no_acls_on_the_volume(kind: &str) {
    let node = node();
    board(&node, "sandbox", "--allow 192.0.2.1");
    let root = node.tenant("show acme")["host_id"].clone();
    node.tenant("suspend acme");
    node.sh(&format!("mount -t ramfs -o mode=777 ramfs {VOLUME}; chown {root}:{root} {VOLUME}"));
    node.tenant(&format!("set acme --isolation {kind}"));
    node.tenant("resume acme");

    let (nfs, root) = (client(USER), client(USER).mount("/").unwrap());
    let file = nfs.create(&root, "file", How::Guarded(SetAttrs::mode(0o664))).unwrap().handle;
    nfs.put(&file, "text").unwrap();
    assert_eq!(client(5).cat(&file).unwrap(), "text");
    assert_eq!(client(5).put(&file, "more"), Err(Error::Acces));
    assert_eq!(Nfs3::new(caller(5, &[USER])).put(&file, "more"), Ok(()));
}

fn kerberos_tls_and_grants(kind: &str) {
    let (node, kdc, authority) = (node(), Kdc::start(), Authority::new("root"));
    fs::write(node.path("ca.pem"), &authority.certificate).unwrap();
    let own = authority.issue(&[SERVER_NAME]);
    fs::write(node.path("server.pem"), own.chain).unwrap();
    fs::write(node.path("server.key"), own.key).unwrap();
    node.sh(r#"echo "tls = { cert = 'server.pem', key = 'server.key', ca = 'ca.pem' }" > config
        echo alice:x:5000:600::/: > passwd
        echo '/ *(rw,sec=krb5:krb5i:krb5p) cert:pc.test(rw,xprtsec=mtls,grants)' > exports"#);
    let files = "--file server.pem --file server.key --file ca.pem --file passwd";
    let keytab = kdc.keytab();
    board(
        &node,
        kind,
        &format!("--exports exports --config config --keytab {} {files}", keytab.display()),
    );
    fill(&node, "echo data > file");

    let tls = Tls::new(&authority, Some(&authority.issue(&["pc.test"])));
    let over_tls = |id| Nfs3::new(Client::over_tls(route(), Auth::sys(id, id, &[]), &tls));
    let root = over_tls(0).mount("/").unwrap();
    let read = || over_tls(USER).walk(&root, "file").and_then(|it| over_tls(USER).cat(&it));
    assert_eq!(read(), Err(Error::Acces));
    done(node.run("grant add 7 --uid 1000 --client cert:pc.test --for 1h --tenant acme"));
    assert_eq!(read().unwrap(), "data\n");
    done(node.run("grant remove 7 --tenant acme"));
    assert_eq!(read(), Err(Error::Acces));

    let tickets = kdc.kinit("alice");
    for (name, service) in ["plain", "signed", "sealed"].into_iter().zip(Service::ALL) {
        let session = Session::new(route(), &tickets);
        let nfs = Nfs3::new(Client::new(route(), session.auth(service)));
        let made = patiently(|| nfs.touch(&root, name)).unwrap().handle;
        assert_eq!(nfs.getattr(&made).map(|it| (it.uid, it.gid)), Ok((5000, 600)));
    }
}

/// From the host, and from another machine on the link, which has to discover the tenant.
fn bridged_ipv6(kind: &str) {
    let node = node();
    shell(
        "ip netns add other; ip link add wire mtu 4000 type veth peer name eth0 mtu 4000 netns other
         ip address add 2001:db8::1/64 dev wire nodad; ip link set wire up
         ip -n other address add 2001:db8::2/64 dev eth0 nodad; ip -n other link set eth0 up",
    );
    node.tenant(&format!(
        "add acme --size 16M --listen 2001:db8::10 --interface wire --allow * -o insecure,smb=data \
         --isolation {kind}"
    ));
    fill(&node, "head -c 300K /dev/urandom > file");
    let source = "2001:db8::1".parse().unwrap();
    let route = Route { source, ..Route::to("[2001:db8::10]:2049".parse().unwrap()) };
    let nfs = Nfs3::new(Client::new(route, Auth::sys(0, 0, &[])));
    assert_eq!(nfs.ls(&nfs.mount("/").unwrap()), ["file"]);

    super::add_alice(&node);
    let fetch =
        format!("-U alice%{} -c 'get file {:?}'", testkit::smb::PASSWORD, node.path("back"));
    crate::tenants::shares::smbclient("ip netns exec other", "2001:db8::10", &fetch).unwrap();
    node.sh("cmp back given/file");
}
