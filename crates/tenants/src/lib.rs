//! Many tenants on one machine, each a confined process with its own volume, ids and address.
//!
//! This crate knows no protocol: what a tenant runs is its caller's business.

pub mod backend;
pub mod cgroup;
pub mod cluster;
mod contact;
mod disk;
mod errors;
mod folder;
pub mod ids;
mod name;
mod netlink;
pub mod network;
mod node;
mod record;
pub mod sandbox;
mod threads;
mod tool;
pub mod transfer;
pub mod vm;
pub mod volume;

pub use contact::Contact;
pub use folder::Files;
pub use name::{FileName, Name};
pub use node::{
    Direction, Health, MAX_CONFIG_BYTES, Node, Plan, Program, Refusal, View, real_path,
};
pub use record::{Isolation, Phase, Record, Safeguard, Terms};
