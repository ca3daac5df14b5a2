//! The package under systemd, the container, and the guides. See docs/installing.md.

#![cfg(test)]

mod acceptance;
mod container;
mod guides;
mod machine;
mod node;
mod page;
mod powershell;
mod service;

#[expect(dead_code, reason = "the stock clients' tests use the rest")]
#[path = "../stock_clients/setup.rs"]
mod setup;

const TOP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
