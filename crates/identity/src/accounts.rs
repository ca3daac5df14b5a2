//! The system's users and groups.

use std::ffi::CString;
use std::io;

use nix::errno::Errno;
use nix::unistd::{self, Uid};
use sys::credentials::act_as_server;

use crate::User;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Account {
    pub uid: u32,
    /// The primary group.
    pub gid: u32,
}

pub fn user_by_name(name: &str) -> io::Result<Option<Account>> {
    let user = find(|| unistd::User::from_name(name))?;
    Ok(user.map(|user| Account { uid: user.uid.as_raw(), gid: user.gid.as_raw() }))
}

pub fn group_by_name(name: &str) -> io::Result<Option<u32>> {
    Ok(find(|| unistd::Group::from_name(name))?.map(|group| group.gid.as_raw()))
}

/// Only under its own spelling: some back ends ignore case, and to Kerberos, Alice is not alice.
pub(crate) fn named(name: &str) -> io::Result<Option<User>> {
    let found = find(|| unistd::User::from_name(name))?;
    found.filter(|user| user.name == name).map(with_groups).transpose()
}

pub(crate) fn numbered(uid: u32) -> io::Result<Option<User>> {
    find(|| unistd::User::from_uid(Uid::from_raw(uid)))?.map(with_groups).transpose()
}

/// Fails for a user with more groups than the kernel allows.
fn with_groups(user: unistd::User) -> io::Result<User> {
    let groups = unistd::getgrouplist(&CString::new(user.name)?, user.gid)?;
    let groups = groups.into_iter().map(unistd::Gid::as_raw);
    Ok(User::new(user.uid.as_raw(), user.gid.as_raw(), groups))
}

fn find<T>(look_up: impl FnOnce() -> nix::Result<Option<T>>) -> io::Result<Option<T>> {
    act_as_server()?;
    match look_up() {
        // Some back ends say "no such entry" this way: see the notes in getpwnam(3).
        Err(Errno::ENOENT | Errno::ESRCH) => Ok(None),
        result => Ok(result?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_root_and_its_groups() {
        assert_eq!(user_by_name("root").unwrap(), Some(Account { uid: 0, gid: 0 }));
        assert_eq!(group_by_name("root").unwrap(), Some(0));
        assert!(numbered(0).unwrap().unwrap().groups.contains(&0));
        assert_eq!(named("root").unwrap(), numbered(0).unwrap());
    }

    #[test]
    fn unknown_accounts_are_absent_not_errors() {
        for name in ["no-such-account", "", "root\0"] {
            assert_eq!(user_by_name(name).unwrap(), None);
            assert_eq!(group_by_name(name).unwrap(), None);
        }
        assert_eq!(numbered(3_999_999_999).unwrap(), None);
    }
}
