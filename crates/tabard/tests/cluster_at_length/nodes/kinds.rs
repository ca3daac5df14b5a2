//! Tenants that are not the usual sandbox on IPv4.

use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use testkit::client::nfs3::{How, Nfs3, Stable};
use testkit::client::rpc::{Auth, Client, Route};
use testkit::{Node, Signal, isolated, wait_for};

use super::{Site, wait_for_picture};

#[test]
fn a_tenant_on_ipv6_is_moved_falls_silent_with_its_node_and_is_taken_over() {
    isolated(|| {
        let site = Site::start(2);
        let [a, b] = &site.nodes[..] else { unreachable!() };
        site.sh("ip address add 2001:db8::1/64 dev lan nodad");
        a.json(
            "tenant add six --size 16M --listen 2001:db8::10 --interface eth0 --allow 2001:db8::1 \
             --node a",
        );
        let server: SocketAddr = "[2001:db8::10]:2049".parse().unwrap();
        let answers = || TcpStream::connect_timeout(&server, Duration::from_secs(1)).is_ok();
        let connect = || {
            wait_for("the tenant to answer", || answers().then_some(()));
            let route = Route { source: "2001:db8::1".parse().unwrap(), ..Route::to(server) };
            Nfs3::new(Client::new(route, Auth::sys(0, 0, &[])))
        };
        let nfs = connect();
        let file = nfs.create(&nfs.mount("/").unwrap(), "file", How::Exclusive(7)).unwrap().handle;
        nfs.write(&file, 0, b"on a", Stable::FileSync).unwrap();

        a.json("tenant move six --to b");
        assert_eq!(a.lodgers(), [""; 0]);
        connect().write(&file, 4, b", on b", Stable::FileSync).unwrap();

        site.sh("touch slow");
        b.signal(Signal::STOP);
        wait_for("the address to go", || (!answers()).then_some(()));
        site.sh("ip neighbour flush dev lan; rm slow");
        wait_for_picture(a, "a:up b:fenced | six:running@a");
        assert_eq!(connect().read(&file, 0, 99).unwrap().0, b"on a, on b");
    });
}

#[test]
fn a_virtual_machine_is_moved_with_its_handles_and_leaves_nothing_behind() {
    isolated(|| {
        let mut site = Site::start(2);
        site.restart_with(&Node::flags_for_machines());
        let [a, b] = &site.nodes[..] else { unreachable!() };
        let one = site.board("one", 10, "--node a --isolation vm");
        assert_eq!(b.json("tenant move one")["tenant"]["node"], "b");
        assert_eq!(a.lodgers(), [""; 0]);
        assert_eq!(site.sh("pgrep -c qemu"), "1");
        one.assert_whole();
        assert_eq!(a.json("status --tenant one")["exports"][0]["path"], "/");
    });
}
