//! A cache in front of a source that may be slow, down or hung.
//!
//! Each look-up runs on a thread of its own, which ends with it, so a caller can stop waiting for
//! one that nothing can interrupt. An answer in use is renewed before it expires, so its user
//! waits only once.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{io, thread};

use parking_lot::{Condvar, Mutex, RwLock};
use vfs::Recent;

use super::Unavailable;

/// Each cache keeps at least this many answers, and at most twice as many.
const CAPACITY: usize = 16_384;
/// Nobody waits for a look-up that has run for this long.
const PATIENCE: Duration = Duration::from_secs(3);
/// A look-up that failed is not repeated sooner.
const RETRY: Duration = Duration::from_secs(1);
/// Callers that wait at once, in all caches together: half of the server's usual workers.
const MAX_WAITING: usize = 64;
/// Look-ups that run at once, in all caches together.
const MAX_RUNNING: usize = 256;
/// The least time between two warnings that someone has turned unknown, in all caches together.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

pub(super) trait Key: Clone + Debug + Eq + Hash + Send + Sync + 'static {}
impl<K: Clone + Debug + Eq + Hash + Send + Sync + 'static> Key for K {}

pub(super) trait Value: Clone + Send + Sync + 'static {
    fn is_known(&self) -> bool;
}

impl<T: Clone + Send + Sync + 'static> Value for Option<T> {
    fn is_known(&self) -> bool {
        self.is_some()
    }
}

#[derive(Clone, Copy)]
pub(super) struct Lifetimes {
    pub usual: Duration,
    /// How much longer an answer serves if no new one can be had.
    pub in_outage: Duration,
}

/// What the caches of one directory take up together: threads, and room in the log.
#[derive(Default)]
pub(super) struct Effort {
    waiting: AtomicUsize,
    running: AtomicUsize,
    last_warning: Mutex<Option<Instant>>,
}

type Source<K, V> = dyn Fn(&K) -> io::Result<V> + Send + Sync;

pub(super) struct Answers<K, V> {
    /// What the keys are, for the log.
    subject: &'static str,
    source: Box<Source<K, V>>,
    lifetimes: Lifetimes,
    patience: Duration,
    clock: Box<dyn Fn() -> Instant + Send + Sync>,
    effort: Arc<Effort>,
    state: RwLock<State<K, V>>,
}

struct State<K, V> {
    answers: Recent<K, Answer<V>>,
    running: HashMap<K, Arc<LookUp>>,
}

/// The times are in rising order.
struct Answer<V> {
    value: Result<V, Unavailable>,
    /// From then on, a use starts a look-up.
    renew: Instant,
    /// From then on, a use waits for the look-up.
    expires: Instant,
    /// From then on, the value does not serve even if the look-up fails.
    void: Instant,
}

struct LookUp {
    give_up: Instant,
    is_done: Mutex<bool>,
    done: Condvar,
}

impl<K: Key, V: Value> Answers<K, V> {
    pub(super) fn new(
        subject: &'static str,
        lifetimes: Lifetimes,
        effort: Arc<Effort>,
        source: impl Fn(&K) -> io::Result<V> + Send + Sync + 'static,
    ) -> Self {
        let state = RwLock::new(State { answers: Recent::new(CAPACITY), running: HashMap::new() });
        let (source, clock) = (Box::new(source), Box::new(Instant::now));
        Self { subject, source, lifetimes, patience: PATIENCE, clock, effort, state }
    }

    /// The answer, if there is one that calls for no new look-up.
    pub(super) fn cached<Q>(&self, key: &Q) -> Option<Result<V, Unavailable>>
    where
        K: Borrow<Q>,
        Q: Eq + Hash + ?Sized,
    {
        let (now, state) = ((self.clock)(), self.state.read());
        let answer = state.answers.peek(key)?;
        let serves =
            now < answer.renew || (now < answer.expires && state.running.contains_key(key));
        serves.then(|| answer.value.clone())
    }

    pub(super) fn get<Q>(self: &Arc<Self>, key: &Q, will_block: &dyn Fn()) -> Result<V, Unavailable>
    where
        K: Borrow<Q>,
        Q: Eq + Hash + ToOwned<Owned = K> + ?Sized,
    {
        if let Some(value) = self.cached(key) {
            return value;
        }
        if let Some(look_up) = self.renew(key.to_owned()) {
            self.wait_for(&look_up, will_block);
        }
        let (now, state) = ((self.clock)(), self.state.read());
        state.answers.peek(key).filter(|old| now < old.void).ok_or(Unavailable)?.value.clone()
    }

    pub(super) fn insert(&self, key: K, value: V) {
        let answer = self.fresh(value);
        self.state.write().answers.insert(key, answer);
    }

