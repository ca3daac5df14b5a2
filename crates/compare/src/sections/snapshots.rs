//! Signed snapshots: publishing beside OSTree and casync, reading beside curl, serving beside nginx.

mod publishing;
mod reading;
mod scale;
mod serving;

use std::path::{Path, PathBuf};
use std::time::Instant;

use tempfile::TempDir;
use testkit::shell;

use super::{Run, in_turns};
use crate::report::numbers::{figure, verdict};
use crate::rig::fuse::Mount;

pub(super) fn measure(run: &Run) -> String {
    let folder = new_folder();
    let key = shell(&format!("{:?} key new {:?}", run.binary, folder.path().join("key")));
    let desk = Desk { run, folder, key };
    let (tree, large) = (desk.path("tree.repo"), desk.path("large.repo"));
    let versions = shell(
        "dpkg-query --show --showformat='${Package} ${source:Upstream-Version}, ' \
            casync curl nginx ostree",
    );
    [
        publishing::measure(&desk, &tree),
        reading::measure(&desk, &large),
        serving::measure(&desk, &tree, &large),
        scale::measure(&desk),
        format!("The peers are {}.\n", versions.trim_end_matches(',')),
    ]
    .join("\n")
}

/// A publisher's key, and room to work.
struct Desk<'a> {
    run: &'a Run,
    folder: TempDir,
    key: String,
}

impl Desk<'_> {
    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn in_turns<T, const N: usize>(&self, sample: impl FnMut(usize) -> T) -> [Vec<T>; N] {
        let mut samples = in_turns(self.run.scale(3, 1), N, sample);
        std::array::from_fn(|contender| std::mem::take(&mut samples[contender]))
    }

    /// The text of a command.
    fn tabard(&self, arguments: &str) -> String {
        format!("{:?} --state {:?} {arguments}", self.run.binary, self.path("state"))
    }

    /// The text of a command.
    fn publish(&self, tree: &Path, repository: &Path) -> String {
        let (key, name) = (self.path("key"), name_of(repository));
        self.tabard(&format!("publish {tree:?} --key {key:?} --to {repository:?} --name {name}"))
    }

    fn address(&self, repository: &Path, url: &str) -> String {
        format!("{}.{}@{url}", self.key, name_of(repository))
    }

    fn mount(&self, address: &str) -> Mount {
        Mount::tabard(&self.run.binary, &[address])
    }
}

/// Each has its own, or one's serial would pass for a rollback of another's.
fn name_of(repository: &Path) -> std::path::Display<'_> {
    Path::new(repository.file_name().expect("a repository's name")).display()
}

fn new_folder() -> TempDir {
    tempfile::tempdir().expect("making a folder")
}

/// How long a script takes, once earlier writes are out of its way.
fn seconds(script: &str) -> f64 {
    shell("sync --file-system \"$TMPDIR\"");
    let start = Instant::now();
    shell(script);
    start.elapsed().as_secs_f64()
}

/// The last cells of a row: a ratio, the least that it should be, and whether it is.
fn against(ratio: f64, target: f64) -> [String; 3] {
    [figure(ratio), target.to_string(), verdict(ratio >= target)]
}
