//! A tenant's user and group ids, and the host's ids that stand for them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The host ids that tenants share out. They lie above what useradd, systemd and SSSD hand out,
/// and short of the values that programs take for -1 and -2.
const POOL: Span = Span { first: 1 << 31, last: u32::MAX - (1 << 16) };

/// Every tenant has these: its server runs as 0, and anonymous callers act as 65534.
const ESSENTIAL: Span = Span { first: 0, last: 65_535 };

/// What a tenant has unless it asks otherwise. The pool has room for 2047 such tenants.
const USUAL: Span = Span { first: 0, last: (1 << 20) - 1 };

/// The kernel takes a map in one write of less than 4096 bytes, and a line has up to 33.
const MAX_RANGES: usize = 100;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum IdError {
    #[error("{0:?} is not a range of ids, such as 0-1048575; the highest id is 4294967294")]
    Syntax(String),
    #[error("a tenant can have at most {MAX_RANGES} ranges of ids")]
    TooManyRanges,
    #[error("this machine has no run of {0} ids left; all tenants together can have 2147418112")]
    Exhausted(u64),
    #[error("the ranges of ids overlap, lack 0 to 65535, or lead to ids that are the host's own")]
    Inconsistent,
}

/// Both ends are included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Span {
    first: u32,
    last: u32,
}

impl Span {
    fn starting(first: u32, count: u32) -> Option<Self> {
        let last = first.checked_add(count.checked_sub(1)?)?;
        (last < u32::MAX).then_some(Self { first, last })
    }

    fn count(self) -> u32 {
        self.last - self.first + 1
    }

    fn covers(self, other: Self) -> bool {
        self.first <= other.first && other.last <= self.last
    }
}

/// The ids that a tenant asks for, as in `0-1048575,1500000000-1500199999`.
/// They always include 0 to 65535. The default is 0 to 2^20-1.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct WantedIds(Vec<Span>);

impl WantedIds {
    fn merging(mut spans: Vec<Span>) -> Self {
        spans.sort_unstable();
        spans.dedup_by(|next, kept| {
            let joins = next.first <= kept.last + 1;
            if joins {
                kept.last = kept.last.max(next.last);
            }
            joins
        });
        Self(spans)
    }
}

impl Default for WantedIds {
    fn default() -> Self {
        Self(vec![USUAL])
    }
}

impl FromStr for WantedIds {
    type Err = IdError;

    fn from_str(text: &str) -> Result<Self, IdError> {
        let span = |item: &str| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let span = Span { first: first.trim().parse().ok()?, last: last.trim().parse().ok()? };
            (span.first <= span.last && span.last < u32::MAX).then_some(span)
        };
        let mut spans = vec![ESSENTIAL];
        for item in text.split(',') {
            spans.push(span(item).ok_or_else(|| IdError::Syntax(item.to_owned()))?);
        }
        let wanted = Self::merging(spans);
        if wanted.0.len() > MAX_RANGES { Err(IdError::TooManyRanges) } else { Ok(wanted) }
    }
}

impl fmt::Display for WantedIds {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let spans = self.0.iter().map(|span| format!("{}-{}", span.first, span.last));
        out.write_str(&spans.collect::<Vec<_>>().join(","))
    }
}

impl TryFrom<String> for WantedIds {
    type Error = IdError;

    fn try_from(text: String) -> Result<Self, IdError> {
        text.parse()
    }
}

impl From<WantedIds> for String {
    fn from(wanted: WantedIds) -> Self {
        wanted.to_string()
    }
}

/// One line of a user namespace's map.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Range {
    tenant: u32,
    host: u32,
    count: u32,
}

impl Range {
    fn in_tenant(&self) -> Span {
        Span { first: self.tenant, last: self.tenant + (self.count - 1) }
    }

    fn on_host(&self) -> Span {
        Span { first: self.host, last: self.host + (self.count - 1) }
    }
}

