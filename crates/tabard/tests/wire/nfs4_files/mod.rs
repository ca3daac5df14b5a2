//! NFSv4's operations on files, and the tree in which clients find them.

mod attributes;
mod bad_input;
mod cloaking;
mod data;
mod namespace;
mod owners;
pub(crate) mod samples;

use testkit::Server;
use testkit::client::nfs4::attrs::{FILEHANDLE, MOUNTED_ON_FILEID};
use testkit::client::nfs4::{Handle, Nfs4, Result};
use testkit::client::rpc::{Auth, Client, Route};
use testkit::client::xdr::Reader;

use crate::site::{Host, Site, Tree};

fn client_by(route: Route, auth: Auth) -> Nfs4 {
    Nfs4::new(Client::new(route, auth), 2)
}

/// A caller of version 4.2 whose gid equals its uid.
fn client(server: &Server, id: u32) -> Nfs4 {
    client_by(Route::to(server.address()), Auth::sys(id, id, &[]))
}

/// The same, with the handle of the site's export.
fn mounted(site: &Site, id: u32) -> (Nfs4, Handle) {
    let nfs = client(&site.server, id);
    let root = nfs.mount(site.tree.path("")).unwrap();
    (nfs, root)
}

fn serve(tree: &Tree, exports: &str) -> Server {
    Host::Root.launch().exports(tree.expand(exports)).start()
}

/// The sorted names, on which a bare listing, a full one and look-ups must agree.
#[track_caller]
fn ls(nfs: &Nfs4, dir: &Handle) -> Vec<String> {
    let bare = nfs.list(dir, &[MOUNTED_ON_FILEID]).unwrap();
    let full = nfs.list(dir, &[FILEHANDLE]).unwrap();
    assert!(bare.iter().map(|entry| &entry.name).eq(full.iter().map(|entry| &entry.name)));
    for entry in &full {
        let handle = Handle(entry.attrs.get(FILEHANDLE, Reader::opaque));
        assert_eq!(nfs.walk(dir, &entry.name), Ok(handle), "{}", entry.name);
    }
    bare.into_iter().map(|entry| entry.name).collect()
}

fn cat(nfs: &Nfs4, file: &Handle) -> Result<String> {
    nfs.read(file, 0, 4096).map(|(data, _)| String::from_utf8(data).unwrap())
}
