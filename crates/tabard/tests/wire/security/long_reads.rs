//! Only a reply that is neither signed nor encrypted may have its data sent by reference.

use std::fs;

use testkit::client::gss::Service;
use testkit::client::nfs3::Nfs3;
use testkit::client::nfs4::Nfs4;
use testkit::client::rpc::Client;
use testkit::isolated;

use super::{ALICE, Secured, in_v4, sys};
use crate::strace::Strace;

const MIB: u32 = 1 << 20;
const SIZE: u32 = 2 * MIB + 1001;

/// In each version, and often enough for the server to find the file warm.
fn read_all_over(secured: &Secured, connect: impl Fn() -> Client) {
    let contents = fs::read(secured.site.tree.path("file")).unwrap();
    let (v3, v4) = (Nfs3::new(connect()), Nfs4::new(connect(), 1));
    let file = v3.walk(&secured.site.root, "file").unwrap();
    for (offset, count) in [(0, MIB), (0, MIB), (4095, MIB), (1, 32_771), (MIB + 1002, MIB)] {
        let end = SIZE.min(offset + count);
        let expected = (contents[offset as usize..end as usize].to_vec(), end == SIZE);
        assert!(v3.read(&file, offset.into(), count).unwrap() == expected, "{offset} {count}");
        let read = v4.read(&in_v4(&file), offset.into(), count).unwrap();
        assert!(read == expected, "{offset} {count}");
    }
}

#[test]
fn they_arrive_whole_and_only_plain_ones_are_spliced() {
    isolated(|| {
        let script = format!("head -c {SIZE} /dev/urandom > file");
        let secured = Secured::with_kerberos("*(ro,sec=sys:krb5:krb5i:krb5p)", &script);
        let [krb5, krb5i, krb5p] = Service::ALL.map(|service| secured.login("alice", service));
        let strace = Strace::splices(&secured.site.server);
        for auth in [&krb5i, &krb5p] {
            read_all_over(&secured, || secured.plain(1, auth));
        }
        for auth in [&sys(ALICE), &krb5, &krb5p] {
            read_all_over(&secured, || secured.tls(1, auth, &[]));
        }
        assert!(!strace.has_seen("splice("));
        read_all_over(&secured, || secured.plain(1, &krb5));
        strace.wait_for_call("splice(");
    });
}
