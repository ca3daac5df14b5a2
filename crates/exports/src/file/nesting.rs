//! Directories that ask for Kerberos, TLS or grants, and that another export serves with less.

use std::path::Path;

use foldhash::{HashMap, HashSet};

use super::Location;
use super::report::{Report, Span};
use super::text::cite_path;
use crate::model::Proof;
use crate::{Entry, Export, Source};

/// Where the entries that ask for some proof are written.
#[derive(Default)]
pub(super) struct Guarded(HashMap<Location, Span>);

impl Guarded {
    pub(super) fn note(&mut self, entry: &Entry, span: Span) {
        if with_certificate(entry, entry.options.most_proof()) != Proof::default() {
            self.0.insert(entry.location.clone(), span);
        }
    }

    /// Warns once for each directory of an export, and names the nearest way around it.
    pub(super) fn warn_of_ways_around(&self, exports: &[Export], report: &mut Report) {
        if self.0.is_empty() {
            return;
        }
        let (ways, mut warned) = (Ways::of(exports), HashSet::default());
        for inner in served(exports) {
            if let Some(&span) = self.0.get(&inner.entry.location)
                && let Some(outer) = ways.around(inner)
                && warned.insert((inner.name, inner.dir))
            {
                warn(inner, outer, span, report);
            }
        }
    }
}

/// An entry that serves a directory.
#[derive(Clone, Copy)]
struct Served<'a> {
    name: &'a Path,
    dir: &'a Path,
    entry: &'a Entry,
}

impl Served<'_> {
    fn least_proof(self) -> Proof {
        with_certificate(self.entry, self.entry.options.least_proof())
    }
}

fn served(exports: &[Export]) -> impl Iterator<Item = Served<'_>> {
    exports.iter().flat_map(|Export { path: name, entries, .. }| {
        entries.iter().filter_map(move |entry| match &entry.options.source {
            Source::Local(dir) => Some(Served { name, dir, entry }),
            _ => None,
        })
    })
}

/// A `cert:` client has shown a certificate, whatever `xprtsec=` says.
fn with_certificate(entry: &Entry, proof: Proof) -> Proof {
    let connection =
        if entry.client.is_certificate() { Proof::CERTIFICATE } else { proof.connection };
    Proof { connection, ..proof }
}

/// The ways into each directory. For each of the few ranks of proof, those of two exports are kept:
/// whichever export asks, one of them is another's.
struct Ways<'a>(HashMap<&'a Path, Vec<Served<'a>>>);

impl<'a> Ways<'a> {
    fn of(exports: &'a [Export]) -> Self {
        let mut ways: HashMap<_, Vec<Served>> = HashMap::default();
        for way in served(exports) {
            let kept = ways.entry(way.dir).or_default();
            let mut alike = kept.iter().filter(|it| it.least_proof() == way.least_proof());
            if alike.next().is_none_or(|first| first.name != way.name) && alike.next().is_none() {
                kept.push(way);
            }
        }
        Self(ways)
    }

    /// That one export asks different things of its clients is no way around it.
    fn around(&self, inner: Served) -> Option<Served<'a>> {
        let asked = with_certificate(inner.entry, inner.entry.options.most_proof());
        let enclosing = inner.dir.ancestors().filter_map(|dir| self.0.get(dir)).flatten();
        enclosing.copied().find(|outer| {
            asked.exceeds(outer.least_proof()) && (outer.name, outer.dir) != (inner.name, inner.dir)
        })
    }
}

fn warn(inner: Served, outer: Served, span: Span, report: &mut Report) {
    let Entry { client, location, .. } = outer.entry;
    let (dir, outer_dir) = (cite_path(inner.dir), cite_path(outer.dir));
    let message = format!(
        "{} asks `{}` for Kerberos, TLS or grants, but its files may be reached with less through \
         {}, which is exported to `{client}` at {location}",
        cite_path(inner.name),
        inner.entry.client,
        cite_path(outer.name),
    );
    let help = if inner.dir == outer.dir {
        format!("export {dir} only once, or ask as much in that entry")
    } else {
        format!("move {dir} out of {outer_dir}, or ask as much in that entry")
    };
    report.warn(span, message, help);
}
