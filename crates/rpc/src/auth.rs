//! Credentials (RFC 5531 section 8.2 and appendix A).

use crate::message::AuthError;
use crate::xdr::{Decoder, Encoder, Garbage};

pub const AUTH_NONE: u32 = 0;
pub const AUTH_SYS: u32 = 1;
/// The credentials and verifier by which a client asks for TLS: AUTH_TLS and AUTH_NONE, both empty
/// (RFC 9289, section 4.1).
pub const TLS_PROBE: &[u8] = &[0, 0, 0, 7, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
/// The longest body of credentials or of a verifier.
pub(crate) const MAX_AUTH_BODY: usize = 400;
/// The longest machine name in AUTH_SYS credentials.
const MAX_MACHINE_NAME: usize = 255;
/// The most supplementary groups that AUTH_SYS can carry.
const MAX_GROUPS: usize = 16;

/// Who the caller claims, or has proved, to be.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Auth<'a> {
    None,
    Sys(AuthSys),
    Gss {
        /// `name@REALM` as Kerberos writes it: a `/` or `@` within a part has a backslash before it.
        principal: &'a str,
        protection: Protection,
    },
}

/// What RPCSEC_GSS does for arguments and results, from least to most: krb5, krb5i and krb5p.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Protection {
    None = 1,
    Integrity = 2,
    Privacy = 3,
}

/// Tells credentials apart after their call has ended.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) enum Fingerprint {
    None,
    Sys(AuthSys),
    Gss(blake3::Hash, Protection),
}

/// The ids in AUTH_SYS credentials. The stamp and machine name prove nothing, and are dropped.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct AuthSys {
    pub uid: u32,
    pub gid: u32,
    groups: [u32; MAX_GROUPS],
    group_count: u32,
}

impl Auth<'_> {
    pub(crate) fn fingerprint(&self) -> Fingerprint {
        match *self {
            Self::None => Fingerprint::None,
            Self::Sys(sys) => Fingerprint::Sys(sys),
            Self::Gss { principal, protection } => {
                Fingerprint::Gss(blake3::hash(principal.as_bytes()), protection)
            }
        }
    }

    /// Reads a call's credentials and verifier.
    pub(crate) fn decode(call: &mut Decoder) -> Result<Self, AuthError> {
        let auth = Self::decode_credentials(call).map_err(|_| AuthError::BAD_CREDENTIALS)?;
        match (call.u32(), call.opaque(MAX_AUTH_BODY)) {
            (Ok(AUTH_NONE), Ok(_)) => Ok(auth),
            _ => Err(AuthError::BAD_VERIFIER),
        }
    }

    fn decode_credentials(call: &mut Decoder) -> Result<Self, Garbage> {
        match (call.u32()?, call.opaque(MAX_AUTH_BODY)?) {
            (AUTH_NONE, _) => Ok(Self::None),
            (AUTH_SYS, body) => AuthSys::decode(&mut Decoder::new(body)).map(Self::Sys),
            _ => Err(Garbage),
        }
    }

    /// Writes a call's credentials and verifier. Only a context can prove a principal, so here it
    /// is nobody.
    pub(crate) fn encode(&self, out: &mut Encoder) {
        let mut body = Vec::new();
        match self {
            Self::None | Self::Gss { .. } => out.u32(AUTH_NONE),
            Self::Sys(sys) => {
                out.u32(AUTH_SYS);
                sys.encode(&mut Encoder::new(&mut body));
            }
        }
        out.opaque(&body);
        out.u32(AUTH_NONE);
        out.opaque(&[]);
    }
}

impl AuthSys {
    /// Returns `None` if there are more than 16 groups.
    pub fn new(uid: u32, gid: u32, groups: &[u32]) -> Option<Self> {
        let group_count = groups.len().try_into().ok()?;
        let mut sys = Self { uid, gid, groups: [0; MAX_GROUPS], group_count };
        sys.groups.get_mut(..groups.len())?.copy_from_slice(groups);
        Some(sys)
    }

    pub fn groups(&self) -> &[u32] {
        &self.groups[..self.group_count as usize]
    }

    pub fn decode(body: &mut Decoder) -> Result<Self, Garbage> {
        let (_stamp, _machine) = (body.u32()?, body.opaque(MAX_MACHINE_NAME)?);
        let (uid, gid, group_count) = (body.u32()?, body.u32()?, body.u32()?);
        let mut groups = [0; MAX_GROUPS];
        for group in groups.get_mut(..group_count as usize).ok_or(Garbage)? {
            *group = body.u32()?;
        }
        Ok(Self { uid, gid, groups, group_count })
    }

    fn encode(&self, body: &mut Encoder) {
        let (stamp, machine) = (0, b"");
        body.u32(stamp);
        body.opaque(machine);
        for &word in [self.uid, self.gid, self.group_count].iter().chain(self.groups()) {
            body.u32(word);
        }
    }
}
