//! Sets up the guest's network card, with no ip(8) to do it. See rtnetlink(7).

use std::fs;
use std::io;
use std::net::IpAddr;
use std::os::fd::OwnedFd;

use libc::{
    IFA_ADDRESS, IFA_LOCAL, IFLA_MTU, NDA_DST, NDA_LLADDR, NUD_PERMANENT, RT_SCOPE_LINK,
    RT_SCOPE_UNIVERSE, RT_TABLE_MAIN, RTA_DST, RTA_GATEWAY, RTA_OIF, RTA_PRIORITY, RTM_NEWADDR,
    RTM_NEWNEIGH, RTM_NEWROUTE, RTM_SETLINK, RTN_UNICAST, RTPROT_BOOT,
};
use rustix::net::netdevice::name_to_index;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};

use crate::netlink::{NLM_F_ACK, NLM_F_CREATE, NLM_F_REPLACE, attribute, exchange, request};
use crate::network::{Card, CardRoute};

const CARD: &str = "eth0";
const LOOPBACK: u32 = 1;

const IFF_UP: u32 = 1;
const IFA_F_NODAD: u8 = 2;
const RTNH_F_ONLINK: u32 = 4;

struct Kernel(OwnedFd);

pub(super) fn configure(card: &Card) -> io::Result<()> {
    let kernel =
        Kernel(socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)?);
    let index = name_to_index(&kernel.0, CARD)?;
    // As on the host: it has no address or route but those given, and announces itself.
    let settings: &[(&str, &str, &str)] = if card.is_ipv6() {
        &[("ipv6", "addr_gen_mode", "1"), ("ipv6", "accept_ra", "0"), ("ipv6", "ndisc_notify", "1")]
    } else {
        &[("ipv6", "disable_ipv6", "1"), ("ipv4", "arp_notify", "1")]
    };
    for (family, name, value) in settings {
        match fs::write(format!("/proc/sys/net/{family}/conf/{CARD}/{name}"), value) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            written => written?,
        }
    }
    kernel.raise(LOOPBACK, &[])?;
    for (address, prefix) in &card.addresses {
        let (family, octets) = parts(*address);
        let head = [[family, *prefix, IFA_F_NODAD, RT_SCOPE_UNIVERSE], index.to_ne_bytes()];
        kernel.ask(
            RTM_NEWADDR,
            head.as_flattened(),
            &[(IFA_LOCAL, &octets), (IFA_ADDRESS, &octets)],
        )?;
    }
    kernel.raise(index, &[(IFLA_MTU, &card.mtu.to_ne_bytes())])?;
    for (address, mac) in &card.neighbours {
        let ((family, octets), [state_0, state_1]) = (parts(*address), NUD_PERMANENT.to_ne_bytes());
        let head = [[family, 0, 0, 0], index.to_ne_bytes(), [state_0, state_1, 0, 0]];
        kernel.ask(RTM_NEWNEIGH, head.as_flattened(), &[(NDA_DST, &octets), (NDA_LLADDR, mac)])?;
    }
    card.routes.iter().try_for_each(|route| kernel.add_route(index, route))
}

impl Kernel {
    fn raise(&self, index: u32, attributes: &[(u16, &[u8])]) -> io::Result<()> {
        let head = [0, index, IFF_UP, IFF_UP].map(u32::to_ne_bytes);
        self.ask(RTM_SETLINK, head.as_flattened(), attributes)
    }

    fn add_route(&self, index: u32, route: &CardRoute) -> io::Result<()> {
        let ((family, to), gateway) = (parts(route.to), route.gateway.map(|it| parts(it).1));
        let (scope, flags) =
            if gateway.is_some() { (RT_SCOPE_UNIVERSE, RTNH_F_ONLINK) } else { (RT_SCOPE_LINK, 0) };
        let head = [
            [family, route.prefix, 0, 0],
            [RT_TABLE_MAIN, RTPROT_BOOT, scope, RTN_UNICAST],
            flags.to_ne_bytes(),
        ];
        let (index, metric) = (index.to_ne_bytes(), route.metric.to_ne_bytes());
        let mut attributes = vec![(RTA_DST, &to[..]), (RTA_OIF, &index), (RTA_PRIORITY, &metric)];
        attributes.extend(gateway.as_deref().map(|gateway| (RTA_GATEWAY, gateway)));
        self.ask(RTM_NEWROUTE, head.as_flattened(), &attributes)
    }

    fn ask(&self, kind: u16, head: &[u8], attributes: &[(u16, &[u8])]) -> io::Result<()> {
        let mut body = head.to_vec();
        for (name, value) in attributes {
            body.extend(attribute(*name, value)?);
        }
        Ok(exchange(&self.0, &request(kind, NLM_F_ACK | NLM_F_CREATE | NLM_F_REPLACE, &body)?)?)
    }
}

/// The family's number, and the octets.
fn parts(address: IpAddr) -> (u8, Vec<u8>) {
    const AF_INET: u8 = 2;
    const AF_INET6: u8 = 10;
    match address {
        IpAddr::V4(address) => (AF_INET, address.octets().into()),
        IpAddr::V6(address) => (AF_INET6, address.octets().into()),
    }
}

#[cfg(test)]
mod tests {
    use testkit::{isolated, shell};

    use super::*;

    #[test]
    fn a_card_gets_its_address_neighbour_and_route_or_the_kernels_refusal() {
        isolated(|| {
            shell("ip link add eth0 type veth peer name far; ip link set far up");
            let gateway = IpAddr::from([169, 254, 20, 49]);
            let to = [0, 0, 0, 0].into();
            let mut card = Card {
                mac: String::new(),
                mtu: 4000,
                addresses: vec![([192, 0, 2, 10].into(), 32)],
                neighbours: vec![(gateway, vec![2, 0, 0, 0, 0, 7])],
                routes: vec![CardRoute { to, prefix: 0, gateway: Some(gateway), metric: 5 }],
            };
            configure(&card).unwrap();
            let shown = shell("ip address show eth0; ip neighbour; ip route");
            for part in [
                "mtu 4000",
                "inet 192.0.2.10/32",
                "169.254.20.49 dev eth0 lladdr 02:00:00:00:00:07 PERMANENT",
                "default via 169.254.20.49 dev eth0 metric 5 onlink",
            ] {
                assert!(shown.contains(part), "no {part:?} in\n{shown}");
            }
            card.mtu = 1;
            assert_eq!(configure(&card).unwrap_err().kind(), io::ErrorKind::InvalidInput);
        });
    }
}
