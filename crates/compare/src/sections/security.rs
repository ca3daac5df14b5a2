//! What Kerberos and TLS cost, beside NFS-Ganesha and scp.

mod tables;
mod transfers;

use testkit::Server;

use self::transfers::{Files, Protection, Turn};
use super::Run;
use crate::report::numbers::whole;
use crate::rig::disks::Disk;
use crate::rig::ganesha::Ganesha;
use crate::rig::generator::Target;
use crate::rig::make_directory;
use crate::rig::policy::{CALLER, Policy};
use crate::rig::realm::Realm;
use crate::rig::sshd::Sshd;

/// Far more than there are at any time.
const MAX_FILES: u32 = 100_000;
const FLAVORS: &str = "sec=sys:krb5:krb5i:krb5p";

#[derive(Clone, Copy, PartialEq)]
enum Contender {
    Tabard(Protection),
    Ganesha(Protection),
    Scp,
}

const CONTENDERS: [Contender; 10] = {
    use Contender::{Ganesha, Scp, Tabard};
    use Protection::{Krb5, Krb5i, Krb5p, Sys, Tls};
    [
        Tabard(Sys),
        Tabard(Krb5),
        Tabard(Krb5i),
        Tabard(Krb5p),
        Tabard(Tls),
        Ganesha(Sys),
        Ganesha(Krb5),
        Ganesha(Krb5i),
        Ganesha(Krb5p),
        Scp,
    ]
};

/// Every turn that was taken with one kind of files.
type Turns = Vec<(Contender, Turn)>;

pub(super) fn measure(run: &Run) -> String {
    let realm = Realm::start();
    let disk = Disk::with_room_for(MAX_FILES);
    let folders = ["synced", "unsynced", "theirs", "copies"].map(|name| disk.root.join(name));
    folders.iter().for_each(|folder| make_directory(folder, CALLER.on_server()));
    let [synced, unsynced, theirs, copies] = folders.each_ref().map(|folder| folder.as_path());
    let exports = [(synced, "sync"), (unsynced, "async")]
        .map(|(folder, mode)| Policy::USUAL.export(folder, &format!("{mode},{FLAVORS}")));
    let keys = [
        ("--keytab", &realm.keytab),
        ("--tls-cert", &realm.certificate),
        ("--tls-key", &realm.key),
    ];
    let keys = keys.map(|(flag, file)| format!("{flag}={}", file.display()));
    let tabard = Server::launch(&run.binary).exports(exports.concat()).args(keys).start();
    for folder in [synced, unsynced] {
        Policy::USUAL.mount(&tabard, folder);
    }
    let (ganesha, sshd) = (Ganesha::start(theirs, Some(&realm.keytab)), Sshd::start());

    let (mebibytes, count) = (run.scale(128, 16), run.scale(10_000, 200));
    let kinds = [(Files::Large { mebibytes }, synced), (Files::Small { count }, unsynced)];
    let [large, small] = kinds.map(|(files, ours)| {
        let over_nfs = |target, protection| files.over_nfs(run, &realm, &disk, target, protection);
        take_turns(run, files, |contender| match contender {
            Contender::Tabard(protection) => over_nfs(Target::tabard(&tabard, ours), protection),
            Contender::Ganesha(protection) => {
                over_nfs(Target::ganesha(&ganesha, theirs), protection)
            }
            Contender::Scp => files.over_scp(&sshd, &disk, copies),
        })
    });
    format!(
        "One file of {mebibytes} MiB, in MiB a second:\n\n{}\n\
         {} files of 5 kB, in files a second:\n\n{}\n\
         The targets, as ratios of those rates:\n\n{}\n\
         NFS-Ganesha is version {}, and OpenSSH is {}.\n",
        tables::figures(&large),
        whole(count),
        tables::figures(&small),
        tables::targets(&large, &small),
        Ganesha::version(),
        Sshd::version(),
    )
}

/// Each round starts with another contender. The two that must be told apart to 10% take the least
/// time, and have three turns in each.
fn take_turns(run: &Run, files: Files, take: impl Fn(Contender) -> Turn) -> Turns {
    let (sys, krb5) = (Contender::Tabard(Protection::Sys), Contender::Tabard(Protection::Krb5));
    let mut order = Vec::from(CONTENDERS);
    if matches!(files, Files::Large { .. }) {
        order.splice(5..5, [krb5, sys]);
        order.splice(10..10, [sys, krb5]);
    }
    let mut turns = Turns::new();
    for _ in 0..run.scale(3, 1) {
        turns.extend(order.iter().map(|&contender| (contender, take(contender))));
        order.rotate_left(3);
    }
    turns
}
