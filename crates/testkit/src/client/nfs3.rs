//! NFS version 3 (RFC 1813), one method for each procedure.

mod arguments;
mod error;
mod results;

use std::cell::RefCell;
use std::path::Path;

pub use arguments::{How, SetAttrs, SetTime, Special, Stable, access};
pub use error::{Error, Result};
pub use results::{
    Attrs, Before, Carried, Entry, FsInfo, FsStat, Handle, Kind, Listed, Page, PathConf, Time, Wcc,
    Written,
};

use super::mount::Mount;
use super::rpc::{Client, Program};
use super::xdr::{Encode, length};
use results::Results;

pub const PROGRAM: Program = Program { number: 100_003, version: 3 };

/// Where a listing goes on: a cookie, and the verifier that came with it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Position {
    pub cookie: u64,
    pub verifier: u64,
}

/// Methods return the gist of a reply. The attributes around it are in [`Nfs3::carried`].
pub struct Nfs3 {
    pub rpc: Client,
    carried: RefCell<Carried>,
}

impl Nfs3 {
    pub fn new(rpc: Client) -> Self {
        Self { rpc, carried: RefCell::default() }
    }

    /// All attributes in the latest reply, whether it told of success or failure.
    pub fn carried(&self) -> Carried {
        self.carried.borrow().clone()
    }

    pub fn mount(&self, path: impl AsRef<Path>) -> Result<Handle> {
        Mount(&self.rpc).mnt(path).map(|(handle, _)| handle)
    }

    /// Looks up each component of `path` in turn.
    pub fn walk(&self, from: &Handle, path: &str) -> Result<Handle> {
        path.split('/').try_fold(from.clone(), |dir, name| Ok(self.lookup(&dir, name)?.handle))
    }

    pub fn null(&self) -> Result<()> {
        self.rpc.call(PROGRAM, 0, &[]).map_err(Error::Rpc)?.finish(|_| Ok(()))
    }

    pub fn getattr(&self, object: &Handle) -> Result<Attrs> {
        self.call(1, &[object], |_| (), |reply| reply.attrs())
    }

    /// With a `guard`, only if that is the object's ctime.
    pub fn setattr(&self, object: &Handle, set: SetAttrs, guard: Option<Time>) -> Result<()> {
        self.call(2, &[object, &set, &guard], Results::wcc, Results::wcc)
    }

    pub fn lookup(&self, dir: &Handle, name: impl AsRef<[u8]>) -> Result<Entry> {
        self.call(3, &[dir, &name.as_ref()], Results::post_op, |reply| {
            let handle = reply.handle();
            let attrs = reply.optional_attrs().expect("the attributes of what was found");
            reply.post_op();
            Entry { handle, attrs }
        })
    }

    /// Which of the [`access`] bits in `asked` are granted.
    pub fn access(&self, object: &Handle, asked: u32) -> Result<u32> {
        self.query(4, &[object, &asked], |reply| reply.xdr.u32())
    }

    pub fn readlink(&self, link: &Handle) -> Result<Vec<u8>> {
        self.query(5, &[link], |reply| reply.xdr.opaque())
    }

    /// The data, and whether it reaches the end of the file.
    pub fn read(&self, file: &Handle, offset: u64, count: u32) -> Result<(Vec<u8>, bool)> {
        self.query(6, &[file, &offset, &count], |reply| {
            let (count, eof, data) = (reply.xdr.u32(), reply.xdr.bool(), reply.xdr.opaque());
            assert_eq!(count, length(&data));
            (data, eof)
        })
    }

    pub fn write(&self, file: &Handle, offset: u64, data: &[u8], how: Stable) -> Result<Written> {
        self.call(7, &[file, &offset, &length(data), &how, &data], Results::wcc, Results::written)
    }

    pub fn create(&self, dir: &Handle, name: impl AsRef<[u8]>, how: How) -> Result<Entry> {
        self.call(8, &[dir, &name.as_ref(), &how], Results::wcc, Results::made)
    }

    pub fn mkdir(&self, dir: &Handle, name: impl AsRef<[u8]>, set: SetAttrs) -> Result<Entry> {
        self.call(9, &[dir, &name.as_ref(), &set], Results::wcc, Results::made)
    }

