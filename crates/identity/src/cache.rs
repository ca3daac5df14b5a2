//! What the name service has said of machines. Unlike those for users, these look-ups run on the
//! caller's thread.

use std::fmt::Debug;
use std::hash::Hash;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::RwLock;
use vfs::Recent;

/// Each cache keeps at least this many answers, and at most twice as many.
const CAPACITY: usize = 16_384;

/// How long a failure is remembered, so that a dead server is not waited for on every call.
const FAILURE_LIFETIME: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(crate) struct Cache<K, V> {
    /// What the values are of the keys, for the log.
    subject: &'static str,
    lifetime: Duration,
    clock: fn() -> Instant,
    answers: RwLock<Recent<K, Answer<V>>>,
}

#[derive(Debug)]
struct Answer<V> {
    result: Result<V, Arc<io::Error>>,
    expires: Instant,
}

impl<V: Clone> Answer<V> {
    fn repeat(&self) -> io::Result<V> {
        self.result.clone().map_err(|error| io::Error::new(error.kind(), error))
    }
}

impl<K: Hash + Eq + Debug, V: Clone> Cache<K, V> {
    pub(crate) fn new(subject: &'static str, lifetime: Duration) -> Self {
        Self { subject, lifetime, clock: Instant::now, answers: RwLock::new(Recent::new(CAPACITY)) }
    }

    /// No lock is held during `look_up`, so a slow one delays only those who need its answer.
    pub(crate) fn get(
        &self,
        key: K,
        will_block: &dyn Fn(),
        look_up: impl FnOnce() -> io::Result<V>,
    ) -> io::Result<V> {
        let now = (self.clock)();
        if let Some(answer) = self.answers.read().peek(&key).filter(|old| now < old.expires) {
            return answer.repeat();
        }
        will_block();
        let result = look_up().map_err(Arc::new);
        if let Err(error) = &result {
            tracing::warn!("cannot look up the {} {key:?}: {error}", self.subject);
        }
        // Counted from now, because a look-up that timed out took longer than a failure lives.
        let lifetime = if result.is_ok() { self.lifetime } else { FAILURE_LIFETIME };
        let answer = Answer { result, expires: (self.clock)() + lifetime };
        let result = answer.repeat();
        self.answers.write().insert(key, answer);
        result
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    const LIFETIME: Duration = Duration::from_secs(60);
    const MOMENT: Duration = Duration::from_millis(1);

    thread_local! {
        static NOW: Cell<Instant> = Cell::new(Instant::now());
    }

    fn cache() -> Cache<usize, &'static str> {
        Cache { clock: || NOW.get(), ..Cache::new("test value of", LIFETIME) }
    }

    fn pass(time: Duration) {
        NOW.set(NOW.get() + time);
    }

    #[test]
    fn an_answer_lasts_its_lifetime() {
        let (cache, waits) = (cache(), Cell::new(0));
        let get = |fresh| cache.get(1, &|| waits.update(|n| n + 1), || Ok(fresh)).unwrap();
        assert_eq!(get("first"), "first");
        pass(LIFETIME - MOMENT);
        assert_eq!((get("second"), waits.get()), ("first", 1));
        pass(MOMENT);
        assert_eq!((get("second"), waits.get()), ("second", 2));
    }

    #[test]
    fn a_failure_is_remembered_briefly_from_when_it_ended() {
        let cache = cache();
        let time_out = || {
            pass(FAILURE_LIFETIME * 4);
            Err(io::Error::new(io::ErrorKind::TimedOut, "no reply"))
        };
        assert!(cache.get(1, &|| (), time_out).is_err());
        pass(FAILURE_LIFETIME - MOMENT);
        let again = cache.get(1, &|| (), || Ok("back")).unwrap_err();
        assert_eq!((again.kind(), &*again.to_string()), (io::ErrorKind::TimedOut, "no reply"));
        pass(MOMENT);
        assert_eq!(cache.get(1, &|| (), || Ok("back")).unwrap(), "back");
    }

    #[test]
    fn a_look_up_is_announced_first_and_holds_no_lock() {
        let (cache, announced) = (cache(), Cell::new(false));
        let look_up = || {
            assert!(announced.get() && !cache.answers.is_locked());
            Ok("found")
        };
        assert_eq!(cache.get(1, &|| announced.set(true), look_up).unwrap(), "found");
    }

    #[test]
    fn stays_bounded() {
        let cache = cache();
        for key in 0..CAPACITY * 3 {
            cache.get(key, &|| (), || Ok("")).unwrap();
        }
        assert!((CAPACITY..=CAPACITY * 2).contains(&cache.answers.read().iter().count()));
    }
}
