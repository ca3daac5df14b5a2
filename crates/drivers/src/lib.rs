//! Where files come from: a local directory, memory, or signed snapshots.

mod automount;
mod local;
mod memory;
mod sealed;
mod snapshot;
mod uncontested;

pub use automount::Automount;
pub use local::{Host, HostSettings, Local, LocalSettings, ask_for_ids, tell_ids};
pub use memory::Memory;

pub use self::snapshot::Snapshot;
