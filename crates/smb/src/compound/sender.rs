//! Whose a request is (MS-SMB2 3.3.5.2.4).

use std::sync::Arc;

use super::Origin;
use crate::crypto::Signer;
use crate::handshake::setup::is_binding;
use crate::link::Channel;
use crate::session::Session;
use crate::status::{Result, Status};
use crate::wire::{Command, Flags, Header};

#[derive(Default)]
pub(crate) struct Sender {
    /// The one that the request names. Unless it [is proven](Self::is_proven), anyone could have.
    pub session: Option<Arc<Session>>,
    /// The key that the request's signature verified with, and that signs its reply.
    pub signer: Option<Arc<Signer>>,
    pub is_sealed: bool,
}

impl Sender {
    /// `sealed_by` is the session whose key opened the record.
    pub(super) fn identify(
        from: Origin,
        header: &Header,
        message: &mut [u8],
        sealed_by: Option<&Arc<Session>>,
    ) -> Result<Self> {
        if let Some(session) = sealed_by {
            return Ok(Self { session: Some(Arc::clone(session)), signer: None, is_sealed: true });
        }
        let mut channel = from.link.channel(header.session_id);
        if channel.is_none() && is_binding(header, message) {
            let session = from.server.sessions.lock().get(&header.session_id).cloned();
            let session = session.ok_or(Status::USER_SESSION_DELETED)?;
            channel = Some(Channel { signer: session.signer.clone(), session });
        }
        let is_signed = header.flags.contains(Flags::SIGNED);
        match channel {
            None if is_signed && header.command == Command::NEGOTIATE => {
                Err(Status::INVALID_PARAMETER)
            }
            None => Ok(Self::default()),
            Some(Channel { session, .. }) if !is_signed => {
                Ok(Self { session: Some(session), ..Self::default() })
            }
            Some(Channel { session, signer: Some(signer) }) if signer.verifies(header, message) => {
                Ok(Self { session: Some(session), signer: Some(signer), is_sealed: false })
            }
            Some(_) => {
                tracing::debug!("a request from {} has a bad signature", from.link.address());
                Err(Status::ACCESS_DENIED)
            }
        }
    }

    pub(crate) fn is_proven(&self) -> bool {
        self.is_sealed || self.signer.is_some()
    }

    /// Refuses a request that had to be signed and was not.
    pub(crate) fn check_signed(&self) -> Result<()> {
        let must_sign = self.session.as_ref().is_some_and(|session| session.must_sign);
        if must_sign && !self.is_proven() {
            activity::note_refusal(activity::Cause::WrongTransport);
            return Err(Status::ACCESS_DENIED);
        }
        Ok(())
    }
}
