//! Brings a copy of a repository up to date.

use std::iter;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::survey::{Obtained, Survey};
use super::{Progress, fetch};
use crate::read::{Error, Library, Origin, Reader, Result, Snapshot, now};
use crate::{
    Address, History, Kind, Object, Repository, RepositoryError, Revocation, RootFile, Signed,
};

/// Copies the newest root, and every snapshot that it keeps, to the folder `to`. The root is written
/// last. What an earlier call has fetched is not fetched again. With `recheck`, nothing in the
/// folder is taken on trust.
pub fn pull(
    library: &Arc<Library>,
    origin: Origin,
    to: &Path,
    recheck: bool,
    progress: &Progress,
) -> Result<Arc<Snapshot>> {
    let address = origin.address.clone();
    let snapshot = match Reader::once(library, origin) {
        Err(Error::Revoked(revocation)) => {
            pass_on(&revocation, &address, to)?;
            return Err(Error::Revoked(revocation));
        }
        snapshot => snapshot?,
    };
    let mut repository = Repository::open(to)?;
    let file = successor_of(repository.current(), &snapshot.file)
        .map_err(|why| Error::Local(format!("cannot pull to {to:?}: {why}")))?;
    if recheck {
        repository.distrust()?;
    }
    if !repository.is_tidy() || repository.current() != Some(&file) {
        let filling = Filling::new(&repository, &snapshot, progress);
        if let Err(error) = filling.fill() {
            // A disk that is full gets its room back. Otherwise the next pull goes on from here.
            if filling.could_not_write.into_inner() {
                repository.abandon(now()).ok();
            }
            return Err(error);
        }
        repository.commit(file, now())?;
    }
    if let Err(error) = repository.collect(now()) {
        tracing::warn!("old objects were not collected: {error}");
    }
    Ok(snapshot)
}

/// The `root` to write over `held`. A revocation is never lost, whatever a mirror leaves out.
fn successor_of(held: Option<&RootFile>, offer: &RootFile) -> Result<RootFile, String> {
    let keys = offer.keys();
    let mut file = RootFile { revocations: Vec::new(), ..offer.clone() };
    if let Some(held) = held {
        let (old, new) = (&*held.root, &*offer.root);
        if old.name != new.name || !keys.contains(&old.key) {
            return Err(format!("it holds another repository, {}.{}", old.key, old.name));
        }
        if old.serial >= new.serial && old != new {
            let (old, new) = (old.serial, new.serial);
            return Err(format!("it has serial {old}, and serial {new} would be a rollback"));
        }
        file.revocations.clone_from(&held.revocations);
    }
    for revocation in offer.revocations.iter().filter(|found| keys.contains(&found.key)) {
        add(&mut file, revocation);
    }
    Ok(file)
}

fn add(file: &mut RootFile, revocation: &Signed<Revocation>) {
    if file.revocation(revocation.key).is_some() {
        return;
    }
    if file.revocations.len() == RootFile::MAX_REVOCATIONS {
        // A mirror can put keys of its own at the head of the chain, and revoke them to fill the
        // file. One that has left the chain gives way, or else the one at its head.
        let keys = file.keys();
        let place = |found: &Signed<Revocation>| keys.iter().position(|&key| key == found.key);
        let least =
            (0..file.revocations.len()).rev().min_by_key(|&at| place(&file.revocations[at]));
        file.revocations.remove(least.unwrap_or_default());
    }
    file.revocations.push(revocation.clone());
}

/// The clients of a copy must learn of a revocation too.
fn pass_on(revocation: &Signed<Revocation>, address: &Address, to: &Path) -> Result<()> {
    if !to.join(RootFile::PATH).exists() {
        return Ok(());
    }
    let mut repository = Repository::open(to)?;
    let is_ours = |held: &&RootFile| held.keys().contains(&address.key);
    if let Some(mut file) = repository.current().filter(is_ours).cloned() {
        if !file.keys().contains(&revocation.key) {
            tracing::warn!(
                "{to:?} is older than the change to the revoked key, so its new clients will not \
                 learn of the revocation; stop serving it"
            );
        }
        add(&mut file, revocation);
        repository.commit(file, now())?;
    }
    Ok(())
}

struct Filling<'a> {
    repository: &'a Repository,
    snapshot: &'a Snapshot,
    progress: &'a Progress,
    could_not_write: AtomicBool,
}

impl<'a> Filling<'a> {
    fn new(repository: &'a Repository, snapshot: &'a Snapshot, progress: &'a Progress) -> Self {
        Self { repository, snapshot, progress, could_not_write: AtomicBool::new(false) }
    }

    fn fill(&self) -> Result<()> {
        let root = self.snapshot.root();
        let (Obtained::Unexplored(plain) | Obtained::Complete(plain)) =
            self.obtain(&root.history_object())?;
        let history = History::decode(&plain, root)?;
        let trees = iter::once(root.tree).chain(history.0.iter().map(|past| past.tree));
        Survey::new(&|object| self.obtain(object)).explore(trees)
    }

    /// A page that this very call has put also counts as complete: what is below it is under way,
    /// and no root is written before that is done.
    fn obtain(&self, object: &Object) -> Result<Obtained> {
        let (repository, salt) = (self.repository, &self.snapshot.store.salt);
        if object.kind != Kind::Chunk {
            match repository.read(object, salt) {
                Ok(plain) if repository.is_tidy() => return Ok(Obtained::Complete(plain.into())),
                Ok(plain) => return Ok(Obtained::Unexplored(plain.into())),
                Err(error) if error.is_lost() => {}
                Err(error) => return Err(error.into()),
            }
        } else if repository.has(object, salt)? {
            return Ok(Obtained::Complete(Vec::new().into()));
        }
        let fetched = fetch(self.snapshot, object, self.progress)?;
        let put = repository.put(object.id, &fetched.stored);
        put.inspect_err(|_| self.could_not_write.store(true, Relaxed))?;
        Ok(Obtained::Unexplored(fetched.plain))
    }
}

impl From<RepositoryError> for Error {
    fn from(error: RepositoryError) -> Self {
        Self::Local(error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::SigningKey;
    use crate::publish::{Progress, Publisher, Source, Terms};

    #[test]
    fn revocations_that_a_mirror_made_up_leave_room_for_the_real_one() {
        let revocation =
            |key: &SigningKey| Signed::new(&Revocation { key: key.id() }, key).unwrap();
        let (top, key) = (tempfile::tempdir().unwrap(), &SigningKey::from_seed(&[255; 32]));
        let (to, progress) = (&top.path().join("repo"), &Progress::default());
        let publisher = Publisher { to, key, terms: Terms::default(), clock: &now, progress };
        publisher.publish(&Source { dir: top.path().into(), ..Source::default() }).unwrap();
        let mut file = Repository::open(to).unwrap().current().unwrap().clone();

        let made_up = (0..).map(|seed| revocation(&SigningKey::from_seed(&[seed; 32])));
        file.revocations = made_up.take(RootFile::MAX_REVOCATIONS).collect();
        add(&mut file, &revocation(key));
        add(&mut file, &revocation(&SigningKey::from_seed(&[254; 32])));
        assert_eq!(file.revocations.len(), RootFile::MAX_REVOCATIONS);
        assert!(file.revocation(key.id()).is_some());
    }
}
