//! Passes the host's orders to the sockets of a server that is in a guest, and its replies back.
//!
//! A caller sends a line with the socket's name, then the line that it would have sent there.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

use parking_lot::Mutex;

use super::messages::{Sender, ToGuest};

/// In the state folder, where the server's own sockets show too, but lead nowhere on the host.
pub(crate) const SOCKET: &str = "relay";
/// So many orders are passed on at once, since a reload can be slow.
pub(super) const CLERKS: usize = 4;
/// As long as any caller waits.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);
/// More than any of the server's sockets takes.
const MAX_ORDER_BYTES: u64 = 8 << 20;

pub(super) struct Relay {
    listener: UnixListener,
    numbers: AtomicU64,
    waiting: Mutex<HashMap<u64, SyncSender<String>>>,
}

impl Relay {
    /// The caller holds the state folder, so a socket that is there is a dead warden's.
    pub(super) fn listen(state: &Path) -> io::Result<Self> {
        Self::close(state);
        let listener = UnixListener::bind(state.join(SOCKET))?;
        Ok(Self { listener, numbers: AtomicU64::new(0), waiting: Mutex::default() })
    }

    pub(super) fn close(state: &Path) {
        std::fs::remove_file(state.join(SOCKET)).ok();
    }

    pub(super) fn take_orders(&self, guest: &Sender<UnixStream>) -> io::Result<()> {
        loop {
            let (caller, number) = (self.listener.accept()?.0, self.numbers.fetch_add(1, Relaxed));
            // The caller is hung up on, and reports that.
            self.pass_on(&caller, number, guest).ok();
            self.waiting.lock().remove(&number);
        }
    }

    /// A reply that nobody waits for is dropped.
    pub(super) fn deliver(&self, number: u64, reply: String) {
        if let Some(clerk) = self.waiting.lock().remove(&number) {
            clerk.try_send(reply).ok();
        }
    }

    fn pass_on(
        &self,
        mut caller: &UnixStream,
        number: u64,
        guest: &Sender<UnixStream>,
    ) -> io::Result<()> {
        caller.set_read_timeout(Some(PATIENCE))?;
        caller.set_write_timeout(Some(PATIENCE))?;
        let mut lines = BufReader::new(caller.take(MAX_ORDER_BYTES)).lines();
        let mut line = || lines.next().ok_or(io::ErrorKind::UnexpectedEof)?;
        let (socket, order) = (line()?, line()? + "\n");
        let (clerk, reply) = mpsc::sync_channel(1);
        self.waiting.lock().insert(number, clerk);
        guest.send(&ToGuest::Ask { number, socket, order })?;
        caller.write_all(reply.recv_timeout(PATIENCE).map_err(io::Error::other)?.as_bytes())
    }
}
