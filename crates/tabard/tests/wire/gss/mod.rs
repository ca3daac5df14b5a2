//! RPCSEC_GSS itself, with a real KDC: logins, messages and the keytab.

mod keytab;
mod logins;
mod messages;

use std::sync::Arc;

use testkit::Kdc;
use testkit::client::gss::Session;
use testkit::client::rpc::Route;

use crate::site::{AS_USER, Host, Site, Tree};

/// A server with a keytab, and a file `f` that holds `old`.
fn site(kdc: &Kdc) -> Site {
    let tree = Tree::new("printf old > f").given_to_user();
    let exports = tree.exports(&format!("sec=sys:krb5:krb5i:krb5p,{AS_USER}"));
    let launch = Host::Root.launch().exports(exports).args(["--udp", "--keytab"]);
    Site::start(launch.args([kdc.keytab()]), tree)
}

fn route(site: &Site) -> Route {
    Route::to(site.server.address())
}

fn log_in(kdc: &Kdc, site: &Site) -> Arc<Session> {
    Session::new(route(site), &kdc.kinit("daemon"))
}
