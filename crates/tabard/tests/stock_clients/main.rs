//! Tabard against the clients that people have: the Linux kernel's, nfs-utils and libnfs.

#![cfg(test)]

mod cifs;
mod delegations;
mod everyday;
mod features;
mod layers;
mod libnfs;
mod locks;
mod mounting;
mod nlm;
mod proxy;
mod setup;
mod shared_client;
mod side_protocols;
mod sqlite;

/// Makes a test of each scenario for each NFS version. A scenario is given a new guest, and the
/// version as `mount -o vers=` spells it. Only the named version, if any, runs by default.
macro_rules! on_every_version {
    ($($scenario:ident: $usual:ident),+ $(,)?) => {
        $(mod $scenario {
            $crate::on_every_version!(@ $usual $scenario);
        })+
    };
    (@ v3 $scenario:ident) => {
        $crate::on_every_version!(@ $scenario: v3 "3"; v4_0 "4.0", v4_1 "4.1", v4_2 "4.2");
    };
    (@ v4_2 $scenario:ident) => {
        $crate::on_every_version!(@ $scenario: v4_2 "4.2"; v3 "3", v4_0 "4.0", v4_1 "4.1");
    };
    (@ none $scenario:ident) => {
        $crate::on_every_version!(@ $scenario: ; v3 "3", v4_0 "4.0", v4_1 "4.1", v4_2 "4.2");
    };
    (@ $scenario:ident: $($usual:ident $version:literal)?; $($other:ident $others:literal),+) => {
        $crate::on_every_version!(@ $scenario:
            $($usual $version,)?
            $(#[ignore = "slow: scripts/test -- --ignored"] $other $others),+
        );
    };
    (@ $scenario:ident: $($(#[$slow:meta])? $name:ident $version:literal),+) => {
        $(#[test]
        $(#[$slow])?
        fn $name() {
            testkit::with_guest(|guest| super::$scenario(guest, $version));
        })+
    };
}
use on_every_version;
