//! Safe wrappers for the system calls and C functions that rustix lacks.

#![allow(unsafe_code, reason = "this crate is the boundary with the system")]

pub mod cipher;
pub mod credentials;
mod errno;
pub mod file;
pub mod frame;
pub mod gss;
pub mod heap;
pub mod isolation;
pub mod kernel_handle;
pub mod lease;
pub mod loop_device;
pub mod machine;
pub mod names;
pub mod range_lock;
