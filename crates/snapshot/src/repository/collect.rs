//! Deleting the objects that nobody can ask for any more.
//!
//! A reader or a pulling mirror acts on the root that it last fetched. So a replaced root keeps
//! its tree and its whole history for a while, and a snapshot's objects outlast its last mention.

use std::fs;

use foldhash::HashSet;

use super::{REPLACED, Repository, Result, read_up_to, shelf};
use crate::{Content, Directory, Index, Kind, Node, ObjectId, Page, Root, RootFile, Salt, Signed};

/// The seconds for which a replaced root stays usable, unless the current root's `keep` is less.
const GRACE: u64 = 3600;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Collected {
    pub objects: u64,
    pub bytes: u64,
}

/// The top directories and the histories that some roots name.
#[derive(Default)]
struct Named {
    trees: HashSet<(Salt, Directory)>,
    histories: HashSet<ObjectId>,
}

impl Repository {
    /// Walks the trees only if one of them has been let go, or if the repository is untidy.
    pub(crate) fn collect(&mut self, now: u64) -> Result<Collected> {
        let (lapsed, recent) = self.replaced_roots(now)?;
        let mut collected = Collected::default();
        if self.tidy && lapsed.is_empty() {
            return Ok(collected);
        }
        let mut kept = Named::default();
        let mut roots = self.current.iter().map(|file| &*file.root).chain(&recent);
        roots.try_for_each(|root| self.name(root, &mut kept))?;
        let mut released = Named::default();
        let is_known = lapsed.iter().all(|name| {
            self.replaced_root(name).is_some_and(|root| self.name(&root, &mut released).is_ok())
        });
        if self.tidy && is_known && released.trees.is_subset(&kept.trees) {
            for id in released.histories.difference(&kept.histories) {
                self.delete(&id.path(), &mut collected)?;
            }
        } else {
            self.sweep(&self.reach(&kept)?, &mut collected)?;
            self.tidy = true;
            self.unmark()?;
        }
        lapsed.iter().try_for_each(|name| self.remove(name))?;
        Ok(collected)
    }

    /// Takes back what was put since the last commit.
    pub(crate) fn abandon(&mut self, now: u64) -> Result<Collected> {
        self.unsynced.get_mut().clear();
        self.tidy &= self.marked.get().is_none();
        self.collect(now)
    }

    /// The records of the replaced roots whose time is up, and the other roots.
    fn replaced_roots(&self, now: u64) -> Result<(Vec<String>, Vec<Root>)> {
        let grace = self.current.as_ref().map_or(GRACE, |file| file.root.keep.min(GRACE));
        let (mut lapsed, mut recent) = (Vec::new(), Vec::new());
        for name in self.names_in(REPLACED)? {
            let Some((Ok(time), serial)) = name.split_once('-').map(|(t, s)| (t.parse::<u64>(), s))
            else {
                continue;
            };
            let mut record = format!("{REPLACED}/{name}");
            if time > now.saturating_add(GRACE) {
                // The clock was far ahead. Its time begins anew.
                let anew = format!("{REPLACED}/{now}-{serial}");
                fs::rename(self.path.join(&record), self.path.join(&anew))
                    .map_err(self.failed("rename", &record))?;
                record = anew;
            }
            if now >= time.saturating_add(grace) { &mut lapsed } else { &mut recent }.push(record);
        }
        // Reading a record checks a signature, which is not worth doing for nothing.
        if self.tidy && lapsed.is_empty() {
            recent.clear();
        }
        Ok((lapsed, recent.iter().filter_map(|record| self.replaced_root(record)).collect()))
    }

    /// A record is torn only if its writer stopped before it replaced the root.
    fn replaced_root(&self, record: &str) -> Option<Root> {
        let text = read_up_to(&self.path.join(record), RootFile::MAX_SIZE).ok()?;
        Signed::<Root>::parse(&text).ok().map(|root| Root::clone(&root))
    }

    fn name(&self, root: &Root, named: &mut Named) -> Result<()> {
        named.trees.insert((root.salt, root.tree.directory));
        if named.histories.insert(root.history) {
            let is_current = self.current.as_ref().is_some_and(|file| *file.root == *root);
            let history = unless_gone(self.history(root), is_current)?.unwrap_or_default();
            named.trees.extend(history.0.iter().map(|past| (root.salt, past.tree.directory)));
        }
        Ok(())
    }

