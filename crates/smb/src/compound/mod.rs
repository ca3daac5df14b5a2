//! From a record to its replies: one request, or a compound of them (MS-SMB2 3.3.5.2).

mod chain;
mod replies;
mod route;
mod sender;

use std::sync::Arc;
use std::time::Instant;

use net::{Outcome, Splice};

use crate::crypto::Transform;
use crate::handshake::negotiate::{self, SMB1_MAGIC};
use crate::link::Link;
use crate::server::Server;
use crate::status::Status;
use crate::strangers;
use crate::wire::{Command, Header};
use chain::Chain;
use replies::Replies;
pub(crate) use sender::Sender;

/// Where a request came from, and the thread that runs it.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'a> {
    pub server: &'a Arc<Server>,
    pub link: &'a Arc<Link>,
    pub will_block: &'a dyn Fn(),
    pub arrived: Instant,
    pub splice: Option<&'a Splice<'a>>,
    /// Whether its compound has waited.
    pub is_resumed: bool,
}

/// Why a connection is closed with no reply.
struct Fatal(&'static str);

pub(crate) fn receive(from: Origin, record: &mut [u8], reply: &mut Vec<u8>) -> Outcome {
    open(from, record, reply).unwrap_or_else(|fatal| {
        fatal.log(from.link);
        Outcome::Close
    })
}

fn open(from: Origin, record: &mut [u8], reply: &mut Vec<u8>) -> Result<Outcome, Fatal> {
    let Origin { server, link, will_block, .. } = from;
    if link.terms.get().is_none()
        && let Err(refusal) = server.exports.current().admit_to_smb(link.address(), will_block)
    {
        activity::count_refusal(refusal.into());
        return Err(Fatal("no share lists its address"));
    }
    if record.len() > strangers::MAX_RECORD && link.is_stranger() {
        return Err(Fatal("it sent a long record before logging in"));
    }
    match record.first_chunk() {
        Some(&Header::MAGIC) => Chain::default().run(from, record, Replies::new(link, None, reply)),
        Some(&Transform::MAGIC) => {
            let channel = Transform::session_id(record).and_then(|id| link.channel(id));
            let session = channel.ok_or(Fatal("an encrypted record has no session"))?.session;
            let opened = session.sealer.as_ref().and_then(|sealer| sealer.open(record).ok());
            let messages = opened.ok_or(Fatal("an encrypted record does not verify"))?;
            Chain::default().run(from, messages, Replies::new(link, Some(session), reply))
        }
        Some(&SMB1_MAGIC) if link.spend_credits(0, 1) => {
            let mut replies = Replies::new(link, None, reply);
            negotiate::move_up(from, record, &mut replies.begin(0)?)
                .map_err(|_| Fatal("it offers no dialect of SMB 2 or 3"))?;
            let header = Header { message_id: 0, ..Header::unsolicited(Command::NEGOTIATE) };
            replies.commit(header, Status::SUCCESS, link.grant_credits(1), None);
            replies.finish()
        }
        _ => Err(Fatal("a record is not SMB 2 or 3")),
    }
}

impl Fatal {
    fn log(&self, link: &Link) {
        tracing::debug!("ending SMB with {}: {}", link.connection.peer(), self.0);
    }
}
