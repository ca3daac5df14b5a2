//! Granting leases and oplocks, taking them back, and hearing that they are back.

use std::sync::Arc;
use std::time::{Duration, Instant};

use locks::Caching;
use vfs::Time;

use super::close;
use super::file::{Cached, File, Stream, StreamId, Turn};
use super::lease::{self, Lease, LeaseKey, LeaseName, Notice, Wish};
use super::open::Open;
use crate::call::Call;
use crate::status::{Result, Status};
use crate::wire::Writer;

/// How long a client has to acknowledge a break, as on Windows.
const PATIENCE: Duration = Duration::from_secs(35);

pub(crate) const OPLOCK_BREAK_LEN: u16 = 24;
const LEASE_BREAK_LEN: u16 = 44;
const LEASE_ACKNOWLEDGEMENT_LEN: u16 = 36;

impl Turn<'_> {
    /// Gives an open that is about to be entered as much of its wish as the others leave room for.
    /// Returns what its lease then allows.
    pub(super) fn grant(&mut self, id: StreamId, wish: Wish, ctime: Time) -> Caching {
        let Some(stream) = self.stream(id) else { return Caching::empty() };
        let mut room = stream.room_for(wish);
        if stream.lease(Some(wish.name)).is_none() {
            stream.leases.push(Lease::new(wish));
        }
        if !room.is_empty() {
            let claim = &self.watched(ctime).claim;
            room = if id == StreamId::MAIN { claim.raise(room) } else { room };
        }
        let Some(lease) = self.stream(id).and_then(|it| it.lease(Some(wish.name))) else {
            return Caching::empty();
        };
        if lease.is_oplock() && !room.contains(Caching::WRITES) {
            room &= Caching::READS;
        }
        // A lease that holds something grows by all that is asked, or not at all.
        let may_grow = lease.state.is_empty() || room == wish.state && room.contains(lease.state);
        if may_grow && lease.breaking.is_none() {
            lease.raise(room);
        }
        let held = lease.state;
        self.report_caching();
        held
    }

    fn watched(&mut self, ctime: Time) -> &Cached {
        let file = self.file;
        self.cached.get_or_insert_with(|| {
            let weak = Arc::downgrade(file);
            let recall = move |keep| weak.upgrade().iter().for_each(|it| it.turn().recall(keep));
            file.server.opens.sentry.rouse(&file.server);
            Cached { claim: file.server.opens.arbiter.cache(file.key, Box::new(recall)), ctime }
        })
    }

    /// Breaks each lease on a stream down to what `keep` says of it. Returns what is being taken
    /// away, but is not back yet.
    pub(super) fn demand(&mut self, id: StreamId, keep: impl Fn(&Lease) -> Caching) -> Caching {
        let file = self.file;
        let Some(stream) = self.stream(id) else { return Caching::empty() };
        let (mut outstanding, mut has_fallen) = (Caching::empty(), false);
        for index in 0..stream.leases.len() {
            let keep = keep(&stream.leases[index]);
            if let Some(notice) = stream.leases[index].demand(keep) {
                stream.announce(file, index, notice);
                has_fallen |= stream.leases[index].breaking.is_none();
            }
            outstanding |= stream.leases[index].state - keep;
        }
        if has_fallen {
            self.report_caching();
        }
        outstanding
    }

    /// For another protocol, or a program on the server.
    pub(super) fn recall(&mut self, keep: Caching) {
        self.demand_of_all(|_| keep);
    }

    /// Asks for the handles that are cached under any lease but `spared`. Returns whether there are any.
    pub(super) fn recall_handles(&mut self, spared: Option<LeaseName>) -> bool {
        let keep = |lease: &Lease| {
            if Some(lease.name) == spared { Caching::all() } else { !Caching::HANDLES }
        };
        !self.demand_of_all(keep).is_empty()
    }

    /// After a write or a lock. A level II oplock falls even to its own holder's.
    pub(super) fn end_read_caching(&mut self, by: &Open) {
        self.demand(by.stream, |lease| {
            let is_shared_oplock = lease.is_oplock() && lease.state == Caching::READS;
            let is_spared = Some(lease.name) == by.lease && !is_shared_oplock;
            if is_spared { Caching::all() } else { Caching::empty() }
        });
    }

    pub(super) fn demand_of_all(&mut self, keep: impl Fn(&Lease) -> Caching) -> Caching {
        let ids: Vec<StreamId> = self.streams.iter().map(|stream| stream.id).collect();
        ids.into_iter().map(|id| self.demand(id, &keep)).collect()
    }

    fn acknowledge(&mut self, id: StreamId, name: LeaseName, kept: Caching) -> Result<()> {
        let file = self.file;
        let stream = self.stream(id).ok_or(Status::OBJECT_NAME_NOT_FOUND)?;
        let index = stream.leases.iter().position(|lease| lease.name == name);
        let index = index.ok_or(Status::OBJECT_NAME_NOT_FOUND)?;
        if let Some(notice) = stream.leases[index].acknowledge(kept)? {
            stream.announce(file, index, notice);
        }
        self.after_break();
        Ok(())
    }

    fn time_out(&mut self) {
        let now = Instant::now();
        for lease in self.streams.iter_mut().flat_map(|stream| &mut stream.leases) {
            let deadline = lease.breaking.as_ref().and_then(|it| it.deadline.as_ref());
            if deadline.is_some_and(|(due, _)| *due <= now) {
                tracing::warn!("an SMB client did not answer a break, and has lost its lease");
                lease.forfeit();
            }
        }
        self.after_break();
    }

    fn after_break(&mut self) {
        for Stream { opens, leases, .. } in &self.streams {
            let keeps = |open: &Open, it: &Lease| {
                open.lease == Some(it.name) && it.state.contains(Caching::HANDLES)
            };
            let orphans = opens.iter().filter(|open| open.is_orphan());
            orphans
                .filter(|open| !leases.iter().any(|it| keeps(open, it)))
                .for_each(close::soon_if_orphan);
        }
        self.settle();
    }
}

