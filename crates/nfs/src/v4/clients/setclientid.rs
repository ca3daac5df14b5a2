//! SETCLIENTID, SETCLIENTID_CONFIRM and RENEW: how version 4.0 clients come and stay.

use std::time::Instant;

use rpc::portmap::parse_universal;
use rpc::xdr::{Decoder, Encoder};

use super::MAX_OPAQUE_LEN;
use super::callbacks::CallbackService;
use super::client::{Introduction, Owner, principal};
use super::registry::random;
use crate::v4::compound::Compound;
use crate::v4::status::{Outcome, Status};

impl Compound<'_> {
    /// `nfs_client_id4` or `client_owner4`.
    pub(super) fn introduction(&self, args: &mut Decoder) -> Outcome<Introduction> {
        let (verifier, name) = (args.fixed()?, args.opaque(MAX_OPAQUE_LEN)?);
        self.request.table.admit_address(&self.request.visitor)?;
        let origin = self.claimant().origin();
        let owner = Owner { origin, uses_sessions: self.minor > 0, name: name.into() };
        let (principal, address) = (principal(&self.call.auth), self.call.peer.ip());
        Ok(Introduction { owner, verifier, principal, address, protected: None })
    }
}

pub(super) fn setclientid(
    compound: &mut Compound,
    args: &mut Decoder,
    out: &mut Encoder,
) -> Outcome {
    let said = compound.introduction(args)?;
    let (program, _netid) = (args.u32()?, args.opaque(MAX_OPAQUE_LEN)?);
    let (address, ident) = (args.opaque(MAX_OPAQUE_LEN)?, args.u32()?);
    if said.owner.name.is_empty() {
        return Err(Status::Inval);
    }
    // A client that names another machine, or that is behind NAT, gets no callbacks.
    let address = parse_universal(address)
        .filter(|named| named.ip().to_canonical() == compound.call.peer.ip() && named.port() != 0);
    // Nor does one that has a right to expect them under Kerberos or TLS (RFC 7530, 3.3.3).
    let visitor = &compound.request.visitor;
    let address = address.filter(|_| !visitor.security.is_kerberos() && visitor.is_in_the_clear());
    let service = address.map(|address| CallbackService { address, program, ident });

    let mut registry = compound.server.clients.registry.write();
    let client = match registry.confirmed_of(&said.owner) {
        Some(known) if known.principal != said.principal && known.has_state() => {
            // Whoever uses the name is at the caller's own address.
            out.opaque(b"");
            out.opaque(b"");
            compound.keep_result = true;
            return Err(Status::ClidInUse);
        }
        Some(known) if (known.principal, known.verifier) == (said.principal, said.verifier) => {
            registry.remove_unconfirmed(&said.owner);
            known
        }
        _ => registry.introduce(said, Instant::now())?,
    };
    let token = random();
    client.outbox.propose(token, service);
    out.u64(client.id);
    out.u64(token);
    Ok(())
}

pub(super) fn confirm(compound: &mut Compound, args: &mut Decoder, _: &mut Encoder) -> Outcome {
    let (id, token) = (args.u64()?, args.u64()?);
    let mut registry = compound.server.clients.registry.write();
    let client = registry.get(id, &compound.claimant(), false)?;
    if client.principal != principal(&compound.call.auth) {
        return Err(Status::ClidInUse);
    }
    if !client.outbox.accept(token) {
        return Err(Status::StaleClientId);
    }
    client.renew(Instant::now());
    let displaced = registry.confirm(&client);
    drop(registry);
    compound.end_displaced(displaced);
    Ok(())
}

pub(super) fn renew(compound: &mut Compound, args: &mut Decoder, _: &mut Encoder) -> Outcome {
    let client = compound.client(args.u64()?)?;
    let holds_delegations = client.files.lock().has_delegations();
    if holds_delegations && !client.can_be_called_back() { Err(Status::CbPathDown) } else { Ok(()) }
}
