//! EXCHANGE_ID and DESTROY_CLIENTID: how clients of version 4.1 and later come and go.

use std::sync::Arc;
use std::time::Instant;

use rpc::xdr::{Decoder, Encoder};

use super::client::Introduction;
use super::protection::Protected;
use super::registry::Registry;
use super::{Client, MAX_OPAQUE_LEN};
use crate::v4::compound::Compound;
use crate::v4::opcodes::{DESTROY_CLIENTID, EXCHANGE_ID};
use crate::v4::status::{Outcome, Status};

const NO_PNFS: u32 = 0x0001_0000;
const UPDATE: u32 = 0x4000_0000;
const CONFIRMED: u32 = 0x8000_0000;
/// Everything that a client may set.
const CLIENT_FLAGS: u32 = UPDATE | 0x0007_0103;

pub(super) fn exchange_id(
    compound: &mut Compound,
    args: &mut Decoder,
    out: &mut Encoder,
) -> Outcome {
    let (mut said, flags) = (compound.introduction(args)?, args.u32()?);
    said.protected = Protected::decode(args, &compound.call.auth)?;
    let _implementation = args.optional(|args| {
        Ok((args.opaque(MAX_OPAQUE_LEN)?, args.opaque(MAX_OPAQUE_LEN)?, args.fixed::<12>()?))
    })?;
    if flags & !CLIENT_FLAGS != 0 || said.owner.name.is_empty() {
        return Err(Status::Inval);
    }
    let mut registry = compound.server.clients.registry.write();
    if let Some(known) = registry.confirmed_of(&said.owner) {
        let refusal = if flags & UPDATE == 0 { Status::ClidInUse } else { Status::Perm };
        compound.require_maker(&known, EXCHANGE_ID).or(Err(refusal))?;
    }
    let (client, displaced) = if flags & UPDATE == 0 {
        introduce(&mut registry, said)?
    } else {
        (update(&registry, &said)?, None)
    };
    let is_confirmed = registry.is_confirmed(&client);
    drop(registry);
    compound.end_displaced(displaced);

    out.u64(client.id);
    out.u32(client.sessions.lock().next_creation());
    out.u32(NO_PNFS | if is_confirmed { CONFIRMED } else { 0 });
    Protected::encode(client.protected, out);
    out.u64(0); // The server's minor id, major id and scope.
    out.opaque(&compound.server.identity);
    out.opaque(&compound.server.identity);
    out.u32(0); // Nothing about the implementation.
    Ok(())
}

/// Cases 1 to 5 of RFC 8881, 18.35.4. Also returns a client that must be ended.
fn introduce(
    registry: &mut Registry,
    said: Introduction,
) -> Outcome<(Arc<Client>, Option<Arc<Client>>)> {
    let collision = match registry.confirmed_of(&said.owner) {
        Some(known) if known.principal != said.principal && known.has_state() => {
            return Err(Status::ClidInUse);
        }
        Some(known) if known.principal != said.principal => Some(known),
        Some(known) if known.verifier == said.verifier => return Ok((known, None)),
        Some(_) | None => None,
    };
    let client = registry.introduce(said, Instant::now())?;
    Ok((client, collision.filter(|known| registry.remove(known))))
}

/// Cases 6 to 9. There is nothing that an update could change.
fn update(registry: &Registry, said: &Introduction) -> Outcome<Arc<Client>> {
    match registry.confirmed_of(&said.owner) {
        None => Err(Status::NoEnt),
        Some(known) if known.verifier != said.verifier => Err(Status::NotSame),
        Some(known) if known.principal != said.principal => Err(Status::Perm),
        Some(known) => Ok(known),
    }
}

pub(super) fn destroy_clientid(
    compound: &mut Compound,
    args: &mut Decoder,
    _: &mut Encoder,
) -> Outcome {
    let id = args.u64()?;
    let mut registry = compound.server.clients.registry.write();
    let client = registry.get(id, &compound.claimant(), true)?;
    compound.require_maker(&client, DESTROY_CLIENTID)?;
    if client.has_state() || compound.session_client.as_ref().is_some_and(|own| own.id == id) {
        return Err(Status::ClientIdBusy);
    }
    let was_confirmed = registry.remove(&client);
    drop(registry);
    compound.end_displaced(was_confirmed.then_some(client));
    Ok(())
}
