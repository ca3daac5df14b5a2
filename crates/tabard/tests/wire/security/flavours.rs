//! Which flavour gets where.

use testkit::client::gss::Service::{self, Integrity, Privacy};
use testkit::client::mount::Mount;
use testkit::client::nfs_acl::{ACCESS, NfsAcl};
use testkit::client::nfs2::Nfs2;
use testkit::client::nfs3::{Error, Nfs3, Position};
use testkit::client::nfs4::{Nfs4, Open, Ops, Status, op, share};
use testkit::client::rpc::{Auth, Client, Rejection, Route};
use testkit::client::xdr::Reader;
use testkit::isolated;

use super::{ALICE, Secured, in_v4, sys};
use crate::nfs4_files::samples::by_handle;
use crate::samples::{PROCEDURES, SAMPLES, Samples};
use crate::site::{NOBODY, Shorthand};

const TOO_WEAK: Error = Error::Rpc(Rejection::TOO_WEAK);

fn flavours(reply: &mut Reader) -> Vec<&'static str> {
    let flavour = |reply: &mut Reader| match reply.u32() {
        6 => {
            assert_eq!(
                (reply.opaque(), reply.u32()),
                (b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02".into(), 0)
            );
            ["krb5", "krb5i", "krb5p"][reply.u32() as usize - 1]
        }
        plain => ["none", "sys"][plain as usize],
    };
    (0..reply.u32()).map(|_| flavour(reply)).collect()
}

#[test]
fn each_flavour_has_its_own_options_and_is_offered_in_order() {
    isolated(|| {
        let options = "sec=krb5p,rw,sec=krb5i,all_squash,sec=krb5:sys,ro,no_all_squash";
        let it = Secured::with_kerberos(&format!("*({options})"), "");
        let (root, path) = (&it.site.root, it.site.tree.path(""));
        let made =
            |service| it.v3(&it.login("alice", service)).touch(root, &format!("{service:?}"));
        assert_eq!(made(Privacy).unwrap().attrs.uid, ALICE);
        assert_eq!(made(Integrity).unwrap().attrs.uid, NOBODY);
        assert_eq!(made(Service::None).err(), Some(Error::RoFs));
        assert_eq!(it.v3(&sys(ALICE)).touch(root, "sys").err(), Some(Error::RoFs));

        let offered = Mount(&it.plain(1, &Auth::None)).mnt(&path).unwrap().1;
        assert_eq!(offered, [390_005, 390_004, 390_003, 1]);
        let nfs = Nfs4::new(it.plain(1, &Auth::None), 1);
        let above = nfs.mount(path.parent().unwrap()).unwrap();
        for (ops, offered) in [
            (Ops::on(&above).then(op::SECINFO, &[&"export".as_bytes()]), "krb5p krb5i krb5 sys"),
            (Ops::on(&it.root()).then(op::SECINFO_NO_NAME, &[&0u32]), "krb5p krb5i krb5 sys"),
            (Ops::on(&above).then(op::SECINFO_NO_NAME, &[&0u32]), "sys krb5p krb5i krb5 none"),
        ] {
            assert_eq!(nfs.send(&ops).last(flavours).unwrap().join(" "), offered);
        }
        assert_eq!(nfs.walk(&above, "export"), Err(Status::WRONGSEC));

        // `secure` is for callers whose word is taken.
        let route = Route { reserved: false, ..it.route(1) };
        let unreserved = |auth| Nfs3::new(Client::new(route, auth)).lookup(root, "Privacy").err();
        assert_eq!(unreserved(it.login("alice", Privacy)), None);
        assert_eq!(unreserved(sys(ALICE)), Some(Error::Perm));
    });
}

