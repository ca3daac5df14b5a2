//! What the end-to-end tests share: a server runner, a wire client and a kernel guest.

pub mod certificates;
pub mod client;
mod cluster;
mod etcd;
mod filer;
pub mod ganesha;
mod guest;
mod kdc;
mod log;
mod mirror;
mod namespace;
mod node;
mod ports;
mod process;
mod server;
mod slapd;
pub mod smb;
mod storage;
mod web;

use std::thread::sleep;
use std::time::{Duration, Instant};

pub use cluster::{Member, make_lan};
pub use etcd::Etcd;
pub use filer::Filer;
pub use guest::{Clock, Guest, Job, prepare_tlshd, with_guest, with_guest_booted};
pub use kdc::Kdc;
pub use mirror::{Conduct, MockMirror, Traffic};
pub use namespace::{isolated, isolated_at_length, shell};
pub use node::Node;
pub use ports::wait_for_port;
pub use process::binary_under_test;
pub use rustix::process::Signal;
pub use server::{Launch, Refusal, Server};
pub use slapd::Slapd;
pub use storage::{Mounted, Storage};
pub use web::{Download, WebServer};

/// How long a test waits for something that must happen. It bounds a hang and measures nothing.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Polls until there is a value, and fails the test if [`PATIENCE`] runs out first.
#[track_caller]
pub fn wait_for<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = poll() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        sleep(Duration::from_millis(5));
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in\n{text}");
}