/// A tenant's ids, one to one onto host ids that are its alone. Users and groups share the map.
///
/// The volume's files are owned by the host ids, so the map is stored, and stays taken for as long
/// as the volume is kept.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<Range>")]
pub struct IdRanges(Vec<Range>);

impl IdRanges {
    /// Finds host ids for `wanted` that none of `taken` has.
    pub fn allocate<'a>(
        wanted: &WantedIds,
        taken: impl IntoIterator<Item = &'a Self>,
    ) -> Result<Self, IdError> {
        Self(Vec::new()).widen(wanted, taken)
    }

    /// Adds what is new in `wanted`. Ids are never moved or taken away, since files may have them.
    pub fn widen<'a>(
        &self,
        wanted: &WantedIds,
        taken: impl IntoIterator<Item = &'a Self>,
    ) -> Result<Self, IdError> {
        let mut used: Vec<_> =
            taken.into_iter().flat_map(|ids| &ids.0).map(Range::on_host).collect();
        used.extend(self.0.iter().map(Range::on_host));
        let mut ranges = self.0.clone();
        let present = self.ids().0;
        for new in wanted.0.iter().flat_map(|&span| gaps(span, &present)) {
            used.sort_unstable();
            let count = new.count();
            let room = gaps(POOL, &used).into_iter().find(|gap| gap.count() >= count);
            let host = room.ok_or(IdError::Exhausted(count.into()))?.first;
            let range = Range { tenant: new.first, host, count };
            used.push(range.on_host());
            ranges.push(range);
        }
        ranges.try_into()
    }

    /// The ids as the tenant sees them.
    pub fn ids(&self) -> WantedIds {
        WantedIds::merging(self.0.iter().map(Range::in_tenant).collect())
    }

    pub fn to_host(&self, id: u32) -> Option<u32> {
        self.0.iter().find_map(|range| shift(id, range.tenant, range.host, range.count))
    }

    pub fn to_tenant(&self, id: u32) -> Option<u32> {
        self.0.iter().find_map(|range| shift(id, range.host, range.tenant, range.count))
    }

    pub(crate) fn shares_host_ids_with(&self, other: &Self) -> bool {
        let meets = |a: Span, b: Span| a.first <= b.last && b.first <= a.last;
        self.0.iter().any(|ours| other.0.iter().any(|its| meets(ours.on_host(), its.on_host())))
    }

    /// The host id of the tenant's root.
    pub fn root(&self) -> u32 {
        self.to_host(0).expect("every map is checked for id 0")
    }

    /// What to write to `/proc/PID/uid_map` and `gid_map`.
    pub fn kernel_map(&self) -> String {
        let line = |Range { tenant, host, count }: &Range| format!("{tenant} {host} {count}\n");
        self.0.iter().map(line).collect()
    }
}

impl TryFrom<Vec<Range>> for IdRanges {
    type Error = IdError;

    fn try_from(ranges: Vec<Range>) -> Result<Self, IdError> {
        if ranges.len() > MAX_RANGES {
            return Err(IdError::TooManyRanges);
        }
        let fits = |range: &Range| {
            Span::starting(range.tenant, range.count).is_some()
                && Span::starting(range.host, range.count).is_some_and(|span| POOL.covers(span))
        };
        let apart = |side: fn(&Range) -> Span| {
            let mut spans: Vec<_> = ranges.iter().map(side).collect();
            spans.sort_unstable();
            spans.windows(2).all(|pair| pair[0].last < pair[1].first)
        };
        let sound = ranges.iter().all(fits)
            && apart(Range::in_tenant)
            && apart(Range::on_host)
            && ranges.iter().any(|range| range.in_tenant().covers(ESSENTIAL));
        if sound { Ok(Self(ranges)) } else { Err(IdError::Inconsistent) }
    }
}

fn shift(id: u32, from: u32, to: u32, count: u32) -> Option<u32> {
    id.checked_sub(from).filter(|&offset| offset < count).map(|offset| to + offset)
}

