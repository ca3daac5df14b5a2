//! Conditional requests and ranges (RFC 9110, sections 13 and 14).

use std::ops::Range;
use std::time::SystemTime;

use httpdate::HttpDate;

#[derive(Default)]
pub(super) struct Conditions {
    if_match: Option<String>,
    if_none_match: Option<String>,
    if_modified_since: Option<String>,
    if_unmodified_since: Option<String>,
    if_range: Option<String>,
    range: Option<String>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Whole,
    Part(Range<u64>),
    NotModified,
    Failed,
    PastTheEnd,
}

impl Conditions {
    /// Passes over headers that are no condition. A repeated one makes a list (section 5.3).
    pub(super) fn note(&mut self, name: &str, value: &[u8]) {
        let fields = [
            ("if-match", &mut self.if_match),
            ("if-none-match", &mut self.if_none_match),
            ("if-modified-since", &mut self.if_modified_since),
            ("if-unmodified-since", &mut self.if_unmodified_since),
            ("if-range", &mut self.if_range),
            ("range", &mut self.range),
        ];
        if let Some((_, field)) = fields.into_iter().find(|it| it.0.eq_ignore_ascii_case(name)) {
            let value = String::from_utf8_lossy(value);
            *field = Some(field.take().map_or(value.to_string(), |before| before + "," + &value));
        }
    }

    /// In the order of section 13.2.2. Without a `size`, no range applies.
    pub(super) fn judge(
        &self,
        tag: &str,
        modified: Option<HttpDate>,
        size: Option<u64>,
    ) -> Verdict {
        let is_tag = |quoted: &str| {
            quoted.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) == Some(tag)
        };
        let dates = |field: &Option<String>| -> Option<(SystemTime, SystemTime)> {
            Some((modified?.into(), field.as_ref()?.parse::<HttpDate>().ok()?.into()))
        };
        let has_changed = match &self.if_match {
            Some(list) => !items(list).any(|item| item == "*" || is_tag(item)),
            None => dates(&self.if_unmodified_since).is_some_and(|(ours, theirs)| ours > theirs),
        };
        if has_changed {
            return Verdict::Failed;
        }
        let is_known = match &self.if_none_match {
            Some(list) => items(list).any(|it| it == "*" || is_tag(it.trim_start_matches("W/"))),
            // An earlier time is a change too: an old version may have come back.
            None => dates(&self.if_modified_since).is_some_and(|(ours, theirs)| ours == theirs),
        };
        if is_known {
            return Verdict::NotModified;
        }
        // Two versions may share a time, so only the tag lets a download go on.
        let range = self.range.as_deref().filter(|_| self.if_range.as_deref().is_none_or(is_tag));
        range.zip(size).and_then(|(range, size)| select(range, size)).unwrap_or(Verdict::Whole)
    }
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim)
}

/// `None` for anything but one range of bytes, which leaves the header ignored (section 14.2).
fn select(range: &str, size: u64) -> Option<Verdict> {
    let (unit, range) = range.split_once('=')?;
    let (first, last) = range.split_once('-').filter(|_| unit.eq_ignore_ascii_case("bytes"))?;
    let range = match (first, last) {
        ("", _) if size == 0 => return None,
        ("", count) => size.saturating_sub(number(count)?)..size,
        (first, "") => number(first)?..size,
        (first, last) if number(first)? > number(last)? => return None,
        (first, last) => number(first)?..number(last)?.saturating_add(1).min(size),
    };
    Some(if range.is_empty() { Verdict::PastTheEnd } else { Verdict::Part(range) })
}

fn number(digits: &str) -> Option<u64> {
    let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    is_number.then(|| digits.parse().unwrap_or(u64::MAX))
}

#[cfg(test)]
mod tests {
    use super::Verdict::*;
    use super::*;

    const BEFORE: &str = "Sat, 05 Nov 1994 08:49:37 GMT";
    const THEN: &str = "Sun, 06 Nov 1994 08:49:37 GMT";
    const AFTER: &str = "Mon, 07 Nov 1994 08:49:37 GMT";

    fn judge(headers: &[(&str, &str)]) -> Verdict {
        let mut conditions = Conditions::default();
        headers.iter().for_each(|(name, value)| conditions.note(name, value.as_bytes()));
        conditions.judge("tag", THEN.parse().ok(), Some(100))
    }

    #[test]
    fn one_range_is_cut_to_the_size_and_anything_else_is_ignored() {
        for (range, verdict) in [
            ("bytes=0-0", Part(0..1)),
            ("Bytes=10-", Part(10..100)),
            ("bytes=90-99999999999999999999999", Part(90..100)),
            ("bytes=-10", Part(90..100)),
            ("bytes=-500", Part(0..100)),
            ("bytes=100-", PastTheEnd),
            ("bytes=200-300", PastTheEnd),
            ("bytes=-0", PastTheEnd),
            ("bytes=5-4", Whole),
            ("bytes=0-1,5-6", Whole),
            ("bytes=+1-2", Whole),
            ("bytes=-", Whole),
            ("lines=1-2", Whole),
        ] {
            assert_eq!(judge(&[("Range", range)]), verdict, "{range}");
        }
        assert_eq!(select("bytes=0-", 0), Some(PastTheEnd));
    }

    #[test]
    fn a_download_goes_on_only_with_the_strong_tag() {
        let resume = |validator| judge(&[("Range", "bytes=50-"), ("If-Range", validator)]);
        assert_eq!(resume("\"tag\""), Part(50..100));
        assert_eq!(["\"old\"", "W/\"tag\"", THEN].map(resume), [Whole, Whole, Whole]);
    }

    #[test]
    fn tags_outrank_times() {
        for (headers, verdict) in [
            (&[("If-None-Match", "\"a\", W/\"tag\"")][..], NotModified),
            (&[("If-None-Match", "\"tag\""), ("if-none-match", "\"a\"")], NotModified),
            (&[("If-None-Match", "*"), ("Range", "bytes=0-1")], NotModified),
            (&[("If-None-Match", "\"a\""), ("If-Modified-Since", THEN)], Whole),
            (&[("If-Modified-Since", THEN)], NotModified),
            (&[("If-Modified-Since", BEFORE)], Whole),
            (&[("If-Modified-Since", AFTER)], Whole),
            (&[("If-Match", "W/\"tag\"")], Failed),
            (&[("If-Match", "\"tag\""), ("If-Unmodified-Since", BEFORE)], Whole),
            (&[("If-Unmodified-Since", BEFORE)], Failed),
            (&[("If-Unmodified-Since", THEN)], Whole),
        ] {
            assert_eq!(judge(headers), verdict, "{headers:?}");
        }
    }
}
