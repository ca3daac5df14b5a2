//! Reads the name of a client.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, ToSocketAddrs};

use foldhash::HashMap;

use super::report::{Fault, Report};
use super::scanner::Word;
use super::text::is_printable;
use super::vocabulary;
use crate::{Client, ClientKind, Network, Pattern};

/// In bytes. A name in the DNS has at most 253.
const MAX_NAME: usize = 1024;

pub(super) type Resolver = fn(&str) -> io::Result<Vec<IpAddr>>;

pub(super) fn ask_the_system(name: &str) -> io::Result<Vec<IpAddr>> {
    Ok((name, 0).to_socket_addrs()?.map(|addr| addr.ip()).collect())
}

pub(super) fn ask_for_tenant(name: &str) -> io::Result<Vec<IpAddr>> {
    let only = "a tenant knows only its own `hosts` file, and the servers in its own `resolv.conf`";
    ask_the_system(name).map_err(|error| io::Error::other(format!("{error}; {only}")))
}

pub(super) struct Clients {
    resolver: Resolver,
    resolved: HashMap<String, io::Result<Vec<IpAddr>>>,
}

impl Clients {
    pub(super) fn new(resolver: Resolver) -> Self {
        Self { resolver, resolved: HashMap::default() }
    }

    /// `None`, with the reason reported, if the word names nobody.
    pub(super) fn read(&mut self, word: &Word, report: &mut Report) -> Option<Client> {
        if word.bytes.starts_with(b"/") {
            report.skip(
                word.span,
                format!("{} is not a client; those after it get the path before it", word.cited()),
                "give each path a line of its own, with no `\\` at the end of the line before",
            );
            return None;
        }
        if word.bytes == b"\\" {
            let message = "a backslash with a blank after it does not continue the line";
            report.skip(word.span, message.into(), "remove what follows the backslash");
            return None;
        }
        let name = report.check(name(word))?;
        let kind = if name == "*" {
            ClientKind::Anyone
        } else if let Some(certified) = name.strip_prefix("cert:") {
            report.linux(word.span, "does not know `cert:` clients, and would skip this entry");
            ClientKind::Certificate(report.check(certificate_name(certified, word))?)
        } else if let Some(netgroup) = name.strip_prefix('@') {
            ClientKind::Netgroup(netgroup.into())
        } else if name.contains(['*', '?', '[']) {
            let pattern = pattern(name, word, report);
            ClientKind::Wildcard(report.check(pattern)?)
        } else if let Some((addr, mask)) = name.split_once('/') {
            let network = report.check(network(addr, mask, word))?;
            if network.mask() == Ipv4Addr::UNSPECIFIED && !mask.contains('.') {
                report.linux(word.span, "may match nobody with `/0`, which here is all of IPv4");
            }
            ClientKind::Network(network)
        } else {
            ClientKind::Host(self.host(name, word, report)?)
        };
        Some(Client { name: name.into(), kind })
    }

    fn host(&mut self, name: &str, word: &Word, report: &mut Report) -> Option<Vec<IpAddr>> {
        if let Ok(addr) = name.parse::<IpAddr>() {
            return Some(vec![addr.to_canonical()]);
        }
        let first_part = name.split([',', '=']).next().unwrap_or(name);
        let help = if vocabulary::find(first_part.as_bytes()).is_some() {
            "options go in parentheses after the client, as in `host(rw)`"
        } else if name.contains(',') {
            "put blanks between clients, and give each its own options"
        } else {
            "mend the name and reload; until then, a wider entry may apply to that machine"
        };
        if name.contains([',', '=']) {
            report.skip(word.span, format!("{} is not a host name", word.cited()), help);
            return None;
        }
        match self.resolved.entry(name.into()).or_insert_with(|| (self.resolver)(name)) {
            Ok(addrs) => {
                if let ([addr], true) = (&addrs[..], name.bytes().all(is_in_address)) {
                    let message = format!("{} means the address {addr}", word.cited());
                    report.warn(word.span, message, "write four numbers, without leading zeros");
                }
                Some(addrs.iter().map(IpAddr::to_canonical).collect())
            }
            Err(error) => {
                let why = format!("the host {} does not resolve ({error})", word.cited());
                report.skip(word.span, why, help);
                None
            }
        }
    }
}

fn name(word: &Word) -> Result<&str, Fault> {
    let is_allowed = |c: char| is_printable(c) && !" \"()".contains(c);
    let name = str::from_utf8(&word.bytes).ok().filter(|name| {
        !matches!(*name, "" | "@") && name.len() <= MAX_NAME && name.chars().all(is_allowed)
    });
    let help = "write a host, a network such as `192.0.2.0/24`, a pattern, `@netgroup` or `*`";
    let name = name.ok_or_else(|| word.is_not("a client", help))?;
    let unsupported = |what: &str, help: &str| {
        Err(Fault::new(word.span, format!("{what} is not supported in this version"), help))
    };
    match name.split_once('%') {
        _ if name.starts_with("gss/") => {
            unsupported("a `gss/` client", "write the flavour as an option: `*(sec=krb5p)`")
        }
        Some((addr, _)) if addr.parse::<Ipv6Addr>().is_ok() => {
            unsupported("an address with a `%` zone", "without it, the address matches on any link")
        }
        _ => Ok(name),
    }
}

fn certificate_name(name: &str, word: &Word) -> Result<String, Fault> {
    if name.is_empty() || name.contains(['*', '?', '[', ',']) {
        let help = "write one whole name, as in `cert:pc1.example`; `*(xprtsec=mtls)` admits all";
        return Err(word.is_not("the name in a certificate", help));
    }
    Ok(name.to_ascii_lowercase())
}

fn is_in_address(byte: u8) -> bool {
    byte.is_ascii_digit() || byte == b'.'
}

fn pattern(name: &str, word: &Word, report: &mut Report) -> Result<Pattern, Fault> {
    let is_numeric = name.bytes().all(|byte| is_in_address(byte) || b"*?[]-/".contains(&byte));
    if name.contains(':') && name.starts_with('[') {
        let message = format!("{} is a class of characters, not an IPv6 address", word.cited());
        report.warn(word.span, message, "remove the brackets");
    } else if is_numeric && name.contains('.') || name.contains([':', '/']) {
        let message = format!(
            "{} is a pattern for names, not a network: it fits an address only if that has no name",
            word.cited()
        );
        report.warn(word.span, message, "write a network, such as `192.0.2.0/24`");
    } else if name.contains(',') && !name.contains('[') {
        let message = format!("{} is one pattern, and no name has a comma", word.cited());
        report.warn(word.span, message, "put blanks between clients");
    }
    Pattern::new(name)
        .ok_or_else(|| word.is_not("a whole pattern", "close the `[`, or drop the `\\`"))
}

fn network(addr: &str, mask: &str, word: &Word) -> Result<Network, Fault> {
    let addr: IpAddr = addr.parse().map_err(|_| {
        word.is_not("a network", "write a whole address before the `/`, as in `192.0.2.0/24`")
    })?;
    let network = match mask.parse() {
        Ok(bits) => Network::with_prefix(addr, bits),
        Err(_) => mask.parse().ok().and_then(|mask| Network::with_mask(addr, mask)),
    };
    let help = match addr {
        IpAddr::V4(_) => "after the `/`, write a length up to 32 or a mask such as 255.255.255.0",
        IpAddr::V6(_) => "after the `/`, write a length up to 128",
    };
    network.ok_or_else(|| word.is_not("a network", help))
}
