use serde_json::Value;
use testkit::isolated;

use super::run;
use crate::site::{TABARD, Tree};

#[test]
fn memory_passes_every_case() {
    let (status, said) = run(&Tree::new(""), "check --source mem: --json");
    let report: Value = serde_json::from_str(&said).unwrap();
    assert_eq!(report["passed"], vfs::conformance::CASES.len(), "{said}");
    assert_eq!((&*status, &report["cases"][0]["result"]), ("0", &"passed".into()));
}

#[test]
fn an_ordinary_user_checks_a_folder_with_owners() {
    let tree = Tree::within("/dev/shm".as_ref(), "").given_to_user();
    // The build's folder may be closed to that user.
    let check = format!("setpriv --reuid 1000 --regid 1000 --clear-groups /dev/fd/3 3< {TABARD:?}");
    let check =
        |dir, rest| tree.sh(&format!("{check} check --state ../state --source {dir} {rest}"));
    assert!(check(".", "2>&1 || true").contains("root cannot take it over"));
    let said = check(".", "-o owners=xattr");
    assert!(said.ends_with(" passed, 0 failed, 0 unsupported"), "{said}");
    assert_eq!(tree.sh("ls -A"), "");

    tree.sh("mkdir ../closed; touch ../closed/data; chown -R 1000 ../closed; chmod 555 ../closed");
    assert!(check("../closed", "-o owners=xattr 2>&1 || true").contains("it holds \"data\""));
    assert_eq!(tree.mode("../closed"), 0o555);
}

#[test]
fn a_run_that_stops_early_gives_the_folder_back() {
    let tree = Tree::new("chown 7 .; chmod 750 .");
    let said =
        tree.sh(&format!("{TABARD:?} check --state ../state --source . 2>&1 > /dev/full || true"));
    assert!(said.contains("cannot write the result"), "{said}");
    assert_eq!(tree.sh("ls -A; stat -c '%a %u' ."), "750 7");
}

#[test]
fn failures_are_reported_and_the_folder_is_left_as_it_was() {
    isolated(|| {
        let tree = Tree::new("mount -t tmpfs -o size=64k,mode=750,uid=7 none .");
        let (status, said) = run(&tree, "check --source $TOP/export");
        assert!(status == "1" && said.contains("FAILED       data::large_unaligned"), "{said}");
        assert!(said.contains("passed       links::a_link_is_the_same_file"), "{said}");
        assert_eq!(tree.sh("ls -A; stat -c '%a %u' .; umount -l ."), "750 7");
    });
}

#[test]
fn a_source_with_data_is_only_ever_read() {
    let tree = Tree::new("mkdir -p a/b; seq 9999 > a/f; touch .hidden; ln -s a l; mkfifo a/b/p");
    let before = tree.snapshot();
    let (status, said) = run(&tree, "check --source .");
    assert!(status == "2" && said.contains("add `-o ro`"), "{said}");
    for source in [".", ". -o dircache=1h,owners=xattr", "mem:"] {
        let (status, said) = run(&tree, &format!("check --source {source} -o ro"));
        assert!(
            status == "0" && said.ends_with("cases): 9 passed, 0 failed, 0 unsupported"),
            "{said}"
        );
    }
    assert_eq!(tree.snapshot(), before);
}
