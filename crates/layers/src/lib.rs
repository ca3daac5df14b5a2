//! Policy stacked on a file system: who callers become, what they see, and how it is stored.
//!
//! Each layer spells out every method of [`vfs::Fs`], so that nothing passes one by default.

mod arbitrated;
mod audit;
mod casefold;
mod cloaked;
mod dircache;
pub mod encrypted;
mod follow_symlinks;
mod meter;
mod owners;
mod paced;
mod range_map;
mod read_only;

pub use arbitrated::Arbitrated;
pub use audit::{AuditLog, Audited};
pub use casefold::{CaseFolded, Spellings};
pub use cloaked::Cloaked;
pub use dircache::{Answers, DirCache};
pub use follow_symlinks::{Bounds, FollowSymlinks};
pub use meter::Meter;
pub use owners::Owners;
pub use paced::{Meters, Paced};
pub use range_map::RangeMap;
pub use read_only::ReadOnly;
