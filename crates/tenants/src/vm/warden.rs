//! The tenant's first process on the host. While it is root it wires the machine up and starts the
//! jailed helpers. It then enters the sandbox that a server would, and only there hears the guest.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufReader, PipeReader, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use rustix::process::{Resource, getrlimit};
use serde::{Deserialize, Serialize};
use signal_hook::consts::SIGTERM;
use signal_hook::iterator::Signals;

use super::console::Console;
use super::helpers::{Qemu, Virtiofsd, Wiring};
use super::messages::{FromGuest, Sender, Start, ToGuest, receive};
use super::relay::{CLERKS, Relay};
use super::{Role, Shape};
use crate::errors::Step;
use crate::network::Card;
use crate::sandbox::jail::{Jail, Share, Wing};
use crate::sandbox::{self, Log, Needs, Process, STATE, printable};

/// For the server to be ready, in a guest that may be emulated on a busy host.
pub(crate) const TIME_TO_BOOT: Duration = Duration::from_secs(170);
/// Leases, Kerberos and grants need the guest's clock to stay near the host's.
const SET_CLOCK_EVERY: Duration = Duration::from_secs(60);
/// For the last words of a helper to arrive.
const TIME_TO_SPEAK: Duration = Duration::from_millis(200);
const MAX_CAUSES: usize = 8;
/// The most that a guest's kernel allows unasked.
const MAX_OPEN_FILES: u64 = 1 << 20;
/// Of the guest's reason for ending.
const MAX_REASON_BYTES: usize = 64 << 10;

/// All that a warden is told beyond what any confined program is.
#[derive(Serialize, Deserialize)]
pub(super) struct Charter {
    pub program: PathBuf,
    pub to_serve: Vec<OsString>,
    pub id_map: String,
    pub shape: Shape,
    pub qemu: Qemu,
    pub virtiofsd: Virtiofsd,
}

