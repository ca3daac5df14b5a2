//! The few Ethernet frames that the node makes itself.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

pub(super) type Mac = [u8; 6];

pub(super) const SYN: u8 = 0x02;
pub(super) const RST: u8 = 0x04;

const IPV4: [u8; 2] = [0x08, 0x00];
const ARP: [u8; 2] = [0x08, 0x06];
const IPV6: [u8; 2] = [0x86, 0xdd];
const TCP: u8 = 6;
const ICMPV6: u8 = 58;
/// Neighbour discovery accepts no other.
const HOP_LIMIT: u8 = 255;

/// A gratuitous ARP (RFC 5227, 2.3), or an unsolicited neighbour advertisement (RFC 4861, 7.2.6).
pub(super) fn announcement(mac: Mac, address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(own) => {
            let (request, own) = ([0, 1, 0x08, 0x00, 6, 4, 0, 1], own.octets());
            [&[0xff; 6][..], &mac, &ARP, &request, &mac, &own, &[0; 6], &own].concat()
        }
        IpAddr::V6(own) => {
            const ALL_NODES: Ipv6Addr = Ipv6Addr::new(0xff02, 0, 0, 0, 0, 0, 0, 1);
            let overriding = [136, 0, 0, 0, 0x20, 0, 0, 0];
            let message = [&overriding[..], &own.octets(), &[2, 1], &mac].concat();
            let packet = packet(address, ALL_NODES.into(), ICMPV6, message, 2);
            [&[0x33, 0x33, 0, 0, 0, 1][..], &mac, &packet].concat()
        }
    }
}

/// A TCP segment without data.
pub(super) fn segment(
    (from_mac, from): (Mac, SocketAddr),
    (to_mac, to): (Mac, SocketAddr),
    flags: u8,
    sequence: u32,
) -> Vec<u8> {
    let ports = [from.port().to_be_bytes(), to.port().to_be_bytes()].concat();
    let rest = [0, 0, 0, 0, 5 << 4, flags, 0xff, 0xff, 0, 0, 0, 0];
    let header = [&ports[..], &sequence.to_be_bytes(), &rest].concat();
    [&to_mac[..], &from_mac, &packet(from.ip(), to.ip(), TCP, header, 16)].concat()
}

/// With its EtherType in front, and the checksum of a short `message` filled in at `sum_at`.
fn packet(from: IpAddr, to: IpAddr, protocol: u8, mut message: Vec<u8>, sum_at: usize) -> Vec<u8> {
    let octets = |address| match address {
        IpAddr::V4(v4) => v4.octets().to_vec(),
        IpAddr::V6(v6) => v6.octets().to_vec(),
    };
    let ends = [octets(from), octets(to)].concat();
    let length = u8::try_from(message.len()).unwrap_or_default();
    let sum = checksum(&[&ends[..], &[0, protocol, 0, length], &message].concat());
    message[sum_at..][..2].copy_from_slice(&sum);
    if from.is_ipv6() {
        let header = [0x60, 0, 0, 0, 0, length, protocol, HOP_LIMIT];
        return [&IPV6[..], &header, &ends, &message].concat();
    }
    let start = [0x45, 0, 0, 20 + length, 0, 0, 0x40, 0, HOP_LIMIT, protocol];
    let sum = checksum(&[&start[..], &ends].concat());
    [&IPV4[..], &start, &sum, &ends, &message].concat()
}

/// RFC 1071, of an even number of bytes.
fn checksum(bytes: &[u8]) -> [u8; 2] {
    let add = |sum: u16, word: &[u8; 2]| {
        let (sum, carry) = sum.overflowing_add(u16::from_be_bytes(*word));
        sum + u16::from(carry)
    };
    (!bytes.as_chunks().0.iter().fold(0, add)).to_be_bytes()
}
