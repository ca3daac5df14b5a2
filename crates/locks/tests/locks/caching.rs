use std::sync::{Arc, mpsc};
use std::time::Duration;

use locks::{Arbiter, Cache, Caching, LockError, OpenError};
use parking_lot::Mutex;
use vfs::LockMode::{Exclusive, Shared};
use vfs::{Error, Opened, Rights, Time};

use crate::storage::Stored;
use crate::{ALL, holder_at};

const NONE: Rights = Rights::empty();
const READS_AND_HANDLES: Caching = Caching::READS.union(Caching::HANDLES);

/// A file of which everything is cached.
struct Leased {
    arbiter: Arc<Arbiter>,
    file: Stored,
    cache: Cache,
    recalls: Arc<Mutex<Vec<Caching>>>,
}

impl Leased {
    fn new() -> Self {
        let (arbiter, file, recalls) =
            (Arbiter::new(), Stored::new(), Arc::<Mutex<Vec<_>>>::default());
        let heard = Arc::clone(&recalls);
        let cache = arbiter.cache(file.key(), Box::new(move |keep| heard.lock().push(keep)));
        assert_eq!(cache.raise(Caching::all()), Caching::all());
        Self { arbiter, file, cache, recalls }
    }

    fn stranger(&self, access: Rights) -> Result<locks::Open, OpenError> {
        self.arbiter.open(Box::new(self.file.clone()), holder_at(2), access, NONE)
    }

    fn own(&self, deny: Rights) -> locks::Open {
        self.arbiter
            .open_caching(Box::new(self.file.clone()), holder_at(1), Rights::WRITE, deny)
            .unwrap()
    }

    fn recalled(&self) -> Vec<Caching> {
        std::mem::take(&mut self.recalls.lock())
    }
}

#[test]
fn a_stranger_waits_only_for_writes_and_then_limits_what_is_cached() {
    for (access, left) in [(Rights::READ, READS_AND_HANDLES), (Rights::WRITE, Caching::empty())] {
        let leased = Leased::new();
        leased.own(NONE).lock(1, ALL, Exclusive).unwrap();
        assert_eq!(leased.stranger(access).err(), Some(OpenError::Recalling));
        assert_eq!(leased.recalled(), [left]);
        leased.cache.lower(READS_AND_HANDLES);
        let stranger = leased.stranger(access).unwrap();
        assert_eq!(leased.cache.raise(Caching::all()), left);
        drop(stranger);
        assert_eq!(leased.cache.raise(Caching::all()), Caching::all());
    }
}

#[test]
fn a_denial_stands_only_once_cached_handles_are_back() {
    let leased = Leased::new();
    let _own = leased.own(Rights::READ);
    let read = |permitted| leased.arbiter.pass(leased.file.key(), Rights::READ, || permitted);
    assert_eq!((read(Err(Error::Denied)), leased.recalled()), (Err(Error::Denied), vec![]));
    assert_eq!((read(Ok(())), leased.recalled()), (Err(Error::Delay), vec![!Caching::HANDLES]));
    assert_eq!(leased.stranger(Rights::READ).err(), Some(OpenError::Recalling));
    leased.cache.lower(!Caching::HANDLES);
    assert_eq!(read(Ok(())), Err(Error::Locked));
    assert_eq!(leased.stranger(Rights::READ).err(), Some(OpenError::ShareDenied));
}

#[test]
fn a_strangers_lock_waits_for_locks_that_may_be_cached() {
    let (leased, (wake, woken)) = (Leased::new(), mpsc::channel());
    let stranger = leased.stranger(NONE).unwrap();
    assert_eq!(stranger.lock(1, ALL, Shared), Err(LockError::Recalling));
    let _waiter = stranger.wait(1, ALL, Shared, Box::new(move || _ = wake.send(()))).unwrap();
    leased.cache.lower(Caching::all());
    assert_eq!((leased.recalled(), woken.try_recv().ok()), (vec![Caching::empty()], None));
    leased.cache.lower(Caching::empty());
    woken.recv_timeout(Duration::from_secs(60)).unwrap();
    stranger.lock(1, ALL, Shared).unwrap();
    assert_eq!(leased.cache.raise(Caching::all()), Caching::empty());
}

#[test]
fn a_change_is_accounted_for_until_it_ends() {
    let (leased, earlier) = (Leased::new(), Time::now());
    let later = Time { secs: earlier.secs + 3600, ..earlier };
    assert!(!leased.cache.accounts_for(earlier));
    let change = leased.arbiter.begin_change(leased.file.key());
    assert!(leased.cache.accounts_for(later) && leased.cache.raise(Caching::READS).is_empty());
    drop(change);
    assert!(leased.cache.accounts_for(earlier) && !leased.cache.accounts_for(later));
}
