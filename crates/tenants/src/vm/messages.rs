//! What the warden and the guest's init say to each other, as lines of JSON on a serial port. Both are
//! the same build of the program. The warden believes none of it.

use std::ffi::OsString;
use std::io::{self, BufRead, Read, Write};
use std::time::SystemTime;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::network::Card;
use crate::sandbox::Layer;

pub(super) const STEERING_PORT: u8 = 1;
/// The server's own [line](super::line_to_host).
pub(super) const ASSISTING_PORT: u8 = 2;
/// What the guest mounts. The volume cannot be a submount of the other, as those have no ACLs.
pub(super) const VOLUME_TAG: &str = "volume";
pub(super) const OWN_FILES_TAG: &str = "own";

/// Room for the longest reply that the node takes, were every byte of it escaped.
const MAX_MESSAGE_BYTES: u64 = 33 << 20;

#[derive(Serialize, Deserialize)]
pub(super) enum ToGuest {
    /// The guest is to ask for the time, so that it knows how old the answer can be.
    CheckClock,
    Time(SystemTime),
    Start(Box<Start>),
    /// An order for one of the server's sockets.
    Ask {
        number: u64,
        socket: String,
        order: String,
    },
    Stop,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Start {
    pub to_serve: Vec<OsString>,
    /// The tenant's ids, each as itself.
    pub id_map: String,
    pub without: Vec<Layer>,
    pub card: Card,
    pub open_files: u64,
    pub processes: Option<u32>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum FromGuest {
    /// Until this is said, the port loses what it is sent. It also asks for the time.
    Hello,
    WhatTime,
    Ready,
    /// The reply is empty if the server gave none.
    Answer {
        number: u64,
        reply: String,
    },
    /// The last word. `status` is what the warden should exit with.
    Ended {
        status: u8,
        why: String,
    },
}

/// Several threads may share one.
pub(super) struct Sender<W>(Mutex<W>);

impl<W: Write> Sender<W> {
    pub(super) fn new(port: W) -> Self {
        Self(Mutex::new(port))
    }

    pub(super) fn send(&self, message: &impl Serialize) -> io::Result<()> {
        let line = serde_json::to_string(message)? + "\n";
        self.0.lock().write_all(line.as_bytes())
    }
}

/// `None` once the other side has gone.
pub(super) fn receive<T: DeserializeOwned>(port: &mut impl BufRead) -> io::Result<Option<T>> {
    let mut line = Vec::new();
    if port.take(MAX_MESSAGE_BYTES).read_until(b'\n', &mut line)? == 0 {
        return Ok(None);
    }
    // The parser's own message would quote the guest.
    let message = serde_json::from_slice(&line).ok().filter(|_| line.ends_with(b"\n"));
    message.map(Some).ok_or_else(|| io::Error::other("a message made no sense, or was too long"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_no_message_or_has_no_end_is_refused_without_being_quoted() {
        let mut port = &b"\"Ready\"\n\"\x1b[2J\"\n"[..];
        assert!(matches!(receive(&mut port), Ok(Some(FromGuest::Ready))));
        let error = receive::<FromGuest>(&mut port).err().unwrap();
        assert_eq!(error.to_string(), "a message made no sense, or was too long");
        assert!(matches!(receive::<FromGuest>(&mut port), Ok(None)));
        assert!(receive::<FromGuest>(&mut io::BufReader::new(io::repeat(b'x'))).is_err());
    }

    #[test]
    #[ignore = "parses 66 MiB"]
    fn a_message_has_a_largest_size() {
        let is_taken = |size: usize| {
            let line = format!("\"Ready\"{}\n", " ".repeat(size - 8));
            receive::<FromGuest>(&mut line.as_bytes()).is_ok()
        };
        assert_eq!([33 << 20, (33 << 20) + 1].map(is_taken), [true, false]);
    }
}
