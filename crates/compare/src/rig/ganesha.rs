//! NFS-Ganesha, set up to use as little CPU as it can.

use std::path::Path;
use std::process::Command;
use std::thread::available_parallelism;

use tempfile::TempDir;
use testkit::ganesha::{self, MOUNT_PORT, NFS_PORT, RPCBIND_PORT};
use testkit::{Kdc, shell, wait_for_port};

use super::process::Daemon;
use super::version_of;

pub(crate) struct Ganesha {
    server: Daemon,
    /// Ganesha serves no NFSv3 unless it can register.
    _rpcbind: Daemon,
    _state: TempDir,
}

impl Ganesha {
    /// Clients of every version mount `folder` by its own path. Kerberos needs a `keytab`.
    pub(crate) fn start(folder: &Path, keytab: Option<&Path>) -> Self {
        shell("mkdir -p /run/rpcbind /run/ganesha");
        let rpcbind = Daemon::start(Command::new("rpcbind").arg("-f"));
        wait_for_port(RPCBIND_PORT);

        let state = tempfile::tempdir().expect("making a folder");
        let settings = configuration(folder, state.path(), keytab);
        let mut command = ganesha::command(state.path(), &settings);
        let server = Daemon::start(command.env("KRB5RCACHEDIR", state.path()));
        ganesha::wait_until_listening();
        Self { server, _rpcbind: rpcbind, _state: state }
    }

    pub(crate) fn pid(&self) -> u32 {
        self.server.pid()
    }

    pub(crate) fn version() -> String {
        version_of("nfs-ganesha")
    }
}

fn configuration(folder: &Path, state: &Path, keytab: Option<&Path>) -> String {
    let (folder, state) = (folder.display(), state.display());
    let (kerberos, flavors) = keytab.map_or(("Active_krb5 = false;".into(), "sys"), |keytab| {
        let principal = format!("nfs@{}", Kdc::HOST);
        let keys = format!(r#"PrincipalName = "{principal}"; KeytabPath = {keytab:?};"#);
        (keys, "sys, krb5, krb5i, krb5p")
    });
    // With its default of 200, a cached call takes about twice the CPU.
    let workers = 2 * available_parallelism().map_or(1, usize::from);
    let sizes = ["MaxRead", "MaxWrite", "PrefRead", "PrefWrite", "PrefReaddir"];
    let sizes = sizes.map(|size| format!("{size} = {};", 1 << 20)).join(" ");
    format!(
        r#"NFS_CORE_PARAM {{
            Protocols = 3, 4; NFS_Port = {NFS_PORT}; MNT_Port = {MOUNT_PORT};
            RPC_Ioq_ThrdMax = {workers};
            Clustered = false; Enable_NFS_Stats = false;
            Enable_NLM = false; Enable_RQUOTA = false; Enable_UDP = false;
        }}
        NFSv4 {{ Graceless = true; Only_Numeric_Owners = true; RecoveryRoot = "{state}"; }}
        NFS_KRB5 {{ {kerberos} }}
        MDCACHE {{ Entries_HWMark = 500000; }}
        EXPORT {{
            Export_Id = 1; Path = "{folder}"; Pseudo = "{folder}"; FSAL {{ Name = VFS; }}
            Protocols = 3, 4; Transports = TCP; SecType = {flavors};
            Access_Type = RW; Squash = No_Root_Squash;
            {sizes}
        }}
        "#
    )
}
