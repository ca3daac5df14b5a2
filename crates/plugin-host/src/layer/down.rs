//! A layer's calls down, each made into one on the file system below.

use std::ops::ControlFlow;

use plugin::{
    Attrs, Call, Changes, Data, Edit, Entries, Entry, Error, Id, Plugin, Result, Set, Usage,
};
use vfs::{
    Acl, AclKind, At, Content, Cookie, Copying, Delta, Detail, Listed, Name, Node, Rights, Space,
    Spot, Stability, Volume,
};

use super::below::{Below, Shortcut};
use crate::convert::{self, USER, attrs_out, error_out, id_in, id_out};

/// The most that a layer can read into a sink of its own with one call.
const MAX_READ: usize = 64 << 20;

fn at<'a>(dir: &'a Node, name: &'a [u8]) -> Result<At<'a>> {
    Ok(At { dir, name: Name::new(name).map_err(error_out)? })
}

fn put(out: &Data, bytes: vfs::Result<Vec<u8>>) -> Result<()> {
    out.put(&bytes.map_err(error_out)?);
    Ok(())
}

fn acl_kind(name: &[u8]) -> Result<AclKind> {
    let mut kinds = [AclKind::Access, AclKind::Default].into_iter();
    kinds.find(|kind| kind.xattr_name().as_bytes() == name).ok_or(Error::UNSUPPORTED)
}