#[test]
fn a_weaker_flavour_learns_only_of_the_root_in_versions_2_and_3() {
    isolated(|| {
        let it = Secured::with_kerberos("*(rw,sec=krb5p)", SAMPLES);
        let (strong, root) = (it.v3(&it.login("alice", Privacy)), &it.site.root);
        let (samples, before) = (Samples::find(&it.site, &strong), it.site.tree.snapshot());
        let logins = [Service::None, Integrity].map(|service| it.login("alice", service));
        for auth in logins.iter().chain(&[Auth::None, sys(0), sys(ALICE)]) {
            let (nfs, old) = (it.v3(auth), Nfs2(it.plain(1, auth)));
            for (name, _, call) in PROCEDURES {
                assert_eq!(call(&nfs, &samples), Err(TOO_WEAK), "{name} with {auth:?}");
            }
            assert_eq!(old.read(&samples.file, 0, 1), Err(TOO_WEAK));
            let acl = NfsAcl { rpc: &nfs.rpc, version: 3 };
            assert_eq!(acl.getacl(root, ACCESS), Err(TOO_WEAK));
            assert_eq!(nfs.lookup(root, "dir").err(), Some(TOO_WEAK));
            assert!(
                nfs.fsinfo(root).is_ok() && nfs.getattr(root).is_ok() && old.statfs(root).is_ok()
            );
            assert_eq!(nfs.mount(it.site.tree.path("dir")).unwrap(), samples.dir);
        }
        assert_eq!(it.site.tree.snapshot(), before);
        it.site.server.wait_for_log("it used sec=krb5, which");
        for (name, _, call) in PROCEDURES {
            assert_eq!(call(&strong, &samples), Ok(()), "{name}");
        }
    });
}

#[test]
fn a_weaker_flavour_gets_nowhere_by_any_operation_of_version_4() {
    isolated(|| {
        let script =
            "mkdir ../open; echo secret > name; echo x > ../open/name; chmod -R 777 . ../open";
        let it = Secured::with_kerberos("*(rw,sec=krb5p)\n$TOP/open *(rw,sec=sys:krb5i)", script);
        let strong = Nfs4::new(it.plain(1, &it.login("alice", Privacy)), 2);
        let (secret, before) = (strong.walk(&it.root(), "name").unwrap(), it.site.tree.snapshot());
        for auth in [sys(ALICE), it.login("alice", Integrity)] {
            let nfs = Nfs4::new(it.plain(1, &auth), 2);
            let dir = nfs.mount(it.site.tree.path("../open")).unwrap();
            let file = nfs.walk(&dir, "name").unwrap();
            for aim in [&it.root(), &secret] {
                for (code, ops) in by_handle(aim, &dir, &file) {
                    // These only ask the way, or leave the handle unused.
                    let ops = match code {
                        op::SECINFO | op::SECINFO_NO_NAME => continue,
                        op::LOOKUPP if *aim == it.root() => continue,
                        op::RESTOREFH if ops.bytes.starts_with(&Ops::on(&file).bytes) => continue,
                        op::RESTOREFH => ops.then(op::GETFH, &[]),
                        _ => ops,
                    };
                    assert_eq!(nfs.send(&ops).status, Status::WRONGSEC, "{code}");
                }
            }
            for (at, open) in [
                (&it.root(), Open::named("name", share::READ)),
                (&it.root(), Open::named("missing", share::READ)),
                (&it.root(), Open::named("new", share::WRITE).guarded(&Default::default())),
                (&secret, Open::by_handle(share::READ)),
            ] {
                assert_eq!(nfs.open(at, &open).err(), Some(Status::WRONGSEC));
            }
        }
        assert_eq!(it.site.tree.snapshot(), before);
    });
}

