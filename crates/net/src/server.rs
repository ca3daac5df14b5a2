//! Starting and stopping, and what the threads of a server share.

use std::io;
use std::net::{IpAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, RwLock};
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::event::{EventfdFlags, eventfd};

use crate::connection::{Broken, Token};
use crate::crew::Crew;
use crate::limits::Limits;
use crate::pauses::Pauses;
use crate::pool::Pool;
use crate::schedule::Schedule;
use crate::service::Service;
use crate::tls::Tls;
use crate::{listener, watchdog};

/// How often stopping looks whether it is done.
const STOP_POLL: Duration = Duration::from_millis(5);

/// Serves connections until it is stopped or dropped.
pub struct Server {
    shared: Arc<Shared>,
    watchdog: Option<JoinHandle<()>>,
}

/// Lets another thread look at a server.
pub struct Gauge(Arc<Shared>);

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Stats {
    pub connections: usize,
    /// Calls begun since the server started.
    pub calls: u64,
    /// Worker threads, busy or not.
    pub workers: usize,
    /// Input that has not been run and output that has not been sent.
    pub buffered_bytes: usize,
}

pub(crate) struct Shared {
    pub(crate) limits: Limits,
    pub(crate) tls: Option<Arc<Tls>>,
    pub(crate) epoll: OwnedFd,
    interrupt: OwnedFd,
    /// Locked before anything else.
    pub(crate) listeners: RwLock<Vec<(TcpListener, Arc<dyn Service>)>>,
    pub(crate) pool: Pool,
    pub(crate) state: Mutex<State>,
    /// Wakes the watchdog.
    pub(crate) alarm: Condvar,
    pub(crate) tick: AtomicU64,
    pub(crate) calls: AtomicU64,
    /// No further call is to start.
    pub(crate) stopping: AtomicBool,
}

pub(crate) struct State {
    pub(crate) schedule: Schedule,
    pub(crate) crew: Crew,
    pub(crate) last_token: Token,
    pub(crate) newest_peer: Option<IpAddr>,
    /// Listeners that failed to accept, and wait for the watchdog to arm them again.
    pub(crate) resting_listeners: Vec<usize>,
    pub(crate) pauses: Pauses,
    pub(crate) ticking: bool,
    /// All threads are to end.
    pub(crate) halted: bool,
}

/// What an epoll event is about.
pub(crate) enum Source {
    Interrupt,
    Listener(usize),
    Connection(Token),
}

impl From<Source> for EventData {
    fn from(source: Source) -> Self {
        Self::new_u64(match source {
            Source::Interrupt => 0,
            Source::Listener(index) => !(index as u64),
            Source::Connection(token) => token,
        })
    }
}

impl From<EventData> for Source {
    fn from(data: EventData) -> Self {
        match (data.u64(), u16::try_from(!data.u64())) {
            (0, _) => Self::Interrupt,
            (_, Ok(index)) => Self::Listener(index.into()),
            (token, Err(_)) => Self::Connection(token),
        }
    }
}

impl Shared {
    /// Makes one worker return from epoll. Every write is an edge, so the count is never read.
    pub(crate) fn interrupt_poll(&self) {
        if let Err(error) = rustix::io::write(&self.interrupt, &1_u64.to_ne_bytes()) {
            tracing::error!("cannot wake a worker: {error}");
        }
    }
}

impl Server {
    pub fn start(
        listeners: Vec<(TcpListener, Arc<dyn Service>)>,
        limits: Limits,
    ) -> io::Result<Self> {
        Self::start_with_tls(listeners, limits, None)
    }

    /// With `tls`, clients may ask for it on any of the listeners.
    pub fn start_with_tls(
        listeners: Vec<(TcpListener, Arc<dyn Service>)>,
        limits: Limits,
        tls: Option<Arc<Tls>>,
    ) -> io::Result<Self> {
        limits.check()?;
        let epoll = epoll::create(CreateFlags::CLOEXEC)?;
        let interrupt = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        epoll::add(&epoll, &interrupt, Source::Interrupt.into(), EventFlags::IN | EventFlags::ET)?;
        let state = State {
            schedule: Schedule::new(&limits),
            crew: Crew::default(),
            last_token: 0,
            newest_peer: None,
            resting_listeners: Vec::new(),
            pauses: Pauses::default(),
            ticking: false,
            halted: false,
        };
        let shared = Arc::new(Shared {
            pool: Pool::new(limits.pipes),
            limits,
            tls,
            epoll,
            interrupt,
            listeners: RwLock::default(),
            state: Mutex::new(state),
            alarm: Condvar::new(),
            tick: AtomicU64::new(0),
            calls: AtomicU64::new(0),
            stopping: AtomicBool::new(false),
        });
        let watched = Arc::clone(&shared);
        let watchdog = thread::Builder::new().name("watchdog".into());
        let watchdog = watchdog.spawn(move || watchdog::watch(&watched))?;
        let server = Self { shared, watchdog: Some(watchdog) };
        listeners
            .into_iter()
            .try_for_each(|(socket, service)| server.accept_on(socket, service))?;
        server.shared.hire(&mut server.shared.state.lock())?;
        Ok(server)
    }

    /// Adds a listener.
    pub fn accept_on(&self, socket: TcpListener, service: Arc<dyn Service>) -> io::Result<()> {
        let mut listeners = self.shared.listeners.write();
        let source = Source::Listener(listeners.len()).into();
        socket.set_nonblocking(true)?;
        epoll::add(&self.shared.epoll, &socket, source, listener::INTEREST)?;
        listeners.push((socket, service));
        Ok(())
    }

    pub fn stats(&self) -> Stats {
        self.gauge().stats()
    }

    pub fn gauge(&self) -> Gauge {
        Gauge(Arc::clone(&self.shared))
    }

    /// Stops accepting and reading, lets running calls finish, and sends their replies. Each of
    /// the two waits is bounded by [`Limits::stop_wait`].
    pub fn stop(self) {
        drop(self);
    }

    fn wait_until(&self, done: impl Fn(&Schedule) -> bool) -> bool {
        let since = Instant::now();
        while !done(&self.shared.state.lock().schedule) {
            if since.elapsed() >= self.shared.limits.stop_wait {
                return false;
            }
            thread::sleep(STOP_POLL);
        }
        true
    }
}

impl Gauge {
    pub fn stats(&self) -> Stats {
        let state = self.0.state.lock();
        Stats {
            connections: state.schedule.roster().len(),
            calls: self.0.calls.load(Relaxed),
            workers: state.crew.threads,
            buffered_bytes: state.schedule.total().held,
        }
    }

    /// Up to `most` addresses, each with its number of connections.
    pub fn clients(&self, most: usize) -> Vec<(IpAddr, usize)> {
        self.0.state.lock().schedule.roster().counts().take(most).collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let shared = &self.shared;
        shared.stopping.store(true, Relaxed);
        shared.listeners.write().clear();
        let finished = self.wait_until(|schedule| schedule.total().workers == 0);
        self.wait_until(|schedule| !schedule.has_backlog());

        let mut state = shared.state.lock();
        state.halted = true;
        let (connections, mut threads) = (state.schedule.connections(), state.crew.dismiss());
        drop(state);
        shared.alarm.notify_one();
        shared.interrupt_poll();
        connections.into_iter().for_each(|connection| connection.close(Broken::Stopping));
        if !finished {
            tracing::warn!("stopping although some calls have not finished");
            threads.clear();
        }
        for thread in threads.into_iter().chain(self.watchdog.take()) {
            if thread.join().is_err() {
                tracing::error!("a thread of the server had panicked");
            }
        }
    }
}
