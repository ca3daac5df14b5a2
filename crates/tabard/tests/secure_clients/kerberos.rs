//! `sec=krb5`, `krb5i` and `krb5p`, through rpc.gssd and a real KDC.

use std::fs::File;
use std::time::SystemTime;

use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::Errno;
use testkit::{Guest, Job, Kdc, Server, shell, with_guest};

use crate::exchange_data;
use crate::setup::{
    ALICE, BOB, Folder, RANGE_MAP, User, mount, start_client_daemons, usual_server,
};

const FLAVOURS: [&str; 3] = ["krb5", "krb5i", "krb5p"];
const USERS: [(&str, User); 2] = [("alice", ALICE), ("bob", BOB)];
/// Has no ticket.
const STRANGER: u32 = 1003;
/// Another account in the guest, from which Bob logs in.
const SECOND_LOGIN: u32 = 1500;
/// Seconds. Enough for a slow guest to open and lock three files.
const SHORT_TICKET: u32 = 60;
/// Seconds. A client renews with a third of it left, in which a slow guest must get a context.
const LEASE: u32 = 60;
/// Seconds by which the server lets a context outlast its ticket.
const CLOCK_SKEW: u32 = 5;

struct Site {
    kdc: Kdc,
    server: Server,
    /// Exported with every flavour, mapping and cloaking.
    home: Folder,
    /// Exported with krb5p alone.
    vault: Folder,
    _accounts: Folder,
}

#[test]
fn the_kernel_mounts_with_kerberos() {
    with_guest(|guest| {
        let site = Site::start();
        join_realm(guest, &site.kdc);
        data_travels_with_every_flavour(guest, &site);
        only_the_flavour_that_is_asked_for_gets_in(guest, &site);
        users_are_mapped_and_cloaked(guest, &site);
    });
}

#[test]
fn state_belongs_to_a_node_and_outlives_a_ticket() {
    with_guest(|guest| {
        let site = Site::start();
        join_realm(guest, &site.kdc);
        nodes_behind_one_address_keep_separate_state(guest, &site);
        locks_and_writes_outlive_a_ticket(guest, &site);
    });
}

impl Site {
    fn start() -> Self {
        let kdc = Kdc::start_with(Guest::HOST_IPV4, Kdc::AES_SHA1);
        kdc.set_default(&format!("clockskew = {CLOCK_SKEW}"));
        let accounts = Folder::with("grep -E '^(root|nobody|statd|_rpc):' /etc/passwd > passwd");
        for (name, user) in USERS {
            kdc.add_user(name);
            accounts.shell(&format!("echo {name}:x:{}::/:/bin/sh >> passwd", user.on_server));
        }
        accounts.shell("mount --bind passwd /etc/passwd");
        let [home, vault] = ["chmod 777 ."; 2].map(Folder::with);
        let exports = format!(
            "{} *(rw,sec=krb5:krb5i:krb5p,{RANGE_MAP},cloak_list = uid +000 21000 21999)
             {} *(rw,sec=krb5p)",
            home.path(),
            vault.path()
        );
        let server = usual_server(&exports)
            .args(["--lease", &LEASE.to_string()])
            .args(["--keytab"])
            .args([kdc.keytab()]);
        Self { server: server.start(), kdc, home, vault, _accounts: accounts }
    }

    fn is_locked(&self, name: &str) -> bool {
        let file = File::options().write(true).open(format!("{}/{name}", self.home.path()));
        fcntl_lock(file.unwrap(), FlockOperation::NonBlockingLockExclusive) == Err(Errno::AGAIN)
    }
}

fn join_realm(guest: &mut Guest, kdc: &Kdc) {
    let accounts = shell("grep -v -E '^(alice|bob):' /etc/passwd");
    guest.run(&format!("rm /etc/passwd /etc/krb5.conf; echo '{accounts}' > /etc/passwd"));
    let users = USERS.map(|(name, user)| (name, user.in_guest));
    for (name, id) in users.into_iter().chain([("stranger", STRANGER), ("second", SECOND_LOGIN)]) {
        guest.run(&format!("echo {name}:x:{id}:{id}::/:/bin/sh >> /etc/passwd"));
    }
    guest.run(&format!(
        "cp {:?} /etc/krb5.conf; cp {:?} /etc/krb5.keytab; modprobe -a rpcsec_gss_krb5 nfsv4",
        kdc.config(),
        kdc.add_service("nfs/image")
    ));
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    guest.run(&format!("date -s @{now} > /dev/null; {START_GSSD}"));
    start_client_daemons(guest);
    USERS.into_iter().for_each(|user| kinit(guest, user, ""));
}

