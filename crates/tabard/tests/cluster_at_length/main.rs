//! Clusters on real CephFS and GlusterFS.

#![cfg(test)]

mod back_ends;
mod client;
mod everyday;
mod machines;
mod nodes;
mod serving;
mod site;
mod takeover;

const TABARD: &str = env!("CARGO_BIN_EXE_tabard");
