//! Reading one large file through a new mount, beside curl fetching it from the same nginx.

use std::path::Path;

use testkit::{WebServer, shell};

use super::{Desk, against, seconds};
use crate::report::numbers::{figure, median};
use crate::report::table::Table;

const GIGABIT_IN_MIB: f64 = 1e9 / 8.0 / 1_048_576.0;

/// Limits loopback while it lives. The network is the benchmark's own.
struct Gigabit;

impl Gigabit {
    fn impose() -> Self {
        shell("tc qdisc add dev lo root tbf rate 1gbit burst 1mb latency 100ms");
        Self
    }
}

impl Drop for Gigabit {
    fn drop(&mut self) {
        shell("tc qdisc del dev lo root");
    }
}

/// Leaves the file published in `repository`.
pub(super) fn measure(desk: &Desk, repository: &Path) -> String {
    let (mib, tree) = (desk.run.scale(256_u32, 32), desk.path("large"));
    shell(&format!("mkdir {tree:?}; head -c {mib}M /dev/urandom > {tree:?}/file"));
    shell(&desk.publish(&tree, repository));
    let nginx = WebServer::nginx(repository, &format!("location = /file {{ root {tree:?}; }}"));
    let address = desk.address(repository, &nginx.url());

    let mut table =
        Table::new(["Cold read", "Mount, MiB/s", "curl, MiB/s", "Ratio", "Target", "Met"]);
    let mut compare = |link: &str| {
        let times = desk.in_turns(|contender| {
            if contender == 1 {
                return seconds(&format!(
                    "curl -fs --noproxy '*' -o /dev/null {}/file",
                    nginx.url()
                ));
            }
            let mount = desk.mount(&address);
            let time = seconds(&format!("dd if={:?} of=/dev/null bs=1M", mount.path("file")));
            shell(&format!("cmp {:?} {tree:?}/file", mount.path("file")));
            mount.end();
            time
        });
        let [ours, theirs] = times.map(|times| f64::from(mib) / median(times));
        let [ratio, target, met] = against(ours / theirs, 0.5);
        table.add([link.into(), figure(ours), figure(theirs), ratio, target, met]);
        theirs
    };
    compare("Loopback");
    let _link = Gigabit::impose();
    assert!(compare("1 Gbit/s") < 1.1 * GIGABIT_IN_MIB, "the link is not limited");
    format!("One file of {mib} MiB that does not compress:\n\n{table}")
}