const START_GSSD: &str = "mkdir -p /run/rpc_pipefs; mount -t rpc_pipefs sunrpc /run/rpc_pipefs
    rpc.gssd -p /run/rpc_pipefs";

fn kinit(guest: &mut Guest, (name, user): (&str, User), flags: &str) {
    guest.run_as(user.in_guest, &format!("kinit {flags} {name} <<< {} > /dev/null", Kdc::PASSWORD));
}

fn flavour_in_use(guest: &mut Guest) -> String {
    guest.run("[[ $(</proc/mounts) =~ ' /mnt nfs'.*,sec=([a-z0-9]+) ]]; echo ${BASH_REMATCH[1]}")
}

fn data_travels_with_every_flavour(guest: &mut Guest, site: &Site) {
    for version in ["3", "4.0", "4.2"] {
        for flavour in FLAVOURS {
            mount(guest, site.home.path(), &format!("vers={version},sec={flavour}"), "/mnt");
            assert_eq!(flavour_in_use(guest), flavour);
            exchange_data(guest, ALICE, "/mnt", &site.home);
            guest.run("umount /mnt");
        }
    }
}

fn only_the_flavour_that_is_asked_for_gets_in(guest: &mut Guest, site: &Site) {
    let vault = site.vault.path();
    for version in ["3", "4.2"] {
        for weaker in ["sys", "krb5i"] {
            let script = format!("mount -t nfs -o vers={version},sec={weaker} server:{vault} /mnt");
            let said = guest.failure(0, &script);
            assert!(said.contains("access denied") || said.contains("not permitted"), "{said}");
        }
        mount(guest, vault, &format!("vers={version}"), "/mnt");
        assert_eq!(flavour_in_use(guest), "krb5p");
        let said = guest.failure(STRANGER, "mkdir /mnt/uninvited");
        assert!(said.contains("Permission denied"), "{said}");
        guest.run("mkdir /mnt/of-root; umount /mnt");
        assert_eq!(site.vault.shell("stat -c %u of-root; rmdir of-root"), "65534");
    }
}

fn users_are_mapped_and_cloaked(guest: &mut Guest, site: &Site) {
    for version in ["3", "4.2"] {
        site.home.shell("rm -f ./*");
        let options = format!("vers={version},sec=krb5i,lookupcache=none,noac");
        mount(guest, site.home.path(), &options, "/mnt");
        for (name, user) in USERS {
            let script = format!("echo mine > /mnt/{name}; stat -c %u:%g /mnt/{name}");
            assert_eq!(guest.run_as(user.in_guest, &script), format!("{0}:{0}", user.in_guest));
            assert_eq!(site.home.shell(&format!("stat -c %u:%g {name}")), user.on_server);
        }
        assert_eq!(guest.run_as(BOB.in_guest, "ls /mnt"), "bob");
        for script in ["cat /mnt/alice", "rm /mnt/alice"] {
            assert!(guest.failure(BOB.in_guest, script).contains("No such file"));
        }
        // The ticket says who calls, and not the id on the client.
        kinit(guest, ("bob", User { in_guest: SECOND_LOGIN, ..BOB }), "");
        guest.run_as(SECOND_LOGIN, "echo also >> /mnt/bob");
        assert_eq!(site.home.shell("cat bob"), "mine\nalso");
        guest.run("umount /mnt");
    }
}

/// `enter` is a command that runs another in the right namespaces.
fn as_alice(enter: &str, script: &str) -> String {
    let id = ALICE.in_guest;
    format!("{enter} setpriv --reuid {id} --regid {id} --clear-groups bash -ec '{script}'")
}

/// A process of Alice's that has locked a file and written to it, and will write again.
struct Writer {
    job: Job,
    signal: String,
}

impl Writer {
    fn start(guest: &mut Guest, enter: &str, file: &str) -> Self {
        let signal = guest.run("name=/run/home/go-$BASHPID; mkfifo -m 666 $name; echo $name");
        // A write fails with EIO if the client knows that it has lost the lock.
        let script = format!(
            "exec 3>> {file}; flock -n 3; echo before >&3; sync {file}; : > {signal}.ready
            read < {signal}; echo after >&3; sync {file}; flock --unlock 3"
        );
        // A failure shows when it is finished, and must not keep the test from getting there.
        let script = format!("{} || {{ : > {signal}.ready; false; }}", as_alice(enter, &script));
        let job = guest.start(0, &script);
        guest.run(&format!("until [[ -e {signal}.ready ]]; do sleep 0.2; done"));
        Self { job, signal }
    }

