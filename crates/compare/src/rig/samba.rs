//! Samba's server, with its defaults but for required signing and no printing or NetBIOS.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::TempDir;
use testkit::smb::PASSWORD;
use testkit::{shell, wait_for_port};

use super::process::Daemon;
use super::realm::USER;
use super::smbclient::SHARE;
use super::version_of;

pub(crate) const PORT: u16 = 3445;

pub(crate) struct Samba {
    server: Daemon,
    _state: TempDir,
}

impl Samba {
    /// Needs the [realm](super::realm)'s account.
    pub(crate) fn start(folder: &Path) -> Self {
        // Its databases of opens and locks are in memory, as they are on Debian.
        let state = tempfile::tempdir_in("/run").expect("making a folder");
        let settings = state.path().join("smb.conf");
        fs::write(&settings, configuration(folder, state.path())).expect("writing the settings");
        shell(&format!(
            "chmod 755 {:?}
            printf '%s\\n' {PASSWORD} {PASSWORD} | smbpasswd -c {settings:?} -s -a {USER}",
            state.path()
        ));
        let mut command = Command::new("smbd");
        command.args(["--foreground", "--configfile"]).arg(settings);
        let server = Daemon::start(command.arg("-l").arg(state.path()).stdin(Stdio::null()));
        wait_for_port(PORT);
        Self { server, _state: state }
    }

    pub(crate) fn pid(&self) -> u32 {
        self.server.pid()
    }

    pub(crate) fn version() -> String {
        version_of("samba")
    }
}

fn configuration(folder: &Path, state: &Path) -> String {
    let (folder, state) = (folder.display(), state.display());
    format!(
        "[global]
        server role = standalone server
        server signing = mandatory
        smb ports = {PORT}
        interfaces = 127.0.0.1
        bind interfaces only = yes
        disable netbios = yes
        load printers = no
        disable spoolss = yes
        private dir = {state}
        state directory = {state}
        cache directory = {state}
        lock directory = {state}
        pid directory = {state}
        ncalrpc dir = {state}/rpc

        [{SHARE}]
        path = {folder}
        read only = no
        "
    )
}
