//! Whether a caller may lock a file.

use std::net::SocketAddr;

use exports::{Obstacle, Pass, Table, Visitor};
use net::{Certified, Transport};
use rpc::{Auth, Call};
use rules::IdMap;
use vfs::{Caller, Error, LockMode, Opened, Rights};

use super::Nlm;
use crate::counting;
use crate::credentials::{Credentials, Shown, transport_of};
use crate::request::Request;

/// All of a call that admission depends on, so that a request that has waited can be judged anew.
#[derive(Clone)]
pub(super) struct Applicant {
    shown: Shown,
    peer: SocketAddr,
}

#[derive(Clone, Copy)]
pub(super) struct Application<'a> {
    pub handle: &'a [u8],
    pub access: Rights,
    /// It is a reclaim, during grace, by a host that is on record.
    pub is_awaited: bool,
    pub will_block: &'a dyn Fn(),
}

/// The file, and the job grant on which the caller has it, if any.
pub(super) type Admission = Result<(Box<dyn Opened>, Option<Pass>), Obstacle>;

impl Applicant {
    pub(super) fn of(call: &Call) -> Self {
        Self { shown: Shown::new(&call.auth, transport_of(call)), peer: call.peer }
    }

    pub(super) fn user(&self) -> String {
        counting::user(&self.shown.auth()).to_string()
    }

    pub(super) fn admit(&self, nlm: &Nlm, asked: Application) -> Admission {
        let table = nlm.exports.current();
        let export = table.export_id(asked.handle)?;
        let uid = match self.shown.auth() {
            Auth::Sys(sys) => Some(sys.uid),
            Auth::None => Some(Caller::UNKNOWN.uid),
            Auth::Gss { .. } => None,
        };
        let Some(voucher) = uid.and_then(|uid| nlm.vouchers.find(self.peer.ip(), export, uid))
        else {
            return self.on_its_own(&table, asked);
        };
        let (auth, transport) = (voucher.auth(), &voucher.transport);
        let credentials = Credentials::new(&auth, self.peer, transport, &table, asked.will_block);
        self.open(&Request::new(&table, &credentials, false), asked)
            .or_else(|obstacle| self.on_its_own(&table, asked).or(Err(obstacle)))
    }

    /// `insecure_locks` waives credentials and the file's permissions, and nothing else. A reclaim is
    /// taken at its word, since vouchers do not outlive the server.
    fn on_its_own(&self, table: &Table, asked: Application) -> Admission {
        let (auth, transport) = (self.shown.auth(), &self.shown.transport);
        let credentials = Credentials::new(&auth, self.peer, transport, table, asked.will_block);
        let request = Request::new(table, &credentials, false);
        let (export, _) = table.admit(asked.handle, &request.to_mount().visitor)?;
        let (options, mut visitor) = (export.options(), request.visitor);
        let is_believed = asked.is_awaited && matches!(auth, Auth::Sys(_));
        let nameless = Transport::Mutual(Certified::new([""; 0]));
        if is_believed && !options.transports.allow(transport) {
            visitor.transport = &nameless;
        }
        let is_offered = export.flavour.security == visitor.security;
        if is_offered || (options.secure_locks && !is_believed) {
            return self.open(&Request { visitor, ..request }, asked);
        }
        let flavour = options.flavours.iter().find(|it| !it.read_only).unwrap_or(export.flavour);
        let claimed = (is_believed && flavour.security.is_kerberos())
            .then(|| IdMap { logins: false, ..flavour.ids.clone() }.caller(&request.caller));
        let claimed = claimed.flatten().filter(|claimed| !claimed.anonymous);
        let caller = claimed.as_ref().map_or(Caller::UNKNOWN, |claimed| claimed.as_caller());
        let visitor = Visitor { security: flavour.security, uid: Some(caller.uid), ..visitor };
        self.open(&Request { visitor, caller, ..request }, asked)
    }

    fn open(
        &self,
        request: &Request,
        Application { handle, access, .. }: Application,
    ) -> Admission {
        let file = request.open(handle)?;
        if !matches!(self.shown.auth(), Auth::Gss { .. }) {
            file.export.check_port(&request.visitor)?;
        }
        let checked = if file.export.options().secure_locks { access } else { Rights::empty() };
        let opened = file.fs().open(&file.cx, &file.node, checked).and_then(|opened| {
            let is_barred = access.contains(Rights::WRITE) && file.export.flavour.read_only;
            if is_barred { Err(Error::ReadOnly) } else { Ok(opened) }
        });
        if matches!(opened, Err(Error::ReadOnly)) {
            file.export.note_read_only(&request.visitor);
        }
        Ok((opened?, file.export.pass(&request.visitor)))
    }
}

/// As fcntl(2) has it.
pub(super) fn access_for(mode: LockMode) -> Rights {
    match mode {
        LockMode::Shared => Rights::READ,
        LockMode::Exclusive => Rights::WRITE,
    }
}
