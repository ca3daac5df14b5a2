//! What to search for in each schema, and which answers to believe.
//!
//! Groups are found by asking who lists a member, never by reading a list of members. So a group
//! of any size costs the same, and no attribute has to be read in ranges.

use std::collections::HashSet;
use std::fmt::Write;

use ldap3::ldap_escape;

use super::connection::{Connection, Entry, Fault};
use super::settings::{LdapSettings, Schema};
use crate::User;

/// Groups of one user, with or without a gid. Active Directory allows a login about 1,000.
const MAX_GROUPS: usize = 16_384;
/// Groups within groups.
const MAX_DEPTH: usize = 32;
/// Members asked about in one search.
const BATCH: usize = 50;
const MAX_NAME_BYTES: usize = 256;

/// In `userAccountControl` and `groupType` (MS-ADTS, 2.2.16 and 2.2.12).
const ACCOUNT_DISABLED: i64 = 0x2;
const SECURITY_ENABLED: i64 = 0x8000_0000;

struct Vocabulary {
    is_user: &'static str,
    user_name: &'static str,
    /// Among those that have a gid.
    is_group: &'static str,
    group_name: &'static str,
    /// With or without a gid.
    is_any_group: &'static str,
    /// The attributes that list members by DN.
    members: &'static [&'static str],
}

const RFC_2307: Vocabulary = Vocabulary {
    is_user: "(objectClass=posixAccount)",
    user_name: "uid",
    is_group: "(objectClass=posixGroup)",
    group_name: "cn",
    is_any_group: "(objectClass=posixGroup)",
    members: &[],
};

const RFC_2307_BIS: Vocabulary = Vocabulary {
    is_any_group: "(|(objectClass=posixGroup)(objectClass=groupOfNames)\
                   (objectClass=groupOfUniqueNames)(objectClass=groupOfMembers))",
    members: &["member", "uniqueMember"],
    ..RFC_2307
};

const ACTIVE_DIRECTORY: Vocabulary = Vocabulary {
    is_user: "(objectClass=user)",
    user_name: "sAMAccountName",
    is_group: "(objectClass=group)",
    group_name: "sAMAccountName",
    is_any_group: "(objectClass=group)",
    members: &["member"],
};

pub(super) struct Queries<'a> {
    connection: &'a mut Connection,
    settings: &'a LdapSettings,
    words: &'static Vocabulary,
}

impl<'a> Queries<'a> {
    pub(super) fn new(connection: &'a mut Connection, settings: &'a LdapSettings) -> Self {
        let words = match settings.schema {
            Schema::Rfc2307 => &RFC_2307,
            Schema::Rfc2307bis => &RFC_2307_BIS,
            Schema::Ad => &ACTIVE_DIRECTORY,
        };
        Self { connection, settings, words }
    }

    pub(super) fn user_named(&mut self, name: &str) -> Result<Option<User>, Fault> {
        let Some(entry) = self.account_named(name)? else { return Ok(None) };
        if entry.number("userAccountControl").is_some_and(|flags| flags & ACCOUNT_DISABLED != 0) {
            return Ok(refuse(&entry, "it is disabled"));
        }
        self.user(&entry)
    }

    pub(super) fn user_numbered(&mut self, uid: u32) -> Result<Option<User>, Fault> {
        match only(self.accounts(&format!("(uidNumber={uid})"))?) {
            Some(entry) => self.user(&entry),
            None => Ok(None),
        }
    }

    pub(super) fn uid_of(&mut self, name: &str) -> Result<Option<u32>, Fault> {
        Ok(self.account_named(name)?.and_then(|entry| id(&entry, "uidNumber")))
    }

    pub(super) fn gid_of(&mut self, name: &str) -> Result<Option<u32>, Fault> {
        if !is_name(name) {
            return Ok(None);
        }
        let Vocabulary { is_group, group_name, .. } = self.words;
        let found = self.groups(is_group, &equals(group_name, name))?;
        Ok(self.only_named(found, group_name, name).and_then(|entry| id(&entry, "gidNumber")))
    }

    fn account_named(&mut self, name: &str) -> Result<Option<Entry>, Fault> {
        if !is_name(name) {
            return Ok(None);
        }
        let found = self.accounts(&equals(self.words.user_name, name))?;
        Ok(self.only_named(found, self.words.user_name, name))
    }

    /// A server matches names whatever their case, spacing and Unicode form (RFC 4518), while to
    /// Kerberos each spelling is another person.
    fn only_named(&self, mut found: Vec<Entry>, attribute: &str, name: &str) -> Option<Entry> {
        let is_same = |its: &str| {
            its == name || (self.settings.ignore_case && its.eq_ignore_ascii_case(name))
        };
        found.retain(|entry| entry.texts(attribute).any(is_same));
        only(found)
    }

    fn user(&mut self, account: &Entry) -> Result<Option<User>, Fault> {
        let Some(uid) = id(account, "uidNumber") else {
            return Ok(refuse(account, "its uidNumber is missing, 0 or out of range"));
        };
        let primary = self.primary_group(account)?;
        let has_own = account.has("gidNumber");
        let holder = if has_own { Some(account) } else { primary.as_ref() };
        let Some(gid) = holder.and_then(|entry| id(entry, "gidNumber")) else {
            return Ok(refuse(account, "its gidNumber is missing, 0 or out of range"));
        };
        Ok(self.gids(account, primary)?.map(|gids| User::new(uid, gid, gids)))
    }

