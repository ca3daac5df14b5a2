//! Exports files, and the live table that admits clients and checks their handles.

mod client;
mod file;
mod layer;
mod live;
mod model;
mod rate;
mod security;
mod size;
mod smb;
mod source;

pub use client::{Client, ClientKind, Matcher, Network, Pattern};
pub use file::{
    Diagnostic, Diagnostics, Loaded, Location, Severity, for_directory, links_followed, load,
    load_for_tenant, real_so_far, spelling,
};
pub use layer::Layer;
pub use live::{
    Admitted, Authorities, Handle, HandleKey, Live, Obstacle, Pass, Place, PseudoDir, Refusal,
    Shared, SmbVisitor, Table, Visitor, Walker,
};
pub use model::{Entry, Export, Flavour, Fsid, Options};
pub use rate::{Rate, Rates};
pub use security::{Security, Transports};
pub use size::Size;
pub use smb::{Method, Smb};
pub use source::{Plugin, Reading, Source, Upstream};
