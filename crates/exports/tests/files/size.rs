//! Large files, and the limits.

use std::fs::File;
use std::net::Ipv4Addr;
use std::sync::Arc;

use exports::Matcher;
use identity::Hosts;

use crate::site::Site;

fn many(count: u32, each: impl Fn(u32) -> String) -> String {
    (0..count).map(each).collect()
}

fn host(number: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(0x0a00_0000 + number)
}

#[test]
fn many_hosts_share_the_many_rules_of_a_dash_list() {
    let maps = many(100_000, |n| format!(" uid {n} map {}", 2 * n));
    let cloaks = many(100_000, |n| format!(",cloak_list=uid +000 {n}"));
    let hosts = many(100_000, |n| format!(" {}(rw)", host(n)));
    let text = format!("/T/d \"-range_map={maps}{cloaks}\"{hosts}");
    let entries = Site::new().load(&text).exports.remove(0).entries;

    let (first, last) = (&entries[0].options, &entries[99_999].options);
    assert_eq!(first.flavours[0].ids.ranges.rules().len(), 100_000);
    assert!(Arc::ptr_eq(&first.flavours[0].ids.ranges, &last.flavours[0].ids.ranges));
    assert!(Arc::ptr_eq(first.cloak.as_ref().unwrap(), last.cloak.as_ref().unwrap()));
    let found = Matcher::new(&entries).find(host(77_777).into(), &Hosts::default(), &|| ());
    assert_eq!(found.unwrap(), Some(77_777));
}

#[test]
fn many_exports_share_a_map_file() {
    let site = Site::new();
    site.write("a.map", &many(100_000, |n| format!("uid {n} {n}\n")));
    let text = many(10_000, |n| format!("/name{n} *(source=/T/d,map_static=a.map)\n"));
    let exports = site.load(&text).exports;
    let ranges = |index: usize| &exports[index].entries[0].options.flavours[0].ids.ranges;
    assert!(Arc::ptr_eq(ranges(0), ranges(9_999)));
}

#[test]
fn a_flood_of_errors_is_cut_short() {
    let flood = |count| Site::new().errors(&format!("/ *({})", "typo,".repeat(count)));
    assert_eq!(flood(1000).len(), 1000);
    let errors = flood(1001);
    assert_eq!((errors.len(), &*errors[1000].message), (1001, "1 more errors are not shown"));
    assert!(errors.iter().all(|error| error.render().len() < 600));
}

#[test]
fn an_endless_file_is_refused() {
    let errors = exports::load(&["/dev/zero".into()]).unwrap_err();
    assert!(errors.to_string().contains("larger than 64 MiB"), "{errors}");
}

#[test]
fn entries_and_rules_have_limits() {
    let site = Site::new();
    // In each file, the first line reaches the limit and the second has one more.
    let errors = site.errors(&format!("relative -ro{}\n/T/d *(ro)", " *".repeat(1_000_000)));
    assert_eq!((&*errors[1].message, errors[1].location.line), ("more than 1000000 entries", 2));

    // The first rule is at fault, so that each copy is counted but not indexed.
    let rules = many(99_999, |n| format!(" uid +000 1 {n}"));
    let hosts = many(50, |n| format!(" {}(cloak_list=gid +000 1)", host(n)));
    let errors =
        site.errors(&format!("/T/d \"-cloak_list={rules}\"{hosts}\n/T/d *(cloak_list=gid +000 1)"));
    assert_eq!((&*errors[1].message, errors[1].location.line), ("more than 5000000 rules", 2));
}

#[test]
#[ignore = "scans 64 MiB"]
fn a_file_may_have_64_mib_and_no_more() {
    let site = Site::new();
    let path = site.write("exports", "");
    let is_too_large = |size| {
        File::options().write(true).open(&path).unwrap().set_len(size).unwrap();
        let errors = exports::load(std::slice::from_ref(&path)).unwrap_err();
        errors.to_string().contains("larger than 64 MiB")
    };
    assert_eq!([64 << 20, (64 << 20) + 1].map(is_too_large), [false, true]);
}

#[test]
fn each_part_of_an_entry_loads_at_its_limit_and_not_past_it() {
    let site = Site::new();
    let check = |most: usize, why: &str, line: &dyn Fn(usize) -> String| {
        site.load(&line(most));
        let errors = site.try_load(&line(most + 1)).unwrap_err().to_string();
        assert!(errors.contains(why), "{errors}");
    };
    let path = |len: usize| "/dd".repeat(len)[..len - 2].to_owned() + "dd";
    let list = |count, each: &str| String::from_iter((0..count).map(|n| format!(",{each}{n}")));
    let snapshot = "/ *(source=k.n@http://m";
    check(4095, "longer than 4095", &|n| format!("{} *(source=mem:)", path(n)));
    check(1024, "not a client", &|n| format!("/T/d *{}(ro)", "a".repeat(n - 1)));
    check(80, "1 to 80", &|n| format!("/T/d *(smb={})", "a".repeat(n)));
    check(16, "more than 16", &|n| format!("/T/d *(ro{})", list(n, "layer=plugin:/l")));
    check(32, "more than 32", &|n| format!("{snapshot}{})", list(n, "mirror=http://m")));
    check(32, "more than 32", &|n| format!("{snapshot}{})", list(n, "authority=k.a@http://m")));
    check(86_400, "up to 1d", &|n| format!("/T/d *(dircache={n}s)"));
    check(1024, "1024 bytes", &|n| format!("/ *(source=nfs://filer{})", path(n)));
    check(253, "a host's name", &|n| format!("/ *(source=nfs://{}/d)", "a".repeat(n)));
}
