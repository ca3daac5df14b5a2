//! What lies beneath the exports: whether it answers, and what a file is called there.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use exports::{Export, spelling};
use parking_lot::Mutex;
use snapshot::read::Reader;
use vfs::{Caller, Cx, Error, Fs, NodeId};

use super::{Report, Scout};
use crate::volumes::Volumes;

/// Storage that takes longer to answer is taken to hang.
const PATIENCE: Duration = Duration::from_secs(2);
/// For those that come before it in a round.
const HEAD_START: Duration = Duration::from_millis(200);

/// For one set of exports.
pub(crate) struct Storage {
    /// By export. Its entries may have different ones.
    volumes: BTreeMap<PathBuf, Vec<Volume>>,
    readers: Vec<Arc<Reader>>,
    state: Option<PathBuf>,
    scout: Scout,
    /// What is being asked, and since when.
    asking: Mutex<Option<(String, Instant)>>,
    /// Those of the last whole round.
    problems: Mutex<Vec<String>>,
}

struct Volume {
    fs: Arc<dyn Fs>,
    keeps_names: bool,
    /// Its reader knows how it is, and needs no asking.
    is_snapshot: bool,
}

impl Storage {
    /// `exports` must be open in `open`. `state` is a server's state folder.
    pub(crate) fn new<'a>(
        open: &Volumes,
        exports: impl IntoIterator<Item = &'a Export>,
        state: Option<&Path>,
    ) -> Arc<Self> {
        let of_export = |Export { path, entries, .. }: &Export| {
            let mut volumes = Vec::<Volume>::with_capacity(1);
            for options in entries.iter().map(|entry| &entry.options) {
                let fs = Arc::clone(&open.of(path, options).fs);
                let is_snapshot = options.source.reading().is_some();
                if !volumes.iter().any(|known| Arc::ptr_eq(&known.fs, &fs)) {
                    volumes.push(Volume { fs, keeps_names: options.keeps_names(), is_snapshot });
                }
            }
            (path.clone(), volumes)
        };
        let volumes = exports.into_iter().map(of_export).collect();
        let readers = open.snapshots.readers().cloned().collect();
        let (scout, asking, problems) = Default::default();
        Arc::new(Self { volumes, readers, state: state.map(Into::into), scout, asking, problems })
    }

    /// With the process's counters, of which those of `most` exports are named.
    pub(crate) fn report(self: &Arc<Self>, most: usize) -> Report {
        let problems = self.problems();
        let mut report = Report { exports: activity::counts(most), problems, ..Report::default() };
        self.readers.iter().for_each(|reader| report.add_reader(reader));
        report
    }

    /// The file's number and, in a folder of the server, its path below the export. It may hang.
    pub(crate) fn find(&self, export: &Path, id: &NodeId) -> Option<(u64, Option<PathBuf>)> {
        self.volumes.get(export)?.iter().find_map(|Volume { fs, keeps_names, .. }| {
            let node = fs.resolve(&as_server(), id).ok()?;
            let path = keeps_names.then(|| fs.local_path(&node).ok()).flatten().flatten();
            Some((node.attrs.file_id, path))
        })
    }

    /// Asks all, and says which does not answer.
    pub(crate) fn hang(self: &Arc<Self>) -> Option<String> {
        self.problems();
        self.known_hang()
    }

    fn known_hang(&self) -> Option<String> {
        let (what, since) = self.asking.lock().clone()?;
        let waited = Some(since.elapsed()).filter(|waited| *waited >= PATIENCE)?;
        Some(format!("{what} has not answered for {} s", waited.as_secs()))
    }

    fn problems(self: &Arc<Self>) -> Vec<String> {
        let this = Arc::clone(self);
        let sent = self
            .known_hang()
            .is_none()
            .then(|| self.scout.send(PATIENCE + HEAD_START, move || this.ask_all()));
        let mut problems = self.problems.lock().clone();
        problems
            .extend(sent.and_then(Result::err).map(|why| format!("cannot start a thread: {why}")));
        problems.extend(self.known_hang());
        problems.extend(self.volumes.is_empty().then(|| "nothing is exported".into()));
        problems
    }

    fn ask_all(&self) {
        let mut problems = Vec::new();
        let mut ask = |what: String, question: &dyn Fn() -> Result<(), String>| {
            *self.asking.lock() = Some((what.clone(), Instant::now()));
            problems.extend(question().err().map(|why| format!("{what} {why}")));
        };
        if let Some(state) = &self.state {
            ask("the state folder".into(), &|| check_state(state));
        }
        for (path, volumes) in &self.volumes {
            for volume in volumes.iter().filter(|volume| !volume.is_snapshot) {
                ask(format!("the export {}", spelling(path)), &|| check_volume(&*volume.fs));
            }
        }
        *self.problems.lock() = problems;
        *self.asking.lock() = None;
    }
}

fn as_server() -> Cx<'static> {
    let server = sys::credentials::server();
    Cx::new(Caller { uid: server.uid, gid: server.gid, groups: &server.groups })
}

/// A root may be remembered, so it asks for the free space too.
fn check_volume(fs: &dyn Fs) -> Result<(), String> {
    let cx = Cx { mounting: true, ..as_server() };
    match fs.root(&cx).and_then(|root| fs.volume(&cx, &root)) {
        // A filer may well refuse the server's own user.
        Ok(_) | Err(Error::Denied | Error::NotPermitted) => Ok(()),
        Err(Error::NotFound | Error::Stale) => Err("is missing".into()),
        Err(Error::Delay) => Err("is missing, or out of reach".into()),
        Err(error) => Err(format!("cannot be read: {error}")),
    }
}

fn check_state(folder: &Path) -> Result<(), String> {
    let space = sys::credentials::act_as_server()
        .and_then(|()| Ok(rustix::fs::statvfs(folder.join("handle.key"))?))
        .map_err(|error| format!("has lost its handle.key: {error}"))?;
    if space.f_blocks > 0 && space.f_bavail == 0 { Err("is on a full disk".into()) } else { Ok(()) }
}
