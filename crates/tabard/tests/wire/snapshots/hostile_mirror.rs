//! Whatever a mirror does, a client gets the right bytes or an error that names it.

use std::time::Duration;
use std::{fs, thread};

use snapshot::{Kind, pack};
use testkit::{Conduct, MockMirror};

use super::mirrored::Mirrored;

/// A snapshot with every kind of object: pages at two depths, an index, and chunks.
fn published() -> Mirrored {
    let site = Mirrored::new();
    site.run("mkdir dir/sub; truncate -s 3M dir/sub/large; publish dir");
    site
}

fn objects(site: &Mirrored) -> Vec<String> {
    site.run("cd repo; find objects -type f").lines().map(Into::into).collect()
}

#[track_caller]
fn is_refused(site: &Mirrored, command: &str, cause: &str) {
    let said = site.run(&format!("fails 1 {command}; test ! -e out -a ! -e second/root"));
    assert!(said.contains(&format!("mirror {}", site.mirror.url())), "{said}");
    assert!(said.contains(cause) && !said.contains("No such file"), "{said}");
}

#[test]
fn a_bad_answer_names_the_mirror_and_the_next_one_is_asked() {
    let site = published();
    let honest = MockMirror::start(site.path("repo"));
    let inflates_too_far = pack(&vec![0; 2 * Kind::History.limit()]);
    let conducts = [
        (Conduct::Alter, ""),
        (Conduct::Truncate, ""),
        (Conduct::HangUp, "end of file"),
        (Conduct::Oversize, "more than"),
        (Conduct::Flood, "more than"),
        (Conduct::FloodHeaders, "too large"),
        (Conduct::Replace(Vec::new()), "it is not a"),
        (Conduct::Replace(inflates_too_far), ""),
        (Conduct::Withhold, "404"),
    ];
    for (conduct, cause) in conducts {
        for prefix in ["root", "objects/"] {
            site.mirror.spoil(prefix, conduct.clone());
            is_refused(&site, "client get $WEB out", cause);
        }
        site.mirror.take_traffic();
        site.run(&format!("gets dir --mirror {}; rm -r out", honest.url()));
        // Once it has failed, it is asked last. A kept connection that breaks is tried anew.
        let mut asked = site.mirror.take_traffic().paths;
        asked.dedup();
        assert_eq!(asked.len(), 2, "{cause}: {asked:?}");
    }
}

#[test]
fn no_object_can_be_altered_swapped_or_withheld_unnoticed() {
    let site = published();
    let objects = objects(&site);
    assert!(objects.len() >= 6, "{objects:?}");
    for (path, other) in objects.iter().zip(objects.iter().cycle().skip(1)) {
        let swapped = Conduct::Replace(fs::read(site.path("repo").join(other)).unwrap());
        site.mirror.spoil(path, swapped);
        is_refused(&site, "client verify $WEB", path);
        site.mirror.spoil(path, Conduct::Withhold);
        is_refused(&site, "client verify $WEB", path);
        site.mirror.spoil(path, Conduct::Truncate);
        site.run("rm -rf second");
        is_refused(&site, "pull", path);
    }
}

#[test]
fn an_endlessly_slow_mirror_is_given_up() {
    let case = |prefix: &str, conduct: Conduct| {
        let site = published();
        site.run("echo 'snapshots.timeout = \"1s\"' > config");
        site.mirror.spoil(prefix, conduct);
        is_refused(&site, "client get $WEB out", "too slow");
        // A folder has no deadline that a busy machine could miss.
        site.run("gets dir --mirror file://$PWD/repo");
    };
    thread::scope(|scope| {
        for prefix in ["root", "objects/"] {
            for conduct in [Conduct::Drip, Conduct::Stall] {
                scope.spawn(move || case(prefix, conduct));
            }
        }
    });
}

#[test]
fn a_mirror_that_dawdles_within_the_limit_loses_its_place() {
    let site = published();
    site.mirror.behave(|path| {
        if path != "root" {
            thread::sleep(Duration::from_millis(1100));
        }
        Conduct::Honest
    });
    site.run("gets dir --mirror file://$PWD/repo");
    assert_eq!(site.mirror.take_traffic().paths.len(), 2);
}

#[test]
fn neither_a_redirect_nor_a_proxy_is_used() {
    let site = published();
    let other = MockMirror::start(site.path("repo"));
    site.run(&format!("export {{http,HTTP,all,ALL}}_{{proxy,PROXY}}={}; gets dir", other.url()));
    site.run("rm -r out");
    site.mirror.spoil("", Conduct::Redirect(other.url()));
    is_refused(&site, "client get $WEB out", &format!("redirects to \"{}/root", other.url()));
    assert_eq!(other.take_traffic().connections, 0);
}

#[test]
fn a_folder_is_trusted_no_more_than_a_web_server() {
    let site = published();
    let path = &objects(&site)[0];
    let cases = [
        ("mkfifo", "not a regular file"),
        ("ln -s /dev/zero", "not a regular file"),
        ("truncate -s 100G", "too large"),
        ("true", "missing"),
    ];
    for (make, cause) in cases {
        let script = format!("rm repo/{path}; {make} repo/{path}; fails 1 client verify $ADDRESS");
        site.says(&script, cause);
    }
}

#[test]
fn the_root_of_another_key_or_name_is_refused() {
    let site = published();
    site.run("tabard key new other; tabard publish dir --key other --to forged --name repo");
    site.run("tabard publish dir --key key --to sibling");
    for (folder, cause) in [("forged", "another key"), ("sibling", "another repository")] {
        let root = fs::read(site.path(folder).join("root")).unwrap();
        site.mirror.spoil("root", Conduct::Replace(root));
        is_refused(&site, "client get $WEB out", cause);
    }
}
