//! The names of client machines, and their netgroups.

use std::fmt::Debug;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use sys::credentials::act_as_server;

use crate::cache::Cache;

/// How long a change of name or of netgroup can take to have effect.
const LIFETIME: Duration = Duration::from_secs(5 * 60);

/// Further aliases are ignored. Each costs a look-up, and whoever owns the address chooses them.
const MAX_NAMES: usize = 64;

/// IPv4-mapped IPv6 addresses count as IPv4 throughout.
#[derive(Debug)]
pub struct Hosts {
    service: Box<dyn NameService>,
    names: Cache<IpAddr, Arc<[String]>>,
    memberships: Cache<(String, IpAddr), bool>,
}

impl Default for Hosts {
    fn default() -> Self {
        Self::new(System)
    }
}

impl Hosts {
    fn new(service: impl NameService + 'static) -> Self {
        Self {
            service: Box::new(service),
            names: Cache::new("name of", LIFETIME),
            memberships: Cache::new("netgroup membership", LIFETIME),
        }
    }

    /// The name of `addr` and its aliases, in lower case. Anyone can claim any name for an address
    /// of theirs, so only those count that lead back to it. An error means "ask again later".
    pub fn names(&self, addr: IpAddr, will_block: &dyn Fn()) -> io::Result<Arc<[String]>> {
        let addr = addr.to_canonical();
        self.names.get(addr, will_block, || {
            let mut confirmed = Vec::new();
            for mut name in self.service.claimed_by(addr)?.into_iter().take(MAX_NAMES) {
                name.make_ascii_lowercase();
                if !confirmed.contains(&name) && self.service.resolves_to(&name, addr)? {
                    confirmed.push(name);
                }
            }
            Ok(confirmed.into())
        })
    }

    /// Whether `netgroup` lists the machine by name, alias, address, or name without its domain.
    pub fn in_netgroup(
        &self,
        netgroup: &str,
        addr: IpAddr,
        will_block: &dyn Fn(),
    ) -> io::Result<bool> {
        let addr = addr.to_canonical();
        self.memberships.get((netgroup.to_owned(), addr), will_block, || {
            // The address goes first, so that a machine listed by it does not depend on DNS.
            if self.service.in_netgroup(netgroup, &addr.to_string())? {
                return Ok(true);
            }
            let names = self.names(addr, &|| ())?;
            let short = names.first().and_then(|name| Some(name.split_once('.')?.0));
            for host in names.iter().map(String::as_str).chain(short) {
                if self.service.in_netgroup(netgroup, host)? {
                    return Ok(true);
                }
            }
            Ok(false)
        })
    }
}

/// The functions of [`sys::names`], which tests replace.
trait NameService: Debug + Send + Sync {
    fn claimed_by(&self, addr: IpAddr) -> io::Result<Vec<String>>;
    fn resolves_to(&self, name: &str, addr: IpAddr) -> io::Result<bool>;
    fn in_netgroup(&self, netgroup: &str, host: &str) -> io::Result<bool>;
}

#[derive(Debug)]
struct System;

impl NameService for System {
    fn claimed_by(&self, addr: IpAddr) -> io::Result<Vec<String>> {
        act_as_server()?;
        sys::names::claimed_by(addr)
    }

    fn resolves_to(&self, name: &str, addr: IpAddr) -> io::Result<bool> {
        act_as_server()?;
        sys::names::resolves_to(name, addr)
    }

    fn in_netgroup(&self, netgroup: &str, host: &str) -> io::Result<bool> {
        act_as_server()?;
        sys::names::in_netgroup(netgroup, host)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    const HONEST: &str = "192.0.2.1";
    const LIAR: &str = "192.0.2.2";
    const UNREACHABLE: &str = "192.0.2.3";
    const NAMELESS: &str = "192.0.2.4";
    const VERBOSE: &str = "192.0.2.5";

    /// Each netgroup has one member, and is named after it.
    #[derive(Debug)]
    struct Fake;

    impl NameService for Fake {
        fn claimed_by(&self, addr: IpAddr) -> io::Result<Vec<String>> {
            let names = match &*addr.to_string() {
                HONEST => vec!["PC1.Lab.Test", "pc1.lab.test", "gone.lab.test", "www.lab.test"],
                LIAR => vec!["pc1.lab.test"],
                UNREACHABLE => return Err(io::ErrorKind::TimedOut.into()),
                VERBOSE => return Ok((0..=MAX_NAMES).map(|n| format!("alias{n}")).collect()),
                _ => vec![],
            };
            Ok(names.into_iter().map(String::from).collect())
        }

        fn resolves_to(&self, name: &str, addr: IpAddr) -> io::Result<bool> {
            Ok(match name {
                "pc1.lab.test" | "www.lab.test" => addr == ip(HONEST),
                _ => addr == ip(VERBOSE),
            })
        }

        fn in_netgroup(&self, netgroup: &str, host: &str) -> io::Result<bool> {
            Ok(netgroup == host)
        }
    }

    fn ip(text: &str) -> IpAddr {
        text.parse().unwrap()
    }

    #[test]
    fn only_names_that_lead_back_count() {
        let hosts = Hosts::new(Fake);
        let names = |addr| hosts.names(ip(addr), &|| ());
        assert_eq!(*names(HONEST).unwrap(), ["pc1.lab.test", "www.lab.test"]);
        assert_eq!(names("::ffff:192.0.2.1").unwrap(), names(HONEST).unwrap());
        assert!(names(LIAR).unwrap().is_empty());
        assert!(names(NAMELESS).unwrap().is_empty());
        assert!(names(UNREACHABLE).is_err());
        assert_eq!(names(VERBOSE).unwrap().len(), MAX_NAMES);
    }

    #[test]
    fn a_netgroup_may_list_name_alias_address_or_short_name() {
        let hosts = Hosts::new(Fake);
        let listed_as = |member, addr| hosts.in_netgroup(member, ip(addr), &|| ());
        for member in ["pc1.lab.test", "www.lab.test", HONEST, "pc1"] {
            assert!(listed_as(member, HONEST).unwrap(), "{member}");
            assert!(!listed_as(member, LIAR).unwrap(), "{member}");
        }
        assert!(!listed_as("gone.lab.test", HONEST).unwrap());
        assert!(listed_as(UNREACHABLE, UNREACHABLE).unwrap());
        assert!(listed_as("pc1", UNREACHABLE).is_err());
    }

    #[test]
    fn answers_are_kept() {
        let (hosts, waits) = (Hosts::new(Fake), Cell::new(0));
        let will_block = || waits.update(|n| n + 1);
        let ask = || {
            hosts.names(ip(HONEST), &will_block).unwrap();
            hosts.in_netgroup("pc1", ip(HONEST), &will_block).unwrap();
            waits.get()
        };
        assert_eq!((ask(), ask()), (2, 2));
    }

    #[test]
    fn the_system_knows_localhost() {
        let names = Hosts::default().names(ip("127.0.0.1"), &|| ()).unwrap();
        assert!(names.iter().any(|name| name == "localhost"), "{names:?}");
        assert!(!System.resolves_to("localhost", ip("127.0.0.99")).unwrap());
    }
}
