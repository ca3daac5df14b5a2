//! Both suites on `tabard mount`, through this machine's own kernel.

use std::collections::BTreeSet;
use std::fs;

use tempfile::TempDir;
use testkit::{isolated, shell, wait_for};

use crate::exceptions::SKIPPED;
use crate::{fsx, pjdfstest, tool};

const MOUNT_POINT: &str = "/run/mounted";
const SHIMS: &str = "/run/shims";

/// A rule that hides nothing of root's. It makes reads and writes bypass the kernel's cache.
const CLOAKED: &str = "cloak_list = uid +000 5000";

#[test]
fn pjdfstest() {
    isolated(|| {
        let (_folder, tool) = (mount("rw"), tool("pjdfstest", pjdfstest::VERSION));
        // mount(8) would hand a remount to the helper of libfuse, which cannot do one.
        shell(&format!(
            "mkdir {SHIMS}; printf '#!/bin/sh\\nexec %s -i \"$@\"' $(command -v mount) > {SHIMS}/mount
            chmod 755 {SHIMS}/mount"
        ));
        let run = |settings: &str, selection: &str| {
            fs::write("/run/pjdfstest.toml", settings).unwrap();
            shell(&format!(
                "PATH={SHIMS}:$PATH
                {tool} -c /run/pjdfstest.toml -p {MOUNT_POINT} {selection} 2>&1 || (($? == 1))"
            ))
        };
        let remounting = pjdfstest::SETTINGS.replace("remount = false", "remount = true");
        let report = run(pjdfstest::SETTINGS, "") + "\n" + &run(&remounting, "::erofs_");
        report.lines().filter(|line| !line.ends_with(" ok")).for_each(|line| eprintln!("{line}"));
        let named = |verdict| pjdfstest::named(&report, verdict);
        assert_eq!(named("FAILED"), BTreeSet::new());
        assert_eq!(&named("skipped") - &named("ok"), SKIPPED.iter().copied().collect());
        assert_eq!(named("ok").len(), pjdfstest::TESTS - SKIPPED.len());
    });
}

#[test]
fn fsx() {
    isolated(|| exercise("rw"));
}

#[test]
fn fsx_cloaked() {
    isolated(|| exercise(CLOAKED));
}

fn exercise(options: &str) {
    let (folder, tool) = (mount(options), tool("fsx", fsx::VERSION));
    fs::write("/run/fsx.toml", [fsx::SETTINGS, fsx::EXTENT_WEIGHTS].concat()).unwrap();
    for seed in fsx::SEEDS {
        let (file, count) = (format!("{MOUNT_POINT}/{seed}"), fsx::OPERATIONS_PER_SEED);
        let report = shell(&format!("{tool} -f /run/fsx.toml -P /run -N {count} -S {seed} {file}"));
        assert_eq!(report, "All operations completed A-OK!");
        shell(&format!("cmp {file} {}/{seed}", folder.path().display()));
    }
}

/// An empty folder on a disk. The mount ends with the test's namespaces.
fn mount(options: &str) -> TempDir {
    let folder = TempDir::with_prefix_in("tabard-conformance-", "/var/tmp").unwrap();
    let (tabard, path) = (env!("CARGO_BIN_EXE_tabard"), folder.path());
    shell(&format!(
        "chmod 755 {path:?}; mkdir {MOUNT_POINT}
        {tabard:?} mount {path:?} {MOUNT_POINT} -o '{options}' --state /run/state &> /run/log &"
    ));
    wait_for("the mount", || {
        fs::read_to_string("/run/log").ok().filter(|it| it.contains("mounted"))
    });
    folder
}
