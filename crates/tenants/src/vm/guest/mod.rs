//! The guest's first process. It is to the server what the node is on the host: it furnishes a place,
//! starts the server in the usual sandbox, and passes orders to it.

mod netlink;
mod system;

use std::convert::Infallible;
use std::fs::{self, File};
use std::io::{self, BufReader};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::initramfs::INIT;
use super::messages::{FromGuest, STEERING_PORT, Sender, Start, ToGuest, receive};
use super::relay::PATIENCE;
use crate::contact::Contact;
use crate::errors::Step;
use crate::sandbox::jail::SHARED;
use crate::sandbox::{self, CONFIG, Error, Exit, Identity, Process, STATE, Spec, VOLUME};

/// For a port to appear. The node gives up sooner.
const TIME_TO_START: Duration = Duration::from_secs(600);

/// Files get their times from the host. Were the guest's clock behind, the server would take a client's
/// own change for a later one of somebody else's, and break its lease. This is more than a minute's drift.
const CLOCK_LEAD: Duration = Duration::from_millis(100);

type Host = Arc<Sender<File>>;

/// An error from this goes to the console, and the kernel then ends the machine.
pub(super) fn run() -> io::Result<Infallible> {
    if std::process::id() != 1 || !Path::new(INIT).exists() {
        return Err(io::Error::other("only a guest's kernel starts this"));
    }
    system::boot()?;
    let port = open_port(STEERING_PORT)?;
    let host = Arc::new(Sender::new(port.try_clone()?));
    let mut asked = Instant::now();
    host.send(&FromGuest::Hello)?;
    let (mut port, mut server) = (BufReader::new(port), None);
    while let Some(message) = receive(&mut port)? {
        match message {
            ToGuest::CheckClock => {
                asked = Instant::now();
                host.send(&FromGuest::WhatTime)?;
            }
            ToGuest::Time(then) => system::set_clock(then + asked.elapsed() + CLOCK_LEAD)?,
            ToGuest::Start(orders) => match start(&orders) {
                Ok(process) => server = Some(watch(process, &host)?),
                Err(error) => host.send(&last_word(error))?,
            },
            ToGuest::Ask { number, socket, order } => ask(number, socket, order, &host)?,
            ToGuest::Stop => server.iter().try_for_each(|it| it.signal(Signal::TERM))?,
        }
    }
    Err(sys::machine::reset())
}

/// The kernel names a port after its device too, whose number depends on the order of discovery.
pub(super) fn open_port(number: u8) -> io::Result<File> {
    let (began, ending) = (Instant::now(), format!("p{number}"));
    while began.elapsed() < TIME_TO_START {
        let mut names =
            fs::read_dir("/dev")?.filter_map(|it| it.ok()?.file_name().into_string().ok());
        if let Some(name) = names.find(|name| name.starts_with("vport") && name.ends_with(&ending))
        {
            return File::options().read(true).write(true).open(Path::new("/dev").join(name));
        }
        thread::sleep(Duration::from_millis(5));
    }
    Err(io::Error::other(format!("the machine has no serial port {number}")))
}

fn start(start: &Start) -> Result<Process, Error> {
    let [state, config] = [STATE, CONFIG].map(|it| format!("{SHARED}{it}"));
    system::mount_shares(&[&state, &config]).step("mount the tenant's files")?;
    system::limit(start.open_files, start.processes).step("set the server's limits")?;
    netlink::configure(&start.card).step("set up the network card")?;
    let network = File::open("/proc/self/ns/net")?;
    sandbox::launch_in_guest(&Spec {
        program: Path::new(INIT),
        arguments: &start.to_serve,
        volume: Path::new(VOLUME),
        state: Some(Path::new(&state)),
        config: Path::new(&config),
        id_map: &start.id_map,
        network: Some(network.as_fd()),
        on_start: &|server: &Identity| system::hold_to_limits(server.pid),
        without: &start.without,
        patience: TIME_TO_START,
    })
}

/// The machine lasts no longer than its server.
fn watch(server: Process, host: &Host) -> io::Result<Arc<Process>> {
    host.send(&FromGuest::Ready)?;
    let server = Arc::new(server);
    let (watched, host) = (Arc::clone(&server), Arc::clone(host));
    thread::Builder::new().spawn(move || {
        let exit = watched.wait(Duration::MAX).ok().flatten().unwrap_or(Exit::Unknown);
        host.send(&last_word(Error::Ended { exit, said: String::new() })).ok();
    })?;
    Ok(server)
}

fn last_word(error: Error) -> FromGuest {
    let status = match error {
        Error::Ended { exit: Exit::Code(code), .. } => code.try_into().unwrap_or(1),
        _ => 1,
    };
    FromGuest::Ended { status, why: error.to_string() }
}

fn ask(number: u64, socket: String, order: String, host: &Host) -> io::Result<()> {
    let host = Arc::clone(host);
    let ask = move || {
        let server = Contact::in_guest(format!("{SHARED}{STATE}").into());
        let reply = server.ask(&socket, order.as_bytes(), PATIENCE).unwrap_or_default();
        host.send(&FromGuest::Answer { number, reply: String::from_utf8_lossy(&reply).into() })
            .ok();
    };
    thread::Builder::new().spawn(ask).map(drop)
}
