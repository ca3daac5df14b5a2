//! `get` and `verify`, from honest mirrors.

use testkit::certificates::Authority;
use testkit::{Conduct, MockMirror, isolated};

use super::mirrored::Mirrored;

#[test]
fn a_copy_has_the_names_bytes_modes_and_times() {
    Mirrored::new().run(
        r#"mkdir -p dir/empty dir/a/b dir/many; head -c 5000000 /dev/urandom > dir/a/b/large
        touch dir/none dir/$'\xff\n\e' dir/many/{1..1500}; install -m 755 dir/file dir/a/program
        ln -s /nowhere dir/a/link; touch -h -d '1969-07-20 20:17:40.5' dir/a/{link,b/large,b,}
        publish dir --opaque a; gets dir
        list() { (cd $1; find . -printf '%p %y %m %T@ %l\n' | sort); }
        diff <(list dir) <(list out)
        mkdir here; (cd here; ../tabard --state ../client get $WEB .; test -e file)
        diff <(list dir) <(list here)"#,
    );
}

#[test]
fn what_is_in_the_way_is_left_alone() {
    let site = Mirrored::new();
    site.says("publish dir; mkdir out; touch out/mine; fails 1 client get $WEB out", "not empty");
    site.says("fails 1 client get $WEB out/mine", "Not a directory");
    site.says("ln -s elsewhere link; fails 1 client get $WEB link", "File exists");
    assert_eq!(site.run("ls -A out; find . -name elsewhere -o -name '.tabard-get*'"), "mine");
}

#[test]
fn a_full_disk_leaves_nothing_behind() {
    isolated(|| {
        let site = Mirrored::new();
        site.run("mkdir out; mount -t tmpfs -o size=100k tmpfs out");
        // Each takes a page, which their sizes do not show.
        site.run("for n in {1..50}; do echo $n > dir/$n; done; publish dir");
        site.says("fails 1 client get $WEB out", "No space left");
        site.says("truncate -s 1M dir/1; publish dir; fails 1 client get $WEB out", "no space for");
        assert_eq!(site.run("ls -A out"), "");
    });
}

#[test]
fn an_old_serial_is_read_until_it_is_collected() {
    let site = Mirrored::new();
    site.run("publish dir; cp -r dir old; echo second > dir/file; publish dir");
    site.run("gets dir; gets old --serial 1; gets dir --serial 2");
    site.says("fails 1 client verify $WEB --serial 3", "no serial 3");
    site.says("publish --renew --keep 0s; fails 1 client verify $WEB --serial 1", "collected");
}

#[test]
fn verify_asks_for_each_object_once_over_a_few_connections() {
    let site = Mirrored::new();
    site.run("for n in {1..200}; do echo $n > dir/$n; done; cp -a dir twin; mv twin dir");
    let objects = site.run("publish dir > /dev/null; find repo/objects -type f | wc -l");
    assert_eq!(site.run("client verify $WEB --json | field objects_fetched"), objects);
    let traffic = site.mirror.take_traffic();
    assert_eq!((traffic.paths.len() - 1).to_string(), objects);
    assert!(traffic.connections <= 16, "{}", traffic.connections);

    site.mirror.spoil("", Conduct::Curt);
    site.run("gets dir");
}

#[test]
fn https_needs_an_authority_that_is_named_or_the_systems() {
    let (site, authority) = (Mirrored::new(), Authority::new("mirrors"));
    authority.write(&site.path(""), "ca");
    let mirror = MockMirror::start_tls(site.path("repo"), &authority.issue(&["127.0.0.1"]));
    let secure = format!("WEB=$KEY.repo@{}", mirror.url());
    site.says(&format!("publish dir; {secure}; fails 1 client verify $WEB"), "UnknownIssuer");
    site.run(&format!("{secure}; SSL_CERT_FILE=ca.pem gets dir"));
    site.run(&format!("{secure}; echo 'snapshots.ca = \"ca.pem\"' > config; gets dir"));
}

#[test]
fn mistakes_are_bad_usage() {
    let site = Mirrored::new();
    site.says("fails 2 client verify repo", "KEY.NAME@URL");
    site.says("fails 2 client verify $WEB --mirror ftp://127.0.0.1", "http://");
    site.says("fails 2 client verify $WEB --mirror http://user@127.0.0.1", "no user");
    site.says("echo 'snapshots.timeout = \"0s\"' > config; fails 2 client verify $WEB", "1s to 1d");
}

#[test]
fn a_reader_takes_only_so_many_mirrors() {
    let site = Mirrored::new();
    site.run("publish dir");
    let verify = "client verify $WEB $(seq -f --mirror=file://$PWD/none/%g";
    site.run(&format!("{verify} 63) 2> /dev/null"));
    site.says(&format!("fails 2 {verify} 64)"), "more than 64 mirrors");
}
