//! Both suites on `tabard mount`, through this machine's own kernel.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use tempfile::TempDir;
use testkit::{isolated, shell, wait_for};

use crate::exceptions::SKIPPED;
use crate::{fsx, pjdfstest, tool};

const MOUNT_POINT: &str = "/run/mounted";
const SHIMS: &str = "/run/shims";

/// A rule that hides nothing of root's. It makes reads and writes bypass the kernel's cache.
const CLOAKED: &str = "cloak_list = uid +000 5000";
const LAYERED: &str = "owners=xattr,dircache=1h,audit=/run/audit,async";

#[test]
fn pjdfstest() {
    check_posix(|| mount("rw"));
}

#[test]
fn pjdfstest_layered() {
    check_posix(|| mount(LAYERED));
}

#[test]
fn pjdfstest_on_plug_ins() {
    check_posix(mount_plug_ins);
}

fn check_posix<T>(mount: fn() -> T) {
    isolated(|| {
        let (_folder, tool) = (mount(), tool("pjdfstest", pjdfstest::VERSION));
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
fn fsx_layered() {
    isolated(|| exercise(LAYERED));
}

#[test]
fn fsx_cloaked() {
    isolated(|| exercise(CLOAKED));
}

#[test]
fn fsx_encrypted() {
    isolated(|| exercise_encrypted("rw"));
}

#[test]
fn fsx_encrypted_and_cloaked() {
    isolated(|| exercise_encrypted(CLOAKED));
}

#[test]
fn fsx_on_plug_ins() {
    isolated(|| {
        mount_plug_ins();
        run_fsx();
    });
}

fn exercise(options: &str) {
    let folder = mount(options);
    run_fsx();
    shell(&format!("diff -r {MOUNT_POINT} {:?}", folder.path()));
}

/// What was stored is read back by gocryptfs.
fn exercise_encrypted(options: &str) {
    let folder = empty_folder();
    let (tabard, path) = (env!("CARGO_BIN_EXE_tabard"), folder.path());
    shell(&format!(
        "umask 077; echo secret > /run/pass
        {tabard:?} encrypt init {path:?} --passfile /run/pass --state /run/state"
    ));
    mount_folder(path, &format!("encrypt=/run/pass,{options}"));
    run_fsx();
    shell(&format!(
        "mkdir /run/recovered
        gocryptfs -q -nosyslog -ro -passfile /run/pass {path:?} /run/recovered &> /run/their-log
        diff -r {MOUNT_POINT} /run/recovered; umount /run/recovered"
    ));
}

fn run_fsx() {
    let tool = tool("fsx", fsx::VERSION);
    fs::write("/run/fsx.toml", [fsx::SETTINGS, fsx::EXTENT_WEIGHTS].concat()).unwrap();
    for seed in fsx::SEEDS {
        let (file, count) = (format!("{MOUNT_POINT}/{seed}"), fsx::OPERATIONS_PER_SEED);
        let report = shell(&format!("{tool} -f /run/fsx.toml -P /run -N {count} -S {seed} {file}"));
        assert_eq!(report, "All operations completed A-OK!");
    }
}

/// An empty folder on a disk. The mount ends with the test's namespaces.
fn mount(options: &str) -> TempDir {
    let folder = empty_folder();
    mount_folder(folder.path(), options);
    folder
}

fn empty_folder() -> TempDir {
    TempDir::with_prefix_in("tabard-conformance-", "/var/tmp").unwrap()
}

/// A layer in C over a driver in Rust, which Cargo leaves beside the test.
fn mount_plug_ins() {
    let driver = std::env::current_exe().unwrap().with_file_name("libramdisk_driver.so");
    let folder = empty_folder();
    let layer = folder.path().join("pass.so");
    shell(&format!(
        "cd {:?}/../..; umask 022
        cc -shared -fPIC -I crates/plugin/include examples/passthrough/passthrough.c -o {layer:?}",
        env!("CARGO_MANIFEST_DIR")
    ));
    let source = format!("plugin:{}", driver.display());
    mount_source(Path::new(&source), &format!("layer=plugin:{}", layer.display()));
    shell(&format!("chmod 755 {MOUNT_POINT}"));
}

fn mount_folder(path: &Path, options: &str) {
    shell(&format!("chmod 755 {path:?}"));
    mount_source(path, options);
}

fn mount_source(path: &Path, options: &str) {
    let tabard = env!("CARGO_BIN_EXE_tabard");
    shell(&format!(
        "mkdir {MOUNT_POINT}
        {tabard:?} mount {path:?} {MOUNT_POINT} -o '{options}' --state /run/state &> /run/log &"
    ));
    wait_for("the mount", || {
        fs::read_to_string("/run/log").ok().filter(|it| it.contains("mounted"))
    });
}
