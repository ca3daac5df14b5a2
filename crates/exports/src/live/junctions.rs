//! The exported paths as one tree, and how much of it each client may know of.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::net::IpAddr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use vfs::{Recent, Time};

use super::HandleKey;
use super::handle::Signer;
use super::table::{Share, Table};
use super::{Refusal, Visitor};
use crate::Source;

/// A view takes four bytes for each export that lists the client. Making one anew takes a pass
/// over all exports.
const VIEWS_KEPT: usize = 512;
/// A client's host name and netgroups can change while the table stays.
const VIEW_LASTS: Duration = Duration::from_secs(5);
/// So many directories between an export and those inside it are all tried when one is sought.
/// More are told apart by the inode numbers that they had when the table was made.
const WAYS_TRIED: usize = 16;
/// NFSv4 reserves the cookies below this one.
const FIRST_ID: u64 = 3;

/// A client's address, and the names in its certificate.
type Viewer = (IpAddr, Vec<String>);

/// An exported path, or an ancestor of one.
pub(super) struct Junction {
    pub path: PathBuf,
    /// Its file id and its cookie. It depends on the path alone.
    pub id: u64,
    pub share: Option<usize>,
    /// `None` for `/`.
    pub parent: Option<usize>,
    /// In the order of their ids.
    pub children: Vec<usize>,
    /// Itself and all below it.
    pub span: Range<usize>,
    /// For an export: the junctions below it that have children, by inode number if they are many.
    ways: Vec<(u64, usize)>,
}

pub(super) struct Junctions {
    /// Depth first, so `/` has the index 0.
    pub all: Vec<Junction>,
    pub signer: Signer,
    pub made: Time,
    by_id: HashMap<u64, usize>,
    /// The last names of the junctions that lie inside an export.
    nested_names: HashSet<OsString>,
    /// Whether an export that asks for some proof lies inside another.
    pub has_guarded: bool,
    /// Those exports, by the inode numbers that their sources had when the table was made.
    guarded: HashMap<u64, Vec<usize>>,
    views: Mutex<Recent<Viewer, Arc<View>>>,
}

/// What the exports have for one client.
pub(super) struct View {
    /// The junction where its NFSv4 paths start.
    pub root: usize,
    /// The junctions from `root` down whose exports list it, in order.
    exported: Vec<u32>,
    /// Some export may list it by a name that could not be looked up.
    pub is_partial: bool,
    made: Instant,
}

impl Junctions {
    pub(super) fn new(shares: &[Share], key: &HandleKey) -> Self {
        let real = shares.iter().enumerate().map(|(index, share)| (&share.export.path, index));
        let aliases = shares.iter().enumerate().flat_map(|(index, share)| {
            let is_plain = |alias: &&PathBuf| alias.iter().all(|name| name != "..");
            share.export.aliases.iter().filter(is_plain).map(move |alias| (alias, index))
        });
        // Keyed by the ids on the way down, which puts them in the order wanted.
        let mut sorted = BTreeMap::from([(vec![id_of(Path::new("/"))], (Path::new("/"), None))]);
        for (path, share) in aliases.chain(real) {
            let mut ids = Vec::new();
            for ancestor in path.ancestors().collect::<Vec<_>>().into_iter().rev() {
                ids.push(id_of(ancestor));
                sorted.entry(ids.clone()).or_insert((ancestor, None));
            }
            sorted.insert(ids, (path, Some(share)));
        }
        let mut tree = Self {
            all: Vec::new(),
            signer: Signer::new(key, Path::new("")),
            made: Time::now(),
            by_id: HashMap::default(),
            nested_names: HashSet::default(),
            has_guarded: false,
            guarded: HashMap::default(),
            views: Mutex::new(Recent::new(VIEWS_KEPT)),
        };
        sorted.into_values().for_each(|(path, share)| tree.push(path, share));
        (0..tree.all.len()).for_each(|index| tree.note_ways(index, shares));
        shares.iter().for_each(|share| tree.note_if_guarded(share));
        tree
    }

    fn push(&mut self, path: &Path, share: Option<usize>) {
        let (index, id) = (self.all.len(), id_of(path));
        let parent = path.parent().and_then(|parent| self.at(parent));
        if let Some(parent) = parent {
            self.all[parent].children.push(index);
        }
        let mut above = parent;
        while let Some(ancestor) = above.map(|above| &mut self.all[above]) {
            ancestor.span.end = index + 1;
            if ancestor.share.is_some() {
                self.nested_names.extend(path.file_name().map(OsStr::to_owned));
            }
            above = ancestor.parent;
        }
        let (path, span) = (path.to_owned(), index..index + 1);
        self.all.push(Junction { path, id, share, parent, children: vec![], span, ways: vec![] });
        self.by_id.insert(id, index);
    }

    fn note_ways(&mut self, index: usize, shares: &[Share]) {
        let top = &self.all[index];
        let Some(export) = top.share.map(|share| &shares[share].export) else { return };
        let inner = top.span.clone().skip(1).filter(|&way| !self.all[way].children.is_empty());
        let mut ways: Vec<(u64, usize)> = inner.map(|way| (0, way)).collect();
        if let Some(Source::Local(dir)) = export.entries.first().map(|entry| &entry.options.source)
            && ways.len() > WAYS_TRIED
        {
            for (inode, way) in &mut ways {
                let below = self.all[*way].path.strip_prefix(&top.path).ok();
                let found = below.and_then(|below| dir.join(below).symlink_metadata().ok());
                *inode = found.map_or(0, |found| found.ino());
            }
            ways.sort_unstable();
        }
        self.all[index].ways = ways;
    }