    fn reach(&self, kept: &Named) -> Result<Reached> {
        let mut reached = Reached::default();
        for &id in &kept.histories {
            reached.insert(id);
        }
        if let Some(RootFile { root, .. }) = &self.current {
            self.walk(&root.salt, root.tree.directory, true, &mut reached)?;
        }
        for (salt, top) in &kept.trees {
            self.walk(salt, *top, false, &mut reached)?;
        }
        Ok(reached)
    }

    fn walk(&self, salt: &Salt, top: Directory, vital: bool, reached: &mut Reached) -> Result<()> {
        enum Part {
            Page(Directory),
            Content(Content),
        }
        let mut waiting = vec![Part::Page(top)];
        while let Some(part) = waiting.pop() {
            let object = match part {
                Part::Page(directory) => directory.object(),
                Part::Content(content) => content.object(),
            };
            if !reached.insert(object.id) || object.kind == Kind::Chunk {
                continue;
            }
            let Some(plain) = unless_gone(self.read(&object, salt), vital)? else { continue };
            let damaged = self.damaged(object.id);
            match part {
                Part::Content(content) => {
                    let index = Index::decode(&plain, &content).map_err(damaged)?;
                    waiting.extend(index.0.into_iter().map(Part::Content));
                }
                Part::Page(directory) => match Page::decode(&plain, &directory).map_err(damaged)? {
                    Page::Branches(branches) => {
                        waiting.extend(branches.iter().map(|branch| Part::Page(branch.page)));
                    }
                    Page::Leaf(entries) => {
                        waiting.extend(entries.iter().filter_map(|entry| match entry.node {
                            Node::File { content, .. } => Some(Part::Content(content)),
                            Node::Directory { directory, .. } => Some(Part::Page(directory)),
                            Node::Symlink { .. } => None,
                        }));
                    }
                },
            }
        }
        Ok(())
    }

    /// Deletes unreached objects and all drafts. Files of any other name are not ours.
    fn sweep(&self, reached: &Reached, collected: &mut Collected) -> Result<()> {
        for byte in 0..=u8::MAX {
            let (shelf, before) = (shelf(byte), collected.objects);
            for name in self.names_in(&shelf)? {
                let (rest, thread) = name.split_once('.').unwrap_or((&name, ""));
                let Ok(id) = format!("{byte:02x}{rest}").parse() else { continue };
                if thread.parse::<u32>().is_ok() || (rest == name && !reached.contains(id)) {
                    self.mark()?;
                    self.delete(&format!("{shelf}/{name}"), collected)?;
                }
            }
            if collected.objects > before {
                // A torn object must not come back once the mark is gone.
                self.sync(&shelf)?;
            }
        }
        Ok(())
    }

    fn delete(&self, name: &str, collected: &mut Collected) -> Result<()> {
        if let Ok(found) = self.path.join(name).symlink_metadata() {
            collected.objects += 1;
            collected.bytes += found.len();
        }
        self.remove(name)
    }

    fn names_in(&self, folder: &str) -> Result<Vec<String>> {
        let names = fs::read_dir(self.path.join(folder)).and_then(|entries| {
            entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
        });
        let names = unless_gone(names.map_err(self.failed("list", folder)), false)?;
        Ok(names.unwrap_or_default())
    }
}

/// An old snapshot that lacks an object has lost what is below it anyway. But a hole in the
/// current one may be mended, so it stops the collection.
fn unless_gone<T>(result: Result<T>, vital: bool) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_lost() && !vital => Ok(None),
        result => result.map(Some),
    }
}

/// Half of each id, which halves the memory and is still beyond chance.
#[derive(Default)]
struct Reached(HashSet<[u8; 16]>);

impl Reached {
    fn insert(&mut self, id: ObjectId) -> bool {
        self.0.insert(std::array::from_fn(|index| id.0[index]))
    }

    fn contains(&self, id: ObjectId) -> bool {
        self.0.contains(&id.0[..16])
    }
}
