//! Making one call on a caller's behalf.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rpc::client::{self, Outgoing, Procedure, new_xid};
use rpc::xdr::{Decoder, Encoder, Garbage};
use rpc::{Auth, AuthSys, Refusal};
use smallvec::SmallVec;
use vfs::{Caller, Cx, Error, Origin, Recent, Result};

use super::Remote;
use super::link::PATIENCE;
use super::nodes::File;
use super::wire::{self, CREATE, Handle, LINK, MKNOD, NFS};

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
}

impl<'a> Request<'a> {
    pub(super) fn on(handle: &'a Handle, procedure: Procedure) -> Self {
        Self { procedure, handle, groups: [None; 3], data: &[] }
    }

    pub(super) fn to(file: &'a File, procedure: Procedure) -> Self {
        Self::on(&file.handle, procedure).minding(Some(file.attrs.gid))
    }

    pub(super) fn minding(mut self, gid: Option<u32>) -> Self {
        self.groups.iter_mut().filter(|it| it.is_none()).take(1).for_each(|free| *free = gid);
        self
    }

    fn is_among(&self, first: Procedure, last: Procedure) -> bool {
        self.procedure.program == NFS
            && (first.number..=last.number).contains(&self.procedure.number)
    }
}

pub(super) struct Calls {
    /// The xids of creations that got no reply, by a digest of the call. The client's next try is
    /// sent under the same one, so that the upstream does not take it for a second creation.
    unanswered: Mutex<Recent<blake3::Hash, (u32, Instant)>>,
    complained_at: Mutex<Option<Instant>>,
}

impl Calls {
    pub(super) fn new() -> Self {
        Self {
            unanswered: Mutex::new(Recent::new(MAX_UNANSWERED)),
            complained_at: Mutex::new(None),
        }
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

        let creates = request.is_among(CREATE, MKNOD) || request.is_among(LINK, LINK);
        let digest = creates.then(|| blake3::hash(&head));
        let earlier = digest.and_then(|digest| self.calls.unanswered.lock().remove(&digest));
        let (xid, first_sent) = earlier
            .filter(|(_, first_sent)| first_sent.elapsed() < REMEMBERED_FOR)
            .unwrap_or_else(|| (new_xid(), Instant::now()));
        Encoder::new(&mut head).patch_u32(0, xid);

        let patience = if request.is_among(CREATE, LINK) { PATIENCE_WITH_NAMES } else { PATIENCE };
        let call = Outgoing { xid, head: &head, tail: request.data, patience };
        let reply = patiently(cx, || self.link.call(cx, call).ok_or(Error::Delay));
        if let (Err(_), Some(digest)) = (&reply, digest) {
            self.calls.unanswered.lock().insert(digest, (xid, first_sent));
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

/// Tries again after a `Delay`, for a client that cannot be told to.
pub(super) fn patiently<T>(cx: &Cx, attempt: impl Fn() -> Result<T>) -> Result<T> {
    static WAITERS: AtomicUsize = AtomicUsize::new(0);
    let is_delayed = |outcome: &Result<T>| matches!(outcome, Err(Error::Delay));
    let mut outcome = attempt();
    if !is_delayed(&outcome) || !matches!(cx.origin, Origin::Smb(..)) {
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
