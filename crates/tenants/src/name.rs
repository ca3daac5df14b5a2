//! Names that are safe in a path, a URL and a log.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// That of a label in the DNS (RFC 1035, section 2.3.4), so that a tenant's name can be its host's.
const MAX_NAME_BYTES: usize = 63;
const MAX_FILE_NAME_BYTES: usize = 255;

/// What a tenant is called.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Name(String);

impl Name {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        if text.len() > MAX_NAME_BYTES
            || !text.starts_with(is_plain)
            || !text.chars().all(|c| is_plain(c) || c == '-' || c == '_')
        {
            return Err(format!(
                "a tenant's name has 1 to {MAX_NAME_BYTES} of a-z, 0-9, `-` and `_`, and starts \
                 with a letter or digit"
            ));
        }
        Ok(Self(text.into()))
    }
}

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Name> for String {
    fn from(name: Name) -> Self {
        name.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// What one of a tenant's configuration files is called.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct FileName(String);

impl FileName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for FileName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > MAX_FILE_NAME_BYTES
            || !text.starts_with(|c: char| c.is_ascii_alphanumeric())
            || !text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        {
            return Err(format!(
                "a file's name has 1 to {MAX_FILE_NAME_BYTES} of A-Z, a-z, 0-9, `.`, `-` and `_`, \
                 and starts with a letter or digit"
            ));
        }
        Ok(Self(text.into()))
    }
}

impl TryFrom<String> for FileName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<FileName> for String {
    fn from(name: FileName) -> Self {
        name.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_one_plain_word() {
        for good in ["a", "7", "acme-2_b", &"x".repeat(63)] {
            assert_eq!(good.parse::<Name>().unwrap().as_str(), good);
        }
        for bad in
            ["", ".", "..", "../x", "a/b", "a.b", "-a", "A", "a b", "a\n", "é", &"x".repeat(64)]
        {
            assert!(bad.parse::<Name>().is_err(), "{bad:?}");
        }
    }

    #[test]
    fn a_file_stays_in_its_folder() {
        assert!("Server_1.pem".parse::<FileName>().is_ok());
        assert!("x".repeat(255).parse::<FileName>().is_ok());
        for bad in ["", ".", "..", "../x", "a/b", "/a", "a\0", &"x".repeat(256)] {
            assert!(bad.parse::<FileName>().is_err(), "{bad:?}");
        }
    }
}
