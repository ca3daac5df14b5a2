//! The nftables rules on the host's end of a tenant's link.
//!
//! They hang on that link alone and use no connection tracking. So the host's other traffic pays
//! nothing, a packet costs one set look-up however many tenants there are, and a flooded tenant
//! fills no table that its neighbours need.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;

use super::NetworkSpec;
use super::names::{FILTER_MAC, LINK_PREFIX, Names};
use super::tables::Tables;
use crate::errors::Step;
use crate::tool::Tool;

pub(super) const NFT: Tool = Tool { program: "nft", package: "nftables" };

/// How long a machine can be called back after its last packet. The holder of an NLM lock may be
/// silent for as long as it holds it.
const CALLER_MEMORY: &str = "30d";
/// How long a datagram or a ping can be answered.
const ANSWER_TIME: &str = "5m";

/// Any TCP segment but the one that opens a connection.
const CONTINUES: &str = "tcp flags & (syn | ack) != syn";
const TCP_OR_UDP: &str = "meta l4proto { tcp, udp }";

/// Replaces the rules in one step, and keeps the callers.
pub(super) fn install(spec: &NetworkSpec, names: &Names) -> io::Result<()> {
    NFT.feed(&["-f", "-"], &Rules::new(spec, names).script()).map(drop).step("install the filter")
}

pub(super) fn remove(Names { link, .. }: &Names) -> io::Result<()> {
    let script = format!("add table netdev {link}\ndelete table netdev {link}\n");
    match NFT.feed(&["-f", "-"], &script) {
        // Without nftables there is no filter to remove.
        Err(error) if Tables::open().and_then(|it| it.has(link)).unwrap_or(false) => Err(error),
        _ => Ok(()),
    }
}

/// Has the kernel judge a whole filter, without installing it.
pub(super) fn check_kernel() -> io::Result<()> {
    let spec = NetworkSpec {
        pin: Path::new(""),
        address: Ipv4Addr::UNSPECIFIED.into(),
        interface: Some("lo"),
        directory_servers: &[],
        filtered: true,
        leased: false,
    };
    let names = Names { link: "lo".into(), wire: "lo".into(), ..Names::of(spec.pin, spec.address) };
    match NFT.feed(&["--check", "-f", "-"], &Rules::new(&spec, &names).script()) {
        Err(error) if error.kind() != ErrorKind::Unsupported => Err(io::Error::new(
            ErrorKind::Unsupported,
            format!("it needs nftables' netdev family, as in Linux 5.16 or later: {error}"),
        )),
        checked => checked.map(drop),
    }
}

struct Rules<'a> {
    spec: &'a NetworkSpec<'a>,
    names: &'a Names,
    /// nft's words for the tenant's address family.
    ip: &'static str,
    icmp: &'static str,
    address_type: &'static str,
    later_fragment: &'static str,
}

impl<'a> Rules<'a> {
    fn new(spec: &'a NetworkSpec, names: &'a Names) -> Self {
        let (ip, icmp, address_type, later_fragment) = match spec.address {
            IpAddr::V4(_) => ("ip", "icmp", "ipv4_addr", "ip frag-off & 0x1fff != 0"),
            IpAddr::V6(_) => ("ip6", "icmpv6", "ipv6_addr", "frag frag-off != 0"),
        };
        Self { spec, names, ip, icmp, address_type, later_fragment }
    }

    fn script(&self) -> String {
        let Names { link, wire, .. } = self.names;
        let hook = |hook: &str, device: &str, policy: &str| {
            format!("type filter hook {hook} device \"{device}\" priority 0; policy {policy};")
        };
        // The kernel holds each to 65,535 elements. Saying so here would allocate them at once.
        let set = |name: &str, key: &str, time: &str| {
            format!(
                "set {name} {{ type {key}; flags dynamic, timeout; timeout {time}; gc-interval 1m; }}"
            )
        };
        let chain = |name: &str, head: &str, rules: Vec<String>| {
            format!("chain {name} {{\n{head}\n{}\n}}", rules.join("\n"))
        };
        let mut parts = vec![
            set("callers", self.address_type, CALLER_MEMORY),
            set("askers", &format!("{} . inet_service", self.address_type), ANSWER_TIME),
            set("pingers", self.address_type, ANSWER_TIME),
            set("crowded", self.address_type, ANSWER_TIME),
            set(
                "connections",
                &format!("{} . inet_service . inet_service", self.address_type),
                CALLER_MEMORY,
            ),
            chain("deliver", "", self.deliver()),
            chain("judge", "", self.judge()),
            chain("from_tenant", &hook("ingress", link, "drop"), self.leaving_tenant()),
            chain("to_tenant", &hook("egress", link, "accept"), self.entering_tenant()),
        ];
        if self.spec.interface.is_some() {
            parts.push(chain("from_wire", &hook("ingress", wire, "drop"), self.leaving_wire()));
        }
        let (table, parts) = (format!("table netdev {link}"), parts.join("\n"));
        format!("add {table}\nflush {table}\n{table} {{\n{parts}\n}}\n")
    }

