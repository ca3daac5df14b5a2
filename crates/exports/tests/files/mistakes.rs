//! What does not load, and what is said about it.

use crate::site::Site;

/// Each row has a file with `^` before its one error, and a part of the message or the help.
fn check(rows: &[(&str, &str)]) {
    let site = Site::new();
    for (marked, part) in rows {
        let (before, after) = marked.split_once('^').expect("a mark");
        let errors = site.errors(&format!("{before}{after}"));
        let [error] = &errors[..] else { panic!("{marked}\n{errors:#?}") };
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        let place = format!("/T/exports:{}:{column}: error: ", before.split('\n').count());
        let line = site.shorten(&error.to_string());
        assert!(line.starts_with(&place) && line.contains(part), "{marked}\n{line}");
    }
}

#[test]
fn shapes() {
    check(&[
        ("/ *(rw)^#why", "blank before the comment"),
        ("/ *(rw)^/e *(rw)", "start a new line"),
        ("/ a*(rw)^, b*(ro)", "only blanks"),
        ("/ a*(rw)^b*(ro)", "blank before the next client"),
        ("/ *(rw,^,sync)", "empty option"),
        ("/ *(rw ^sync)", "comma"),
        ("/ *(anonuid=5 ^sync)", "comma"),
        ("/ *^(rw", "add a `)`"),
        ("/ *^(rw,\n/ a*(ro)", "add a `)`"),
        ("/ a*^(rw b*(ro)", "add a `)`"),
        ("/ ^rw)", "not a client"),
        ("^\"/ *(rw)\n\"/\" a*(ro)", "quote is not closed"),
        ("/ *(source=^\"/,rw)\n\"/\" a*(ro)", "quote is not closed"),
        ("/ ^\"-rw a*\n\"/\" a*(ro)", "quote is not closed"),
        ("/ ^\"\"", "empty client"),
        ("/ a*(rw)\n^b*(ro)", "indent this line"),
        ("^'/my d*' *(ro)", "double quotes"),
        ("/ -rw ^-async *", "join the two"),
        ("/ -^alldirs *", "BSD"),
        ("^/\\000 *()", "NUL"),
        ("/^\0 *()", "UTF-16"),
        ("^/a/../b *(source=mem:)", "only a name"),
        ("\u{e9}t\u{e9}^\0", "NUL"),
        ("# why^\r/T/d *(rw)\r", "CR alone"),
    ]);
}

#[test]
fn clients() {
    check(&[
        ("/ ^10.0.0.0/33()", "up to 32"),
        ("/ ^10.0.0.0/()", "up to 32"),
        ("/ ^10.0/16()", "whole address"),
        ("/ ^2001:db8::/129()", "up to 128"),
        ("/ ^n[0-4()", "close the `[`"),
        ("/ ^@()", "not a client"),
        ("/ ^fe80::1%eth0()", "not supported in this version"),
        ("/ ^gss/krb5p()", "`gss/` client is not supported in this version"),
        ("/ ^cert:*.lab()", "write one whole name"),
        ("/ ^cert:()", "write one whole name"),
    ]);
}

#[test]
fn options() {
    check(&[
        ("/ *(rw,^no_root_sqash)", "did you mean `no_root_squash`?"),
        ("/ *(^noacl)", "did you mean `no_acl`?"),
        ("/ *(^wr)", "did you mean `rw`?"),
        ("/ *(rw,\n\t^rangemap = id 1 map 2)", "did you mean `range_map`?"),
        ("/ *(^map_daemon)", "`range_map`"),
        ("/ *(^rw=a)", "takes no value"),
        ("/ *(^anonuid)", "`anonuid=65534`"),
        ("/ *(anonuid=^nobody)", "decimal number"),
        ("/ *(anongid=^-1)", "not an id"),
        ("/ *(anonuid=^4294967296)", "not an id"),
        ("/ *(fsid=^abc)", "32 hex digits"),
        ("/ *(sec=sys:^sis)", "did you mean `sys`?"),
        ("/ *(unmapped=^denny)", "did you mean `deny`?"),
        ("/ *(mp=^mnt)", "absolute path"),
        ("/ *(source=mem:,^mp)", "never a mount point"),
        ("/ -^typo a* b*", "unknown option `typo`"),
        ("/no/such/directory *(^typo)", "unknown option"),
    ]);
}

#[test]
fn shares() {
    check(&[
        ("/ *(smb=^a/b)", "not a share name"),
        ("/ *(smb=^Ipc$)", "list of shares"),
        (&format!("/ *(smb=^{})", "a".repeat(81)), "1 to 80"),
        ("/ *(^smb=a,xprtsec=mtls)", "cannot be enforced over SMB"),
        ("/T/d *(smb=é)\n/ ^*(smb=É)", "is taken by"),
    ]);
}

#[test]
fn features_to_come_are_refused_by_name() {
    check(&[
        ("/ *(^refer=/x@h)", "`refer` is not supported in this version"),
        ("/ *(source=^auto:)", "not supported in this version"),
        ("/ *(source=^relative)", "absolute path"),
    ]);
}

