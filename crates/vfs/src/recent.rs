//! A bounded map, for anything that a client can make the server remember.

use std::borrow::Borrow;
use std::hash::Hash;
use std::mem;

use foldhash::HashMap;

/// Keeps at least the `capacity` keys used last, and at most twice as many.
#[derive(Debug)]
pub struct Recent<K, V> {
    capacity: usize,
    young: HashMap<K, V>,
    old: HashMap<K, V>,
}

impl<K: Hash + Eq, V> Recent<K, V> {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, young: HashMap::default(), old: HashMap::default() }
    }

    /// Reads a value without counting that as a use.
    pub fn peek<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.young.get(key).or_else(|| self.old.get(key))
    }

    pub fn get_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        if self.young.contains_key(&key) {
            return self.young.entry(key).or_insert_with(make);
        }
        let value = self.old.remove(&key).unwrap_or_else(make);
        self.make_room();
        self.young.entry(key).or_insert(value)
    }

    /// Returns the value that was replaced.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        let replaced = self.remove(&key);
        self.make_room();
        self.young.insert(key, value);
        replaced
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.young.remove(key).or_else(|| self.old.remove(key))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.young.iter().chain(&self.old)
    }

    fn make_room(&mut self) {
        if self.young.len() >= self.capacity {
            self.old = mem::take(&mut self.young);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_what_is_used_and_stays_bounded() {
        let mut map = Recent::new(10);
        map.insert(0, "kept");
        for key in 1..1000 {
            map.insert(key, "passing");
            assert_eq!(*map.get_or_insert_with(0, || "lost"), "kept");
            assert!(map.iter().count() <= 20);
        }
        assert!((991..1000).all(|key| map.peek(&key).is_some()));
        assert_eq!(map.peek(&1), None);
        assert_eq!(map.insert(0, "new"), Some("kept"));
        assert_eq!(map.remove(&0), Some("new"));
        assert_eq!(map.peek(&0), None);
    }
}
