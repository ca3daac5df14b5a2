//! A load generator for NFSv3 and NFSv4.1 servers, which checks every reply.
//!
//! A workload is a stream of [`call::Call`]s that know no version of NFS. A [`client::Client`] keeps
//! them in flight on one connection, in the words of a [`protocol::Protocol`].

mod call;
mod client;
mod error;
mod fixture;
mod ledger;
mod listing;
mod measure;
mod operations;
mod options;
mod patience;
mod pattern;
mod progress;
mod protocol;
mod report;
mod status;
mod transport;
mod usage;
mod v3;
mod v4;
mod worker;

pub use error::Error;
pub use measure::run;
pub use options::{
    FILE_SIZES, Flavor, Length, MAX_CONNECTIONS, MAX_DEPTH, MAX_FILES, Options, Target, Version,
    Workload,
};
pub use report::Report;
pub use transport::Tls;
