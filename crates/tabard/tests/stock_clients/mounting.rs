//! Finding the server and mounting it, with nothing special said to the client.

use std::path::Path;

use testkit::{Guest, shell, with_guest};

use crate::setup::{
    Folder, NFS_PORT, VERSIONS, mount, mount_statistics, serve, start_client_daemons, tabard,
};

crate::on_every_version!(file_systems_inside_an_export_show_as_its_options_say: none);

const RPCBIND_PROGRAM: &str = "100000";
const NFS_PROGRAM: &str = "100003";
const MOUNT_PROGRAM: &str = "100005";

#[test]
#[ignore = "slow: scripts/test -- --ignored"]
fn a_plain_mount_works_without_rpcbind() {
    with_guest(|guest| {
        let folder = Folder::with("echo hello > greeting; chmod 777 .");
        let _server = serve(&exports_to_guest(&folder));
        find_and_mount(guest, &folder, NFS_PORT, "4.2");
    });
}

#[test]
fn a_plain_mount_works_through_rpcbind_until_the_server_stops() {
    with_guest(|guest| {
        shell("mkdir /run/rpcbind; rpcbind");
        let folder = Folder::with("echo hello > greeting; chmod 777 .");
        // On an unusual port, a client can have found the server only by asking. It asks only
        // for version 3, after finding nobody on the port of version 4.
        let launch = tabard().exports(exports_to_guest(&folder)).listen([]).port(4049);
        let mut server = launch.rpcbind().start();
        find_and_mount(guest, &folder, server.port(), "3");

        assert!(server.terminate().success());
        assert_eq!(shell("rpcinfo -s | awk 'NR > 1 { print $1 }'"), RPCBIND_PROGRAM);
    });
}

fn exports_to_guest(folder: &Folder) -> String {
    format!("{} {}(rw) {}(rw)", folder.path(), Guest::IPV4, Guest::IPV6)
}

fn find_and_mount(guest: &mut Guest, folder: &Folder, port: u16, version: &str) {
    let path = folder.path();
    let programs =
        shell(&format!("rpcinfo -p {} | awk '{{ print $1, $2, $3, $4 }}'", Guest::HOST_IPV4));
    for program in [NFS_PROGRAM, MOUNT_PROGRAM] {
        let expected = format!("{program} 3 tcp {port}");
        assert!(programs.lines().any(|line| line == expected), "no {expected} in\n{programs}");
    }

    start_client_daemons(guest);
    for (host, in_source) in
        [("server", "server"), (Guest::HOST_IPV6, &format!("[{}]", Guest::HOST_IPV6))]
    {
        let exports = guest.run(&format!("showmount --no-headers -e {host}"));
        assert_eq!(exports.split_whitespace().next(), Some(path), "{exports}");

        guest.run(&format!("mount '{in_source}:{path}' /mnt"));
        let options = guest.run("findmnt --noheadings --output OPTIONS /mnt");
        assert!(options.contains(&format!(",vers={version},")), "{options}");
        let greeting =
            guest.run(&format!("cat /mnt/greeting; echo {host} > /mnt/answer; umount /mnt"));
        assert_eq!(greeting, "hello");
        assert_eq!(folder.shell("cat answer"), host);
    }
}

#[test]
fn the_mount_line_that_serve_prints_works_when_pasted() {
    with_guest(|guest| {
        let folder = Folder::with("echo hello > greeting; chmod 777 .");
        let launch = tabard().args([folder.path(), "--allow", Guest::IPV4]);
        let server = launch.listen([Guest::HOST_IPV4.parse().unwrap()]).start();
        let line = testkit::wait_for("the mount line", || {
            let printed = server.stdout();
            printed.lines().find_map(|line| Some(line[line.find("mount -")?..].to_owned()))
        });

        // No daemon runs on either machine.
        guest.run(&line);
        assert_eq!(guest.run("cat /mnt/greeting; echo back > /mnt/answer"), "hello");
        assert_eq!(folder.shell("cat answer"), "back");
        let options = guest.run("findmnt --noheadings --output OPTIONS /mnt");
        assert!(options.contains("nosuid,nodev") && options.contains(",vers=4.2,"), "{options}");
    });
}

/// The client's root has no id here, yet it is the one who mounts.
#[test]
fn the_readmes_export_of_home_works_on_every_version() {
    with_guest(|guest| {
        let folder = Folder::with(
            "install -d -o 21005 -g 21005 -m 700 alice; install -d -o 21006 -g 21006 bob",
        );
        let options = "rw, no_client_cache, unmapped=deny,
            range_map = id 1000 1099 map 21000, cloak_list = uid +000 1 -1";
        let _server = serve(&format!("{} {}({options})", folder.path(), Guest::IPV4));
        start_client_daemons(guest);
        for version in VERSIONS {
            mount(guest, folder.path(), &format!("vers={version}"), "/mnt");
            let seen = guest.run_as(1005, &format!("echo > /mnt/alice/{version}; ls /mnt"));
            assert_eq!(seen, "alice", "on {version}");
            assert_eq!(folder.shell(&format!("stat -c %u alice/{version}")), "21005");
            let refusal = guest.run("! ls /mnt 2>&1; umount /mnt");
            assert!(refusal.ends_with("Permission denied"), "on {version}: {refusal}");
        }
    });
}

