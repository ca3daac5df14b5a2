//! Where files come from: a local directory, memory, an NFS server, or signed snapshots.

mod automount;
mod local;
mod memory;
mod proxy;
mod sealed;
mod snapshot;

pub use automount::Automount;
pub use local::{Host, HostSettings, Local, LocalSettings, ask_for_ids, tell_ids};
pub use memory::Memory;
pub use proxy::{Handles, Proxy, ProxySettings};

pub use self::snapshot::Snapshot;
