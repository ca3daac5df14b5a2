//! Reading the exports again, while a disk or a mount that they name may hang.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use exports::Loaded;

use crate::failure::Failure;
use crate::monitor::Storage;
use crate::plan::Plan;

/// After this, the storage of the exports in force is asked whether it hangs.
const SUSPICIOUS: Duration = Duration::from_secs(3);
const MOST_TIME: Duration = Duration::from_secs(120);
/// Nothing can end a thread that waits for a dead disk.
const MAX_LEFT_WAITING: usize = 64;

/// Each thread that is out holds a clone.
#[derive(Default)]
pub(super) struct Loader(Arc<()>);

impl Loader {
    pub(super) fn load(&self, plan: &Plan, storage: &Arc<Storage>) -> Result<Loaded, Failure> {
        let own = plan.clone();
        self.within(MOST_TIME, move || own.load(), || storage.hang()).unwrap_or_else(|| plan.load())
    }

    /// `None` if no thread can be had, as in a tenant that is at its limit.
    fn within<T: Send + 'static>(
        &self,
        most_time: Duration,
        work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
        find_hang: impl Fn() -> Option<String>,
    ) -> Option<Result<T, Failure>> {
        let fail = |why: String| Some(Err(Failure::Failed(why)));
        if Arc::strong_count(&self.0) > MAX_LEFT_WAITING {
            return fail(format!("{MAX_LEFT_WAITING} earlier reloads still wait for storage"));
        }
        let ((tell, told), began, out) = (mpsc::channel(), Instant::now(), Arc::clone(&self.0));
        let work = move || {
            let _out = out;
            tell.send(work()).ok();
        };
        thread::Builder::new().name("loader".into()).spawn(work).ok()?;
        while began.elapsed() < most_time {
            match told.recv_timeout(SUSPICIOUS.min(most_time)) {
                Ok(outcome) => return Some(outcome),
                Err(RecvTimeoutError::Disconnected) => return fail("loading has failed".into()),
                Err(RecvTimeoutError::Timeout) => {}
            }
            if let Some(hang) = find_hang() {
                return fail(format!("{hang}; mend it, or take it out of the exports"));
            }
        }
        let seconds = most_time.as_secs();
        fail(format!("the exports, or a path in them, could not be read in {seconds} s"))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::RwLock;

    use super::*;

    #[test]
    fn a_load_has_only_so_long_and_only_so_many_are_left_waiting() {
        static DISK: RwLock<u8> = RwLock::new(0);
        let (loader, hung) = (Loader::default(), DISK.write().unwrap());
        let load = |most_time| {
            let read = || Ok(*DISK.read().unwrap());
            loader.within(most_time, read, || None).unwrap().map_err(|why| why.to_string())
        };
        for _ in 0..64 {
            assert!(load(Duration::from_millis(1)).unwrap_err().contains("could not be read"));
        }
        assert!(load(testkit::PATIENCE).unwrap_err().contains("64 earlier reloads"));
        drop(hung);
        testkit::wait_for("a load", || load(testkit::PATIENCE).ok());
    }
}
