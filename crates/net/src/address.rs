//! What a client's address says of who it is.

use std::net::{IpAddr, Ipv6Addr};

/// Whether only root can bind this port, so that a call from it comes from root or the kernel.
pub fn is_reserved_port(port: u16) -> bool {
    port < 1024
}

/// What to count a client by: an IPv4 address, or the /64 of an IPv6 one, as a machine may use any
/// address in that.
pub fn network_of(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => IpAddr::V6(address & Ipv6Addr::from_bits(u128::MAX << 64)),
        address @ IpAddr::V4(_) => address,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ipv6_addresses_are_grouped() {
        for (address, network) in [
            ("192.0.2.7", "192.0.2.7"),
            ("::ffff:192.0.2.7", "192.0.2.7"),
            ("2001:db8:0:1:ffff:ffff:ffff:ffff", "2001:db8:0:1::"),
        ] {
            assert_eq!(network_of(address.parse().unwrap()).to_string(), network);
        }
    }
}
