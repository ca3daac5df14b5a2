//! From a file that has been found or made to an open (MS-FSA 2.1.5.1.2).

use std::sync::Arc;

use locks::{Caching, Charge, Holder, OpenError};
use parking_lot::Mutex;
use vfs::{Kind, Node, Rights};

use super::asked::{Asked, Disposition};
use super::contention::Contender;
use super::making;
use super::reply::{Action, Opened};
use crate::call::Call;
use crate::metadata::{self, Attributes, Extras, Facts, streams};
use crate::opens::access::{Access, ShareMode};
use crate::opens::file::{Stream, StreamId, Turn};
use crate::opens::lease::{LeaseName, Wish};
use crate::opens::open::{CreateOptions, Open, Slots, Whence};
use crate::opens::path::{Spot, Suffix};
use crate::security;
use crate::status::{Result, Status};
use crate::wire::FileId;

/// Bounds the work of breaking them all. Further opens go without.
const MAX_LEASES_PER_STREAM: usize = 1024;

pub(super) struct Candidate<'a> {
    pub call: &'a Call<'a>,
    pub asked: &'a Asked<'a>,
    pub id: FileId,
    pub spot: Spot,
    pub node: Node,
    /// The file has just been made, with its stream if one was named.
    pub is_new: bool,
    pub wish: Option<Wish>,
    pub holder: Holder,
    pub charge: Charge,
}

/// The stream that is to be opened.
struct Target {
    id: StreamId,
    /// As it is stored, or will be.
    name: String,
    action: Action,
}

