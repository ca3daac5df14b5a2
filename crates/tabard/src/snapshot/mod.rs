//! The commands that make, copy and serve snapshots.

mod fetch;
pub(crate) mod http;
mod key;
mod progress;
mod publish;
mod reading;
mod sources;

pub(crate) use fetch::{Get, MirrorPull, get, pull, verify};
pub(crate) use http::{Gateway, MirrorServe, gateway, serve_mirror};
pub(crate) use key::{KeyCommand, key};
pub(crate) use publish::{PublishArgs, publish};
pub(crate) use reading::{OriginArgs, SnapshotSettings, flush_cache, library};
pub(crate) use sources::{SnapshotStatus, Sources};