    fn note_if_guarded(&mut self, Share { export, .. }: &Share) {
        let is_nested = export.path.file_name().is_some_and(|it| self.nested_names.contains(it));
        let Some(index) = self.at(&export.path).filter(|_| is_nested) else { return };
        let options = export.entries.iter().map(|entry| &entry.options);
        let sources: HashSet<_> =
            options.filter(|it| it.is_guarded()).map(|it| &it.source).collect();
        self.has_guarded |= !sources.is_empty();
        for source in sources {
            if let Source::Local(dir) = source
                && let Ok(found) = dir.metadata()
            {
                self.guarded.entry(found.ino()).or_default().push(index);
            }
        }
    }

    /// The export below `top` that asks for some proof, and has this name and inode number.
    pub(super) fn guarded(&self, top: usize, name: &[u8], inode: u64) -> Option<usize> {
        self.guarded.get(&inode)?.iter().copied().find(|&index| {
            let is_below = index != top && self.all[top].span.contains(&index);
            is_below && self.all[index].path.file_name() == Some(OsStr::from_bytes(name))
        })
    }

    pub(super) fn with_id(&self, id: u64) -> Option<usize> {
        self.by_id.get(&id).copied()
    }

    pub(super) fn at(&self, path: &Path) -> Option<usize> {
        self.with_id(id_of(path)).filter(|&index| self.all[index].path == path)
    }

    pub(super) fn child(&self, parent: usize, name: &[u8]) -> Option<usize> {
        self.at(&self.all[parent].path.join(OsStr::from_bytes(name)))
    }

    pub(super) fn is_nested_name(&self, name: &[u8]) -> bool {
        self.nested_names.contains(OsStr::from_bytes(name))
    }

    /// The junctions with children, below the export at `top`, that a directory may be.
    pub(super) fn ways(&self, top: usize, inode: u64) -> impl Iterator<Item = usize> {
        let ways = &self.all[top].ways;
        let inode = if ways.len() > WAYS_TRIED { inode } else { 0 };
        let from = &ways[ways.partition_point(|way| way.0 < inode)..];
        from.iter().take_while(move |way| way.0 == inode).map(|way| way.1)
    }
}

impl Table {
    pub(super) fn view(&self, visitor: &Visitor) -> Result<Arc<View>, Refusal> {
        let views = &self.junctions.views;
        let client = (visitor.peer.ip(), visitor.certified_names().map(String::from).collect());
        let known = views.lock().peek(&client).cloned();
        if let Some(view) = known.filter(|view| view.made.elapsed() < VIEW_LASTS) {
            return Ok(view);
        }
        let view = Arc::new(self.make_view(visitor)?);
        views.lock().insert(client, Arc::clone(&view));
        Ok(view)
    }

    fn make_view(&self, visitor: &Visitor) -> Result<View, Refusal> {
        let is_root = |entry: &crate::Entry| entry.options.fsid.number == Some(0);
        let (mut listed, mut root, mut is_partial) = (vec![false; self.shares.len()], None, false);
        for (share, listed) in self.shares.iter().zip(&mut listed) {
            let entries = &share.export.entries;
            match self.entry_of(share, visitor) {
                Ok(Some(index)) if root.is_none() && is_root(&entries[index]) => {
                    (*listed, root) = (true, self.junctions.at(&share.export.path));
                }
                Ok(index) => *listed = index.is_some(),
                // Every path would mean something else.
                Err(refusal) if root.is_none() && entries.iter().any(is_root) => Err(refusal)?,
                Err(_) => is_partial = true,
            }
        }
        let (all, root) = (&self.junctions.all, root.unwrap_or(0));
        let exported = (all[root].span.clone())
            .filter(|&index| all[index].share.is_some_and(|share| listed[share]))
            .filter_map(|index| index.try_into().ok());
        Ok(View { root, exported: exported.collect(), is_partial, made: Instant::now() })
    }
}

impl View {
    /// The first junction in `span` that is exported to the client.
    pub(super) fn first_in(&self, span: Range<usize>) -> Option<usize> {
        let at = self.exported.partition_point(|&index| (index as usize) < span.start);
        self.exported.get(at).map(|&index| index as usize).filter(|index| span.contains(index))
    }

    /// Whether the junction is one of the client's exports or on the way from its root to one.
    pub(super) fn shows(&self, junction: &Junction) -> bool {
        junction.span.start >= self.root && self.first_in(junction.span.clone()).is_some()
    }
}

/// Below 2^63, as clients use cookies as signed file offsets.
fn id_of(path: &Path) -> u64 {
    let mut hasher = blake3::Hasher::new();
    for name in path {
        hasher.update(name.as_bytes()).update(b"/");
    }
    let [a, b, c, d, e, f, g, h, ..] = *hasher.finalize().as_bytes();
    (u64::from_be_bytes([a, b, c, d, e, f, g, h]) >> 2) + FIRST_ID
}
