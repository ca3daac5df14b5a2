//! Many tenants on one machine, each a confined process with its own volume, ids and address.
//!
//! This crate knows no protocol: what a tenant runs is its caller's business.

pub mod cgroup;
pub mod ids;
pub mod network;
pub mod sandbox;
mod tool;
pub mod transfer;
pub mod volume;
