//! One call for each of the common operations on files.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::attrs::{Attrs, Numbers, bitmap};
use super::{ANONYMOUS, Handle, Nfs4, Ops, Result, op};
use crate::client::xdr::Reader;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChangeInfo {
    pub atomic: bool,
    pub before: u64,
    pub after: u64,
}

impl ChangeInfo {
    pub fn decode(reply: &mut Reader) -> Self {
        Self { atomic: reply.bool(), before: reply.u64(), after: reply.u64() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    pub cookie: u64,
    pub name: String,
    pub attrs: Attrs,
}

impl Nfs4 {
    /// The handle that `ops` end on.
    pub fn reach(&self, ops: Ops) -> Result<Handle> {
        self.send(&ops.then(op::GETFH, &[])).last(|reply| Handle(reply.opaque()))
    }

    /// From the root.
    pub fn mount(&self, path: impl AsRef<Path>) -> Result<Handle> {
        self.walk(&self.reach(Ops::default().then(op::PUTROOTFH, &[]))?, path)
    }

    /// One call for each name, as a kernel makes them. `..` is LOOKUPP.
    pub fn walk(&self, dir: &Handle, path: impl AsRef<Path>) -> Result<Handle> {
        path.as_ref().iter().filter(|name| *name != "/").try_fold(dir.clone(), |dir, name| {
            self.reach(match name.as_bytes() {
                b".." => Ops::on(&dir).then(op::LOOKUPP, &[]),
                name => Ops::on(&dir).then(op::LOOKUP, &[&name]),
            })
        })
    }

    pub fn getattr(&self, file: &Handle, numbers: &[u32]) -> Result<Attrs> {
        self.send(&Ops::on(file).then(op::GETATTR, &[&Numbers(numbers)])).last(Attrs::decode)
    }

    /// Returns the numbers of those that were set.
    pub fn setattr(&self, file: &Handle, attrs: &Attrs) -> Result<Vec<u32>> {
        self.send(&Ops::on(file).then(op::SETATTR, &[&ANONYMOUS, attrs])).last(bitmap)
    }

    /// Returns the bits that are granted.
    pub fn access(&self, file: &Handle, asked: u32) -> Result<u32> {
        self.send(&Ops::on(file).then(op::ACCESS, &[&asked])).last(|it| (it.u32(), it.u32()).1)
    }

    /// One page, and whether it is the last.
    pub fn readdir(
        &self,
        dir: &Handle,
        cookie: u64,
        size: u32,
        numbers: &[u32],
    ) -> Result<(Vec<Listed>, bool)> {
        let ops =
            Ops::on(dir).then(op::READDIR, &[&cookie, &0u64, &size, &size, &Numbers(numbers)]);
        self.send(&ops).last(|reply| {
            assert!(reply.remaining() <= size as usize, "a page that is longer than was asked");
            let entry = |reply: &mut Reader| Listed {
                cookie: reply.u64(),
                name: reply.string(),
                attrs: Attrs::decode(reply),
            };
            let _verifier = reply.u64();
            (reply.list(entry), reply.bool())
        })
    }

    /// All pages, sorted by name.
    pub fn list(&self, dir: &Handle, numbers: &[u32]) -> Result<Vec<Listed>> {
        let (mut all, mut cookie) = (Vec::new(), 0);
        loop {
            let (page, is_last) = self.readdir(dir, cookie, 8192, numbers)?;
            all.extend_from_slice(&page);
            if is_last {
                all.sort_by(|a, b| a.name.cmp(&b.name));
                return Ok(all);
            }
            cookie = page.last().expect("a page that advances").cookie;
        }
    }

    pub fn mkdir(&self, dir: &Handle, name: &str, attrs: &Attrs) -> Result<ChangeInfo> {
        let ops = Ops::on(dir).then(op::CREATE, &[&2u32, &name.as_bytes(), attrs]);
        self.send(&ops).last(|reply| (ChangeInfo::decode(reply), bitmap(reply)).0)
    }

    /// Without an open. Returns the data, and whether it reaches the end.
    pub fn read(&self, file: &Handle, offset: u64, count: u32) -> Result<(Vec<u8>, bool)> {
        self.send(&Ops::on(file).then(op::READ, &[&ANONYMOUS, &offset, &count])).last(|reply| {
            let at_end = reply.bool();
            (reply.opaque(), at_end)
        })
    }

    /// Unstable, and without an open. Returns the verifier.
    pub fn write(&self, file: &Handle, offset: u64, data: &[u8]) -> Result<u64> {
        let (count, verifier) = self.write_unstably(file, offset, data)?;
        assert_eq!(count, data.len(), "a short write");
        Ok(verifier)
    }

    /// The same, for a write that may be short. Returns the count too.
    pub fn write_unstably(&self, file: &Handle, offset: u64, data: &[u8]) -> Result<(usize, u64)> {
        let ops = Ops::on(file).then(op::WRITE, &[&ANONYMOUS, &offset, &0u32, &data]);
        self.send(&ops).last(|reply| (reply.u32() as usize, (reply.u32(), reply.u64()).1))
    }

    /// `FILE_SYNC4`, and without an open. Returns how many bytes were written.
    pub fn write_stably(&self, file: &Handle, offset: u64, data: &[u8]) -> Result<usize> {
        let ops = Ops::on(file).then(op::WRITE, &[&ANONYMOUS, &offset, &2u32, &data]);
        self.send(&ops).last(|reply| {
            let (count, stability, _verifier) = (reply.u32(), reply.u32(), reply.u64());
            assert_eq!(stability, 2, "less stable than was asked");
            count as usize
        })
    }

    /// Commits the whole file, and returns the verifier.
    pub fn commit(&self, file: &Handle) -> Result<u64> {
        self.send(&Ops::on(file).then(op::COMMIT, &[&0u64, &0u32])).last(Reader::u64)
    }
}
