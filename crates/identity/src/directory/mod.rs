//! The server's users: rules, the system's name service and LDAP, behind one cache.

mod answers;
mod ldap;
mod principals;
mod settings;
mod sources;

use std::sync::Arc;
use std::{fmt, io};

use arc_swap::ArcSwap;

use answers::{Answers, Effort, Lifetimes};
use principals::Meaning;
pub use settings::{DirectorySettings, InvalidSettings};
use sources::Sources;

/// A longer principal is anonymous. The longest host name leaves 750 bytes for the rest.
const MAX_PRINCIPAL_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    /// All of them, the primary one first, then the others in rising order.
    pub groups: Arc<[u32]>,
}

impl User {
    pub fn new(uid: u32, gid: u32, other_groups: impl IntoIterator<Item = u32>) -> Self {
        let mut groups: Vec<u32> = other_groups.into_iter().chain([gid]).collect();
        groups.sort_unstable_by_key(|&group| (group != gid, group));
        groups.dedup();
        Self { uid, gid, groups: groups.into() }
    }
}

/// There is no answer for now, and the client should ask again. The log has the cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the directory of users does not answer")]
pub struct Unavailable;

/// What exports need that do not take the client's word for a user's groups.
pub trait Accounts: Send + Sync {
    fn user_by_uid(&self, uid: u32, will_block: &dyn Fn()) -> Result<Option<User>, Unavailable>;
}

/// Each question calls `will_block` before it waits. A cached answer allocates nothing.
pub struct Directory(ArcSwap<Configured>);

struct Configured {
    sources: Arc<Sources>,
    principals: Arc<Answers<String, Option<User>>>,
    users: Arc<Answers<u32, Option<User>>>,
    uids: Arc<Answers<String, Option<u32>>>,
    gids: Arc<Answers<String, Option<u32>>>,
}

impl Default for Directory {
    /// Asks the system's name service, and knows no realm.
    fn default() -> Self {
        Self(ArcSwap::from_pointee(Configured::new(Sources::default())))
    }
}

impl Directory {
    /// Reads the files that the settings name, but connects to nothing.
    pub fn new(settings: &DirectorySettings) -> Result<Arc<Self>, InvalidSettings> {
        let configured = Configured::new(Sources::new(settings)?);
        Ok(Arc::new(Self(ArcSwap::from_pointee(configured))))
    }

    /// Becomes as `fresh`. If the settings are the same, the old answers remain as the last resort
    /// in an outage.
    pub fn replace_with(&self, fresh: &Self) {
        let (old, new) = (self.0.load(), fresh.0.load_full());
        if old.sources.settings == new.sources.settings {
            new.principals.inherit(&old.principals);
            new.users.inherit(&old.users);
            new.uids.inherit(&old.uids);
            new.gids.inherit(&old.gids);
        }
        self.0.store(new);
    }

    /// Who `name@REALM` is on this server, or `None` for anonymous.
    pub fn user_of(
        &self,
        principal: &str,
        will_block: &dyn Fn(),
    ) -> Result<Option<User>, Unavailable> {
        let Configured { sources, principals, .. } = &**self.0.load();
        if let Some(answer) = principals.cached(principal) {
            return answer;
        }
        if principal.len() > MAX_PRINCIPAL_BYTES {
            return Ok(None);
        }
        // Machines renew their leases under principals of this kind, so it must never queue.
        if let Meaning::Settled(user) = principals::meaning(&sources.settings, principal) {
            principals.insert(principal.into(), user.clone());
            return Ok(user);
        }
        principals.get(principal, will_block)
    }

    pub fn uid_of(&self, name: &str, will_block: &dyn Fn()) -> Result<Option<u32>, Unavailable> {
        self.0.load().uids.get(name, will_block)
    }

    pub fn gid_of(&self, name: &str, will_block: &dyn Fn()) -> Result<Option<u32>, Unavailable> {
        self.0.load().gids.get(name, will_block)
    }

    /// Tries every LDAP server, and says what is wrong with those that do not serve.
    pub fn faults(&self) -> Vec<String> {
        self.0.load().sources.faults()
    }
}

impl Accounts for Directory {
    fn user_by_uid(&self, uid: u32, will_block: &dyn Fn()) -> Result<Option<User>, Unavailable> {
        self.0.load().users.get(&uid, will_block)
    }
}

impl fmt::Debug for Directory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Directory").finish_non_exhaustive()
    }
}

impl Configured {
    fn new(sources: Sources) -> Self {
        let shared = (Arc::new(sources), Arc::default());
        Self {
            principals: answers(&shared, "principal", |s, name: &String| s.user_of(name)),
            users: answers(&shared, "uid", |s, uid| s.user_by_uid(*uid)),
            uids: answers(&shared, "user", |s, name: &String| s.uid_of(name)),
            gids: answers(&shared, "group", |s, name: &String| s.gid_of(name)),
            sources: shared.0,
        }
    }
}

fn answers<K: answers::Key, V: answers::Value>(
    (sources, effort): &(Arc<Sources>, Arc<Effort>),
    subject: &'static str,
    look_up: fn(&Sources, &K) -> io::Result<V>,
) -> Arc<Answers<K, V>> {
    let DirectorySettings { cache_seconds, outage_seconds, .. } = sources.settings;
    let lifetimes = Lifetimes { usual: cache_seconds.into(), in_outage: outage_seconds.into() };
    let sources = Arc::clone(sources);
    Arc::new(Answers::new(subject, lifetimes, Arc::clone(effort), move |key| {
        look_up(&sources, key)
    }))
}
