//! The kinds of value that an order holds, each readable from a flag and from JSON.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use base64ct::{Base64, Encoding};
use serde::{Deserialize, Deserializer, Serialize};
use tenants::MAX_CONFIG_BYTES;

/// A number of CPUs. JSON would turn NaN and infinity into `null`, which lifts the limit.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Cpus(pub f64);

impl FromStr for Cpus {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = text.parse().ok().filter(|number: &f64| number.is_finite());
        number.map(Self).ok_or("write a number, as in 0.5 or 2")
    }
}

/// A setting that can be taken away: with `none` in a flag, and `null` in JSON.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct OrNone<T>(pub Option<T>);

impl<T: FromStr> FromStr for OrNone<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        (text != "none").then(|| text.parse()).transpose().map(Self)
    }
}

/// Tells a field that is `null` from one that is absent.
pub(super) fn given<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    field: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(field).map(Some)
}

/// What a file holds. The command reads it, so the node opens no path that it is told.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "WrittenContent", into = "WrittenContent")]
pub(crate) struct Content {
    pub bytes: Vec<u8>,
    /// Known only to the command.
    pub origin: PathBuf,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a file's text, or {\"base64\": \"...\"}")]
enum WrittenContent {
    Text(String),
    Binary { base64: String },
}

impl Content {
    pub(super) fn read(path: impl AsRef<Path>) -> Result<Self, String> {
        let (mut bytes, origin) = (Vec::new(), path.as_ref().to_owned());
        File::open(&origin)
            .and_then(|file| file.take(MAX_CONFIG_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| format!("cannot read {origin:?}: {error}"))?;
        if bytes.len() > MAX_CONFIG_BYTES {
            return Err(format!("{origin:?} is larger than {MAX_CONFIG_BYTES} bytes"));
        }
        Ok(Self { bytes, origin })
    }
}

impl From<Vec<u8>> for Content {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes, origin: PathBuf::new() }
    }
}

impl TryFrom<WrittenContent> for Content {
    type Error = base64ct::Error;

    fn try_from(written: WrittenContent) -> Result<Self, Self::Error> {
        let bytes = match written {
            WrittenContent::Text(text) => text.into_bytes(),
            WrittenContent::Binary { base64 } => Base64::decode_vec(&base64)?,
        };
        Ok(bytes.into())
    }
}

impl From<Content> for WrittenContent {
    fn from(content: Content) -> Self {
        Self::Binary { base64: Base64::encode_string(&content.bytes) }
    }
}
