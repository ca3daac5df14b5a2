//! Every layer, over each writable driver, against the conformance suite.
//!
//! `read_only` passes the cases of `tabard check --source DIR -o ro`. `encrypt` is with its other
//! tests, and plug-ins are with theirs.

use std::num::NonZeroU64;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use layers::{
    Answers, Arbitrated, AuditLog, Audited, Bounds, CaseFolded, Cloaked, DirCache, FollowSymlinks,
    Meter, Meters, Owners, Paced, RangeMap,
};
use rules::{Cloak, CloakRule, IdKind, IdMap, MAX_ID};
use vfs::conformance::{Actor, CASES, Case};
use vfs::{Caller, Fs};

use crate::{Disk, memory, user};

/// Their very purpose is to fail these.
const FOR_CASE: &[&str] = &["identity::lookup_finds_exact_names_only"];
const FOR_LINKS: &[&str] = &[
    "acls::impossible_acls_are_refused",
    "attributes::a_symlink_keeps_its_mode_and_spares_its_target",
    "data::only_regular_files_have_data",
    "identity::lookup_never_follows_a_symlink",
    "links::a_symlink_is_linked_itself",
    "links::removal_by_name_checks_the_kind",
    "opening::opening_takes_what_reading_and_writing_take",
    "xattrs::only_files_and_directories_have_them",
];

fn conforms(driver: impl Fn() -> (Arc<dyn Fs>, Option<Disk>), layer: Layer, failing: &[&str]) {
    let fails = |case: &&Case| {
        let (driver, _disk) = driver();
        catch_unwind(AssertUnwindSafe(|| (case.run)(&*layer(driver)))).is_err()
    };
    assert_eq!(CASES.iter().filter(fails).map(|case| case.name).collect::<Vec<_>>(), failing);
}

fn on_disk() -> (Arc<dyn Fs>, Option<Disk>) {
    let disk = Disk::new();
    (disk.fs.clone(), Some(disk))
}

type Layer = fn(Arc<dyn Fs>) -> Arc<dyn Fs>;

macro_rules! matrix {
    ($($layer:ident $failing:expr;)*) => {
        $(mod $layer {
            use super::*;

            #[test]
            fn over_memory() {
                conforms(|| (memory(), None), $layer, $failing);
            }

            #[test]
            fn over_a_disk() {
                conforms(on_disk, $layer, $failing);
            }
        })*
    };
}

matrix! {
    arbitrated &[];
    audit &[];
    casefold FOR_CASE;
    cloak &[];
    dircache &[];
    follow_symlinks FOR_LINKS;
    owners &[];
    paced &[];
    range_map &[];
    together &[];
}

fn arbitrated(below: Arc<dyn Fs>) -> Arc<dyn Fs> {
    Arc::new(Arbitrated::new(below, locks::Arbiter::new()))
}

fn audit(below: Arc<dyn Fs>) -> Arc<dyn Fs> {
    let log = Arc::new(AuditLog::open(Path::new("/dev/null")).unwrap());
    Arc::new(Audited::new(unmapped(below), log, Path::new("/export"), true))
}

fn casefold(below: Arc<dyn Fs>) -> Arc<dyn Fs> {
    Arc::new(CaseFolded::new(below.clone(), below, Arc::default()))
}

/// The rule covers every file, and hides none.
fn cloak(below: Arc<dyn Fs>) -> Arc<dyn Fs> {
    let rule = CloakRule { kind: IdKind::User, show_on_hit: false, mask: 0, low: 0, high: MAX_ID };
    Arc::new(Cloaked::new(below, Arc::new(Cloak::new(vec![rule]).unwrap())))
}

fn dircache(below: Arc<dyn Fs>) -> Arc<dyn Fs> {
    Arc::new(DirCache::new(below, Arc::new(Answers::new(8 << 20)), Duration::from_secs(3600)))
}

fn follow_symlinks(below: Arc<dyn Fs>) -> Arc<dyn Fs> {
    Arc::new(FollowSymlinks::new(below, Bounds::default()))
}

/// Kept by a user whom the driver lets do nothing special.
fn owners(below: Arc<dyn Fs>) -> Arc<dyn Fs> {
    const KEEPER: Caller = user(700, 700);
    Actor::new(&*below, Caller::ROOT).chown("", KEEPER.uid).unwrap();
    let fs = Owners::new(below, KEEPER);
    Actor::new(&fs, Caller::ROOT).chown("", 0).unwrap();
    Arc::new(fs)
}

fn paced(below: Arc<dyn Fs>) -> Arc<dyn Fs> {
    let ample = || NonZeroU64::new(1 << 40).map(Meter::new);
    Arc::new(Paced::new(below, Arc::new(Meters { bytes: ample(), operations: ample() })))
}

fn range_map(below: Arc<dyn Fs>) -> Arc<dyn Fs> {
    Arc::new(unmapped(below))
}

fn together(below: Arc<dyn Fs>) -> Arc<dyn Fs> {
    audit(paced(arbitrated(dircache(owners(below)))))
}

pub(crate) fn unmapped(below: Arc<dyn Fs>) -> RangeMap {
    RangeMap::new(below, IdMap { root_squash: false, ..IdMap::default() }, None)
}
