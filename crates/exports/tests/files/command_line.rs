//! One directory, with clients and options from flags.

use std::fs;

use exports::{Diagnostics, Loaded, Source};

use crate::site::Site;

fn serve(site: &Site, dir: &str, clients: &[&str], lists: &[&str]) -> Result<Loaded, Diagnostics> {
    let owned = |words: &[&str]| words.iter().map(ToString::to_string).collect::<Vec<_>>();
    exports::for_directory(&site.path(dir), &owned(clients), "rw,anonuid=7", &owned(lists))
}

#[test]
fn any_directory_name_works() {
    let (site, name) = (Site::new(), "a \"b\" \\040 #(c)\n");
    fs::create_dir(site.path(name)).unwrap();
    let loaded = serve(&site, name, &["::1"], &[]).unwrap();
    assert_eq!(loaded.exports[0].path, site.path(name));
}

#[test]
fn options_follow_the_defaults_as_one_list() {
    let site = Site::new();
    let lists = ["sec=sys, range_map=id 1 map 2", "ro"];
    let loaded = serve(&site, "link", &["::1", "10.0.0.0/8"], &lists).unwrap();
    let options = "(anonuid=7,range_map=uid 1 map 2 gid 1 map 2)";
    assert_eq!(site.summary(&loaded), format!("/T/d ::1{options} 10.0.0.0/8{options}"));
    assert_eq!(loaded.exports[0].aliases, [site.path("link")]);
    assert!(loaded.warnings.is_empty(), "{:?}", loaded.warnings);
}

#[test]
fn an_automount_takes_authorities_but_nothing_about_one_snapshot() {
    let site = Site::new();
    let loaded = serve(&site, "d", &["*"], &["source=auto:,authority=k.ca@http://h"]).unwrap();
    let source = &loaded.exports[0].entries[0].options.source;
    assert!(matches!(source, Source::Automount(it) if it.authorities == ["k.ca@http://h"]));
    for option in ["mirror=http://m", "serial=1"] {
        assert!(serve(&site, "d", &["*"], &["source=auto:", option]).is_err(), "{option}");
    }
}

#[test]
fn only_the_users_own_options_count_as_setting_identity() {
    let site = Site::new();
    let sets_identity = |list| {
        serve(&site, "d", &["*"], &[list]).unwrap().exports[0].entries[0].options.sets_identity
    };
    for list in ["root_squash", "all_squash", "anongid=1", "unmapped=pass", "range_map=id 1 map 2"]
    {
        assert!(sets_identity(list), "{list}");
    }
    assert!(!sets_identity("ro,insecure,cloak_list=uid +000 1"));
}

#[test]
fn errors_point_into_the_flags() {
    let site = Site::new();
    let rows = [
        ("d", "*", "ro,asnyc", "-o:1:4: error: unknown option `asnyc`"),
        ("d", "no..such", "", "--allow:1:1: error: the host `no..such` does not resolve"),
        ("d", "", "", "--allow:1:1: error: `` is not a client"),
        ("d", "*(rw)", "", "--allow:1:1: error: `*(rw)` is not a client"),
        ("gone", "*", "", "DIR:1:1: error: cannot export `/T/gone`"),
    ];
    for (dir, client, list, start) in rows {
        let shown = site.shorten(&serve(&site, dir, &[client], &[list]).unwrap_err().to_string());
        assert!(shown.starts_with(start), "{shown}");
    }
}
