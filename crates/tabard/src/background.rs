//! Threads that nobody waits for.

use std::thread;

use crate::failure::{Context, Failure};

pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), Failure> {
    thread::Builder::new().name(name.into()).spawn(work).map(drop).context("cannot start a thread")
}
