//! The host, a tenant, its neighbour, and other machines on a wire, all in namespaces.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsRawFd;
use std::time::Duration;

use rustix::net::{AddressFamily, SocketFlags, SocketType, bind, ipproto, socket_with};
use testkit::{PATIENCE, isolated, shell};

use super::namespace::within;
use super::*;

/// How long a packet that must not arrive is waited for. The same path is also seen to work.
const SILENCE: Duration = Duration::from_millis(60);

/// The last parts of the addresses.
const HOST: u8 = 1;
const CLIENT: u8 = 2;
const STRANGER: u8 = 3;
const DIRECTORY: u8 = 4;
const TENANT: u8 = 10;
const NEIGHBOUR: u8 = 11;

/// Types of ICMP message, in IPv4 and in IPv6.
const PING: [u8; 2] = [8, 128];
const PONG: [u8; 2] = [0, 129];
const UNREACHABLE: [u8; 2] = [3, 1];

#[derive(Clone, Copy)]
enum Family {
    V4,
    V6,
}

impl Family {
    fn at(self, subnet: u8, machine: u8) -> IpAddr {
        match self {
            Self::V4 => [10, 0, subnet, machine].into(),
            Self::V6 => [0x2001, 0xdb8, subnet.into(), 0, 0, 0, 0, machine.into()].into(),
        }
    }

    fn add(self, subnet: u8, machine: u8, link: &str) -> String {
        let address = self.at(subnet, machine);
        match self {
            Self::V4 => format!("ip address add {address}/24 dev {link}\n"),
            Self::V6 => format!("ip address add {address}/64 dev {link} nodad\n"),
        }
    }
}

/// An address in a namespace.
struct Machine {
    namespace: File,
    address: IpAddr,
}

impl Machine {
    fn host(address: IpAddr) -> Self {
        Self { namespace: File::open("/proc/self/ns/net").unwrap(), address }
    }

    fn tenant(spec: &NetworkSpec) -> Self {
        Self { namespace: Network::ensure(spec).unwrap().namespace, address: spec.address }
    }

    fn also(&self, address: IpAddr) -> Self {
        Self { namespace: self.namespace.try_clone().unwrap(), address }
    }

    fn does<T: Send>(&self, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        within(self.namespace.as_fd(), work)
    }

    fn runs(&self, script: &str) {
        self.does(|| Ok(shell(script))).unwrap();
    }

    fn udp(&self, port: u16) -> UdpSocket {
        self.does(|| UdpSocket::bind((self.address, port))).unwrap()
    }

    fn icmp(&self) -> UdpSocket {
        let (family, protocol) = match self.address {
            IpAddr::V4(_) => (AddressFamily::INET, ipproto::ICMP),
            IpAddr::V6(_) => (AddressFamily::INET6, ipproto::ICMPV6),
        };
        let open =
            || Ok(socket_with(family, SocketType::RAW, SocketFlags::CLOEXEC, Some(protocol))?);
        let socket = self.does(open).unwrap();
        bind(&socket, &SocketAddr::new(self.address, 0)).unwrap();
        socket.into()
    }

    /// Whether an empty ICMP message arrives.
    fn signals(&self, other: &Self, kind: [u8; 2], patience: Duration) -> bool {
        let (kind, theirs) = (kind[usize::from(self.address.is_ipv6())], other.icmp());
        self.icmp().send_to(&[kind, 0, !kind, !0, 0, 0, 0, 0], (other.address, 0)).unwrap();
        theirs.set_read_timeout(Some(patience)).unwrap();
        let (mut packet, header) = ([0; 2000], if self.address.is_ipv4() { 20 } else { 0 });
        std::iter::from_fn(|| theirs.recv(&mut packet).ok().map(|_| packet[header]))
            .any(|it| it == kind)
    }

