//! The one arbiter of opens, locks and delegations, and their recovery after a restart.
//!
//! Every protocol takes its claims on a file to the [`Arbiter`], as an [`Open`]. A claim lasts as
//! long as the value that stands for it. No call waits for another client: it is refused, and a
//! callback says when to ask again. Callbacks run with none of the arbiter's mutexes held, but on
//! any thread, even one that is inside a call to the arbiter, so they should only queue work.

mod arbiter;
mod caching;
mod delegation;
mod file;
mod holder;
mod listing;
mod open;
mod quota;
mod ranges;
mod recovery;
mod shares;
mod tally;
mod waiter;

pub use arbiter::{Arbiter, Change};
pub use caching::{Cache, Caching};
pub use delegation::Delegation;
pub use holder::Holder;
pub use listing::{Claim, Hold, Listing, Whereabouts};
pub use open::{LockError, Open, OpenError};
pub use quota::{Account, Charge, Limit, Quota};
pub use ranges::Conflict;
pub use recovery::{Protocol, Recovery, Summary};
pub use tally::{FileTally, Tally};
pub use waiter::Waiter;
