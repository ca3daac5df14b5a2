//! `tabard mount`, through the kernel's FUSE. Each test has a mount table of its own.

mod cloaking;
mod files;
mod locks;
mod permissions;
mod running;
mod snapshots;

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, kill_process};
use testkit::{Signal, wait_for};

use crate::site::{TABARD, Tree};

const PRELUDE: &str = include_str!("fuse/prelude.py");

/// A running `tabard mount`, on `mnt` beside the tree's `export`.
pub(crate) struct Mount<'a> {
    tree: &'a Tree,
    child: Child,
}

impl<'a> Mount<'a> {
    /// Root mounts `export`.
    pub(crate) fn of_export(tree: &'a Tree, options: &str) -> Self {
        Self::start(tree, &format!("$TABARD mount . ../mnt -o '{options}'"))
    }

    /// Runs a command line in `export`, and returns once it has mounted.
    pub(crate) fn start(tree: &'a Tree, command: &str) -> Self {
        fs::create_dir_all(tree.path("../mnt")).unwrap();
        let mut child = Command::new("bash")
            .args(["-c", &tree.expand(&format!("exec {command} --state $TOP/state"))])
            .env("TABARD", TABARD)
            .current_dir(tree.path(""))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut said = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut said).unwrap();
        assert!(said.starts_with("mounted "), "{command} said {said:?}");
        Self { tree, child }
    }

    #[track_caller]
    pub(crate) fn sh(&self, script: &str) -> String {
        self.tree.sh(&format!("cd ../mnt\n{script}"))
    }

    /// Runs `script` in the mount, after `prelude.py`.
    #[track_caller]
    pub(crate) fn python(&self, script: &str) -> String {
        let file = self.tree.path("../script.py");
        fs::write(&file, format!("{PRELUDE}\n{script}")).unwrap();
        self.sh(&format!("python3 -IS {file:?} {:?} {}", self.tree.path(""), self.child.id()))
    }

    pub(crate) fn terminate(&mut self) -> ExitStatus {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        self.wait()
    }

    pub(crate) fn wait(&mut self) -> ExitStatus {
        wait_for("the mount to end", || self.child.try_wait().unwrap())
    }
}

impl Drop for Mount<'_> {
    fn drop(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            let status = self.terminate();
            assert!(status.success() || std::thread::panicking(), "{status}");
        }
    }
}

/// Runs `test` on a mount of an empty folder, and on one of `mem:`.
fn on_each_source(test: impl Fn(&Mount)) {
    let tree = Tree::new("");
    for source in [".", "mem:"] {
        eprintln!("on {source}");
        test(&Mount::start(&tree, &format!("$TABARD mount {source} ../mnt")));
    }
}