    /// Sends a megabyte each way, and returns whom `server` saw.
    fn connect(&self, server: &Self, port: u16, patience: Duration) -> io::Result<IpAddr> {
        let listener = server.does(|| TcpListener::bind((server.address, port))).unwrap();
        let to = listener.local_addr()?;
        let ours = self.does(|| TcpStream::connect_timeout(&to, patience))?;
        let (theirs, from) = listener.accept()?;
        for (mut from, mut to) in [(&ours, &theirs), (&theirs, &ours)] {
            to.set_read_timeout(Some(PATIENCE))?;
            std::thread::scope(|scope| {
                scope.spawn(move || from.write_all(&vec![7; 1 << 20]).unwrap());
                to.read_exact(&mut vec![0; 1 << 20]).unwrap();
            });
        }
        Ok(from.ip())
    }

    #[track_caller]
    fn reaches(&self, server: &Self, port: u16) -> IpAddr {
        let (ours, theirs) = (self.udp(0), server.udp(port));
        assert!(passes(&ours, &theirs, PATIENCE) && passes(&theirs, &ours, PATIENCE));
        self.connect(server, port, PATIENCE).unwrap()
    }

    #[track_caller]
    fn misses(&self, server: &Self, port: u16) {
        assert!(!passes(&self.udp(0), &server.udp(port), SILENCE), "a datagram got through");
        assert_eq!(self.connect(server, port, SILENCE).unwrap_err().kind(), ErrorKind::TimedOut);
    }
}

/// Whether a datagram of several fragments arrives.
fn passes(from: &UdpSocket, to: &UdpSocket, patience: Duration) -> bool {
    from.send_to(&[7; 5000], to.local_addr().unwrap()).unwrap();
    to.set_read_timeout(Some(patience)).unwrap();
    to.recv(&mut [0; 6000]).is_ok_and(|length| length == 5000)
}

fn spec<'a>(pin: &'a str, address: IpAddr, interface: Option<&'a str>) -> NetworkSpec<'a> {
    NetworkSpec {
        pin: Path::new(pin),
        address,
        interface,
        directory_servers: &[],
        filtered: true,
        leased: false,
    }
}

/// Makes `lan`, with the other machines behind it in subnet 0. It is a bridge, or a plain link.
fn lay_wire(family: Family, is_bridge: bool) -> Machine {
    let (namespace, _) = namespace::pin("/run/others".as_ref()).unwrap();
    let others = Machine { namespace, address: family.at(0, CLIENT) };
    let peer = format!(
        "peer name eth0 netns /proc/{}/fd/{}",
        std::process::id(),
        others.namespace.as_raw_fd()
    );
    let links = if is_bridge {
        format!(
            "ip link add lan up type bridge; ip link add port index 50 up master lan type veth {peer}"
        )
    } else {
        format!("ip link add lan index 50 up type veth {peer}")
    };
    shell(&format!(
        "sysctl -q net.ipv6.conf.default.accept_dad=0; {links}; {}",
        family.add(0, HOST, "lan")
    ));
    // The client's address is the one that the namespace calls from: IPv4's first, IPv6's last.
    let mut machines = [CLIENT, STRANGER, DIRECTORY];
    if matches!(family, Family::V6) {
        machines.reverse();
    }
    let addresses = machines.map(|machine| family.add(0, machine, "eth0")).concat();
    others.runs(&format!(
        "sysctl -q net.ipv6.conf.eth0.accept_dad=0; ip link set lo up; ip link set eth0 up; {addresses}"
    ));
    others
}

