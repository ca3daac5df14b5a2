//! What tenants need a second machine for: the kernel's NFS client, and other kernels to run on.

#![cfg(test)]

mod kernel_client;
mod other_kernels;

use testkit::Guest;

const TABARD: &str = env!("CARGO_BIN_EXE_tabard");

/// What a script prints as it fails.
#[track_caller]
fn failure(guest: &mut Guest, script: &str) -> String {
    guest.run(&format!("if ({script}) 2>&1; then exit 1; fi"))
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in\n{text}");
}
