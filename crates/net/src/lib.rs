//! Listeners, the worker loop, and limits on connections and memory.
//!
//! Workers share one edge-triggered epoll set. A worker takes a ready connection for a *turn*: it
//! reads once, runs the calls it finds, and writes their replies together. If a call blocks, the
//! connection is *handed over* and its next turn goes to another worker. The crate knows no
//! protocol: a [`Service`] supplies the framing and runs the calls.
//!
//! There are two kinds of lock: one in each connection, and the server's state. A thread takes
//! them in that order, never holds two connections' locks, and holds no lock during a call.

mod account;
mod address;
mod connection;
mod crew;
mod input;
mod limits;
mod listener;
mod output;
mod pauses;
mod pool;
mod roster;
mod schedule;
mod server;
mod service;
mod splice;
mod stream;
mod tls;
mod turn;
mod watchdog;

pub use address::{is_reserved_port, network_of};
pub use connection::{Connection, SendError};
pub use input::Record;
pub use limits::{Limits, MAX_FRAGMENTS, MAX_RECORD};
pub use listener::listen;
pub use server::{Gauge, Server, Stats};
pub use service::{Fragment, Outcome, Request, Service};
pub use splice::Splice;
pub use tls::{Certified, Loan, Tls, TlsError, Transport};
