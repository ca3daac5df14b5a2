//! pjdfstest and fsx on mounts by the Linux kernel. See docs/conformance.md.

#![cfg(test)]

mod exceptions;
mod fsx;
mod fuse;
mod pjdfstest;
mod servers;
#[expect(dead_code, reason = "the stock clients' tests use the rest")]
#[path = "../stock_clients/setup.rs"]
mod setup;

use std::env;

/// Where a tool is, on the host and so in the guest. The lists and counts fit one version of it.
fn tool(name: &str, version: &str) -> String {
    let folders = env::var_os("PATH").unwrap();
    let found = env::split_paths(&folders).map(|at| at.join(name)).find(|path| path.is_file());
    let path = found.unwrap_or_else(|| panic!("{name} is missing; use scripts/conformance"));
    let quoted = format!("'{}'", path.canonicalize().unwrap().display());
    assert_eq!(testkit::shell(&format!("{quoted} --version")), format!("{name} {version}"));
    quoted
}
