//! Makes the addresses of a cluster's tenants expire with their node's lease.
//!
//! A node may be dead or frozen while its kernel goes on answering for them. So their links pass
//! nothing unless one set of nftables has an element, which times out unless the node renews it.

use std::io::{self, ErrorKind};
use std::time::Instant;

use super::filter::NFT;
use super::tables::Tables;
use crate::errors::Step;

const TABLE: &str = "tabard-lease";
const SET: &str = "held";
/// The hooks of a link, each with the end of its chain's name.
const HOOKS: [(&str, &str); 2] = [("ingress", "from"), ("egress", "to")];

/// There is one to a network namespace.
pub(crate) struct Gate;

impl Gate {
    /// It starts no program, and costs the same however many tenants there are.
    pub(crate) fn open_until(end: Instant) -> io::Result<()> {
        let open = || {
            let began = Instant::now();
            Tables::open()?.keep_only_zero(TABLE, SET, end.saturating_duration_since(began))
        };
        let opened = match open() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                NFT.feed(&["-f", "-"], &table()).and_then(|_| open())
            }
            opened => opened,
        };
        // This process may have stood still since it looked at the time.
        if Instant::now() < end {
            opened.step("renew the tenants' addresses")
        } else {
            Self::close()
        }
    }

    pub(crate) fn close() -> io::Result<()> {
        match Tables::open().and_then(|it| it.keep_only_zero(TABLE, SET, Default::default())) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            closed => closed.step("withdraw the tenants' addresses"),
        }
    }

    /// Its chains come before those of the filter.
    pub(super) fn guard(link: &str) -> io::Result<()> {
        let chains = HOOKS.map(|(hook, side)| {
            let chain = format!("netdev {TABLE} {link}-{side}");
            format!(
                "add chain {chain} {{ type filter hook {hook} device \"{link}\" priority -10; \
                 policy drop; }}\nflush chain {chain}\n\
                 add rule {chain} meta length & 0x80000000 @{SET} accept\n"
            )
        });
        NFT.feed(&["-f", "-"], &(table() + &chains.concat())).map(drop).step("tie it to the lease")
    }

    pub(super) fn forget(link: &str) -> io::Result<()> {
        if !Tables::open().and_then(|tables| tables.has(TABLE)).unwrap_or(false) {
            return Ok(());
        }
        // Older kernels delete a link's chains with it.
        let chains = HOOKS.map(|(_, side)| {
            let verbs = ["add", "flush", "delete"];
            verbs.map(|verb| format!("{verb} chain netdev {TABLE} {link}-{side}\n")).concat()
        });
        NFT.feed(&["-f", "-"], &chains.concat()).map(drop)
    }
}

/// A rule can only look up something of the packet's. No length has that bit, so all look up 0.
fn table() -> String {
    format!(
        "add table netdev {TABLE}\n\
         add set netdev {TABLE} {SET} {{ typeof meta length; flags timeout; }}\n"
    )
}
