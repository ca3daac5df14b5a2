//! A real KDC, so that tickets and keys are real too.

use std::path::PathBuf;
use std::sync::LazyLock;

use sys::gss::Initiation;
use testkit::Kdc;
use testkit::client::gss::first_token;

pub(crate) struct Realm {
    pub kdc: Kdc,
    pub smb_keytab: PathBuf,
    pub replays: PathBuf,
    cache: PathBuf,
}

pub(crate) static REALM: LazyLock<Realm> = LazyLock::new(|| {
    let kdc = Kdc::start();
    let (smb_keytab, cache) = (kdc.add_service("cifs/server"), kdc.kinit("alice"));
    Realm { kdc, smb_keytab, replays: "/run/replays".into(), cache }
});

impl Realm {
    /// Alice's first token for `nfs` or `cifs`, with the bits of `damage` flipped.
    pub(crate) fn token(&self, service: &str, damage: &[u8]) -> (Initiation, Vec<u8>) {
        let (initiation, mut token) = first_token(&self.cache, &format!("{service}@{}", Kdc::HOST));
        token.iter_mut().zip(damage).for_each(|(byte, bits)| *byte ^= bits);
        (initiation, token)
    }
}