fn check_filter(family: Family, subnet: u8, interface: Option<&str>, client: &Machine) {
    let host = Machine::host(family.at(0, HOST));
    let [stranger, directory] = [STRANGER, DIRECTORY].map(|last| client.also(family.at(0, last)));
    let servers = [(directory.address, 389).into(), (host.address, 88).into()];
    let bare = spec("/run/tenant", family.at(subnet, TENANT), interface);
    let tenant = Machine::tenant(&NetworkSpec { directory_servers: &servers, ..bare });
    let neighbour =
        Machine::tenant(&spec("/run/neighbour", family.at(subnet, NEIGHBOUR), interface));

    assert_eq!(host.reaches(&tenant, 2049), host.address);
    tenant.misses(&host, 22);
    assert_eq!(tenant.reaches(&host, 88), tenant.address);

    tenant.misses(client, 111);
    assert_eq!(client.reaches(&tenant, 445), client.address);
    assert_eq!(tenant.reaches(client, 111), tenant.address);
    assert!(tenant.signals(client, UNREACHABLE, PATIENCE));
    assert!(![PONG, UNREACHABLE].into_iter().any(|it| tenant.signals(&stranger, it, SILENCE)));
    assert!(stranger.signals(&tenant, PING, PATIENCE) && tenant.signals(&stranger, PONG, PATIENCE));
    tenant.misses(&stranger, 111);
    if matches!(family, Family::V4) {
        check_options_are_dropped(&tenant, client);
    }
    tenant.reaches(&directory, 389);
    tenant.misses(&directory, 22);

    // Not even if they count as each other's callers, as forged packets could make them.
    client.reaches(&neighbour, 2049);
    for (one, other) in [(&tenant, &neighbour), (&neighbour, &tenant)] {
        let table = names::link(one.address);
        shell(&format!("nft add element netdev {table} callers {{ {} }}", other.address));
    }
    tenant.misses(&neighbour, 2049);

    let borrowed = tenant.also(family.at(subnet, 99));
    tenant.runs(&format!("ip address add {} dev lo", borrowed.address));
    assert!(!passes(&borrowed.udp(0), &client.udp(111), SILENCE));

    // A node that starts anew keeps the callers, and changes the directory servers.
    let tenant = Machine::tenant(&bare);
    tenant.reaches(client, 112);
    tenant.misses(&directory, 389);

    for (pin, machine) in [("/run/tenant", &tenant), ("/run/neighbour", &neighbour)] {
        Network::remove(pin.as_ref(), machine.address).unwrap();
    }
    assert_eq!(shell("nft list tables; ls /run; ip -o link | grep -c tb.- || true"), "others\n0");
}

fn check_options_are_dropped(tenant: &Machine, client: &Machine) {
    let (theirs, mut first) = (client.udp(111), [0]);
    tenant.runs(&format!(
        r#"python3 -c 'from socket import *
for options in [bytes([1] * 4), b""]:
    ours = socket(AF_INET, SOCK_DGRAM)
    ours.setsockopt(IPPROTO_IP, IP_OPTIONS, options)
    ours.sendto(bytes([len(options)]), ("{}", 111))'"#,
        client.address
    ));
    theirs.set_read_timeout(Some(PATIENCE)).unwrap();
    theirs.recv(&mut first).unwrap();
    assert_eq!(first, [0]);
}

fn check_routed(family: Family) {
    isolated(|| {
        let client = lay_wire(family, false);
        shell("sysctl -q net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1");
        let router = family.at(0, HOST);
        for machine in [TENANT, NEIGHBOUR] {
            client.runs(&format!(
                "ip route add {} via {router} src {}",
                family.at(1, machine),
                client.address
            ));
        }
        check_filter(family, 1, None, &client);
    });
}

fn check_bridged(family: Family, is_bridge: bool) {
    isolated(|| check_filter(family, 0, Some("lan"), &lay_wire(family, is_bridge)));
}

#[test]
fn a_routed_ipv4_tenant_reaches_only_its_callers() {
    check_routed(Family::V4);
}

#[test]
fn a_routed_ipv6_tenant_reaches_only_its_callers() {
    check_routed(Family::V6);
}

#[test]
fn a_bridged_ipv4_tenant_reaches_only_its_callers() {
    check_bridged(Family::V4, true);
}