    pub fn symlink(
        &self,
        dir: &Handle,
        name: impl AsRef<[u8]>,
        target: &[u8],
        set: SetAttrs,
    ) -> Result<Entry> {
        self.call(10, &[dir, &name.as_ref(), &set, &target], Results::wcc, Results::made)
    }

    pub fn mknod(&self, dir: &Handle, name: impl AsRef<[u8]>, what: Special) -> Result<Entry> {
        self.call(11, &[dir, &name.as_ref(), &what], Results::wcc, Results::made)
    }

    pub fn remove(&self, dir: &Handle, name: impl AsRef<[u8]>) -> Result<()> {
        self.call(12, &[dir, &name.as_ref()], Results::wcc, Results::wcc)
    }

    pub fn rmdir(&self, dir: &Handle, name: impl AsRef<[u8]>) -> Result<()> {
        self.call(13, &[dir, &name.as_ref()], Results::wcc, Results::wcc)
    }

    pub fn rename(
        &self,
        from_dir: &Handle,
        from: impl AsRef<[u8]>,
        to_dir: &Handle,
        to: impl AsRef<[u8]>,
    ) -> Result<()> {
        let both = |reply: &mut Results| (0..2).for_each(|_| reply.wcc());
        self.call(14, &[from_dir, &from.as_ref(), to_dir, &to.as_ref()], both, both)
    }

    pub fn link(&self, file: &Handle, dir: &Handle, name: impl AsRef<[u8]>) -> Result<()> {
        let both = |reply: &mut Results| {
            reply.post_op();
            reply.wcc();
        };
        self.call(15, &[file, dir, &name.as_ref()], both, both)
    }

    pub fn readdir(&self, dir: &Handle, from: Position, count: u32) -> Result<Page> {
        let args: [&dyn Encode; _] = [dir, &from.cookie, &from.verifier, &count];
        self.call(16, &args, Results::post_op, |reply| reply.page(false))
    }

    /// `dircount` bounds the names, and `maxcount` the whole.
    pub fn readdirplus(
        &self,
        dir: &Handle,
        from: Position,
        dircount: u32,
        maxcount: u32,
    ) -> Result<Page> {
        let args: [&dyn Encode; _] = [dir, &from.cookie, &from.verifier, &dircount, &maxcount];
        self.call(17, &args, Results::post_op, |reply| reply.page(true))
    }

    pub fn fsstat(&self, object: &Handle) -> Result<FsStat> {
        self.query(18, &[object], Results::fsstat)
    }

    pub fn fsinfo(&self, object: &Handle) -> Result<FsInfo> {
        self.query(19, &[object], Results::fsinfo)
    }

    pub fn pathconf(&self, object: &Handle) -> Result<PathConf> {
        self.query(20, &[object], Results::pathconf)
    }

    /// Commits the whole file, and returns the write verifier.
    pub fn commit(&self, file: &Handle) -> Result<u64> {
        self.call(21, &[file, &0u64, &0u32], Results::wcc, |reply| {
            reply.wcc();
            reply.xdr.u64()
        })
    }

    /// For the procedures whose reply starts with the object's attributes either way.
    fn query<T>(
        &self,
        procedure: u32,
        args: &[&dyn Encode],
        rest: impl FnOnce(&mut Results) -> T,
    ) -> Result<T> {
        self.call(procedure, args, Results::post_op, |reply| {
            reply.post_op();
            rest(reply)
        })
    }

    fn call<T>(
        &self,
        procedure: u32,
        args: &[&dyn Encode],
        failure: impl FnOnce(&mut Results),
        success: impl FnOnce(&mut Results) -> T,
    ) -> Result<T> {
        self.carried.take();
        let mut xdr = self.rpc.call(PROGRAM, procedure, args).map_err(Error::Rpc)?;
        let status = Error::check(xdr.u32());
        let mut reply = Results { xdr, carried: Carried::default() };
        let result = status.inspect_err(|_| failure(&mut reply)).map(|()| success(&mut reply));
        self.carried.replace(reply.carried);
        reply.xdr.finish(|_| result)
    }
}

/// Calls again for as long as the server asks for time.
#[track_caller]
pub fn patiently<T>(mut call: impl FnMut() -> Result<T>) -> Result<T> {
    crate::wait_for("an answer other than JUKEBOX", || match call() {
        Err(Error::Jukebox) => None,
        answer => Some(answer),
    })
}
