//! An NFSv3 client for the loads that `tabard bench` does not make.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use testkit::client::mount::Mount;
use testkit::client::nfs3::{self, Error, Handle, How, Listed, Nfs3, Position, SetAttrs, Stable};
use testkit::client::rpc::{self, Auth, Call, Connection, Route};
use testkit::client::xdr::{Encode, encode, length};

/// How many calls [`Client::run`] sends together.
const DEPTH: usize = 16;

/// The size of a page of a listing, which is what Linux asks for if it may.
const PAGE_BYTES: u32 = 1 << 20;

pub(crate) struct Client {
    pub(crate) nfs: Nfs3,
    pub(crate) root: Handle,
    pub(crate) route: Route,
    auth: Auth,
}

impl Client {
    pub(crate) fn mount(nfs: SocketAddr, mountd: SocketAddr, folder: &Path, id: u32) -> Self {
        Self::mount_from(nfs.ip(), nfs, mountd, folder, id)
    }

    pub(crate) fn mount_from(
        source: IpAddr,
        nfs: SocketAddr,
        mountd: SocketAddr,
        folder: &Path,
        id: u32,
    ) -> Self {
        let auth = Auth::sys(id, id, &[]);
        let to = |server| Route { server, source, reserved: false };
        let mountd = rpc::Client::new(to(mountd), auth.clone());
        let (root, _) = Mount(&mountd).mnt(folder).expect("MNT");
        let route = to(nfs);
        Self { nfs: Nfs3::new(rpc::Client::new(route, auth.clone())), root, route, auth }
    }

    pub(crate) fn find(&self, path: &str) -> Handle {
        self.nfs.walk(&self.root, path).expect(path)
    }

    /// READDIRPLUS to the end. Hands over each page, without `.` and `..`.
    pub(crate) fn list(&self, dir: &Handle, mut take: impl FnMut(Vec<Listed>)) {
        let mut from = Position::default();
        loop {
            let mut page = self.nfs.readdirplus(dir, from, PAGE_BYTES, PAGE_BYTES).expect("a page");
            from = page.entries.last().map_or(from, |last| last.next);
            page.entries.retain(|entry| !matches!(&*entry.name, "." | ".."));
            take(page.entries);
            if page.eof {
                return;
            }
        }
    }

    /// A listing that must have so many entries, each with its attributes.
    pub(crate) fn list_expecting(&self, dir: &Handle, entries: u32) {
        let mut listed = 0;
        self.list(dir, |page| listed += page.iter().filter(|entry| entry.attrs.is_some()).count());
        assert_eq!(listed, entries as usize, "entries in a listing");
    }

    /// Makes the calls in batches. Each must succeed.
    pub(crate) fn run(connection: &mut Connection, calls: &[Call]) {
        for batch in calls.chunks(DEPTH) {
            connection.send(&batch.iter().map(Call::record).collect::<Vec<_>>().concat());
            for _ in batch {
                Self::receive(connection);
            }
        }
    }

    /// The xid of the next reply, which must tell of success.
    pub(crate) fn receive(connection: &mut Connection) -> u32 {
        let (xid, reply) = connection.receive().expect("an open connection");
        Error::check(reply.expect("an accepted call").u32()).expect("a call that succeeds");
        xid
    }

    pub(crate) fn getattr(&self, file: &Handle) -> Call {
        self.call(1, &[file])
    }

    pub(crate) fn lookup(&self, dir: &Handle, name: &str) -> Call {
        self.call(3, &[dir, &name.as_bytes()])
    }

    pub(crate) fn readlink(&self, link: &Handle) -> Call {
        self.call(5, &[link])
    }

    pub(crate) fn read(&self, file: &Handle, offset: u64, count: u32) -> Call {
        self.call(6, &[file, &offset, &count])
    }

    pub(crate) fn write(&self, file: &Handle, offset: u64, data: &[u8], how: Stable) -> Call {
        self.call(7, &[file, &offset, &length(data), &how, &data])
    }

    pub(crate) fn create(&self, dir: &Handle, name: &str) -> Call {
        self.call(8, &[dir, &name.as_bytes(), &How::Guarded(SetAttrs::mode(0o644))])
    }

    fn call(&self, procedure: u32, arguments: &[&dyn Encode]) -> Call {
        Call::new(nfs3::PROGRAM, procedure, self.auth.clone(), encode(arguments))
    }
}
