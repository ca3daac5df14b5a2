//! SESSION_SETUP: a new session, another channel for one, or a login again (MS-SMB2 3.3.5.5).

use std::sync::Arc;

use super::{SIGNING_REQUIRED, Terms, Unfinished};
use crate::auth::{Asker, Exchange, Login, Step};
use crate::call::body;
use crate::compound::{Origin, Sender};
use crate::crypto::{Keying, Signing, random};
use crate::session::{Intent, Session};
use crate::status::{Result, Status};
use crate::tree::Ending;
use crate::wire::{Command, Header, Writer};

const BINDING: u8 = 1;
const IS_GUEST: u16 = 1;
const IS_NULL: u16 = 2;
/// Logins under way on one connection.
const MAX_UNFINISHED: usize = 16;

enum Purpose {
    New,
    Bind(Arc<Session>),
    Again(Arc<Session>),
}

/// One request.
struct Setup<'a> {
    from: Origin<'a>,
    terms: &'a Terms,
    message: &'a [u8],
    session_id: u64,
    token: &'a [u8],
    previous_session: u64,
    asks_for_signing: bool,
}

/// Whether the session is to be looked for on other connections.
pub(crate) fn is_binding(header: &Header, message: &[u8]) -> bool {
    let flags = || body(message, 25).and_then(|mut body| body.u8()).unwrap_or(0);
    header.command == Command::SESSION_SETUP && header.session_id != 0 && flags() & BINDING != 0
}

/// It gives `header` the session's id, and `sender` the key to sign the reply with.
pub(crate) fn session_setup(
    from: Origin,
    header: &mut Header,
    sender: &mut Sender,
    message: &[u8],
    out: &mut Writer,
) -> Result<Status> {
    let terms = from.link.terms.get().ok_or(Status::CONNECTION_DISCONNECTED)?;
    let mut body = body(message, 25)?;
    let (_flags, mode, _capabilities_and_channel) = (body.u8()?, body.u8()?, body.skip(8)?);
    let (offset, len, previous_session) = (body.u16()?, body.u16()?, body.u64()?);
    let token = body.buffer(offset, len)?;
    let purpose = match sender.session.clone() {
        Some(session) if is_binding(header, message) => {
            check_binding(from, terms, &session, sender)?;
            Purpose::Bind(session)
        }
        Some(session) => sender.check_signed().map(|()| Purpose::Again(session))?,
        None => Purpose::New,
    };
    let earlier = from.link.handshakes.lock().unfinished.remove(&header.session_id);
    if matches!(purpose, Purpose::New) && !earlier.as_ref().is_some_and(|it| it.is_new) {
        if header.session_id != 0 {
            return Err(Status::USER_SESSION_DELETED);
        }
        // Neither of the two reserved ids, and none that a client could guess.
        header.session_id = (u64::from_le_bytes(random()?) >> 1).max(1);
    }
    let asks_for_signing = (u16::from(mode) | terms.offer.security_mode) & SIGNING_REQUIRED != 0;
    let session_id = header.session_id;
    let setup =
        Setup { from, terms, message, session_id, token, previous_session, asks_for_signing };
    setup.step(earlier, &purpose, sender, out)
}

fn check_binding(from: Origin, terms: &Terms, session: &Session, sender: &Sender) -> Result<()> {
    let uses_gmac = (session.signing == Signing::Gmac, terms.signing == Signing::Gmac);
    let differs = (terms.dialect, terms.cipher) != (session.dialect, session.cipher);
    // A share admits a session by its address, so no channel may come from another.
    let is_out_of_place =
        from.link.address() != session.address || from.link.channel(session.id).is_some();
    match uses_gmac {
        (true, false) => Err(Status::REQUEST_OUT_OF_SEQUENCE),
        (false, true) => Err(Status::NOT_SUPPORTED),
        _ if !terms.dialect.is_smb3() => Err(Status::REQUEST_NOT_ACCEPTED),
        _ if session.signer.is_none() => Err(Status::NOT_SUPPORTED),
        _ if differs || sender.signer.is_none() => Err(Status::INVALID_PARAMETER),
        _ if is_out_of_place => Err(Status::REQUEST_NOT_ACCEPTED),
        _ => session.check(from.server, Intent::Use, from.arrived),
    }
}

