//! What all of a node's tenants share: its folder, their program, and what the kernel offers.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Refusal, Sharing};
use crate::backend::Backend;
use crate::cgroup::Cgroups;
use crate::cluster::Registry;
use crate::contact::Contact;
use crate::folder::Folder;
use crate::name::{FileName, Name};
use crate::network::Network;
use crate::record::{Safeguard, Terms};
use crate::sandbox::{self, Layer, Missing};
use crate::vm::{self, Outfitter};

/// What tenants run.
pub trait Program: Send + Sync {
    fn path(&self) -> &Path;

    /// The arguments that start a tenant's server.
    fn to_serve(&self, terms: &Terms) -> Vec<OsString>;

    /// The arguments with which it prints warnings about a tenant's files, or prints their mistakes
    /// and exits with 2.
    fn to_check(&self) -> Vec<OsString>;

    /// For tenants that run it in a virtual machine, of which it must then play every
    /// [part](vm::Part).
    fn machines(&self) -> vm::Options {
        vm::Options::default()
    }

    /// Whether a reload takes up a change to this file. Other changes restart the server.
    fn rereads(&self, file: &FileName) -> bool;

    /// An error means that the server gave no answer, and `Some` is why it refused.
    fn reload(&self, contact: &Contact) -> io::Result<Option<String>>;
}

pub(super) struct Machine {
    pub state: PathBuf,
    pub program: Box<dyn Program>,
    pub cgroups: Option<Cgroups>,
    pub outfitter: Outfitter,
    /// Where volumes are, if not in images.
    pub backend: Option<Arc<Backend>>,
    /// Of the cluster, if this is a node of one.
    pub registry: Option<Arc<Registry>>,
    lacks: Vec<(Safeguard, String)>,
}

impl Machine {
    pub(super) fn survey(
        state: PathBuf,
        program: Box<dyn Program>,
        sharing: Option<Sharing>,
    ) -> Self {
        let (backend, registry) = sharing.map(|it| (it.backend, it.registry)).unzip();
        let cgroups = Cgroups::open(&state);
        let of_sandbox = |Missing { layer, why }| (Safeguard::Sandbox(layer), why);
        let mut lacks: Vec<_> = sandbox::missing_layers().into_iter().map(of_sandbox).collect();
        lacks.extend(Network::check_filter().err().map(|why| (Safeguard::Filter, why.to_string())));
        lacks.extend(cgroups.as_ref().err().map(|why| (Safeguard::Cgroups, why.to_string())));
        for (safeguard, why) in &lacks {
            tracing::warn!("this machine lacks the layer {safeguard}: {why}");
        }
        let outfitter = Outfitter::new(&state);
        Self { outfitter, state, program, cgroups: cgroups.ok(), backend, registry, lacks }
    }

    pub(super) fn folder(&self, name: &Name) -> Folder {
        let folder = Folder::of(&self.state, name);
        match &self.backend {
            Some(backend) => folder.kept_in(backend.folder(name)),
            None => folder,
        }
    }

    /// No tenant goes without a layer unless its terms say so.
    pub(super) fn check_safeguards(&self, terms: &Terms) -> Result<(), Refusal> {
        let needed = self.lacks.iter().filter(|(safeguard, _)| terms.has(*safeguard));
        let complaints = needed.map(|(safeguard, why)| {
            let mend = match safeguard {
                Safeguard::Sandbox(layer) if !Layer::OPTIONAL.contains(layer) => {
                    "no tenant can do without it".into()
                }
                _ => format!("pass --without {safeguard} to accept that"),
            };
            format!("this machine lacks the layer {safeguard} ({why}); {mend}")
        });
        match complaints.collect::<Vec<_>>().join(". Also, ") {
            none if none.is_empty() => Ok(()),
            complaint => Err(Refusal::Conflict(complaint)),
        }
    }
}
