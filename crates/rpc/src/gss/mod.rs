//! RPCSEC_GSS version 1 with Kerberos (RFC 2203, RFC 2623).

mod body;
mod complaints;
mod contexts;
mod credential;
mod envelope;
mod initiator;
mod window;

use std::cell::Cell;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use krb5::Context;
use net::Outcome;
use parking_lot::RwLock;
use sys::gss::{Accepted, Acceptor};
pub use sys::gss::{Cause, Error, Login};

use self::complaints::Complaints;
use self::contexts::{Contexts, Established};
pub use self::credential::RPCSEC_GSS;
use self::credential::{Credential, MAX_SEQUENCE, Step};
pub(crate) use self::envelope::Envelope;
pub use self::initiator::{Initiator, Sent};
use self::window::Stale;
use crate::auth::{AUTH_NONE, MAX_AUTH_BODY};
use crate::dispatcher::Origin;
use crate::message::{NULL, encode_reply, encode_verified_reply};
use crate::xdr::{Decoder, Encoder, Garbage};
use crate::{Auth, AuthError, Protection, Refusal};

/// The service whose keys count (RFC 2623, section 4).
const SERVICE: &str = "nfs";
/// The longest token that makes a context. Active Directory's grow with a user's groups, and
/// Windows allows no more than this.
const MAX_TOKEN: usize = 64 << 10;
/// The longest name of a client, with its realm.
const MAX_PRINCIPAL: usize = 1024;
/// Protecting this much takes long enough to let the connection's other calls go on meanwhile.
const LONG_BODY: usize = 16 << 10;

/// The server's keys and contexts. It refuses every call until it has been opened.
#[derive(Default)]
pub struct Gss {
    acceptor: RwLock<Option<Arc<Acceptor>>>,
    contexts: Contexts,
    complaints: Complaints,
}

/// A call with RPCSEC_GSS credentials, read as far as its arguments.
#[derive(Clone, Copy)]
pub(crate) struct Message<'a> {
    pub(crate) xid: u32,
    pub(crate) procedure: u32,
    /// Whether the program and its version are served.
    pub(crate) program: Result<(), Refusal>,
    /// The whole record, and the part of it that starts with the credentials.
    pub(crate) record: &'a [u8],
    pub(crate) rest: &'a [u8],
}

/// What the verifier vouches for, the verifier, and what follows it.
struct Parts<'a> {
    credential: Credential<'a>,
    header: &'a [u8],
    verifier: (u32, &'a [u8]),
    body: &'a [u8],
}

