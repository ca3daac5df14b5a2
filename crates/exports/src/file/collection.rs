//! Gathers entries by their real path, leaving out those that cannot apply.

use std::collections::BTreeSet;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::disk;
use super::draft::Draft;
use super::links::Writable;
use super::nesting::Guarded;
use super::report::{Report, Span};
use super::root::Root;
use super::shares::ShareNames;
use super::text::cite_path;
use crate::{ClientKind, Entry, Export, Network, Options, Source};

/// The path of a line, tidied but not resolved.
pub(super) struct ExportPath {
    pub(super) path: PathBuf,
    pub(super) span: Span,
}

#[derive(Default)]
pub(super) struct Collection {
    pub(super) root: Root,
    exports: Vec<Export>,
    indexes: HashMap<PathBuf, usize>,
    aliases: HashSet<(usize, PathBuf)>,
    /// By export and client, the entry that applies. A host is listed once for each address.
    taken: HashMap<(usize, ClientKind), usize>,
    /// The entries that are reached through symbolic links, by export and entry.
    linked: Vec<(usize, usize, Span)>,
    guarded: Guarded,
    share_names: ShareNames,
    /// Of all networks so far.
    prefixes: BTreeSet<u32>,
    /// So that a line with many clients asks the disk once.
    directories: HashMap<PathBuf, io::Result<PathBuf>>,
    links: HashMap<PathBuf, Arc<[PathBuf]>>,
    mount_points: HashMap<PathBuf, (PathBuf, bool)>,
}

impl Collection {
    /// Makes the paths in `options` real, and returns that of the export if it can be served.
    pub(super) fn resolve(
        &mut self,
        written: &ExportPath,
        draft: &Draft,
        options: &mut Options,
        report: &mut Report,
    ) -> Option<PathBuf> {
        if options.names_source && written.path.components().any(|c| c == Component::ParentDir) {
            let message = "under `source=` the path is only a name, which cannot hold `..`";
            report.error(written.span, message, "write the name that clients are to mount");
            return None;
        }
        if let (Some(path), Some((_, span))) = (&mut options.mountpoint, &draft.mountpoint) {
            let (real, is_mounted) = self
                .mount_points
                .entry(path.clone())
                .or_insert_with(|| (disk::real_so_far(path), sys::file::is_mount_point(path)));
            if !*is_mounted {
                let message = format!("{} is not a mount point", cite_path(path));
                report.warn(*span, message, "the entry is served once something is mounted there");
            }
            path.clone_from(real);
        }
        let Source::Local(dir) = &mut options.source else { return Some(written.path.clone()) };
        let span = draft.source.as_ref().map_or(written.span, |(_, span)| *span);
        let root = &self.root;
        let links =
            self.links.entry(dir.clone()).or_insert_with(|| root.links_followed(dir).into());
        options.links = Arc::clone(links);
        match self.directories.entry(dir.clone()).or_insert_with(|| root.real_directory(dir)) {
            Ok(real) => dir.clone_from(real),
            Err(error) if options.mountpoint.is_some() => {
                let message = format!("cannot export {} yet: {error}", cite_path(dir));
                report.warn(span, message, "with `mountpoint`, the entry waits for it");
                *dir = disk::real_so_far(dir);
            }
            Err(error) => {
                let why = format!("cannot export {}: {error}", cite_path(dir));
                report.skip(span, why, help_for_missing(dir));
                return None;
            }
        }
        Some(if options.names_source { written.path.clone() } else { dir.clone() })
    }

