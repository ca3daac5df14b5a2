//! Power cuts and a long soak, for `scripts/test-crash` and `scripts/test-soak`.

#![cfg(test)]

mod crash;
mod soak;

use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{env, fs};

use testkit::client::nfs3::patiently;

/// Whom every client acts as. Over SMB the name is `alice`.
const USER: u32 = 1000;

/// The value of `TABARD_TEST_{name}`, if there is one.
fn setting<T: FromStr<Err: Debug>>(name: &str, default: T) -> T {
    let name = format!("TABARD_TEST_{name}");
    env::var(&name).map_or(default, |text| text.parse().expect(&name))
}

fn seeded() -> fastrand::Rng {
    let seed = setting("SEED", fastrand::u64(..));
    eprintln!("TABARD_TEST_SEED={seed}");
    fastrand::Rng::with_seed(seed)
}

/// A copy of the program, so that a build cannot replace it during a long run.
fn copy_binary(folder: &Path) -> PathBuf {
    let original = testkit::binary_under_test(env!("CARGO_BIN_EXE_tabard"));
    let copy = folder.join("tabard");
    fs::copy(original, &copy).unwrap();
    copy
}

/// Data that tells which write it came from. A hole has the stamp 0.
fn stamped(stamp: u64, len: usize) -> Vec<u8> {
    stamp.to_le_bytes().repeat(len / 8)
}
