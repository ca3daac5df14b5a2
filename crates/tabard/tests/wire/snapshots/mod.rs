//! Signed snapshots: publishing, mirrors and reading.

mod automount;
mod compiling;
mod gateway;
mod getting;
mod hostile_mirror;
mod hostile_publisher;
mod interruptions;
mod keys;
mod mirror_serve;
mod mounted;
mod publishing;
mod pulling;
mod reader;
mod reexport;
mod trust;

mod journey;
mod mirrored;
mod workshop;
