//! An OpenSSH server that admits the caller, with keys that are made for the run.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;
use testkit::{Kdc, shell, wait_for_port};

use super::process::Daemon;
use super::realm::USER;
use super::version_of;

const PORT: u16 = 3022;

pub(crate) struct Sshd {
    server: Daemon,
    keys: TempDir,
}

impl Sshd {
    /// Needs the [realm](super::realm)'s names.
    pub(crate) fn start() -> Self {
        let keys = super::folder();
        let (top, host) = (keys.path().display(), Kdc::HOST);
        shell(&format!(
            r#"mkdir -p /run/sshd; cd "{top}"
            for key in host user; do ssh-keygen -q -t ed25519 -N '' -f $key; done
            chmod 644 user.pub; echo "[{host}]:{PORT} $(<host.pub)" > known"#
        ));
        let server = format!(
            r#"ListenAddress 127.0.0.1:{PORT}
            HostKey "{top}/host"
            AuthorizedKeysFile "{top}/user.pub"
            AuthenticationMethods publickey
            AllowUsers {USER}
            StrictModes no
            PidFile none
            LogLevel FATAL
            Subsystem sftp internal-sftp
            "#
        );
        let client = format!(
            r#"Port {PORT}
            User {USER}
            IdentityFile "{top}/user"
            IdentityAgent none
            UserKnownHostsFile "{top}/known"
            BatchMode yes
            "#
        );
        for (name, text) in [("sshd_config", server), ("ssh_config", client)] {
            fs::write(keys.path().join(name), text).expect("writing the settings");
        }
        // A session's process outlives its parent. Its time is counted only if sshd, as process 1
        // of a namespace, inherits it.
        let mut command = Command::new("unshare");
        command.args(["--pid", "--kill-child", "/usr/sbin/sshd"]);
        let server = Daemon::start(command.arg("-Def").arg(keys.path().join("sshd_config")));
        wait_for_port(PORT);
        Self { server, keys }
    }

    pub(crate) fn pid(&self) -> u32 {
        let children = format!("/proc/{0}/task/{0}/children", self.server.pid());
        fs::read_to_string(children).ok().and_then(|pid| pid.trim().parse().ok()).expect("sshd")
    }

    /// What scp calls a path on the server.
    pub(crate) fn remote(path: &Path) -> String {
        format!("{}:{}", Kdc::HOST, path.display())
    }

    pub(crate) fn copy(&self, from: &str, to: &str) {
        let mut command = Command::new("scp");
        command.arg("-rF").arg(self.keys.path().join("ssh_config")).args([from, to]);
        let output = command.output().expect("starting scp");
        assert!(output.status.success(), "{command:?}: {output:?}");
    }

    pub(crate) fn version() -> String {
        version_of("openssh-server")
    }
}
