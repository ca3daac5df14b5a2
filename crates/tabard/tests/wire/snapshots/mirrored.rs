//! A workshop whose repository is served by a mirror that can misbehave.

use std::ops::Deref;
use std::path::PathBuf;

use testkit::MockMirror;

use super::workshop::Workshop;

/// | Function | Does |
/// |---|---|
/// | `client ARGS` | Runs tabard with the state folder `client`, and the settings in `config` |
/// | `gets DIR ARGS` | Fails unless `get $WEB ARGS` gives what is in DIR |
/// | `pull ARGS` | Pulls `$WEB` to `second`, and prints JSON |
/// | `serves DIR` | Like `holds`, for `second` |
const PRELUDE: &str = r#"
    touch config
    client() { ./tabard --state client --config config "$@"; }
    gets() { rm -rf out; client get $WEB out "${@:2}" >&2; diff -r --no-dereference "$1" out >&2; }
    pull() { client mirror pull $WEB --to second --json "$@"; }
    serves() { ADDRESS=$KEY.repo@file://$PWD/second holds "$1"; }
"#;

/// `$WEB` is the address of `repo` on the mirror.
pub(super) struct Mirrored {
    shop: Workshop,
    top: PathBuf,
    pub mirror: MockMirror,
}

impl Mirrored {
    pub(super) fn new() -> Self {
        let shop = Workshop::new();
        let top = PathBuf::from(shop.run("pwd"));
        Self { mirror: MockMirror::start(top.join("repo")), shop, top }
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.top.join(name)
    }

    pub(super) fn address(&self) -> String {
        format!("{}.repo@{}", self.key(), self.mirror.url())
    }

    #[track_caller]
    pub(super) fn run(&self, script: &str) -> String {
        self.shop.run(&format!("WEB={} {PRELUDE}{script}", self.address()))
    }

    #[track_caller]
    pub(super) fn says(&self, script: &str, text: &str) {
        let said = self.run(script);
        assert!(said.contains(text), "{said}");
    }
}

impl Deref for Mirrored {
    type Target = Workshop;

    fn deref(&self) -> &Workshop {
        &self.shop
    }
}
