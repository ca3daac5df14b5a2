//! Letting calls that arrived together share a look at a file, with no loss of freshness.
//!
//! A reply must show whatever was done before its call was sent, and the call's own doing. A look
//! that began after the call had arrived, and after this server's last change, shows both.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use vfs::Cx;

/// Nanoseconds since the clock was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment(u64);

/// The last moment at which something happened.
#[derive(Default)]
pub(super) struct Latest(AtomicU64);

pub(super) struct Clock {
    start: Instant,
    last_change: Latest,
}

impl Moment {
    /// No look is later than this.
    pub(super) const NEVER: Self = Self(u64::MAX);
}

impl Latest {
    pub(super) fn get(&self) -> Moment {
        Moment(self.0.load(SeqCst))
    }

    pub(super) fn advance(&self, to: Moment) {
        self.0.fetch_max(to.0, SeqCst);
    }
}

impl Clock {
    pub(super) fn new() -> Self {
        Self { start: Instant::now(), last_change: Latest::default() }
    }

    pub(super) fn now(&self) -> Moment {
        self.at(Instant::now())
    }

    /// A look serves the call if it began after this.
    pub(super) fn horizon(&self, cx: &Cx) -> Moment {
        cx.arrived.map_or(Moment::NEVER, |arrived| self.at(arrived).max(self.last_change.get()))
    }

    /// To be called when a file has been changed, or may have been.
    pub(super) fn note_change(&self) {
        self.last_change.advance(self.now());
    }

    fn at(&self, instant: Instant) -> Moment {
        Moment(instant.duration_since(self.start).as_nanos().try_into().unwrap_or(u64::MAX))
    }
}