#[test]
fn a_bridged_ipv6_tenant_reaches_only_its_callers() {
    check_bridged(Family::V6, true);
}

#[test]
fn a_tenant_on_a_plain_interface_uses_the_hosts_router() {
    isolated(|| {
        let others = lay_wire(Family::V4, false);
        shell(
            "ip address add 2001:db8::1/64 dev lan nodad; ip route add default via 10.0.0.3
            ip -6 route add default via fe80::1 dev lan",
        );
        // The far addresses answer no question on the wire.
        others.runs(
            "ip address add fe80::1/64 dev eth0 nodad; ip route add 2001:db8::/64 dev eth0
            sysctl -q net.ipv4.conf.all.arp_ignore=1",
        );
        for (family, pin) in [(Family::V4, "/run/four"), (Family::V6, "/run/six")] {
            others.runs(&family.add(7, CLIENT, "lo"));
            let tenant = Machine::tenant(&spec(pin, family.at(0, TENANT), Some("lan")));
            let (far, near) = (others.also(family.at(7, CLIENT)).udp(0), tenant.udp(2049));
            assert!(passes(&far, &near, PATIENCE) && passes(&near, &far, PATIENCE));
        }
    });
}

#[test]
fn a_host_with_no_address_reaches_its_tenants_and_a_lost_filter_cuts_them_off() {
    isolated(|| {
        Network::check_filter().unwrap();
        for (family, pin) in [(Family::V4, "/run/four"), (Family::V6, "/run/six")] {
            let spec = spec(pin, family.at(0, TENANT), None);
            let (tenant, host) = (Machine::tenant(&spec), Machine::host(spec.address));
            assert_eq!(
                host.connect(&tenant, 1, PATIENCE).unwrap(),
                Names::of(spec.pin, spec.address).gateway
            );
            assert!(Network::lost_filters([spec.address]).unwrap().is_empty());

            shell("nft flush ruleset");
            assert!(host.connect(&tenant, 2, SILENCE).is_err());
            assert_eq!(Network::lost_filters([spec.address]).unwrap(), [spec.address]);
            Network::ensure(&spec).unwrap();
            host.connect(&tenant, 3, PATIENCE).unwrap();

            shell(&format!("ip link delete {}", names::link(spec.address)));
            Network::ensure(&spec).unwrap();
            host.connect(&tenant, 4, PATIENCE).unwrap();

            Network::remove(spec.pin, spec.address).unwrap();
            let tenant = Machine::tenant(&NetworkSpec { filtered: false, ..spec });
            host.connect(&tenant, 5, PATIENCE).unwrap();
        }
    });
}

#[test]
fn a_crowd_of_callers_keeps_no_client_out() {
    isolated(|| {
        shell("ip address add 10.0.0.1/24 dev lo; ip route add local 10.8.0.0/15 dev lo");
        let tenant = Machine::tenant(&spec("/run/tenant", Family::V4.at(0, TENANT), None));
        for number in 0..66_000 {
            let caller = std::net::Ipv4Addr::from_bits(0x0a08_0001 + number);
            UdpSocket::bind((caller, 0)).unwrap().send_to(&[], (tenant.address, 9)).unwrap();
        }
        shell(&format!(
            "nft get element netdev {} crowded {{ 10.0.0.10 }}",
            names::link(tenant.address)
        ));
        Machine::host(tenant.address).connect(&tenant, 2049, PATIENCE).unwrap();
    });
}

