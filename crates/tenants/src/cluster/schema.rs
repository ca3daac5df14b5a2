//! What etcd holds. None of it is secret: a tenant's files and keys stay with its volume.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::etcd::Key;
use crate::backend::Session;
use crate::ids::IdRanges;
use crate::name::Name;
use crate::record::Record;

/// Of all the keys, and of what is beside the tenants on the shared file system.
pub(super) const FORMAT: u32 = 1;

pub(super) const MEMBERS: &str = "nodes/";
pub(super) const PULSES: &str = "alive/";
pub(super) const ENTRIES: &str = "tenants/";
pub(super) const HOMES: &str = "homes/";
pub(super) const IDS: &str = "ids/";

/// Both etcd and the shared file system have it, so that neither is used with a stranger.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Charter {
    pub format: u32,
    #[serde(default)]
    pub id: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Member {
    /// From its state folder. It tells a node that is back from another with the same name.
    pub machine: u64,
    pub session: Session,
    /// Of its mount of the volumes.
    pub device: u64,
    pub trust: Trust,
    pub draining: bool,
}

/// It only ever falls, until the node joins with another session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Trust {
    Trusted,
    /// Its fencing has been decided, and may be in force.
    Condemned,
    /// Its tenants may be taken.
    Fenced,
}

/// It lasts as long as the node's lease.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Pulse {
    pub storage_problem: Option<String>,
}

/// Only the tenant's home writes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    /// A copy of the one with its volume. `None` until it has boarded.
    pub record: Option<Record>,
    /// Two, while it changes from one to another.
    pub addresses: BTreeSet<IpAddr>,
}

pub(super) fn charter() -> Key<Charter> {
    Key::new("cluster".into())
}

pub(super) fn member(node: &Name) -> Key<Member> {
    Key::new(format!("{MEMBERS}{node}"))
}

pub(super) fn pulse(node: &Name) -> Key<Pulse> {
    Key::new(format!("{PULSES}{node}"))
}

pub(super) fn entry(tenant: &Name) -> Key<Entry> {
    Key::new(format!("{ENTRIES}{tenant}"))
}

/// The one node that may run the tenant.
pub(super) fn home(tenant: &Name) -> Key<Name> {
    Key::new(format!("{HOMES}{tenant}"))
}

/// The homes again, by node.
pub(super) fn placed_on(node: &Name) -> String {
    format!("placed/{node}/")
}

pub(super) fn placed(node: &Name, tenant: &Name) -> Key<()> {
    Key::new(format!("{}{tenant}", placed_on(node)))
}

/// Written whenever the node is given a tenant, so that it need watch nothing else.
pub(super) fn bell(node: &Name) -> Key<()> {
    Key::new(format!("bells/{node}"))
}

pub(super) fn ids(tenant: &Name) -> Key<IdRanges> {
    Key::new(format!("{IDS}{tenant}"))
}

pub(super) fn address(address: IpAddr) -> Key<Name> {
    Key::new(format!("addresses/{address}"))
}

/// An import or export is under way. It has the lease of the node that copies.
pub(super) fn copying(tenant: &Name) -> Key<u64> {
    Key::new(format!("copying/{tenant}"))
}

pub(super) fn letters_to(node: &Name) -> String {
    format!("letters/{node}/")
}

/// It names its sender, and has its receiver's lease.
pub(super) fn letter(to: &Name, id: u64) -> Key<Name> {
    Key::new(format!("{}{id}", letters_to(to)))
}

#[cfg(test)]
mod tests;
