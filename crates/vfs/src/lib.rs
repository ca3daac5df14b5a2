//! The file-system trait that joins front ends, layers and drivers.
//!
//! A front end turns its protocol into calls on [`Fs`]. A layer is an `Fs` that wraps another. A
//! driver is an `Fs` that keeps files. Nothing in this crate does I/O.

mod acl;
pub mod acl_tag;
mod acl_xattr;
mod attrs;
pub mod by_name;
mod caller;
#[cfg(feature = "conformance")]
pub mod conformance;
mod error;
pub mod extent;
mod fs;
mod name;
mod node;
mod opened;
pub mod permission;
mod read_sink;
mod recent;
pub mod watch;
pub mod xattr;

pub use acl::{Acl, AclKind};
pub use attrs::{Attrs, Before, Delta, Device, Kind, Ownership, SetAttrs, SetTime, Time, mode};
pub use caller::{Caller, Cx, Origin, Pausable};
pub use error::{Error, Result};
pub use extent::{Content, Copying, Space, Spot};
pub use fs::{At, Cookie, Detail, Fs, ListSink, Listed, New, Stability, Verifier, Volume, Written};
pub use name::{Name, NameSlot};
pub use node::{Node, NodeId, Position};
pub use opened::{ByteRange, FileKey, Lease, LockMirror, LockMode, Opened, Uncontested};
pub use permission::Rights;
pub use read_sink::ReadSink;
pub use recent::Recent;
pub use watch::{Heard, Watch};
pub use xattr::XattrEdit;
