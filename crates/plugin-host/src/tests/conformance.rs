//! The one suite, through the C interface.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use plugin::{Attrs, Call, Changes, Data, Entries, Node, Plugin, Result};
use vfs::Fs;
use vfs::conformance::{CASES, Case};

use super::{Disk, PASSTHROUGH, built_in, example, memory, over};

/// `run` gives each case a new file system.
fn conforms(run: impl Fn(fn(&dyn Fs))) {
    let fails = |case: &&Case| catch_unwind(AssertUnwindSafe(|| run(case.run))).is_err();
    assert_eq!(CASES.iter().filter(fails).map(|case| case.name).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_writable_driver() {
    conforms(|case| case(&example("ramdisk", "").unwrap()));
}

#[test]
fn a_layer_in_c_over_memory() {
    conforms(|case| case(&over(&memory(), &PASSTHROUGH)));
}

#[test]
fn a_layer_in_c_over_a_disk() {
    conforms(|case| {
        let disk = Disk::new();
        case(&over(&disk.fs, &PASSTHROUGH));
    });
}

#[test]
fn a_layer_that_looks_at_everything_over_another_over_a_plug_in() {
    let library = built_in!(LAYER, |_, _| Ok(Curious));
    conforms(|case| {
        let driver: Arc<dyn Fs> = Arc::new(example("ramdisk", "").unwrap());
        let lower: Arc<dyn Fs> = Arc::new(over(&driver, &PASSTHROUGH));
        case(&over(&lower, &library));
    });
}

#[test]
fn a_layer_in_rust_that_keeps_to_the_defaults() {
    struct Idle;
    impl Plugin for Idle {
        const FLAGS: u32 = plugin::flags::KEEPS_DATA | plugin::flags::KEEPS_NAMES;
    }
    conforms(|case| case(&over(&memory(), &built_in!(LAYER, |_, _| Ok(Idle)))));
}

/// Takes no shortcut, and leaves `copy` to the server.
struct Curious;

impl Plugin for Curious {
    fn list(&self, call: &Call, dir: &Node, after: u64, out: &Entries) -> Result<()> {
        Entries::with(|entry| out.put(entry), |own| call.below().list(&{ *dir }, after, own))
    }

    fn read(&self, call: &Call, file: &Node, offset: u64, count: usize, out: &Data) -> Result<()> {
        Data::with(|bytes| out.put(bytes), |own| call.below().read(file, offset, count, own))
    }

    fn seek(&self, call: &Call, file: &Node, offset: u64, hole: bool) -> Result<u64> {
        call.below().seek(file, offset, hole)
    }

    fn allocate(&self, call: &Call, file: &Node, offset: u64, len: u64, punch: bool) -> Result<()> {
        call.below().allocate(file, offset, len, punch)
    }

    fn watch(&self, call: &Call, dir: &Node, out: &Changes) -> Result<()> {
        Changes::with(|change| out.put(change), |own| call.below().watch(dir, own))
    }

    fn adjust(&self, _: &Call, node: &Node) -> Result<Attrs> {
        Ok(node.attrs)
    }
}
