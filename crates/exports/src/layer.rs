//! The layers that belong to a volume, and so are shared by the entries that serve it.

use std::fmt;
use std::path::PathBuf;

use crate::{Plugin, spelling};

/// Displays as the option that asks for it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Layer {
    OwnersInXattr,
    Plugin(Plugin),
    /// With the path of the file that holds the passphrase.
    Encrypt(PathBuf),
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OwnersInXattr => f.write_str("owners=xattr"),
            Self::Plugin(plugin) => write!(f, "layer={plugin}"),
            Self::Encrypt(passfile) => write!(f, "encrypt={}", spelling(passfile)),
        }
    }
}
