//! Listening sockets, and making room for the connections they accept.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use activity::Cause;
use parking_lot::MutexGuard;
use rustix::event::epoll::{self, EventFlags};
use rustix::io::Errno;
use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};

use crate::connection::{Broken, Connection, Open};
use crate::server::{Shared, Source, State};
use crate::service::Service;

/// Connections that the kernel may hold until they are accepted.
const BACKLOG: i32 = 4096;
/// The most connections accepted before other work has its turn.
const ACCEPTS_PER_EVENT: usize = 32;
/// A client that has vanished is noticed after three minutes of silence.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(120))
    .with_interval(Duration::from_secs(10))
    .with_retries(6);
/// One worker at a time hears of a listener, and arms it again when done.
pub(crate) const INTEREST: EventFlags = EventFlags::IN.union(EventFlags::ONESHOT);

/// Binds a TCP port, even if a server has just left it. An IPv6 address serves IPv6 only, so that
/// an IPv4 one can have the same port.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

pub(crate) fn accept(shared: &Arc<Shared>, index: usize) {
    let listeners = shared.listeners.read();
    let Some((listener, service)) = listeners.get(index) else { return };
    for attempt in 0..ACCEPTS_PER_EVENT {
        let mut accepted = listener.accept();
        // Descriptors run out even with nobody waiting, and only the event proves that someone is.
        if attempt == 0 && accepted.as_ref().is_err_and(is_exhaustion) {
            let mut state = shared.state.lock();
            let suspect = state.newest_peer;
            displace(&mut state, suspect, false);
            drop(state);
            accepted = listener.accept();
        }
        match accepted {
            Ok((socket, peer)) => {
                if let Err(error) = admit(shared, socket, canonical(peer), service) {
                    tracing::debug!("dropping the connection from {peer}: {error}");
                }
            }
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) if error.kind() == io::ErrorKind::WouldBlock || attempt > 0 => break,
            Err(error) => {
                tracing::warn!("cannot accept connections for now: {error}");
                let mut state = shared.state.lock();
                state.resting_listeners.push(index);
                return shared.rouse_watchdog(&mut state);
            }
        }
    }
    arm(shared, listener, index);
}

/// Lets the listeners that failed try again.
pub(crate) fn resume(shared: &Shared, state: &mut MutexGuard<State>) {
    while let Some(index) = state.resting_listeners.pop() {
        MutexGuard::unlocked(state, || {
            if let Some((listener, _)) = shared.listeners.read().get(index) {
                arm(shared, listener, index);
            }
        });
    }
}

fn arm(shared: &Shared, listener: &TcpListener, index: usize) {
    let source = Source::Listener(index).into();
    if let Err(error) = epoll::modify(&shared.epoll, listener, source, INTEREST) {
        tracing::error!("cannot go on listening: {error}");
    }
}

fn is_exhaustion(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}

fn admit(
    shared: &Arc<Shared>,
    socket: TcpStream,
    peer: SocketAddr,
    service: &Arc<dyn Service>,
) -> io::Result<()> {
    socket.set_nonblocking(true)?;
    socket.set_nodelay(true)?;
    SockRef::from(&socket).set_tcp_keepalive(&KEEPALIVE)?;
    let local = canonical(socket.local_addr()?);

    let mut state = shared.state.lock();
    loop {
        let roster = state.schedule.roster();
        let address_is_full = roster.count(peer.ip()) >= shared.limits.connections_per_address;
        if !address_is_full && roster.len() < shared.limits.connections {
            break;
        }
        activity::count_refusal(Cause::ConnectionLimit);
        if !displace(&mut state, Some(peer.ip()), address_is_full) {
            return Err(io::Error::other("there are too many, and none is idle"));
        }
    }
    state.newest_peer = Some(peer.ip());
    state.last_token += 1;
    let token = state.last_token;
    // Edge-triggered, so that the socket needs no further epoll_ctl. Its first event is looked at
    // under the lock held here, and so finds the connection in the schedule.
    let interest =
        EventFlags::IN | EventFlags::OUT | EventFlags::RDHUP | EventFlags::PRI | EventFlags::ET;
    epoll::add(&shared.epoll, &socket, Source::Connection(token).into(), interest)?;
    let paused_until = state.pauses.of_address(peer.ip());
    paused_until.inspect(|until| state.pauses.add(token, peer.ip(), *until));
    let open = Open { paused_until, ..Open::new(socket, Arc::clone(service)) };
    let connection = Connection::new(token, (peer, local), Arc::clone(shared), open);
    service.opened(&connection);
    state.schedule.open(connection);
    Ok(())
}

/// Closes the connection that has been idle longest, if any is idle. The address that is asking
/// gives up one of its own if it `must`, or if it has most of them.
fn displace(state: &mut MutexGuard<State>, asking: Option<IpAddr>, must: bool) -> bool {
    let schedule = &mut state.schedule;
    let has_most = |address| schedule.roster().count(address) > schedule.roster().len() / 2;
    let own = asking.filter(|&address| must || has_most(address));
    let mut victim = schedule.longest_idle(own);
    if victim.is_none() && !must {
        victim = schedule.longest_idle(None);
    }
    let Some(victim) = victim else { return false };
    MutexGuard::unlocked(state, || victim.close(Broken::Displaced));
    true
}

fn canonical(mut address: SocketAddr) -> SocketAddr {
    address.set_ip(address.ip().to_canonical());
    address
}
