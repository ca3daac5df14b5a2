//! The directory against a real OpenLDAP server. Needs root.

#![cfg(test)]

mod accounts;
mod active_directory;
mod connecting;
mod groups;
mod limits;
mod outages;
mod replies;

use std::sync::Arc;

use identity::{Directory, DirectorySettings, Unavailable, User};
use serde::Deserialize;
use testkit::{Slapd, wait_for};

const LDAPS: &str = "ldaps://127.0.0.1";
const LDAP: &str = "ldap://127.0.0.1";

/// `config` continues an `[identity]` table that has the realm TEST.
fn try_directory(config: &str) -> Result<Arc<Directory>, String> {
    #[derive(Deserialize)]
    struct File {
        identity: DirectorySettings,
    }
    let text = format!("[identity]\nrealms = ['TEST']\n{config}");
    let File { identity } = toml::from_str(&text).map_err(|error| error.message().to_owned())?;
    Directory::new(&identity).map_err(|error| error.to_string())
}

/// `more` are further keys of `[identity.ldap]`.
fn directory(slapd: &Slapd, more: &str) -> Arc<Directory> {
    try_directory(&(slapd.table(&[LDAPS]) + more)).unwrap()
}

/// Asks again as a client would: on a busy machine, even a working server can be late.
#[track_caller]
fn patiently<T>(ask: impl Fn() -> Result<T, Unavailable>) -> T {
    wait_for("the directory to answer", || ask().ok())
}

fn try_user(directory: &Directory, name: &str) -> Result<Option<User>, Unavailable> {
    directory.user_of(&format!("{name}@TEST"), &|| ())
}

#[track_caller]
fn user(directory: &Directory, name: &str) -> Option<User> {
    patiently(|| try_user(directory, name))
}

#[track_caller]
fn uid(directory: &Directory, name: &str) -> Option<u32> {
    user(directory, name).map(|user| user.uid)
}

fn alice() -> String {
    Slapd::user("alice", 5000, 500)
}
