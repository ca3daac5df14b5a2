//! Orders from node to node. They need no port and no key of their own.
//!
//! An order may hold secrets and be large, so it and its answer are files on the shared file
//! system, in `letters/SENDER/ID/`. etcd only says that it is there, and when it is answered.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Cluster;
use super::etcd::{Lease, Op};
use super::roll::Peer;
use super::schema::{self, Pulse};
use crate::disk::make_folders;
use crate::errors::unless_absent;
use crate::name::Name;
use crate::node::Refusal;

const LOOK_EVERY: Duration = Duration::from_millis(200);
const LOOK_FOR_ANSWER_EVERY: Duration = Duration::from_millis(50);
/// More letters wait in etcd.
const MAX_ANSWERED_AT_ONCE: usize = 256;
const ORDER: &str = "order";
const ANSWER: &str = "answer";

/// Carries out an order from the named node, however long that takes.
pub type Obey = dyn Fn(&Name, &[u8]) -> Vec<u8> + Send + Sync;

impl Cluster {
    /// Waits for as long as `to` keeps its lease, or for `patience`.
    pub fn ask(
        &self,
        to: &Name,
        order: &[u8],
        patience: Option<Duration>,
    ) -> Result<Vec<u8>, Refusal> {
        self.registry.check_lease()?;
        self.check_storage()?;
        let [member, pulse] =
            self.registry.etcd.read([schema::member(to).get(), schema::pulse(to).get()])?;
        let member = member.one()?.ok_or_else(|| Refusal::UnknownNode(to.clone()))?;
        let peer = Peer { member, pulse: pulse.one()?, tenants: 0 };
        let Some(pulse) = peer.pulse.as_ref().filter(|_| peer.is_up()) else {
            return Err(Refusal::Unavailable(format!("node {to} is {}", peer.state())));
        };
        let id = super::random()?;
        let folder = self.letters_from(&self.registry.me).join(id.to_string());
        let exchange = || {
            make_folders(&folder)?;
            write_whole(File::create_new(folder.join(ORDER))?, order)?;
            self.send(to, id, pulse.lease, patience)?;
            let answer = unless_absent(fs::read(folder.join(ANSWER)))?;
            answer.filter(|answer| !answer.is_empty()).ok_or_else(|| silent(to))
        };
        let answer = exchange();
        fs::remove_dir_all(&folder).ok();
        answer
    }

    /// Returns once the letter is gone from etcd.
    fn send(
        &self,
        to: &Name,
        id: u64,
        lease: Lease,
        patience: Option<Duration>,
    ) -> Result<(), Refusal> {
        let (etcd, key, began) = (&self.registry.etcd, schema::letter(to, id), Instant::now());
        let is_there = || schema::pulse(to).has_lease(lease);
        etcd.change(&[is_there()], &[key.put_while(lease, &self.registry.me)])?;
        loop {
            thread::sleep(LOOK_FOR_ANSWER_EVERY.max(began.elapsed() / 10).min(LOOK_EVERY));
            match etcd.txn(&[is_there()], &[key.get()]) {
                Ok(outcome) if outcome.found.iter().all(|found| found.count == 0) => return Ok(()),
                _ if self.registry.lease().is_err() => return Err(silent(to)),
                _ if patience.is_some_and(|it| began.elapsed() > it) => return Err(silent(to)),
                _ => {}
            }
        }
    }

    /// Hears of letters, of new tenants, and of this node's dismissal, all in one read.
    pub(super) fn keep_listening(self: &Arc<Self>, obey: &Arc<Obey>) {
        let (opened, mut last_ring) = (Arc::new(Mutex::new(BTreeSet::new())), 0);
        let (etcd, me) = (&self.registry.etcd, &self.registry.me);
        let mut listen = |lease: Lease| {
            let letters = Op::List(schema::letters_to(me));
            let [pulse, bell, letters] =
                etcd.read([schema::pulse(me).get(), schema::bell(me).get(), letters])?;
            if pulse.one::<Pulse>()?.is_none_or(|pulse| pulse.lease != lease) {
                self.dismissed.store(lease.0, Relaxed);
                return Ok(());
            }
            if let Some(ring) = bell.one::<()>()?.filter(|ring| ring.revision != last_ring) {
                self.look_for_newcomers()?;
                last_ring = ring.revision;
            }
            for (id, letter) in letters.each::<u64, Name>().flatten() {
                let mut all = opened.lock();
                if all.len() < MAX_ANSWERED_AT_ONCE && !all.contains(&id) {
                    let (cluster, obey, opened) =
                        (Arc::clone(self), Arc::clone(obey), Arc::clone(&opened));
                    thread::Builder::new().name("letter".into()).spawn(move || {
                        cluster.answer(&letter.value, id, &*obey);
                        opened.lock().remove(&id);
                    })?;
                    all.insert(id);
                }
            }
            io::Result::Ok(())
        };
        loop {
            if let Ok(Err(error)) = self.registry.lease().map(&mut listen) {
                tracing::debug!("cannot look for letters: {error}");
            }
            thread::sleep(LOOK_EVERY);
        }
    }

    fn answer(&self, sender: &Name, id: u64, obey: &Obey) {
        let folder = self.letters_from(sender).join(id.to_string());
        let answer = || {
            // It comes first, so that a letter that is seen twice is obeyed once.
            let file = File::create_new(folder.join(ANSWER))?;
            write_whole(file, &obey(sender, &fs::read(folder.join(ORDER))?))
        };
        if let Err(error) = answer()
            && ![ErrorKind::AlreadyExists, ErrorKind::NotFound].contains(&error.kind())
        {
            tracing::warn!("cannot answer node {sender}: {error}");
        }
        self.registry.etcd.change(&[], &[schema::letter(&self.registry.me, id).delete()]).ok();
    }

    pub(super) fn letters_from(&self, sender: &Name) -> PathBuf {
        self.backend.path().join("letters").join(sender.as_str())
    }
}

/// Unless it is synced, another node may not see all of it.
fn write_whole(mut file: File, bytes: &[u8]) -> io::Result<()> {
    file.write_all(bytes)?;
    file.sync_data()
}

fn silent(node: &Name) -> Refusal {
    Refusal::Unavailable(format!("node {node} gave no answer, and may or may not have acted"))
}
