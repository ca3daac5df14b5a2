//! Everything that signs a new root.

use std::path::{Path, PathBuf};

use super::digests::{self, Digests, Draft};
use super::store::Store;
use super::walk::store_tree;
use super::{Progress, PublishError, Result, Source};
use crate::keys::random;
use crate::{
    Collected, History, Kind, Past, Repository, RepositoryName, Revocation, Root, RootFile, Salt,
    Signed, SigningKey, Successor, Tree,
};

/// The lifetime and the `keep` of a first root, unless its terms say otherwise.
const WEEK: u64 = 7 * 86_400;

/// What is not said here stays as in the last root. Spans are seconds.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    /// For a first root, the default is the name of the repository's folder.
    pub name: Option<RepositoryName>,
    pub lifetime: Option<u64>,
    pub keep: Option<u64>,
    /// Signs even if the clock is far behind the last root's start.
    pub trust_clock: bool,
}

#[derive(Clone, Debug)]
pub struct Published {
    pub root: Root,
    pub collected: Collected,
}

pub struct Publisher<'a> {
    /// The repository's folder.
    pub to: &'a Path,
    pub key: &'a SigningKey,
    pub terms: Terms,
    /// Gives the seconds since 1970.
    pub clock: &'a dyn Fn() -> u64,
    pub progress: &'a Progress,
}