#[test]
fn an_export_inside_a_weaker_one_is_not_reached_through_it() {
    isolated(|| {
        let exports = "*(rw,sec=sys:krb5p,crossmnt)\n$TOP/export/a/b/inner *(rw,sec=krb5p)\n\
                       $TOP/export/a/b/mounted *(rw,sec=krb5p)";
        let script = "mkdir -p a/b/{inner,mounted}; mount -t tmpfs none a/b/mounted
                      touch a/b/{inner,mounted}/file; chown 1000 a; chmod 700 a";
        let it = Secured::with_kerberos(exports, script);
        let (weak, strong) = (it.v3(&sys(ALICE)), it.v3(&it.login("alice", Privacy)));
        let dir = weak.walk(&it.site.root, "a/b").unwrap();
        for name in ["inner", "mounted"] {
            // The second holds the directory's handle, but could not have walked there.
            for auth in [sys(ALICE), sys(7)] {
                assert_eq!(it.v3(&auth).lookup(&dir, name).err(), Some(TOO_WEAK));
                let nfs = Nfs4::new(it.plain(1, &auth), 0);
                assert_eq!(nfs.walk(&in_v4(&dir), name), Err(Status::WRONGSEC));
            }
            let page = weak.readdirplus(&dir, Position::default(), 4096, 8192).unwrap();
            assert_eq!(page.entries.iter().find(|it| it.name == name).unwrap().handle, None);
            let file = strong.walk(&dir, &format!("{name}/file")).unwrap();
            assert_eq!((strong.cat(&file), weak.cat(&file)), (Ok(String::new()), Err(TOO_WEAK)));
        }
        it.site.tree.sh("umount --lazy a/b/mounted");
    });
}

#[test]
fn an_inner_export_is_entered_when_both_paths_are_only_names() {
    isolated(|| {
        let exports = "*(rw)\n/named *(rw,source=$TOP/export)\n\
                       /named/a/b/inner *(rw,sec=krb5p,source=$TOP/export/a/b/inner)";
        let it = Secured::with_kerberos(exports, "mkdir -p a/b/inner; chown 1000 a; chmod 700 a");
        let weak = it.v3(&sys(ALICE));
        let dir = weak.walk(&weak.mount("/named").unwrap(), "a/b").unwrap();
        // The second holds the directory's handle, but could not have walked there.
        for auth in [sys(ALICE), sys(7)] {
            assert_eq!(it.v3(&auth).lookup(&dir, "inner").err(), Some(TOO_WEAK));
        }
        it.site.server.wait_for_log("may be reached with less");
    });
}

#[test]
fn an_inner_export_that_offers_kerberos_has_its_say_over_weaker_flavours() {
    isolated(|| {
        let exports = "*(rw)\n$TOP/export/inner *(sec=krb5p,rw,sec=sys,ro)";
        let it = Secured::with_kerberos(exports, "mkdir -m 777 inner");
        let weak = it.v3(&sys(ALICE));
        let inner = weak.walk(&it.site.root, "inner").unwrap();
        assert_eq!(weak.touch(&inner, "new").err(), Some(Error::RoFs));
    });
}

#[test]
fn neither_an_older_handle_nor_another_name_leads_past_an_inner_export() {
    isolated(|| {
        let exports = "*(rw,sec=sys:krb5p)\n$TOP/export/inner *(rw,sec=krb5p)\n\
                       /named *(rw,sec=krb5p,source=$TOP/export/aliased)";
        let script =
            "mkdir -p inner aliased moved/dir; touch beside aliased/file 'moved/dir/a (deleted)'";
        let it = Secured::with_kerberos(exports, script);
        let (weak, strong) = (it.v3(&sys(ALICE)), it.v3(&it.login("alice", Privacy)));
        let older = weak.walk(&it.site.root, "moved/dir/a (deleted)").unwrap();
        assert_eq!(weak.cat(&older), Ok(String::new()));
        it.site.tree.sh("mv moved inner");
        let aliased = strong.walk(&it.site.root, "aliased/file").unwrap();
        let in_4 = Nfs4::new(it.plain(1, &sys(ALICE)), 0);
        for file in [older, aliased] {
            assert_eq!(
                (strong.cat(&file), weak.cat(&file)),
                (Ok(String::new()), Err(Error::Acces))
            );
            assert_eq!(in_4.read(&in_v4(&file), 0, 1).err(), Some(Status::ACCESS));
        }
        assert_eq!(weak.walk(&it.site.root, "aliased"), Err(Error::Acces));
        assert_eq!(in_4.walk(&it.root(), "aliased"), Err(Status::ACCESS));
        assert_eq!(weak.cat(&weak.walk(&it.site.root, "beside").unwrap()), Ok(String::new()));
    });
}
