//! The server's machine: a guest with a disk, and so a journal, for each volume.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;

use tempfile::TempDir;
use testkit::client::nfs4::Nfs4;
use testkit::client::rpc::{Auth, Client, Route};
use testkit::smb::{self, PASSWORD};
use testkit::{Guest, shell};

use super::relay::Relay;
use crate::{USER, copy_binary};

pub(super) struct Volume {
    pub name: &'static str,
    file_system: &'static str,
    options: &'static str,
}

pub(super) const VOLUMES: [Volume; 4] = [
    Volume { name: "ext4", file_system: "ext4", options: "sync" },
    Volume { name: "xfs", file_system: "xfs", options: "sync" },
    Volume { name: "encrypted", file_system: "ext4", options: "encrypt=/run/pass" },
    Volume { name: "async", file_system: "ext4", options: "async" },
];

const STATE: &str = "--state /run/encrypted/state";

impl Volume {
    pub(super) fn path(&self) -> String {
        format!("/run/{}/export", self.name)
    }

    pub(super) fn keeps_promises(&self) -> bool {
        self.options != "async"
    }

    pub(super) fn is_encrypted(&self) -> bool {
        self.options.starts_with("encrypt")
    }
}

/// What outlasts a cut.
pub(super) struct Disks {
    folder: TempDir,
    images: [PathBuf; 4],
    binary: PathBuf,
}

impl Disks {
    pub(super) fn new() -> Self {
        let (folder, mut exports) = (TempDir::new().unwrap(), String::new());
        let images = VOLUMES.map(|volume| {
            let Volume { name, file_system, options } = volume;
            let (image, client) = (folder.path().join(name), Guest::HOST_IPV4);
            shell(&format!("truncate -s 512M {image:?}; mkfs.{file_system} -q {image:?}"));
            exports += &format!("{} {client}(rw,insecure,smb={name},{options})\n", volume.path());
            image
        });
        fs::write(folder.path().join("exports"), exports).unwrap();
        Self { binary: copy_binary(folder.path()), folder, images }
    }
}

/// Dropping it cuts the power, and then the clients' connections.
pub(super) struct Machine {
    guest: Guest,
    nfs: Relay,
    smb: Relay,
}

impl Machine {
    /// Returns once the server listens.
    pub(super) fn boot(disks: &Disks, is_first: bool) -> Self {
        let mut guest = Guest::boot_with_disks(&disks.images);
        let (tabard, exports) = (&disks.binary, disks.folder.path().join("exports"));
        // ext4 would commit its journal every 5 s, asked or not.
        guest.run(
            r#"modprobe -a virtio_blk crc32c_generic ext4 xfs
            mkdir /run/{ext4,xfs,encrypted,async}
            for disk in /sys/block/vd*; do
                name=$(<$disk/serial) how='-t ext4 -o commit=600'
                [[ $name != xfs ]] || how='-t xfs'
                mount $how /dev/${disk##*/} /run/$name
            done
            umask 077; echo 'open sesame' > /run/pass # mount the disks"#,
        );
        if is_first {
            guest.run(&format!(
                "mkdir -m 777 /run/{{ext4,xfs,encrypted,async}}/export; exec 2>&1
                {tabard:?} encrypt init /run/encrypted/export --passfile /run/pass --cost 10 {STATE}
                {tabard:?} user add alice --uid {USER} --gid {USER} {STATE} <<< {PASSWORD}
                sync # prepare the disks"
            ));
        }
        guest.run(&format!(
            r#"exec 4< <(exec {tabard:?} serve --exports {exports:?} --no-rpcbind {STATE} 2>&1)
            line=
            until [[ $line == *'listening on '* ]]; do read -r -u 4 line; echo "$line"; done
            while read -r -u 4 line; do echo "$line"; done &> /run/log & # start the server"#
        ));
        let relay = |port| Relay::to(SocketAddr::new(Guest::IPV4.parse().unwrap(), port));
        Self { guest, nfs: relay(2049), smb: relay(445) }
    }

    pub(super) fn sync(&mut self) {
        self.guest.run("sync");
    }

    /// What the server has said since it began to listen.
    pub(super) fn log(&mut self) -> String {
        self.guest.run(r#"echo "$(</run/log)""#)
    }

    pub(super) fn rpc(&self) -> Client {
        let route = Route { reserved: false, ..Route::to(self.nfs.address) };
        Client::new(route, Auth::sys(USER, USER, &[]))
    }

    /// A client that has a session, and has yet to say that it has finished reclaiming.
    pub(super) fn nfs4(&self, name: &str) -> Nfs4 {
        let mut nfs = Nfs4::without_session(self.rpc(), 2);
        nfs.start_session(name, 1).unwrap();
        nfs
    }

    pub(super) fn smb(&self, share: &str) -> smb::Client {
        smb::Client::on_share_at(self.smb.address, "alice", share)
    }
}