impl Setup<'_> {
    fn step(
        &self,
        earlier: Option<Box<Unfinished>>,
        purpose: &Purpose,
        sender: &mut Sender,
        out: &mut Writer,
    ) -> Result<Status> {
        let Origin { server, link, will_block, .. } = self.from;
        let mut unfinished = earlier.map_or_else(|| self.begin(purpose), Ok)?;
        unfinished.transcript.add(self.message);
        // A guest gains nothing by taking over a session, since it stays its first user's.
        let may_be_guest = matches!(purpose, Purpose::Again(_))
            || server.exports.current().takes_guests_from(link.address(), will_block);
        let asker = Asker { address: link.address(), may_be_guest, will_block, sender: &**link };
        let step = unfinished.exchange.step(&server.auth, asker, self.token);
        if step.is_err() {
            activity::note_refusal(activity::Cause::FailedLogin);
        }
        if let (Err(_), Purpose::Again(session)) = (&step, purpose) {
            session.end(server, Ending::LoggedOff);
        }
        let (status, flags, token) = match step? {
            Step::Continue(token) => {
                link.handshakes.lock().unfinished.insert(self.session_id, unfinished);
                (Status::MORE_PROCESSING_REQUIRED, 0, token)
            }
            Step::Done { token, login, key } => {
                let (dialect, transcript) = (self.terms.dialect, &unfinished.transcript);
                let keying =
                    key.as_ref().map(|login_key| Keying { dialect, login_key, transcript });
                (Status::SUCCESS, self.finish(purpose, login, keying, sender)?, token)
            }
        };
        out.u16(9).u16(flags).u16(72).len16(token.len()).bytes(&token);
        out.zeros(token.is_empty().into());
        Ok(status)
    }

    fn begin(&self, purpose: &Purpose) -> Result<Box<Unfinished>> {
        let handshakes = self.from.link.handshakes.lock();
        if handshakes.unfinished.len() >= MAX_UNFINISHED {
            return Err(Status::INSUFFICIENT_RESOURCES);
        }
        let (transcript, is_new) = (handshakes.transcript.clone(), matches!(purpose, Purpose::New));
        Ok(Box::new(Unfinished { exchange: Exchange::default(), transcript, is_new }))
    }

    /// Returns the session's flags.
    fn finish(
        &self,
        purpose: &Purpose,
        login: Login,
        keying: Option<Keying>,
        sender: &mut Sender,
    ) -> Result<u16> {
        let Origin { server, link, .. } = self.from;
        let session = match purpose {
            Purpose::New => self.open(login, keying)?,
            Purpose::Bind(session) => {
                let keying = keying.filter(|_| session.login.is_same_user(&login));
                let signer = keying.ok_or(Status::ACCESS_DENIED)?.signer(self.terms.signing)?;
                session.bind(server, link, Some(Arc::new(signer)))?;
                Arc::clone(session)
            }
            Purpose::Again(session) => {
                session.renew(&login);
                Arc::clone(session)
            }
        };
        sender.signer = link.channel(session.id).and_then(|channel| channel.signer);
        Ok(match session.signer {
            Some(_) => 0,
            None if session.login.is_anonymous() => IS_NULL,
            None => IS_GUEST,
        })
    }

    fn open(&self, login: Login, keying: Option<Keying>) -> Result<Arc<Session>> {
        let (Origin { server, link, will_block, .. }, terms) = (self.from, self.terms);
        let signer = keying.as_ref().map(|keying| keying.signer(terms.signing)).transpose()?;
        let sealer = keying.zip(terms.cipher).map(|(keying, cipher)| keying.sealer(cipher));
        let session = Arc::new(Session {
            id: self.session_id,
            client_guid: terms.offer.guid,
            dialect: terms.dialect,
            address: link.address(),
            login,
            signing: terms.signing,
            cipher: terms.cipher,
            must_sign: signer.is_some() && (server.requires_signing || self.asks_for_signing),
            signer: signer.map(Arc::new),
            sealer: sealer.transpose()?,
            sequence: Default::default(),
            state: Default::default(),
            _counted: server.allowances.sessions.take(link.address(), 1)?,
        });
        session.renew(&session.login);
        let previous = server.sessions.lock().get(&self.previous_session).cloned();
        if let Some(previous) = previous.filter(|previous| previous.is_same_user(&session)) {
            will_block();
            previous.end(server, Ending::Lost);
        }
        server.sessions.lock().insert(session.id, Arc::clone(&session));
        session.bind(server, link, session.signer.clone())?;
        Ok(session)
    }
}
