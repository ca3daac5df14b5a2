//! The node's side of starting a confined program.

use std::ffi::OsString;
use std::fs;
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::process::Signal;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use sys::isolation::{Namespace, enter_new};

use super::orders::{MAP_MY_IDS, MAPPED, Orders, READY};
use super::{Exit, Identity, Layer, Process, Step};
use crate::threads::on_spare_thread;

/// Of what a program says before it is ready. The rest is dropped.
const MAX_TEXT_BYTES: usize = 1 << 20;
/// How long a process may take to go, once it is killed or has closed its output.
const TIME_TO_DIE: Duration = Duration::from_secs(10);
const NO_ROOT: &str = "it has no id 0 of its own";

/// The folders are given by absolute paths, which the tenant need not be able to follow.
pub struct Spec<'a> {
    /// It must call [`confine`](super::confine) first. It gets no environment.
    pub program: &'a Path,
    pub arguments: &'a [OsString],
    pub volume: &'a Path,
    /// It belongs to the tenant's root. `None` for a check, which also has its volume read-only,
    /// and so can run beside the tenant's server.
    pub state: Option<&'a Path>,
    /// Read-only to the tenant. It and its files belong to the tenant's root, and are closed to
    /// others. A running tenant sees files that are renamed into it, but not a new folder in its
    /// place. `passwd`, `group`, `hosts`, `netgroup` and `resolv.conf` in it are the tenant's name
    /// service.
    pub config: &'a Path,
    /// For users and groups alike, as in `/proc/PID/uid_map`. It must map id 0.
    pub id_map: &'a str,
    /// `None` for an empty network.
    pub network: Option<BorrowedFd<'a>>,
    /// Called before the program does anything: the time to put it in its cgroup, and to store who
    /// it is. If the node dies before the program is ready, the program exits.
    pub on_start: &'a dyn Fn(&Identity) -> io::Result<()>,
    pub without: &'a [Layer],
    /// How long the program has to become ready, or to finish.
    pub patience: Duration,
}

/// No process is left after any of these.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// `said` is what it wrote to stdout and stderr, with control characters but newlines escaped.
    #[error("{}", if said.is_empty() { format!("the tenant's server {exit}") } else { said.clone() })]
    Ended { exit: Exit, said: String },
    #[error("the tenant's server did not answer within {0:?}")]
    Silent(Duration),
    #[error(transparent)]
    System(#[from] io::Error),
}

/// Returns once the program says that it is [ready](super::Confined::ready). It then has no tie to
/// the caller but being its child.
pub fn launch(spec: &Spec) -> Result<Process, Error> {
    start(spec, &on_host(orders(spec)?)?)?.ready()
}

/// In a guest, ids map to themselves: its root is the tenant's.
pub(crate) fn launch_in_guest(spec: &Spec) -> Result<Process, Error> {
    start(spec, &orders(spec)?)?.ready()
}

/// Returns what the program said, once it has exited with status 0.
pub fn run(spec: &Spec) -> Result<String, Error> {
    match start(spec, &on_host(orders(spec)?)?)? {
        Outcome::Ended { exit: Exit::Code(0), said } => Ok(said),
        Outcome::Ended { exit, said } => Err(Error::Ended { exit, said }),
        Outcome::Ready(process) => {
            end(&process);
            Err(io::Error::other("the program stayed instead of finishing").into())
        }
    }
}

enum Outcome {
    Ready(Process),
    Ended { exit: Exit, said: String },
}

impl Outcome {
    fn ready(self) -> Result<Process, Error> {
        match self {
            Self::Ready(process) => Ok(process),
            Self::Ended { exit, said } => Err(Error::Ended { exit, said }),
        }
    }
}

fn start(spec: &Spec, orders: &Orders) -> Result<Outcome, Error> {
    let deadline = Instant::now() + spec.patience;
    let (channel, theirs) = UnixStream::pair()?;
    let mut child = spawn(spec, theirs.into()).step(format_args!("start {:?}", spec.program))?;
    let process = Process::of_child(&child).inspect_err(|_| {
        child.kill().and_then(|()| child.wait()).ok();
    })?;
    let mut talk = Talk { channel: BufReader::new(channel), deadline, said: Vec::new() };
    match (spec.on_start)(process.identity()).and_then(|()| talk.lead(orders, spec, &process)) {
        Ok(true) => Ok(Outcome::Ready(process)),
        Ok(false) => {
            let exit = process.wait(TIME_TO_DIE).ok().flatten().unwrap_or_else(|| end(&process));
            Ok(Outcome::Ended { exit, said: printable(&talk.said) })
        }
        Err(error) => {
            end(&process);
            let is_late = matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut);
            Err(if is_late { Error::Silent(spec.patience) } else { error.into() })
        }
    }
}

