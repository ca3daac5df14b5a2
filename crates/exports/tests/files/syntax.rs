//! What loads, and as what.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use exports::Severity::{Note, Warning};
use exports::{Fsid, Security, Source};

use crate::site::Site;

#[test]
fn stock_lexical_forms_load_in_silence() {
    let two = "/T/d a*(rw) b*()";
    let blank = r"/T/my\040d a*(rw)";
    #[rustfmt::skip]
    Site::new().check(Note, &[
        ("", "", &[]),
        ("# only this\n \t\n", "", &[]),
        ("  /T/d\ta*(rw)  b*(ro)  ", two, &[]),
        ("/T/d a*(rw) b*() # c*(rw)", two, &[]),
        ("/T/d a*(rw) \\\n  b*(ro)\n", two, &[]),
        ("\"/T/d\"\\\n\ta*(rw)\\\nb*(ro) \\\n\n", two, &[]),
        ("/T/d a*(rw) b*(ro) \\", two, &[]),
        ("# why\r\n/T/d a*(rw,) b*(rw,ro)\r\n", two, &[]),
        ("/T/d a*(rw)\n  /T/d/ b*(ro)", two, &[]),
        ("/T/d \"a*(ro, rw)\" b*\"(ro)\"", two, &[]),
        (r"/T/d a*\050ro\054rw\051 b*()", two, &[]),
        ("/T/d#1 a*(rw)", r"/T/d\0431 a*(rw)", &[]),
        ("\"/T/my d\" a*(rw)", blank, &[]),
        ("/T/my\" \"d a*(rw)", blank, &[]),
        (r"/T/my\040d a*(rw)", blank, &[]),
        (r#""/T/my\040d" a*(rw)"#, blank, &[]),
        ("/T/a,(b) a*(rw)", r"/T/a\054\050b\051 a*(rw)", &[]),
        ("/T/d -rw,async a* b*(ro)", "/T/d a*(rw,async) b*(async)", &[]),
        ("/T/d -rw a* -async b*\n/T/e c*()", "/T/d a*(rw) b*(rw,async); /T/e c*()", &[]),
    ]);
}

#[test]
fn added_forms_load_with_a_note_on_the_linux_server() {
    let both = "/T/d a*(rw,async)";
    let two = "/T/d a*(rw) b*()";
    let long = format!("/T/d a*({}async)", "rw,".repeat(200));
    let stop = &["note: the Linux server would stop reading"][..];
    #[rustfmt::skip]
    Site::new().check(Note, &[
        ("/T/d a*(rw, async)", both, stop),
        ("/T/d a*( rw ,async )", both, stop),
        ("/T/d a*(rw,\\\n async)", both, stop),
        ("/T/d a*(rw, # why (not) \"\n# more\nasync,\n)", both, stop),
        ("/T/d a*(rw,# why\n async # so\n)", both, stop),
        ("/T/d a*(RW,Async)", both, stop),
        ("/T/d a*(rw,async,sec=SYS)", both, stop),
        ("/T/d a*(anonuid = 7)", "/T/d a*(anonuid=7)", stop),
        (&long, both, &["511 bytes"]),
        ("/T/d a*(rw)\n  b*(ro)", two, &[":2:3: note: the Linux server would take this for a path"]),
        ("/T/d\n\ta*(rw)\n\n\tb*(ro)", two, &["for a path", "for a path"]),
        ("/T/d a*(rw) \\\n# why \\\n  b*(ro)", two, &["for a path"]),
        ("\u{feff}/T/d a*(rw) b*()", two, &[":1:1: note: the Linux server would take the byte-order"]),
        ("/T/d a*(rw)\r\n\r\n/T/d b*()\r\n", two, &[":2:1: note: the Linux server would silently"]),
        ("/T/d a*(rw) \\\r\nb*()\r\n", two, &["does not continue"]),
        ("/T/d 0.0.0.0/0()", "/T/d 0.0.0.0/0()", &["may match nobody"]),
        ("/T/d a*", "/T/d a*()", &["has no options"]),
    ]);
}

#[test]
fn traps_work_as_on_the_linux_server_with_a_warning() {
    #[rustfmt::skip]
    Site::new().check(Warning, &[
        ("/T/d", "/T/d *()", &["exported to everyone"]),
        ("/T/d (rw)", "/T/d *(rw)", &["export to everyone"]),
        ("/T/d a* (rw)", "/T/d a*() *(rw)", &["everyone, and are not for `a*`; remove the blank before `(`: write `a*(rw)`"]),
        ("/T/d -rw", "/T/d *(rw)", &["exports to everyone"]),
        ("/T/d a*(ro) -rw", "/T/d a*() *(rw)", &["exports to everyone"]),
        ("/T/d a*(rw) \\\n/T/e b*(rw)", "/T/d a*(rw) b*(rw)", &["`/T/e` is not a client"]),
        ("/T/d -rw \\ \n", "", &["does not continue"]),
        ("/T/d a*()\n#/T/e b*()\n  c*(rw)", "/T/d a*() c*(rw)", &["commented out"]),
        ("/T/d a,b(rw)", "", &["put blanks between clients"]),
        ("/T/d -rw, async", "", &["options go in parentheses"]),
        ("/T/d no..such(rw) a*()", "/T/d a*()", &["entry skipped: the host `no..such`"]),
        ("/T/gone a*() b*()\n/T/d a*()", "/T/d a*()", &["entry skipped: cannot export `/T/gone`"]),
        ("/T/exports a*()", "", &["not a directory"]),
        (r"/T/my\ d* a*()", "", &[r"as `\040`"]),
        (r"/T/d\400 a*()", "", &[r"`/T/d\400`"]),
        ("/T/d a*(ro)\n/T/link A*(rw)", "/T/d a*()", &["already exported to `a*` at /T/exports:1:"]),
        ("/T/d localhost(rw) 127.0.0.1(ro)", "/T/d localhost(rw)", &["duplicate"]),
        ("/T/d 10.0.0.0/8() 10.1.0.0/16(rw)", "/T/d 10.0.0.0/8() 10.1.0.0/16(rw)", &["never applies"]),
        ("/T/d 10.1.0.0/16(rw) 10.0.0.0/8()", "/T/d 10.1.0.0/16(rw) 10.0.0.0/8()", &[]),
        ("/T/d 192.0.2.*()", "/T/d 192.0.2.*()", &["not a network"]),
        ("/T/d [2001:db8::7]()", "/T/d [2001:db8::7]()", &["remove the brackets"]),
        ("/T/d 010.0.0.1()", "/T/d 010.0.0.1()", &["means the address 8.0.0.1"]),
        ("/T/d *(sec=krb5p:sys,rw)", "/T/d *(rw,sec=krb5p,rw)", &[]),
        ("/T/d *(sec=krb5p,rw,sec=sys)", "/T/d *(rw,sec=krb5p,rw)", &["write `sec=sys,ro`"]),
        ("/T/d *(sec=krb5p,rw,sec=sys,ro)", "/T/d *(rw,sec=krb5p)", &[]),
        ("/T/d *(sec=krb5,grants)", "/T/d *(sec=krb5,grants)", &["`grants` has no effect"]),
        ("/T/d cert:a(xprtsec=none)", "/T/d cert:a(xprtsec=none)", &["admits nobody"]),
        ("/T/d cert:a(rw) cert:A()", "/T/d cert:a(rw)", &["duplicate"]),
        ("/T/d -sec=sys,rw a*(ro)", "/T/d a*(rw)", &["stays `rw`"]),
        ("/T/d -sec=sys,rw a*(sec=sys,ro)", "/T/d a*()", &[]),
    ]);
}

#[test]
fn stock_options_take_effect() {
    let uuid = "01234567-89ab-cdef-0123-456789ABCDEF";
    let site = Site::new();
    let rows = [
        ("rw,insecure,no_root_squash,all_squash", "rw,insecure,no_root_squash,all_squash"),
        ("rw,insecure,no_root_squash,all_squash,ro,secure,root_squash,no_all_squash", ""),
        ("async,crossmnt,nohide,nordirplus,no_acl", "async,crossmnt,nohide,nordirplus,no_acl"),
        ("async,crossmnt,nohide,no_acl,insecure_locks,sync,nocrossmnt,hide,acl,auth_nlm", ""),
        ("no_auth_nlm", "insecure_locks"),
        ("anonuid=-2,anongid=010", "anonuid=4294967294,anongid=10"),
        ("fsid=root", "fsid=0"),
        ("fsid=010", "fsid=8"),
        ("fsid=0x1f", "fsid=31"),
        ("fsid=3000000001", "fsid=3000000001"),
        ("mp=/", "mountpoint=/"),
        ("sec=unix:null:sys", "sec=none"),
        ("xprtsec=mtls:tls:none,subtree_check", ""),
        ("xprtsec=none,xprtsec=mtls:tls", "xprtsec=tls:mtls"),
    ];
    for (list, stated) in rows {
        site.check(Warning, &[(&format!("/T/d *({list})"), &format!("/T/d *({stated})"), &[])]);
    }
    let both = Fsid { number: Some(7), uuid: Some(0x0123456789abcdef0123456789abcdef) };
    assert_eq!(site.options(&format!("fsid={uuid},fsid=7")).fsid, both);

    let options =
        site.options("rw,sec=none,ro,all_squash,insecure,sec=sys,rw,no_all_squash,secure");
    let flavours = options.flavours.iter();
    let flags: Vec<_> =
        flavours.map(|f| (f.security, f.read_only, f.secure, f.ids.all_squash)).collect();
    assert_eq!(flags, [(Security::None, true, false, true), (Security::Sys, false, true, false)]);
}

#[test]
fn options_with_no_meaning_here_are_noted_once() {
    let site = Site::new();
    let inert = "no_subtree_check wdelay no_wdelay pnfs no_pnfs security_label sign_fh zfs_snapdir \
                 replicas=/x@h1+h2:/y@h3 reexport=auto-fsidnum";
    for option in inert.split(' ') {
        let text = format!("/T/d a*({option}) b*({option})");
        site.check(Note, &[(&text, "/T/d a*() b*()", &["has no effect here"])]);
    }
    site.check(
        Note,
        &[
            ("/T/d a*(fsid=7)", "/T/d a*(fsid=7)", &["only `fsid=0`"]),
            ("/T/d a*(fsid=root,acl,secure_locks)", "/T/d a*(fsid=0)", &[]),
        ],
    );
}

#[test]
fn what_generators_write_loads() {
    #[rustfmt::skip]
    Site::new().check(Warning, &[
        // OpenMediaVault
        ("/T/d 192.0.2.0/24(fsid=3f2a1c9e-0b7d-4e55-9a10-6c8d2e4f7b01,rw,subtree_check,insecure)\n\
          /T 192.0.2.0/24(ro,fsid=0,root_squash,subtree_check)\n",
         "/T/d 192.0.2.0/24(rw,insecure,fsid=3f2a1c9e0b7d4e55:9a106c8d2e4f7b01); /T 192.0.2.0/24(fsid=0)", &[]),
        // TrueNAS
        ("\"/T/d\"\\\n\t192.0.2.1(sec=sys,rw,zfs_snapdir)\\\n\t*(sec=sys,rw,no_subtree_check)\n",
         "/T/d 192.0.2.1(rw) *(rw)", &[]),
        // Unraid
        ("\"/T/d\" -async,no_subtree_check,fsid=107 *(sec=sys,ro,anonuid=99,all_squash) 192.0.2.1\n\
          \"/T/e\" -fsid=107 *\n",
         "/T/d *(all_squash,anonuid=99,async,fsid=107) 192.0.2.1(async,fsid=107); /T/e *(fsid=107)", &[]),
        // Vagrant
        ("# VAGRANT-BEGIN: 1000 ab\n\"/T/d\" 192.0.2.9(rw,all_squash,anonuid=1234,fsid=88)\n# VAGRANT-END\n",
         "/T/d 192.0.2.9(rw,all_squash,anonuid=1234,fsid=88)", &[]),
        // ZFS
        ("/T/my\\040d *(sec=sys,rw,no_subtree_check,mountpoint,crossmnt,rw)\n",
         r"/T/my\040d *(rw,crossmnt,mountpoint=/T/my\040d)", &["is not a mount point"]),
        // Synology
        ("/T/d\t192.0.2.0/24(ro)\t192.0.2.5(rw,no_wdelay,insecure_locks,sec=sys,anonuid=1025)\n",
         "/T/d 192.0.2.0/24() 192.0.2.5(rw,anonuid=1025,insecure_locks)", &[]),
        // Ansible
        ("#\n# Ansible managed\n#\n   \n/T/d a*(rw) b*(ro)  \n", "/T/d a*(rw) b*()", &[]),
        // A cluster manager
        ("/T/d 10.1.0.0/16(rw,fsid=3000000001)\n/T/d 10.2.0.0/16(rw,fsid=3000000002)\n",
         "/T/d 10.1.0.0/16(rw,fsid=3000000001) 10.2.0.0/16(rw,fsid=3000000002)", &[]),
    ]);
}

#[test]
fn sources_and_mount_points() {
    let site = Site::new();
    #[rustfmt::skip]
    site.check(Warning, &[
        ("/name/ *(source=mem:)", "/name *(source=mem:)", &[]),
        ("/T/link *(source=/T/link/)", "/T/link *(source=/T/d)", &[]),
        ("/name *(source=\"/T/a,(b)\",rw)", r"/name *(rw,source=/T/a\054\050b\051)", &[]),
        ("/name *(source =\n /T/d)", "/name *(source=/T/d)", &[]),
        ("/name \"*(source=/T/my d,rw)\"", r"/name *(rw,source=/T/my\040d)", &[]),
        ("/name *(source=/T/gone)", "", &["entry skipped"]),
        ("/T/link/gone *(mp)", "/T/d/gone *(mountpoint=/T/d/gone)", &["yet", "not a mount point"]),
    ]);
    assert_eq!(site.options("").source, Source::Local(site.path("d")));
}

#[test]
fn mirrors_and_authorities_add_up() {
    #[rustfmt::skip]
    Site::new().check(Warning, &[(
        "/pub -rw,mirror=http://a *(source=\"k.n@http://h/a,b\", serial=3, authority=k.ca@http://h,
                                mirror=http://b, mirror=http://a)",
        "/pub *(source=k.n@http://h/a\\054b,mirror=http://a,mirror=http://b,\
         authority=k.ca@http://h,serial=3)",
        &[],
    )]);
}

#[test]
fn other_spellings_become_aliases() {
    let site = Site::new();
    let exports = site.load("/T/link a*() b*()\n/T//d/. c*()").exports;
    assert_eq!((exports.len(), &exports[0].aliases[..]), (1, &[site.path("link")][..]));
    let places: Vec<_> = exports[0].entries.iter().map(|entry| entry.location.line).collect();
    assert_eq!(places, [1, 1, 2]);
}

#[test]
fn paths_need_not_be_utf8() {
    let site = Site::new();
    let dir = site.path("d").join(OsStr::from_bytes(b"caf\xe9"));
    fs::create_dir(&dir).unwrap();
    let file = site.path("d").join(OsStr::from_bytes(b"\xff"));
    fs::write(&file, [b"# \xe9\n", dir.as_os_str().as_bytes(), b" a*()"].concat()).unwrap();
    let loaded = exports::load(&[file, site.write("more", r"/T/d/caf\351 b*()")]).unwrap();
    assert_eq!(loaded.exports[0].path, dir);
    assert_eq!(site.summary(&loaded), r"/T/d/caf\351 a*() b*()");
}

#[test]
fn a_folder_means_its_exports_files_in_version_order() {
    let site = Site::new();
    for name in ["10.exports", "2.exports", "a.exports", ".x.exports", "b.exports~", "exports"] {
        site.write(&format!("exports.d/{name}"), &format!("/T/d @{name}()"));
    }
    let files = [site.write("exports", "/T/d @first()"), site.path("exports.d")];
    let summary = site.summary(&exports::load(&files).unwrap());
    assert_eq!(summary, "/T/d @first() @2.exports() @10.exports() @a.exports()");

    site.write("exports.d/3.exports", "  @indented()");
    assert!(exports::load(&files).is_err(), "an entry does not go on into the next file");
}
