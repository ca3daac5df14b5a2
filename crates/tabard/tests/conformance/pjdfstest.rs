//! pjdfstest: what POSIX says of each call that makes, changes or removes a file.

use std::collections::BTreeSet;

use testkit::{Guest, with_guest};

use crate::exceptions::{Exception, FAILING, SKIPPED};
use crate::servers::{MOUNT_POINT, mount_linux, mount_tabard};
use crate::tool;

pub(crate) const VERSION: &str = "0.2.2";
pub(crate) const SETTINGS: &str = include_str!("pjdfstest.toml");

/// How many tests that version has on Linux.
pub(crate) const TESTS: usize = 398;

/// What pjdfstest leaves off a name when it prints it, but not when it selects by it.
const PREFIX: &str = "pjdfstest::tests::";

#[test]
fn v3() {
    only_the_exceptions_fail("3");
}

#[test]
fn v4_2() {
    only_the_exceptions_fail("4.2");
}

#[test]
fn v3_exceptions_fail_on_the_linux_server() {
    exceptions_fail_on_the_linux_server("3");
}

#[test]
fn v4_2_exceptions_fail_on_the_linux_server() {
    exceptions_fail_on_the_linux_server("4.2");
}

fn only_the_exceptions_fail(version: &str) {
    with_guest(|guest| {
        let _tabard = mount_tabard(guest, &format!("vers={version}"));
        // Some tests leave files open for writing, which makes a read-only remount fail as busy.
        // So those that remount are skipped at first, and get a process of their own.
        let remounting = SETTINGS.replace("allow_remount = false", "allow_remount = true");
        let report = run(guest, SETTINGS, "") + "\n" + &run(guest, &remounting, "::erofs_");
        let passed = named(&report, "ok");
        assert_failures_are_the_exceptions(&report, version);
        assert_eq!(&named(&report, "skipped") - &passed, SKIPPED.iter().copied().collect());
        let expected_passes = TESTS - SKIPPED.len() - exceptions(version).count();
        assert_eq!(passed.len(), expected_passes);
    });
}

fn exceptions_fail_on_the_linux_server(version: &str) {
    /// Shows that the others do not fail merely because the mount is useless.
    const CONTROL: &str = "chmod::change_perm::regular";

    with_guest(|guest| {
        mount_linux(guest, version);
        let tests = exceptions(version).map(|exception| exception.test).chain([CONTROL]);
        let names: Vec<_> = tests.map(|test| format!("{PREFIX}{test}")).collect();
        let report = run(guest, SETTINGS, &format!("--exact {}", names.join(" ")));
        assert_failures_are_the_exceptions(&report, version);
        assert_eq!(named(&report, "ok"), [CONTROL].into());
    });
}

fn assert_failures_are_the_exceptions(report: &str, version: &str) {
    let listed = exceptions(version).map(|exception| exception.test).collect();
    assert_eq!(named(report, "FAILED"), listed, "the failures are not those listed");
    for Exception { test, symptom, .. } in exceptions(version) {
        let (_, onward) = report.split_once(&format!("{test} ")).unwrap();
        let message = onward.split_inclusive('\n').skip(1).take_while(|line| is_detail(line));
        assert!(message.collect::<String>().contains(symptom), "{test} fails in another way");
    }
}

fn exceptions(version: &str) -> impl Iterator<Item = &'static Exception> {
    FAILING.iter().filter(move |exception| exception.versions.contains(&version))
}

/// Returns the report, and shows all of it but the passes.
fn run(guest: &mut Guest, settings: &str, selection: &str) -> String {
    let pjdfstest = tool("pjdfstest", VERSION);
    // Status 1 means that tests failed, which the report tells.
    let report = guest.run(&format!(
        "cat > /run/pjdfstest.toml <<'END'\n{settings}END
        {pjdfstest} -c /run/pjdfstest.toml -p {MOUNT_POINT} {selection} 2>&1 || (($? == 1))"
    ));
    report.lines().filter(|line| !line.ends_with(" ok")).for_each(|line| eprintln!("{line}"));
    report
}

/// The tests that got this verdict. Each has a line with its name and its verdict.
pub(crate) fn named<'a>(report: &'a str, verdict: &str) -> BTreeSet<&'a str> {
    let lines = report.lines().filter_map(|line| line.split_once(' '));
    lines.filter(|(_, rest)| rest.trim() == verdict).map(|(name, _)| name).collect()
}

fn is_detail(line: &str) -> bool {
    line.starts_with(char::is_whitespace)
}
