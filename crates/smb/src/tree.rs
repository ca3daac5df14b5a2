//! A session's connection to a share.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use exports::{Refusal, Shared, Table};
use foldhash::HashMap;
use parking_lot::Mutex;
use vfs::Cx;

use crate::allowance::Portion;
use crate::crypto::Transform;
use crate::opens::{self, OPLOCK_BREAK_LEN};
use crate::pipes::Pipes;
use crate::server::Server;
use crate::session::Session;
use crate::status::{Result, Status};
use crate::wire::{Command, Header};

pub(crate) struct Tree {
    /// No other tree of the server has it.
    pub id: u32,
    pub session: Arc<Session>,
    pub name: Box<str>,
    /// [`Shared::export_id`], or `None` for `IPC$`.
    pub export_id: Option<u64>,
    pub pipes: Pipes,
    /// As last decided.
    share: Option<Mutex<Arc<Shared>>>,
    /// Whether breaks are encrypted.
    is_sealed: bool,
    has_ended: AtomicBool,
    /// Held while its opens are ended, so that whoever else ends it can wait for that.
    counted: Mutex<Option<Portion>>,
}

/// All of a server's.
#[derive(Default)]
pub(crate) struct Trees {
    by_id: HashMap<u32, Arc<Tree>>,
    last_id: u32,
}

/// Why a tree ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Disconnected,
    LoggedOff,
    /// The session's last connection is gone, or a new session has named it as its previous one.
    Lost,
    /// A reload has taken the share from this user, or the user has been removed.
    Withdrawn,
}

impl Trees {
    pub(crate) fn all(&self) -> Vec<Arc<Tree>> {
        self.by_id.values().cloned().collect()
    }

    fn free_id(&mut self) -> u32 {
        loop {
            self.last_id = self.last_id % (u32::MAX - 1) + 1;
            if !self.by_id.contains_key(&self.last_id) {
                return self.last_id;
            }
        }
    }
}

impl Tree {
    /// With no `share`, to `IPC$`.
    pub(crate) fn connect(
        server: &Arc<Server>,
        session: &Arc<Session>,
        share: Option<Shared>,
        is_sealed: bool,
    ) -> Result<Arc<Self>> {
        let counted = server.allowances.trees.take(session.address, 1)?;
        let mut trees = server.trees.lock();
        let tree = Arc::new(Self {
            id: trees.free_id(),
            session: Arc::clone(session),
            name: share.as_ref().map_or("IPC$", Shared::name).into(),
            export_id: share.as_ref().map(Shared::export_id),
            share: share.map(|share| Mutex::new(Arc::new(share))),
            pipes: Pipes::default(),
            is_sealed,
            has_ended: AtomicBool::new(false),
            counted: Mutex::new(Some(counted)),
        });
        trees.by_id.insert(tree.id, Arc::clone(&tree));
        drop(trees);
        if !session.add_tree(&tree) {
            tree.end(server, Ending::LoggedOff);
            return Err(Status::USER_SESSION_DELETED);
        }
        Ok(tree)
    }

    /// The share as `table` has it, or `None` for `IPC$`. If it is closed to the user, the tree ends.
    pub(crate) fn admit(
        self: &Arc<Self>,
        server: &Arc<Server>,
        table: &Arc<Table>,
        will_block: &dyn Fn(),
    ) -> Result<Option<Arc<Shared>>> {
        let share = self.share.as_ref().map(|last| self.decide(last, table, will_block));
        share.transpose().inspect_err(|status| {
            if *status == Status::NETWORK_NAME_DELETED {
                self.end(server, Ending::Withdrawn);
            }
        })
    }

    fn decide(
        &self,
        last: &Mutex<Arc<Shared>>,
        table: &Arc<Table>,
        will_block: &dyn Fn(),
    ) -> Result<Arc<Shared>> {
        let former = Arc::clone(&last.lock());
        if former.holds_in(table) {
            return Ok(former);
        }
        // Opens belong to these files, and breaks were promised in the clear or not.
        let continues = |share: &Shared| {
            share.export_id() == former.export_id()
                && share.options().source == former.options().source
                && (self.is_sealed || !share.must_seal())
        };
        match table.share(&self.name, self.session.visitor(), will_block) {
            Ok(share) if continues(&share) => {
                let share = Arc::new(share);
                *last.lock() = Arc::clone(&share);
                Ok(share)
            }
            Err(Refusal::NameLookupFailed) => Err(Status::RETRY),
            _ => Err(Status::NETWORK_NAME_DELETED),
        }
    }

    /// Acts as the tree's user outside any request, even after the tree has ended, if the exports
    /// still allow that.
    pub(crate) fn act<T>(
        &self,
        server: &Server,
        act: impl FnOnce(&Shared, &Cx) -> Result<T>,
    ) -> Result<T> {
        let last = self.share.as_ref().ok_or(Status::INVALID_DEVICE_REQUEST)?;
        let share = self.decide(last, &server.exports.current(), &|| ())?;
        act(&share, &Cx { durable: share.options().sync, ..self.session.cx() })
    }

    /// Sends an oplock or lease break, given from its structure size on. False if no connection of
    /// the session took it. It never waits, and may be called under any lock of the opens.
    pub(crate) fn send_break(&self, body: &[u8]) -> bool {
        let session = &self.session;
        // A lease belongs to a client, and an oplock to a session (MS-SMB2 3.3.4.6, 3.3.4.7).
        let session_id = if body.len() == usize::from(OPLOCK_BREAK_LEN) { session.id } else { 0 };
        let header = Header { session_id, ..Header::unsolicited(Command::OPLOCK_BREAK) };
        let sealer = session.sealer.as_ref().filter(|_| self.is_sealed);
        let room = sealer.map_or(&[][..], |_| &[0; Transform::LEN]);
        let mut record = [room, &header.encode(), body].concat();
        sealer.is_none_or(|sealer| sealer.seal(session.id, &mut record).is_ok())
            && session.links().iter().any(|link| link.send_break(&record))
    }

    /// True from just before its opens are ended, so that one made meanwhile can be taken back.
    pub(crate) fn has_ended(&self) -> bool {
        self.has_ended.load(SeqCst)
    }

    pub(crate) fn end(self: &Arc<Self>, server: &Arc<Server>, ending: Ending) {
        let mut counted = self.counted.lock();
        if counted.take().is_none() {
            return;
        }
        self.has_ended.store(true, SeqCst);
        opens::tree_ended(server, self, ending);
        self.session.remove_tree(self.id);
        // They find the tree gone.
        self.session.links().iter().for_each(|link| link.wake_all_of(self.id));
        server.trees.lock().by_id.remove(&self.id);
    }
}
