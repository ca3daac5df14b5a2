//! The threads that call clients.
//!
//! Each address has a queue, which one thread at most works on. So a client's messages stay in
//! order, and one that is dead holds up only its own.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::links::Links;

const MAX_THREADS: usize = 128;
/// Past these an errand is dropped. Clients repeat what goes unanswered, and so does the server.
const MAX_ERRANDS_PER_ADDRESS: usize = 2048;
const MAX_ERRANDS: usize = 65_536;
/// How long a thread keeps its connections open for more errands, if threads are not scarce.
const LINGER: Duration = Duration::from_secs(2);

type Errand = Box<dyn FnOnce(&mut Links) + Send>;

#[derive(Default)]
pub(super) struct Couriers(Mutex<Board>);

#[derive(Default)]
struct Board {
    /// Each either has a thread or is in `unserved`.
    queues: HashMap<IpAddr, Queue>,
    unserved: VecDeque<IpAddr>,
    threads: usize,
    errands: usize,
}

#[derive(Default)]
struct Queue {
    errands: VecDeque<Errand>,
    news: Arc<Condvar>,
}

impl Couriers {
    pub(super) fn send(self: &Arc<Self>, address: IpAddr, errand: Errand) {
        let board = &mut *self.0.lock();
        if board.errands >= MAX_ERRANDS {
            return;
        }
        let queue = board.queues.entry(address).or_insert_with(|| {
            board.unserved.push_back(address);
            Queue::default()
        });
        if queue.errands.len() < MAX_ERRANDS_PER_ADDRESS {
            queue.errands.push_back(errand);
            queue.news.notify_one();
            board.errands += 1;
        }
        if board.threads < board.queues.len().min(MAX_THREADS) {
            let couriers = Arc::clone(self);
            match thread::Builder::new().name("nlm-courier".into()).spawn(move || couriers.work()) {
                Ok(_) => board.threads += 1,
                Err(error) => tracing::warn!("cannot start a thread to call {address}: {error}"),
            }
        }
    }

    /// Whether errands for `address` are waiting.
    pub(super) fn is_behind(&self, address: IpAddr) -> bool {
        self.0.lock().queues.get(&address).is_some_and(|queue| !queue.errands.is_empty())
    }

    fn work(&self) {
        let mut board = self.0.lock();
        while let Some(address) = board.unserved.pop_front() {
            let mut links = Links::default();
            while let Some(errand) = next_errand(&mut board, address) {
                MutexGuard::unlocked(&mut board, || errand(&mut links));
                if board.queues.len() > MAX_THREADS {
                    break;
                }
            }
            if board.queues.get(&address).is_some_and(|queue| !queue.errands.is_empty()) {
                board.unserved.push_back(address);
            } else {
                board.queues.remove(&address);
            }
        }
        board.threads -= 1;
    }
}

fn next_errand(board: &mut MutexGuard<Board>, address: IpAddr) -> Option<Errand> {
    let queue = board.queues.get(&address)?;
    if queue.errands.is_empty() && board.queues.len() <= MAX_THREADS / 2 {
        Arc::clone(&queue.news).wait_until(board, Instant::now() + LINGER);
    }
    let errand = board.queues.get_mut(&address)?.errands.pop_front()?;
    board.errands -= 1;
    Some(errand)
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn a_stuck_address_holds_up_only_its_own_errands_and_keeps_their_order() {
        let (couriers, stuck) = (Arc::new(Couriers::default()), IpAddr::from([192, 0, 2, 1]));
        let ((release, released), (report, reports)) = (mpsc::channel::<()>(), mpsc::channel());
        let send = |address, number: usize| {
            let report = report.clone();
            couriers.send(address, Box::new(move |_| report.send(number).unwrap()));
        };
        let started = report.clone();
        let get_stuck = move |_: &mut Links| {
            started.send(0).unwrap();
            released.recv().ok();
        };
        couriers.send(stuck, Box::new(get_stuck));
        assert_eq!(reports.recv(), Ok(0));
        (1..=MAX_ERRANDS_PER_ADDRESS + 9).for_each(|number| send(stuck, number));
        (0..=255).for_each(|host| send([198, 51, 100, host].into(), 0));
        assert!(reports.iter().take(256).eq([0; 256]));
        assert!(couriers.0.lock().threads <= MAX_THREADS);

        drop((release, report));
        assert!(reports.iter().eq(1..=MAX_ERRANDS_PER_ADDRESS));
    }

    #[test]
    fn all_addresses_together_have_only_so_many_errands() {
        // As if every thread were stuck.
        let couriers =
            Arc::new(Couriers(Mutex::new(Board { threads: MAX_THREADS, ..Board::default() })));
        for number in 0..=MAX_ERRANDS {
            couriers.send([192, 0, 2, number.to_le_bytes()[0]].into(), Box::new(|_| ()));
        }
        let queued = couriers.0.lock().queues.values().map(|it| it.errands.len()).sum::<usize>();
        assert_eq!(queued, MAX_ERRANDS);
    }
}