fn orders(spec: &Spec) -> io::Result<Orders> {
    let root = spec.id_map.lines().find_map(|line| {
        let mut numbers = line.split_whitespace().map_while(|word| word.parse::<u32>().ok());
        numbers.next().filter(|first| *first == 0).and(numbers.next())
    });
    Ok(Orders {
        volume: spec.volume.into(),
        state: spec.state.map(Into::into),
        config: spec.config.into(),
        root: root.ok_or(NO_ROOT).step("map ids")?,
        without: spec.without.iter().map(ToString::to_string).collect(),
    })
}

fn on_host(orders: Orders) -> io::Result<Orders> {
    Some(orders).filter(|orders| orders.root != 0).ok_or(NO_ROOT).step("map ids")
}

/// A child gets its network and its process table from the thread that starts it, so a thread is
/// spent on that.
fn spawn(spec: &Spec, channel: OwnedFd) -> io::Result<Child> {
    let mut command = Command::new(spec.program);
    command.args(spec.arguments).env_clear().current_dir("/");
    command.stdin(channel.try_clone()?).stdout(channel.try_clone()?).stderr(channel);
    let (network, without) = (spec.network, spec.without);
    let in_namespaces = move || {
        if !without.contains(&Layer::NetworkNamespace) {
            match network {
                Some(fd) => move_into_link_name_space(fd, Some(LinkNameSpaceType::Network))?,
                None => enter_new(Namespace::Network)?,
            }
        }
        if !without.contains(&Layer::PidNamespace) {
            enter_new(Namespace::Pid)?;
        }
        command.spawn()
    };
    on_spare_thread(in_namespaces)
}

fn end(process: &Process) -> Exit {
    let killed = process.signal(Signal::KILL).and_then(|()| process.wait(TIME_TO_DIE));
    killed.ok().flatten().unwrap_or(Exit::Unknown)
}

struct Talk {
    channel: BufReader<UnixStream>,
    deadline: Instant,
    said: Vec<u8>,
}

impl Talk {
    /// Returns whether the program is ready. If not, it has closed its output.
    fn lead(&mut self, orders: &Orders, spec: &Spec, process: &Process) -> io::Result<bool> {
        self.send((serde_json::to_string(orders)? + "\n").as_bytes())?;
        if orders.has(Layer::UserNamespace) {
            if !self.hear(MAP_MY_IDS)? {
                return Ok(false);
            }
            for map in ["uid_map", "gid_map"] {
                let file = format!("/proc/{}/{map}", process.identity().pid);
                fs::write(file, spec.id_map).step("map the tenant's ids")?;
            }
            self.send(&[MAPPED])?;
        }
        self.hear(READY)
    }

    fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self.channel.get_mut().write_all(bytes) {
            // What it said before it went will tell why.
            Err(error) if is_hang_up(&error) => Ok(()),
            result => result,
        }
    }

    /// Keeps the text before `wanted`. False if that never comes.
    fn hear(&mut self, wanted: u8) -> io::Result<bool> {
        loop {
            let left = self.deadline.saturating_duration_since(Instant::now());
            if left.is_zero() {
                return Err(ErrorKind::TimedOut.into());
            }
            self.channel.get_ref().set_read_timeout(Some(left))?;
            let heard = match self.channel.fill_buf() {
                Ok([]) => return Ok(false),
                Ok(heard) => heard,
                Err(error) if is_hang_up(&error) => return Ok(false),
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) => return Err(error),
            };
            let found = heard.iter().position(|byte| *byte == wanted);
            let length = found.unwrap_or(heard.len());
            self.said.extend(heard[..length].iter().take(MAX_TEXT_BYTES - self.said.len()));
            self.channel.consume(length + usize::from(found.is_some()));
            if found.is_some() {
                return Ok(true);
            }
        }
    }
}

fn is_hang_up(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset)
}

/// Escapes what a terminal would act on, but for newlines.
pub fn printable(bytes: &[u8]) -> String {
    let mut text = String::new();
    for c in String::from_utf8_lossy(bytes).trim_end().chars() {
        match c {
            '\n' | '\'' | '"' | '\\' => text.push(c),
            _ => text.extend(c.escape_debug()),
        }
    }
    text
}
