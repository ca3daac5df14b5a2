//! Kerberos and TLS, with the Linux kernel as the client. See docs/conformance.md.

#![cfg(test)]

mod kerberos;
#[expect(dead_code, reason = "the stock clients' tests use the rest")]
#[path = "../stock_clients/setup.rs"]
mod setup;
mod tls;

use testkit::Guest;

use setup::{Folder, User};

/// Has `user` write some megabytes in `at`, where `folder` is mounted, and read others.
fn exchange_data(guest: &mut Guest, user: User, at: &str, folder: &Folder) {
    folder.shell("rm -f in out; head -c 3000001 /dev/urandom > in");
    guest.run_as(user.in_guest, &format!("dd if={at}/in of={at}/out bs=2M conv=fsync status=none"));
    assert_eq!(folder.shell("cmp in out; stat -c %u:%g out"), user.on_server);
}
