//! SEQUENCE, and the operations that make, bind and end sessions.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Instant;

use net::Connection;
use rpc::xdr::{Decoder, Encoder};

use super::Client;
use super::back_channel::{BackChannel, Target};
use super::client::principal;
use super::session::{Channel, Sequenced, Session, SessionId, client_id};
use crate::v4::compound::Compound;
use crate::v4::opcodes::{BACKCHANNEL_CTL, BIND_CONN_TO_SESSION, CREATE_SESSION, DESTROY_SESSION};
use crate::v4::status::{Outcome, Status};

const WITH_BACK_CHANNEL: u32 = 0x2;
/// That, persistence and RDMA. The last two are never granted.
const CREATION_FLAGS: u32 = 0x7;

const FORE: u32 = 0x1;
const BACK: u32 = 0x2;
const FORE_OR_BOTH: u32 = 0x3;
const BACK_OR_BOTH: u32 = 0x7;

const CALLBACK_PATH_DOWN: u32 = 0x01;
const DELEGATION_REVOKED: u32 = 0x40;

impl Compound<'_> {
    fn session(&self, id: &SessionId) -> Outcome<(Arc<Client>, Arc<Session>)> {
        // Only a confirmed client has sessions.
        let client = self.server.clients.registry.read().find(client_id(id), true);
        // If its machine binds each connection, it is by those that its users are known.
        let is_known = |client: &Arc<Client>| {
            client.answers_to(&self.claimant()) || client.enforces(BIND_CONN_TO_SESSION)
        };
        let client = client.filter(is_known).ok_or(Status::BadSession)?;
        let session = client.sessions.lock().get(id)?;
        Ok((client, session))
    }

    fn connection(&self) -> Outcome<&Connection> {
        self.call.connection.ok_or(Status::Inval)
    }
}

/// Takes the number of operations in the call, and its size.
pub(in crate::v4) fn sequence(
    compound: &mut Compound,
    operations: u32,
    size: usize,
    args: &mut Decoder,
    out: &mut Encoder,
) -> Outcome<Sequenced> {
    let (id, sequence, slot) = (args.fixed()?, args.u32()?, args.u32()?);
    let (_highest_slot, cache) = (args.u32()?, args.bool()?);
    let (client, session) = compound.session(&id)?;
    let limits = session.fore;
    if size > limits.max_request as usize {
        return Err(Status::ReqTooBig);
    }
    if operations > limits.max_operations {
        return Err(Status::TooManyOps);
    }
    if !client.enforces(BIND_CONN_TO_SESSION) {
        session.associate(compound.connection()?);
    } else if !session.is_associated(compound.connection()?) {
        return Err(Status::ConnNotBoundToSession);
    }
    let sequenced = session.begin(slot, sequence, request_digest(compound, operations), cache)?;
    client.renew(Instant::now());

    out.fixed(&id);
    for word in [sequence, slot, limits.slots - 1, limits.slots - 1, status_flags(&client)] {
        out.u32(word);
    }
    compound.session_client = Some(client);
    Ok(sequenced)
}

/// Not of the arguments: a true retry may carry a newer state id. Whoever has proved something gets
/// an odd digest that nobody can work out, so that a cached reply goes to no one else.
fn request_digest(compound: &Compound, operations: u32) -> u64 {
    let (auth, visitor) = (&compound.call.auth, &compound.request.visitor);
    if visitor.security.is_kerberos() || !visitor.is_in_the_clear() {
        let transport = std::mem::discriminant(visitor.transport);
        compound.server.clients.hasher.hash_one((auth, transport, operations)) | 1
    } else {
        foldhash::fast::FixedState::default().hash_one((auth, operations)) << 1
    }
}

fn status_flags(client: &Client) -> u32 {
    let revoked = if client.files.lock().has_revoked() { DELEGATION_REVOKED } else { 0 };
    let sessions = client.sessions.lock();
    let had_path = sessions.open.iter().any(|session| session.back.lock().was_bound());
    let has_path = sessions.open.iter().any(|session| session.back.lock().is_up());
    revoked | if had_path && !has_path { CALLBACK_PATH_DOWN } else { 0 }
}

