//! Who a Kerberos caller is to an export.

use testkit::client::gss::Service::Integrity;
use testkit::client::nfs3::{Error, How, SetAttrs};
use testkit::client::nfs4::Nfs4;
use testkit::client::nfs4::attrs::CHANGE;
use testkit::client::xdr::Reader;
use testkit::isolated;

use super::{ALICE, BOB, NODE, STAFF, Secured};
use crate::site::{NOBODY, Shorthand};

#[test]
fn a_principal_is_not_mapped_but_owners_are() {
    isolated(|| {
        let map = "range_map = id 1000 map 7000 id 500 map 1000 gid 5 map 50, unmapped=deny";
        let it = Secured::with_kerberos(&format!("*(rw,sec=krb5i,{map})"), "");
        let (alice, root, tree) =
            (it.v3(&it.login("alice", Integrity)), &it.site.root, &it.site.tree);
        let file = alice.touch(root, "file").unwrap();
        assert_eq!((tree.owner("file"), file.attrs.uid), ((ALICE, ALICE), 500));
        alice.setattr(&file.handle, SetAttrs::owner(None, Some(5)), None).unwrap();
        assert_eq!(tree.owner("file"), (ALICE, STAFF));

        // No rule reaches bob, whom the client shows as nobody.
        let (bob, own) = (it.v3(&it.login("bob", Integrity)), Some(NOBODY));
        let made = bob.create(root, "bob's", How::Guarded(SetAttrs::owner(own, own))).unwrap();
        assert_eq!((tree.owner("bob's"), made.attrs.uid), ((BOB, BOB), NOBODY));
    });
}

#[test]
fn squash_options_apply_and_an_unknown_principal_is_never_root() {
    isolated(|| {
        let it = Secured::with_kerberos("*(sec=krb5i)", "");
        let names = ["alice", "boss", "root", "stranger", NODE];
        let callers = names.map(|name| it.v3(&it.login(name, Integrity)));
        for (options, uids) in [
            ("anonuid=9", [ALICE, 9, 9, 9, 9]),
            ("no_root_squash", [ALICE, 0, NOBODY, NOBODY, NOBODY]),
            ("all_squash,anonuid=9", [9; 5]),
            ("squash_uids=1000,anonuid=9", [9; 5]),
            ("anonuid=0,anongid=0", [ALICE, 0, NOBODY, NOBODY, NOBODY]),
        ] {
            it.reload(&format!("*(rw,sec=krb5i,{options})"));
            let made = callers.each_ref().map(|nfs| {
                let uid = nfs.touch(&it.site.root, "file").unwrap().attrs.uid;
                nfs.remove(&it.site.root, "file").unwrap();
                uid
            });
            assert_eq!(made, uids, "{options}");
        }
    });
}

#[test]
fn cloaking_holds_and_principals_take_turns() {
    isolated(|| {
        let options = "sec=krb5i,no_client_cache,cloak_list = uid +070 1000 1001";
        let script = "install -o 1000 /dev/null hers; install -o 1001 -g 1001 /dev/null his
                      install -o 1001 -g 50 /dev/null theirs";
        let it = Secured::with_kerberos(&format!("*({options})"), script);
        let logins = ["alice", "bob", "stranger"].map(|name| it.login(name, Integrity));
        let ([alice, bob, stranger], root) =
            (logins.each_ref().map(|auth| it.v3(auth)), &it.site.root);
        let ctimes = [&alice, &alice, &bob].map(|nfs| nfs.getattr(root).unwrap().ctime);
        assert!(ctimes[0] == ctimes[1] && ctimes[1] != ctimes[2], "{ctimes:?}");
        let changes = [0, 0, 1].map(|user| {
            let nfs = Nfs4::new(it.plain(1, &logins[user]), 0);
            nfs.getattr(&it.root(), &[CHANGE]).unwrap().get(CHANGE, Reader::u64)
        });
        assert!(changes[0] == changes[1] && changes[1] != changes[2], "{changes:?}");

        assert_eq!([alice.ls(root), bob.ls(root)], [["hers", "theirs"], ["his", "theirs"]]);
        assert!(stranger.ls(root).is_empty());
        let hers = alice.walk(root, "hers").unwrap();
        assert_eq!(
            (bob.walk(root, "hers"), bob.cat(&hers)),
            (Err(Error::NoEnt), Err(Error::Acces))
        );
    });
}