thread_local! {
    /// Where arguments are decrypted, as a record shares its buffer with others.
    static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

impl Gss {
    /// Accepts tickets for any `nfs/` key in the keytab, which is read anew for each. `replays` is
    /// a file for the library's record of tokens seen. Contexts that exist are kept.
    pub fn open(&self, keytab: &Path, replays: Option<&Path>) -> Result<(), Error> {
        let acceptor = Acceptor::new(SERVICE, keytab, replays)?;
        *self.acceptor.write() = Some(Arc::new(acceptor));
        Ok(())
    }

    /// Answers a control message, or has `run` write the plain reply to a call that has passed
    /// every check.
    pub(crate) fn answer(
        &self,
        origin: &Origin,
        message: Message,
        out: &mut Encoder,
        run: impl FnOnce(Auth, &Envelope, &[u8], &mut Encoder) -> Outcome,
    ) -> Outcome {
        let outcome = self.split(message).map_err(Refusal::Auth).and_then(|parts| {
            match (parts.credential.step, message.procedure) {
                (Step::Data, _) | (Step::Destroy, NULL) => {
                    self.exchange(origin, message, &parts, out, run).map_err(Refusal::Auth)
                }
                (Step::Init, NULL) => message.program.and_then(|()| {
                    self.create(origin, message.xid, &parts, out).map(|()| Outcome::Reply)
                }),
                // There are no half-made contexts to continue.
                _ => Err(Refusal::Auth(AuthError::BAD_CREDENTIALS)),
            }
        });
        outcome.unwrap_or_else(|refusal| {
            if matches!(refusal, Refusal::Auth(_)) {
                activity::count_refusal(activity::Cause::BadCredentials);
            }
            encode_reply(message.xid, Err(refusal), out);
            Outcome::Reply
        })
    }

    fn split<'a>(&self, message: Message<'a>) -> Result<Parts<'a>, AuthError> {
        if self.acceptor.read().is_none() {
            return Err(AuthError::BAD_CREDENTIALS);
        }
        let rest = &mut Decoder::new(message.rest);
        let credential = Credential::decode(rest)?;
        let header = &message.record[..message.record.len() - rest.rest().len()];
        let (Ok(flavour), Ok(verifier)) = (rest.u32(), rest.opaque(MAX_AUTH_BODY)) else {
            return Err(AuthError::BAD_VERIFIER);
        };
        Ok(Parts { credential, header, verifier: (flavour, verifier), body: rest.rest() })
    }

    /// Section 5.2.
    fn create(
        &self,
        origin: &Origin,
        xid: u32,
        parts: &Parts,
        out: &mut Encoder,
    ) -> Result<(), Refusal> {
        let acceptor = self.acceptor.read().clone().filter(|_| parts.credential.handle.is_empty());
        let acceptor = acceptor.ok_or(Refusal::Auth(AuthError::BAD_CREDENTIALS))?;
        if parts.verifier.0 != AUTH_NONE {
            return Err(Refusal::Auth(AuthError::BAD_VERIFIER));
        }
        let token = Decoder::new(parts.body).opaque(MAX_TOKEN).map_err(|_| Refusal::Garbage)?;
        (origin.will_block)();
        let made = acceptor.accept(token).and_then(|made| {
            let Accepted { context, token, principal, lifetime } = made;
            Ok((Context::new(context)?, token, principal, lifetime))
        });
        let (handle, status, token) = match made {
            Ok((_, _, principal, _)) if principal.len() > MAX_PRINCIPAL => {
                return Err(Refusal::Auth(AuthError::BAD_CREDENTIALS));
            }
            Ok((context, token, principal, lifetime)) => {
                tracing::debug!("{} has logged in as {principal:?}", origin.peer);
                let verifier = context.mic(&window::SIZE.to_be_bytes());
                let (address, now) = (origin.peer.ip(), now());
                let made = Established::new(context, &principal, address, now, lifetime);
                let handle = made.map(|made| self.contexts.insert(made, now));
                let handle = handle.map_err(|_| Refusal::System)?;
                encode_verified_reply(xid, (RPCSEC_GSS, &verifier), Ok(()), out);
                (handle.to_vec(), [0, 0, window::SIZE], token)
            }
            Err(error) => {
                activity::count_refusal(activity::Cause::FailedLogin);
                self.complaints.note(origin.peer.ip(), &error);
                encode_reply(xid, Ok(()), out);
                (Vec::new(), [error.major, error.minor, 0], Vec::new())
            }
        };
        out.opaque(&handle);
        status.into_iter().for_each(|word| out.u32(word));
        out.opaque(&token);
        Ok(())
    }

    /// Sections 5.3.3 and 5.4.
    fn exchange(
        &self,
        origin: &Origin,
        message: Message,
        parts: &Parts,
        out: &mut Encoder,
        run: impl FnOnce(Auth, &Envelope, &[u8], &mut Encoder) -> Outcome,
    ) -> Result<Outcome, AuthError> {
        let (Credential { step, sequence, mut protection, .. }, now) = (parts.credential, now());
        let context = self.authenticate(parts, now)?;
        let place = match context.window.hold(sequence) {
            Ok(place) => place,
            Err(Stale::Seen) => {
                tracing::debug!("dropping a replayed call from {}", origin.peer);
                return Ok(Outcome::Silent);
            }
            // It may never have run, and an NFSv4 client repeats a call only on a new connection
            // (RFC 7530, section 3.1.1).
            Err(Stale::Behind) => {
                tracing::debug!("a call from {} is behind the sequence window", origin.peer);
                return Ok(Outcome::Close);
            }
        };
        // Linux sends DESTROY with no body, whatever the service.
        if step == Step::Destroy && parts.body.is_empty() {
            protection = Protection::None;
        }
        let envelope = Envelope::new(Arc::clone(&context), message.xid, sequence, protection);
        if protection != Protection::None && parts.body.len() >= LONG_BODY {
            (origin.will_block)();
        }
        let mut scratch = SCRATCH.take();
        let args = body::open(&context.keys, protection, sequence, parts.body, &mut scratch);
        let outcome = envelope.enclose(out, origin.will_block, |out| {
            let status = match args {
                Err(Garbage) => Err(Refusal::Garbage),
                Ok(_) if !place.take() => return Outcome::Silent,
                Ok(_) if step == Step::Destroy => {
                    self.contexts.remove(&context);
                    Ok(())
                }
                Ok(args) => {
                    context.note_use(now);
                    let auth = Auth::Gss { principal: &context.principal, protection };
                    return run(auth, &envelope, args, out);
                }
            };
            encode_reply(message.xid, status, out);
            Outcome::Reply
        });
        SCRATCH.set(scratch);
        Ok(outcome)
    }

    fn authenticate(&self, parts: &Parts, now: u64) -> Result<Arc<Established>, AuthError> {
        let (RPCSEC_GSS, verifier) = parts.verifier else { return Err(AuthError::BAD_VERIFIER) };
        let context = self.contexts.find(parts.credential.handle, now);
        let context = context.filter(|context| context.keys.verify(parts.header, verifier).is_ok());
        let context = context.ok_or(AuthError::CREDENTIAL_PROBLEM)?;
        if context.has_ended(now) || parts.credential.sequence >= MAX_SEQUENCE {
            return Err(AuthError::CONTEXT_PROBLEM);
        }
        Ok(context)
    }
}

/// Seconds by the wall clock, by which tickets end.
fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs())
}
