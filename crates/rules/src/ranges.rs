//! The rules of a `range_map`, indexed in both directions.

use std::fmt;

use crate::id::{PerKind, Span};
use crate::segments::Segments;
use crate::{IdKind, MAX_ID, RuleError};

/// What becomes of a range of client ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    /// They shift one to one onto this server id and upward.
    Map(u32),
    /// They all become this server id.
    Squash(u32),
    /// They all become the export's anonymous id: `squash -2`.
    Anonymous,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MapRule {
    pub kind: IdKind,
    pub low: u32,
    pub high: u32,
    pub target: Target,
}

impl MapRule {
    fn client_ids(&self) -> Span {
        Span { low: self.low, high: self.high }
    }

    /// None for `squash -2`, which is never used outward.
    fn server_ids(&self) -> Option<Span> {
        match self.target {
            Target::Map(low) => Some(Span { low, high: low.saturating_add(self.high - self.low) }),
            Target::Squash(id) => Some(Span { low: id, high: id }),
            Target::Anonymous => None,
        }
    }

    fn fault(&self) -> Option<&'static str> {
        self.client_ids().fault().or_else(|| {
            (self.server_ids()?.high > MAX_ID)
                .then_some("has a target range that passes the highest id, 4294967294")
        })
    }
}

impl fmt::Display for MapRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} ", self.kind, self.client_ids())?;
        match self.target {
            Target::Map(id) => write!(f, "map {id}"),
            Target::Squash(id) => write!(f, "squash {id}"),
            Target::Anonymous => f.write_str("squash -2"),
        }
    }
}

/// Mapping rules that have been checked.
#[derive(Debug, Default)]
pub struct Ranges {
    rules: Vec<MapRule>,
    by_client_id: PerKind<Segments<usize>>,
    by_server_id: PerKind<Segments<Outward>>,
    has_targets: bool,
}

/// How the server ids that a rule reaches show to its client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outward {
    /// With wrapping.
    Add(u32),
    AllAs(u32),
}

impl Ranges {
    pub fn new(rules: Vec<MapRule>) -> Result<Self, RuleError> {
        RuleError::check_each(&rules, MapRule::fault)?;
        check_disjoint(&rules)?;
        Ok(Self {
            by_client_id: index(&rules, |rule| Some(rule.client_ids()), |index| index),
            by_server_id: index(&rules, MapRule::server_ids, |index| match rules[index] {
                MapRule { low, target: Target::Map(first), .. } => {
                    Outward::Add(low.wrapping_sub(first))
                }
                MapRule { low, .. } => Outward::AllAs(low),
            }),
            has_targets: rules.iter().any(|rule| rule.target != Target::Anonymous),
            rules,
        })
    }

    /// In the order written.
    pub fn rules(&self) -> &[MapRule] {
        &self.rules
    }

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// Whether there are rules, and all are `squash -2`.
    pub fn is_deny_list(&self) -> bool {
        !self.is_empty() && !self.has_targets
    }

    /// The rule whose client range holds `id`.
    #[inline]
    pub(crate) fn listing(&self, kind: IdKind, id: u32) -> Option<&MapRule> {
        self.by_client_id.of(kind).get(id).map(|index| &self.rules[index])
    }

    /// The first rule whose target range holds `id`. Takes linear time.
    pub(crate) fn reaching(&self, kind: IdKind, id: u32) -> Option<&MapRule> {
        self.rules
            .iter()
            .find(|rule| rule.kind == kind && rule.server_ids().is_some_and(|ids| ids.contains(id)))
    }

    /// What that rule makes of `id`.
    #[inline]
    pub(crate) fn outward(&self, kind: IdKind, id: u32) -> Option<Outward> {
        self.by_server_id.of(kind).get(id)
    }

    /// The ids at which the answer of `listing` or of `outward` changes.
    pub(crate) fn boundaries(&self, kind: IdKind) -> impl Iterator<Item = u32> {
        self.by_client_id.of(kind).starts().chain(self.by_server_id.of(kind).starts())
    }
}

fn check_disjoint(rules: &[MapRule]) -> Result<(), RuleError> {
    let mut sorted: Vec<_> = rules.iter().enumerate().collect();
    sorted.sort_by_key(|(_, rule)| (rule.kind == IdKind::Group, rule.low));
    for &[(one, lower), (another, upper)] in sorted.array_windows() {
        if lower.kind == upper.kind && upper.low <= lower.high {
            return Err(RuleError::overlap(rules, one, another));
        }
    }
    Ok(())
}

/// For each id, the `value` of the index of the first rule whose `span` holds it.
fn index<T: Copy + PartialEq>(
    rules: &[MapRule],
    span: impl Fn(&MapRule) -> Option<Span>,
    value: impl Fn(usize) -> T,
) -> PerKind<Segments<T>> {
    PerKind::new(|kind| {
        let of_kind = rules.iter().enumerate().filter(|(_, rule)| rule.kind == kind);
        let spans = of_kind.filter_map(|(index, rule)| Some((span(rule)?, index)));
        Segments::new(spans, |indexes| indexes.next().copied().map(&value))
    })
}
