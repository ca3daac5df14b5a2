//! What a tenant is to be like.

use super::Refusal;
use crate::folder::Files;
use crate::ids::WantedIds;
use crate::record::{Safeguard, Terms};
use crate::vm::Shape;

/// Of all of a tenant's configuration files together.
pub const MAX_CONFIG_BYTES: usize = 16 << 20;
const MAX_FILES: usize = 256;
/// With less, a server cannot start, or dies under its first load.
const MIN_MEMORY: u64 = 32 << 20;
const MIN_PROCESSES: u32 = 32;

#[derive(Clone)]
pub struct Plan {
    pub terms: Terms,
    pub files: Files,
    /// Of the volume. `None` leaves it as it is.
    pub size: Option<u64>,
    /// They add to those that the tenant has.
    pub ids: Option<WantedIds>,
}

impl Plan {
    pub(super) fn check(&self) -> Result<(), Refusal> {
        let Terms { memory, cpus, processes, .. } = self.terms;
        let has_limits = memory.is_some() || cpus.is_some() || processes.is_some();
        let why = if self.files.len() > MAX_FILES {
            format!("a tenant can have {MAX_FILES} files of configuration")
        } else if self.files.values().map(Vec::len).sum::<usize>() > MAX_CONFIG_BYTES {
            format!("a tenant's files of configuration can have {MAX_CONFIG_BYTES} bytes in all")
        } else if memory.is_some_and(|bytes| bytes < MIN_MEMORY) {
            format!("a tenant needs at least {}M of memory", MIN_MEMORY >> 20)
        } else if let Some(objection) = Shape::objection(&self.terms) {
            objection
        } else if processes.is_some_and(|most| most < MIN_PROCESSES) {
            format!("a tenant needs at least {MIN_PROCESSES} processes, since threads count")
        } else if has_limits && !self.terms.has(Safeguard::Cgroups) {
            "without cgroups, memory, CPUs and processes cannot be limited".into()
        } else {
            return Ok(());
        };
        Err(Refusal::Invalid(why))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// With `count` files, of which the first has all the bytes.
    fn refusal(terms: Value, count: usize, bytes: usize) -> Option<String> {
        let mut all = json!({"listen": "192.0.2.1", "directory_servers": [], "without": []});
        all.as_object_mut().unwrap().extend(terms.as_object().unwrap().clone());
        let file =
            |n: usize| (format!("f{n}").parse().unwrap(), vec![0; if n == 0 { bytes } else { 0 }]);
        let (terms, files) = (serde_json::from_value(all).unwrap(), (0..count).map(file).collect());
        Plan { terms, files, size: None, ids: None }.check().err().map(|it| it.to_string())
    }

    #[test]
    fn a_tenants_files_are_limited_in_number_and_size() {
        assert_eq!(refusal(json!({}), MAX_FILES, MAX_CONFIG_BYTES), None);
        assert!(refusal(json!({}), MAX_FILES + 1, 0).unwrap().contains("256 files"));
        assert!(refusal(json!({}), 1, MAX_CONFIG_BYTES + 1).unwrap().contains("bytes in all"));
    }

    #[test]
    fn each_kind_of_tenant_has_a_least_memory_and_number_of_processes() {
        for (isolation, memory, processes) in [("sandbox", 32 << 20, 32), ("vm", 384 << 20, 64)] {
            let with = |memory: u64, processes: u32| {
                refusal(
                    json!({"isolation": isolation, "memory": memory, "processes": processes}),
                    0,
                    0,
                )
            };
            assert_eq!(with(memory, processes), None);
            assert!(with(memory - 1, processes).unwrap().contains("of memory"));
            assert!(with(memory, processes - 1).unwrap().contains("processes"));
        }
    }
}
