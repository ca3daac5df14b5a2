//! A throw-away machine that runs systemd and has the package, with the guest as its client.

use std::thread;

use tempfile::TempDir;
use testkit::{Guest, shell};

const BOOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/installed/boot");
const UNSHARE: &str = "unshare --pid --kill-child --mount --uts --ipc";
/// Where scripts/package leaves it.
const PACKAGE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/../package/tabard_*.deb");

/// Puts Alice and Bob, with the ids 1000 and 1001, in place of the host's people.
pub(crate) const ADD_USERS: &str = r"sed -Ei '/^[^:]*:[^:]*:1[0-9]{3}:/d' /etc/passwd /etc/group
    id=1000
    for name in alice bob; do
        echo $name:x:$id:$id::/home/$name:/bin/bash >> /etc/passwd; echo $name:x:$id: >> /etc/group
        install -d -o $id -g $id /home/$name; id=$((id + 1))
    done";

pub(crate) struct Machine<'a> {
    pub(crate) client: &'a mut Guest,
    /// Made for it on the host. `None` if it runs inside the guest.
    cgroup: Option<String>,
    systemd: String,
    scratch: TempDir,
}

impl<'a> Machine<'a> {
    /// On the host's kernel, which is quick. It has the test's network.
    pub(crate) fn beside(client: &'a mut Guest) -> Self {
        let cgroup = shell(
            "top=$(findmnt --types cgroup2 --first-only --noheadings --output TARGET)
             mktemp -d \"$top$(sed -n 's/^0:://p' /proc/self/cgroup)/test-XXXXXX\"",
        );
        let start = format!(
            "chmod 755 {cgroup}; echo $BASHPID > {cgroup}/cgroup.procs
             exec {UNSHARE} --cgroup {BOOT} $scratch shared"
        );
        Self::boot(client, Some(cgroup), &start)
    }

    /// On the guest's kernel, which has an NFS server and all of cgroup v2. It has the guest's network.
    pub(crate) fn inside(client: &'a mut Guest) -> Self {
        client.run(&format!(
            "modprobe -a loop ext4; mount -t cgroup2 cgroup2 /sys/fs/cgroup
             echo '127.0.0.1 localhost\n{} server' > /etc/hosts",
            Guest::IPV4
        ));
        Self::boot(client, None, &format!("exec {UNSHARE} {BOOT} $scratch own"))
    }

    fn boot(client: &'a mut Guest, cgroup: Option<String>, start: &str) -> Self {
        let scratch = TempDir::new().unwrap();
        let mut this = Self { client, cgroup, systemd: String::new(), scratch };
        this.systemd = this.outside(&format!(
            "scratch=$(mktemp -d)
             ({start}) &> $scratch/log < /dev/null &
             until pid=$(pgrep -P $! -x systemd) && [[ -e /proc/$pid/root/run/systemd/private ]]; do
                 kill -0 $! || {{ cat $scratch/log; false; }}; sleep 0.5
             done
             echo $pid"
        ));
        this.run("systemctl is-system-running --wait || { journalctl --lines 60; false; }");
        this.run(ADD_USERS);
        this
    }

    /// Puts the package into root's home, with `suffix` after its version. It is not compressed,
    /// which spares the guest's processor.
    pub(crate) fn fetch_package(&mut self, suffix: &str) {
        let file = format!("{}/tabard_{suffix}.deb", self.scratch.path().display());
        shell(&format!(
            "cd $(mktemp -d); dpkg-deb --raw-extract {PACKAGE} files
             sed -i '/^Version:/s/$/{suffix}/' files/DEBIAN/control
             dpkg-deb -Znone --build files {file}; rm -r files"
        ));
        self.outside(&format!("cd /proc/{}/root/root; rm -f *.deb; cp {file} .", self.systemd));
    }

    pub(crate) fn install(&mut self, suffix: &str) {
        self.fetch_package(suffix);
        self.run("dpkg --install tabard_*.deb; rm tabard_*.deb");
    }

    pub(crate) fn copy_in(&mut self, files: &str, to: &str) {
        self.outside(&format!("cp --recursive {files} /proc/{}/root{to}", self.systemd));
    }

    /// Runs a script as root, and returns all that it printed. Panics if any command fails.
    #[track_caller]
    pub(crate) fn run(&mut self, script: &str) -> String {
        let (has_worked, said) = self.attempt("root", &format!("set -euo pipefail\n{script}"));
        assert!(has_worked, "{script}\nfailed: {said}");
        said
    }

    #[track_caller]
    pub(crate) fn refusal(&mut self, command: &str) -> String {
        let (has_worked, said) = self.attempt("root", command);
        assert!(!has_worked, "{command}\nworked: {said}");
        said
    }

    /// Whether a command works for `user` in a new shell, and all that it prints.
    pub(crate) fn attempt(&mut self, user: &str, command: &str) -> (bool, String) {
        let enter = format!("nsenter --target {} --all {}", self.systemd, login(user));
        outcome(&self.outside(&recorded(&enter, &format!("cd\n{command}"))))
    }

    /// A property of a unit.
    pub(crate) fn show(&mut self, unit: &str, property: &str) -> String {
        self.run(&format!("systemctl show --value --property {property} {unit}"))
    }

    #[track_caller]
    pub(crate) fn wait_until(&mut self, condition: &str) {
        self.run(&format!("until {condition}; do ((SECONDS < 120)); sleep 0.3; done"));
    }

    #[track_caller]
    fn outside(&mut self, script: &str) -> String {
        if self.cgroup.is_some() { shell(script) } else { self.client.run(script) }
    }
}

impl Drop for Machine<'_> {
    fn drop(&mut self) {
        let Some(cgroup) = self.cgroup.clone() else { return };
        if thread::panicking() && !self.systemd.is_empty() {
            eprintln!("{}", self.attempt("root", "journalctl --lines 60").1);
        }
        shell(&format!(
            "echo 1 > {cgroup}/cgroup.kill
             until grep -qx 'populated 0' {cgroup}/cgroup.events; do sleep 0.1; done
             find {cgroup} -type d -delete"
        ));
    }
}

/// What goes before a program to run it as `user`.
pub(crate) fn login(user: &str) -> String {
    let group = if user == "root" { "0" } else { user };
    format!("setpriv --reuid={user} --regid={group} --init-groups --reset-env")
}

/// A script that runs `command` after `prefix` and never fails. [`outcome`] reads what it prints.
pub(crate) fn recorded(prefix: &str, command: &str) -> String {
    let quoted = command.replace('\'', r"'\''");
    format!(
        "said=$(mktemp); status=0; umask 022
         {prefix} bash -c '{quoted}' &>> $said < /dev/null || status=$?
         echo \"$status:$(<$said)\""
    )
}

pub(crate) fn outcome(printed: &str) -> (bool, String) {
    let (status, said) = printed.split_once(':').unwrap();
    (status == "0", said.into())
}