#[test]
#[ignore = "slow: scripts/test -- --ignored"]
fn nconnect_spreads_a_copy_over_its_connections() {
    with_guest(|guest| {
        let folder = Folder::with("head -c 4000000 /dev/urandom > data; chmod 777 .");
        let _server = serve(&exports_to_guest(&folder));
        start_client_daemons(guest);
        for version in VERSIONS {
            mount(guest, folder.path(), &format!("vers={version},nconnect=4,wsize=65536"), "/mnt");
            guest.run(&format!("dd if=/mnt/data of=/mnt/copy-{version} bs=1M status=none"));
            folder.shell(&format!("cmp data copy-{version}"));

            let statistics = mount_statistics(guest, "/mnt");
            let connections = statistics.lines().filter_map(|row| row.split_once("xprt:"));
            // The columns: tcp, port, binds, connects, connect time, idle time, calls, replies.
            let replies = connections.map(|(_, row)| row.split_whitespace().nth(7).unwrap());
            let busy = replies.filter(|replies| replies.parse::<u32>().unwrap() > 5);
            assert_eq!(busy.count(), 4, "{statistics}");
            guest.run("umount /mnt");
        }
    });
}

#[test]
#[ignore = "slow: scripts/test -- --ignored"]
fn the_root_of_version_4_leads_only_to_the_clients_own_exports() {
    with_guest(|guest| {
        let folder = Folder::with(
            "for dir in ours deep/ours theirs deep/theirs only/theirs unexported; do
                mkdir -p $dir; echo $dir > $dir/file
            done
            touch deep/beside",
        );
        let top = folder.path();
        let ours = ["ours", "deep/ours"].map(|dir| format!("{top}/{dir} {}(ro)\n", Guest::IPV4));
        let theirs = ["theirs", "deep/theirs", "only/theirs"]
            .map(|dir| format!("{top}/{dir} {}(ro)\n", Guest::HOST_IPV4));
        let _server = serve(&(ours.concat() + &theirs.concat()));

        let on_the_way = Path::new(top).ancestors().filter(|dir| dir.parent().is_some());
        let mut expected: Vec<_> = on_the_way.map(|dir| format!("/mnt{}", dir.display())).collect();
        expected.reverse();
        let below = ["deep", "deep/ours", "deep/ours/file", "ours", "ours/file"];
        expected.extend(below.map(|path| format!("/mnt{top}/{path}")));

        for version in &VERSIONS[1..] {
            mount(guest, "/", &format!("vers={version}"), "/mnt");
            let listed = guest.run("shopt -s globstar dotglob; printf '%s\\n' /mnt/**/*");
            assert_eq!(listed, expected.join("\n"), "on {version}");
            let shown = guest.run(&format!(
                "cd /mnt{top}
                for path in theirs deep/theirs deep/beside only unexported; do
                    [[ ! -e $path ]] || echo $path
                done
                cat ours/file deep/ours/file"
            ));
            assert_eq!(shown, "ours\ndeep/ours", "on {version}");
            let refusal = guest.run(&format!("! mkdir /mnt{top}/new 2>&1"));
            assert!(refusal.ends_with("Read-only file system"), "{refusal}");
            guest.run("umount --recursive /mnt");

            let refusal =
                guest.run(&format!("! mount -o vers={version} server:{top}/theirs /mnt 2>&1"));
            assert!(refusal.contains("No such file or directory"), "{refusal}");
        }
    });
}

fn file_systems_inside_an_export_show_as_its_options_say(guest: &mut Guest, version: &str) {
    let folder = Folder::with(
        "for inner in plain/inner crossmnt/inner nohide/inner mounted; do
            mkdir -p $inner
            mount -t tmpfs tmpfs $inner
            echo $inner > $inner/file
        done
        mkdir unmounted",
    );
    let top = folder.path();
    let _server = serve(
        &[
            "plain CLIENT(rw)",
            "crossmnt CLIENT(rw,crossmnt)",
            "nohide CLIENT(rw)",
            "nohide/inner CLIENT(ro,nohide)",
            "mounted CLIENT(rw,mountpoint)",
            "unmounted CLIENT(rw,mountpoint)",
        ]
        .map(|entry| format!("{top}/{}\n", entry.replace("CLIENT", Guest::IPV4)))
        .concat(),
    );
    start_client_daemons(guest);
    let options = format!("vers={version}");
    for export in ["plain", "crossmnt", "nohide", "mounted"] {
        mount(guest, &format!("{top}/{export}"), &options, &format!("/mnt/{export}"));
    }

    assert_eq!(guest.run("ls -A /mnt/plain/inner"), "");
    for export in ["crossmnt", "nohide"] {
        let inner = format!("/mnt/{export}/inner");
        assert_eq!(guest.run(&format!("cat {inner}/file")), format!("{export}/inner"));
        // Inode numbers repeat between file systems, so the client must see two of them.
        guest.run(&format!("mountpoint -q {inner}"));
    }
    guest.run("echo new > /mnt/crossmnt/inner/new");
    assert_eq!(folder.shell("cat crossmnt/inner/new"), "new");
    let refusal = guest.run("! touch /mnt/nohide/inner/new 2>&1");
    assert!(refusal.ends_with("Read-only file system"), "{refusal}");

    assert_eq!(guest.run("cat /mnt/mounted/file"), "mounted");
    let refusal = guest.run(&format!("! mount -o {options} server:{top}/unmounted /media 2>&1"));
    assert!(refusal.contains("No such file or directory"), "{refusal}");
}
