//! Publishing a real tree, and again after one file has changed.

use std::path::Path;

use testkit::{MockMirror, shell};

use super::{Desk, against, new_folder, seconds};
use crate::report::numbers::{figure, median, verdict, whole};
use crate::report::table::Table;

/// Leaves the tree published in `repository`.
pub(super) fn measure(desk: &Desk, repository: &Path) -> String {
    let (source, tree) = (desk.run.scale("/usr/include", "/usr/include/linux"), desk.path("tree"));
    shell(&format!("cp -a {source} {tree:?}"));
    let change = || shell(&format!("echo '/* changed */' >> {:?}", tree.join("errno.h")));
    let count = |command: &str| -> f64 { shell(command).parse().expect("a number") };
    let files = count(&format!("find {tree:?} -type f | wc -l"));
    let mib = count(&format!("du --summarize --bytes {tree:?} | cut -f 1")) / f64::from(1 << 20);

    // ext4 is slow to reuse inodes that it has just freed, so nothing is removed between turns.
    let mut outputs = Vec::new();
    let turns = desk.in_turns(|contender| {
        let folder = new_folder();
        let out = folder.path().join("out");
        let script = match contender {
            0 => desk.publish(&tree, &out),
            1 => {
                shell(&format!("ostree init --mode=archive --repo={out:?}"));
                format!("ostree commit --repo={out:?} --branch=main {tree:?}")
            }
            _ => format!("casync make --store={out:?} {:?} {tree:?}", out.with_extension("caidx")),
        };
        outputs.push(folder);
        let first = seconds(&script);
        change();
        [first, seconds(&script)]
    });
    let [tabard, ostree, casync] =
        turns.map(|turns| [0, 1].map(|step| median(turns.iter().map(|turn| turn[step]))));

    let mut table = Table::new(["Publishing", "Tabard, ms", "Peer, ms", "Ratio", "Target", "Met"]);
    for (what, ours, theirs, target) in [
        ("First, beside `ostree commit`", tabard[0], ostree[0], 3.0),
        ("First, beside `casync make`", tabard[0], casync[0], 1.0),
        ("After one change, beside `ostree commit`", tabard[1], ostree[1], 10.0),
        ("After one change, beside `casync make`", tabard[1], casync[1], 10.0),
    ] {
        let [ratio, target, met] = against(theirs / ours, target);
        table.add([what.into(), figure(ours * 1e3), figure(theirs * 1e3), ratio, target, met]);
    }

    let mirror = MockMirror::start(repository);
    let publish_and_pull = || {
        let (address, copy) = (desk.address(repository, &mirror.url()), desk.path("copy"));
        shell(&desk.publish(&tree, repository));
        shell(&desk.tabard(&format!("mirror pull {address} --to {copy:?}")));
        shell(&format!("cmp {repository:?}/root {copy:?}/root"));
        mirror.take_traffic().bytes as f64
    };
    let all = publish_and_pull();
    change();
    let again = publish_and_pull();
    let share = 100.0 * again / all;
    let mut pulls = Table::new(["Pulling", "First", "After one change", "Share", "Target", "Met"]);
    pulls.add([
        "Bytes fetched".into(),
        whole(all),
        whole(again),
        format!("{}%", figure(share)),
        "< 1%".into(),
        verdict(share < 1.0),
    ]);
    format!("`{source}` has {} files and {} MiB:\n\n{table}\n{pulls}", whole(files), figure(mib))
}
