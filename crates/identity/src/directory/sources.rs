//! Finding an account: the system's name service first, then LDAP. Nothing here is cached.
//!
//! The first source that knows a name or a uid decides alone, so a directory can neither replace a
//! local account nor add to its groups.

use std::io;

use super::ldap::Ldap;
use super::principals::{self, Meaning};
use super::{DirectorySettings, InvalidSettings, User};
use crate::accounts;

#[derive(Default)]
pub(super) struct Sources {
    pub settings: DirectorySettings,
    ldap: Option<Ldap>,
}

impl Sources {
    pub(super) fn new(settings: &DirectorySettings) -> Result<Self, InvalidSettings> {
        let is_wrong = |realm: &&String| realm.is_empty() || realm.contains(['@', '*', '\\']);
        if let Some(realm) = settings.realms.iter().flatten().find(is_wrong) {
            return Err(InvalidSettings(format!("identity.realms: {realm:?} is no realm's name")));
        }
        let ldap = settings.ldap.as_ref().map(Ldap::new).transpose();
        let ldap = ldap.map_err(|mistake| InvalidSettings(format!("identity.ldap: {mistake}")))?;
        Ok(Self { settings: settings.clone(), ldap })
    }

    pub(super) fn user_of(&self, principal: &str) -> io::Result<Option<User>> {
        let (name, min_uid) = match principals::meaning(&self.settings, principal) {
            Meaning::Settled(user) => return Ok(user),
            Meaning::Account { name, min_uid } => (name, min_uid),
        };
        let found = self.find(|| accounts::named(&name), |ldap| ldap.user_named(&name))?;
        match &found {
            Some(User { uid, .. }) if (min_uid..u32::MAX).contains(uid) => return Ok(found),
            Some(User { uid, .. }) => {
                tracing::warn!("{principal:?} is anonymous: it takes a rule to become uid {uid}");
            }
            None => tracing::info!("{principal:?} is anonymous: there is no user {name:?}"),
        }
        Ok(None)
    }

    pub(super) fn user_by_uid(&self, uid: u32) -> io::Result<Option<User>> {
        self.find(|| accounts::numbered(uid), |ldap| ldap.user_numbered(uid))
    }

    pub(super) fn uid_of(&self, name: &str) -> io::Result<Option<u32>> {
        let local = || Ok(accounts::user_by_name(name)?.map(|user| user.uid));
        self.find(local, |ldap| ldap.uid_of(name))
    }

    pub(super) fn gid_of(&self, name: &str) -> io::Result<Option<u32>> {
        self.find(|| accounts::group_by_name(name), |ldap| ldap.gid_of(name))
    }

    pub(super) fn faults(&self) -> Vec<String> {
        self.ldap.iter().flat_map(|ldap| ldap.faults()).collect()
    }

    fn find<T>(
        &self,
        in_system: impl FnOnce() -> io::Result<Option<T>>,
        in_ldap: impl FnOnce(&Ldap) -> io::Result<Option<T>>,
    ) -> io::Result<Option<T>> {
        let found = if self.settings.name_service { in_system()? } else { None };
        match (found, &self.ldap) {
            (None, Some(ldap)) => in_ldap(ldap),
            (found, _) => Ok(found),
        }
    }
}
