//! MOUNT's paths and lists, and the files, strings and ACLs of NFS.

use testkit::client::mount::Mount;
use testkit::client::nfs2::Nfs2;
use testkit::client::nfs3::{Error, Stable};
use testkit::client::nfs4::attrs::{ACL, Acl, Attrs, OWNER};
use testkit::client::nfs4::{Nfs4, Ops, Status, op};
use testkit::client::rpc::Rejection;
use testkit::client::xdr::Raw;

use crate::site::{Host, Shorthand, Site, Tree};

#[test]
fn a_path_to_mount_is_limited_in_bytes_and_in_detours() {
    let site = Site::new("ro", "mkdir d; ln -s . here");
    let (nfs, export) = (site.client(0), site.tree.expand("$TOP/export"));
    let mount = |rest: String| nfs.mount(export.clone() + &rest).err();
    let of_length = |len: usize| mount("/".repeat(len - export.len()));
    assert_eq!([1024, 1025].map(of_length), [None, Some(Error::Rpc(Rejection::GarbageArgs))]);
    let with_links = |links| mount("/d/..".repeat(20) + &"/here".repeat(links));
    assert_eq!([20, 21].map(with_links), [None, Some(Error::Acces)]);
}

#[test]
#[ignore = "loads 1,000 exports with long paths"]
fn the_list_of_exports_ends_with_the_entry_that_passes_a_mebibyte() {
    // With its client and its framing, each takes 1,024 bytes.
    let path = |number: u32| format!("{}/{number:0191}", format!("/{:0199}", 0).repeat(4));
    let tree = Tree::new("");
    let many = (0..1030).map(|number| format!("{} 127.0.0.1(source=mem:)\n", path(number)));
    let exports = tree.exports("ro") + &String::from_iter(many);
    let site = Site::start(Host::Root.launch().exports(exports), tree);
    let listed = Mount(&site.client(0).rpc).export().unwrap().len();
    assert!((1024..=1026).contains(&listed), "{listed}");
}

#[test]
fn a_file_ends_one_byte_short_of_8_eib() {
    let site = Site::new("rw,no_root_squash,source=mem:", "");
    let nfs = site.client(0);
    let file = nfs.touch(&site.root, "file").unwrap().handle;
    let of_size = |size: u64| nfs.write(&file, size - 1, b"x", Stable::Unstable).err();
    assert_eq!([(1 << 63) - 1, 1 << 63].map(of_size), [None, Some(Error::FBig)]);
}

#[test]
fn version_2_takes_its_longest_link_and_write() {
    let tree = Tree::new("touch file; chmod 666 file");
    let launch = Host::Root.launch().args(["--nfs-versions", "2,3"]).exports(tree.exports("rw"));
    let site = Site::start(launch, tree);
    let nfs = Nfs2(site.client(0).rpc);
    nfs.symlink(&site.root, "link", &"x".repeat(1024)).unwrap();
    let (file, _) = nfs.lookup(&site.root, "file").unwrap();
    assert_eq!(nfs.write(&file, 0, &[0; 8192]).unwrap().size, 8192);
    nfs.write(&file, 8192, b"x").unwrap();
    assert_eq!([8192, 8193].map(|count| nfs.read(&file, 0, count).unwrap().len()), [8192; 2]);
}

#[test]
fn version_4_limits_the_names_of_clients_and_owners_and_the_entries_of_an_acl() {
    let site = Site::new("rw,no_root_squash,source=mem:", "");
    let introduce =
        |len| Nfs4::without_session(site.client(0).rpc, 1).start_session(&"n".repeat(len), 1);
    assert_eq!([1024, 1025].map(introduce), [Ok(()), Err(Status::BADXDR)]);
    let nfs = Nfs4::new(site.client(0).rpc, 1);
    let root = nfs.mount(site.tree.path("")).unwrap();
    let set = |attrs: Attrs| nfs.setattr(&root, &attrs).err();
    let owner = |len| set(Attrs::of(OWNER, &"0".repeat(len).as_bytes()));
    assert_eq!([513, 514].map(owner), [None, Some(Status::BADOWNER)]);
    let entries = |count| set(Attrs::of(ACL, &Acl("A::7:r ".repeat(count))));
    assert_eq!([4096, 4097].map(entries), [None, Some(Status::FBIG)]);
    let users =
        |count| set(Attrs::of(ACL, &Acl((1..=count).map(|id| format!("A::{id}:r ")).collect())));
    assert_eq!([1020, 1021].map(users), [None, Some(Status::FBIG)]);
}

#[test]
fn a_session_forgets_the_first_of_65_connections() {
    let site = Site::new("ro", "");
    let (mut nfs, mut earlier) = (Nfs4::new(site.client(0).rpc, 1), Vec::new());
    for _ in 0..64 {
        earlier.push(std::mem::replace(&mut nfs.rpc, site.client(0).rpc));
        nfs.renew().unwrap();
    }
    let destroy = Ops::default().then(op::DESTROY_SESSION, &[&Raw(nfs.session.unwrap())]);
    let answers = earlier.drain(..2).map(|rpc| Nfs4::without_session(rpc, 1).run(&destroy));
    assert_eq!(Vec::from_iter(answers), [Err(Status::CONN_NOT_BOUND_TO_SESSION), Ok(())]);
}
