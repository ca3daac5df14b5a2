//! The package's life, from installing to purging, with the server's unit.

use testkit::{Kdc, assert_has, with_guest};

use crate::machine::{ADD_USERS, Machine};
use crate::page::follow_with;
use crate::setup::start_client_daemons;

const UNIT: &str = "tabard.service";

#[test]
fn the_package_serves_reloads_upgrades_and_leaves_the_data() {
    with_guest(|guest| {
        guest.run(ADD_USERS);
        start_client_daemons(guest);
        let server = &mut Machine::beside(guest);
        server.fetch_package("");
        follow_with(server, "installing.md", |server, step| {
            if step.command.starts_with("install -d") {
                nothing_is_served(server);
            }
        });
        assert_eq!(server.show(UNIT, "StatusText"), "Serving 1 export");
        has_its_manual_and_completions(server);
        reloads_or_keeps_its_exports(server);
        the_limits_leave_clients_their_rights(server);
        serves_any_place(server);
        serves_kerberos(server);
        can_be_narrowed(server);
        outlives_a_crash_and_an_upgrade(server);
        goes_and_leaves_the_data(server);
    });
}

fn nothing_is_served(server: &mut Machine) {
    assert_eq!(server.refusal("systemctl is-enabled tabard tabard-node"), "disabled\ndisabled");
    assert_eq!(server.run("ss --no-header --listening --tcp --udp"), "");
    server.run("systemctl start tabard");
    assert_eq!(server.show(UNIT, "StatusText"), "Serving 0 exports");
    server.run("systemctl stop tabard");
}

fn has_its_manual_and_completions(server: &mut Machine) {
    for (page, word) in [
        ("tabard", "tabard-serve(1)"),
        ("tabard-tenant-add", "--isolation"),
        ("5 tabard-exports", "cloak_list"),
        ("8 mount.tabard", "fusermount3"),
    ] {
        assert_has(&server.run(&format!("man {page}")), word);
    }
    let in_bash = "source /usr/share/bash-completion/completions/tabard
        COMP_WORDS=(tabard serve --exp) COMP_CWORD=2; _tabard tabard --exp serve; echo $COMPREPLY";
    assert_eq!(server.attempt("root", in_bash).1, "--exports");
    assert_has(&server.run("fish -c 'complete -C \"tabard serve --exp\"'"), "--exports");
    let in_zsh = "autoload compinit; compinit -D; autoload +X $_comps[tabard]; which _tabard";
    assert_has(&server.run(&format!("zsh -c '{in_zsh}'")), "--exports");

    assert_eq!(server.run("systemd-analyze verify tabard.service tabard-node.service"), "");
    for (unit, tenths) in [("tabard", 40), ("tabard-node", 75)] {
        let command = format!("systemd-analyze security --threshold={tenths} {unit} | tail -n 1");
        eprintln!("{}", server.run(&command));
    }
}

fn reloads_or_keeps_its_exports(server: &mut Machine) {
    let pid = server.show(UNIT, "MainPID");
    server.run("echo '/srv *(rww)' > /etc/tabard/exports.d/more.exports");
    server.refusal("systemctl reload tabard");
    server.wait_until("[[ $(systemctl status tabard) == *more.exports:1:8* ]]");
    assert_has(&server.show(UNIT, "StatusText"), "The last reload failed");
    server.client.run_as(1000, "echo still > /mnt/greeting");

    server.run(
        "mkdir -m 777 /srv/all
         echo '/srv/all *(rw,no_root_squash,smb=all)' > /etc/tabard/exports.d/more.exports
         systemctl kill --signal=HUP tabard",
    );
    server
        .wait_until("[[ $(systemctl status tabard) == *'active (running)'*'Serving 2 exports'* ]]");
    assert_eq!(server.show(UNIT, "MainPID"), pid);
}

fn the_limits_leave_clients_their_rights(server: &mut Machine) {
    let status = server.run("cat /proc/$(systemctl show --value -p MainPID tabard)/status");
    for line in ["CapBnd:\t00000000180004df", "NoNewPrivs:\t1", "Seccomp:\t2"] {
        assert_has(&status, line);
    }
    server.run("echo secret-word | tabard user add bob --uid 1001 --gid 1001");
    server.client.run(
        "mount -t nfs -o vers=3 server:/srv/all /media
         mknod -m 644 /media/device c 1 3; install -o alice -g bob -m 6755 /dev/null /media/program
         flock /media/program true; umount /media
         mount -t cifs -o user=bob,pass=secret-word //server/all /media; : > /media/smb; umount /media",
    );
    assert_eq!(
        server.run("cd /srv/all; stat -c '%A %U:%G' device program smb"),
        "crw-r--r-- root:root\n-rwsr-sr-x alice:bob\n-rw-r--r-- bob:bob"
    );
    // A delegation rests on a lease of a file that is not the server's own.
    server.run("install -o alice /etc/hostname /srv/share/leased");
    server.client.run("cat /mnt/leased /mnt/leased");
    assert_has(&server.run("cat /proc/locks"), "LEASE");
}

