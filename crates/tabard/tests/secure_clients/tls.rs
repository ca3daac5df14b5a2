//! `xprtsec=tls` and `mtls`, through tlshd and the kernel's own record layer.

use std::path::Path;

use testkit::certificates::{Authority, Identity};
use testkit::{Guest, Server, prepare_tlshd, with_guest};

use crate::exchange_data;
use crate::setup::{
    ALICE, Folder, RANGE_MAP, SHORT_LEASE, mount, start_client_daemons, usual_server,
};

const LAPTOP: &str = "laptop.example";

struct Site {
    server: Server,
    authority: Authority,
    keys: Folder,
    /// For anyone who uses TLS.
    open: Folder,
    /// For [`LAPTOP`] alone.
    home: Folder,
}

#[test]
fn the_kernel_mounts_with_tls_and_with_a_certificate() {
    let tlshd = prepare_tlshd();
    with_guest(|guest| {
        let mut site = Site::start();
        start_client_daemons(guest);
        start_tlshd(guest, &tlshd, &site.authority, &site.authority.issue(&[LAPTOP]));
        weaker_transports_are_refused(guest, &site);
        data_travels_on_every_version(guest, &site);
        a_certificate_keeps_its_mapping_at_another_address(guest, &site);
        a_mount_outlives_a_renewal_and_a_restart(guest, &mut site);
        a_mount_ends_with_its_authority(guest, &site);
    });
}

impl Site {
    fn start() -> Self {
        let [keys, open, home] = ["", "chmod 777 .", "chmod 777 ."].map(Folder::with);
        let authority = Authority::new("root");
        let (cert, key) = authority.issue(&["server"]).write(Path::new(keys.path()), "server");
        let ca = authority.write(Path::new(keys.path()), "ca");
        let exports = format!(
            "{} *(rw,xprtsec=tls,{RANGE_MAP})\n{} cert:{LAPTOP}(rw,xprtsec=mtls,{RANGE_MAP})",
            open.path(),
            home.path()
        );
        let files = [("cert", cert), ("key", key), ("ca", ca)];
        let flags = files.map(|(name, path)| format!("--tls-{name}={}", path.display()));
        let server = usual_server(&exports).args(flags).args(SHORT_LEASE).args(["-v"]).start();
        Self { server, authority, keys, open, home }
    }
}

fn start_tlshd(guest: &mut Guest, tlshd: &Path, trusted: &Authority, own: &Identity) {
    guest.run(&format!(
        "modprobe tls; cd /run
        echo '{}' > ca.pem; echo '{}' > own.pem; (umask 077; echo '{}' > own.key)
        printf '%s\\n' [authenticate.client] x509.truststore=/run/ca.pem \
            x509.certificate=/run/own.pem x509.private_key=/run/own.key > tlshd.conf
        {tlshd:?} -s -c tlshd.conf &> tlshd.log &
        until [[ -s tlshd.log ]]; do sleep 0.2; done; sleep 2",
        trusted.certificate, own.chain, own.key
    ));
}

fn weaker_transports_are_refused(guest: &mut Guest, site: &Site) {
    for (folder, transport) in [(&site.open, "none"), (&site.home, "none"), (&site.home, "tls")] {
        for version in ["3", "4.2"] {
            let options = format!("vers={version},xprtsec={transport},retry=0");
            let script =
                format!("mount -t nfs -o {options} server:{} /mnt && ls /mnt", folder.path());
            let said = guest.failure(0, &script);
            let refusals = ["access denied", "No such file", "not permitted"];
            assert!(refusals.iter().any(|refusal| said.contains(refusal)), "{options}: {said}");
        }
    }
}

fn data_travels_on_every_version(guest: &mut Guest, site: &Site) {
    for (folder, transport) in [(&site.open, "tls"), (&site.home, "mtls")] {
        for version in ["4.2", "4.0", "3"] {
            mount(guest, folder.path(), &format!("vers={version},xprtsec={transport}"), "/mnt");
            exchange_data(guest, ALICE, "/mnt", folder);
            guest.run_as(ALICE.in_guest, "exec 3>> /mnt/out; flock -n 3");
            guest.run("umount /mnt");
        }
    }
}

fn a_certificate_keeps_its_mapping_at_another_address(guest: &mut Guest, site: &Site) {
    guest.run(&format!(
        "ip address del {}/24 dev eth0; ip address add 192.0.2.77/24 dev eth0",
        Guest::IPV4
    ));
    mount(guest, site.home.path(), "vers=4.2,xprtsec=mtls,lookupcache=none,noac", "/mnt");
    exchange_data(guest, ALICE, "/mnt", &site.home);
    site.server.wait_for_log("TLS with 192.0.2.77");
}

fn a_mount_outlives_a_renewal_and_a_restart(guest: &mut Guest, site: &mut Site) {
    site.authority.issue(&["server"]).write(Path::new(site.keys.path()), "server");
    site.server.wait_for_log("reloaded the TLS certificates");
    exchange_data(guest, ALICE, "/mnt", &site.home);
    site.server.restart();
    exchange_data(guest, ALICE, "/mnt", &site.home);
}

fn a_mount_ends_with_its_authority(guest: &mut Guest, site: &Site) {
    let trust = |authority: &Authority| {
        authority.write(Path::new(site.keys.path()), "ca");
        assert!(site.server.run(&["reload"]).status.success());
    };
    trust(&Authority::new("successor"));
    let attempt = guest.start(ALICE.in_guest, "mkdir /mnt/late 2> /dev/null || :");
    site.server.wait_for_log("trusted no longer");
    site.server.wait_for_log("the TLS handshake failed");
    site.home.shell("[[ ! -e late ]]");
    trust(&site.authority);
    guest.finish(attempt);
    exchange_data(guest, ALICE, "/mnt", &site.home);
}
