//! Follows one address from root to root.

use std::iter;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};

use super::authority::find_revocation;
use super::mirrors::{Mirrors, NoRoot};
use super::store::Store;
use super::{Error, Library, MirrorStatus, Result, Snapshot, date, now};
use crate::{Address, RootFile};

/// The least time between two rounds of asking the mirrors.
const MIN_PAUSE: Duration = Duration::from_secs(1);
/// The first warning comes when a root's remaining life is its whole life divided by this.
const WARNING_SHARE: u64 = 3;

/// What to read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub address: Address,
    /// URLs, besides the one in the address.
    pub mirrors: Vec<String>,
    /// Snapshots that must each prove that they hold no revocation of the address's keys.
    pub authorities: Vec<Address>,
    /// The snapshot to stay on, for as long as the newest root keeps it.
    pub serial: Option<u64>,
}

impl From<Address> for Origin {
    fn from(address: Address) -> Self {
        Self { address, mirrors: Vec::new(), authorities: Vec::new(), serial: None }
    }
}

#[derive(Clone, Debug)]
pub struct Status {
    /// Of the snapshot that is being read.
    pub serial: Option<u64>,
    /// When its root was signed, in seconds since 1970.
    pub signed: Option<u64>,
    /// When it will be refused, in seconds since 1970.
    pub expires: Option<u64>,
    /// Why the last search for a root failed.
    pub trouble: Option<Error>,
    pub mirrors: Vec<MirrorStatus>,
}

pub struct Reader {
    origin: Origin,
    mirrors: Arc<Mirrors>,
    authorities: Vec<Reader>,
    state: RwLock<State>,
    /// Held while the mirrors are asked.
    rounds: Mutex<Rounds>,
}

#[derive(Default)]
struct State {
    held: Option<Held>,
    trouble: Option<Error>,
}

#[derive(Clone)]
struct Held {
    snapshot: Arc<Snapshot>,
    /// When its root expires, or an authority's proof does.
    until: u64,
}

#[derive(Default)]
struct Rounds {
    last_ended: Option<Instant>,
    /// The expiry that was last warned of, and how many seconds were left.
    warned: Option<(u64, u64)>,
    /// Dropping it ends the thread.
    poller: Option<mpsc::Sender<()>>,
}

impl Reader {
    /// Checks the URLs, and asks nobody yet.
    pub fn open(library: &Arc<Library>, origin: Origin) -> Result<Arc<Self>> {
        Self::new(library, origin).map(Arc::new)
    }

    fn new(library: &Arc<Library>, origin: Origin) -> Result<Self> {
        let mirrors =
            Mirrors::new(library, iter::once(&origin.address.url).chain(&origin.mirrors))?;
        let authorities = (origin.authorities.iter())
            .map(|address| Self::new(library, address.clone().into()))
            .collect::<Result<_>>()?;
        let (state, rounds) = Default::default();
        Ok(Self { origin, mirrors, authorities, state, rounds })
    }

    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// The freshest snapshot that is trusted now. It waits only while there is none. From the first
    /// call on, a thread looks for newer roots and warns of expiry, until the reader is dropped.
    ///
    /// If no mirror can be reached, the newest root that this machine has seen serves until it
    /// expires.
    pub fn current(self: &Arc<Self>, will_block: &dyn Fn()) -> Result<Arc<Snapshot>> {
        if let Some(snapshot) = self.valid() {
            return Ok(snapshot);
        }
        will_block();
        let mut rounds = self.rounds.lock();
        if self.valid().is_none() && rounds.last_ended.is_none_or(|end| end.elapsed() > MIN_PAUSE) {
            self.refresh(&mut rounds, true);
        }
        if rounds.poller.is_none() {
            let (stop, stopped) = mpsc::channel();
            let (reader, pause) = (Arc::downgrade(self), self.pause());
            (thread::Builder::new().name("refresh".into()))
                .spawn(move || poll(&reader, &stopped, pause))
                .map_err(|error| Error::Local(format!("cannot start a thread: {error}")))?;
            rounds.poller = Some(stop);
        }
        self.verdict()
    }

