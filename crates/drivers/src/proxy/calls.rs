//! Making one call on a caller's behalf.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rpc::client::{self, Outgoing, Procedure, new_xid};
use rpc::xdr::{Decoder, Encoder, Garbage};
use rpc::{Auth, AuthSys, Refusal};
use smallvec::SmallVec;
use vfs::{Caller, Cx, Error, FileKey, Origin, Recent, Result};

use super::Remote;
use super::link::PATIENCE;
use super::nodes::File;
use super::wire::{self, CREATE, Handle, LINK, NFS};

const MAX_GROUPS: usize = 16;
/// Repeating a change of names can fail because the first try worked, so those are waited for longer.
const PATIENCE_WITH_NAMES: Duration = Duration::from_secs(30);
/// How long an upstream's duplicate-request cache is trusted to remember.
const REMEMBERED_FOR: Duration = Duration::from_secs(60);
const MAX_UNANSWERED: usize = 1024;
const COMPLAIN_EVERY: Duration = Duration::from_secs(60);

/// SMB cannot tell a client to try again, so its calls wait instead: for less than the 20 s after
/// which smbclient gives up, and on no more than a quarter of the usual workers.
const SMB_WAIT: Duration = Duration::from_secs(15);
const MAX_SMB_WAITERS: usize = 32;
const SMB_PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub procedure: Procedure,
    /// Every procedure's first argument.
    pub handle: &'a Handle,
    /// The groups that the answer may depend on.
    pub groups: [Option<u32>; 3],
    /// Bytes that end the arguments.
    pub data: &'a [u8],
    /// The directory and name that it claims.
    pub creates: Option<(FileKey, &'a [u8])>,
}

impl<'a> Request<'a> {
    pub(super) fn on(handle: &'a Handle, procedure: Procedure) -> Self {
        Self { procedure, handle, groups: [None; 3], data: &[], creates: None }
    }

    pub(super) fn to(file: &'a File, procedure: Procedure) -> Self {
        Self::on(&file.handle, procedure).minding(Some(file.attrs.gid))
    }

    pub(super) fn minding(mut self, gid: Option<u32>) -> Self {
        self.groups.iter_mut().filter(|it| it.is_none()).take(1).for_each(|free| *free = gid);
        self
    }

    fn changes_names(&self) -> bool {
        self.procedure.program == NFS
            && (CREATE.number..=LINK.number).contains(&self.procedure.number)
    }
}

pub(super) struct Calls {
    /// The xids of creations that got no reply, by a digest of the call. The client's next try is
    /// sent under the same one, so that the upstream does not take it for a second creation.
    unanswered: Mutex<Recent<blake3::Hash, Creation>>,
    complained_at: Mutex<Option<Instant>>,
}

struct Creation {
    xid: u32,
    first_sent: Instant,
    place: (FileKey, Box<[u8]>),
}

impl Calls {
    pub(super) fn new() -> Self {
        Self {
            unanswered: Mutex::new(Recent::new(MAX_UNANSWERED)),
            complained_at: Mutex::new(None),
        }
    }

    /// The name is being freed. To claim it after that is a new call, which the upstream must not
    /// answer from its memory of an old one.
    pub(super) fn forget_creations(&self, dir: FileKey, name: &[u8]) {
        let mut all = self.unanswered.lock();
        let is_over = |Creation { first_sent, place, .. }: &Creation| {
            (place.0, &*place.1) == (dir, name) || first_sent.elapsed() > REMEMBERED_FOR
        };
        let over = Vec::from_iter(all.iter().filter(|it| is_over(it.1)).map(|it| *it.0));
        over.iter().for_each(|digest| _ = all.remove(digest));
    }
}

