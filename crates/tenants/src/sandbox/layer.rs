//! The layers of the confinement, and which of them this kernel lacks.

use std::path::Path;
use std::str::FromStr;
use std::{fmt, fs};

use serde::{Deserialize, Serialize};

use super::{file_rules, seccomp};

/// Only the [optional](Self::OPTIONAL) ones can be parsed or deserialised, so no input can switch
/// off another. Tests do that, to see what each layer stops alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Layer {
    UserNamespace,
    MountNamespace,
    NetworkNamespace,
    PidNamespace,
    /// With a host name of its own.
    IpcNamespace,
    Landlock,
    Seccomp,
}

/// A layer that cannot be had here.
#[derive(Clone, Debug)]
pub struct Missing {
    pub layer: Layer,
    pub why: String,
}

impl Layer {
    pub const ALL: [Self; 7] = [
        Self::UserNamespace,
        Self::MountNamespace,
        Self::NetworkNamespace,
        Self::PidNamespace,
        Self::IpcNamespace,
        Self::Landlock,
        Self::Seccomp,
    ];

    /// Without one of the others, a tenant would have no ids, files or address of its own.
    pub const OPTIONAL: [Self; 4] =
        [Self::PidNamespace, Self::IpcNamespace, Self::Landlock, Self::Seccomp];

    pub fn name(self) -> &'static str {
        match self {
            Self::UserNamespace => "user-namespace",
            Self::MountNamespace => "mount-namespace",
            Self::NetworkNamespace => "network-namespace",
            Self::PidNamespace => "pid-namespace",
            Self::IpcNamespace => "ipc-namespace",
            Self::Landlock => "landlock",
            Self::Seccomp => "seccomp",
        }
    }

    fn check(self) -> Result<(), String> {
        match self {
            Self::UserNamespace => check_namespace("user"),
            Self::MountNamespace => check_namespace("mnt"),
            Self::NetworkNamespace => check_namespace("net"),
            Self::PidNamespace => check_namespace("pid"),
            Self::IpcNamespace => check_namespace("ipc").and(check_namespace("uts")),
            Self::Landlock => file_rules::check_kernel(),
            Self::Seccomp => seccomp::check_kernel(),
        }
    }
}

pub fn missing_layers() -> Vec<Missing> {
    let missing = |layer: Layer| Some(Missing { layer, why: layer.check().err()? });
    Layer::ALL.into_iter().filter_map(missing).collect()
}

fn check_namespace(kind: &str) -> Result<(), String> {
    if !Path::new("/proc/self/ns").join(kind).exists() {
        return Err(format!("the kernel was built without {kind} namespaces"));
    }
    match fs::read_to_string(format!("/proc/sys/user/max_{kind}_namespaces")) {
        Ok(most) if most.trim() == "0" => Err(format!("user.max_{kind}_namespaces is 0")),
        _ => Ok(()),
    }
}

impl FromStr for Layer {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::OPTIONAL.into_iter().find(|layer| layer.name() == name).ok_or_else(|| {
            let names = Self::OPTIONAL.map(Self::name).join(", ");
            format!("{name:?} is not a layer that a tenant can do without; those are {names}")
        })
    }
}

impl TryFrom<String> for Layer {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

impl From<Layer> for String {
    fn from(layer: Layer) -> Self {
        layer.name().into()
    }
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.layer, self.why)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_input_names_an_essential_layer() {
        for layer in Layer::ALL {
            let expected = Layer::OPTIONAL.contains(&layer).then_some(layer);
            assert_eq!(layer.name().parse().ok(), expected);
            assert_eq!(serde_json::from_value(layer.name().into()).ok(), expected);
        }
    }
}
