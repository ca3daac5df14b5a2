//! Whether an OPEN comes with a delegation.
//!
//! A delegation lets no user of a client past permissions or cloaking. Its ACE spares nobody the
//! ACCESS call, each READ is judged by its caller, and a change to the file or to the exports
//! recalls it. It does let the client trust its cached look-ups, which `no_client_cache` forbids,
//! and open the file without asking, which would outlast a grant.

use std::ptr;
use std::time::Instant;

use rpc::xdr::Encoder;
use vfs::{Attrs, Rights};

use super::arguments::{Asked, Claim};
use super::creation::Creation;
use crate::request::File;
use crate::v4::clients::Client;
use crate::v4::compound::Compound;
use crate::v4::files::delegations::{Held, Recall};
use crate::v4::files::share::Want;
use crate::v4::files::stateid::StateId;
use crate::v4::files::table::Files;

pub(super) enum Offer {
    Read { id: StateId, is_recalled: bool },
    Withheld(Why),
}

/// `why_no_delegation4`.
#[derive(Clone, Copy)]
pub(super) enum Why {
    NotWanted = 0,
    Contention = 1,
    Resource = 2,
    NoWriteDelegations = 4,
    Cancelled = 7,
}

/// `files` stays locked from the grant until it is on the books, where a recall must find it.
pub(super) fn make(
    compound: &Compound,
    client: &Client,
    files: &mut Files,
    file: &File,
    open: StateId,
    asked: &Asked,
) -> Offer {
    // The file may have changed while the server was down, so what is reclaimed must be returned
    // at once (RFC 7530, 10.2.1).
    let is_recalled = asked.claim == Claim::Previous { was_delegated: true };
    let is_fresh = asked.claim == Claim::Fresh && client.can_be_called_back();
    let is_possible = (is_fresh || is_recalled)
        && !file.export.options().no_client_cache
        && !file.export.options().needs_grant(file.export.flavour)
        && ptr::eq(compound.request.table, &**compound.server.exports.current())
        && !files.has_revoked();
    // An exclusive creation goes on to set the times.
    let will_change = asked.share.access.contains(Rights::WRITE)
        || asked.creation.as_ref().is_some_and(Creation::is_exclusive);
    Offer::Withheld(match asked.want {
        Want::Nothing => Why::NotWanted,
        Want::Cancel => Why::Cancelled,
        Want::Write => Why::NoWriteDelegations,
        _ if !is_possible => Why::Resource,
        _ if will_change || files.delegations.covers(file.node.key) => Why::Contention,
        _ => match grant(client, files, open, compound.minor, is_recalled) {
            Some(id) if is_as_found(compound, file, asked.name) => {
                return Offer::Read { id, is_recalled };
            }
            Some(id) => {
                files.delegations.remove(id.serial);
                Why::Contention
            }
            None => Why::Contention,
        },
    })
}

/// A change between the look-up and the grant recalls nothing. The client would go on trusting the
/// name and the attributes from before it, for as long as it kept the delegation.
fn is_as_found(compound: &Compound, file: &File, name: Option<&[u8]>) -> bool {
    let found = &file.node;
    let now = match name {
        Some(name) => compound.lookup_file(name).ok().map(|file| file.node),
        None => file.fs().resolve(&file.cx, &found.id).ok(),
    };
    now.is_some_and(|now| {
        now.id == found.id && now.attrs == Attrs { atime: now.attrs.atime, ..found.attrs }
    })
}

fn grant(
    client: &Client,
    files: &mut Files,
    open: StateId,
    minor: u32,
    is_recalled: bool,
) -> Option<StateId> {
    let handle = files.confirmed_open(open.serial).ok()?.stamp.handle;
    let stamp = files.new_stamp(client.id, handle);
    let state = files.confirmed_open(open.serial).ok()?;
    let (id, open, user) = (stamp.id, state.open(), state.user().into());
    let recall = Recall::from(client.recaller(id, handle));
    let on_conflict = recall.clone();
    let (key, _grant) = (open.key(), open.delegate(Box::new(move || on_conflict()))?);
    let (recalled_at, can_be_freed) = (is_recalled.then(Instant::now), minor > 0);
    files.delegations.insert(Held { stamp, key, user, recall, recalled_at, can_be_freed, _grant });
    Some(id)
}

impl Offer {
    /// Encodes `open_delegation4`. Only a client that said what it wants is told why not.
    pub(super) fn encode(&self, out: &mut Encoder, want: Want) {
        match *self {
            Self::Read { id, is_recalled } => {
                out.u32(1);
                id.encode(out);
                out.bool(is_recalled);
                // An ACE that allows nothing.
                out.fixed(&[0; 12]);
                out.opaque(b"EVERYONE@");
            }
            Self::Withheld(_) if want == Want::Unsaid => out.u32(0),
            Self::Withheld(why) => {
                out.u32(3);
                out.u32(why as u32);
                if let Why::Contention | Why::Resource = why {
                    // Nor will one be offered later.
                    out.bool(false);
                }
            }
        }
    }
}
