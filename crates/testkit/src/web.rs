//! Web servers for one test, and curl to ask them.

use std::ffi::OsStr;
use std::fs;
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::Signal;
use tempfile::TempDir;

use crate::log::{Log, read_text};
use crate::ports::reserve_port;
use crate::server::READY;
use crate::{PATIENCE, process, wait_for};

/// Listens on a free port of 127.0.0.1 until it is dropped, or the thread that started it ends.
pub struct WebServer {
    child: Child,
    _folder: TempDir,
    log: Log,
    address: SocketAddr,
}

/// What curl made of one request.
#[derive(Debug)]
pub struct Download {
    /// curl's exit status, which is 0 if a whole reply came.
    pub code: i32,
    pub head: String,
    pub body: Vec<u8>,
}

impl WebServer {
    /// Serves `root`, tuned for static files. `settings` are further directives for the server.
    pub fn nginx(root: &Path, settings: &str) -> Self {
        let (folder, (port, _reservation)) = (new_folder(), reserve_port());
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path temporary;"))
            .concat();
        let config = format!(
            "daemon off; user root; pid pid; worker_processes auto; worker_rlimit_nofile 16384;
            events {{ worker_connections 4096; }}
            http {{
                {temporary} access_log off;
                sendfile on; tcp_nopush on; keepalive_requests 1000000000;
                server {{ listen 127.0.0.1:{port} reuseport backlog=4096; root {root:?}; {settings} }}
            }}"
        );
        fs::write(folder.path().join("nginx.conf"), config).expect("a writable folder");
        let mut command = dying_with_its_thread("/usr/sbin/nginx".as_ref());
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder.path());
        let mut server = Self::start(&mut command, folder, port);
        server.wait_until(|server| TcpStream::connect(server.address).is_ok());
        server
    }

    /// Runs `tabard mirror serve` or `tabard gateway`, with a new state folder.
    pub fn tabard(binary: impl AsRef<OsStr>, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        let (folder, (port, _reservation)) = (new_folder(), reserve_port());
        let mut command = dying_with_its_thread(binary.as_ref());
        command.args(args).args(["--listen", "127.0.0.1", "--port", &port.to_string()]);
        command.arg("--state").arg(folder.path().join("state"));
        let mut server = Self::start(&mut command, folder, port);
        server.wait_until(|server| server.log.line_with(READY).is_some());
        server
    }

    /// Without a slash at its end.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        self.log.latest()
    }

    /// Sends `path` as it is written.
    pub fn get(&self, path: &str, options: &[&str]) -> Download {
        let head = tempfile::NamedTempFile::new().expect("a temporary file");
        let mut curl = Command::new("curl");
        curl.args(["--disable", "--silent", "--path-as-is", "--globoff", "--noproxy", "*"]);
        curl.args(["--max-time", &PATIENCE.as_secs().to_string(), "--dump-header"]);
        let output = curl.arg(head.path()).args(options).arg(self.url() + path).output();
        let output = output.expect("curl, from the package of that name");
        let code = output.status.code().expect("an exit status");
        Download { code, head: read_text(head.path()), body: output.stdout }
    }

    /// Sends SIGTERM and waits for the exit.
    pub fn terminate(&mut self) -> ExitStatus {
        if self.exit_status().is_none() {
            process::send(&self.child, Signal::TERM);
        }
        wait_for("the web server to exit", || self.exit_status())
    }

    fn start(command: &mut Command, folder: TempDir, port: u16) -> Self {
        let mut log = Log::within(folder.path());
        let child = command.stderr(log.begin()).spawn().expect("setpriv");
        Self { child, _folder: folder, log, address: ([127, 0, 0, 1], port).into() }
    }

    fn wait_until(&mut self, is_ready: impl Fn(&Self) -> bool) {
        wait_for("the web server to listen", || {
            assert_eq!(self.exit_status(), None, "the web server did not start");
            is_ready(self).then_some(())
        });
    }

    fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("wait")
    }
}

impl Drop for WebServer {
    fn drop(&mut self) {
        self.terminate();
        self.log.review(format_args!("the web server on {}", self.address));
    }
}

impl Download {
    #[track_caller]
    pub fn status(&self) -> u16 {
        self.head.split(' ').nth(1).and_then(|word| word.parse().ok()).expect("a status line")
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(": "));
        headers.find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    #[track_caller]
    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).expect("UTF-8")
    }
}

fn new_folder() -> TempDir {
    TempDir::with_prefix("tabard-web-").expect("a temporary folder")
}

/// By SIGTERM, since nginx's workers would outlive a SIGKILL.
fn dying_with_its_thread(program: &OsStr) -> Command {
    let mut command = Command::new("setpriv");
    command.args(["--pdeathsig", "TERM"]).arg(program).stdin(Stdio::null()).stdout(Stdio::null());
    command
}
