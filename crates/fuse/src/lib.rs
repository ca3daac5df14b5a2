//! The FUSE front end: mounts any [`vfs::Fs`] on this machine.
//!
//! The kernel is not asked to check permissions, since it knows nothing of mapping or cloaking.
//! Its caches serve every user alike, so it may keep only what is the same for all of them.
//! `docs/mounting.md` has the rules.

mod attributes;
mod counting;
mod credentials;
mod crew;
mod data;
mod handles;
mod inodes;
mod listing;
mod locking;
mod mount;
mod names;
mod opening;
mod refusal;
mod replies;
mod requests;
mod tree;
mod xattrs;

pub use mount::{Mount, Mountable, Settings, Views};
