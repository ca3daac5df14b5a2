//! Counts calls by export and by user, and refusals by cause.
//!
//! A front end brackets each call with a [`Call`]. Meanwhile, whatever runs on that thread notes
//! the export, the bytes moved or the cause of a refusal. So nothing is passed through the layers,
//! and counting a call takes no lock and finds no counter by name. The counters belong to the
//! process.

mod call;
mod counters;
mod export;
mod labels;
mod user;
mod watch;

pub use call::{Call, count_refusal, note_read, note_refusal, note_written};
pub use counters::{BUCKET_BOUNDS, Calls, Counts, Latency};
pub use export::{Export, MAX_EXPORTS, MAX_NAME_BYTES, counts};
pub use labels::{Cause, Failure, Operation, Protocol};
pub use user::User;
pub use watch::{MAX_CALLERS, Sample, Totals, Traffic, sample};
