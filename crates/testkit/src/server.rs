//! Runs the `tabard` binary for one test.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Output, Stdio};

use rustix::process::Signal;
use socket2::Socket;
use tempfile::TempDir;

use crate::log::{Log, read_text};
use crate::ports::reserve_port;
use crate::smb::PASSWORD;
use crate::{process, wait_for};

/// How a server is to be run. By default: as root, on a free port of 127.0.0.1, with a new state
/// folder, and with no use of rpcbind.
pub struct Launch {
    binary: PathBuf,
    exports: Option<String>,
    args: Vec<OsString>,
    environment: Vec<(String, String)>,
    user: Option<(u32, u32)>,
    listen: Vec<IpAddr>,
    port: Option<u16>,
    smb_port: Option<u16>,
    state: Option<PathBuf>,
    rpcbind: bool,
}

impl Launch {
    /// The text of the exports file.
    pub fn exports(self, text: impl Into<String>) -> Self {
        Self { exports: Some(text.into()), ..self }
    }

    /// Further arguments to `tabard serve`.
    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    /// Runs as this user, with no further groups and no capabilities.
    pub fn user(self, uid: u32, gid: u32) -> Self {
        Self { user: Some((uid, gid)), ..self }
    }

    /// The `--listen` flags. With none, the server chooses.
    pub fn listen(self, addresses: impl IntoIterator<Item = IpAddr>) -> Self {
        Self { listen: addresses.into_iter().collect(), ..self }
    }

    pub fn port(self, port: u16) -> Self {
        Self { port: Some(port), ..self }
    }

    pub fn smb_port(self, port: u16) -> Self {
        Self { smb_port: Some(port), ..self }
    }

    pub fn state(self, folder: impl Into<PathBuf>) -> Self {
        Self { state: Some(folder.into()), ..self }
    }

    /// Lets the server register with rpcbind or take port 111. Only for a private network.
    pub fn rpcbind(self) -> Self {
        Self { rpcbind: true, ..self }
    }

    /// Returns once the server listens.
    pub fn start(self) -> Server {
        self.try_start().unwrap_or_else(|refusal| panic!("the server did not start: {refusal:?}"))
    }

    pub fn try_start(self) -> Result<Server, Refusal> {
        let folder = TempDir::with_prefix("tabard-server-").expect("a temporary folder");
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).expect("chmod");
        if let Some((uid, gid)) = self.user {
            chown(&folder, Some(uid), Some(gid)).expect("chown, which needs root");
        }
        let [(port, for_nfs), (smb_port, for_smb)] =
            [self.port, self.smb_port].map(|port| port.map_or_else(reserve_port, |it| (it, None)));
        let mut server = Server {
            address: (Ipv4Addr::LOCALHOST, port).into(),
            smb_port,
            launch: self,
            log: Log::within(folder.path()),
            folder,
            child: None,
            _reservations: [for_nfs, for_smb],
        };
        if let Some(text) = &server.launch.exports {
            server.write_exports(text);
        }
        server.try_start().map(|()| server)
    }
}

/// A server that exited instead of listening.
#[derive(Debug)]
pub struct Refusal {
    pub code: Option<i32>,
    pub log: String,
}

/// A running server. It dies when this is dropped or the thread that started it ends.
pub struct Server {
    launch: Launch,
    folder: TempDir,
    address: SocketAddr,
    smb_port: u16,
    child: Option<Child>,
    log: Log,
    _reservations: [Option<Socket>; 2],
}

impl Server {
    /// Tests of the `tabard` crate find `binary` in `env!("CARGO_BIN_EXE_tabard")`.
    pub fn launch(binary: impl Into<PathBuf>) -> Launch {
        Launch {
            binary: binary.into(),
            exports: None,
            args: Vec::new(),
            environment: Vec::new(),
            user: None,
            listen: vec![Ipv4Addr::LOCALHOST.into()],
            port: None,
            smb_port: None,
            state: None,
            rpcbind: false,
        }
    }

    /// The first address that the server listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }

    /// Where SMB is served, once an export has `smb=`.
    pub fn smb_address(&self) -> SocketAddr {
        (self.address.ip(), self.smb_port).into()
    }

    /// Adds an SMB user whose password is [`PASSWORD`].
    pub fn add_user(&self, name: &str, uid: u32, gid: u32) {
        self.add_user_with(name, &["--uid", &uid.to_string(), "--gid", &gid.to_string()]);
    }