/// The warden's ends of a machine that has been switched on.
struct Machine {
    helpers: [(&'static str, Process); 3],
    output: PipeReader,
    steering: UnixStream,
    assisting: UnixStream,
    start: Start,
}

enum Event {
    Heard(FromGuest),
    AskedToStop,
    Broke(String),
}

pub(super) fn run(
    charter: &Charter,
    assist: fn(UnixStream) -> io::Result<()>,
) -> io::Result<ExitCode> {
    let (confined, machine) =
        sandbox::confine_after(&Needs::default(), |wing| charter.build(wing))?;
    let state = File::open(STATE)?;
    // The server's own lock is known only to the guest's kernel.
    state.try_lock().map_err(io::Error::from).step("take the state folder")?;
    note(&charter.describe());

    let (console, Machine { helpers, output, steering, assisting, start }) =
        (Console::default(), machine);
    let guest = Arc::new(Sender::new(steering.try_clone()?));
    let relay = Arc::new(Relay::listen(Path::new(STATE)).step("listen for orders")?);
    let (events, heard) = mpsc::sync_channel(0);
    for (name, helper) in helpers {
        attend(name, &events, move |_| {
            let exit = helper.wait(Duration::MAX)?;
            exit.map_or(Ok(()), |exit| Err(io::Error::other(format!("it {exit}"))))
        })?;
    }
    for _ in 0..CLERKS {
        let (relay, guest) = (Arc::clone(&relay), Arc::clone(&guest));
        attend("the relay", &events, move |_| relay.take_orders(&guest))?;
    }
    let (follower, mut signals) = (console.clone(), Signals::new([SIGTERM])?);
    attend("the console", &events, move |_| follower.follow(output))?;
    attend("the server's line", &events, move |_| assist(assisting))?;
    attend("the guest", &events, move |events| listen(steering, &relay, events))?;
    attend("signals", &events, move |events| {
        signals
            .forever()
            .try_for_each(|_| events.send(Event::AskedToStop).map_err(io::Error::other))
    })?;

    let steered = steer(&guest, &heard, start, || confined.ready(), TIME_TO_BOOT);
    let (status, why) = steered.unwrap_or_else(|error| {
        thread::sleep(TIME_TO_SPEAK);
        // The cause is not always the first to be noticed.
        let others = heard.try_iter().take(MAX_CAUSES).filter_map(|event| match event {
            Event::Broke(why) => Some(format!("; {why}")),
            Event::Heard(_) | Event::AskedToStop => None,
        });
        let others = String::from_iter(others);
        let (how, printed) = (charter.engine(), console.text());
        (1, format!("the virtual machine failed, {how}: {error}{others}\n{printed}"))
    });
    Relay::close(Path::new(STATE));
    if status != 0 {
        note(why.trim_end());
        // The node hears this only during the start.
        writeln!(io::stderr(), "{why}").ok();
    }
    Ok(status.into())
}

impl Charter {
    fn build(&self, wing: &Wing) -> io::Result<Machine> {
        let (tap, card) = Card::take_over_link().step("connect the guest")?;
        let open_files =
            getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(MAX_OPEN_FILES);
        let (output, to_output) = io::pipe()?;
        let to_output = inheritable(to_output)?;
        let start =
            |jail: Jail| wing.launch(&self.program, &Role::Jailer(jail).arguments()?, &self.id_map);

        let serve = |share| {
            // Only the tenant's processes are in this network namespace, and so can find the name.
            let address = SocketAddr::from_abstract_name([share as u8])?;
            let listener = inheritable(UnixListener::bind_addr(&address)?)?;
            let connection = UnixStream::connect_addr(&address)?;
            let (listening, output) = (listener.as_raw_fd(), to_output.as_raw_fd());
            let jail = self.virtiofsd.jail(share, wing.volume(), listening, output, open_files);
            start(jail).map(|daemon| (daemon, connection)).step("start virtiofsd")
        };
        let ((of_volume, volume), (of_own_files, own_files)) =
            (serve(Share::Volume)?, serve(Share::OwnFiles)?);

        let ((steering, steered), (assisting, assisted)) =
            (UnixStream::pair()?, UnixStream::pair()?);
        let ends = [steered.into(), assisted.into(), volume.into(), own_files.into(), tap];
        let ends: Vec<_> = ends.into_iter().map(inheritable).collect::<io::Result<_>>()?;
        let [steered, assisted, volume, own_files, tap] =
            std::array::from_fn(|at| ends[at].as_raw_fd());
        let wiring = Wiring {
            output: to_output.as_raw_fd(),
            steering: steered,
            assisting: assisted,
            volume,
            own_files,
            tap,
        };
        let qemu = start(self.qemu.jail(self.shape, &card.mac, &wiring)?).step("start qemu")?;

        let as_itself = |line: &str| {
            let mut numbers = line.split_whitespace();
            let (first, count) = (numbers.next()?, numbers.nth(1)?);
            Some(format!("{first} {first} {count}\n"))
        };
        let start = Start {
            to_serve: self.to_serve.clone(),
            id_map: self.id_map.lines().filter_map(as_itself).collect(),
            without: wing.without(),
            card,
            open_files,
            processes: self.shape.processes,
        };
        let helpers = [("virtiofsd", of_volume), ("virtiofsd", of_own_files), ("qemu", qemu)];
        Ok(Machine { helpers, output, steering, assisting, start })
    }

    fn describe(&self) -> String {
        let Shape { memory_mib, cpus, .. } = self.shape;
        let how = self.engine();
        format!("starting a virtual machine with {memory_mib}M of memory and {cpus} CPU, {how}")
    }

    fn engine(&self) -> String {
        self.qemu.emulated.as_ref().map_or("on KVM".into(), |why| format!("emulated ({why})"))
    }
}

/// Returns the status to exit with, and why.
fn steer(
    guest: &Arc<Sender<UnixStream>>,
    heard: &Receiver<Event>,
    start: Start,
    tell_node: impl FnOnce() -> io::Result<()>,
    patience: Duration,
) -> io::Result<(u8, String)> {
    let (mut start, mut tell_node, began) = (Some(start), Some(tell_node), Instant::now());
    let set_clock = || guest.send(&ToGuest::Time(SystemTime::now()));
    loop {
        let is_booting = tell_node.is_some();
        let wait =
            if is_booting { patience.saturating_sub(began.elapsed()) } else { SET_CLOCK_EVERY };
        match heard.recv_timeout(wait) {
            Ok(Event::Heard(FromGuest::Hello)) => {
                let start = start.take().ok_or_else(|| io::Error::other("the guest began anew"))?;
                set_clock().and_then(|()| guest.send(&ToGuest::Start(Box::new(start))))?;
            }
            Ok(Event::Heard(FromGuest::WhatTime)) => set_clock()?,
            Ok(Event::Heard(FromGuest::Ready)) => tell_node.take().map_or(Ok(()), |tell| tell())?,
            Ok(Event::Heard(FromGuest::Ended { status, why })) => {
                return Ok((status, printable(&why.as_bytes()[..why.len().min(MAX_REASON_BYTES)])));
            }
            Ok(Event::Heard(FromGuest::Answer { .. })) => {}
            Ok(Event::AskedToStop) if is_booting => return Ok((0, String::new())),
            Ok(Event::AskedToStop) => guest.send(&ToGuest::Stop)?,
            Ok(Event::Broke(why)) => return Err(io::Error::other(why)),
            Err(RecvTimeoutError::Timeout) if is_booting => {
                let late = if start.is_some() { "its kernel" } else { "its server" };
                return Err(io::Error::other(format!("{late} did not start within {patience:?}")));
            }
            Err(RecvTimeoutError::Timeout) => guest.send(&ToGuest::CheckClock)?,
            Err(error) => return Err(io::Error::other(error)),
        }
    }
}

fn listen(steering: UnixStream, relay: &Relay, events: &SyncSender<Event>) -> io::Result<()> {
    let mut steering = BufReader::new(steering);
    while let Some(message) = receive(&mut steering)? {
        match message {
            FromGuest::Answer { number, reply } => relay.deliver(number, reply),
            message => events.send(Event::Heard(message)).map_err(io::Error::other)?,
        }
    }
    Ok(())
}

/// Does `work` on a thread. The machine cannot go on once that is over.
fn attend(
    name: &'static str,
    events: &SyncSender<Event>,
    work: impl FnOnce(&SyncSender<Event>) -> io::Result<()> + Send + 'static,
) -> io::Result<()> {
    let events = events.clone();
    let attend = move || {
        let how = work(&events).map_or_else(|error| format!(": {error}"), |()| " ended".into());
        events.send(Event::Broke(format!("{name}{how}"))).ok();
    };
    thread::Builder::new().spawn(attend).map(drop)
}

/// The next program that is started gets it.
fn inheritable(descriptor: impl AsFd) -> io::Result<OwnedFd> {
    Ok(rustix::io::dup(descriptor)?)
}

/// Only while the server is not writing to the log.
fn note(text: &str) {
    let line = format!("{text}\n");
    Log::open(Path::new(STATE)).and_then(|mut log| log.write_all(line.as_bytes())).ok();
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How the warden ends if it hears only these from the guest.
    fn outcome(said: impl IntoIterator<Item = FromGuest>) -> String {
        let ((ours, _theirs), (events, heard)) = (UnixStream::pair().unwrap(), mpsc::channel());
        said.into_iter().for_each(|message| events.send(Event::Heard(message)).unwrap());
        let start = serde_json::json!({"to_serve": [], "id_map": "", "without": [], "open_files": 0,
            "card": {"mac": "", "mtu": 0, "addresses": [], "neighbours": [], "routes": []}});
        let (guest, start) = (Arc::new(Sender::new(ours)), serde_json::from_value(start).unwrap());
        let steered = steer(&guest, &heard, start, || Ok(()), Duration::from_millis(10));
        steered.map_or_else(|error| error.to_string(), |(status, why)| format!("{status} {why}"))
    }

    #[test]
    fn a_guest_that_is_late_or_out_of_turn_is_ended_with_a_reason() {
        use FromGuest::{Ended, Hello, Ready};
        assert_eq!(outcome([]), "its kernel did not start within 10ms");
        assert_eq!(outcome([Hello]), "its server did not start within 10ms");
        assert_eq!(outcome([Hello, Ready, Ready, Hello]), "the guest began anew");
        let why = "\0".repeat(2 * MAX_REASON_BYTES);
        let escaped = "\\0".repeat(MAX_REASON_BYTES);
        assert!(outcome([Ready, Ended { status: 2, why }]) == format!("2 {escaped}"));
    }
}