impl Candidate<'_> {
    pub(super) fn admit(mut self, turn: &mut Turn) -> Result<Opened> {
        let target = self.target(turn)?;
        let overwrites = matches!(target.action, Action::Overwritten | Action::Superseded);
        let mut facts = self.facts();
        let access = self.access(&target, facts.attributes)?;
        // Emptying the file is a write, whatever the open may do afterwards.
        let needed = if overwrites { access | Access::WRITE_DATA } else { access };
        let share_mode = self.asked.share_mode(needed);

        turn.notice(self.node.attrs.ctime);
        let (lease, deletes) = (self.wish.map(|wish| wish.name), self.asked.deletes());
        Contender { stream: target.id, access, share_mode, lease, overwrites, deletes }
            .clear_way(self.call, turn)?;
        let claim = self.claim(&target, share_mode)?;

        if !self.is_new && target.action != Action::Opened {
            self.prepare(&target)?;
            self.node = self.call.fs.resolve(&self.call.cx, &self.node.id)?;
            facts = self.facts();
        }
        if target.id != StreamId::MAIN {
            facts = facts.of_stream(streams::len(self.file(), &target.name).unwrap_or(0));
        }
        let action = target.action;
        Ok(Opened { open: self.enter(turn, target, access, claim), action, facts })
    }

    fn file(&self) -> metadata::File<'_> {
        metadata::File { fs: self.call.fs, cx: &self.call.cx, node: &self.node }
    }

    fn facts(&self) -> Facts {
        let (attrs, is_plain) = (&self.node.attrs, self.is_new && making::is_plain(self.asked));
        if is_plain { Facts::new(attrs, Extras::none(attrs)) } else { Facts::of(self.file()) }
    }

    /// Settles what the disposition means for this file.
    fn target(&self, turn: &Turn) -> Result<Target> {
        let (asked, opens) = (self.asked, &self.call.server.opens);
        let (id, name, exists) = match asked.path.stream() {
            None => (StreamId::MAIN, String::new(), true),
            Some(name) => {
                let stored = streams::find(self.file(), name)?;
                let open = turn.streams.iter().find(|it| Some(&it.name) == stored.as_ref());
                let id = open.map_or(StreamId(self.id.persistent), |stream| stream.id);
                (id, stored.clone().unwrap_or_else(|| name.to_owned()), stored.is_some())
            }
        };
        if turn.is_doomed(self.spot.place.link.as_ref(), id) {
            return Err(Status::DELETE_PENDING);
        }
        let key = self.wish.and_then(|wish| wish.name.key());
        if key
            .and_then(|key| opens.leases.lock().get(&key).copied())
            .is_some_and(|it| it != (self.node.key, id))
        {
            return Err(Status::INVALID_PARAMETER);
        }
        let action = match asked.disposition {
            _ if self.is_new => Action::Created,
            absent if !exists && absent.creates() => Action::Created,
            _ if !exists => return Err(Status::OBJECT_NAME_NOT_FOUND),
            Disposition::Create
                if asked.path.suffix != Suffix::Data || !self.node.attrs.is_dir() =>
            {
                return Err(Status::OBJECT_NAME_COLLISION);
            }
            Disposition::Supersede => Action::Superseded,
            Disposition::Overwrite | Disposition::OverwriteIf => Action::Overwritten,
            _ => Action::Opened,
        };
        if id == StreamId::MAIN {
            self.check_kind()?;
        }
        Ok(Target { id, name, action })
    }

    fn check_kind(&self) -> Result<()> {
        let asked = self.asked;
        match self.node.attrs.is_dir() {
            true if asked.options.contains(CreateOptions::NON_DIRECTORY_FILE) => {
                Err(Status::FILE_IS_A_DIRECTORY)
            }
            true if asked.disposition.overwrites() => Err(Status::INVALID_PARAMETER),
            false if asked.wants_dir() => Err(Status::NOT_A_DIRECTORY),
            false if asked.path.suffix == Suffix::Directory => Err(Status::OBJECT_NAME_INVALID),
            _ => Ok(()),
        }
    }

    /// What is granted. The maker of a file gets whatever it asks for.
    fn access(&self, target: &Target, attributes: Attributes) -> Result<Access> {
        let (asked, named) = (self.asked, self.asked.access - Access::MAXIMUM_ALLOWED);
        let wants_all = asked.access != named;
        if self.is_new {
            return Ok(if wants_all { Access::FILE_ALL } else { named });
        }
        let mut implied = Access::empty();
        implied.set(Access::WRITE_DATA, target.action != Action::Opened);
        implied.set(Access::DELETE, asked.deletes());
        let wanted = asked.access | implied;
        let granted = security::grant(self.call, &self.node, Some(&self.spot.dir), wanted);
        let changes = Access::WRITING | Access::WRITE_ATTRIBUTES | Access::DELETE;
        if granted.is_err() && self.call.export.flavour().read_only && wanted.intersects(changes) {
            activity::note_refusal(activity::Cause::ReadOnly);
        }
        let granted = granted?;

        let is_read_only = attributes.contains(Attributes::READONLY);
        let is_root = self.spot.place.link.is_none() && target.id == StreamId::MAIN;
        if asked.deletes() && (is_read_only || is_root) {
            return Err(Status::CANNOT_DELETE);
        }
        let mut forbidden = match self.node.attrs.kind {
            Kind::File if is_read_only => Access::WRITING,
            Kind::File | Kind::Directory => Access::empty(),
            _ => Access::READING | Access::WRITING,
        };
        // Or a client that deletes a tree would go on to delete what is above it.
        forbidden.set(Access::DELETE, self.spot.place.is_roundabout);
        // Only a program that knows of these marks may overwrite a file that has them.
        let marks = attributes & (Attributes::HIDDEN | Attributes::SYSTEM);
        let is_unaware = target.id == StreamId::MAIN
            && target.action != Action::Opened
            && !asked.attributes.contains(marks);
        if is_unaware || (named | implied).intersects(forbidden) {
            return Err(Status::ACCESS_DENIED);
        }
        Ok(if wants_all { granted - forbidden } else { named })
    }

    /// Reserves the file against other protocols.
    fn claim(&self, target: &Target, share_mode: ShareMode) -> Result<Option<locks::Open>> {
        let (call, opens) = (self.call, &self.call.server.opens);
        let (uses, denies) = (Rights::from(share_mode.uses), Rights::from(share_mode.denies));
        if target.id != StreamId::MAIN
            || self.node.attrs.kind != Kind::File
            || (uses | denies).is_empty()
        {
            return Ok(None);
        }
        let is_harmless = uses == Rights::READ && denies.is_empty();
        if !self.is_new && !is_harmless && opens.in_grace() {
            return Err(Status::RETRY);
        }
        let opened = call.fs.open(&call.cx, &self.node, uses)?;
        match opens.arbiter.open_caching(opened, self.holder, uses, denies) {
            Ok(claim) => Ok(Some(claim)),
            Err(OpenError::ShareDenied) => Err(Status::SHARING_VIOLATION),
            Err(OpenError::Recalling) => Err(Status::RETRY),
        }
    }

    /// Makes or empties the target in a file that was there.
    fn prepare(&self, target: &Target) -> Result<()> {
        match target.action {
            Action::Created => streams::create(self.file(), &target.name),
            _ if target.id == StreamId::MAIN => making::overwrite(self.file(), self.asked),
            _ => streams::set_len(self.file(), &target.name, 0),
        }
    }

    /// The open's lease or oplock, if it gets one, and what that allows.
    fn lease(
        &self,
        turn: &mut Turn,
        stream: StreamId,
        share_mode: ShareMode,
    ) -> Option<(LeaseName, Caching)> {
        let (call, opens, mut wish) = (self.call, &self.call.server.opens, self.wish?);
        let others = turn.stream(stream)?.leases.iter().filter(|it| it.name != wish.name).count();
        let place = (self.node.key, stream);
        let is_here = |key| *opens.leases.lock().entry(key).or_insert(place) == place;
        if others >= MAX_LEASES_PER_STREAM || !wish.name.key().is_none_or(is_here) {
            return None;
        }
        // Others wait for a lease's holder, and a stranger to the file must not hold them up.
        let may_read =
            || call.fs.access(&call.cx, &self.node).is_ok_and(|it| it.contains(Rights::READ));
        let is_entitled =
            self.is_new || !opens.in_grace() && (!share_mode.uses.is_empty() || may_read());
        if !is_entitled || call.export.options().no_client_cache {
            wish.state = Caching::empty();
        }
        Some((wish.name, turn.grant(stream, wish, self.node.attrs.ctime)))
    }

    /// Nothing can fail from here on.
    fn enter(
        self,
        turn: &mut Turn,
        target: Target,
        access: Access,
        claim: Option<locks::Open>,
    ) -> Arc<Open> {
        let (call, asked, opens) = (self.call, self.asked, &self.call.server.opens);
        let share_mode = asked.share_mode(access);
        if let Some(claim) = claim.as_ref().filter(|_| target.action != Action::Opened) {
            claim.change(share_mode.uses.into(), share_mode.denies.into()).ok();
        }
        if turn.stream(target.id).is_none() {
            turn.streams.push(Stream { id: target.id, name: target.name, ..Stream::default() });
        }
        let has_data = target.id != StreamId::MAIN || self.node.attrs.kind == Kind::File;
        let (lease, cached) =
            has_data.then(|| self.lease(turn, target.id, share_mode)).flatten().unzip();
        let (tree, place) = (Arc::clone(call.tree), self.spot.place);
        let open = Arc::new(Open {
            id: self.id,
            access,
            options: asked.options,
            is_dir: !has_data && self.node.attrs.is_dir(),
            slots: Slots::default(),
            node_id: self.node.id,
            file: Arc::clone(turn.file),
            stream: target.id,
            share_mode,
            lease,
            durable: asked
                .contexts
                .durable
                .filter(|_| cached.is_some_and(|it| it.contains(Caching::HANDLES))),
            claim,
            whence: Mutex::new(Whence { tree, place, is_orphan: false, is_closed: false }),
            lock_sequences: Mutex::default(),
            _charge: self.charge,
        });
        if has_data && target.action != Action::Opened {
            open.slots.files.expect_size(asked.contexts.allocation);
        }
        turn.stream(target.id).into_iter().for_each(|stream| stream.opens.push(Arc::clone(&open)));
        opens.put(&open, Some(call.tree.id));
        open
    }
}
