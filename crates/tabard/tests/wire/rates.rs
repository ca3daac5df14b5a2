//! `bandwidth=`, `operations=`, and the same for a whole server.

use std::time::{Duration, Instant};

use crate::site::{Host, Shorthand, Site, Tree, client};

const SCRIPT: &str = "head -c 4K /dev/zero | tr '\\0' x > file; chmod 666 file; mkdir ../other";
/// What the work of each test is worth, less a burst and the last call. No machine is too slow for
/// a lower bound.
const LEAST: Duration = Duration::from_millis(600);

fn time_of(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

#[test]
fn readers_and_writers_share_a_bandwidth_that_new_connections_do_not_escape() {
    let site = Site::new("rw,bandwidth=64K", SCRIPT);
    let file = client(&site.server, 0).walk(&site.root, "file").unwrap();
    let time = time_of(|| {
        for uid in 1..=8 {
            let text = client(&site.server, uid).cat(&file).unwrap();
            assert_eq!(text.len(), 4 << 10);
            client(&site.server, uid).put(&file, &text).unwrap();
        }
    });
    assert!(time > LEAST, "{time:?}");
}

#[test]
fn the_exports_of_a_server_share_its_rate_which_a_reload_changes() {
    let tree = Tree::new(SCRIPT);
    let (config, exports) = (tree.path("../config"), "$TOP/export *\n$TOP/other *");
    std::fs::write(&config, "").unwrap();
    let launch = Host::Root.launch().exports(tree.expand(exports));
    let site = Site::start(launch.args(["--config", config.to_str().unwrap()]), tree);
    let nfs = client(&site.server, 0);
    let other = nfs.mount(site.tree.path("../other")).unwrap();
    std::fs::write(&config, "[limits]\noperations = 50").unwrap();
    assert!(site.server.run(&["reload"]).status.success());
    let time = time_of(|| {
        for dir in [&site.root, &other].into_iter().cycle().take(40) {
            nfs.getattr(dir).unwrap();
        }
    });
    assert!(time > LEAST, "{time:?}");
}
