//! The audit logs that exports name, each opened once and kept across reloads.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use drivers::Host;
use exports::{Entry, Export, Options, Source, real_so_far};
use layers::{AuditLog, Audited, RangeMap};
use rustix::fs::{Access, access};
use vfs::Fs;

use crate::failure::Failure;

#[derive(Default)]
pub(crate) struct Audits {
    /// By the path as written. Two spellings of one file share its log.
    logs: HashMap<PathBuf, Arc<AuditLog>>,
}

impl Audits {
    pub(crate) fn open(&mut self, exports: &[Export], host: &Host) -> Result<(), Failure> {
        each_file(exports, host, |file| {
            if !self.logs.contains_key(file) {
                let real = real_so_far(file);
                let same = self.logs.iter().find(|(other, _)| real_so_far(other) == real);
                let log = match same {
                    Some((_, log)) => Arc::clone(log),
                    None => Arc::new(AuditLog::open(file)?),
                };
                self.logs.insert(file.into(), log);
            }
            Ok(())
        })
    }

    /// For rotation. Returns the warnings that it logged.
    pub(crate) fn reopen(&self) -> Vec<String> {
        let failed = self.logs.iter().filter_map(|(file, log)| Some((file, log.reopen().err()?)));
        let warnings = failed
            .map(|(file, error)| format!("warning: cannot reopen the audit log {file:?}: {error}"));
        warnings.inspect(|warning| tracing::warn!("{warning}")).collect()
    }

    pub(crate) fn keep_only<'a>(&mut self, exports: impl IntoIterator<Item = &'a Export>) {
        let mut all = std::mem::take(&mut self.logs);
        let files = entries(exports).filter_map(|entry| entry.options.audit.as_ref());
        self.logs.extend(files.filter_map(|file| all.remove_entry(file)));
    }

    /// The entry, of the export at `path`, must have passed [`Self::open`].
    pub(crate) fn stack(&self, map: RangeMap, path: &Path, options: &Options) -> Arc<dyn Fs> {
        let Some(file) = &options.audit else { return Arc::new(map) };
        Arc::new(Audited::new(map, Arc::clone(&self.logs[file]), path, options.keeps_names()))
    }
}

/// Finds what would keep [`Audits::open`] from working, and makes no file.
pub(crate) fn check(exports: &[Export], host: &Host) -> Result<(), Failure> {
    each_file(exports, host, |file| match (file.metadata(), file.parent()) {
        (Ok(found), _) if found.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        (Err(error), Some(folder)) if error.kind() == io::ErrorKind::NotFound => {
            Ok(access(folder, Access::WRITE_OK)?)
        }
        _ => Ok(access(file, Access::WRITE_OK)?),
    })
}

/// Refuses a file that some client could reach, and so rewrite.
fn each_file(
    exports: &[Export],
    host: &Host,
    mut act: impl FnMut(&Path) -> io::Result<()>,
) -> Result<(), Failure> {
    let mut seen = std::collections::HashSet::new();
    for Entry { options, location, .. } in entries(exports) {
        let Some(file) = options.audit.as_deref().filter(|file| seen.insert(*file)) else {
            continue;
        };
        let refusal = |why| {
            Failure::Located(format!(
                "{location}: error: cannot use {file:?} as an audit log: {why}"
            ))
        };
        if let Some(dir) = serving(file, exports, host) {
            return Err(refusal(format!(
                "it is inside {dir:?}, which is served\n \
                 = help: keep it outside every export, or in the state folder"
            )));
        }
        act(file).map_err(|error| refusal(error.to_string()))?;
    }
    Ok(())
}

/// A served folder that holds the file, or a link on the way to it.
fn serving<'a>(file: &Path, exports: &'a [Export], host: &Host) -> Option<&'a Path> {
    let links = file.ancestors().filter(|step| step.is_symlink());
    let links = links.filter_map(|link| Some(real_so_far(link.parent()?).join(link.file_name()?)));
    let places = Vec::from_iter(links.chain([real_so_far(file)]));
    let dirs = entries(exports).filter_map(|entry| match &entry.options.source {
        Source::Local(dir) => Some(dir.as_path()),
        _ => None,
    });
    let is_in =
        |dir: &Path, place: &PathBuf| place.starts_with(dir) && !host.is_reserved_path(place);
    dirs.into_iter().find(|dir| places.iter().any(|place| is_in(dir, place)))
}

fn entries<'a>(exports: impl IntoIterator<Item = &'a Export>) -> impl Iterator<Item = &'a Entry> {
    exports.into_iter().flat_map(|export| &export.entries)
}