    /// Active Directory leaves a user out of the members of one group, usually Domain Users. Its
    /// SID is the user's own with another last number (MS-ADA3, 2.120).
    fn primary_group(&mut self, account: &Entry) -> Result<Option<Entry>, Fault> {
        let number = account.number("primaryGroupID").and_then(|id| u32::try_from(id).ok());
        let (Some(number), [sid]) = (number, account.values("objectSid")) else { return Ok(None) };
        let Some((domain, _)) = sid.split_last_chunk::<4>() else { return Ok(None) };
        let mut filter = String::from("(objectSid=");
        for byte in domain.iter().chain(&number.to_le_bytes()) {
            write!(filter, "\\{byte:02x}").ok();
        }
        Ok(only(self.groups(self.words.is_group, &(filter + ")"))?))
    }

    /// All or none, since the lack of a group can also grant access.
    fn gids(
        &mut self,
        account: &Entry,
        mut primary: Option<Entry>,
    ) -> Result<Option<Vec<u32>>, Fault> {
        let Vocabulary { is_any_group, user_name, members, .. } = self.words;
        let listing =
            |dn: &str| members.iter().map(|member| equals(member, dn)).collect::<String>();
        let mut direct = listing(&account.dn);
        if self.settings.schema != Schema::Ad {
            let names = account.texts(user_name).filter(|name| is_name(name));
            direct.extend(names.map(|name| equals("memberUid", name)));
        }
        let (mut seen, mut gids) = (HashSet::new(), Vec::new());
        let mut questions = vec![direct];
        for _ in 0..=MAX_DEPTH {
            let mut level = Vec::new();
            for batch in questions.chunks(BATCH).map(<[_]>::concat).filter(|any| !any.is_empty()) {
                let found = self.groups(is_any_group, &format!("(|{batch})"))?;
                let is_new = |group: &Entry| grants_rights(group) && seen.insert(group.dn.clone());
                level.extend(found.into_iter().chain(primary.take()).filter(is_new));
                if seen.len() > MAX_GROUPS {
                    return Ok(refuse(account, &format!("it is in more than {MAX_GROUPS} groups")));
                }
            }
            if level.is_empty() {
                return Ok(Some(gids));
            }
            gids.extend(level.iter().filter_map(|group| id(group, "gidNumber")));
            // Active Directory says which groups are in others, and most are not.
            level.retain(|group| self.settings.schema != Schema::Ad || group.has("memberOf"));
            questions = level.iter().map(|group| listing(&group.dn)).collect();
        }
        Ok(refuse(account, &format!("its groups are nested more than {MAX_DEPTH} deep")))
    }

    fn accounts(&mut self, condition: &str) -> Result<Vec<Entry>, Fault> {
        let Vocabulary { is_user, user_name, .. } = self.words;
        let mut attributes = vec![*user_name, "uidNumber", "gidNumber"];
        if self.settings.schema == Schema::Ad {
            attributes.extend(["userAccountControl", "objectSid", "primaryGroupID"]);
        }
        self.connection.search(
            &self.settings.base,
            &format!("(&{is_user}{condition})"),
            &attributes,
        )
    }

    fn groups(&mut self, class: &str, condition: &str) -> Result<Vec<Entry>, Fault> {
        let mut attributes = vec![self.words.group_name, "gidNumber"];
        if self.settings.schema == Schema::Ad {
            attributes.extend(["groupType", "memberOf"]);
        }
        let filter = format!("(&{class}{condition})");
        self.connection.search(self.settings.group_base(), &filter, &attributes)
    }
}

fn equals(attribute: &str, value: &str) -> String {
    format!("({attribute}={})", ldap_escape(value))
}

/// Even `memberUid`, which heeds case, takes "alice " for "alice".
fn is_name(name: &str) -> bool {
    let has_odd_space = name.split(' ').any(str::is_empty);
    name.len() <= MAX_NAME_BYTES && !has_odd_space && !name.contains(char::is_control)
}

/// Active Directory's distribution groups are mailing lists.
fn grants_rights(group: &Entry) -> bool {
    group.number("groupType").is_none_or(|kind| kind & SECURITY_ENABLED != 0)
}

fn id(entry: &Entry, attribute: &str) -> Option<u32> {
    u32::try_from(entry.number(attribute)?).ok().filter(|id| (1..u32::MAX).contains(id))
}

fn only(mut found: Vec<Entry>) -> Option<Entry> {
    match &found[..] {
        [first, second, ..] => refuse(first, &format!("{:?} matches as well", second.dn)),
        _ => found.pop(),
    }
}

fn refuse<T>(entry: &Entry, reason: &str) -> Option<T> {
    tracing::warn!("ignoring the LDAP entry {:?}: {reason}", entry.dn);
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_is_too_long_is_not_looked_for() {
        assert_eq!([256, 257].map(|len| is_name(&"n".repeat(len))), [true, false]);
    }
}
