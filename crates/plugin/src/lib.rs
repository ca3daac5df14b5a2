//! Write a driver or a layer for the Tabard file server.
//!
//! Implement [`Plugin`], name its constructor in [`driver!`] or [`layer!`], and build a `cdylib`.
//! This layer refuses to remove anything:
//!
//! ```
//! use plugin::{Call, Error, Node, Plugin, Result};
//!
//! struct Keep;
//!
//! impl Plugin for Keep {
//!     fn remove(&self, _: &Call, _node: &Node, _dir: &Node, _name: &[u8]) -> Result<()> {
//!         Err(Error::NOT_PERMITTED)
//!     }
//! }
//!
//! plugin::layer!(|_config, _host| Ok(Keep));
//! # fn main() {}
//! ```
//!
//! The types here are those of `include/tabard_plugin.h`, byte for byte.

#![allow(unsafe_code, reason = "this crate is the boundary with C")]

#[doc(hidden)]
pub mod abi;
mod call;
mod error;
#[cfg(test)]
mod header;
mod host;
mod sink;
mod types;

pub use call::{Call, Caller, Plugin};
pub use error::{Error, Result};
pub use host::Host;
pub use sink::{Changes, Data, Entries};
pub use types::{
    Attrs, Bytes, Change, Edit, Entry, Event, Id, Kind, Lock, LockMode, New, Node, Set, Time, Usage,
};

/// The version of the interface. It changes only if plug-ins must be rebuilt.
pub const VERSION: u32 = 1;

/// For [`Plugin::FLAGS`]. The first three are a driver's, and the others a layer's.
pub mod flags {
    /// Without it, every change is refused as on a read-only file system.
    pub const WRITABLE: u32 = 1;
    /// It stores extended attributes, and so gets ACLs too.
    pub const XATTRS: u32 = 2;
    /// It tells [`crate::Host::changed`] of every change that it was not asked to make, or there
    /// are none. Clients may then be given delegations and leases.
    pub const TELLS_ALL: u32 = 4;
    /// It leaves files' contents as they are, so `seek`, `allocate` and `copy` may pass it by.
    pub const KEEPS_DATA: u32 = 8;
    /// It hides and changes no name, so `watch` may pass it by.
    pub const KEEPS_NAMES: u32 = 16;
}

/// For [`Plugin::access`] and [`Plugin::open`]: the bits of one digit of a mode.
pub mod rights {
    pub const READ: u32 = 4;
    pub const WRITE: u32 = 2;
    pub const EXECUTE: u32 = 1;
}

/// Makes this library a driver. The argument is a `fn(&str, &'static Host)` that is given the
/// configuration, and returns `Result<impl Plugin + Send + Sync, Box<dyn Error>>`.
#[macro_export]
macro_rules! driver {
    ($open:expr) => {
        $crate::export!($crate::abi::DRIVER, $open);
    };
}

/// Makes this library a layer. The argument is as for [`driver!`].
#[macro_export]
macro_rules! layer {
    ($open:expr) => {
        $crate::export!($crate::abi::LAYER, $open);
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! export {
    ($role:expr, $open:expr) => {
        #[cfg(panic = "abort")]
        compile_error!("a plug-in must unwind, or its panics would end the server");

        #[unsafe(no_mangle)]
        extern "C" fn tabard_plugin_open(
            config: $crate::Bytes,
            version: u32,
            host: &'static $crate::Host,
        ) -> *const $crate::abi::Table {
            $crate::abi::open($role, config, version, host, $open)
        }
    };
}
