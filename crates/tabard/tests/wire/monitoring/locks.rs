//! `status` lists who holds what.

use serde_json::json;
use testkit::client::nfs4::{self, Callbacks, Delegation, Locker, Nfs4, Open, share};
use testkit::client::nlm::{self, Nlm};
use testkit::client::rpc::{Auth, Client, Route};
use testkit::smb::Create;
use testkit::{isolated, wait_for};

use super::{for_4, site, whole_status};
use crate::site::Site;
use crate::smb::claims::{Claims, SHARED, alice};

fn caller(site: &Site, id: u32) -> Client {
    Client::new(Route::to(site.server.address()), Auth::sys(id, id, &[]))
}

/// The lines about locks, with paths from the export on.
fn held(site: &Site) -> Vec<String> {
    let status =
        whole_status(|| site.server.run(&["status"])).replace(&site.tree.expand("$TOP/export"), "");
    let lines = status.lines().filter(|line| line.contains(" at 127.0.0.1 over "));
    let mut lines = Vec::from_iter(lines.map(|line| line.replace(" at 127.0.0.1", "")));
    lines.sort();
    lines
}

#[test]
fn each_protocols_claims_are_listed_with_client_user_and_file_until_they_end() {
    isolated(|| {
        let script = "mkdir dir; touch dir/{a,b,c} $'odd\\e[2J'; chmod 666 dir/* odd*";
        let (site, _) = site("rw,async,smb=share", script);
        assert_eq!(held(&site), [""; 0]);
        let [dir, a, odd] =
            ["dir", "dir/a", "odd\x1b[2J"].map(|it| site.client(0).walk(&site.root, it).unwrap());

        let [first, second] = [5, 6].map(|id| Nlm::new(caller(&site, id)));
        let lock = nlm::Lock::on(&a);
        assert_eq!(first.lock(&lock.at(10, 5)), nlm::Status::Granted);
        assert_eq!(second.lock(&lock.at(100, 0).shared().by(99)), nlm::Status::Granted);
        assert_eq!(first.share(nlm::SHARE, &odd, 1, 2), nlm::Status::Granted);

        let (nfs, dir) = (Nfs4::new(caller(&site, 7), 1), for_4(&dir));
        let _callbacks = Callbacks::back_channel(&nfs, Route::to(site.server.address()));
        let locker = Locker::new(nfs.open(&dir, &Open::named("a", share::BOTH)).unwrap());
        assert_eq!(nfs.lock(&locker, nfs4::Lock::exclusive(0, 2)), Ok(None));
        wait_for("a delegation", || {
            let opened = nfs.open(&dir, &Open::named("b", share::READ)).unwrap();
            nfs.close(&opened).unwrap();
            matches!(opened.granted.delegation, Delegation::Read { .. }).then_some(())
        });

        let mut smb = alice(&site);
        let (file, _) = smb.lease(Create { share: 1, ..Create::to_write("dir\\c") });
        smb.lock(file, 3, 4, SHARED).unwrap();

        site.tree.sh("mv dir/a dir/moved");
        assert_eq!(
            held(&site),
            [
                "delegation   /dir/b: read; uid 7 over nfs4",
                "lease        /dir/c: read, write, handle; alice over smb",
                "lock         /dir/c: shared, bytes 3 to 6; alice over smb",
                "lock         /dir/moved: exclusive, bytes 0 to 1; uid 7 over nfs4",
                "lock         /dir/moved: exclusive, bytes 10 to 14; uid 5 over nlm",
                "lock         /dir/moved: shared, bytes 100 to the end; uid 6 over nlm",
                "open         /dir/c: read, write, denies writing; alice over smb",
                "open         /dir/moved: read, write; uid 7 over nfs4",
                "open         /odd\\033[2J: read, denies writing; uid 5 over nlm",
            ]
        );

        smb.close(file).unwrap();
        nfs.unlock(&locker, nfs4::Lock::WHOLE_FILE).unwrap();
        nfs.close(&locker.opened).unwrap();
        second.unlock(&lock.by(99));
        first.share(nlm::UNSHARE, &odd, 1, 2);
        let ask = || Some(super::json(&site.server.run(&["status", "--json"]))["locks"].take());
        let locks = wait_for("a path", || ask().filter(|it| it["listed"][0]["path"].is_string()));
        let expected = json!({
            "protocol": "nlm", "client": "127.0.0.1", "user": "uid 5",
            "export": site.tree.path(""), "path": site.tree.path("dir/moved"),
            "inode": std::os::unix::fs::MetadataExt::ino(&site.tree.stat("dir/moved")),
            "holds": {"lock": {"exclusive": true, "first": 10, "last": 14}},
        });
        assert_eq!((&locks["listed"][0], &locks["unlisted"]), (&expected, &0.into()));
        assert_eq!(held(&site).len(), 2);
    });
}
