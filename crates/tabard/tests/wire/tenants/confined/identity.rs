//! A tenant's users, realm and host names are its own.

use std::net::UdpSocket;

use testkit::client::gss::{Service, Session};
use testkit::client::nfs3::{Error, Nfs3};
use testkit::client::rpc::{Auth, Client};
use testkit::{Kdc, Slapd, isolated};

use super::{Tenant, route};
use crate::outputs::done;
use crate::site::{NOBODY, Shorthand, patiently};

#[test]
fn principals_become_users_of_its_own_passwd_and_directory() {
    isolated(|| {
        let (kdc, slapd) = (Kdc::start(), Slapd::start(&Slapd::user("bob", 5001, 500)));
        let mut tenant = Tenant::new("/ *(rw,sec=krb5:krb5i:krb5p)", "");
        assert!(tenant.check().unwrap().contains("nobody can log in with Kerberos"));
        let mut table = slapd.table(&["ldaps://127.0.0.1"]);
        for name in ["password", "ca.pem"] {
            tenant.give_copy(name, slapd.file(name));
            table = table.replace(slapd.file(name).to_str().unwrap(), name);
        }
        tenant.give("config.toml", table);
        tenant.start();
        tenant.give("keytab", "no keytab");
        assert!(tenant.check().unwrap_err().to_string().contains("is not a keytab"));
        tenant.give_copy("keytab", kdc.keytab());
        tenant.give("passwd", "alice:x:5000:600::/:\n");
        assert_eq!(tenant.check().unwrap(), "");
        done(tenant.run("reload"));

        // The host has a user `daemon`.
        let users = [("alice", (5000, 600)), ("bob", (5001, 500)), ("daemon", (NOBODY, NOBODY))];
        for ((name, ids), service) in users.into_iter().zip(Service::ALL) {
            let session = Session::new(route(1), &kdc.kinit(name));
            let nfs = Nfs3::new(Client::new(route(1), session.auth(service)));
            let root = super::client(0).mount("/").unwrap();
            patiently(|| nfs.touch(&root, name)).unwrap();
            assert_eq!(tenant.owner(name), ids);
        }
    });
}

#[test]
fn clients_are_named_by_its_own_hosts_netgroups_and_name_server() {
    isolated(|| {
        let exports =
            "/host pc.test(ro)\n/pattern *.test(ro)\n/group @lab(ro)\n/dns far.example(ro)";
        let mut tenant = Tenant::new(exports, "mkdir host pattern group dns");
        let admitted = |number| {
            let nfs = Nfs3::new(Client::new(route(number), Auth::sys(0, 0, &[])));
            let is_open = |path: &&str| match patiently(|| nfs.mount(path)) {
                Err(Error::Acces | Error::NoEnt) => false,
                outcome => outcome.map(|_| true).unwrap(),
            };
            Vec::from_iter(["/host", "/pattern", "/group", "/dns"].into_iter().filter(is_open))
        };
        tenant
            .tree
            .sh("echo 127.0.0.3 pc.test far.example > ../hosts; mount --bind ../hosts /etc/hosts");
        let warnings = tenant.check().unwrap();
        assert_eq!(warnings.matches("knows only its own `hosts` file").count(), 2, "{warnings}");

        tenant.start();
        assert_eq!([admitted(2), admitted(3)], [[""; 0]; 2]);
        tenant.give("hosts", "127.0.0.2 pc.test\n");
        tenant.give("netgroup", "lab (pc.test,,)\n");
        done(tenant.run("reload"));
        assert_eq!([admitted(2), admitted(3)], [vec!["/host", "/pattern", "/group"], vec![]]);

        let name_server = UdpSocket::bind("127.0.0.53:53").unwrap();
        std::thread::spawn(move || answer_for_ever(&name_server, [127, 0, 0, 4]));
        tenant.give("resolv.conf", "nameserver 127.0.0.53\n");
        tenant.end(testkit::Signal::KILL);
        tenant.start();
        assert_eq!([admitted(3), admitted(4)], [vec![], vec!["/dns"]]);
    });
}

/// Every name has this address, and no other record (RFC 1035, section 4.1).
fn answer_for_ever(socket: &UdpSocket, address: [u8; 4]) {
    let mut query = [0; 512];
    while let Ok((length, from)) = socket.recv_from(&mut query) {
        let mut reply = query[..length].to_vec();
        (reply[2], reply[3]) = (0x81, 0x80);
        if reply.ends_with(&[0, 1, 0, 1]) {
            reply[7] = 1;
            reply.extend([0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4].into_iter().chain(address));
        }
        socket.send_to(&reply, from).unwrap();
    }
}
