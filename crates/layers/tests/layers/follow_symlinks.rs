use std::sync::Arc;

use layers::{Bounds, FollowSymlinks};
use vfs::conformance::Actor;
use vfs::{Caller, Error, Fs, Kind};

use crate::{Disk, listed, memory, owners_only, user};

const JOE: Caller = user(1, 1);
const EZK: Caller = user(2, 2);

fn following(inner: Arc<dyn Fs>) -> FollowSymlinks {
    let bounds = Bounds { root_paths: vec!["/srv/share".into()], barred: Vec::new() };
    FollowSymlinks::new(inner, bounds)
}

#[test]
fn a_link_shows_as_its_target_by_name_and_in_listings() {
    let fs = following(memory());
    let joe = Actor::new(&fs, JOE);
    joe.dir("a", 0o700);
    joe.dir("a/b", 0o700);
    joe.dir("links", 0o700);
    joe.symlink("deep", "a/b/");
    let file = joe.file("a/file", 0o600);
    let targets = ["../a/file", "./../a//b/../file", "/srv/share/a/file", "../deep/../file", "0"];
    for (number, target) in targets.iter().enumerate() {
        joe.symlink(&format!("links/{number}"), target);
        assert_eq!(joe.node(&format!("links/{number}")).id, file.id, "{target}");
    }
    assert_eq!(listed(joe, "links"), [file.attrs; 5]);
}

#[test]
fn a_link_that_leaves_loops_or_dangles_stays_a_link() {
    let fs = following(memory());
    let joe = Actor::new(&fs, JOE);
    joe.file("file", 0o600);
    let outside = ["..", "../file", "/file", "/srv/share/../share/file", "/srv/shared/file", "/"];
    for target in outside.into_iter().chain(["link", "none", "file/", "file/.", "file/.."]) {
        let link = joe.symlink("link", target);
        assert_eq!(joe.node("link").id, link.id, "{target}");
        joe.remove("link").unwrap();
    }
}

#[test]
fn a_link_reveals_nothing_hidden_or_closed() {
    let store = memory();
    let (cloaked, plain) = (following(owners_only(&store)), following(store));
    let [joe, ezk] = [JOE, EZK].map(|caller| Actor::new(&cloaked, caller));
    joe.file("secret", 0o666);
    joe.dir("hidden", 0o777);
    Actor::new(&plain, EZK).file("hidden/own", 0o600);
    ezk.dir("links", 0o755);
    for (name, target) in [("a", "../secret"), ("b", "../hidden/own"), ("c", "../hidden/..")] {
        ezk.symlink(&format!("links/{name}"), target);
        assert_eq!(ezk.attrs(&format!("links/{name}")).kind, Kind::Symlink);
    }
    assert!(listed(ezk, "links").iter().all(|attrs| attrs.kind == Kind::Symlink));

    let uncloaked = Actor::new(&plain, EZK);
    assert_eq!(uncloaked.attrs("links/b").kind, Kind::File);
    joe.chmod("hidden", 0o700).unwrap();
    assert_eq!(uncloaked.attrs("links/b").kind, Kind::Symlink);
}

#[test]
fn a_strangers_link_in_a_public_directory_stays_a_link() {
    let fs = following(memory());
    let [joe, ezk] = [JOE, EZK].map(|caller| Actor::new(&fs, caller));
    joe.file("thesis", 0o644);
    ezk.symlink("scratch", "thesis");
    assert_eq!([joe, ezk].map(|who| who.attrs("scratch").kind), [Kind::Symlink, Kind::File]);
    ezk.dir("own", 0o1777);
    ezk.symlink("own/link", "../thesis");
    assert_eq!(joe.attrs("own/link").kind, Kind::File);
}

#[test]
fn no_link_leads_into_a_barred_directory() {
    let disk = Disk::new();
    let bounds = Bounds { root_paths: Vec::new(), barred: vec!["inner".into()] };
    let fs = FollowSymlinks::new(disk.fs.clone(), bounds);
    let joe = Actor::new(&fs, JOE);
    joe.dir("inner", 0o700);
    joe.file("inner/file", 0o600);
    joe.symlink("inner/near", "file");
    joe.symlink("far", "inner/file");
    assert_eq!(["inner/near", "far"].map(|path| joe.attrs(path).kind), [Kind::File, Kind::Symlink]);
}

#[test]
fn removing_and_renaming_act_on_the_link() {
    let fs = following(memory());
    let joe = Actor::new(&fs, JOE);
    joe.dir("dir", 0o700);
    let file = joe.file("dir/file", 0o600).id;
    joe.symlink("to dir", "dir");
    joe.symlink("link", "dir/file");
    joe.rename("link", "moved").unwrap();
    assert_eq!(joe.node("moved").id, file);
    assert_eq!(joe.rename("moved", "dir/file"), Err(Error::Invalid));
    joe.file("new", 0o600);
    joe.rename("new", "moved").unwrap();
    joe.remove("to dir").unwrap();
    assert_eq!(
        (joe.ls("").unwrap().join(" "), joe.node("dir/file").id),
        ("dir moved".into(), file)
    );
}

#[test]
fn a_link_that_takes_too_many_links_or_names_stays_a_link() {
    let fs = following(memory());
    let joe = Actor::new(&fs, JOE);
    joe.dir("d", 0o700);
    joe.file("d/file", 0o600);
    joe.file("0", 0o600);
    for links in 1..=41 {
        joe.symlink(&links.to_string(), &(links - 1).to_string());
    }
    joe.symlink("1024", &("d/../".repeat(511) + "d/file"));
    joe.symlink("1025", &("d/../".repeat(512) + "0"));
    for names in [["40", "41"], ["1024", "1025"]] {
        assert_eq!(names.map(|name| joe.attrs(name).kind), [Kind::File, Kind::Symlink]);
    }
}
