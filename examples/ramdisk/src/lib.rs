//! A writable file system in memory, as `plugin:/path/libramdisk_driver.so`.
//!
//! It shows how little a writable driver does. It checks no permission and no name, yet it passes
//! all of `tabard check --source`. Only the files' contents count against its size.

mod tree;

use std::ops::Bound::{Excluded, Unbounded};
use std::sync::{Mutex, MutexGuard, PoisonError};

use plugin::{
    Attrs, Call, Data, Edit, Entries, Entry, Error, Id, New, Node, Plugin, Result, Set, Time,
    Usage, flags,
};

use tree::{MAX_NODES, MAX_PAGES, PAGE, ROOT, Tree};

plugin::driver!(|_config, _host| Ok(Ramdisk(Mutex::new(Tree::new()))));

struct Ramdisk(Mutex<Tree>);

impl Ramdisk {
    fn tree(&self) -> MutexGuard<'_, Tree> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Plugin for Ramdisk {
    const FLAGS: u32 = flags::WRITABLE | flags::XATTRS | flags::TELLS_ALL;

    fn root(&self, _: &Call) -> Result<Node> {
        self.tree().node(ROOT)
    }

    fn resolve(&self, _: &Call, id: &Id) -> Result<Node> {
        let tree = self.tree();
        tree.node(id.number(tree.stamp)?)
    }

    fn lookup(&self, _: &Call, dir: &Node, name: &[u8]) -> Result<Node> {
        let mut tree = self.tree();
        let dir = tree.get(&dir.id)?;
        let number = dir.entries[dir.cookies.get(name).ok_or(Error::NOT_FOUND)?].1;
        tree.node(number)
    }

    fn parent(&self, _: &Call, dir: &Node) -> Result<Node> {
        let mut tree = self.tree();
        let parent = tree.get(&dir.id)?.parent;
        tree.node(parent)
    }

    fn list(&self, _: &Call, dir: &Node, after: u64, out: &Entries) -> Result<()> {
        let tree = self.tree();
        let dir = tree.inodes.get(&dir.attrs.file_id).ok_or(Error::STALE)?;
        for (&cookie, (name, number)) in dir.entries.range((Excluded(after), Unbounded)) {
            if !out.put(&Entry { name: name[..].into(), cookie, node: tree.node(*number)? }) {
                break;
            }
        }
        Ok(())
    }

    fn read_link(&self, _: &Call, link: &Node, out: &Data) -> Result<()> {
        out.put(&self.tree().get(&link.id)?.target);
        Ok(())
    }

    fn read(&self, _: &Call, file: &Node, offset: u64, count: usize, out: &Data) -> Result<()> {
        let mut tree = self.tree();
        let pages = &tree.get(&file.id)?.pages;
        for (index, part) in tree::parts(offset..offset + count as u64) {
            out.put(&pages.get(&index).map_or(&[0; _], |page| &**page)[part]);
        }
        Ok(())
    }

    fn write(&self, _: &Call, file: &Node, offset: u64, data: &[u8]) -> Result<usize> {
        let (mut tree, range, mut rest) = (self.tree(), offset..offset + data.len() as u64, data);
        tree.reserve(&file.id, range.clone())?;
        let pages = &mut tree.get(&file.id)?.pages;
        for (index, part) in tree::parts(range) {
            let bytes = rest.split_off(..part.len()).ok_or(Error::IO)?;
            pages.get_mut(&index).ok_or(Error::IO)?[part].copy_from_slice(bytes);
        }
        Ok(data.len())
    }

    fn set_attrs(&self, _: &Call, node: &Node, set: &Set) -> Result<()> {
        let mut tree = self.tree();
        if set.has(Set::SIZE) {
            tree.punch(&node.id, set.size..u64::MAX)?;
        }
        set.apply_to(&mut tree.touch(&node.id)?.attrs);
        Ok(())
    }

