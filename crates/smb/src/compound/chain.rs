//! Running the requests of a record in order, with a break wherever one must wait.

use std::sync::Arc;
use std::time::Instant;

use activity::{Protocol, User};
use net::Outcome;

use super::replies::{Replies, write_error};
use super::route::Errand;
use super::{Fatal, Origin, Sender};
use crate::allowance::Portion;
use crate::call::{CREDIT_BYTES, Notes};
use crate::counting;
use crate::link::Link;
use crate::server::Server;
use crate::session::Session;
use crate::status::{Result, Status};
use crate::wire::{Command, Dialect, FileId, Flags, Header};

/// What a waiting request is taken to cost beside its bytes.
const WAITING_OVERHEAD: usize = 2048;

/// What a request leaves to a related one after it (MS-SMB2 3.3.5.2.7.2).
#[derive(Clone, Copy, Default)]
pub(super) struct Chain {
    /// The session and the tree.
    ids: Option<(u64, u32)>,
    file: Option<FileId>,
    /// Why there is no file. Other failures do not pass on.
    failure: Option<Status>,
}

/// A request that waits, with those that follow it.
struct Parked {
    server: Arc<Server>,
    link: Arc<Link>,
    sealed_by: Option<Arc<Session>>,
    chain: Chain,
    errand: Errand,
    messages: Vec<u8>,
    _counted: Portion,
}

enum Progress {
    Answered,
    /// With the room to wait in, unless it had that already.
    Waiting(Option<Portion>),
}

impl Chain {
    pub(super) fn run(
        self,
        from: Origin,
        messages: &mut [u8],
        mut replies: Replies,
    ) -> Result<Outcome, Fatal> {
        let is_single = split(messages)?.1 == messages.len();
        let from = Origin { splice: from.splice.filter(|_| is_single), ..from };
        self.run_all(from, messages, &mut replies)?;
        replies.finish()
    }

    fn run_all(
        mut self,
        from: Origin,
        mut messages: &mut [u8],
        replies: &mut Replies,
    ) -> Result<(), Fatal> {
        while !messages.is_empty() {
            let (header, len) = split(messages)?;
            let (mut errand, verdict) = self.accept(from, header, &mut messages[..len], replies)?;
            if header.command == Command::CANCEL {
                // It has no reply, and need not be signed. An async id is the message id.
                let id = header.async_id().unwrap_or(header.message_id);
                match verdict.ok().and_then(|()| from.link.note_cancel(id)) {
                    // What follows that request may cancel another, and so on to the stack's end.
                    Some(waker) if from.is_resumed => waker.fail(Status::CANCELLED),
                    Some(waker) => waker.cancel(),
                    None => {}
                }
            } else if let Progress::Waiting(Some(counted)) =
                self.answer(from, &mut errand, verdict, messages, replies)?
            {
                replies.send()?;
                let parked = Parked {
                    server: Arc::clone(from.server),
                    link: Arc::clone(from.link),
                    sealed_by: replies.sealed_by.clone(),
                    chain: self,
                    errand,
                    messages: messages.to_vec(),
                    _counted: counted,
                };
                parked.wait();
                break;
            }
            messages = &mut messages[len..];
        }
        Ok(())
    }

    /// The checks that are made once, when a request's turn first comes.
    fn accept(
        &mut self,
        from: Origin,
        mut header: Header,
        message: &mut [u8],
        replies: &Replies,
    ) -> Result<(Errand, Result<()>), Fatal> {
        let dialect = from.link.terms.get().map(|terms| terms.dialect);
        if dialect.is_none() != (header.command == Command::NEGOTIATE) {
            return Err(Fatal("NEGOTIATE must come first, and only once"));
        }
        let charge = if dialect > Some(Dialect::Smb202) { header.credit_charge.max(1) } else { 1 };
        if header.command != Command::CANCEL && !from.link.spend_credits(header.message_id, charge)
        {
            return Err(Fatal("a message id was never granted, or is used again"));
        }
        let mut verdict = Ok(());
        if !header.flags.contains(Flags::RELATED) {
            *self = Self::default();
        } else if let Some(ids) = self.ids {
            (header.session_id, header.tree_id) = ids;
            verdict = self.failure.map_or(Ok(()), Err);
        } else {
            verdict = Err(Status::INVALID_PARAMETER);
        }
        let sealed_by = replies.sealed_by.as_ref();
        // Some clients name no session when they cancel or echo.
        let needs_session = !matches!(header.command, Command::CANCEL | Command::ECHO);
        if sealed_by.is_some_and(|session| needs_session && session.id != header.session_id) {
            return Err(Fatal("a request is encrypted with another session's key"));
        }
        let sender = Sender::identify(from, &header, message, sealed_by).unwrap_or_else(|status| {
            verdict = Err(status);
            Sender::default()
        });
        header.flags.remove(Flags::ASYNC);
        let notes = Notes { inherited: self.file, ..Notes::default() };
        Ok((Errand { header, sender, notes }, verdict))
    }

