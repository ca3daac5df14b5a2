//! What a tenant's links are called. All is derived, so a new node finds what an old one made.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Begins the name of the host's end of every tenant's veth pair.
pub(super) const LINK_PREFIX: &str = "tbd-";

/// The tenant's end.
pub(super) const INSIDE: &str = "eth0";

/// How tenants know the host. Both are link-local, and clear of the well-known ones.
const GATEWAY_V4: Ipv4Addr = Ipv4Addr::new(169, 254, 20, 49);
const GATEWAY_V6: Ipv6Addr = Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0x7ab, 0x2049);

/// No link has this. Frames for it reach the host only because the filter says so, and so a tenant
/// whose filter is gone is cut off rather than let loose.
pub(super) const FILTER_MAC: &str = "02:7a:ba:00:20:49";

pub(super) struct Names {
    /// The host's end of the veth pair, and the filter's table.
    pub(super) link: String,
    /// The macvlan.
    pub(super) wire: String,
    /// From the pin, so it tells whose the link is.
    pub(super) link_mac: String,
    /// From the address, so clients' caches stay right through a reboot.
    pub(super) tenant_mac: String,
    /// IPv6 needs one for neighbour discovery.
    pub(super) tenant_link_local: Ipv6Addr,
    pub(super) gateway: IpAddr,
}

impl Names {
    pub(super) fn of(pin: &Path, address: IpAddr) -> Self {
        let of_address = digest(address.to_string().as_bytes());
        Self {
            link: link(address),
            wire: link(address).replacen(LINK_PREFIX, "tbw-", 1),
            link_mac: mac(digest(pin.as_os_str().as_bytes())),
            tenant_mac: mac(of_address),
            tenant_link_local: Ipv6Addr::from_bits(0xfe80 << 112 | u128::from(of_address)),
            gateway: if address.is_ipv4() { GATEWAY_V4.into() } else { GATEWAY_V6.into() },
        }
    }
}

/// A link's name has at most 15 bytes.
pub(super) fn link(address: IpAddr) -> String {
    format!("{LINK_PREFIX}{:011x}", digest(address.to_string().as_bytes()) >> 20)
}

/// Unicast, and locally administered.
fn mac(digest: u64) -> String {
    let [a, b, c, d, e, ..] = digest.to_be_bytes();
    format!("06:{a:02x}:{b:02x}:{c:02x}:{d:02x}:{e:02x}")
}

fn digest(bytes: &[u8]) -> u64 {
    let hash = blake3::hash(bytes);
    u64::from_be_bytes(std::array::from_fn(|index| hash.as_bytes()[index]))
}
