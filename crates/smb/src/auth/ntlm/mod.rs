//! Logins with a password (MS-NLMP 3.2.5). Only NTLMv2 is accepted.

mod keys;
mod messages;

use std::sync::Arc;
use std::time::Instant;

use exports::Method;
use identity::{Accounts, User};

pub(super) use self::keys::{Key, Keys, nt_hash, upper_case};
#[cfg(test)]
pub(super) use self::keys::{hmac, response_key};
pub(super) use self::messages::SIGNATURE;
use self::messages::{Answer, Flags};
use super::exchange::{self, Proven};
use super::throttle::Turn;
use super::users::Enrolled;
use super::{Asker, Authenticator, Login};
use crate::crypto::random;
use crate::status::{Result, Status};

/// What macOS and others call themselves when their user picks "guest".
const GUEST: &str = "guest";

/// The server's state between its challenge and the client's answer.
pub(super) struct Challenge {
    nonce: [u8; 8],
    flags: Flags,
    turn: Turn,
    /// The client's first message and the server's, which a MIC covers.
    transcript: [Vec<u8>; 2],
}

impl Challenge {
    pub(super) fn new(auth: &Authenticator, asker: Asker, request: &[u8]) -> Result<Self> {
        let flags = messages::read_negotiate(request)?;
        let turn = auth.throttle.next_turn(asker.address, Instant::now());
        let turn = turn.ok_or_else(|| too_soon(auth, asker))?;
        if let Turn::At(start) = turn {
            asker.sender.pause(start);
        }
        let nonce = random()?;
        let message = messages::challenge(flags, nonce, &auth.host_name);
        Ok(Self { nonce, flags, turn, transcript: [request.into(), message] })
    }

    pub(super) fn message(&self) -> &[u8] {
        &self.transcript[1]
    }

    pub(super) fn check(self, auth: &Authenticator, asker: Asker, token: &[u8]) -> Result<Proven> {
        let answer = Answer::read(token)?;
        let name = &answer.user;
        let refuse = |why: &str| {
            auth.throttle.log(asker.address, format_args!("{why} (user {name:?})"));
            Status::LOGON_FAILURE
        };
        let enrolled = auth.users.find(name);
        if answer.is_anonymous() || (enrolled.is_none() && name.eq_ignore_ascii_case(GUEST)) {
            if !asker.may_be_guest {
                return Err(refuse("no share has `smb_guest` for that address"));
            }
            let login = Login::guest(&name.to_lowercase());
            return Ok(Proven { login, token: Vec::new(), keys: exchange::Keys::None });
        }
        if !answer.is_version_2() {
            return Err(refuse("it sent no password, or used NTLMv1, which is not accepted"));
        }
        if !auth.throttle.has_come(self.turn, asker.address, Instant::now()) {
            return Err(too_soon(auth, asker));
        }
        // A name that is not known takes the same work, and gets the same reply.
        let keys = self.verify(&answer, enrolled.as_ref().map_or(&[0; 16], |it| it.account.hash()));
        let why = match (enrolled, keys) {
            (Some(enrolled), Ok(keys)) => {
                let login = login(auth, asker, enrolled)?;
                return Ok(Proven { login, token: Vec::new(), keys: exchange::Keys::Ntlm(keys) });
            }
            (None, _) => "there is no such user; see `tabard user list`",
            (_, Err(why)) => why,
        };
        auth.throttle.note_failure(asker.address, Instant::now());
        Err(refuse(why))
    }

    /// The proof decides. A MIC can only refuse what the proof has let through.
    fn verify(&self, answer: &Answer, hash: &Key) -> Result<Keys, &'static str> {
        let (proof, blob) = answer.response.split_at(16);
        // Some clients leave the domain out of the key (3.2.5.1.2).
        let mut candidates = [&answer.domain, ""]
            .map(|domain| keys::response_key(hash, &answer.user, domain))
            .into_iter();
        let key = candidates.find(|key| keys::same(&keys::hmac(key, &[&self.nonce, blob]), proof));
        let base = keys::hmac(&key.ok_or("the password is wrong")?, &[proof]);
        let keys = Keys::new(base, self.flags & answer.flags, answer.sealed_key, answer.has_mic);
        let keys = keys.ok_or("its session key is missing")?;
        if answer.has_mic {
            let (before, mic, after) = answer.around_mic().ok_or("its MIC is missing")?;
            let [first, second] = &self.transcript;
            if !keys.vouch_for(&[first, second, before, &[0; 16], after], mic) {
                return Err("its messages were changed on the way");
            }
        }
        Ok(keys)
    }
}

fn too_soon(auth: &Authenticator, asker: Asker) -> Status {
    auth.throttle.log(asker.address, format_args!("too many of its logins have failed of late"));
    Status::ACCOUNT_LOCKED_OUT
}

/// The user has the account's groups, and those that the directory gives its uid.
fn login(auth: &Authenticator, asker: Asker, enrolled: Arc<Enrolled>) -> Result<Login> {
    let account = &enrolled.account;
    let known = auth.directory.user_by_uid(account.uid, asker.will_block);
    let known = known.map_err(|_| Status::NO_LOGON_SERVERS)?;
    let others = known.iter().flat_map(|user| user.groups.iter().skip(1));
    let user = User::new(account.uid, account.gid, account.groups.iter().chain(others).copied());
    Ok(Login {
        name: account.name.as_str().into(),
        method: Method::Password,
        expires: None,
        user: Some(user),
        enrolled: Some(enrolled),
    })
}
