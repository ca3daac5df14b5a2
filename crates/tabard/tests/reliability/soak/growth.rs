//! What "flat" means.
//!
//! Use goes up and down with the load, but a leak raises its floor. So the least use in the last
//! quarter of a run is compared with the least in the second. The first is for caches to fill.

use std::{fmt, fs};

use testkit::isolated;
use testkit::smb::Create;
use testkit::smb::claims::{Claims, EXCLUSIVE};

use super::site::Site;

const ALLOWED_KIB: u64 = 1024;
/// The index keeps a hint for each of the last 65,536 files, so it fills for longer than a run.
const ALLOWED_BYTES_PER_FILE: u64 = 256;
const ALLOWED_DESCRIPTORS: u64 = 8;
const ALLOWED_THREADS: u64 = 4;

#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    /// Anonymous memory, resident or swapped.
    kib: u64,
    descriptors: u64,
    threads: u64,
    files_made: u64,
}

impl Sample {
    /// `None` if the server has died.
    pub(super) fn of(site: &Site) -> Option<Self> {
        let status = fs::read_to_string(format!("/proc/{}/status", site.server.pid())).ok()?;
        let field = |name: &str| -> Option<u64> {
            let value = status.lines().find_map(|line| line.strip_prefix(name))?;
            value.split_whitespace().next()?.parse().ok()
        };
        Some(Self {
            kib: field("RssAnon:")? + field("VmSwap:")?,
            descriptors: site.descriptors().len() as u64,
            threads: field("Threads:")?,
            files_made: site.count_of("files made and removed"),
        })
    }

    fn floor(samples: &[Self]) -> Self {
        let least = |field: fn(&Self) -> u64| samples.iter().map(field).min().expect("samples");
        Self {
            kib: least(|it| it.kib),
            descriptors: least(|it| it.descriptors),
            threads: least(|it| it.threads),
            files_made: least(|it| it.files_made),
        }
    }
}

/// For each measure: its name, its earlier floor, its later one, and the growth that is allowed.
pub(super) struct Growth([(&'static str, u64, u64, u64); 3]);

impl Growth {
    pub(super) fn over(samples: &[Sample]) -> Self {
        let quarter = samples.len() / 4;
        let early = Sample::floor(&samples[quarter..2 * quarter]);
        let late = Sample::floor(&samples[3 * quarter..]);
        let for_files = (late.files_made - early.files_made) * ALLOWED_BYTES_PER_FILE / 1024;
        Self([
            ("KiB of memory", early.kib, late.kib, ALLOWED_KIB + for_files),
            ("descriptors", early.descriptors, late.descriptors, ALLOWED_DESCRIPTORS),
            ("threads", early.threads, late.threads, ALLOWED_THREADS),
        ])
    }

    /// The measures that are not flat.
    pub(super) fn excesses(&self) -> Vec<&'static str> {
        let excessive = self.0.iter().filter(|(_, early, late, allowed)| *late > early + allowed);
        excessive.map(|(name, ..)| *name).collect()
    }
}

impl fmt::Display for Growth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(name, early, late, allowed)| {
            writeln!(f, "{name}: from {early} to {late}, where {allowed} more are allowed")
        })
    }
}

/// A server that cannot let go looks the same as one that forgets to.
#[test]
fn state_that_piles_up_is_not_flat() {
    isolated(|| {
        let (site, mut clients, mut samples) = (Site::new(), Vec::new(), Vec::new());
        for round in 0..40 {
            let mut smb = site.smb();
            for number in 0..100 {
                let file = smb.create(&Create::to_write("abandoned")).unwrap();
                if number == 0 {
                    smb.lock(file, round, 1, EXCLUSIVE).unwrap();
                }
            }
            clients.push(smb);
            samples.push(Sample::of(&site).unwrap());
        }
        let growth = Growth::over(&samples);
        assert_eq!(growth.excesses()[..], ["KiB of memory", "descriptors"], "{growth}");
    });
}
