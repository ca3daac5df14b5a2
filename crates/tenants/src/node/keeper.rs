//! Keeping a tenant as its record says: after a crash of its server, of the node or of the machine.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::MutexGuard;

use super::tenant::{Life, Tenant};
use super::{Health, Refusal};
use crate::record::Phase;
use crate::sandbox::Process;

/// Of a failure's text, which the tenant may have written.
const MAX_FAILURE_CHARS: usize = 1000;

impl Tenant {
    /// Each tenant has a thread, so that none waits for another. It ends with the tenant.
    pub(super) fn start_keeper(self: &Arc<Self>) -> io::Result<()> {
        let tenant = Arc::clone(self);
        std::thread::Builder::new().name("keeper".into()).spawn(move || tenant.keep()).map(drop)
    }

    /// Takes over the server that an earlier node left, and completes that node's last change.
    pub(super) fn adopt(&self, life: &mut Life) -> Result<(), Refusal> {
        if life.is_adopted {
            return Ok(());
        }
        let identity = self.folder.read_process()?;
        if let Some(process) = identity.as_ref().map(Process::adopt).transpose()?.flatten() {
            self.note_running(life, process);
        }
        self.folder.discard_draft()?;
        if let Some(next) = self.folder.read_next().map_err(Refusal::Failed)? {
            tracing::warn!("{}: completing a change that was interrupted", self.name);
            self.disconnect(life)?;
            self.folder.install_next_files()?;
            self.store(next)?;
            self.folder.finish_next()?;
            self.standing.lock().claims.clear();
        }
        (life.is_adopted, life.due) = (true, Some(Instant::now()));
        Ok(())
    }

    /// Makes the record true, from whatever state the tenant's parts are in.
    pub(super) fn settle(&self, life: &mut Life) -> Result<(), Refusal> {
        let record = self.record();
        match record.phase {
            Phase::Active => {
                let furniture = self.furnish(&record.terms)?;
                if life.process.is_none() {
                    self.start(life, &furniture)?;
                }
            }
            Phase::Suspended => {
                self.stop(life)?;
                self.furnish(&record.terms)?;
            }
            // An export has the volume mounted, and settles the tenant when it is over.
            Phase::Removed if self.is_transferring() => self.disconnect(life)?,
            Phase::Removed => self.release(life)?,
            Phase::Boarding | Phase::Purging => {
                self.release(life)?;
                self.folder.delete()?;
                self.delete_shared()?;
                life.is_purged = true;
                self.standing.lock().health = Health::Gone;
            }
        }
        life.due = None;
        Ok(())
    }

    /// If that fails, the keeper goes on trying.
    pub(super) fn settle_or_retry(&self, life: &mut Life) -> Result<(), Refusal> {
        let settled = self.adopt(life).and_then(|()| self.settle(life));
        settled.inspect_err(|why| self.note_failure(life, &why.to_string(), Duration::ZERO))
    }

    fn keep(&self) {
        let mut life = self.life.lock();
        while !life.is_purged {
            let wait = life.due.map(|due| due.saturating_duration_since(Instant::now()));
            match (life.process.clone(), wait) {
                (_, Some(Duration::ZERO)) => drop(self.settle_or_retry(&mut life)),
                (Some(process), _) => self.watch(&mut life, &process, wait),
                (None, Some(wait)) => drop(self.changed.wait_for(&mut life, wait)),
                (None, None) => self.changed.wait(&mut life),
            }
        }
    }

    fn watch(&self, life: &mut MutexGuard<Life>, process: &Arc<Process>, wait: Option<Duration>) {
        /// A change that fails beside a running server leaves work, and cannot wake this thread.
        const LOOK_EVERY: Duration = Duration::from_secs(10);
        let patience = wait.map_or(LOOK_EVERY, |wait| wait.min(LOOK_EVERY));
        let ended = MutexGuard::unlocked(life, || {
            process.wait(patience).unwrap_or_else(|error| {
                tracing::error!("{}: cannot watch the server: {error}", self.name);
                std::thread::sleep(patience);
                None
            })
        });
        // Otherwise a change has stopped it on purpose.
        if let Some(exit) = ended
            && !life.is_purged
            && life.process.take_if(|current| Arc::ptr_eq(current, process)).is_some()
        {
            let run = match self.standing.lock().health {
                Health::Running { since, .. } => since.elapsed(),
                _ => Duration::ZERO,
            };
            self.note_failure(life, &format!("the server {exit}"), run);
        }
    }

    fn note_failure(&self, life: &mut Life, why: &str, run: Duration) {
        let why: String = why.replace('\n', " ").chars().take(MAX_FAILURE_CHARS).collect();
        let pause = life.backoff.pause_after(run);
        tracing::error!("{}: {why}; trying again in {pause:?}", self.name);
        let due = Instant::now() + pause;
        life.due = Some(due);
        let mut standing = self.standing.lock();
        if life.process.is_none() {
            standing.health = Health::Waiting { due };
        }
        standing.failures += 1;
        standing.last_failure = Some((SystemTime::now(), why));
    }
}
