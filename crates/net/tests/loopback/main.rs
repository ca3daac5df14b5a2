//! The server as its clients see it, over real sockets.

#![allow(clippy::unwrap_used, reason = "the helpers of tests are tests too")]

mod blocking;
mod framing;
mod limits;
mod rig;
mod stopping;
mod tls;