#[test]
fn an_address_or_interface_that_cannot_work_is_refused_and_changes_nothing() {
    isolated(|| {
        lay_wire(Family::V4, true);
        shell("ip route add default via 10.0.0.3");
        let tenant = Machine::tenant(&spec("/run/tenant", Family::V4.at(0, TENANT), None));
        let state = || shell("ip -o link | cut -d ' ' -f 2; ip route; nft list tables; ls /run");
        let before = state();
        let refused = |spec: NetworkSpec, why: &str| {
            let error = Network::ensure(&spec).unwrap_err();
            assert!(
                error.kind() == ErrorKind::InvalidInput && error.to_string().contains(why),
                "{error}"
            );
        };
        let at = |address: &str, interface| spec("/run/new", address.parse().unwrap(), interface);
        for special in
            ["127.0.0.2", "0.0.0.0", "224.0.0.1", "::", "::1", "fe80::5", "::ffff:10.0.0.9"]
        {
            refused(at(special, None), "special");
        }
        refused(at("10.0.0.1", None), "host's own");
        refused(at("10.0.0.3", None), "routers");
        refused(at("10.0.0.255", None), "broadcast");
        refused(at("10.0.0.10", None), "another tenant");
        refused(at("10.0.0.9", Some("lan\nx")), "no interface");
        refused(at("10.0.0.9", Some("port")), "a part of lan");
        refused(at("10.0.0.9", Some("lo")), "not an Ethernet");
        let directory_servers = &["127.0.0.1:389".parse().unwrap()];
        refused(NetworkSpec { directory_servers, ..at("10.0.0.9", None) }, "directory server");

        Network::remove("/run/new".as_ref(), tenant.address).unwrap();
        assert_eq!(state(), before);
    });
}

fn check_arrival(family: Family) {
    isolated(|| {
        let client = lay_wire(family, false);
        let address = family.at(0, TENANT);
        let on = |pin| NetworkSpec { leased: true, ..spec(pin, address, Some("lan")) };
        let listen = |tenant: &Machine| tenant.does(|| TcpListener::bind((address, 2049))).unwrap();
        let old = Machine::tenant(&on("/run/old"));
        Gate::open_until(std::time::Instant::now() + 10 * PATIENCE).unwrap();
        let _listener = listen(&old);
        let mut idle = client.does(|| TcpStream::connect((address, 2049))).unwrap();
        // This one has only ever sent a datagram.
        let silent = client.also(family.at(0, STRANGER));
        assert!(passes(&silent.udp(0), &old.udp(111), PATIENCE));
        let callers = Callers::of(address).unwrap();
        Network::remove("/run/old".as_ref(), address).unwrap();

        let new = Machine::tenant(&on("/run/new"));
        let _listener = listen(&new);
        new.misses(&silent, 111);
        let entry = format!("{address} dev eth0");
        client.runs(&format!("ip neighbour replace {entry} lladdr 02:00:00:00:00:01 nud stale"));
        Callers::default().greet("/run/new".as_ref(), address, true).unwrap();
        let mac = Names::of("".as_ref(), address).tenant_mac;
        let known = || client.does(|| Ok(shell(&format!("ip neighbour show {entry}")))).unwrap();
        testkit::wait_for("the announcement", || known().contains(&mac).then_some(()));

        callers.greet("/run/new".as_ref(), address, false).unwrap();
        idle.set_read_timeout(Some(PATIENCE)).unwrap();
        assert_eq!(idle.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
        new.reaches(&silent, 111);
        new.misses(&client.also(family.at(0, DIRECTORY)), 111);
    });
}

#[test]
fn a_tenant_that_arrives_is_announced_and_wakes_its_ipv4_clients() {
    check_arrival(Family::V4);
}

#[test]
fn a_tenant_that_arrives_is_announced_and_wakes_its_ipv6_clients() {
    check_arrival(Family::V6);
}

#[test]
fn a_tenant_has_only_so_many_directory_servers() {
    let fits = |count| {
        let directory_servers = &vec![SocketAddr::from(([192, 0, 2, 4], 636)); count];
        let (pin, address) = (Path::new("unused"), [192, 0, 2, 10].into());
        check(&NetworkSpec {
            pin,
            address,
            interface: None,
            directory_servers,
            filtered: true,
            leased: false,
        })
        .is_ok()
    };
    assert_eq!([64, 65].map(fits), [true, false]);
}
