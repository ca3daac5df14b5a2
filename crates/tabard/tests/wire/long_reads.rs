//! Long reads, whose data goes to the socket by reference.

use std::fs;
use std::io::Read;
use std::path::Path;

use testkit::client::nfs4::{ANONYMOUS, Handle, Nfs4, Ops, Status, op};
use testkit::client::rpc::{Auth, Call, Client, Route};
use testkit::client::xdr::Reader;

use crate::site::{Host, Site, Tree, USER};
use crate::strace::Strace;

const MIB: u32 = 1 << 20;
const SIZE: u32 = 2 * MIB + 1001;

/// With the file's contents.
fn site() -> (Site, Vec<u8>) {
    let site = Site::new("rw", &format!("head -c {SIZE} /dev/urandom > file; chmod 666 file"));
    let contents = fs::read(site.tree.path("file")).unwrap();
    (site, contents)
}

/// A client that has read enough for its next long read to be spliced.
fn version_4(site: &Site, minor: u32) -> (Nfs4, Handle) {
    let rpc = Client::new(Route::to(site.server.address()), Auth::sys(USER, USER, &[]));
    let nfs = Nfs4::new(rpc, minor);
    let file = nfs.mount(site.tree.path("file")).unwrap();
    nfs.read(&file, 0, MIB).unwrap();
    (nfs, file)
}

#[test]
fn any_range_arrives_whole() {
    let (site, contents) = site();
    let (v3, (v4, handle)) = (site.client(USER), version_4(&site, 1));
    let (file, strace) = (v3.walk(&site.root, "file").unwrap(), Strace::splices(&site.server));
    for offset in [0, 1, 4095, MIB + 1000, MIB + 1001, MIB + 1002, 2 * MIB - 40_000] {
        for count in [32_768, 32_771, MIB - 1, MIB] {
            let end = SIZE.min(offset + count);
            let expected = (contents[offset as usize..end as usize].to_vec(), end == SIZE);
            assert!(v3.read(&file, offset.into(), count).unwrap() == expected, "{offset} {count}");
            assert!(
                v4.read(&handle, offset.into(), count).unwrap() == expected,
                "{offset} {count}"
            );
        }
    }
    strace.wait_for_call("splice(");
}

#[test]
fn replies_that_wait_for_their_reader_survive_a_truncation() {
    const CALLS: u32 = 40;
    let (site, contents) = site();
    let nfs = site.client(USER);
    nfs.read(&nfs.walk(&site.root, "file").unwrap(), 0, MIB).unwrap();
    let read = nfs.rpc.last_call();
    let mut connection = Route::to(site.server.address()).connect();
    let calls = (0..CALLS).flat_map(|xid| Call { xid, ..read.clone() }.record());
    connection.send(&calls.collect::<Vec<u8>>());
    for index in 0..CALLS {
        let mut reply = connection.receive().expect("a whole record").1.unwrap();
        let [status, has_attrs, .., count, _at_end] = [(); 25].map(|()| reply.u32());
        let data = reply.finish(Reader::opaque);
        assert_eq!((status, has_attrs, count as usize), (0, 1, data.len()));
        assert!(data == contents[..MIB as usize] || (index > 0 && data.is_empty()), "{index}");
        if index == 0 {
            site.tree.sh("truncate -s 0 file");
        }
    }
}

#[test]
fn a_write_later_in_the_compound_does_not_show_in_the_read() {
    let (site, contents) = site();
    let (nfs, file) = version_4(&site, 1);
    let ops = Ops::on(&file).then(op::READ, &[&ANONYMOUS, &0u64, &65_536u32]);
    let mut results = nfs.send(&ops.then(op::WRITE, &[&ANONYMOUS, &0u64, &0u32, &&[0u8; 64][..]]));
    results.take(op::PUTFH).unwrap();
    let reply = results.take(op::READ).unwrap();
    assert!((reply.u32(), reply.opaque()) == (0, contents[..65_536].to_vec()));
    assert_eq!(results.status, Status::OK);
}

#[test]
fn a_retry_is_never_answered_with_a_reply_that_lacks_its_data() {
    let (site, _) = site();
    let (nfs, file) = version_4(&site, 1);
    nfs.read(&file, 0, MIB).unwrap();
    let mut reply = Route::to(site.server.address()).connect().call(&nfs.rpc.last_call()).unwrap();
    assert_eq!(Status(reply.u32()), Status::RETRY_UNCACHED_REP);
}

#[test]
fn without_splicing_a_reply_keeps_what_was_read() {
    let tree = Tree::new(&format!(
        "head -c {MIB} /dev/urandom > file; printf '[limits]\\nspliced_replies = 0' > ../config"
    ));
    let launch = Host::Root.launch().args([Path::new("--config"), &tree.path("../config")]);
    let site = Site::start(launch.exports(tree.exports("ro")), tree);
    let nfs = site.client(USER);
    let (contents, _) = nfs.read(&nfs.walk(&site.root, "file").unwrap(), 0, MIB).unwrap();
    let mut connection = Route::to(site.server.address()).connect();
    connection.send(&nfs.rpc.last_call().record());
    let mut stream = connection.into_stream();
    let mut mark = [0; 4];
    stream.read_exact(&mut mark).unwrap();
    site.tree.sh("dd if=/dev/zero of=file bs=1M count=1 conv=notrunc status=none");
    let mut reply = vec![0; (u32::from_be_bytes(mark) & !(1 << 31)) as usize];
    stream.read_exact(&mut reply).unwrap();
    assert!(reply.ends_with(&contents));
}