impl Remote {
    /// `args` follow the handle. `results` follow the status of a success.
    pub(super) fn call<T>(
        &self,
        cx: &Cx,
        request: Request,
        args: impl FnOnce(&mut Encoder),
        results: impl FnOnce(&mut Decoder) -> Result<T, Garbage>,
    ) -> Result<T> {
        let mut head = Vec::with_capacity(256);
        let out = &mut Encoder::new(&mut head);
        request.procedure.encode_call(0, &credentials(&cx.caller, &request.groups), out);
        out.opaque(request.handle.as_bytes());
        args(out);

        let digest = request.creates.map(|_| blake3::hash(&head));
        let earlier = digest.and_then(|digest| self.calls.unanswered.lock().remove(&digest));
        let (xid, first_sent) = earlier
            .filter(|it| it.first_sent.elapsed() < REMEMBERED_FOR)
            .map_or_else(|| (new_xid(), Instant::now()), |it| (it.xid, it.first_sent));
        Encoder::new(&mut head).patch_u32(0, xid);

        let patience = if request.changes_names() { PATIENCE_WITH_NAMES } else { PATIENCE };
        let call = Outgoing { xid, head: &head, tail: request.data, patience };
        let reply = patiently(cx, || self.link.call(cx, call).ok_or(Error::Delay));
        if let (Err(_), Some(digest), Some((dir, name))) = (&reply, digest, request.creates) {
            let place = (dir, name.into());
            self.calls.unanswered.lock().insert(digest, Creation { xid, first_sent, place });
        }
        let reply = reply?;
        let decoded = reply.results().and_then(|mut reply| {
            wire::outcome(&mut reply, |reply| results(reply)).map_err(client::Error::from)
        });
        decoded.unwrap_or_else(|why| Err(self.failure(&why)))
    }

    fn failure(&self, why: &client::Error) -> Error {
        let mut complained_at = self.calls.complained_at.lock();
        if complained_at.is_none_or(|at| at.elapsed() > COMPLAIN_EVERY) {
            *complained_at = Some(Instant::now());
            tracing::warn!("a call to {} failed: {why}", self.link.settings.name);
        }
        match why {
            client::Error::Refused(Refusal::Auth(_)) => Error::Denied,
            client::Error::Refused(Refusal::NoSuchProcedure) => Error::Unsupported,
            // It is starting or stopping.
            client::Error::Refused(Refusal::NoSuchProgram | Refusal::ProgramVersion { .. }) => {
                Error::Delay
            }
            _ => Error::Io,
        }
    }
}

/// Tries again after a `Delay`, for a client that cannot be told to. What is wanted only in
/// passing is not waited for.
pub(super) fn patiently<T>(cx: &Cx, attempt: impl Fn() -> Result<T>) -> Result<T> {
    static WAITERS: AtomicUsize = AtomicUsize::new(0);
    let is_delayed = |outcome: &Result<T>| matches!(outcome, Err(Error::Delay));
    let mut outcome = attempt();
    if !is_delayed(&outcome) || !matches!(cx.origin, Origin::Smb(..)) || cx.in_passing {
        return outcome;
    }
    let has_room = WAITERS.fetch_add(1, Relaxed) < MAX_SMB_WAITERS;
    let since = cx.arrived.unwrap_or_else(Instant::now);
    (cx.will_block)();
    while has_room && is_delayed(&outcome) && since.elapsed() < SMB_WAIT {
        sleep(SMB_PAUSE);
        outcome = attempt();
    }
    WAITERS.fetch_sub(1, Relaxed);
    outcome
}

/// AUTH_SYS has room for 16 groups. Of more, those that `matter` go first.
fn credentials(caller: &Caller, matter: &[Option<u32>]) -> Auth<'static> {
    let Caller { uid, gid, groups } = *caller;
    let chosen = || {
        let among = |wanted| groups.iter().filter(move |it| matter.contains(&Some(**it)) == wanted);
        let chosen: SmallVec<[u32; MAX_GROUPS]> =
            among(true).chain(among(false)).take(MAX_GROUPS).copied().collect();
        AuthSys::new(uid, gid, &chosen)
    };
    AuthSys::new(uid, gid, groups).or_else(chosen).map_or(Auth::None, Auth::Sys)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;

    use super::*;

    #[test]
    fn only_so_many_smb_calls_wait_for_an_upstream() {
        let (waiting, is_back) = (AtomicUsize::new(0), AtomicBool::new(false));
        let call = |will_block: &(dyn Fn() + Sync)| {
            let origin = Origin::Smb([192, 0, 2, 1].into(), "alice");
            let cx = Cx { origin, will_block, ..Cx::new(vfs::Caller::ROOT) };
            patiently(&cx, || if is_back.load(Relaxed) { Ok(()) } else { Err(Error::Delay) })
        };
        std::thread::scope(|scope| {
            let wait = || call(&|| _ = waiting.fetch_add(1, Relaxed));
            let waiters = Vec::from_iter((0..MAX_SMB_WAITERS).map(|_| scope.spawn(wait)));
            while waiting.load(Relaxed) < MAX_SMB_WAITERS {
                sleep(SMB_PAUSE);
            }
            // A second attempt would succeed.
            assert_eq!(call(&|| is_back.store(true, Relaxed)), Err(Error::Delay));
            waiters.into_iter().for_each(|waiter| assert_eq!(waiter.join().unwrap(), Ok(())));
        });
    }
}
