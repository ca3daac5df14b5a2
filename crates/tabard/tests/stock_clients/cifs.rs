//! The kernel's SMB client.

use std::time::SystemTime;

use testkit::smb::PASSWORD;
use testkit::{Guest, Kdc, Launch, Server, with_guest};

use crate::setup::{ALICE, Folder, tabard};

/// A real tree, to which are added a large file and names that Windows cannot spell.
const TREE: &str = r#"mkdir tree; cp -rLp /usr/share/perl/*.*.*/Pod/Simple /usr/share/common-licenses tree
    head -c 3000001 /dev/urandom > tree/large
    mkdir tree/empty
    touch -d 1975-06-01 tree/{'what? <a:b>','dot.','Größe €'}"#;

/// Whole seconds: the protocol has no nanoseconds.
const DESCRIBE: &str = "find tree -type f -printf '%Ts %s %p\\n' | LC_ALL=C sort";

/// Alice's share, and a tree to copy there.
struct Site {
    share: Folder,
    originals: Folder,
    _server: Server,
}

#[test]
fn a_tree_travels_intact() {
    with_guest(|guest| {
        let site = Site::start(tabard());
        site.mount_with_password(guest, "vers=3.1.1");
        site.copy_in_and_out(guest);
        site.use_features(guest);
        for options in ["vers=2.1", "vers=3.1.1,seal"] {
            site.mount_with_password(guest, options);
            site.exchange_data(guest);
        }
    });
}

#[test]
#[ignore = "slow: scripts/test -- --ignored"]
fn a_tree_travels_intact_in_every_dialect() {
    with_guest(|guest| {
        let site = Site::start(tabard());
        for options in ["2.0", "2.1", "3.0", "3.0,seal", "3.02", "3.1.1,seal"] {
            site.mount_with_password(guest, &format!("vers={options}"));
            site.copy_in_and_out(guest);
        }
    });
}

#[test]
#[ignore = "slow: scripts/test -- --ignored"]
fn a_tree_travels_intact_with_kerberos() {
    with_guest(|guest| {
        let kdc = Kdc::start_with(Guest::HOST_IPV4, Kdc::AES_SHA1);
        let _accounts = Folder::with(&format!(
            "grep -E '^(root|nobody):' /etc/passwd > passwd
            echo alice:x:{}::/:/bin/sh >> passwd
            mount --bind passwd /etc/passwd",
            ALICE.on_server
        ));
        let site = Site::start(tabard().args(["--keytab"]).args([kdc.add_service("cifs/server")]));
        kdc.add_user("alice");
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
        guest.run(&format!(
            "rm /etc/krb5.conf; cp {:?} /etc/krb5.conf; date -s @{now}; kinit alice <<< {}",
            kdc.config(),
            Kdc::PASSWORD
        ));
        for options in ["2.1", "3.1.1", "3.1.1,seal"] {
            site.mount(guest, &format!("vers={options},sec=krb5i,cruid=0"));
            site.copy_in_and_out(guest);
        }
    });
}

impl Site {
    fn start(server: Launch) -> Self {
        let share = Folder::with(&format!("chown {} .", ALICE.on_server));
        let exports = format!("{} {}(rw,smb=home)", share.path(), Guest::IPV4);
        let server = server.exports(exports).listen([]).smb_port(445).start();
        let (uid, gid) = ALICE.on_server.split_once(':').unwrap();
        server.add_user_with("alice", &["--uid", uid, "--gid", gid]);
        Self { share, originals: Folder::with(TREE), _server: server }
    }

    fn mount_with_password(&self, guest: &mut Guest, options: &str) {
        self.mount(guest, &format!("{options},user=alice,pass={PASSWORD}"));
    }

    /// In place of an earlier mount, and on a connection of its own.
    fn mount(&self, guest: &mut Guest, options: &str) {
        guest.run(&format!(
            "if [[ $(</proc/mounts) = *' /mnt cifs'* ]]; then umount /mnt; fi
            mount -t cifs -o {options},nosharesock,iocharset=utf8 //server/home /mnt"
        ));
        let connection = guest.run("echo \"$(</proc/fs/cifs/DebugData)\"");
        assert!(connection.contains(" signed"), "{connection}");
        assert_eq!(connection.contains("ncrypted"), options.contains("seal"), "{connection}");
    }

    /// The copy that comes out is another than went in, so that no cache can supply it.
    fn copy_in_and_out(&self, guest: &mut Guest) {
        let (from, expected) = (self.originals.path(), self.originals.shell(DESCRIBE));
        guest.run(&format!("cp -r --preserve=timestamps {from}/tree /mnt"));
        self.share.shell(&format!("diff -r {from}/tree tree"));
        assert_eq!(self.share.shell(DESCRIBE), expected);
        assert_eq!(self.share.shell("find . -printf '%U:%G\\n' | sort -u"), ALICE.on_server);

        self.share.shell("mkdir out; cp -a tree out; chown --reference=. out");
        let copied = guest.run(&format!(
            "cd $(mktemp -d); cp -r --preserve=timestamps /mnt/out/tree .
            diff -r {from}/tree tree
            {DESCRIBE}
            rm -r /mnt/tree /mnt/out"
        ));
        assert_eq!(copied, expected);
        assert_eq!(self.share.shell("ls -A"), "");
    }

    fn exchange_data(&self, guest: &mut Guest) {
        self.share.shell("rm -f in out; head -c 3000001 /dev/urandom > in");
        guest.run("dd if=/mnt/in of=/mnt/out bs=2M conv=fsync status=none");
        self.share.shell("cmp in out");
    }

    fn use_features(&self, guest: &mut Guest) {
        self.share.shell("head -c 3000000 /dev/urandom > data; echo bytes > $'caf\\xe9'");
        let told = guest.run(
            "cd /mnt; cat caf*
            cp DATA copy
            fallocate --punch-hole --offset 1MiB --length 1MiB copy
            ln copy link; mv link moved; stat -c %h moved
            setfattr -n user.colour -v red copy; getfattr --only-values -n user.colour copy",
        );
        assert_eq!(told, "bytes\n2\nred");
        self.share.shell(
            "cmp -n 1MiB data copy; cmp -n 1MiB copy /dev/zero 1MiB; cmp -i 2MiB data moved
            (( $(stat -c %b copy) < $(stat -c %b data) ))
            [[ $(getfattr --only-values -n user.colour copy) = red ]]",
        );
    }
}
