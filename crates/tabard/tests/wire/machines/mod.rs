//! Tenants in virtual machines. What `for_both_kinds!` names must hold in a sandbox too.
//!
//! Nearly all boot a guest, and so are left to scripts/test-vm.

/// Makes two tests of each function, which takes the value of `--isolation`.
macro_rules! for_both_kinds {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            #[ignore = "scripts/test-vm runs it"]
            fn sandbox() {
                testkit::isolated(|| super::$name("sandbox"));
            }

            #[test]
            #[ignore = "scripts/test-vm runs it"]
            fn vm() {
                testkit::isolated(|| super::$name("vm"));
            }
        }
    )*};
}

mod confinement;
mod lives;
mod monitoring;
mod nfs;
mod smb;

use std::net::Ipv4Addr;

use testkit::client::nfs3::Nfs3;
use testkit::client::rpc::{Auth, Client, Route};
use testkit::{Node, binary_under_test};

use crate::outputs::done;
use crate::site::TABARD;
use crate::tenants::shares::add_user;

const ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 10);
/// Where the volume is, from the node's folder.
const VOLUME: &str = "state/tenants/acme/volume/files";

/// scripts/test-vm names an optimised build, since a debug one crawls in an emulated guest.
fn node() -> Node {
    Node::start_with_machines(binary_under_test(TABARD))
}

/// Boards `acme` at [`ADDRESS`].
fn board(node: &Node, kind: &str, more: &str) {
    node.tenant(&format!("add acme --size 256M --listen {ADDRESS} --isolation {kind} {more}"));
}

/// Imports what `script` makes.
fn fill(node: &Node, script: &str) {
    node.sh(&format!("rm -rf given; mkdir -m 777 given; cd given\n{script}"));
    node.tenant("import acme given");
}

fn route() -> Route {
    Route { source: Node::HOST.into(), ..Route::to((ADDRESS, 2049).into()) }
}

fn caller(id: u32, groups: &[u32]) -> Client {
    Client::new(route(), Auth::sys(id, id, groups))
}

fn client(id: u32) -> Nfs3 {
    Nfs3::new(caller(id, &[]))
}

/// With uid and gid 1000.
fn add_alice(node: &Node) {
    done(add_user(node, "alice --uid 1000 --gid 1000 --tenant acme", testkit::smb::PASSWORD));
}

/// Of the tenant's first process that has this name. The first virtiofsd has the volume.
fn pid_of_part(node: &Node, name: &str) -> u32 {
    node.sh(&format!("pgrep --parent {} {name} | sed -n 1p", node.pid_of("acme"))).parse().unwrap()
}
