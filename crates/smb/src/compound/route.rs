//! Checking a request's session and tree, on the way to its handler.

use std::sync::Arc;

use vfs::Cx;

use super::{Origin, Sender};
use crate::call::{Call, Notes, Request, body};
use crate::dispatch;
use crate::handshake::{connect, negotiate, setup, validate};
use crate::session::{Intent, Session};
use crate::status::{Result, Status};
use crate::tree::Ending;
use crate::wire::{Command, Header, Writer};

const UNLOCK: u32 = 4;
const CHANGES: [Command; 3] = [Command::WRITE, Command::SET_INFO, Command::IOCTL];

/// A request, and what the reply needs to know of it.
pub(super) struct Errand {
    /// With the ids that it has inherited or made.
    pub header: Header,
    pub sender: Sender,
    pub notes: Notes,
}

impl Errand {
    /// Returns the status of the reply that it has written.
    pub(super) fn run(&mut self, from: Origin, message: &[u8], out: &mut Writer) -> Result<Status> {
        match self.header.command {
            Command::NEGOTIATE => negotiate::negotiate(from, message, out)?,
            Command::SESSION_SETUP => {
                return setup::session_setup(
                    from,
                    &mut self.header,
                    &mut self.sender,
                    message,
                    out,
                );
            }
            Command::ECHO => acknowledge(message, out)?,
            command => {
                let session = self.sender.session.clone().ok_or(Status::USER_SESSION_DELETED)?;
                self.sender.check_signed()?;
                session.check(from.server, intent(command, message), from.arrived)?;
                self.in_session(from, &session, message, out)?;
            }
        }
        Ok(self.notes.status.take().unwrap_or(Status::SUCCESS))
    }

    fn in_session(
        &mut self,
        from: Origin,
        session: &Arc<Session>,
        message: &[u8],
        out: &mut Writer,
    ) -> Result<()> {
        match self.header.command {
            Command::LOGOFF => {
                acknowledge(message, out)?;
                session.end(from.server, Ending::LoggedOff);
            }
            Command::TREE_CONNECT => {
                self.header.tree_id =
                    connect::tree_connect(from, session, &self.sender, message, out)?;
            }
            _ => self.on_tree(from, session, message, out)?,
        }
        Ok(())
    }

    fn on_tree(
        &self,
        from: Origin,
        session: &Arc<Session>,
        message: &[u8],
        out: &mut Writer,
    ) -> Result<()> {
        let Origin { server, link, will_block, arrived, splice, .. } = from;
        let (sender, tree) = (&self.sender, &session.tree(self.header.tree_id)?);
        let table = &*server.exports.current();
        let share = tree.admit(server, table, will_block)?;
        share.iter().for_each(|share| share.note_call());
        if share.as_ref().is_some_and(|share| {
            (share.must_seal() && !sender.is_sealed) || (share.must_sign() && !sender.is_proven())
        }) {
            activity::note_refusal(activity::Cause::WrongTransport);
            return Err(Status::ACCESS_DENIED);
        }
        let request = &Request {
            server,
            table,
            link,
            session,
            tree,
            will_block,
            dialect: session.dialect,
            header: self.header,
            message,
            splice: splice.filter(|_| !sender.is_proven()),
            notes: &self.notes,
        };
        match share.as_deref() {
            _ if self.header.command == Command::TREE_DISCONNECT => {
                acknowledge(message, out).map(|()| tree.end(server, Ending::Disconnected))
            }
            _ if validate::is_asked(request) => validate::validate(request, out),
            None => dispatch::on_pipes(request, out),
            Some(export) => {
                let is_sequenced =
                    session.dialect.is_smb3() && CHANGES.contains(&self.header.command);
                let _running =
                    is_sequenced.then(|| session.sequence.begin(&self.header)).transpose()?;
                let cx = Cx {
                    durable: export.options().sync,
                    through_open: true,
                    will_block,
                    arrived: Some(arrived),
                    sender: Some(&**link),
                    ..session.cx()
                };
                dispatch::on_share(&Call { request, export, fs: &**export.fs(), cx }, out)
            }
        }
    }
}

fn intent(command: Command, message: &[u8]) -> Intent {
    let first_lock = || body(message, 48).and_then(|mut it| it.skip(38).and_then(|()| it.u32()));
    match command {
        Command::CREATE | Command::TREE_CONNECT => Intent::Open,
        Command::LOGOFF | Command::CLOSE => Intent::Release,
        Command::LOCK if first_lock() == Ok(UNLOCK) => Intent::Release,
        _ => Intent::Use,
    }
}

/// For the commands whose request and reply are both empty.
fn acknowledge(message: &[u8], out: &mut Writer) -> Result<()> {
    body(message, 4)?;
    out.u16(4).u16(0);
    Ok(())
}