    /// The freshest snapshot that the mirrors offer now, for a command that reads it and ends.
    pub fn once(library: &Arc<Library>, origin: Origin) -> Result<Arc<Snapshot>> {
        let reader = Self::new(library, origin)?;
        reader.refresh(&mut reader.rounds.lock(), false);
        reader.verdict()
    }

    /// Never waits for a mirror.
    pub fn status(&self) -> Status {
        let State { held, trouble } = &*self.state.read();
        Status {
            serial: held.as_ref().map(|held| held.snapshot.serial()),
            signed: held.as_ref().map(|held| held.snapshot.root().start),
            expires: held.as_ref().map(|held| held.until),
            trouble: trouble.clone(),
            mirrors: self.mirrors.status(),
        }
    }

    fn valid(&self) -> Option<Arc<Snapshot>> {
        let state = self.state.read();
        state.held.as_ref().filter(|held| now() < held.until).map(|held| Arc::clone(&held.snapshot))
    }

    fn verdict(&self) -> Result<Arc<Snapshot>> {
        self.valid().ok_or_else(|| {
            let State { held, trouble } = &*self.state.read();
            let at = held.as_ref().map_or(0, |held| held.until);
            trouble.clone().unwrap_or_else(|| self.expired(at))
        })
    }

    fn expired(&self, at: u64) -> Error {
        Error::Expired { at, mirrors: self.mirrors.account() }
    }

    /// Shorter as the end nears, so that a late renewal is not missed.
    fn pause(&self) -> Duration {
        let refresh = self.mirrors.library.settings.refresh;
        let left = self.state.read().held.as_ref().and_then(|held| held.until.checked_sub(now()));
        left.map_or(refresh, |left| refresh.min(Duration::from_secs(left) / 4)).max(MIN_PAUSE)
    }

    /// One round of asking. With `may_be_offline`, a root from the trust records will do.
    fn refresh(&self, rounds: &mut Rounds, may_be_offline: bool) {
        let (held, before) = {
            let state = self.state.read();
            (state.held.clone(), state.trouble.clone())
        };
        if matches!(before, Some(Error::Revoked(_))) {
            return;
        }
        let old = held.as_ref().map(|held| &*held.snapshot);
        let (file, mut trouble) = match self.mirrors.freshest(&self.origin.address) {
            Ok(file) => (Some(file), None),
            Err(NoRoot { error, is_offline }) => {
                let recorded = self.mirrors.library.trust.newest(&self.origin.address);
                // One that has expired still ends the root that is held, whatever mirrors say now.
                let counts = |file: &RootFile| {
                    (is_offline && may_be_offline)
                        || (old.is_some() && file.root.expires() <= now())
                };
                let recorded = recorded.ok().flatten().filter(counts);
                (recorded.or_else(|| old.map(|old| old.file.clone())), Some(error))
            }
        };
        let outcome = match (&trouble, file) {
            (Some(Error::Revoked(_)), _) | (_, None) => None,
            (_, Some(file)) => Some(self.accept(file, old, may_be_offline)),
        };
        let new = outcome.and_then(|outcome| outcome.map_err(|error| trouble = Some(error)).ok());
        let is_over = matches!(trouble, Some(Error::Revoked(_) | Error::Collected(_)));
        let mut new = new.or(held.clone()).filter(|_| !is_over);
        // A root that was seen only after its end has still replaced the one that is held.
        if let (Some(held), Some(Error::Expired { at, .. })) = (&mut new, &trouble) {
            held.until = held.until.min(*at);
        }
        let state = State { held: new, trouble };
        self.announce(rounds, (old, before.as_ref()), &state);
        *self.state.write() = state;
        rounds.last_ended = Some(Instant::now());
    }

