//! The users who log in with a password, as a running server sees them.

mod file;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;

use foldhash::HashMap;
use parking_lot::Mutex;

use self::file::Stamp;
pub use self::file::{Account, UserError, UserFile};
use super::ntlm::upper_case;

/// Follows the file. While that cannot be read, nobody logs in.
pub struct Users {
    file: UserFile,
    known: Mutex<Known>,
    opened: Instant,
    /// The second since then in which sessions last had the file looked at.
    looked: AtomicU64,
}

#[derive(Default)]
struct Known {
    stamp: Option<Stamp>,
    /// By name in upper case.
    accounts: HashMap<String, Arc<Enrolled>>,
    fault: Option<String>,
}

pub(super) struct Enrolled {
    pub account: Account,
    has_left: AtomicBool,
}

impl Users {
    pub fn open(file: UserFile) -> Result<Self, UserError> {
        let mut known = Known::default();
        known.follow(&file)?;
        Ok(Self { file, known: known.into(), opened: Instant::now(), looked: 0.into() })
    }

    pub(super) fn find(&self, name: &str) -> Option<Arc<Enrolled>> {
        let mut known = self.known.lock();
        known.refresh(&self.file);
        known.accounts.get(&upper_case(name)).filter(|_| known.fault.is_none()).cloned()
    }

    pub(super) fn still_has(&self, enrolled: &Enrolled) -> bool {
        let second = self.opened.elapsed().as_secs();
        if self.looked.load(Relaxed) < second && self.looked.fetch_max(second, Relaxed) < second {
            self.known.lock().refresh(&self.file);
        }
        !enrolled.has_left.load(Relaxed)
    }
}

impl Known {
    fn refresh(&mut self, file: &UserFile) {
        let fault = self.follow(file).err().map(|error| error.to_string());
        if let Some(fault) = fault.as_ref().filter(|_| fault != self.fault) {
            tracing::error!("nobody can log in with a password: {fault}");
        }
        self.fault = fault;
    }

    fn follow(&mut self, file: &UserFile) -> Result<(), UserError> {
        let stamp = file.stamp()?;
        if stamp == self.stamp {
            return Ok(());
        }
        let accounts = file.read()?;
        let mut before = std::mem::take(&mut self.accounts);
        for account in accounts {
            let key = upper_case(&account.name);
            let is_same = before.get(&key).is_some_and(|old| old.account == account);
            let kept = if is_same { before.remove(&key) } else { None };
            let fresh = || Arc::new(Enrolled { account, has_left: false.into() });
            self.accounts.insert(key, kept.unwrap_or_else(fresh));
        }
        before.values().for_each(|gone| gone.has_left.store(true, Relaxed));
        self.stamp = stamp;
        Ok(())
    }
}
