//! Verified objects in memory, each loaded once however many threads ask for it.

use std::hash::Hash;
use std::mem;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::Result;

/// What an entry costs beyond its value.
const OVERHEAD: usize = 256;

type Loading<V> = Arc<OnceLock<Result<Arc<V>>>>;

pub(super) struct Memory<K, V> {
    budget: usize,
    weigh: fn(&V) -> usize,
    tables: Mutex<Tables<K, V>>,
}

/// Whenever the young fill half of the budget they become the old, and the old are dropped.
struct Tables<K, V> {
    young: HashMap<K, Arc<V>>,
    young_bytes: usize,
    old: HashMap<K, Arc<V>>,
    loading: HashMap<K, Loading<V>>,
}

impl<K: Copy + Eq + Hash, V> Memory<K, V> {
    pub(super) fn new(budget: usize, weigh: fn(&V) -> usize) -> Self {
        let (young, old, loading) = Default::default();
        Self { budget, weigh, tables: Mutex::new(Tables { young, young_bytes: 0, old, loading }) }
    }

    /// Whether the value is here or on its way.
    pub(super) fn expects(&self, key: &K) -> bool {
        let Tables { young, old, loading, .. } = &*self.tables.lock();
        young.contains_key(key) || old.contains_key(key) || loading.contains_key(key)
    }

    /// Those who wait for one `load` share its failure. Nobody else does.
    pub(super) fn get(
        &self,
        key: K,
        will_block: &dyn Fn(),
        load: impl FnOnce() -> Result<V>,
    ) -> Result<Arc<V>> {
        let mut tables = self.tables.lock();
        if let Some(value) = tables.young.get(&key) {
            return Ok(Arc::clone(value));
        }
        if let Some(value) = tables.old.remove(&key) {
            self.keep(&mut tables, key, &value);
            return Ok(value);
        }
        let loading = Arc::clone(tables.loading.entry(key).or_default());
        drop(tables);

        will_block();
        let outcome = loading.get_or_init(|| {
            let outcome = load().map(Arc::new);
            let mut tables = self.tables.lock();
            tables.loading.remove(&key);
            outcome.inspect(|value| self.keep(&mut tables, key, value))
        });
        outcome.clone()
    }

    fn keep(&self, tables: &mut Tables<K, V>, key: K, value: &Arc<V>) {
        let bytes = (self.weigh)(value) + OVERHEAD;
        if tables.young_bytes + bytes > self.budget / 2 {
            tables.old = mem::take(&mut tables.young);
            tables.young_bytes = 0;
        }
        tables.young_bytes += bytes;
        tables.young.insert(key, Arc::clone(value));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::thread;

    use super::*;
    use crate::read::Error;

    fn memory() -> Memory<u32, Vec<u8>> {
        Memory::new(10 * (1000 + OVERHEAD), Vec::len)
    }

    #[test]
    fn keeps_what_is_used_within_its_budget() {
        let memory = memory();
        memory.get(0, &|| {}, || Ok(vec![0; 1000])).unwrap();
        for key in 1..100 {
            memory.get(key, &|| {}, || Ok(vec![0; 1000])).unwrap();
            memory.get(0, &|| panic!("a wait"), || panic!("a load")).unwrap();
            assert!((0..100).filter(|key| memory.expects(key)).count() <= 10);
        }
    }

    #[test]
    fn threads_share_a_load_and_a_failure_is_forgotten() {
        let (memory, loads, all_wait) = (memory(), AtomicUsize::new(0), Barrier::new(4));
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    let outcome = memory.get(1, &|| _ = all_wait.wait(), || {
                        loads.fetch_add(1, Ordering::SeqCst);
                        Err(Error::Unavailable("withheld".into()))
                    });
                    assert!(outcome.is_err());
                });
            }
        });
        assert_eq!(loads.into_inner(), 1);
        assert_eq!(*memory.get(1, &|| {}, || Ok(vec![7])).unwrap(), [7]);
    }
}