    /// Stops forged sources.
    fn leaving_tenant(&self) -> Vec<String> {
        let (ip, address) = (self.ip, self.spec.address);
        let Names { wire, tenant_mac, tenant_link_local, .. } = self.names;
        let mut rules = vec![format!("ether saddr != {tenant_mac} drop")];
        if self.spec.interface.is_some() {
            let discovery = match address {
                IpAddr::V4(_) => format!("arp saddr ip {address} arp saddr ether {tenant_mac}"),
                IpAddr::V6(_) => format!(
                    "icmpv6 type {{ nd-neighbor-solicit, nd-neighbor-advert, mld-listener-report, \
                     mld2-listener-report }} ip6 saddr {{ {address}, {tenant_link_local} }}"
                ),
            };
            rules.push(format!("{discovery} fwd to \"{wire}\""));
        }
        rules.push(format!("{ip} saddr {address} goto judge"));
        rules
    }

    /// Decides where the tenant may send. What no rule delivers is dropped.
    fn judge(&self) -> Vec<String> {
        let Self { ip, icmp, later_fragment, .. } = self;
        // A routing header, or an option of IPv4, could have a caller pass the packet on.
        let is_relayed = match self.spec.address {
            IpAddr::V4(_) => "ip hdrlength != 5",
            IpAddr::V6(_) => "exthdr rt exists",
        };
        let mut rules = vec![format!("{is_relayed} drop")];
        // Nearly every packet ends here.
        rules.push(format!("{CONTINUES} {ip} daddr @callers goto deliver"));
        // A packet with a forged source can make a caller of anyone, so this comes first.
        rules.push(format!("fib daddr oifname \"{LINK_PREFIX}*\" drop"));
        for server in self.spec.directory_servers {
            let to = format!("{ip} daddr {}", server.ip());
            rules.push(format!("{to} {TCP_OR_UDP} th dport {} goto deliver", server.port()));
            rules.push(format!("{to} {later_fragment} goto deliver"));
        }
        rules.extend([
            // A flood of forged callers must not keep new clients from being answered.
            format!("{CONTINUES} {ip} saddr @crowded goto deliver"),
            format!("{ip} daddr . udp dport @askers goto deliver"),
            format!("{later_fragment} {ip} daddr @callers goto deliver"),
            // A guest's kernel can send these unasked.
            format!("{icmp} type echo-reply {ip} daddr @pingers goto deliver"),
            format!("{icmp} type destination-unreachable {ip} daddr @callers goto deliver"),
            // The host gets answers, and no calls.
            "fib daddr type { local, broadcast, multicast, anycast } drop".to_owned(),
            format!("{ip} daddr {} drop", self.names.gateway),
            format!("{TCP_OR_UDP} {ip} daddr @callers goto deliver"),
        ]);
        rules
    }

    fn deliver(&self) -> Vec<String> {
        let to_host = format!("ether daddr {FILTER_MAC} meta pkttype set host accept");
        let to_wire = self.spec.interface.map(|_| format!("fwd to \"{}\"", self.names.wire));
        [to_host].into_iter().chain(to_wire).collect()
    }

    /// Notes who calls.
    fn entering_tenant(&self) -> Vec<String> {
        let Self { ip, icmp, .. } = self;
        let mut rules = vec![format!("{ip} daddr != {} accept", self.spec.address)];
        // An answer is no call, and must not open the rest of the server's ports.
        rules.extend(self.spec.directory_servers.iter().map(|server| {
            format!("{ip} saddr {} {TCP_OR_UDP} th sport {} accept", server.ip(), server.port())
        }));
        if self.spec.leased {
            // For the node that has the tenant next.
            let connection = format!("@connections {{ {ip} saddr . tcp sport . tcp dport }}");
            rules.push(format!("tcp flags & (syn | ack) == syn update {connection}"));
            rules.push(format!("tcp flags & (fin | rst) != 0 delete {connection}"));
        }
        let asks = format!("update @askers {{ {ip} saddr . udp sport }}");
        rules.extend([
            format!("{} accept", self.later_fragment),
            format!("{icmp} type echo-request update @pingers {{ {ip} saddr }}"),
            // What bears the host's address must come from one of its sockets.
            format!("meta l4proto udp meta skuid >= 0 {asks}"),
            format!("meta l4proto udp fib saddr type != local {asks}"),
            // If the set is full, the rule ends before its verdict.
            format!("{TCP_OR_UDP} update @callers {{ {ip} saddr }} accept"),
            format!("{TCP_OR_UDP} update @crowded {{ {ip} daddr }}"),
        ]);
        rules
    }

    fn leaving_wire(&self) -> Vec<String> {
        let (ip, address) = (self.ip, self.spec.address);
        let discovery = match address {
            IpAddr::V4(_) => format!("arp daddr ip {address}"),
            IpAddr::V6(_) => {
                "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert, mld-listener-query }"
                    .to_owned()
            }
        };
        let to_tenant = format!("fwd to \"{}\"", self.names.link);
        vec![format!("{ip} daddr {address} {to_tenant}"), format!("{discovery} {to_tenant}")]
    }
}