    /// Adds the entry, unless an earlier one has its client.
    pub(super) fn add_new(
        &mut self,
        path: PathBuf,
        written: &Path,
        (entry, span): (Entry, Span),
        report: &mut Report,
    ) {
        let export = self.index_of(path, written);
        let keys = match &entry.client.kind {
            ClientKind::Host(addrs) => addrs.iter().map(|&a| ClientKind::Host(vec![a])).collect(),
            other => vec![other.clone()],
        };
        if let Some(first) = keys.iter().find_map(|key| self.entry_for(export, key.clone())) {
            let message = format!(
                "duplicate entry ignored: this path is already exported to `{}` at {}",
                first.client, first.location
            );
            return report.warn(span, message, "remove one of the two");
        }
        warn_of_futility(&entry, span, report);
        self.guarded.note(&entry, span);
        self.share_names.claim(&self.exports[export].path, &entry, span, report);
        if let ClientKind::Network(network) = entry.client.kind {
            if let Some(wider) = self.wider_than(export, network) {
                let message = format!(
                    "this entry never applies: `{}` at {} covers it, and the first written wins",
                    wider.client, wider.location
                );
                report.warn(span, message, "write the narrower network first");
            }
            self.prefixes.insert(network.prefix());
        }
        let entries = &mut self.exports[export].entries;
        self.taken.extend(keys.into_iter().map(|key| ((export, key), entries.len())));
        if !entry.options.links.is_empty() {
            self.linked.push((export, entries.len(), span));
        }
        entries.push(entry);
    }

    /// An export whose clients were all skipped still knows its handles, so that they are refused
    /// for now rather than stale for good.
    pub(super) fn keep(&mut self, path: PathBuf, written: &Path) {
        self.index_of(path, written);
    }

    pub(super) fn add(&mut self, path: PathBuf, written: &Path, entry: Entry) {
        let export = self.index_of(path, written);
        self.exports[export].entries.push(entry);
    }

    pub(super) fn finish(mut self, report: &mut Report) -> Vec<Export> {
        let writable = Writable::of(&self.exports);
        for &(export, entry, span) in self.linked.iter().rev() {
            let entries = &mut self.exports[export].entries;
            let links = &entries[entry].options.links;
            if let Some(link) = links.iter().find(|link| writable.could_have_made(link)) {
                let why = format!(
                    "{} is a symbolic link that a client of another export could have made",
                    cite_path(link)
                );
                report.skip(span, why, "if it leads where you mean, export the real path");
                entries.remove(entry);
            }
        }
        self.guarded.warn_of_ways_around(&self.exports, report);
        self.exports
    }

    fn index_of(&mut self, path: PathBuf, written: &Path) -> usize {
        let index = *self.indexes.entry(path).or_insert_with_key(|path| {
            self.exports.push(Export { path: path.clone(), aliases: vec![], entries: vec![] });
            self.exports.len() - 1
        });
        let export = &mut self.exports[index];
        if export.path != written && self.aliases.insert((index, written.into())) {
            export.aliases.push(written.into());
        }
        index
    }

    fn entry_for(&self, export: usize, client: ClientKind) -> Option<&Entry> {
        Some(&self.exports[export].entries[*self.taken.get(&(export, client))?])
    }

    fn wider_than(&self, export: usize, network: Network) -> Option<&Entry> {
        self.prefixes.range(..=network.prefix()).find_map(|&bits| {
            let wider = Network::with_prefix(network.first(), bits)?;
            self.entry_for(export, ClientKind::Network(wider))
        })
    }
}

/// Options that cannot do what they seem to.
fn warn_of_futility(Entry { client, options, .. }: &Entry, span: Span, report: &mut Report) {
    if client.is_certificate() && !options.transports.tls && !options.transports.mtls {
        let message = "this entry admits nobody: a `cert:` client comes over TLS";
        report.warn(span, message, "write `xprtsec=mtls`");
    }
    if options.grants && !options.flavours.iter().any(|flavour| options.needs_grant(flavour)) {
        let message = "`grants` has no effect: it is for `sec=sys`, which this entry lacks";
        report.warn(span, message, "add `sys` to `sec=`, so that jobs need no ticket");
    }
}

fn help_for_missing(dir: &Path) -> &'static str {
    match dir.as_os_str().as_encoded_bytes() {
        [.., b'\\'] => "write a blank in a path as `\\040`, or put double quotes around the path",
        bytes if bytes.contains(&b'(') => "options follow a client, as in `/path host(rw)`",
        _ => "create the directory, or mend the path",
    }
}
