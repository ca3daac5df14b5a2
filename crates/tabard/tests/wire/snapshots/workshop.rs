//! A folder in which scripts publish as a user would.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use tempfile::TempDir;
use testkit::shell;

use crate::site::TABARD;

/// | Function | Does |
/// |---|---|
/// | `publish ARGS` | Publishes to `repo` with `key`, and prints JSON |
/// | `field NAME` | Picks a number out of that |
/// | `holds DIR` | Fails unless the snapshot at `$ADDRESS` verifies and equals DIR |
/// | `fails STATUS COMMAND` | Fails unless COMMAND ends with STATUS, and prints its stderr |
const PRELUDE: &str = r#"
    umask 022
    tabard() { ./tabard --state state "$@"; }
    publish() { tabard publish --key key --to repo --json "$@"; }
    field() { grep -oP "\"$1\":\K\d+"; }
    holds() {
        rm -rf copy reader
        ./tabard --state reader verify "$ADDRESS" >&2
        ./tabard --state reader get "$ADDRESS" copy >&2
        diff -r --no-dereference "$1" copy >&2
    }
    fails() {
        local status=0
        "${@:2}" 2>&1 >/dev/null || status=$?
        [ $status = $1 ] || { echo "${*:2} ended with $status" >&2; exit 1; }
    }
"#;

/// It starts with `key`, and a folder `dir` that holds `file`.
pub(super) struct Workshop {
    top: TempDir,
    key: String,
}

impl Workshop {
    pub(super) fn new() -> Self {
        let top = tempfile::tempdir().unwrap();
        fs::set_permissions(&top, Permissions::from_mode(0o755)).unwrap();
        symlink(TABARD, top.path().join("tabard")).unwrap();
        let mut shop = Self { top, key: String::new() };
        shop.key = shop.run("mkdir dir; echo first > dir/file; tabard key new key");
        shop
    }

    pub(super) fn key(&self) -> &str {
        &self.key
    }

    #[track_caller]
    pub(super) fn run(&self, script: &str) -> String {
        let (top, key) = (self.top.path().display(), &self.key);
        shell(&format!("cd {top}; KEY={key}; ADDRESS=$KEY.repo@file://$PWD/repo {PRELUDE}{script}"))
    }

    /// Fails unless the script prints `text` among other things.
    #[track_caller]
    pub(super) fn says(&self, script: &str, text: &str) {
        let said = self.run(script);
        assert!(said.contains(text), "{said}");
    }
}
