//! Writing a reply's head.

use std::fmt::{Display, Write};
use std::time::{SystemTime, UNIX_EPOCH};

use httpdate::HttpDate;
use hyper::StatusCode;

use super::request::Manner;

/// The start of the year 10000, which HTTP's dates cannot reach.
const END_OF_DATES: u64 = 253_402_300_800;
/// Enough for a usual head.
const ROOM: usize = 512;

pub(super) struct Head(String);

impl Head {
    pub(super) fn new(status: StatusCode, manner: Manner) -> Self {
        let mut head = Self(String::with_capacity(ROOM));
        let reason = status.canonical_reason().unwrap_or_default();
        head.0.extend(["HTTP/1.1 ", status.as_str(), " ", reason, "\r\n"]);
        if let Some(now) = date(SystemTime::now()) {
            head.add("date", now);
        }
        if manner.is_last {
            head.add("connection", "close");
        }
        head.add("x-content-type-options", "nosniff");
        head
    }

    pub(super) fn add(&mut self, name: &str, value: impl Display) {
        write!(self.0, "{name}: {value}\r\n").ok();
    }

    /// The head, followed by `body`.
    pub(super) fn before(self, body: &[u8]) -> Vec<u8> {
        [self.0.as_bytes(), b"\r\n", body].concat()
    }
}

/// `None` for a time that HTTP cannot express.
pub(super) fn date(time: SystemTime) -> Option<HttpDate> {
    (time.duration_since(UNIX_EPOCH).ok()?.as_secs() < END_OF_DATES).then(|| time.into())
}
