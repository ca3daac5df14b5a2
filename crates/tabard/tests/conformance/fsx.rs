//! fsx: random reads, writes and changes of size, checked against a copy in memory.

use testkit::{shell, with_guest};

use crate::servers::{MOUNT_POINT, mount_tabard};
use crate::setup::calls;
use crate::tool;

pub(crate) const VERSION: &str = "0.3.2";
pub(crate) const SEEDS: [u32; 4] = [1, 2, 3, 4];
pub(crate) const OPERATIONS_PER_SEED: u32 = 1500;

/// Of each kind. With fewer, fsx would have tested little but the client's cache.
const FEWEST_CALLS: usize = 100;

/// Reopening and advice make the client drop its cache, so that reads reach the server.
pub(crate) const SETTINGS: &str = "
flen = 1048576
[opsize]
max = 131072
[weights]
read = 10
write = 10
mapread = 10
mapwrite = 10
truncate = 5
sendfile = 3
close_open = 3
posix_fadvise = 10
invalidate = 1
fsync = 1
fdatasync = 1
";

pub(crate) const EXTENT_WEIGHTS: &str =
    "posix_fallocate = 3\npunch_hole = 5\ncopy_file_range = 5\n";

#[test]
fn v3() {
    exercise("3", "", &[]);
}

#[test]
fn v4_2() {
    exercise("4.2", EXTENT_WEIGHTS, &["ALLOCATE", "DEALLOCATE"]);
}

fn exercise(version: &str, more_weights: &str, more_calls: &[&str]) {
    with_guest(|guest| {
        let fsx = tool("fsx", VERSION);
        // A change that fits one WRITE is sent as stable, and needs no COMMIT.
        let tabard = mount_tabard(guest, &format!("vers={version},wsize=65536"));
        guest.run(&format!("echo '{SETTINGS}{more_weights}' > /run/fsx.toml"));
        for seed in SEEDS {
            let file = format!("{MOUNT_POINT}/{seed}");
            let options = format!("-f /run/fsx.toml -P /run -N {OPERATIONS_PER_SEED} -S {seed}");
            let report = guest.run(&format!("{fsx} {options} {file}"));
            assert_eq!(report, "All operations completed A-OK!");

            let on_disk = shell(&format!("cksum < {}/{seed}", tabard.folder.path().display()));
            assert_eq!(guest.run(&format!("cksum < {file}")), on_disk);
        }
        for call in ["READ", "WRITE", "COMMIT", "SETATTR"].iter().chain(more_calls) {
            let count = calls(guest, MOUNT_POINT, call);
            eprintln!("NFSv{version}: {count} calls of {call}");
            assert!(count >= FEWEST_CALLS, "too few calls of {call} reached the server");
        }
    });
}
