//! Keeping a connection to the upstream.
//!
//! A thread of its own connects, for as long as that takes. Once it has failed, callers are told at
//! once to try again, so an upstream that is down holds no workers.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use parking_lot::{Condvar, Mutex};
use rpc::client::{Outgoing, Pipeline, Reply, Unanswered};
use vfs::{Cx, Error, Result};

use super::ProxySettings;
use super::mount::{Mounted, Reached, Setback};

/// How long callers wait for an upstream that shows no sign of life.
pub(super) const PATIENCE: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// Each refused MOUNT costs a reserved port for a minute, and a line in the upstream's log.
const PAUSE_IF_REFUSED: Duration = Duration::from_secs(5);
/// How often one call is sent, each time on a new connection.
const TRANSMISSIONS: usize = 3;

pub(super) struct Link {
    pub settings: ProxySettings,
    mounted: ArcSwapOption<Mounted>,
    state: Mutex<State>,
    changed: Condvar,
    is_silent: AtomicBool,
}

#[derive(Default)]
struct State {
    pipeline: Option<Arc<Pipeline>>,
    port: Option<u16>,
    /// When the thread that connects was started, while it runs.
    connecting: Option<Instant>,
    setback: Option<Setback>,
}

impl Link {
    pub(super) fn new(settings: ProxySettings) -> Arc<Self> {
        let (mounted, state, changed, is_silent) = Default::default();
        Arc::new(Self { settings, mounted, state, changed, is_silent })
    }

    pub(super) fn mounted(self: &Arc<Self>, cx: &Cx) -> Result<Arc<Mounted>> {
        if let Some(mounted) = self.mounted.load_full() {
            return Ok(mounted);
        }
        self.pipeline(cx)?;
        self.mounted.load_full().ok_or(Error::Delay)
    }

    /// Why nothing is mounted, for a client that is itself mounting. Others are kept waiting, since
    /// a filer that is starting may refuse what it soon allows.
    pub(super) fn refusal(&self) -> Option<Error> {
        self.state.lock().setback.as_ref().map(|setback| setback.error)
    }

    /// The next call mounts anew.
    pub(super) fn unmount(&self) {
        let mut state = self.state.lock();
        if state.connecting.is_none() {
            self.mounted.store(None);
            state.pipeline = None;
        }
    }

    /// `None` if there is no reply, and the call may or may not have run.
    pub(super) fn call(self: &Arc<Self>, cx: &Cx, call: Outgoing) -> Option<Reply> {
        for _ in 0..TRANSMISSIONS {
            let pipeline = self.pipeline(cx).ok()?;
            match pipeline.call(call, cx.will_block) {
                Ok(reply) => {
                    if self.is_silent.load(Relaxed) && self.is_silent.swap(false, Relaxed) {
                        tracing::info!("{} answers again", self.settings.name);
                    }
                    return Some(reply);
                }
                Err(Unanswered::Broken(why)) => {
                    tracing::debug!("lost the connection to {}: {why}", self.settings.name);
                    self.state.lock().pipeline.take_if(|it| Arc::ptr_eq(it, &pipeline));
                }
                Err(why @ Unanswered::Silent) => {
                    if !self.is_silent.swap(true, Relaxed) {
                        self.warn(&why.to_string());
                    }
                    break;
                }
            }
        }
        None
    }

    fn pipeline(self: &Arc<Self>, cx: &Cx) -> Result<Arc<Pipeline>> {
        if let Some(pipeline) = &self.state.lock().pipeline {
            return Ok(Arc::clone(pipeline));
        }
        (cx.will_block)();
        let mut state = self.state.lock();
        if state.pipeline.is_none() && state.connecting.is_none() {
            let link = Arc::downgrade(self);
            let thread = thread::Builder::new().name("upstream".into());
            thread.spawn(move || connect_until_done(&link)).map_err(|_| Error::Delay)?;
            state.connecting = Some(Instant::now());
        }
        if let Some(since) = state.connecting {
            let is_open = |state: &mut State| state.connecting.is_some() && state.setback.is_none();
            self.changed.wait_while_until(&mut state, is_open, since + PATIENCE);
        }
        state.pipeline.clone().ok_or(Error::Delay)
    }

    fn connect(&self) -> Result<Pipeline, Setback> {
        let port = self.state.lock().port;
        let mut reached = Reached::new(&self.settings, port)?;
        if self.mounted.load().is_none() {
            self.mounted.store(Some(reached.mount(&self.settings)?.into()));
        }
        reached.into_pipeline()
    }

    /// Returns what went wrong, if anything.
    fn attempt(&self) -> Option<Error> {
        let outcome = self.connect();
        let state = &mut *self.state.lock();
        self.changed.notify_all();
        match outcome {
            Ok(pipeline) => {
                if state.setback.is_some() {
                    tracing::info!("{} answers again", self.settings.name);
                }
                let port = pipeline.local_port().filter(|port| *port < 1024);
                *state = State { pipeline: Some(pipeline.into()), port, ..State::default() };
                None
            }
            Err(setback) => {
                if state.setback.as_ref().is_none_or(|last| last.cause != setback.cause) {
                    self.warn(&setback.cause);
                }
                Some(state.setback.insert(setback).error)
            }
        }
    }

    fn warn(&self, cause: &str) {
        tracing::warn!("cannot use {}, so its clients must wait: {cause}", self.settings.name);
    }
}

fn connect_until_done(link: &Weak<Link>) {
    // The thread began as some client's user, who may not bind a reserved port.
    sys::credentials::act_as_server().ok();
    let mut pause = FIRST_PAUSE;
    while let Some(error) = link.upgrade().and_then(|link| link.attempt()) {
        thread::sleep(if error == Error::Delay { pause } else { PAUSE_IF_REFUSED });
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}