#[test]
fn upstreams_and_layers() {
    check(&[
        ("/ *(source=^nfs://host)", "nfs://HOST/path"),
        ("/ *(source=^nfs:///x)", "a host's name"),
        ("/ *(source=^nfs://user@host/x)", "a host's name"),
        ("/ *(source=^nfs://::1/x)", "in brackets"),
        ("/ *(source=^nfs://[::1]2049/x)", "in brackets"),
        ("/ *(source=^nfs://host:0/x)", "from 1 to 65535"),
        ("/ *(source=^nfs://host/x?mountport=65536)", "from 1 to 65535"),
        ("/ *(source=^nfs://host/x?vers=4)", "only `mountport=N`"),
        ("/ *(source=^nfs://host/../x)", "without `..`"),
        ("/ *(source=^plugin:)", "name a file"),
        ("/ *(layer=^/x.so)", "is not a plug-in"),
        ("/ *(owners=^chown)", "a place for owners"),
        ("/ *(dircache=^soon)", "a whole number and a unit"),
        ("/ *(dircache=^2d)", "up to 1d"),
    ]);
}

#[test]
fn snapshots() {
    let mirrors: String = (0..32).map(|n| format!("mirror=http://m{n},")).collect();
    check(&[
        ("/ *(^mirror=http://m)", "is for a snapshot"),
        ("/ *(source=mem:,^authority=k.a@http://m)", "is for a snapshot"),
        ("/ *(source=k.n@http://m,serial=^-1)", "not a serial number"),
        ("/ *(source=k.n@http://m,^mirror)", "needs a value"),
        ("/ *(source=^k.n@http://m/\\377)", "not UTF-8"),
        ("/ *(source=k.n@http://m,^mp)", "never a mount point"),
        (&format!("/ *(source=k.n@http://m,{mirrors}^mirror=http://more)"), "more than 32"),
    ]);
}

#[test]
fn rules() {
    check(&[
        ("/ *(range_map=^udi 1 map 2)", "did you mean `uid`?"),
        ("/ *(range_map=id 1 ^sqash 2)", "did you mean `squash`?"),
        ("/ *(range_map=id 1 5 ^map)", "before its TARGET"),
        ("/ *(range_map=id ^1-5 map 7)", "`LOW HIGH`"),
        ("/ *(range_map=id ^-1 map 7)", "only for HIGH"),
        ("/ *(range_map=id 1 map ^-2)", "only after `squash`"),
        ("/ *(range_map=id 1 ^4294967295 squash 2)", "not an id"),
        ("/ *(range_map=id 1 map ^no-such-user)", "no user `no-such-user`"),
        ("/ *(range_map=gid 1 map ^no-such-group)", "no group `no-such-group`"),
        ("/ *(range_map=^id 5 1 map 2)", "`uid 5 1 map 2` has LOW above HIGH"),
        ("/ *(range_map=^id 0 -1 map 1)", "`uid 0 -1 map 1`"),
        (
            "/ *(range_map=uid 1 5 map 9\n ^uid 5 map 2)",
            "`uid 5 map 2` overlaps that of `uid 1 5 map 9`",
        ),
        ("/ \"-range_map=id 1 map 9\" *(range_map=^gid 1 map 2)", "the other at /T/exports:1:15"),
        ("/ *(range_map=uid 1 map 2, ^gid)", "not commas"),
        ("/ *(range_map=id 1 map 2 ^no_client_cache)", "put a comma"),
        ("/ *(all_squash,^range_map=id 1 map 2)", "`all_squash` cannot be combined"),
        ("/ *(^range_map=)", "needs a value"),
        ("/ *(cloak_list=uid ^000 1)", "three octal digits"),
        ("/ *(cloak_list=uid ^+080 1)", "three octal digits"),
        ("/ *(cloak_list=uid ^+0000 1)", "three octal digits"),
        ("/ *(cloak_list=^gid +000 9 1)", "LOW above HIGH"),
        ("/ *(map_static=^gone.map)", "cannot read the map file `/T/gone.map`"),
        ("/ *(map_static=^/dev/zero)", "not a regular file"),
    ]);
}

#[test]
fn all_errors_come_at_once_with_the_text_at_fault() {
    let site = Site::new();
    let text = "/ (ro)\n/\t*(rww,\x1b[2J)\n/ *(ro\n/ *(range_map=uid x map 1 gid 1 mop 1)";
    let places: Vec<_> = site.errors(text).iter().map(|error| error.location.line).collect();
    assert_eq!(places, [2, 2, 3, 4, 4]);
    let shown = site.shorten(&site.try_load(text).unwrap_err().to_string());
    let expected = r"/T/exports:2:5: error: unknown option `rww`
 2 | / *(rww,\033[2J)
   |     ^^^
   = help: did you mean `rw`?
/T/exports:2:9: error: unknown option `\033[2J`
 2 | / *(rww,\033[2J)
   |         ^^^^^^^
";
    assert!(shown.starts_with(expected), "{shown}");
}

#[test]
fn one_bad_file_keeps_all_from_loading() {
    let site = Site::new();
    let errors = exports::load(&[site.write("good", "/T/d *(ro)"), site.path("gone")]).unwrap_err();
    assert!(site.shorten(&errors.to_string()).starts_with("/T/gone:1:1: error: cannot read it"));
}
