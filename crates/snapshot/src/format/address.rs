//! `KEY.NAME@URL`: where a repository is, and who must have signed it.

use std::fmt;
use std::str::FromStr;

use super::{KeyId, Malformed, require};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub key: KeyId,
    pub name: RepositoryName,
    /// Starts with `http://`, `https://` or `file://`.
    pub url: String,
}

impl Address {
    /// The most bytes in a URL.
    pub const MAX_URL: usize = 4096;

    /// The spelling without slashes: in the URL, `%` becomes `%25`, `,` becomes `%2C`, and `/`
    /// becomes `,`. `None` if that is too long for a file's name.
    pub fn flat(&self) -> Option<String> {
        let url = self.url.replace('%', "%25").replace(',', "%2C").replace('/', ",");
        let flat = format!("{}.{}@{url}", self.key, self.name);
        (flat.len() <= vfs::Name::MAX_LEN).then_some(flat)
    }

    /// Checks the URL of a mirror, and drops the slashes at its end.
    pub fn parse_url(url: &str) -> Result<String, Malformed> {
        require(url.len() <= Self::MAX_URL, "the URL is longer than 4096 bytes")?;
        require(!url.contains(char::is_control), "the URL has a control character")?;
        let (scheme, place) = url.split_once("://").unwrap_or_default();
        let scheme = scheme.to_ascii_lowercase();
        match scheme.as_str() {
            "http" | "https" => {
                require(!place.is_empty() && !place.starts_with('/'), "the URL names no host")?;
            }
            "file" => require(place.starts_with('/'), "a file URL is file:///absolute/path")?,
            _ => return Err(Malformed::new("a URL starts with http://, https:// or file://")),
        }
        let trimmed = place.trim_end_matches('/');
        Ok(format!("{scheme}://{}", if trimmed.is_empty() { "/" } else { trimmed }))
    }
}

/// Reads either spelling.
impl FromStr for Address {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let parts = text.split_once('@').and_then(|(who, url)| Some((who.split_once('.')?, url)));
        let ((key, name), url) =
            parts.ok_or_else(|| Malformed::new("an address is KEY.NAME@URL"))?;
        let (key, name) = (key.parse()?, name.parse()?);
        let url = if url.contains('/') {
            Self::parse_url(url)?
        } else {
            Self::parse_url(&url.replace(',', "/").replace("%2C", ",").replace("%25", "%"))?
        };
        Ok(Self { key, name, url })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}@{}", self.key, self.name, self.url)
    }
}

/// Tells apart the repositories that one key signs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RepositoryName(String);

impl RepositoryName {
    /// Leaves room for a URL of 100 bytes in the spelling without slashes.
    pub const MAX_LEN: usize = 100;

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for RepositoryName {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._+-".contains(&byte);
        require(
            (1..=Self::MAX_LEN).contains(&text.len()) && text.bytes().all(allowed),
            "a NAME is 1 to 100 of A-Z a-z 0-9 . _ + -",
        )?;
        Ok(Self(text.to_owned()))
    }
}

impl fmt::Display for RepositoryName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
