//! CREATE (MS-SMB2 3.3.5.9).

mod admission;
mod asked;
mod contention;
mod contexts;
mod making;
mod reply;

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use vfs::Node;

use self::admission::Candidate;
use self::asked::{Asked, Sent};
use self::reply::{Action, Opened};
use super::lease::{LeaseName, Wish};
use super::open::Open;
use super::path::Suffix;
use super::{close, durable};
use crate::call::Call;
use crate::spelling::is_alike;
use crate::status::{Result, Status};
use crate::tree::Ending;
use crate::wire::{Flags, Writer};

/// How often a name may change hands during one request.
const ATTEMPTS: usize = 8;

pub(crate) fn create(call: &Call, out: &mut Writer) -> Result<()> {
    let sent = Sent::decode(call)?;
    let opened = match sent.contexts.reconnect {
        Some(claim) => {
            let key = sent.contexts.lease.and_then(|wish| wish.name.key());
            as_it_is(call, durable::reconnect(call, claim, key, &sent.name)?)
        }
        None => {
            let asked = sent.check()?;
            let call = &Call { cx: asked.options.terms(call.cx), ..*call };
            let mut attempts = (0..ATTEMPTS).filter_map(|_| attempt(call, &asked).transpose());
            call.outwait_delay(attempts.next().unwrap_or(Err(Status::OBJECT_NAME_COLLISION)))
        }
    };
    if call.tree.has_ended() {
        close::tree_ended(call.server, call.tree, Ending::Disconnected);
        return Err(Status::NETWORK_NAME_DELETED);
    }
    let opened = opened?;
    call.pass_on(opened.open.id);
    opened.put(call, &sent.contexts, out);
    Ok(())
}

/// `None` if the name has changed hands meanwhile.
fn attempt(call: &Call, asked: &Asked) -> Result<Option<Opened>> {
    let opens = &call.server.opens;
    let (holder, charge) = opens.charge(call.tree.id, call.link.address())?;
    let (id, unnamings) = (opens.new_id(), opens.unnamings.load(SeqCst));
    let spot = asked.path.walk(call.export, &call.cx)?;
    let found = spot.find(call.export, &call.cx)?;
    if let Some(node) = &found
        && let Some(earlier) = settle_with_earlier(call, asked, node)?
    {
        return as_it_is(call, earlier).map(Some);
    }
    let wish = fitting_wish(call, asked, asked.wish(id), found.as_ref())?;
    let is_new = found.is_none();
    let node = match found {
        Some(node) => node,
        None if !asked.disposition.creates() => return Err(Status::OBJECT_NAME_NOT_FOUND),
        None if asked.path.suffix == Suffix::Directory && !asked.wants_dir() => {
            return Err(Status::OBJECT_NAME_INVALID);
        }
        None => match making::make(call, asked, &spot) {
            Err(Status::OBJECT_NAME_COLLISION) => return Ok(None),
            made => made?,
        },
    };
    let file = opens.file_or_new(call.server, node.key);
    let mut turn = file.turn();
    // Names go during a turn, so from here on this one stays.
    if !is_new
        && opens.unnamings.load(SeqCst) != unnamings
        && spot.find(call.export, &call.cx)?.is_none_or(|now| now.id != node.id)
    {
        return Ok(None);
    }
    let (seen, candidate) =
        (node.attrs, Candidate { call, asked, id, spot, node, is_new, wish, holder, charge });
    let mut opened = candidate.admit(&mut turn)?;
    drop(turn);
    // A change between the look-up and the grant has broken no lease, so the reply must show it.
    let open = &opened.open;
    if !is_new && open.lease.is_some() && open.node(call).is_ok_and(|now| now.attrs != seen) {
        opened.facts = close::facts(call, open).unwrap_or(opened.facts);
    }
    Ok(Some(opened))
}

fn as_it_is(call: &Call, open: Arc<Open>) -> Result<Opened> {
    Ok(Opened { facts: close::facts(call, &open)?, open, action: Action::Opened })
}

/// Returns the open that this very request has made before, if it is being sent again. Ends those
/// of an application's former instance (MS-SMB2 3.3.5.9.10 and 3.3.5.9.13).
fn settle_with_earlier(call: &Call, asked: &Asked, node: &Node) -> Result<Option<Arc<Open>>> {
    let Some(new) = asked.contexts.durable.filter(|it| it.create_guid.is_some()) else {
        return Ok(None);
    };
    let Some(file) = call.server.opens.file(node.key) else { return Ok(None) };
    let others: Vec<_> =
        file.turn().opens().filter_map(|it| Some((it.durable?, Arc::clone(it)))).collect();
    for (old, open) in others {
        let tree = open.tree();
        if tree.session.client_guid == call.session.client_guid
            && old.create_guid == new.create_guid
        {
            let is_replay = call.header.flags.contains(Flags::REPLAY) && tree.id == call.tree.id;
            return if is_replay { Ok(Some(open)) } else { Err(Status::DUPLICATE_OBJECTID) };
        }
        let is_same_app = new.app_instance.is_some() && old.app_instance == new.app_instance;
        if is_same_app
            && tree.export_id == call.tree.export_id
            && tree.session.is_same_user(call.session)
        {
            close::end(&open).ok();
        }
    }
    Ok(None)
}

/// A lease key is for one file. If another protocol has given that file's name to a new one, the
/// client cannot know, and only goes without a lease.
fn fitting_wish(
    call: &Call,
    asked: &Asked,
    wish: Option<Wish>,
    found: Option<&Node>,
) -> Result<Option<Wish>> {
    let opens = &call.server.opens;
    let Some(key) = wish.and_then(|wish| wish.name.key()) else { return Ok(wish) };
    let place = opens.leases.lock().get(&key).copied();
    let elsewhere = place.filter(|(file, _)| found.is_none_or(|node| node.key != *file));
    let Some(file) = elsewhere.and_then(|(file, _)| opens.file(file)) else { return Ok(wish) };
    let is_named_otherwise = |open: &Arc<Open>| {
        open.lease == Some(LeaseName::Key(key)) && !is_alike(&open.path(), asked.path.file)
    };
    if file.turn().opens().any(is_named_otherwise) {
        Err(Status::INVALID_PARAMETER)
    } else {
        Ok(None)
    }
}