pub(super) fn create(compound: &mut Compound, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let (id, number, flags) = (args.u64()?, args.u32()?, args.u32()?);
    let (fore, back, target) =
        (Channel::decode(args)?, Channel::decode(args)?, Target::decode(args)?);
    if flags & !CREATION_FLAGS != 0 {
        return Err(Status::Inval);
    }
    let mut registry = compound.server.clients.registry.write();
    let client = registry.get(id, &compound.claimant(), true)?;
    let refusal =
        if registry.is_confirmed(&client) { Status::WrongCred } else { Status::ClidInUse };
    compound.require_maker(&client, CREATE_SESSION).or(Err(refusal))?;
    let mut sessions = client.sessions.lock();
    if let Some((_, result)) = sessions.last_creation.as_ref().filter(|(last, _)| *last == number) {
        out.fixed(result);
        return Ok(());
    }
    if !registry.is_confirmed(&client) && client.principal != principal(&compound.call.auth) {
        return Err(Status::ClidInUse);
    }
    if number != sessions.next_creation() {
        return Err(Status::SeqMisordered);
    }
    let (connection, back) = (compound.connection()?, back.within(1)?);
    let mut back_channel = BackChannel::new(compound.minor, target, &back);
    if flags & WITH_BACK_CHANNEL != 0 {
        back_channel.bind(connection);
    }
    let session = sessions.create(id, fore, back_channel, registry.reply_cache(&client))?;
    session.associate(connection);

    let start = out.position();
    out.fixed(&session.id);
    out.u32(number);
    out.u32(flags & WITH_BACK_CHANNEL);
    session.fore.encode(out);
    back.encode(out);
    sessions.last_creation = Some((number, out.buffer()[start..].to_vec()));
    client.renew(Instant::now());
    let displaced = registry.confirm(&client);
    drop((sessions, registry));
    compound.end_displaced(displaced);
    Ok(())
}

pub(super) fn destroy(compound: &mut Compound, args: &mut Decoder, _: &mut Encoder) -> Outcome {
    let (client, session) = compound.session(&args.fixed()?)?;
    compound.require_maker(&client, DESTROY_SESSION)?;
    if !session.is_associated(compound.connection()?) {
        return Err(Status::ConnNotBoundToSession);
    }
    client.sessions.lock().open.retain(|other| other.id != session.id);
    Ok(())
}

pub(super) fn bind_connection(
    compound: &mut Compound,
    args: &mut Decoder,
    out: &mut Encoder,
) -> Outcome {
    let (id, asked, _rdma) = (args.fixed()?, args.u32()?, args.bool()?);
    let direction = match asked {
        FORE | BACK => asked,
        FORE_OR_BOTH | BACK_OR_BOTH => FORE | BACK,
        _ => return Err(Status::BadXdr),
    };
    let ((client, session), connection) = (compound.session(&id)?, compound.connection()?);
    compound.require_maker(&client, BIND_CONN_TO_SESSION)?;
    session.associate(connection);
    if direction & BACK != 0 {
        session.back.lock().bind(connection);
    }
    out.fixed(&id);
    out.u32(direction);
    out.bool(false);
    Ok(())
}

/// It applies to all of the client's sessions on this connection, of which there is in practice one.
pub(super) fn control_back_channel(
    compound: &mut Compound,
    args: &mut Decoder,
    _: &mut Encoder,
) -> Outcome {
    let target = Target::decode(args)?.ok_or(Status::EncrAlgUnsupp)?;
    let client = compound.session_client.as_ref().ok_or(Status::OpNotInSession)?;
    compound.require_maker(client, BACKCHANNEL_CTL)?;
    let connection = compound.connection()?;
    for session in client.sessions.lock().open.iter().filter(|s| s.is_associated(connection)) {
        session.back.lock().retarget(target);
    }
    Ok(())
}
