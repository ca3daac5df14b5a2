//! What exports make of Kerberos flavours, TLS, certificates and grants.

mod certificates;
mod explaining;
mod flavours;
mod granted;
mod locks;
mod long_reads;
mod protection;
mod state;
mod users;

use std::fs;

use testkit::Kdc;
use testkit::certificates::Authority;
use testkit::client::gss::{Service, Session};
use testkit::client::nfs3::{self, Nfs3};
use testkit::client::nfs4::{self, Nfs4};
use testkit::client::rpc::{Auth, Client, Route};
use testkit::client::tls::{SERVER_NAME, Tls};

use crate::site::{Host, Site, Tree, from};

const ALICE: u32 = 1000;
const BOB: u32 = 1001;
/// One of alice's groups.
const STAFF: u32 = 50;
/// The principal in a node's keytab.
const NODE: &str = "host/node";

const CONFIG: &str = r#"
[identity]
realms = ["TEST"]
rules = [
    { principal = "alice@TEST", uid = 1000, gid = 1000, groups = [50] },
    { principal = "bob@TEST", uid = 1001, gid = 1001 },
    { principal = "boss@TEST", user = "root" },
]"#;

/// A server that has a certificate, and perhaps a keytab.
struct Secured {
    site: Site,
    authority: Authority,
    kdc: Option<Kdc>,
}

impl Secured {
    /// `clients` follows the path of `export` in the exports file.
    fn new(clients: &str, script: &str) -> Self {
        Self::start(None, clients, script)
    }

    /// For an isolated test.
    fn with_kerberos(clients: &str, script: &str) -> Self {
        Self::start(Some(Kdc::start()), clients, script)
    }

    fn start(kdc: Option<Kdc>, clients: &str, script: &str) -> Self {
        let (tree, authority) = (Tree::new(script), Authority::new("root"));
        authority.issue(&[SERVER_NAME]).write(&tree.path("../"), "server");
        authority.write(&tree.path("../"), "ca");
        fs::write(tree.path("../config.toml"), CONFIG).unwrap();
        let flags = "--tls-cert $TOP/server.pem --tls-key $TOP/server.key --tls-ca $TOP/ca.pem \
                     --config $TOP/config.toml --nfs-versions 2,3,4";
        let mut launch = Host::Root.launch().args(tree.expand(flags).split_whitespace());
        if let Some(kdc) = &kdc {
            launch = launch.args(["--keytab".into(), kdc.keytab()]);
        }
        let exports = tree.expand(&format!("$TOP/export {clients}\n"));
        Self { site: Site::start(launch.exports(exports), tree), authority, kdc }
    }

    fn reload(&self, clients: &str) {
        self.site.server.reload(&self.site.tree.expand(&format!("$TOP/export {clients}\n")));
    }

    /// From 127.0.0.`host`.
    fn route(&self, host: u8) -> Route {
        from(&format!("127.0.0.{host}"), &self.site.server)
    }

    /// With a new ticket and a new context.
    fn login(&self, name: &str, service: Service) -> Auth {
        Session::new(self.route(1), &self.kdc.as_ref().unwrap().kinit(name)).auth(service)
    }

    fn plain(&self, host: u8, auth: &Auth) -> Client {
        Client::new(self.route(host), auth.clone())
    }

    /// With a new certificate for `names`, if there are any.
    fn tls(&self, host: u8, auth: &Auth, names: &[&str]) -> Client {
        let own = (!names.is_empty()).then(|| self.authority.issue(names));
        Client::over_tls(self.route(host), auth.clone(), &Tls::new(&self.authority, own.as_ref()))
    }

    fn v3(&self, auth: &Auth) -> Nfs3 {
        Nfs3::new(self.plain(1, auth))
    }

    /// A client that has an id, and may open files.
    fn machine(&self, rpc: Client, minor: u32, name: &str) -> Nfs4 {
        let mut nfs = Nfs4::without_session(rpc, minor);
        if minor == 0 {
            nfs.set_client_id(name, 1, None).unwrap();
        } else {
            nfs.start_session(name, 1).unwrap();
            nfs.reclaim_complete().unwrap();
        }
        nfs
    }

    fn root(&self) -> nfs4::Handle {
        in_v4(&self.site.root)
    }
}

fn in_v4(handle: &nfs3::Handle) -> nfs4::Handle {
    nfs4::Handle(handle.0.clone())
}

fn sys(id: u32) -> Auth {
    Auth::sys(id, id, &[])
}
