//! The steps of one login.

use std::mem;

use super::spnego::{self, Carried, Mechanism, Offer, Verdict};
use super::{Asker, Authenticator, Login, SessionKey, Step, kerberos, ntlm};
use crate::status::{Result, Status};

/// It holds under 4 KiB between steps, and takes four steps at most.
#[derive(Default)]
pub(crate) struct Exchange {
    stage: Stage,
    /// `None` if the client uses a mechanism without SPNEGO.
    negotiated: Option<Negotiated>,
}

#[derive(Default)]
enum Stage {
    #[default]
    New,
    Chosen(Mechanism),
    Challenged(ntlm::Challenge),
    AwaitingMic(Box<Proven>),
    Ended,
}

struct Negotiated {
    list: Vec<u8>,
    /// The client did not get its first choice, so it must vouch for its list (RFC 4178, 5).
    needs_mic: bool,
}

/// What a mechanism ends with.
pub(super) struct Proven {
    pub login: Login,
    /// For the client. It may be empty.
    pub token: Vec<u8>,
    pub keys: Keys,
}

pub(super) enum Keys {
    None,
    Ntlm(ntlm::Keys),
    Kerberos(sys::gss::Context),
}

impl Exchange {
    /// After an error, or once it is done, every further step fails.
    pub(crate) fn step(
        &mut self,
        auth: &Authenticator,
        asker: Asker,
        token: &[u8],
    ) -> Result<Step> {
        match mem::replace(&mut self.stage, Stage::Ended) {
            Stage::New => self.begin(auth, asker, token),
            stage if self.negotiated.is_some() => {
                self.advance(auth, asker, stage, None, spnego::read_answer(token)?)
            }
            stage => self.advance(auth, asker, stage, None, bare(token)),
        }
    }

    fn begin(&mut self, auth: &Authenticator, asker: Asker, token: &[u8]) -> Result<Step> {
        if token.starts_with(ntlm::SIGNATURE) {
            return self.advance(auth, asker, Stage::Chosen(Mechanism::Ntlm), None, bare(token));
        }
        let Some(offer) = Offer::read(token)? else {
            return self.advance(
                auth,
                asker,
                Stage::Chosen(Mechanism::Kerberos),
                None,
                bare(token),
            );
        };
        let (mechanism, is_first) = offer.choose(auth.kerberos.read().is_some())?;
        self.negotiated = Some(Negotiated { list: offer.list.into(), needs_mic: !is_first });
        if is_first && offer.carried.token.is_some() {
            let stage = Stage::Chosen(mechanism);
            return self.advance(auth, asker, stage, Some(mechanism), offer.carried);
        }
        self.stage = Stage::Chosen(mechanism);
        let verdict = if is_first { Verdict::Incomplete } else { Verdict::RequestMic };
        Ok(Step::Continue(spnego::answer(verdict, Some(mechanism), Carried::default())))
    }

    /// `chosen` is given if the client has yet to be told.
    fn advance(
        &mut self,
        auth: &Authenticator,
        asker: Asker,
        stage: Stage,
        chosen: Option<Mechanism>,
        Carried { token, mic }: Carried,
    ) -> Result<Step> {
        let mut proven = match (stage, token) {
            (Stage::Chosen(Mechanism::Ntlm), Some(token)) => {
                let challenge = ntlm::Challenge::new(auth, asker, token)?;
                let reply = self.frame(Verdict::Incomplete, chosen, challenge.message(), None);
                self.stage = Stage::Challenged(challenge);
                return Ok(Step::Continue(reply));
            }
            (Stage::Chosen(_), Some(token)) => kerberos::accept(auth, asker, token)?,
            (Stage::Challenged(challenge), Some(token)) => challenge.check(auth, asker, token)?,
            (Stage::AwaitingMic(proven), None) => {
                self.check_mic(&proven.keys, mic.ok_or(Status::LOGON_FAILURE)?)?;
                return done(self.frame(Verdict::Completed, None, &[], None), *proven);
            }
            _ => return Err(Status::INVALID_PARAMETER),
        };
        let token = mem::take(&mut proven.token);
        let Some(negotiated) = &self.negotiated else { return done(token, proven) };
        let own_mic = match (&proven.keys, mic) {
            (Keys::None, _) => None,
            (keys, Some(mic)) => {
                self.check_mic(keys, mic)?;
                Some(keys.mic(&negotiated.list)?)
            }
            // A client that knows of NTLM's own MIC sends this one too, unless it was taken out.
            (Keys::Ntlm(keys), None) if negotiated.needs_mic || keys.promise_mic() => {
                return Err(Status::LOGON_FAILURE);
            }
            (keys, None) if negotiated.needs_mic => {
                let mic = keys.mic(&negotiated.list)?;
                self.stage = Stage::AwaitingMic(proven.into());
                return Ok(Step::Continue(self.frame(
                    Verdict::Incomplete,
                    None,
                    &token,
                    Some(&mic),
                )));
            }
            (_, None) => None,
        };
        done(self.frame(Verdict::Completed, chosen, &token, own_mic.as_deref()), proven)
    }

    fn check_mic(&self, keys: &Keys, mic: &[u8]) -> Result<()> {
        let is_good = self.negotiated.as_ref().is_some_and(|Negotiated { list, .. }| match keys {
            Keys::None => false,
            Keys::Ntlm(keys) => keys.verify(list, mic),
            Keys::Kerberos(context) => context.verify(list, mic).is_ok(),
        });
        if is_good { Ok(()) } else { Err(Status::LOGON_FAILURE) }
    }

    fn frame(
        &self,
        verdict: Verdict,
        chosen: Option<Mechanism>,
        token: &[u8],
        mic: Option<&[u8]>,
    ) -> Vec<u8> {
        if self.negotiated.is_none() {
            return token.into();
        }
        spnego::answer(
            verdict,
            chosen,
            Carried { token: Some(token).filter(|it| !it.is_empty()), mic },
        )
    }
}

fn bare(token: &[u8]) -> Carried<'_> {
    Carried { token: Some(token), mic: None }
}

fn done(token: Vec<u8>, Proven { login, keys, .. }: Proven) -> Result<Step> {
    Ok(Step::Done { token, login, key: keys.into_session_key()? })
}

impl Keys {
    fn mic(&self, message: &[u8]) -> Result<Vec<u8>> {
        match self {
            Self::None => Err(Status::LOGON_FAILURE),
            Self::Ntlm(keys) => Ok(keys.sign(message)),
            Self::Kerberos(context) => context.mic(message).map_err(|_| Status::LOGON_FAILURE),
        }
    }

    fn into_session_key(self) -> Result<Option<SessionKey>> {
        match self {
            Self::None => Ok(None),
            Self::Ntlm(keys) => Ok(Some(keys.session_key())),
            Self::Kerberos(context) => kerberos::session_key(context).map(Some),
        }
    }
}