    fn make(&self, _: &Call, dir: &Node, name: &[u8], what: &New) -> Result<Node> {
        let &New { kind, major, minor, target, set } = what;
        let (size, birth) = (target.len() as u64, Time::now());
        let mut attrs = Attrs { kind, major, minor, size, birth, ..Attrs::default() };
        set.apply_to(&mut attrs);
        let mut tree = self.tree();
        let made = tree.add(attrs, target.to_vec())?;
        tree.attach(&made, &dir.id, name)?;
        tree.node(made.number(tree.stamp)?)
    }

    fn link(&self, _: &Call, node: &Node, dir: &Node, name: &[u8]) -> Result<()> {
        self.tree().attach(&node.id, &dir.id, name)
    }

    fn rename(
        &self,
        _: &Call,
        node: &Node,
        from_dir: &Node,
        from_name: &[u8],
        to_dir: &Node,
        to_name: &[u8],
        replaced: Option<&Node>,
    ) -> Result<()> {
        let mut tree = self.tree();
        if let Some(replaced) = replaced {
            tree.detach(&replaced.id, &to_dir.id, to_name)?;
        }
        tree.attach(&node.id, &to_dir.id, to_name)?;
        tree.detach(&node.id, &from_dir.id, from_name)
    }

    fn remove(&self, _: &Call, node: &Node, dir: &Node, name: &[u8]) -> Result<()> {
        self.tree().detach(&node.id, &dir.id, name)
    }

    fn usage(&self, _: &Call, _: &Node) -> Result<Usage> {
        let tree = self.tree();
        let (total_bytes, free_bytes) = (MAX_PAGES * PAGE, (MAX_PAGES - tree.page_count) * PAGE);
        let (total_files, free_files) = (MAX_NODES, MAX_NODES - tree.inodes.len() as u64);
        Ok(Usage { total_bytes, free_bytes, available_bytes: free_bytes, total_files, free_files })
    }

    fn get_xattr(&self, _: &Call, node: &Node, name: &[u8], out: &Data) -> Result<()> {
        out.put(self.tree().get(&node.id)?.xattrs.get(name).ok_or(Error::NO_ATTRIBUTE)?);
        Ok(())
    }

    fn list_xattrs(&self, _: &Call, node: &Node, out: &Data) -> Result<()> {
        self.tree().get(&node.id)?.xattrs.keys().for_each(|name| _ = out.put(name));
        Ok(())
    }

    fn set_xattr(
        &self,
        _: &Call,
        node: &Node,
        name: &[u8],
        value: &[u8],
        edit: Edit,
    ) -> Result<()> {
        let mut tree = self.tree();
        let xattrs = &mut tree.touch(&node.id)?.xattrs;
        match edit {
            Edit::REMOVE => xattrs.remove(name),
            _ => xattrs.insert(name.into(), value.into()),
        };
        Ok(())
    }

    fn seek(&self, _: &Call, file: &Node, offset: u64, hole: bool) -> Result<u64> {
        let mut tree = self.tree();
        let (pages, first) = (&tree.get(&file.id)?.pages, offset / PAGE);
        let found = match hole {
            true => (first..).find(|index| !pages.contains_key(index)),
            false => pages.range(first..).next().map(|(index, _)| *index),
        };
        Ok(offset.max(found.ok_or(Error::PAST_THE_END)? * PAGE))
    }

    fn allocate(&self, _: &Call, file: &Node, offset: u64, len: u64, punch: bool) -> Result<()> {
        let (mut tree, range) = (self.tree(), offset..offset + len);
        if punch { tree.punch(&file.id, range) } else { tree.reserve(&file.id, range) }
    }

    fn open(&self, _: &Call, file: &Node, _rights: u32) -> Result<()> {
        self.tree().get(&file.id)?.opens += 1;
        Ok(())
    }

    fn close(&self, _: &Call, file: &Id) -> Result<()> {
        let mut tree = self.tree();
        tree.get(file)?.opens -= 1;
        tree.free_if_unused(file)
    }
}
