//! What tenants need a second machine for: the kernel's NFS client, and other kernels to run on.

#![cfg(test)]

mod kernel_client;
mod other_kernels;

const TABARD: &str = env!("CARGO_BIN_EXE_tabard");
