//! The control socket: a line of JSON each way, from the server's own user or root.

use std::fmt;
use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::failure::{Context, Failure};
use crate::monitor::Report;
use crate::plugins::Answered;
use crate::status::Status;
use crate::top::Reading;

pub(crate) const SOCKET: &str = "control";
pub(crate) const MAX_ORDER_BYTES: u64 = 4096;
const MAX_REPLY_BYTES: u64 = 1 << 30;
/// How long the server waits for a command to speak or to listen.
const SERVER_PATIENCE: Duration = Duration::from_secs(5);
/// A reload may have many host names to look up.
const COMMAND_PATIENCE: Duration = Duration::from_secs(300);
/// Keeps a lasting fault of the socket from becoming a busy loop.
const PAUSE_AFTER_FAULT: Duration = Duration::from_millis(100);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Order {
    Status,
    Reload,
    Metrics,
    Top,
    Control { export: String, request: String },
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Reply {
    Status(Box<Status>),
    Reloaded { exports: usize, warnings: Vec<String> },
    NotReloaded { mistakes: String },
    Answered(Answered),
    Top(Reading),
    Metrics(Report),
}

impl Reply {
    pub(crate) fn accepted(self) -> Result<Self, Failure> {
        match self {
            Self::NotReloaded { .. } => Err(Failure::Located(self.to_string())),
            reply => Ok(reply),
        }
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(status) => status.fmt(f),
            Self::Answered(answered) => answered.fmt(f),
            // Only programs read these.
            Self::Top(_) | Self::Metrics(_) => Ok(()),
            Self::Reloaded { exports: 1, .. } => write!(f, "reloaded 1 export"),
            Self::Reloaded { exports, .. } => write!(f, "reloaded {exports} exports"),
            Self::NotReloaded { mistakes } => {
                write!(f, "{mistakes}\nnothing was reloaded; the server keeps its exports")
            }
        }
    }
}

pub(crate) fn ask(state: &Path, order: Order) -> Result<Reply, Failure> {
    let stream = connect(state)
        .context(format_args!("no server answers in the state folder {state:?} (see --state)"))?;
    exchange::<Reply>(&stream, &order).context("the server gave no answer")?.accepted()
}

pub(crate) fn connect(folder: &Path) -> io::Result<UnixStream> {
    with_address(folder, UnixStream::connect)
}

pub(crate) fn exchange<R: DeserializeOwned>(
    stream: &UnixStream,
    order: &impl Serialize,
) -> io::Result<R> {
    stream.set_read_timeout(Some(COMMAND_PATIENCE))?;
    stream.set_write_timeout(Some(COMMAND_PATIENCE))?;
    send(stream, order)?;
    receive(stream, MAX_REPLY_BYTES)
}

/// The caller holds the state folder, so a socket that is there is a dead server's.
pub(crate) fn listen(state: &Path) -> Result<UnixListener, Failure> {
    close(state);
    let listener = with_address(state, UnixListener::bind).and_then(|listener| {
        fs::set_permissions(state.join(SOCKET), Permissions::from_mode(0o600))?;
        Ok(listener)
    });
    listener.context(format_args!("cannot make the control socket in {state:?}"))
}

pub(crate) fn close(state: &Path) {
    fs::remove_file(state.join(SOCKET)).ok();
}

/// Answers one connection after another, for ever. An order has at most `limit` bytes.
pub(crate) fn take_orders<O: DeserializeOwned, R: Serialize>(
    listener: &UnixListener,
    limit: u64,
    obey: impl Fn(O) -> Option<R>,
) {
    loop {
        if let Err(error) = answer(listener, limit, &obey) {
            tracing::warn!("on the control socket: {error}");
            std::thread::sleep(PAUSE_AFTER_FAULT);
        }
    }
}

fn answer<O: DeserializeOwned, R: Serialize>(
    listener: &UnixListener,
    limit: u64,
    obey: impl FnOnce(O) -> Option<R>,
) -> io::Result<()> {
    let (stream, _) = listener.accept()?;
    // A tenant has no id for the host's root, who alone can reach its socket.
    if !crate::confined::is_on() {
        let peer = rustix::net::sockopt::socket_peercred(&stream)?.uid.as_raw();
        if peer != 0 && peer != sys::credentials::server().uid {
            return Err(io::Error::other(format!("user {peer} may not control this server")));
        }
    }
    stream.set_read_timeout(Some(SERVER_PATIENCE))?;
    stream.set_write_timeout(Some(SERVER_PATIENCE))?;
    obey(receive(&stream, limit)?).map_or(Ok(()), |reply| send(&stream, &reply))
}

/// A socket's address holds only 107 bytes, so the folder is named by a descriptor.
fn with_address<T>(state: &Path, act: impl FnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(state)?;
    act(format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd()).into())
}

fn send(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    stream.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}

fn receive<T: DeserializeOwned>(stream: &UnixStream, limit: u64) -> io::Result<T> {
    let mut line = String::new();
    BufReader::new(stream.take(limit)).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}