    /// Puts an admitted root to the remaining tests.
    fn accept(&self, file: RootFile, old: Option<&Snapshot>, may_be_offline: bool) -> Result<Held> {
        // Whatever becomes of the trust records, a running reader never goes back.
        let file = match old {
            Some(old) if old.root().serial > file.root.serial => old.file.clone(),
            _ => file,
        };
        let until = self.clear_keys(may_be_offline)?.min(file.root.expires());
        if file.root.expires() <= now() {
            return Err(self.expired(file.root.expires()));
        }
        let root = &file.root;
        let store = match old {
            Some(old) if old.store.salt == root.salt => Arc::clone(&old.store),
            _ => Store::new(Arc::clone(&self.mirrors), root.salt),
        };
        let serial = self.origin.serial.unwrap_or(root.serial);
        let tree = if serial == root.serial {
            root.tree
        } else if (1..root.serial).contains(&serial) {
            store.history(root, &|| {})?.find(serial).ok_or(Error::Collected(serial))?.tree
        } else {
            let mirrors = self.mirrors.account();
            return Err(Error::Unavailable(format!("there is no serial {serial}: {mirrors}")));
        };
        let snapshot = Arc::new(Snapshot { file, store, serial, tree });
        Ok(Held { snapshot, until })
    }

    /// Fails if a key of the address is revoked, or an authority cannot prove that it is not.
    /// Returns when the first of the proofs expires.
    fn clear_keys(&self, may_be_offline: bool) -> Result<u64> {
        let trust = &self.mirrors.library.trust;
        let keys = trust.keys(&self.origin.address)?;
        trust.check(&keys)?;
        let mut until = Ok(u64::MAX);
        for authority in &self.authorities {
            authority.refresh(&mut authority.rounds.lock(), may_be_offline);
            let search = authority.verdict().and_then(|snapshot| {
                let mut found = keys.iter().map(|&key| find_revocation(&snapshot, key));
                Ok((snapshot.expires(), found.find_map(Result::transpose).transpose()?))
            });
            match search {
                Ok((_, Some(revocation))) => return Err(trust.revoke(&revocation)),
                Ok((expires, None)) => until = until.map(|until| until.min(expires)),
                // The next may still have a revocation.
                Err(error) => {
                    let address = &authority.origin.address;
                    until = Err(Error::Unavailable(format!("the authority {address}: {error}")));
                }
            }
        }
        until
    }

    /// Logs what has changed. A first failure is left to the caller, who gets it.
    fn announce(
        &self,
        rounds: &mut Rounds,
        (old, before): (Option<&Snapshot>, Option<&Error>),
        State { held, trouble }: &State,
    ) {
        let address = &self.origin.address;
        if let Some(error) = trouble.as_ref().filter(|&error| Some(error) != before)
            && (old.is_some() || held.is_some())
        {
            tracing::warn!("{address}: {error}");
        }
        let Some(Held { snapshot, .. }) = held else { return };
        let root = snapshot.root();
        if root.key != old.map_or(address.key, |old| old.root().key) {
            tracing::info!("{address}: following the change of key to {}", root.key);
        }
        if old.is_some_and(|old| old.serial() != snapshot.serial()) {
            tracing::info!("{address}: now at serial {}", snapshot.serial());
        }
        let (expires, left) = (root.expires(), root.expires().saturating_sub(now()));
        let due = match rounds.warned {
            Some((warned_of, left_then)) if warned_of == expires => left_then / 2,
            _ => root.lifetime.div_ceil(WARNING_SHARE),
        };
        if (1..=due).contains(&left) {
            rounds.warned = Some((expires, left));
            tracing::warn!(
                "{address}: the root expires in {}, at {}, and then nothing can be read; its \
                 publisher must renew it",
                humantime::format_duration(Duration::from_secs(left)),
                date(expires),
            );
        }
    }
}

fn poll(reader: &Weak<Reader>, stopped: &mpsc::Receiver<()>, mut pause: Duration) {
    while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
        let Some(reader) = reader.upgrade() else { return };
        reader.refresh(&mut reader.rounds.lock(), true);
        pause = reader.pause();
    }
}
