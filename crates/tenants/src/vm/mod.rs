//! Runs a tenant's server in a virtual machine. `docs/virtual-machines.md` says what that stops.
//!
//! ```text
//! node ── warden ─┬─ virtiofsd ── the volume
//!                 ├─ virtiofsd ── the state and the configuration
//!                 └─ qemu ── tap ── the tenant's link
//!                     └─ the guest: init ── the server, in its usual sandbox
//! ```
//!
//! The warden, the jailers and init are all the tenants' [program](crate::Program), as a
//! [`Part`]. To the node the warden is the tenant's server: it is started, adopted, asked and killed
//! like one, and the rest ends with it, since it is the first process of their process table.

mod console;
mod guest;
mod helpers;
mod initramfs;
mod kernel;
mod messages;
mod outfitter;
mod relay;
mod shape;
mod warden;

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

use serde::{Deserialize, Serialize};

use crate::sandbox::jail::Jail;
pub use outfitter::Options;
pub(crate) use outfitter::Outfitter;
pub(crate) use relay::SOCKET as RELAY;
pub(crate) use shape::Shape;
pub(crate) use warden::TIME_TO_BOOT;

/// The first argument of every [`Part`]. The second says which, in JSON, but for init.
const WORD: &str = "--part-of-a-machine";

/// What the program is to be, if it was not started as itself.
#[derive(Serialize, Deserialize)]
pub struct Part(Role);

#[derive(Serialize, Deserialize)]
enum Role {
    Warden(Box<warden::Charter>),
    Jailer(Jail),
    Init,
}

impl Part {
    /// `arguments` leave out the program's name.
    pub fn named_by(mut arguments: impl Iterator<Item = OsString>) -> Option<io::Result<Self>> {
        arguments.next().filter(|first| first == WORD)?;
        Some(match arguments.next() {
            Some(json) => serde_json::from_slice(json.as_encoded_bytes()).map_err(Into::into),
            None => Ok(Self(Role::Init)),
        })
    }

    /// The process must have one thread. `assist` runs on the host, in the tenant's sandbox, with the
    /// other end of the line that the guest's server
    /// [gets](crate::sandbox::confine_in_guest).
    pub fn play(self, assist: fn(UnixStream) -> io::Result<()>) -> io::Result<ExitCode> {
        match self.0 {
            Role::Warden(charter) => warden::run(&charter, assist),
            Role::Jailer(jail) => match jail.enter()? {},
            Role::Init => match guest::run()? {},
        }
    }
}

impl Role {
    fn arguments(self) -> io::Result<Vec<OsString>> {
        Ok(vec![WORD.into(), serde_json::to_string(&Part(self))?.into()])
    }
}

/// For the server in a guest, before it is confined. Its first use must be a write.
pub(crate) fn line_to_host() -> io::Result<File> {
    guest::open_port(messages::ASSISTING_PORT)
}
