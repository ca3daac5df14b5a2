//! A file for SMB clients to claim.

use testkit::smb::Client;
pub(crate) use testkit::smb::claims::*;

use crate::site::{Site, USER};

/// Serves `file`, which anyone may change, over both protocols. Alice is [`USER`].
pub(crate) fn site() -> Site {
    let site = Site::new("rw,async,no_root_squash,smb=share", "printf old > file; chmod 666 file");
    site.server.add_user("alice", USER, USER);
    site
}

pub(crate) fn alice(site: &Site) -> Client {
    Client::on_share(&site.server, "alice", "share")
}
