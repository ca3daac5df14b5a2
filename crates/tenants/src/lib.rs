//! Many tenants on one machine, each a confined process with its own volume, ids and address.
//!
//! This crate knows no protocol: what a tenant runs is its caller's business.

pub mod sandbox;