/// The mount is made after the server has got its own mount namespace.
fn serves_any_place(server: &mut Machine) {
    let places = "/etc/shared /usr/local/shared /tmp/shared /root/shared /home/alice /srv/fuse";
    server.run(&format!(
        "mkdir -p {places}
         echo 'mem: /srv/fuse tabard defaults' > /etc/fstab; mount /srv/fuse; chown alice {places}
         printf '%s *(rw)\\n' {places} > /etc/tabard/exports.d/places.exports
         systemctl reload tabard"
    ));
    server.client.run(&format!(
        "for place in {places}; do
             mount -t nfs server:$place /media; setpriv --reuid 1000 touch /media/new; umount /media
         done"
    ));
    server.run(&format!(
        "for place in {places}; do [[ $(stat -c %U $place/new) == alice ]]; done
         rm /etc/tabard/exports.d/places.exports; systemctl reload tabard"
    ));
}

fn serves_kerberos(server: &mut Machine) {
    let kdc = Kdc::start();
    for (file, to) in [
        (kdc.config(), "/etc/krb5.conf"),
        (kdc.keytab(), "/etc/krb5.keytab"),
        (kdc.kinit("alice"), "/root/tickets"),
    ] {
        server.copy_in(&format!("{file:?}"), to);
    }
    server.run(
        "install -d -o alice -m 700 /srv/sealed
         echo '/srv/sealed *(rw,sec=krb5p)' > /etc/tabard/exports.d/sealed.exports
         systemctl reload tabard
         KRB5CCNAME=tickets tabard bench server:/srv/sealed write5k --sec krb5p --operations 3 --warmup 0",
    );
}

fn can_be_narrowed(server: &mut Machine) {
    server.run(
        "mkdir /etc/systemd/system/tabard.service.d
         grep -B 1 -A 1 ^ProtectSystem /usr/share/doc/tabard/installing.md \
             > /etc/systemd/system/tabard.service.d/override.conf
         echo '/etc/shared *(rw)' > /etc/tabard/exports.d/places.exports
         systemctl daemon-reload; systemctl restart tabard",
    );
    server.client.run("mount -t nfs server:/etc/shared /media");
    let said = server.client.run_as(1000, "echo inside > /mnt/greeting; ! mkdir /media/more 2>&1");
    assert_has(&said, "Read-only file system");
    server.client.run("umount /media");
    server.run("rm -r /etc/systemd/system/tabard.service.d; systemctl daemon-reload");
}

fn outlives_a_crash_and_an_upgrade(server: &mut Machine) {
    server.run("systemctl kill --signal=KILL tabard");
    server.client.run_as(1000, "echo crashed > /mnt/greeting");
    assert_eq!(server.show(UNIT, "NRestarts"), "1");

    let pid = server.show(UNIT, "MainPID");
    server.install("+1");
    assert_ne!(server.show(UNIT, "MainPID"), pid);
    server.client.run_as(1000, "echo upgraded >> /mnt/greeting");
    assert_eq!(server.show("tabard-node", "ActiveState"), "inactive");
    server.client.run("umount /mnt");
}

fn goes_and_leaves_the_data(server: &mut Machine) {
    server.run("systemctl stop tabard");
    assert_eq!(server.show(UNIT, "Result"), "success");
    // Readiness comes only from a server that serves.
    server.run("echo mistake > /etc/tabard/exports.d/places.exports");
    server.refusal("systemctl start tabard");
    assert_eq!(server.show(UNIT, "ActiveState"), "failed");
    server
        .run("rm /etc/tabard/exports.d/*; systemctl start tabard; tabard status; umount /srv/fuse");

    let key = server.run("cksum /var/lib/tabard/handle.key");
    server.run("dpkg --remove tabard; grep ^/srv/share /etc/tabard/exports");
    assert_eq!(server.run("ss --no-header --listening --tcp sport 2049"), "");
    assert_has(&server.run("dpkg --purge tabard"), "Keeping /var/lib/tabard");
    assert_eq!(server.run("find /etc/systemd -name 'tabard*'; [[ ! -e /etc/tabard ]]"), "");
    assert_eq!(server.run("cksum /var/lib/tabard/handle.key"), key);
    assert_eq!(server.run("cat /srv/share/greeting"), "crashed\nupgraded");
}
