//! Runs a program in a tenant's confinement. `docs/security.md` says what each layer stops.
//!
//! The node calls [`launch`] or [`run`]. The program starts as root, and calls [`confine`] before it
//! starts a thread or reads anything of the tenant's. It thus makes its namespaces while it is still
//! in the host's user namespace, and has no capability over any of them afterwards. From then on it
//! sees only [`VOLUME`], [`STATE`], [`CONFIG`], and the little of `/etc` and `/proc` that it needs.

mod allowed_calls;
mod confine;
mod file_rules;
pub(crate) mod jail;
mod launch;
mod layer;
mod log;
mod orders;
mod process;
mod root;
mod seccomp;
mod user;

use std::fmt::Display;
use std::io;

pub(crate) use confine::confine_after;
pub use confine::{Confined, Needs, confine, confine_in_guest};
pub(crate) use launch::launch_in_guest;
pub use launch::{Error, Spec, launch, printable, run};
pub use layer::{Layer, Missing, missing_layers};
pub use log::Log;
pub use process::{Exit, Identity, Process};

/// Where a confined program finds its folders.
pub const VOLUME: &str = "/volume";
pub const STATE: &str = "/state";
pub const CONFIG: &str = "/config";

/// In [`CONFIG`]. A program uses DNS only if this is there when it starts.
pub const RESOLVER: &str = "resolv.conf";

/// A program can load code only if a file in [`CONFIG`] has a name that ends so when it starts.
pub const CODE_SUFFIX: &str = ".so";

trait Step<T> {
    /// Puts the step that failed before the cause.
    fn step(self, step: impl Display) -> io::Result<T>;
}

impl<T, E: Display> Step<T> for Result<T, E> {
    fn step(self, step: impl Display) -> io::Result<T> {
        self.map_err(|cause| io::Error::other(format!("cannot {step}: {cause}")))
    }
}