impl Publisher<'_> {
    /// On failure the repository is as it was, and holds nothing of `source` that it did not.
    pub fn publish(&self, source: &Source) -> Result<Published> {
        let source = self.resolve(source)?;
        if self.terms.name.is_none() && !self.to.join(RootFile::PATH).exists() {
            self.folder_name()?;
        }
        let mut repository = Repository::open(self.to)?;
        self.check(&repository)?;
        let last = repository.current().map(|file| (file.root.salt, file.root.tree));
        let salt = match last {
            Some((salt, _)) => salt,
            None => {
                // What a killed first run left has another salt, and is of no use.
                repository.collect((self.clock)())?;
                Salt(random().map_err(PublishError::Random)?)
            }
        };
        if source.recheck {
            repository.distrust()?;
        }
        let place = source.memory.as_ref().map(|memory| digests::place(memory, &salt, &source.dir));
        let known = (place.as_ref().zip(last).filter(|_| !source.recheck))
            .and_then(|(place, (_, tree))| Digests::load(place, tree.directory.id, (self.clock)()));
        let forgetful = |cause| {
            let memory = source.memory.clone().unwrap_or_default();
            tracing::warn!("the next run will read every file: cannot write {memory:?}: {cause}");
        };
        let mut draft = place.and_then(|place| Draft::create(&place).map_err(forgetful).ok());

        let store = Store { repository: &repository, salt, progress: self.progress };
        let file = store_tree(&source, store, known.unwrap_or_default(), draft.as_mut())
            .and_then(|tree| self.sign(store, tree, self.key));
        let published = self.commit(&mut repository, file)?;
        if let Some(draft) = draft {
            draft.save(published.root.tree.directory.id, (self.clock)()).unwrap_or_else(forgetful);
        }
        Ok(published)
    }

    /// Signs the current tree again, or that of an old `serial`, under the next serial.
    pub fn sign_again(&self, serial: Option<u64>) -> Result<Published> {
        let (mut repository, last) = open_published(self.to)?;
        self.check(&repository)?;
        let tree = match serial.filter(|&serial| serial != last.root.serial) {
            Some(serial) => {
                (repository.history(&last.root)?.find(serial))
                    .ok_or(PublishError::NoSuchSerial(serial))?
                    .tree
            }
            None => last.root.tree,
        };
        repository.read(&tree.directory.object(), &last.root.salt)?;
        let store =
            Store { repository: &repository, salt: last.root.salt, progress: self.progress };
        let file = self.sign(store, tree, self.key);
        self.commit(&mut repository, file)
    }

    /// Names `successor`, and has it sign the current tree. The old key may be a revoked one: its
    /// clients stay cut off, and the repository lives on under the new address.
    pub fn rotate(&self, successor: &SigningKey) -> Result<Published> {
        let (mut repository, last) = open_published(self.to)?;
        self.check_key(&last)?;
        if last.keys().contains(&successor.id()) {
            return Err(PublishError::UsedKey(successor.id()));
        }
        if last.revocation(self.key.id()).is_some() {
            tracing::warn!("the old key is revoked, so clients must be given the new address");
        }
        let name = last.root.name.clone();
        let step = Successor { key: self.key.id(), name, successor: successor.id() };
        let store =
            Store { repository: &repository, salt: last.root.salt, progress: self.progress };
        let file = self.sign(store, last.root.tree, successor).and_then(|mut file| {
            file.successors.push(Signed::new(&step, self.key)?);
            Ok(RootFile::parse(file.encode().as_bytes())?)
        });
        self.commit(&mut repository, file)
    }

    /// Makes the paths canonical, and checks them before anything is written.
    fn resolve(&self, source: &Source) -> Result<Source> {
        let dir = source.dir.canonicalize().and_then(|dir| dir.read_dir().map(|_| dir));
        let dir = dir.map_err(|cause| PublishError::read(&source.dir, cause))?;
        if self.to.canonicalize().is_ok_and(|to| dir == to || dir.starts_with(to.join("objects"))) {
            return Err(PublishError::Unfit { path: dir, cause: "it is the repository itself" });
        }
        let inside = |given: &PathBuf| {
            let found = dir.join(given).canonicalize().ok();
            let found = found.filter(|found| found.starts_with(&dir) && found.is_dir());
            found.ok_or_else(|| PublishError::Opaque(given.clone()))
        };
        let opaque = source.opaque.iter().map(inside).collect::<Result<_>>()?;
        Ok(Source { dir, opaque, ..source.clone() })
    }

    fn folder_name(&self) -> Result<RepositoryName> {
        // The path may be `.`, or end in `..`.
        let canonical = self.to.canonicalize().unwrap_or_default();
        let name = self.to.file_name().or(canonical.file_name()).unwrap_or_default();
        name.to_string_lossy().parse().map_err(PublishError::Nameless)
    }

    /// Refuses early what could not be signed in the end.
    fn check(&self, repository: &Repository) -> Result<()> {
        let Some(last) = repository.current() else { return Ok(()) };
        if last.revocation(self.key.id()).is_some() {
            return Err(PublishError::Revoked(self.key.id()));
        }
        self.check_key(last)?;
        if self.terms.name.as_ref().is_some_and(|name| *name != last.root.name) {
            return Err(PublishError::OtherName(last.root.name.clone()));
        }
        self.check_clock(&last.root, (self.clock)())
    }

    fn check_key(&self, last: &RootFile) -> Result<()> {
        let (current, given) = (last.root.key, self.key.id());
        if current == given { Ok(()) } else { Err(PublishError::OtherKey { current, given }) }
    }

    /// Serials order the roots, so a step back does no harm while most of the lifetime remains.
    fn check_clock(&self, last: &Root, now: u64) -> Result<()> {
        let behind = last.start.saturating_sub(now);
        let lifetime = self.terms.lifetime.unwrap_or(last.lifetime);
        if behind > lifetime / 2 && !self.terms.trust_clock {
            return Err(PublishError::Clock(behind));
        }
        Ok(())
    }

    /// The repository's next `root` file.
    fn sign(&self, store: Store, tree: Tree, key: &SigningKey) -> Result<RootFile> {
        let (now, file) = ((self.clock)(), store.repository.current());
        let last = file.map(|file| &*file.root);
        let keep = self.terms.keep.or(last.map(|last| last.keep)).unwrap_or(WEEK);
        let history = last.map(|last| self.history(store.repository, last, keep, now));
        let name = self.terms.name.as_ref().or(last.map(|last| &last.name));
        let root = Root {
            key: key.id(),
            name: name.cloned().map_or_else(|| self.folder_name(), Ok)?,
            serial: last.map_or(1, |last| last.serial.wrapping_add(1)),
            start: now,
            lifetime: self.terms.lifetime.or(last.map(|last| last.lifetime)).unwrap_or(WEEK),
            keep,
            salt: store.salt,
            tree,
            history: store
                .put(Kind::History, &history.transpose()?.unwrap_or_default().encode())?,
        };
        Ok(RootFile {
            root: Signed::new(&root, key)?,
            successors: file.map(|file| file.successors.clone()).unwrap_or_default(),
            revocations: file.map(|file| file.revocations.clone()).unwrap_or_default(),
        })
    }

    /// The history of the root that replaces `last`.
    fn history(
        &self,
        repository: &Repository,
        last: &Root,
        keep: u64,
        now: u64,
    ) -> Result<History> {
        self.check_clock(last, now)?;
        if now < last.start {
            tracing::warn!("the clock is {} s behind the last root's start", last.start - now);
        }
        let mut kept = match repository.history(last) {
            Err(lost) if !repository.is_tidy() && lost.is_lost() => {
                tracing::warn!("older snapshots are given up: {lost}");
                Vec::new()
            }
            history => history?.0,
        };
        // A snapshot's time runs from its replacement, however long ago it was made.
        let replaced = if self.terms.trust_clock { now } else { now.max(last.start) };
        kept.insert(0, Past { serial: last.serial, start: last.start, replaced, tree: last.tree });
        kept.iter_mut().for_each(|past| past.replaced = past.replaced.min(replaced));
        kept.retain(|past| now.saturating_sub(past.replaced) < keep);
        if kept.len() > History::MAX_LEN {
            tracing::warn!("the history is full, so its oldest snapshot goes before its time");
            kept.truncate(History::MAX_LEN);
        }
        Ok(History(kept))
    }

    fn commit(&self, repository: &mut Repository, file: Result<RootFile>) -> Result<Published> {
        let now = (self.clock)();
        let committed = file.and_then(|file| {
            let root = Root::clone(&file.root);
            Ok(repository.commit(file, now).map(|()| root)?)
        });
        let collected =
            if committed.is_ok() { repository.collect(now) } else { repository.abandon(now) };
        let collected = collected.unwrap_or_else(|error| {
            tracing::warn!("unused objects stay for now: {error}");
            Collected::default()
        });
        Ok(Published { root: committed?, collected })
    }
}

/// Adds `revocation` to the repository in `to`, whose key it must be or have been.
pub fn revoke(to: &Path, revocation: Signed<Revocation>, now: u64) -> Result<()> {
    let (mut repository, mut file) = open_published(to)?;
    if !file.keys().contains(&revocation.key) {
        return Err(PublishError::StrangeKey(revocation.key));
    }
    file.revocations.retain(|known| known.key != revocation.key);
    file.revocations.push(revocation);
    Ok(repository.commit(file, now)?)
}

fn open_published(to: &Path) -> Result<(Repository, RootFile)> {
    let empty = || PublishError::Empty(to.to_owned());
    if matches!(to.join(RootFile::PATH).try_exists(), Ok(false)) {
        return Err(empty());
    }
    let repository = Repository::open(to)?;
    let file = repository.current().cloned().ok_or_else(empty)?;
    Ok((repository, file))
}
