//! Learning whether the file system takes writes, without waiting for one that hangs.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Sender, SyncSender, channel, sync_channel};
use std::time::{Duration, Instant};

use super::Anchor;

type Outcome = Sender<io::Result<()>>;

/// One thread does the writing, so a hung file system holds one thread however often it is asked.
pub(super) struct Probe(SyncSender<Outcome>);

impl Probe {
    pub(super) fn start(file: PathBuf, anchor: Arc<Anchor>) -> io::Result<Self> {
        let (requests, asked) = sync_channel::<Outcome>(1);
        let probe = move || anchor.check().and_then(|()| write_unless_full(&file));
        let serve = move || asked.iter().for_each(|outcome| drop(outcome.send(probe())));
        std::thread::Builder::new().name("probe".into()).spawn(serve)?;
        Ok(Self(requests))
    }

    pub(super) fn run(&self, patience: Duration) -> io::Result<()> {
        let deadline = Instant::now() + patience;
        let silent = || io::Error::new(ErrorKind::TimedOut, format!("no answer in {patience:?}"));
        let (outcome, awaited) = channel();
        while self.0.try_send(outcome.clone()).is_err() {
            if Instant::now() >= deadline {
                return Err(silent());
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        let left = deadline.saturating_duration_since(Instant::now());
        awaited.recv_timeout(left).map_err(|_| silent())?
    }
}

/// A file system that is full still answers, and its nodes must take the orders that make room.
fn write_unless_full(path: &Path) -> io::Result<()> {
    match write(path) {
        Err(error) if error.kind() == ErrorKind::StorageFull => Ok(()),
        outcome => outcome,
    }
}

fn write(path: &Path) -> io::Result<()> {
    let mut file = File::options().write(true).create(true).truncate(false).open(path)?;
    file.write_all(b"alive\n")?;
    file.sync_data()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lack_of_room_is_forgiven() {
        assert!(write(Path::new("/dev/full")).is_err());
        assert!(write_unless_full(Path::new("/dev/full")).is_ok());
        assert!(write_unless_full(Path::new("/dev/full/file")).is_err());
    }
}
