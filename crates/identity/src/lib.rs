//! Who a caller is: users, groups and host names.
//!
//! The answers come from the system's name service and from LDAP, which read files and open
//! sockets. A thread may be acting as some client's user, so every look-up first returns it to the
//! server's own ids.

mod accounts;
mod cache;
mod directory;
mod hosts;
mod keytab;

pub use accounts::{Account, group_by_name, user_by_name};
pub use directory::{Accounts, Directory, DirectorySettings, InvalidSettings, Unavailable, User};
pub use hosts::Hosts;
pub use keytab::realms_in_keytab;
