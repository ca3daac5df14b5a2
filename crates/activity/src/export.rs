//! Which counters belong to which export.
//!
//! An export takes a slot at its first call, and keeps it for as long as any table has an export of
//! that name. So a reload resets nothing, and exports that come and go use nothing up.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::call::note;
use crate::counters::{Counters, Counts};

/// So many are counted by name. Further ones are counted together.
pub const MAX_EXPORTS: usize = 256;
/// Exports whose names differ only after this count as one.
pub const MAX_NAME_BYTES: usize = 200;
const OTHERS: &str = "(other)";

static COUNTERS: [Counters; MAX_EXPORTS + 2] = [const { Counters::new() }; _];
/// By slot.
static LEASES: Mutex<Vec<Lease>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Slot(usize);

struct Lease {
    name: Box<str>,
    /// With none, the slot is free.
    holders: usize,
}

/// What an export's calls are counted under.
pub struct Export {
    name: Box<str>,
    slot: OnceLock<Slot>,
}

impl Slot {
    const OTHERS: Self = Self(MAX_EXPORTS);
    pub(crate) const NO_EXPORT: Self = Self(MAX_EXPORTS + 1);

    pub(crate) fn counters(self) -> &'static Counters {
        &COUNTERS[self.0]
    }

    pub(crate) fn name(self) -> String {
        let unleased = if self == Self::NO_EXPORT { "" } else { OTHERS };
        LEASES.lock().get(self.0).map_or(unleased, |lease| &*lease.name).into()
    }
}

impl Export {
    pub fn new(name: &str) -> Self {
        let name = &name[..name.floor_char_boundary(MAX_NAME_BYTES)];
        let slot = join(&mut LEASES.lock(), name).map_or_else(OnceLock::new, OnceLock::from);
        Self { name: name.into(), slot }
    }

    /// Counts this thread's call here, unless it has come by another export first.
    #[inline]
    pub fn note_call(&self) {
        note(|notes| {
            if notes.slot == Slot::NO_EXPORT {
                notes.slot = *self.slot.get_or_init(|| self.lease());
            }
        });
    }

    #[cold]
    fn lease(&self) -> Slot {
        let mut leases = LEASES.lock();
        if let Some(slot) = join(&mut leases, &self.name) {
            return slot;
        }
        let lease = Lease { name: self.name.clone(), holders: 1 };
        match leases.iter().position(|lease| lease.holders == 0) {
            Some(free) => {
                COUNTERS[free].reset();
                leases[free] = lease;
                Slot(free)
            }
            None if leases.len() == MAX_EXPORTS => Slot::OTHERS,
            None => {
                leases.push(lease);
                Slot(leases.len() - 1)
            }
        }
    }
}

impl Drop for Export {
    fn drop(&mut self) {
        let Some(slot) = self.slot.get() else { return };
        if let Some(lease) = LEASES.lock().get_mut(slot.0) {
            lease.holders -= 1;
        }
    }
}

fn join(leases: &mut [Lease], name: &str) -> Option<Slot> {
    let index = leases.iter().position(|lease| lease.holders > 0 && *lease.name == *name)?;
    leases[index].holders += 1;
    Some(Slot(index))
}

/// By export, of which `most` are named. What came by no export has an empty name.
pub fn counts(most: usize) -> BTreeMap<String, Counts> {
    let mut all = BTreeMap::<String, Counts>::new();
    let mut add = |name: &str, slot: Slot| {
        slot.counters().add_to(all.entry(name.into()).or_default());
    };
    for (index, lease) in LEASES.lock().iter().enumerate().filter(|(_, it)| it.holders > 0) {
        add(if index < most { &lease.name } else { OTHERS }, Slot(index));
    }
    add(OTHERS, Slot::OTHERS);
    add("", Slot::NO_EXPORT);
    all.retain(|name, it| name != OTHERS || !it.calls.is_empty());
    all
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;
    use crate::{Call, Operation, Protocol};

    fn called(name: &str) -> Export {
        let (export, call) = (Export::new(name), Call::begin(Protocol::Smb, Instant::now()));
        export.note_call();
        call.end(Operation::Read, None, None);
        export
    }

    fn calls(most: usize, name: &str) -> Option<u64> {
        let counts = counts(most).remove(name)?;
        Some(counts.calls[&Protocol::Smb].operations[&Operation::Read].buckets.iter().sum())
    }

    /// One test, since the slots belong to the process.
    #[test]
    fn slots_are_bounded_outlast_a_reload_and_are_used_again() {
        let all = Vec::from_iter((0..MAX_EXPORTS + 2).map(|n| called(&format!("/{n}"))));
        assert_eq!(counts(MAX_EXPORTS).len(), MAX_EXPORTS + 2);
        assert_eq!([MAX_EXPORTS, 250].map(|most| calls(most, OTHERS)), [Some(2), Some(8)]);

        let _reloaded = Export::new("/7");
        drop(all);
        assert_eq!(["/7", "/0"].map(|name| calls(MAX_EXPORTS, name)), [Some(1), None]);
        let _new = called(&"x".repeat(MAX_NAME_BYTES + 1));
        assert_eq!(calls(MAX_EXPORTS, &"x".repeat(MAX_NAME_BYTES)), Some(1));
    }
}
