//! The `[identity]` table of the configuration file.

use std::path::Path;
use std::time::Duration;

use serde::Deserialize;

use super::ldap::LdapSettings;
use super::principals::Rule;

const DAY: u64 = 24 * 60 * 60;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DirectorySettings {
    /// Whose principals are the users of the same name. `None` leaves the choice to the caller,
    /// and counts as no realm.
    pub realms: Option<Vec<String>>,
    pub(super) rules: Vec<Rule>,
    pub(super) min_uid: u32,
    pub(super) name_service: bool,
    pub(super) ldap: Option<LdapSettings>,
    pub(super) cache_seconds: Seconds<1, DAY>,
    pub(super) outage_seconds: Seconds<0, { 7 * DAY }>,
}

impl Default for DirectorySettings {
    fn default() -> Self {
        Self {
            realms: None,
            rules: Vec::new(),
            min_uid: 1,
            name_service: true,
            ldap: None,
            cache_seconds: Seconds(60),
            outage_seconds: Seconds(3600),
        }
    }
}

impl DirectorySettings {
    /// Makes relative paths start from `folder`.
    pub fn resolve_from(&mut self, folder: &Path) {
        for path in self.ldap.iter_mut().flat_map(LdapSettings::paths) {
            *path = folder.join(&path);
        }
    }
}

/// A mistake that the types of the settings do not catch, or a file that they name and that is no
/// good.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidSettings(pub(super) String);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "u64")]
pub(super) struct Seconds<const LEAST: u64, const MOST: u64>(pub u64);

impl<const LEAST: u64, const MOST: u64> TryFrom<u64> for Seconds<LEAST, MOST> {
    type Error = String;

    fn try_from(seconds: u64) -> Result<Self, String> {
        let fits = (LEAST..=MOST).contains(&seconds);
        fits.then_some(Self(seconds)).ok_or(format!("this must be from {LEAST} to {MOST} seconds"))
    }
}

impl<const LEAST: u64, const MOST: u64> From<Seconds<LEAST, MOST>> for Duration {
    fn from(seconds: Seconds<LEAST, MOST>) -> Self {
        Self::from_secs(seconds.0)
    }
}
