//! All the claims on one file.

use std::sync::{Arc, Once};

use parking_lot::{Mutex, MutexGuard};
use vfs::{FileKey, LockMirror, Opened};

use crate::caching::Cached;
use crate::delegation::Delegates;
use crate::holder::Address;
use crate::quota::Counts;
use crate::ranges::Ranges;
use crate::shares::Shares;
use crate::waiter::Waiters;
use crate::{Arbiter, Holder};

pub(crate) type Callback = Arc<dyn Fn() + Send + Sync>;

/// Known to the arbiter for as long as any claim refers to it.
pub(crate) struct File {
    pub key: FileKey,
    pub arbiter: Arc<Arbiter>,
    /// Comes before the arbiter's own mutexes. A callback is neither called nor dropped under it:
    /// it may own claims.
    pub claims: Mutex<Claims>,
}

#[derive(Default)]
pub(crate) struct Claims {
    pub shares: Shares,
    /// Those of them that bind I/O too.
    pub shares_over_io: Shares,
    pub ranges: Ranges,
    /// Holds the union of `ranges`. It is kept while there are locks or waiters.
    pub mirror: Option<Box<dyn LockMirror>>,
    pub waiters: Waiters,
    pub delegates: Delegates,
    pub cached: Cached,
    /// How many locks and waiters each address has here.
    lockers: Counts<Address>,
}

impl File {
    /// Gives the claims a mirror. The mutex is let go meanwhile, because making one opens the file,
    /// which can take a while and can break a lease.
    pub(crate) fn need_mirror(
        claims: &mut MutexGuard<Claims>,
        opened: &dyn Opened,
    ) -> vfs::Result<()> {
        if claims.mirror.is_none() {
            let made = MutexGuard::unlocked(claims, || opened.mirror())?;
            claims.mirror.get_or_insert(made);
        }
        Ok(())
    }

    /// Counts further locks or waiters, unless this would be one file too many for their address.
    #[must_use]
    pub(crate) fn count_in(&self, claims: &mut Claims, holder: Holder, count: usize) -> bool {
        if count > 0 && claims.lockers.of(holder.address) == 0 {
            let mut files = self.arbiter.locked_files.lock();
            if files.of(holder.address) >= self.arbiter.locked_files_per_address {
                static WARNING: Once = Once::new();
                WARNING.call_once(|| {
                    tracing::warn!(
                        "a client was refused a lock because its address has {} files locked; \
                         raise the open-file limit to allow more",
                        self.arbiter.locked_files_per_address
                    );
                });
                return false;
            }
            files.add(holder.address, 1);
        }
        claims.lockers.add(holder.address, count);
        true
    }

    pub(crate) fn count_out(&self, claims: &mut Claims, holder: Holder, count: usize) {
        claims.lockers.subtract(holder.address, count);
        if count > 0 && claims.lockers.of(holder.address) == 0 {
            self.arbiter.locked_files.lock().subtract(holder.address, 1);
        }
    }

    /// Ends a turn with the claims, and then calls those who have news.
    pub(crate) fn leave(mut claims: MutexGuard<Claims>, callbacks: Vec<Callback>) {
        if claims.ranges.is_empty() && claims.waiters.is_empty() {
            claims.mirror = None;
        }
        drop(claims);
        callbacks.into_iter().for_each(|callback| callback());
    }
}

impl Drop for File {
    fn drop(&mut self) {
        self.arbiter.forget(self.key);
    }
}
