//! What it takes for the caller and the server to prove who they are.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;
use testkit::certificates::Authority;
use testkit::{Kdc, shell};

use super::policy::CALLER;

/// The caller's account and principal.
pub(crate) const USER: &str = "caller";

/// The files of /etc that are covered, in our mount namespace, for as long as the realm lasts.
const COVERED: [&str; 4] = ["hosts", "passwd", "group", "idmapd.conf"];

/// The server's name, key and certificate, and the caller's account and ticket.
pub(crate) struct Realm {
    pub(crate) keytab: PathBuf,
    pub(crate) tickets: PathBuf,
    pub(crate) authority: PathBuf,
    pub(crate) certificate: PathBuf,
    pub(crate) key: PathBuf,
    _kdc: Kdc,
    _folder: TempDir,
}

impl Realm {
    pub(crate) fn start() -> Self {
        let (folder, id) = (tempfile::tempdir().expect("making a folder"), CALLER.on_server());
        let additions = [
            format!("127.0.0.1 {}", Kdc::HOST),
            format!("{USER}:*:{id}:{id}::/:/bin/sh"),
            format!("{USER}:*:{id}:"),
            format!("[General]\nDomain = {0}\nLocal-Realms = {0}", Kdc::REALM),
        ];
        for (name, addition) in COVERED.into_iter().zip(additions) {
            let old = fs::read_to_string(format!("/etc/{name}")).expect(name);
            let cover = folder.path().join(name);
            fs::write(&cover, format!("{addition}\n{old}")).expect("writing a file");
            shell(&format!("chmod 644 {cover:?}; mount --bind {cover:?} /etc/{name}"));
        }
        let (kdc, authority) = (Kdc::start(), Authority::new("benchmark"));
        let (certificate, key) = authority.issue(&[Kdc::HOST]).write(folder.path(), "server");
        Self {
            keytab: kdc.keytab(),
            tickets: kdc.kinit(USER),
            authority: authority.write(folder.path(), "ca"),
            certificate,
            key,
            _kdc: kdc,
            _folder: folder,
        }
    }
}

impl Drop for Realm {
    fn drop(&mut self) {
        // Should this fail, the end of the namespace does the same.
        let _ = Command::new("umount").current_dir("/etc").arg("--lazy").args(COVERED).status();
    }
}
