//! The pages of docs/guides, each on a new server.

use testkit::{Guest, prepare_tlshd, with_guest};

use crate::machine::{ADD_USERS, Machine};
use crate::page::{follow, follow_with};
use crate::setup::start_client_daemons;

#[test]
fn with_the_guest_as_the_client() {
    let tlshd = prepare_tlshd();
    with_guest(|guest| {
        guest.run(ADD_USERS);
        start_client_daemons(guest);
        home_directories(guest, &format!("{tlshd:?}"));
        from_ganesha(guest);
        uid_mismatch(guest);
    });
}

/// The guest has no login on the server, and no systemd.
fn home_directories(guest: &mut Guest, tlshd: &str) {
    let mut server = server(guest);
    follow_with(&mut server, "guides/home-directories.md", |server, step| {
        if step.command == "systemctl restart tlshd" {
            step.command = format!(
                "modprobe tls; {tlshd} -s -c /etc/tlshd.conf &> /run/tlshd.log &
                 until [[ -s /run/tlshd.log ]]; do sleep 0.2; done; sleep 2"
            );
        } else if let Some(words) = step.command.strip_prefix("scp ") {
            let (files, to) = words.rsplit_once(' ').unwrap();
            let packed = server.run(&format!("tar -cz {} | base64", files.replace("server:", "")));
            step.command = format!("base64 -d <<< '{packed}' | tar -xzm -C {to}");
        }
    });
    server.client.run("umount --force --lazy /mnt");
}

fn from_ganesha(guest: &mut Guest) {
    let mut server = server(guest);
    server.run(
        "install -d -o alice -g alice /srv/projects
         sed -n '/^EXPORT {/,/^}/p' /usr/share/doc/tabard/guides/from-ganesha.md \
             > /etc/ganesha/ganesha.conf
         systemctl enable --now nfs-ganesha",
    );
    server.wait_until("rpcinfo -t localhost nfs 4");
    follow(&mut server, "guides/from-ganesha.md");
}

fn uid_mismatch(guest: &mut Guest) {
    guest.run(
        "sed -i s/^alice:x:1000:1000:/alice:x:501:20:/ /etc/passwd
         sed -i s/^alice:x:1000:/alice:x:20:/ /etc/group
         unshare --user sleep infinity &> /dev/null &
         echo $! > /run/container
         until [[ $(</proc/$!/comm) == sleep ]]; do sleep 0.1; done
         for map in /proc/$!/{u,g}id_map; do echo 0 100000 65536 > $map; done",
    );
    follow(&mut server(guest), "guides/uid-mismatch.md");
}

fn server(guest: &mut Guest) -> Machine<'_> {
    let mut server = Machine::beside(guest);
    server.install("");
    server
}

/// The guest plays one laptop, and then the other. Alice's id there is the one that Bob has on his.
#[test]
fn the_readmes_first_screen() {
    with_guest(|guest| {
        guest.run(ADD_USERS);
        let mut server = Machine::beside(guest);
        server.fetch_package("");
        follow_with(&mut server, "../README.md", |server, step| match (&*step.user, &*step.host) {
            ("root", "laptop-b") => {
                server.client.run(&format!(
                    "umount /mnt; ip address flush dev eth0 to {}
                     ip address add 192.0.2.3/24 dev eth0; echo b > /proc/sys/kernel/hostname",
                    Guest::IPV4
                ));
            }
            ("bob", _) => step.user = "alice".into(),
            _ => {}
        });
        server.client.run("umount /mnt");
    });
}

#[test]
fn from_linux_with_the_guest_as_both() {
    with_guest(|guest| {
        guest.run(ADD_USERS);
        let mut server = Machine::inside(guest);
        server.run(
            "install -d -o alice -g alice /srv/projects
             echo '/srv/projects 192.0.2.0/24(rw,sync,no_subtree_check)' > /etc/exports
             printf '%s\\n' [nfsd] grace-time=10 lease-time=10 >> /etc/nfs.conf
             systemctl enable --now nfs-server",
        );
        server.install("");
        follow(&mut server, "guides/from-linux.md");
        server.client.run("umount /mnt");
    });
}
