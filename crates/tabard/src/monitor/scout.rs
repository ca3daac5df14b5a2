//! Looking at storage that may hang, without hanging too.

use std::convert::Infallible;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, TryRecvError};
use std::time::Duration;
use std::{io, thread};

use parking_lot::Mutex;

/// Has one thread out at most. Its channel closes when it ends.
#[derive(Default)]
pub(crate) struct Scout(Mutex<Option<Receiver<Infallible>>>);

impl Scout {
    /// Starts `work`, unless earlier work is still out, and waits up to `patience` for whichever is.
    pub(crate) fn send(
        &self,
        patience: Duration,
        work: impl FnOnce() + Send + 'static,
    ) -> io::Result<()> {
        let mut out = self.0.lock();
        let ended = match out.take().filter(|it| it.try_recv() == Err(TryRecvError::Empty)) {
            Some(earlier) => earlier,
            None => {
                let (running, ended) = mpsc::channel();
                thread::Builder::new().name("scout".into()).spawn(move || {
                    let _running = running;
                    work();
                })?;
                ended
            }
        };
        if ended.recv_timeout(patience) == Err(RecvTimeoutError::Timeout) {
            *out = Some(ended);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_that_hangs_is_not_joined_by_more() {
        let (scout, (release, hang), (tell, told)) =
            (Scout::default(), mpsc::channel::<()>(), mpsc::channel());
        let send = |patience, number| {
            let tell = tell.clone();
            scout.send(patience, move || tell.send(number).unwrap()).unwrap();
        };
        scout.send(Duration::ZERO, move || hang.recv().unwrap()).unwrap();
        send(Duration::from_millis(10), 1);
        release.send(()).unwrap();
        (2..4).for_each(|number| send(testkit::PATIENCE, number));
        let ran = Vec::from_iter(told.try_iter());
        assert!(ran == [3] || ran == [2, 3], "{ran:?}");
    }
}
