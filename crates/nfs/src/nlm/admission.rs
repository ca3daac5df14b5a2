//! Whether a caller may lock a file.

use std::net::SocketAddr;
use std::time::Instant;

use exports::{Obstacle, Table, Visitor};
use rpc::{Auth, Call};
use vfs::{Error, LockMode, Opened, Rights};

use crate::request::Request;

/// All of a call that admission depends on, so that a request that has waited can be judged anew.
#[derive(Clone, Copy)]
pub(super) struct Applicant {
    auth: Auth,
    peer: SocketAddr,
    local: SocketAddr,
}

impl Applicant {
    pub(super) fn of(call: &Call) -> Self {
        Self { auth: call.auth, peer: call.peer, local: call.local }
    }

    /// `insecure_locks` waives credentials and the file's permissions, and nothing else.
    pub(super) fn admit(
        self,
        table: &Table,
        handle: &[u8],
        access: Rights,
        will_block: &dyn Fn(),
    ) -> Result<Box<dyn Opened>, Obstacle> {
        let Self { auth, peer, local } = self;
        let call = Call {
            xid: 0,
            version: 0,
            procedure: 0,
            auth,
            peer,
            local,
            connection: None,
            will_block,
            arrived: Instant::now(),
        };
        let mut request = Request::new(table, &call, false);
        if auth == Auth::None {
            let (export, _) =
                table.admit(handle, &Visitor { mounting: true, ..request.visitor })?;
            if !export.options().secure_locks {
                request.visitor.security = export.flavour.security;
            }
        }
        let file = request.open(handle)?;
        let checked = if file.export.options().secure_locks { access } else { Rights::empty() };
        let opened = file.fs().open(&file.cx, &file.node, checked).and_then(|opened| {
            let is_barred = access.contains(Rights::WRITE) && file.export.flavour.read_only;
            if is_barred { Err(Error::ReadOnly) } else { Ok(opened) }
        });
        if matches!(opened, Err(Error::ReadOnly)) {
            file.export.note_read_only(&request.visitor);
        }
        Ok(opened?)
    }
}

/// As fcntl(2) has it.
pub(super) fn access_for(mode: LockMode) -> Rights {
    match mode {
        LockMode::Shared => Rights::READ,
        LockMode::Exclusive => Rights::WRITE,
    }
}
