//! Rules that add up over several options, and are built once for all entries that share them.

use std::iter;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use rules::{Cloak, CloakRule, IdKind, MapRule, Ranges, RuleError};

use super::report::{Fault, Report, Span};
use super::root::Root;
use super::rule_syntax::Written;
use super::text::cite_path;
use super::{disk, map_file};

/// Of mapping rules, and of cloaking rules, in one load. Entries with the very same dash lists and
/// map files count them once.
const MAX_RULES: usize = 5_000_000;

/// Some rules in a [`Pile`], or none.
pub(super) type RuleSet = Option<usize>;

#[derive(Default)]
pub(super) struct RuleSets {
    maps: Pile<MapRule, Map>,
    cloaks: Pile<CloakRule, Arc<Cloak>>,
    files: HashMap<PathBuf, Rc<[Written<MapRule>]>>,
    with_file: HashMap<(RuleSet, PathBuf), RuleSet>,
}

#[derive(Clone)]
pub(super) struct Map {
    pub(super) ranges: Arc<Ranges>,
    pub(super) has_uids: bool,
    pub(super) has_gids: bool,
}

impl RuleSets {
    pub(super) fn add_to_map(&mut self, set: RuleSet, rules: Vec<Written<MapRule>>) -> RuleSet {
        self.maps.add(set, rules.into())
    }

    pub(super) fn add_to_cloak(&mut self, set: RuleSet, rules: Vec<Written<CloakRule>>) -> RuleSet {
        self.cloaks.add(set, rules.into())
    }

    /// `named_at` is where the exports file names the map file.
    pub(super) fn add_map_file(
        &mut self,
        set: RuleSet,
        (root, path): (&Root, &Path),
        named_at: Span,
        report: &mut Report,
    ) -> Result<RuleSet, Fault> {
        if !self.files.contains_key(path) {
            let text = root.read_map_file(path).map_err(|error| {
                let message = format!("cannot read the map file {}: {error}", cite_path(path));
                Fault::new(named_at, message, "a relative path starts at the exports file's folder")
            })?;
            let scanner = disk::open(path, &text, report);
            let rules = scanner.map(|scanner| map_file::read(&scanner, report));
            if rules.as_ref().is_some_and(Vec::is_empty) {
                let help = "unless `unmapped=` says otherwise, ids with no rule become anonymous";
                report.warn(named_at, "the map file gives no rules", help);
            }
            self.files.insert(path.into(), rules.unwrap_or_default().into());
        }
        let with_file = self.with_file.entry((set, path.into()));
        Ok(*with_file.or_insert_with(|| self.maps.add(set, Rc::clone(&self.files[path]))))
    }

    /// `None` after an error.
    pub(super) fn map(&mut self, set: usize, report: &mut Report) -> Option<Map> {
        self.maps.build(set, report, |rules| {
            let has = |kind| rules.iter().any(|rule| rule.kind == kind);
            let (has_uids, has_gids) = (has(IdKind::User), has(IdKind::Group));
            Ok(Map { ranges: Arc::new(Ranges::new(rules)?), has_uids, has_gids })
        })
    }

    /// `None` after an error.
    pub(super) fn cloak(&mut self, set: usize, report: &mut Report) -> Option<Arc<Cloak>> {
        self.cloaks.build(set, report, |rules| Cloak::new(rules).map(Arc::new))
    }
}

/// Each layer stands for its own rules, after those of the layers below it.
struct Pile<R, T> {
    layers: Vec<Layer<R>>,
    built: HashMap<usize, Option<T>>,
    rules_built: usize,
}

struct Layer<R> {
    below: RuleSet,
    /// Never empty.
    rules: Rc<[Written<R>]>,
    /// With those below.
    count: usize,
}

impl<R, T> Default for Pile<R, T> {
    fn default() -> Self {
        Self { layers: Vec::new(), built: HashMap::default(), rules_built: 0 }
    }
}

impl<R: Copy, T: Clone> Pile<R, T> {
    fn add(&mut self, below: RuleSet, rules: Rc<[Written<R>]>) -> RuleSet {
        if rules.is_empty() {
            return below;
        }
        let count = rules.len() + below.map_or(0, |below| self.layers[below].count);
        self.layers.push(Layer { below, rules, count });
        Some(self.layers.len() - 1)
    }

    fn build(
        &mut self,
        top: usize,
        report: &mut Report,
        make: impl FnOnce(Vec<R>) -> Result<T, RuleError>,
    ) -> Option<T> {
        if !self.built.contains_key(&top) {
            let built = self.build_anew(top, report, make);
            self.built.insert(top, report.check(built));
        }
        self.built[&top].clone()
    }

    fn build_anew(
        &mut self,
        top: usize,
        report: &Report,
        make: impl FnOnce(Vec<R>) -> Result<T, RuleError>,
    ) -> Result<T, Fault> {
        let top = &self.layers[top];
        self.rules_built += top.count;
        if self.rules_built > MAX_RULES {
            let help = "clients that add no rules to those of a dash list share one copy of them";
            return Err(Fault::new(top.rules[0].1, format!("more than {MAX_RULES} rules"), help));
        }
        let downward = iter::successors(Some(top), |layer| Some(&self.layers[layer.below?]));
        let layers: Vec<_> = downward.collect();
        let (rules, spans): (Vec<_>, Vec<_>) =
            layers.iter().rev().flat_map(|layer| layer.rules.iter().copied()).unzip();
        make(rules).map_err(|error| {
            let help = match error.other.map(|other| report.locate(spans[other])) {
                Some(other) => format!("narrow this rule, or the other at {other}"),
                None => "keep LOW at or below HIGH, and every id at or below 4294967294".into(),
            };
            Fault::new(spans[error.rule], error.to_string(), help)
        })
    }
}