/// The parts of `whole` that none of `sorted` covers.
fn gaps(whole: Span, sorted: &[Span]) -> Vec<Span> {
    let mut gaps = Vec::new();
    let mut first = whole.first;
    for span in sorted.iter().take_while(|span| span.first <= whole.last) {
        if span.first > first {
            gaps.push(Span { first, last: span.first - 1 });
        }
        first = first.max(span.last + 1);
    }
    if first <= whole.last {
        gaps.push(Span { first, last: whole.last });
    }
    gaps
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wanted(text: &str) -> WantedIds {
        text.parse().unwrap()
    }

    #[test]
    fn wanted_ids_are_merged_and_include_root_and_nobody() {
        assert_eq!(wanted("900000, 70000-80000,65536-70001").to_string(), "0-80000,900000-900000");
        for bad in ["", "5-4", "x", "1-", "0-4294967295", "1,,2", "-1"] {
            assert!(matches!(bad.parse::<WantedIds>(), Err(IdError::Syntax(_))), "{bad}");
        }
        let many: Vec<_> = (0..MAX_RANGES).map(|n| (100_000 + 2 * n).to_string()).collect();
        assert_eq!(many.join(",").parse::<WantedIds>(), Err(IdError::TooManyRanges));
        assert_eq!(wanted(&many[1..].join(",")).0.len(), MAX_RANGES);
    }

    #[test]
    fn tenants_share_no_host_id_and_freed_ids_are_used_again() {
        let usual = WantedIds::default();
        let first = IdRanges::allocate(&usual, []).unwrap();
        let second = IdRanges::allocate(&wanted("1500000000-1500000009"), [&first]).unwrap();
        assert_eq!(first.kernel_map(), "0 2147483648 1048576\n");
        assert_eq!(second.kernel_map(), "0 2148532224 65536\n1500000000 2148597760 10\n");
        assert_eq!(second.to_host(1_500_000_009), Some(2_148_597_769));
        assert_eq!(second.to_tenant(2_148_597_769), Some(1_500_000_009));
        assert_eq!(second.to_host(65_536), None);
        assert_eq!([first.to_tenant(second.root()), first.to_tenant(0)], [None, None]);
        assert_eq!(IdRanges::allocate(&usual, [&second]), Ok(first));
    }

    #[test]
    fn widening_moves_nothing() {
        let narrow = IdRanges::allocate(&wanted("70000-70009"), []).unwrap();
        let other = IdRanges::allocate(&wanted("0"), [&narrow]).unwrap();
        let wide = narrow.widen(&wanted("69990-70019"), [&other]).unwrap();
        assert_eq!(wide.ids(), wanted("69990-70019"));
        assert_eq!(wide.to_host(70_005), narrow.to_host(70_005));
        for id in [69_990, 70_019] {
            assert_eq!(other.to_tenant(wide.to_host(id).unwrap()), None);
        }
        assert_eq!(wide.widen(&wanted("0"), [&other]), Ok(wide));
    }

    #[test]
    fn the_pool_runs_out() {
        let all = IdRanges::allocate(&wanted("0-2147418111"), []).unwrap();
        assert_eq!(IdRanges::allocate(&wanted("0"), [&all]), Err(IdError::Exhausted(65_536)));
    }

    #[test]
    fn a_stored_map_is_checked() {
        let read = |ranges: &[(u32, u32, u32)]| {
            let ranges = ranges.iter().map(|&(tenant, host, count)| Range { tenant, host, count });
            serde_json::from_value::<IdRanges>(serde_json::json!(ranges.collect::<Vec<_>>()))
        };
        let good = (0, POOL.first, 65_536);
        let ids = read(&[good]).unwrap();
        assert_eq!(
            serde_json::to_string(&ids).unwrap(),
            r#"[{"tenant":0,"host":2147483648,"count":65536}]"#
        );
        assert!(read(&[]).is_err());
        for bad in
            [(70_000, 0, 1), (70_000, POOL.first, 1), (5, POOL.last, 1), (70_000, POOL.last, 0)]
        {
            assert!(read(&[good, bad]).is_err(), "{bad:?}");
        }
    }
}
