//! How large a tenant's guest is.

use serde::{Deserialize, Serialize};

use crate::record::{Safeguard, Terms};
use crate::sandbox::Layer;

const MIB: u64 = 1 << 20;
/// With less, a guest cannot hold its kernel and unpack the server.
const LEAST_MEMORY: u64 = 384 * MIB;
/// Of the tenant's memory, qemu, virtiofsd and the warden get this much. A quarter of the rest is for
/// the host's cache of the volume, since the guest keeps none.
const BESIDE_THE_GUEST: u64 = 128 * MIB;
/// The warden and the helpers can have about 40 threads.
const LEAST_PROCESSES: u32 = 64;
/// For a tenant with no limit.
const USUAL_GUEST_MEMORY: u64 = 2048 * MIB;

/// A guest has to restart for any of these to change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shape {
    pub(super) memory_mib: u64,
    pub(super) cpus: usize,
    pub(super) processes: Option<u32>,
}

impl Shape {
    /// `None` for a tenant that has no guest.
    pub(crate) fn of(terms: &Terms) -> Option<Self> {
        let share = |memory: u64| memory.saturating_sub(BESIDE_THE_GUEST) / 4 * 3;
        let of_host = std::thread::available_parallelism().map_or(1, usize::from);
        let is_allowed = |count: &u8| terms.cpus.is_some_and(|cpus| f64::from(*count) < cpus);
        (!terms.isolation.is_sandbox()).then(|| Self {
            memory_mib: terms.memory.map_or(USUAL_GUEST_MEMORY, share) / MIB,
            cpus: (0..u8::MAX).take_while(is_allowed).count().clamp(1, of_host),
            processes: terms.processes,
        })
    }

    /// Why a virtual machine cannot have these terms.
    pub(crate) fn objection(terms: &Terms) -> Option<String> {
        Self::of(terms)?;
        if terms.memory.is_some_and(|bytes| bytes < LEAST_MEMORY) {
            Some(format!("a virtual machine needs at least {}M of memory", LEAST_MEMORY / MIB))
        } else if terms.processes.is_some_and(|most| most < LEAST_PROCESSES) {
            Some(format!("a virtual machine needs at least {LEAST_PROCESSES} processes"))
        } else if !terms.has(Safeguard::Sandbox(Layer::PidNamespace)) {
            Some("without pid-namespace, a virtual machine could outlive its tenant".into())
        } else {
            None
        }
    }

    pub(super) fn memory(self) -> u64 {
        self.memory_mib * MIB
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn terms(memory_mib: Option<u64>, cpus: Option<f64>) -> Terms {
        let terms = json!({"listen": "192.0.2.1", "directory_servers": [], "without": [],
            "memory": memory_mib.map(|it| it * MIB), "cpus": cpus, "isolation": "vm"});
        serde_json::from_value(terms).unwrap()
    }

    #[test]
    fn a_guest_leaves_room_for_what_runs_beside_it() {
        let memory = |limit| Shape::of(&terms(limit, None)).unwrap().memory_mib;
        assert_eq!([Some(384), Some(512), Some(1024), None].map(memory), [192, 288, 672, 2048]);
        assert_eq!(Shape::objection(&terms(Some(384), None)), None);
        assert!(Shape::objection(&terms(Some(383), None)).unwrap().contains("384M"));
    }

    #[test]
    fn processors_are_rounded_up_but_not_beyond_the_hosts() {
        let all = std::thread::available_parallelism().unwrap().get().min(255);
        let cpus = |limit| Shape::of(&terms(None, limit)).unwrap().cpus;
        let limits = [None, Some(0.01), Some(1.0), Some(1.5), Some(8192.0)];
        assert_eq!(limits.map(cpus), [1, 1, 1, all.min(2), all]);
    }
}
