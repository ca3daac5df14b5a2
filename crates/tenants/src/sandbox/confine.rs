//! The program's side: applying the layers, from the outermost in.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use sys::isolation::{self, Namespace};

use super::jail::Wing;
use super::orders::{MAP_MY_IDS, MAPPED, Orders, READY};
use super::{Layer, Step, file_rules, root, seccomp, user};

/// Parts of the C library itself since glibc 2.34.
const NAME_SERVICE: [&str; 2] = ["libnss_files.so.2", "libnss_dns.so.2"];
const FIRST_OPEN_PORT: &str = "/proc/sys/net/ipv4/ip_unprivileged_port_start";

/// What a program takes with it.
#[derive(Default)]
pub struct Needs<'a> {
    /// By their sonames. No other of the system's can be loaded later. One that is not installed is left out.
    pub libraries: &'a [&'a str],
    /// Files for `/etc`, as names and contents.
    pub etc: &'a [(&'a str, &'a str)],
}

/// Until [`Self::ready`], the node hears what the program writes to stdout and stderr.
pub struct Confined(pub(super) UnixStream);

impl Confined {
    /// Fails if the node has gone. The program must then exit, as nobody may know of it.
    pub fn ready(mut self) -> io::Result<()> {
        self.0.write_all(&[READY]).step("reach the node")
    }
}

/// Confines this process, which [`launch`](super::launch) or [`run`](super::run) has started and
/// which has one thread. Its working folder becomes [`CONFIG`](super::CONFIG), so that messages can
/// call the tenant's files by their bare names. After an error it must exit.
pub fn confine(needs: &Needs) -> io::Result<Confined> {
    confine_with(needs, |_| Ok(())).map(|(confined, ())| confined)
}

/// Also returns the line to the [part](crate::vm::Part::play) of the program that assists on the host.
pub fn confine_in_guest(needs: &Needs) -> io::Result<(Confined, File)> {
    confine_with(needs, |_| crate::vm::line_to_host())
}

/// `prepare` runs as root, in the tenant's cgroup, network and process table. It must leave no thread.
pub(crate) fn confine_after<T>(
    needs: &Needs,
    prepare: impl FnOnce(&Wing) -> io::Result<T>,
) -> io::Result<(Confined, T)> {
    confine_with(needs, |orders| {
        root::show_own_processes()?;
        prepare(&Wing(orders))
    })
}

fn confine_with<T>(
    needs: &Needs,
    prepare: impl FnOnce(&Orders) -> io::Result<T>,
) -> io::Result<(Confined, T)> {
    let mut channel = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let orders = hear_orders(&channel).step("hear from the node, which alone starts tenants")?;
    rustix::process::setsid().step("start a session")?;
    isolation::close_inherited().step("close descriptors")?;
    let prepared = prepare(&orders)?;
    NAME_SERVICE.iter().chain(needs.libraries).copied().for_each(isolation::keep_loaded);
    // At its first use rustix reads the auxiliary vector, in ways that are about to be shut.
    rustix::param::page_size();

    let loads_code = orders.bring_code();
    if orders.has(Layer::NetworkNamespace) {
        // The tenant will have no capability over its network, not even to bind port 111.
        std::fs::write(FIRST_OPEN_PORT, "0").step("open the low ports")?;
    }
    leave_shared_memory(&orders)?;
    if orders.has(Layer::MountNamespace) {
        root::change(&orders, needs.etc)?;
    }
    if orders.has(Layer::UserNamespace) {
        user::enter_namespace(orders.root).step("make a user namespace")?;
        have_ids_mapped(&mut channel).step("have the ids mapped")?;
        user::shed_privileges().step("drop capabilities")?;
    }
    rustix::thread::set_no_new_privs(true).step("give up new privileges")?;
    if orders.has(Layer::Landlock) {
        file_rules::enforce(&orders).step("apply Landlock")?;
    }
    if orders.has(Layer::Seccomp) {
        seccomp::enforce(loads_code).step("apply the seccomp filter")?;
    }
    Ok((Confined(channel), prepared))
}

pub(super) fn leave_shared_memory(orders: &Orders) -> io::Result<()> {
    if !orders.has(Layer::IpcNamespace) {
        return Ok(());
    }
    isolation::enter_new(Namespace::Ipc)
        .and_then(|()| isolation::enter_new(Namespace::HostName))
        .and_then(|()| isolation::set_host_name("tenant"))
        .step("make an IPC namespace")
}

/// The node sends nothing more until it is asked, so no byte is lost with the buffer.
pub(super) fn hear_orders(channel: &UnixStream) -> io::Result<Orders> {
    let mut line = String::new();
    BufReader::new(channel).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

pub(super) fn have_ids_mapped(channel: &mut UnixStream) -> io::Result<()> {
    let mut answer = [0];
    channel.write_all(&[MAP_MY_IDS])?;
    channel.read_exact(&mut answer)?;
    if answer == [MAPPED] { Ok(()) } else { Err(io::ErrorKind::InvalidData.into()) }
}
