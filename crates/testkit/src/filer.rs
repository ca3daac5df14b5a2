//! NFS-Ganesha, as a filer to put Tabard in front of.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use tempfile::TempDir;

use crate::client::nfs3::Nfs3;
use crate::client::rpc::{Auth, Client, Route};
use crate::ganesha::{self, MOUNT_PORT, NFS_PORT, RPCBIND_PORT};
use crate::namespace::is_isolated;
use crate::{process, shell, wait_for_port};

/// Exports one folder over NFSv3, to reserved ports, and registers with an rpcbind of its own.
pub struct Filer {
    folder: PathBuf,
    command: Command,
    server: Option<Child>,
    _state: TempDir,
}

impl Filer {
    /// Only within [`crate::isolated`], whose end also ends its processes.
    pub fn start(folder: &Path) -> Self {
        assert!(is_isolated(), "Ganesha and rpcbind need a private network");
        shell("mkdir -p /run/rpcbind /run/ganesha; rpcbind");
        wait_for_port(RPCBIND_PORT);
        let state = tempfile::tempdir().expect("making a folder");
        let settings = format!(
            r#"NFS_CORE_PARAM {{
                Protocols = 3; NFS_Port = {NFS_PORT}; MNT_Port = {MOUNT_PORT}; Clustered = false;
                Enable_NLM = false; Enable_RQUOTA = false; Enable_UDP = false;
            }}
            NFSv4 {{ Graceless = true; RecoveryRoot = {:?}; }}
            NFS_KRB5 {{ Active_krb5 = false; }}
            EXPORT {{
                Export_Id = 1; Path = {folder:?}; FSAL {{ Name = VFS; }}
                Protocols = 3; Transports = TCP; SecType = sys; PrivilegedPort = true;
                Access_Type = RW; Squash = No_Root_Squash; MaxRead = 262144; MaxWrite = 262144;
            }}
            "#,
            state.path()
        );
        let command = ganesha::command(state.path(), &settings);
        let mut filer = Self { folder: folder.into(), command, server: None, _state: state };
        filer.restart();
        filer
    }

    /// With no ports, so that rpcbind must be asked.
    pub fn source(&self) -> String {
        format!("nfs://127.0.0.1{}", self.folder.display())
    }

    fn client(&self, auth: Auth) -> Nfs3 {
        Nfs3::new(Client::new(Route::to(SocketAddr::from((Ipv4Addr::LOCALHOST, NFS_PORT))), auth))
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        process::kill(&mut self.server);
    }

    pub fn restart(&mut self) {
        self.kill();
        self.server = Some(self.command.spawn().expect("starting Ganesha"));
        ganesha::wait_until_listening();
        self.client(Auth::None).null().expect("an answer from Ganesha");
    }
}

impl Drop for Filer {
    fn drop(&mut self) {
        self.kill();
    }
}