    /// The same, with any flags of `tabard user add`.
    pub fn add_user_with(&self, name: &str, flags: &[&str]) {
        fs::write(self.file("password"), PASSWORD).expect("a file for the password");
        let mut command = self.command();
        command.args(["user", "add", name]).args(flags).arg("--state").arg(self.state());
        let output = command.stdin(File::open(self.file("password")).expect("it exists")).output();
        assert!(output.as_ref().is_ok_and(|it| it.status.success()), "{output:?}");
    }

    pub fn pid(&self) -> u32 {
        self.child.as_ref().expect("a running server").id()
    }

    pub fn state(&self) -> PathBuf {
        self.launch.state.clone().unwrap_or_else(|| self.file("state"))
    }

    pub fn exports_file(&self) -> PathBuf {
        self.file("exports")
    }

    /// What the server has written to stderr since it last started.
    pub fn log(&self) -> String {
        self.log.latest()
    }

    pub fn stdout(&self) -> String {
        read_text(&self.file("stdout"))
    }

    /// The first line of the log that contains `text`, once there is one.
    pub fn wait_for_log(&self, text: &str) -> String {
        self.log.wait_for(text)
    }

    /// Runs `tabard ARGS --state DIR` as the server's user.
    pub fn run(&self, args: &[&str]) -> Output {
        self.command().args(args).arg("--state").arg(self.state()).output().expect("setpriv")
    }

    /// Replaces the exports file, and leaves the server unaware.
    pub fn write_exports(&self, text: &str) {
        fs::write(self.exports_file(), text).expect("a writable exports file");
    }

    /// Replaces the exports file and returns once the server has loaded it.
    pub fn reload(&self, exports: &str) {
        self.write_exports(exports);
        let output = self.run(&["reload"]);
        assert!(output.status.success(), "reload failed: {output:?}");
    }

    pub fn signal(&self, signal: Signal) {
        process::send(self.child.as_ref().expect("a running server"), signal);
    }

    /// Sends SIGTERM and waits for the exit.
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait()
    }

    pub fn wait(&mut self) -> ExitStatus {
        wait_for("the server to exit", || self.exit_status())
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        process::kill(&mut self.child);
    }

    /// `kill -9` if it runs, then a new start on the same port and state folder.
    pub fn restart(&mut self) {
        self.try_restart().unwrap_or_else(|refusal| panic!("no restart: {refusal:?}"));
    }

    pub fn try_restart(&mut self) -> Result<(), Refusal> {
        self.kill();
        self.try_start()
    }

    fn try_start(&mut self) -> Result<(), Refusal> {
        self.child = Some(self.serve_command().stderr(self.log.begin()).spawn().expect("setpriv"));
        let line = wait_for("the server to listen", || match self.exit_status() {
            Some(status) => Some(Err(Refusal { code: status.code(), log: self.log() })),
            None => self.log.line_with(READY).map(Ok),
        })?;
        let first = line.split_once(READY).and_then(|(_, rest)| rest.split([',', ' ', '"']).next());
        self.address = first.and_then(|text| text.parse().ok()).expect("an address in the log");
        Ok(())
    }

    fn serve_command(&self) -> Command {
        let mut command = self.command();
        command.arg("serve").args(&self.launch.args).arg("--state").arg(self.state());
        command.args(["--port", &self.port().to_string()]);
        command.args(["--smb-port", &self.smb_port.to_string()]);
        for address in &self.launch.listen {
            command.args(["--listen", &address.to_string()]);
        }
        if self.launch.exports.is_some() {
            command.arg("--exports").arg(self.exports_file());
        }
        if !self.launch.rpcbind {
            command.arg("--no-rpcbind");
        }
        let stdout = File::options().create(true).append(true).open(self.file("stdout"));
        command.stdout(stdout.expect("a file for stdout"));
        command
    }

    /// setpriv keeps its capabilities up to the `exec`, so any user reaches the binary.
    fn command(&self) -> Command {
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig", "KILL"]).stdin(Stdio::null());
        if let Some((uid, gid)) = self.launch.user {
            command.args([format!("--reuid={uid}"), format!("--regid={gid}")]);
            command.args(["--clear-groups", "--inh-caps=-all", "--bounding-set=-all"]);
        }
        command.arg(&self.launch.binary).envs(self.launch.environment.iter().cloned());
        command
    }

    fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.child.as_mut()?.try_wait().expect("wait")?;
        self.child = None;
        Some(status)
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        self.log.review(format_args!("the server on {}", self.address));
    }
}

pub(crate) const READY: &str = "listening on ";
