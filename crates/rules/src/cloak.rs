//! The rules of a `cloak_list`: which files a caller may know of.

use std::collections::HashMap;
use std::{array, fmt};

use vfs::{Caller, Ownership};

use crate::id::{PerKind, Span};
use crate::segments::Segments;
use crate::{IdKind, RuleError};

/// A mask's digit for the group.
const GROUP: u32 = 0o070;

/// Covers the files whose owner or group on the server lies in `low..=high`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CloakRule {
    pub kind: IdKind,
    /// `+` shows only the files that hit the mask; `-` shows only the others.
    pub show_on_hit: bool,
    /// Three octal digits: special, group and other.
    pub mask: u32,
    pub low: u32,
    pub high: u32,
}

impl CloakRule {
    fn ids(&self) -> Span {
        Span { low: self.low, high: self.high }
    }

    fn fault(&self) -> Option<&'static str> {
        let too_long = self.mask > 0o777;
        self.ids().fault().or(too_long.then_some("has a mask of more than three octal digits"))
    }

    fn shows(&self, bits: u32) -> bool {
        (self.mask & bits != 0) == self.show_on_hit
    }
}

impl fmt::Display for CloakRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.show_on_hit { '+' } else { '-' };
        write!(f, "{} {sign}{:03o} {}", self.kind, self.mask, self.ids())
    }
}

/// Cloaking rules that have been checked. Callers and files come in the server's ids.
#[derive(Debug, Default)]
pub struct Cloak {
    rules: Vec<CloakRule>,
    /// Indexes into `verdicts`, of which there are usually very few.
    by_id: PerKind<Segments<usize>>,
    verdicts: Vec<Verdicts>,
    /// The modes that no rule hides from anyone, by [`mode_bits`].
    harmless: Verdicts,
}

impl Cloak {
    pub fn new(rules: Vec<CloakRule>) -> Result<Self, RuleError> {
        RuleError::check_each(&rules, CloakRule::fault)?;
        let mut of_mask = HashMap::new();
        for rule in &rules {
            of_mask
                .entry((rule.show_on_hit, rule.mask))
                .or_insert_with(|| Verdicts::showing(|bits| rule.shows(bits)));
        }
        let mut verdicts = Vec::new();
        let mut indexes = HashMap::new();
        let by_id = PerKind::new(|kind| {
            let of_kind = rules.iter().filter(|rule| rule.kind == kind);
            let spans = of_kind.map(|rule| (rule.ids(), &of_mask[&(rule.show_on_hit, rule.mask)]));
            Segments::new(spans, |covering| {
                let joint = covering.map(|verdicts| **verdicts).reduce(Verdicts::and)?;
                Some(*indexes.entry(joint).or_insert_with(|| {
                    verdicts.push(joint);
                    verdicts.len() - 1
                }))
            })
        });
        let joint = verdicts.iter().copied().fold(Verdicts::showing(|_| true), Verdicts::and);
        let harmless = Verdicts::showing(|bits| joint.shows(bits) && joint.shows(bits & !GROUP));
        Ok(Self { rules, by_id, verdicts, harmless })
    }

    /// In the order written.
    pub fn rules(&self) -> &[CloakRule] {
        &self.rules
    }

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    #[inline]
    pub fn is_visible(&self, caller: &Caller, file: Ownership) -> bool {
        caller.uid == file.uid
            || self.harmless.shows(mode_bits(file.mode))
            || self.covering_rules_show(caller, file)
    }

    #[inline(never)]
    fn covering_rules_show(&self, caller: &Caller, file: Ownership) -> bool {
        let bits = bits_for(caller, file);
        let shown_by = |kind| {
            let covering = self.by_id.of(kind).get(id_of(file, kind));
            covering.is_none_or(|index| self.verdicts[index].shows(bits))
        };
        shown_by(IdKind::User) && shown_by(IdKind::Group)
    }

    /// The first rule that hides the file. Takes linear time.
    pub fn hiding_rule(&self, caller: &Caller, file: Ownership) -> Option<&CloakRule> {
        if caller.uid == file.uid {
            return None;
        }
        let bits = bits_for(caller, file);
        self.rules
            .iter()
            .find(|rule| rule.ids().contains(id_of(file, rule.kind)) && !rule.shows(bits))
    }
}

fn id_of(file: Ownership, kind: IdKind) -> u32 {
    match kind {
        IdKind::User => file.uid,
        IdKind::Group => file.gid,
    }
}

/// The bits of a mode that can hit a mask, laid out as a mask is.
#[inline]
fn mode_bits(mode: u32) -> u32 {
    (mode >> 3) & 0o700 | mode & 0o077
}

/// Those of them that count for this caller.
fn bits_for(caller: &Caller, file: Ownership) -> u32 {
    mode_bits(file.mode) & if caller.in_group(file.gid) { !0 } else { !GROUP }
}

/// Whether a file shows, for each of the 512 values of [`bits_for`]. Any number of rules combine
/// into one of these, so overlapping rules cost nothing when a file is judged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Verdicts([u64; 8]);

impl Verdicts {
    fn showing(shows: impl Fn(u32) -> bool) -> Self {
        let mut words = [0; 8];
        for bits in (0..=0o777).filter(|&bits| shows(bits)) {
            words[bits as usize / 64] |= 1 << (bits % 64);
        }
        Self(words)
    }

    fn and(self, other: Self) -> Self {
        Self(array::from_fn(|word| self.0[word] & other.0[word]))
    }

    #[inline]
    fn shows(&self, bits: u32) -> bool {
        self.0[bits as usize / 64] & (1 << (bits % 64)) != 0
    }
}
