//! What the node and a starting program say to each other, on a socket that is the program's stdin,
//! stdout and stderr.
//!
//! The node sends [`Orders`] as a line of JSON. The program sends [`MAP_MY_IDS`], and is answered
//! with [`MAPPED`]. It ends by sending [`READY`], or by exiting. All else that it sends is text for
//! the administrator.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{CODE_SUFFIX, Layer};

pub(super) const READY: u8 = 0;
pub(super) const MAP_MY_IDS: u8 = 1;
pub(super) const MAPPED: u8 = 2;

/// After an upgrade, a running node can start a program that is newer than itself.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Orders {
    pub volume: PathBuf,
    /// Without one, the volume is read-only.
    pub state: Option<PathBuf>,
    pub config: PathBuf,
    /// The host's id for the tenant's root.
    pub root: u32,
    /// The names of the layers to go without.
    pub without: Vec<String>,
}

impl Orders {
    /// Whether the tenant has been given a plug-in. This reads only the names of its files.
    pub(super) fn bring_code(&self) -> bool {
        let mut files = std::fs::read_dir(&self.config).into_iter().flatten().flatten();
        files.any(|file| file.file_name().as_encoded_bytes().ends_with(CODE_SUFFIX.as_bytes()))
    }

    pub(super) fn has(&self, layer: Layer) -> bool {
        !self.without.iter().any(|name| name == layer.name())
    }
}
