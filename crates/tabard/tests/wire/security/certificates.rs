//! `xprtsec=` and `cert:` clients.

use testkit::client::mount::Mount;
use testkit::client::nfs3::{Error, Nfs3};
use testkit::client::nfs4::{Lock, Locker, Nfs4, Open, Status, share};

use super::{ALICE, Secured, in_v4, sys};
use crate::samples::{PROCEDURES, SAMPLES, Samples};
use crate::site::Shorthand;

#[test]
fn xprtsec_names_the_connections_that_get_in() {
    let it = Secured::new("*(rw)", SAMPLES);
    let (samples, auth) = (Samples::find(&it.site, &it.v3(&sys(ALICE))), sys(ALICE));
    let connections = || [it.plain(1, &auth), it.tls(1, &auth, &[]), it.tls(1, &auth, &["pc"])];
    for (value, expected) in [
        ("none", [true, false, false]),
        ("tls", [false, true, true]),
        ("mtls", [false, false, true]),
        ("none:mtls", [true, false, true]),
    ] {
        it.reload(&format!("*(rw,xprtsec={value})"));
        for ((old, new), is_allowed) in connections().into_iter().zip(connections()).zip(expected) {
            let (old, new) = (Nfs3::new(old), Nfs4::new(new, 1));
            assert_eq!(old.mount(it.site.tree.path("")).unwrap(), it.site.root);
            let refusal = (!is_allowed).then_some(Status::ACCESS);
            assert_eq!(new.mount(it.site.tree.path("")).err(), refusal, "{value}");
            assert_eq!(new.read(&in_v4(&samples.file), 0, 1).err(), refusal, "{value}");
            if is_allowed {
                assert_eq!(old.cat(&samples.file).unwrap(), "data\n");
                continue;
            }
            for aim in [&samples, &Samples::all(&it.site.root)] {
                for (name, _, call) in PROCEDURES {
                    assert_eq!(call(&old, aim), Err(Error::Acces), "{name} under {value}");
                }
            }
        }
    }
    it.site.server.wait_for_log("it used xprtsec=tls, and");
}

#[test]
fn a_certificate_outranks_an_address_and_brings_its_own_exports() {
    let exports = "127.0.0.2(rw,all_squash,anonuid=2) cert:Laptop.test(rw,range_map=id 500 map 1000)\n\
                   $TOP/private cert:laptop.test(sec=none) cert:other(sec=sys:none)";
    let it = Secured::new(exports, "mkdir -p ../private/dir");
    let (root, tree) = (&it.site.root, &it.site.tree);
    for (host, names, owner) in [
        (2, &["alias.test", "LAPTOP.test"][..], Ok(ALICE)),
        (3, &["laptop.test"], Ok(ALICE)),
        (2, &["desktop.test"], Ok(2)),
        (3, &["desktop.test", "*.test"], Err(Error::Acces)),
        (3, &[], Err(Error::Acces)),
    ] {
        let made = Nfs3::new(it.tls(host, &sys(500), names)).touch(root, "file");
        assert_eq!(made.map(|_| tree.owner("file").0), owner, "{names:?}");
        tree.sh("rm -f file");
    }

    let shown = |names| {
        let nfs = Nfs4::new(it.tls(2, &sys(0), names), 1);
        let top = nfs.mount(tree.path("").parent().unwrap()).unwrap();
        nfs.list(&top, &[]).unwrap().len()
    };
    assert_eq!([shown(&["laptop.test"]), shown(&[]), shown(&["laptop.test"])], [2, 1, 2]);

    // MOUNT comes without TLS. It tells a stranger of the root, and nothing else does.
    let stranger = Nfs3::new(it.plain(3, &sys(0)));
    let (private, flavours) = Mount(&stranger.rpc).mnt(tree.path("../private")).unwrap();
    assert_eq!((flavours, stranger.getattr(&private).err()), (vec![0, 1], Some(Error::Acces)));
    assert_eq!(stranger.mount(tree.path("../private/dir")), Err(Error::Acces));
    assert_eq!(Mount(&stranger.rpc).export(), Ok(vec![]));
}

#[test]
fn state_follows_a_certificates_names_to_any_address() {
    let it = Secured::new("*(rw)", "printf old > file; chmod 666 file");
    for (minor, unknown) in [(0, Status::STALE_CLIENTID), (1, Status::BADSESSION)] {
        let mut nfs = it.machine(it.tls(2, &sys(ALICE), &["laptop", "alias"]), minor, "laptop");
        let held = Locker::new(nfs.open(&it.root(), &Open::named("file", share::BOTH)).unwrap());
        assert_eq!(nfs.lock(&held, Lock::WHOLE_FILE), Ok(None));
        for heir in [it.plain(2, &sys(0)), it.tls(2, &sys(0), &[]), it.tls(2, &sys(0), &["other"])]
        {
            nfs.rpc = heir;
            assert_eq!(nfs.renew(), Err(unknown));
        }
        nfs.rpc = it.tls(3, &sys(ALICE), &["alias", "laptop"]);
        nfs.write_with(&held.opened.file, held.id.get().unwrap(), "new").unwrap();
        nfs.close(&held.opened).unwrap();

        // Without a certificate, it is its address, but not in the clear.
        let mut nfs = it.machine(it.tls(2, &sys(0), &[]), minor, "desktop");
        nfs.rpc = it.plain(2, &sys(0));
        assert_eq!(nfs.renew(), Err(unknown));
    }
}