impl Stream {
    fn room_for(&self, wish: Wish) -> Caching {
        let is_oplock = matches!(wish.name, LeaseName::Oplock(_));
        let mut room = wish.state;
        if self.opens.iter().any(|open| open.lease != Some(wish.name) && !open.access.is_glance()) {
            room -= Caching::WRITES;
        }
        for other in self.leases.iter().filter(|it| it.name != wish.name && !it.state.is_empty()) {
            room -= Caching::WRITES;
            // Cached handles and oplocks do not mix (MS-FSA 2.1.5.18).
            if other.is_oplock() {
                room -= Caching::HANDLES;
            }
            if other.state.contains(Caching::WRITES)
                || is_oplock && other.state.contains(Caching::HANDLES)
            {
                return Caching::empty();
            }
        }
        // A cached read would pass another's lock.
        let is_barred = !room.contains(Caching::WRITES) && !self.locks.is_empty();
        if is_barred { Caching::empty() } else { lease::usable(room) }
    }

    fn announce(&mut self, file: &Arc<File>, index: usize, notice: Notice) {
        if let Some(breaking) = &mut self.leases[index].breaking {
            let (due, file, later) =
                (Instant::now() + PATIENCE, Arc::downgrade(file), &file.server.later);
            let time_out = move || file.upgrade().iter().for_each(|file| file.turn().time_out());
            breaking.deadline = Some((due, later.after(PATIENCE, time_out)));
        }
        let lease = &self.leases[index];
        let Some(holder) = self.holders(lease.name).find(|open| !open.is_orphan()) else {
            // Nobody is there to tell (MS-SMB2 3.3.4.7).
            return self.holders(lease.name).for_each(close::soon_if_orphan);
        };
        let mut body = Vec::new();
        let mut out = Writer::new(&mut body);
        let LeaseName::Key(LeaseKey { client, key }) = lease.name else {
            out.u16(OPLOCK_BREAK_LEN)
                .u8(lease::oplock_level(notice.to))
                .zeros(5)
                .file_id(holder.id);
            holder.tree().send_break(&body);
            return;
        };
        out.u16(LEASE_BREAK_LEN).u16(lease.epoch.unwrap_or(0)).u32(lease.breaking.is_some().into());
        out.bytes(&key).u32(notice.from.bits()).u32(notice.to.bits()).zeros(12);
        // A lease is the client's, not a connection's, and Windows tells it on its oldest.
        let session = Arc::clone(&holder.tree().session);
        let trees = self.opens.iter().filter(|open| !open.is_orphan()).map(|open| open.tree());
        let mut ways = trees
            .filter(|it| it.session.client_guid == client && it.session.is_same_user(&session));
        if !ways.any(|tree| tree.send_break(&body)) {
            holder.tree().send_break(&body);
        }
    }
}

/// OPLOCK_BREAK, which also carries the acknowledgement of a lease's break.
pub(crate) fn acknowledge(call: &Call, out: &mut Writer) -> Result<()> {
    let Ok(mut body) = call.body(LEASE_ACKNOWLEDGEMENT_LEN) else {
        return acknowledge_oplock(call, out);
    };
    body.skip(6)?;
    let key = LeaseKey { client: call.session.client_guid, key: body.array()? };
    let kept = Caching::from_bits_retain(body.u32()?);
    let opens = &call.server.opens;
    let place = opens.leases.lock().get(&key).copied();
    let (file, stream) = place.ok_or(Status::OBJECT_NAME_NOT_FOUND)?;
    let file = opens.file(file).ok_or(Status::OBJECT_NAME_NOT_FOUND)?;
    file.turn().acknowledge(stream, LeaseName::Key(key), kept)?;
    out.u16(LEASE_ACKNOWLEDGEMENT_LEN).zeros(6).bytes(&key.key).u32(kept.bits()).u64(0);
    Ok(())
}

fn acknowledge_oplock(call: &Call, out: &mut Writer) -> Result<()> {
    let mut body = call.body(OPLOCK_BREAK_LEN)?;
    let level = body.u8()?;
    body.skip(5)?;
    let open = call.open(&mut body)?;
    let kept = lease::oplock_state(level).ok_or(Status::INVALID_PARAMETER)?;
    let (mut turn, name) = (open.file.turn(), LeaseName::Oplock(open.id.persistent));
    if turn.acknowledge(open.stream, name, kept).is_err() {
        // To claim too much ends the break too, with nothing kept (MS-SMB2 3.3.5.22.1).
        turn.acknowledge(open.stream, name, Caching::empty()).ok();
        return Err(Status::INVALID_OPLOCK_PROTOCOL);
    }
    out.u16(OPLOCK_BREAK_LEN).u8(level).zeros(5).file_id(open.id);
    Ok(())
}
