//! `tabard check --source`: the conformance suite, on a driver and the layers of its volume.

use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::Arc;

use exports::{Options, Source};
use layers::{Answers, DirCache, ReadOnly};
use parking_lot::Mutex;
use serde::Serialize;
use vfs::conformance::{CASES, Case};
use vfs::{Caller, Cx, Error, Fs, Rights, SetAttrs, SetTime, Volume};

use super::reading;
use super::scratch::{Scratch, patiently};
use crate::failure::{Context, Failure};
use crate::output::Output;
use crate::plan;
use crate::settings::Settings;

const CACHE_BYTES: usize = 8 << 20;

/// NFSv3 has no time before 1970, and no way to ask where holes are.
const BEYOND_NFS_3: [&str; 2] =
    ["attributes::only_the_owner_picks_times", "extents::seeking_finds_data_and_holes"];

#[derive(Serialize)]
struct Report {
    source: String,
    read_only: bool,
    passed: usize,
    failed: usize,
    unsupported: usize,
    cases: Vec<Outcome>,
}

#[derive(Serialize)]
struct Outcome {
    name: &'static str,
    result: Verdict,
    /// What the case found, and where it stopped.
    detail: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Passed,
    Failed,
    /// The source says that it lacks something that the case needs.
    Unsupported,
}

/// Returns whether no case failed.
pub(crate) fn check_source(
    source: &Path,
    options: &[String],
    settings: &Settings,
    output: Output,
) -> Result<bool, Failure> {
    let loaded = plan::for_source(source, &["*".into()], options)?;
    let volumes = super::open_volumes(&loaded.exports, settings)?;
    let mut entries = loaded.exports.iter().flat_map(|it| it.entries.iter().map(move |e| (it, e)));
    let (export, entry) =
        entries.next().ok_or(Failure::Usage("there is nothing to check".into()))?;
    let (options, source) = (&entry.options, entry.options.source.to_string());
    let fs = stack(Arc::clone(&volumes.of(&export.path, options).fs), options);

    let cx = Cx::new(Caller::ROOT);
    let (volume, rights) = patiently(|| {
        let root = fs.root(&cx)?;
        Ok((fs.volume(&cx, &root)?, fs.access(&cx, &root)?))
    })
    .context(format_args!("cannot read {source}"))?;
    // Where root is squashed, it may not write either, but others may.
    let read_only = volume.immutable || (!rights.contains(Rights::WRITE) && refuses_changes(&*fs));
    let scratch = (!read_only).then(|| Scratch::claim(&*fs)).transpose();
    let scratch = scratch.map_err(|why| Failure::Usage(format!("cannot check {source}: {why}")))?;

    let mut cases = Vec::new();
    let ran = if read_only { reading::CASES } else { CASES }.iter().try_for_each(|case| {
        let mut outcome = run(case, &*fs, &volume);
        if matches!(options.source, Source::Nfs(_)) && BEYOND_NFS_3.contains(&case.name) {
            outcome.result = Verdict::Unsupported;
        }
        let shown = if output.json { Ok(()) } else { output.print(&outcome.to_string()) };
        cases.push(outcome);
        let reset = scratch.iter().try_for_each(Scratch::reset);
        reset.context(format_args!("cannot empty {source} after {}", case.name)).and(shown)
    });
    let restored = scratch.map_or(Ok(()), Scratch::give_back);
    ran.and(restored.context(format_args!("cannot restore {source}")))?;

    let count = |verdict| cases.iter().filter(|case| case.result == verdict).count();
    let [passed, failed, unsupported] =
        [Verdict::Passed, Verdict::Failed, Verdict::Unsupported].map(count);
    output.report(&Report { source, read_only, passed, failed, unsupported, cases })?;
    Ok(failed == 0)
}

fn stack(mut fs: Arc<dyn Fs>, options: &Options) -> Arc<dyn Fs> {
    if !options.dircache.is_zero() {
        fs = Arc::new(DirCache::new(fs, Arc::new(Answers::new(CACHE_BYTES)), options.dircache));
    }
    if options.flavours[0].read_only { Arc::new(ReadOnly::new(fs)) } else { fs }
}

/// Asks for a time that the root has already. The source may hold data, and setting even the same
/// mode would have `owners=xattr` close it to others.
fn refuses_changes(fs: &dyn Fs) -> bool {
    let cx = Cx::new(Caller::ROOT);
    let answer = fs.root(&cx).and_then(|root| {
        let same = SetAttrs { atime: Some(SetTime::To(root.attrs.atime)), ..Default::default() };
        fs.set_attrs(&cx, &root, &same, None)
    });
    answer.err() == Some(Error::ReadOnly)
}

/// A case fails by panicking, on any of its threads.
fn run(case: &Case, fs: &dyn Fs, volume: &Volume) -> Outcome {
    let name = case.name;
    let needs = [("acls::", volume.has_acls), ("xattrs::", volume.has_xattrs)];
    if needs.iter().any(|(family, has)| name.starts_with(family) && !has) {
        return Outcome { name, result: Verdict::Unsupported, detail: None };
    }
    let first_panic = Arc::new(Mutex::new(None));
    let noted = Arc::clone(&first_panic);
    let usual_hook = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        let place = panic.location().map(|it| format!("{}:{}: ", it.file(), it.line()));
        let message = panic.payload_as_str().unwrap_or_default();
        noted.lock().get_or_insert_with(|| place.unwrap_or_default() + message);
    }));
    let has_failed = panic::catch_unwind(AssertUnwindSafe(|| (case.run)(fs))).is_err();
    panic::set_hook(usual_hook);
    let detail = first_panic.lock().take().filter(|_| has_failed);
    let result = match &detail {
        _ if !has_failed => Verdict::Passed,
        Some(detail) if is_refusal(detail) => Verdict::Unsupported,
        _ => Verdict::Failed,
    };
    Outcome { name, result, detail }
}

/// Whether the answer that stopped a case was [`Error::Unsupported`]. A comparison has it on the left.
fn is_refusal(detail: &str) -> bool {
    let answers = ["`Err` value: Unsupported", "left: Err(Unsupported)", "left: Some(Unsupported)"];
    answers.iter().any(|answer| detail.contains(answer))
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// A comparison of long data says little after its start.
        const LONGEST: usize = 300;
        let verdict = match self.result {
            Verdict::Passed => "passed",
            Verdict::Failed => "FAILED",
            Verdict::Unsupported => "unsupported",
        };
        write!(f, "{verdict:<12} {}", self.name)?;
        let detail = self.detail.as_deref().filter(|_| self.result == Verdict::Failed);
        for line in detail.unwrap_or_default().lines() {
            write!(f, "\n    {:.LONGEST$}", line.replace(char::is_control, " "))?;
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { source, passed, failed, unsupported, .. } = self;
        let suite = if self.read_only { " (read-only cases)" } else { "" };
        write!(f, "{source}{suite}: {passed} passed, {failed} failed, {unsupported} unsupported")
    }
}