impl Plugin for Below<'_> {
    fn root(&self, _: &Call) -> Result<plugin::Node> {
        self.keep(self.fs.root(self.cx))
    }

    fn resolve(&self, _: &Call, id: &Id) -> Result<plugin::Node> {
        self.keep(self.fs.resolve(self.cx, &id_in(id).ok_or(Error::STALE)?))
    }

    fn lookup(&self, _: &Call, dir: &plugin::Node, name: &[u8]) -> Result<plugin::Node> {
        self.keep(self.fs.lookup(self.cx, at(&*self.node(dir)?, name)?))
    }

    fn parent(&self, _: &Call, dir: &plugin::Node) -> Result<plugin::Node> {
        self.keep(self.fs.parent(self.cx, &*self.node(dir)?))
    }

    fn list(&self, _: &Call, dir: &plugin::Node, after: u64, out: &Entries) -> Result<()> {
        let dir = self.node(dir)?;
        if let Shortcut::List(list) = self.shortcut
            && let Some(listed) = list(&dir, Cookie(after), out)
        {
            return listed.map_err(error_out);
        }
        let sink = &mut |entry: &Listed| {
            let bare = Attrs { file_id: entry.file_id, ..Attrs::default() };
            let attrs = entry.attrs.as_ref().map_or(bare, attrs_out);
            let node =
                plugin::Node { id: entry.id.as_ref().map(id_out).unwrap_or_default(), attrs };
            let entry = Entry { name: entry.name.as_bytes().into(), cookie: entry.cookie.0, node };
            if out.put(&entry) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        let listed = self.fs.list(self.cx, &dir, Cookie(after), Detail::AttributesAndIds, sink);
        listed.map(drop).map_err(error_out)
    }

    fn read_link(&self, _: &Call, link: &plugin::Node, out: &Data) -> Result<()> {
        put(out, self.fs.read_link(self.cx, &*self.node(link)?))
    }

    fn read(
        &self,
        _: &Call,
        file: &plugin::Node,
        offset: u64,
        count: usize,
        out: &Data,
    ) -> Result<()> {
        let file = &*self.node(file)?;
        if let Shortcut::Read(read) = self.shortcut
            && let Some(read) = read(Spot { file, offset }, count, out)
        {
            return read.map_err(error_out);
        }
        if count > MAX_READ {
            return Err(Error::INVALID);
        }
        let mut bytes = Vec::new();
        put(out, self.fs.read(self.cx, file, offset, count, &mut bytes).and(Ok(bytes)))
    }

    fn write(&self, _: &Call, file: &plugin::Node, offset: u64, data: &[u8]) -> Result<usize> {
        // Outside a write, nobody would commit it.
        let otherwise = if self.cx.durable { Stability::File } else { Stability::Unstable };
        let (file, stability) = (self.node(file)?, self.stability.unwrap_or(otherwise));
        self.note_written(&file, self.fs.write(self.cx, &file, offset, data, stability))
    }

    fn commit(&self, _: &Call, node: &plugin::Node) -> Result<()> {
        // A layer may want more than an unstable write asks for.
        let asked = self.stability.filter(|it| *it != Stability::Unstable);
        let node = self.node(node)?;
        let verifier = self.fs.commit(self.cx, &node, asked.unwrap_or(Stability::File));
        let verifier = verifier.map_err(error_out)?;
        if self.is_given(&node) {
            self.committed.set(Some(verifier));
        }
        Ok(())
    }

    fn set_attrs(&self, _: &Call, node: &plugin::Node, set: &Set) -> Result<()> {
        let node = self.node(node)?;
        let if_ctime = if self.is_given(&node) { self.if_ctime.take() } else { None };
        self.note(&node, self.fs.set_attrs(self.cx, &node, &convert::set_in(set), if_ctime))
    }

    fn make(
        &self,
        _: &Call,
        dir: &plugin::Node,
        name: &[u8],
        what: &plugin::New,
    ) -> Result<plugin::Node> {
        let (dir, new) = (self.node(dir)?, convert::new_in(what).ok_or(Error::INVALID)?);
        let made = self.fs.make(self.cx, at(&dir, name)?, new, &convert::set_in(&what.set));
        let (made, delta) = made.map_err(error_out)?;
        self.note(&dir, Ok(delta))?;
        self.keep(Ok(made))
    }

    fn link(&self, _: &Call, node: &plugin::Node, dir: &plugin::Node, name: &[u8]) -> Result<()> {
        let (node, dir) = (self.node(node)?, self.node(dir)?);
        let (after, delta) = self.fs.link(self.cx, &node, at(&dir, name)?).map_err(error_out)?;
        self.note(&node, Ok(Delta { before: after.before(), after }))?;
        self.note(&dir, Ok(delta))
    }

    fn rename(
        &self,
        _: &Call,
        node: &plugin::Node,
        from_dir: &plugin::Node,
        from_name: &[u8],
        to_dir: &plugin::Node,
        to_name: &[u8],
        replaced: Option<&plugin::Node>,
    ) -> Result<()> {
        let (node, from_dir, to_dir) = (self.node(node)?, self.node(from_dir)?, self.node(to_dir)?);
        let replaced = replaced.map(|node| self.node(node)).transpose()?;
        let (from, to) = (at(&from_dir, from_name)?, at(&to_dir, to_name)?);
        let renamed = self.fs.rename(self.cx, &node, from, to, replaced.as_deref());
        let (of_old, of_new) = renamed.map_err(error_out)?;
        self.note(&from_dir, Ok(of_old))?;
        if to_dir.id == from_dir.id { Ok(()) } else { self.note(&to_dir, Ok(of_new)) }
    }

    fn remove(&self, _: &Call, node: &plugin::Node, dir: &plugin::Node, name: &[u8]) -> Result<()> {
        let (node, dir) = (self.node(node)?, self.node(dir)?);
        self.note(&dir, self.fs.remove(self.cx, &node, at(&dir, name)?))
    }

    fn usage(&self, _: &Call, node: &plugin::Node) -> Result<Usage> {
        let volume = self.fs.volume(self.cx, &*self.node(node)?).map_err(error_out)?;
        self.volume.set(Some(volume));
        let Volume { total_bytes, free_bytes, available_bytes, total_files, free_files, .. } =
            volume;
        Ok(Usage { total_bytes, free_bytes, available_bytes, total_files, free_files })
    }

    fn get_xattr(&self, _: &Call, node: &plugin::Node, name: &[u8], out: &Data) -> Result<()> {
        let node = self.node(node)?;
        if let Some(name) = name.strip_prefix(USER) {
            return put(out, self.fs.xattr(self.cx, &node, name));
        }
        let acl = self.fs.acl(self.cx, &node, acl_kind(name)?);
        put(out, acl.and_then(|acl| Ok(acl.ok_or(vfs::Error::NoAttribute)?.to_xattr())))
    }

    fn list_xattrs(&self, _: &Call, node: &plugin::Node, out: &Data) -> Result<()> {
        let names = self.fs.xattr_names(self.cx, &*self.node(node)?).map_err(error_out)?;
        _ = names.iter().all(|name| out.put(&[USER, name].concat()));
        Ok(())
    }

    fn set_xattr(
        &self,
        _: &Call,
        node: &plugin::Node,
        name: &[u8],
        value: &[u8],
        edit: Edit,
    ) -> Result<()> {
        let node = self.node(node)?;
        if let Some(name) = name.strip_prefix(USER) {
            let edit = convert::edit_in(value, edit).ok_or(Error::INVALID)?;
            return self.note(&node, self.fs.set_xattr(self.cx, &node, name, edit));
        }
        let kind = acl_kind(name)?;
        let acl = (edit != Edit::REMOVE).then(|| Acl::from_xattr(value).ok_or(Error::INVALID));
        self.note(&node, self.fs.set_acl(self.cx, &node, kind, acl.transpose()?.as_ref()))
    }

    fn seek(&self, _: &Call, file: &plugin::Node, offset: u64, hole: bool) -> Result<u64> {
        let content = if hole { Content::Hole } else { Content::Data };
        let found = self.fs.seek(self.cx, Spot { file: &*self.node(file)?, offset }, content);
        found.map_err(error_out)?.ok_or(Error::PAST_THE_END)
    }

    fn allocate(
        &self,
        _: &Call,
        file: &plugin::Node,
        offset: u64,
        len: u64,
        punch: bool,
    ) -> Result<()> {
        let (file, space) = (&*self.node(file)?, if punch { Space::Punch } else { Space::Reserve });
        self.note(file, self.fs.allocate(self.cx, Spot { file, offset }, len, space))
    }

    fn copy(
        &self,
        _: &Call,
        from: &plugin::Node,
        from_offset: u64,
        to: &plugin::Node,
        to_offset: u64,
        len: u64,
        clone: bool,
    ) -> Result<usize> {
        let from = Spot { file: &*self.node(from)?, offset: from_offset };
        let to = Spot { file: &*self.node(to)?, offset: to_offset };
        let how = if clone { Copying::Clone } else { Copying::Bytes };
        self.note_written(to.file, self.fs.copy(self.cx, from, to, len, how))
    }

    /// Only the request's own file stays open.
    fn open(&self, _: &Call, file: &plugin::Node, rights: u32) -> Result<()> {
        let (file, rights) = (self.node(file)?, Rights::from_bits(rights).ok_or(Error::INVALID)?);
        let opened = self.fs.open(self.cx, &file, rights).map_err(error_out)?;
        if self.is_given(&file) {
            self.opened.set(Some(opened));
        }
        Ok(())
    }

    fn access(&self, _: &Call, node: &plugin::Node) -> Result<u32> {
        self.fs.access(self.cx, &*self.node(node)?).map(|it| it.bits()).map_err(error_out)
    }

    fn watch(&self, _: &Call, _: &plugin::Node, out: &Changes) -> Result<()> {
        let Shortcut::Watch(watch) = self.shortcut else { return Err(Error::INVALID) };
        watch(out).map_err(error_out)
    }
}