    fn finish(self, guest: &mut Guest) {
        guest.run(&format!("echo 1<> {}", self.signal));
        guest.finish(self.job);
    }
}

/// Starts a machine of its own name and network inside the guest, which is its router. Returns the
/// command that enters it.
fn start_node(guest: &mut Guest, number: u8, site: &Site) -> String {
    let pid = guest.run(
        "unshare --net --uts --mount sleep infinity &> /dev/null &
        until [[ $(</proc/$!/comm) == sleep ]]; do sleep 0.2; done; echo $!",
    );
    let enter = format!("nsenter --target {pid} --net --uts --mount");
    guest.run(&format!(
        "ip -batch - <<< 'link add node{number} type veth peer name uplink netns {pid}
            address add 10.0.{number}.1/24 dev node{number}
            link set node{number} up'
        {enter} bash -ec \"echo node{number} > /proc/sys/kernel/hostname
            ip -batch - <<< 'link set lo up
                address add 10.0.{number}.2/24 dev uplink
                link set uplink up
                route add default via 10.0.{number}.1'
            mount -t tmpfs tmpfs /tmp; umount --lazy /run/rpc_pipefs; {START_GSSD}
            mount -t nfs -o vers=4.2,sec=krb5p server:{} /mnt
            kinit -c /tmp/krb5cc_{id} alice <<< {} > /dev/null; chown {id} /tmp/krb5cc_{id}\"",
        site.home.path(),
        Kdc::PASSWORD,
        id = ALICE.in_guest,
    ));
    enter
}

fn nodes_behind_one_address_keep_separate_state(guest: &mut Guest, site: &Site) {
    guest.run(
        "echo 1 > /proc/sys/net/ipv4/ip_forward
        nft 'table ip nat { chain out {
            type nat hook postrouting priority srcnat; oif eth0 masquerade; }; }'",
    );
    // If the server took the second node for the first one restarted, it would drop this lock.
    let first = start_node(guest, 1, site);
    let on_first = Writer::start(guest, &first, "/mnt/first");
    let second = start_node(guest, 2, site);
    let on_second = Writer::start(guest, &second, "/mnt/second");
    // Each must keep up a lease of its own.
    guest.run(&format!("sleep {}", LEASE + 10));
    let peers =
        shell("ss -Htn state established sport = 2049 | awk '{ print $4 }' | cut -d : -f 1");
    assert_eq!(peers, [Guest::IPV4; 2].join("\n"));

    for (node, file) in [(&first, "second"), (&second, "first")] {
        let script = as_alice(node, &format!("exec 3>> /mnt/{file}; flock -n -E 9 3 || echo $?"));
        assert_eq!(guest.run(&script), "9");
    }
    on_second.finish(guest);
    guest.run(&format!("{second} umount /mnt"));
    assert!(site.is_locked("first") && !site.is_locked("second"));
    on_first.finish(guest);
    guest.run(&format!("{first} umount /mnt"));
    assert_eq!(site.home.shell("cat first second"), "before\nafter\nbefore\nafter");
}

fn locks_and_writes_outlive_a_ticket(guest: &mut Guest, site: &Site) {
    const VERSIONS: [&str; 3] = ["3", "4.0", "4.2"];
    // So the machine's own contexts, which keep its lease, run out as well.
    site.kdc.admin(&format!("modprinc -maxlife {SHORT_TICKET}s nfs/{}", Kdc::HOST));
    guest.run("rm -f /tmp/krb5ccmachine_*");
    for version in VERSIONS {
        mount(
            guest,
            site.home.path(),
            &format!("vers={version},sec=krb5i"),
            &format!("/mnt/{version}"),
        );
    }
    kinit(guest, USERS[0], &format!("-l {SHORT_TICKET}s"));
    let writers =
        VERSIONS.map(|version| Writer::start(guest, "", &format!("/mnt/{version}/{version}")));

    guest.run_as(
        ALICE.in_guest,
        &format!("while klist -s; do sleep 1; done; sleep {}", 2 * CLOCK_SKEW + LEASE),
    );
    for version in VERSIONS {
        let said = guest.failure(ALICE.in_guest, &format!("mkdir /mnt/{version}/late"));
        assert!(said.contains("Key has expired") || said.contains("Permission denied"), "{said}");
        assert!(site.is_locked(version), "version {version} lost its lock");
    }
    kinit(guest, USERS[0], "");
    for (version, writer) in VERSIONS.into_iter().zip(writers) {
        writer.finish(guest);
        assert_eq!(site.home.shell(&format!("cat {version}")), "before\nafter");
        assert!(!site.is_locked(version), "version {version} kept its lock");
    }
    assert!(!site.server.log().contains("ERROR"));
}