    /// Runs the first of `messages` unless the verdict is against it, and adds its reply.
    fn answer(
        &mut self,
        from: Origin,
        errand: &mut Errand,
        verdict: Result<()>,
        messages: &[u8],
        replies: &mut Replies,
    ) -> Result<Progress, Fatal> {
        let (Header { command, message_id, credit_charge, .. }, len) = split(messages)?;
        let is_resumed = errand.notes.is_resumed;
        if command == Command::CREATE {
            replies.may_grant();
        }
        let out = &mut replies.begin(usize::from(credit_charge.max(1)) * CREDIT_BYTES as usize)?;
        let counted = activity::Call::begin(Protocol::Smb, from.arrived);
        if verdict == Err(Status::ACCESS_DENIED) && errand.sender.session.is_none() {
            activity::note_refusal(activity::Cause::BadCredentials);
        }
        let mut result = verdict.and_then(|()| errand.run(from, &messages[..len], out));
        let mut room = None;
        match result {
            Err(Status::CONNECTION_DISCONNECTED) => return Err(Fatal("its handshake is unsound")),
            Err(Status::PENDING) if is_resumed => {
                replies.abandon();
                return Ok(Progress::Waiting(None));
            }
            // The rest might wait for ever. Windows answers the same.
            Err(Status::PENDING) if command == Command::CHANGE_NOTIFY && len < messages.len() => {
                result = Err(Status::INTERNAL_ERROR);
            }
            Err(Status::PENDING) => {
                let allowance = &from.server.allowances.waiting_bytes;
                match allowance.take(from.link.address(), messages.len() + WAITING_OVERHEAD) {
                    Ok(portion) => room = Some(portion),
                    Err(status) => result = Err(status),
                }
            }
            _ => {}
        }
        if result.is_err() {
            from.splice.inspect(|splice| splice.truncate(0));
            write_error(out, &errand.notes.error_data.take());
        }
        let (status, mut header) = (result.unwrap_or_else(|status| status), errand.header);
        if is_resumed || room.is_some() {
            header.set_async_id(message_id);
        }
        let credits = if is_resumed { 0 } else { from.link.grant_credits(header.credits) };
        if room.is_some() {
            replies.commit(header, status, credits, None);
            return Ok(Progress::Waiting(room));
        }
        let session = errand.sender.session.as_ref();
        let user = session.map_or(User::Anonymous, |session| User::Name(&session.login.name));
        let sender = Some((from.link.address(), user));
        counted.end(counting::operation(command), sender, counting::failure(status));
        if status.is_error() {
            tracing::debug!("SMB {command:?} from {}: {status:?}", from.link.address());
        }
        replies.commit(header, status, credits, errand.sender.signer.clone());
        errand.notes.end();
        self.follow(errand, status);
        Ok(Progress::Answered)
    }

    fn follow(&mut self, errand: &Errand, status: Status) {
        let Header { command, flags, session_id, tree_id, .. } = errand.header;
        let is_orphan = flags.contains(Flags::RELATED) && self.ids.is_none();
        // Anyone on the way could put an unsigned request in front, and so choose the tree.
        let has_session = match command {
            Command::SESSION_SETUP => !status.is_error(),
            _ => errand.sender.session.is_some() && errand.sender.check_signed().is_ok(),
        };
        self.ids = (has_session && !is_orphan).then_some((session_id, tree_id));
        self.file = errand.notes.file.get().or(self.file);
        if command == Command::CREATE && status.is_error() {
            self.failure = Some(status);
        }
    }
}

impl Parked {
    fn wait(mut self) {
        let Header { message_id, tree_id, .. } = self.errand.header;
        let Some(waker) = self.errand.notes.waker.get().cloned() else {
            tracing::error!("an SMB request waits, and nothing can wake it");
            return self.link.connection.dismiss();
        };
        if !self.link.add_waiting(message_id, tree_id, &waker) {
            return;
        }
        let session = self.errand.sender.session.as_ref();
        if session.is_none_or(|session| session.tree(tree_id).is_err()) {
            waker.wake();
        }
        self.errand.notes.is_resumed = true;
        waker.park(move |verdict| self.resume(verdict));
    }

    fn resume(mut self, verdict: Result<()>) {
        match self.go_on(verdict) {
            Ok(Progress::Waiting(_)) => self.wait(),
            Ok(Progress::Answered) => self.link.remove_waiting(self.errand.header.message_id),
            Err(fatal) => {
                fatal.log(&self.link);
                self.link.connection.dismiss();
            }
        }
    }

    fn go_on(&mut self, verdict: Result<()>) -> Result<Progress, Fatal> {
        let Self { server, link, chain, errand, messages, .. } = self;
        let (will_block, arrived) = (&|| (), Instant::now());
        let from = Origin { server, link, will_block, arrived, splice: None, is_resumed: true };
        let mut buffer = Vec::new();
        let mut replies = Replies::new(link, self.sealed_by.clone(), &mut buffer);
        let progress = chain.answer(from, errand, verdict, messages, &mut replies)?;
        if matches!(progress, Progress::Answered) {
            let (_, len) = split(messages)?;
            chain.run_all(from, &mut messages[len..], &mut replies)?;
            replies.send()?;
        }
        Ok(progress)
    }
}

/// The header and the length of the first message.
fn split(messages: &[u8]) -> Result<(Header, usize), Fatal> {
    let header = Header::decode(messages).map_err(|_| Fatal("a header is malformed"))?;
    match header.next_command as usize {
        0 => Ok((header, messages.len())),
        next if next % 8 == 0 && (Header::LEN..messages.len()).contains(&next) => {
            Ok((header, next))
        }
        _ => Err(Fatal("the next request of a compound is out of place")),
    }
}