    /// Takes over the answers of `old`, as expired.
    pub(super) fn inherit(&self, old: &Self) {
        let (now, old, mut state) = ((self.clock)(), old.state.read(), self.state.write());
        for (key, Answer { value, void, .. }) in old.answers.iter().filter(|(_, a)| now < a.void) {
            let answer = Answer { value: value.clone(), renew: now, expires: now, void: *void };
            state.answers.insert(key.clone(), answer);
        }
    }

    /// Sees to it that a look-up runs if one is due, and returns it if the caller needs its answer.
    fn renew(self: &Arc<Self>, key: K) -> Option<Arc<LookUp>> {
        let (now, mut state) = ((self.clock)(), self.state.write());
        let (renew, expires) =
            state.answers.peek(&key).map_or((now, now), |a| (a.renew, a.expires));
        if now < renew {
            return None;
        }
        let look_up = match state.running.get(&key).cloned() {
            Some(running) => running,
            None if take(&self.effort.running, MAX_RUNNING) => {
                let give_up = Instant::now() + self.patience;
                let new = Arc::new(LookUp { give_up, is_done: false.into(), done: Condvar::new() });
                state.running.insert(key.clone(), Arc::clone(&new));
                drop(state);
                self.start(key);
                new
            }
            None => return None,
        };
        (now >= expires).then_some(look_up)
    }

    fn start(self: &Arc<Self>, key: K) {
        let (this, its_key) = (Arc::clone(self), key.clone());
        let look_up = move || {
            let result = sys::credentials::act_as_server().and_then(|()| (this.source)(&its_key));
            this.finish(its_key, result);
        };
        if let Err(error) = thread::Builder::new().name("look-up".into()).spawn(look_up) {
            self.finish(key, Err(error));
        }
    }

    fn finish(&self, key: K, result: io::Result<V>) {
        // A source that is not connected has said so once, for all keys.
        if let Some(error) =
            result.as_ref().err().filter(|e| e.kind() != io::ErrorKind::NotConnected)
        {
            tracing::warn!("cannot look up the {} {key:?}: {error}", self.subject);
        }
        if result.as_ref().is_ok_and(|value| !value.is_known()) {
            self.warn_if_it_was_known(&key);
        }
        let mut state = self.state.write();
        let answer = match result {
            Ok(value) => self.fresh(value),
            Err(_) => self.after_failure(state.answers.remove(&key)),
        };
        let look_up = state.running.remove(&key);
        state.answers.insert(key, answer);
        drop(state);
        self.effort.running.fetch_sub(1, Relaxed);
        if let Some(look_up) = look_up {
            *look_up.is_done.lock() = true;
            look_up.done.notify_all();
        }
    }

    /// While SSSD is down, libc says "not found", just as for an account that was deleted.
    fn warn_if_it_was_known(&self, key: &K) {
        let is_known = |old: &Answer<V>| old.value.as_ref().is_ok_and(V::is_known);
        if !self.state.read().answers.peek(key).is_some_and(is_known) {
            return;
        }
        let (now, mut last) = ((self.clock)(), self.effort.last_warning.lock());
        if last.is_none_or(|last| now >= last + WARNING_INTERVAL) {
            *last = Some(now);
            drop(last);
            tracing::warn!(
                "the {} {key:?} is no longer known; if that is not meant, check the name service",
                self.subject
            );
        }
    }

    fn fresh(&self, value: V) -> Answer<V> {
        let (now, Lifetimes { usual, in_outage }) = ((self.clock)(), self.lifetimes);
        let expires = now + usual;
        Answer { value: Ok(value), renew: now + usual / 2, expires, void: expires + in_outage }
    }

    fn after_failure(&self, old: Option<Answer<V>>) -> Answer<V> {
        let now = (self.clock)();
        let retry = now + RETRY;
        match old.filter(|old| old.value.is_ok() && now < old.void) {
            Some(old) => {
                let expires = old.void.min(now + self.lifetimes.usual);
                Answer { renew: retry.min(expires), expires, ..old }
            }
            None => Answer { value: Err(Unavailable), renew: retry, expires: retry, void: retry },
        }
    }

    fn wait_for(&self, look_up: &LookUp, will_block: &dyn Fn()) {
        if Instant::now() < look_up.give_up && take(&self.effort.waiting, MAX_WAITING) {
            will_block();
            let mut is_done = look_up.is_done.lock();
            look_up.done.wait_while_until(&mut is_done, |is_done| !*is_done, look_up.give_up);
            self.effort.waiting.fetch_sub(1, Relaxed);
        }
    }
}

fn take(count: &AtomicUsize, limit: usize) -> bool {
    count.try_update(Relaxed, Relaxed, |taken| (taken < limit).then_some(taken + 1)).is_ok()
}

#[cfg(test)]
mod tests;
