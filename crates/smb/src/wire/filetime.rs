//! Windows's clock (MS-DTYP 2.3.3).

use vfs::Time;

const TICKS_PER_SEC: i64 = 10_000_000;
const NANOS_PER_TICK: u32 = 100;
/// From 1601 to 1970.
const EPOCH_SECS: i64 = 11_644_473_600;

/// Tenths of a microsecond since 1601. Zero and negative values are not times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FileTime(pub i64);

impl From<Time> for FileTime {
    /// A time that Windows cannot express becomes the nearest that it can.
    fn from(time: Time) -> Self {
        let ticks = time.secs.saturating_add(EPOCH_SECS).saturating_mul(TICKS_PER_SEC);
        Self(ticks.saturating_add((time.nanos / NANOS_PER_TICK).into()).max(1))
    }
}

impl From<FileTime> for Time {
    fn from(FileTime(ticks): FileTime) -> Self {
        let fraction = u32::try_from(ticks.rem_euclid(TICKS_PER_SEC)).unwrap_or_default();
        let secs = ticks.div_euclid(TICKS_PER_SEC) - EPOCH_SECS;
        Self { secs, nanos: fraction * NANOS_PER_TICK }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn converts_both_ways_and_clamps() {
        let (unix, windows) = (Time { secs: 1, nanos: 500 }, FileTime(116_444_736_010_000_005));
        assert_eq!(FileTime::from(unix), windows);
        assert_eq!(Time::from(windows), unix);
        assert_eq!(FileTime::from(Time { secs: i64::MIN, nanos: 0 }), FileTime(1));
        assert_eq!(FileTime::from(Time { secs: i64::MAX, nanos: 900 }), FileTime(i64::MAX));
    }
}
