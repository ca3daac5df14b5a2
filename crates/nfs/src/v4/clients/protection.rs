//! SP4_MACH_CRED: what a client leaves to its machine's principal (RFC 8881, 2.10.8.3 and 18.35.3).

use rpc::xdr::{Decoder, Encoder, Garbage};
use rpc::{Auth, Protection};

use super::Client;
use crate::v4::compound::Compound;
use crate::v4::opcodes::{
    BACKCHANNEL_CTL, BIND_CONN_TO_SESSION, CLOSE, CREATE_SESSION, DELEGRETURN, DESTROY_CLIENTID,
    DESTROY_SESSION, EXCHANGE_ID, FREE_STATEID, LOCKU, OPEN_DOWNGRADE, TEST_STATEID,
};
use crate::v4::status::{Outcome, Status};

const NO_PROTECTION: u32 = 0;
const MACHINE_CREDENTIAL: u32 = 1;
const SECRET_STATE_VERIFIER: u32 = 2;
/// Of a bitmap. Operations so far take three.
const MAX_WORDS: u32 = 8;

const ENFORCEABLE: u64 = 1 << BACKCHANNEL_CTL
    | 1 << BIND_CONN_TO_SESSION
    | 1 << EXCHANGE_ID
    | 1 << CREATE_SESSION
    | 1 << DESTROY_SESSION
    | 1 << DESTROY_CLIENTID;
/// Enough to clean up after a user whose ticket has run out. The machine gets at no file's data.
const ALLOWABLE: u64 = 1 << CLOSE
    | 1 << DELEGRETURN
    | 1 << FREE_STATEID
    | 1 << LOCKU
    | 1 << OPEN_DOWNGRADE
    | 1 << TEST_STATEID;

/// Two sets of operations.
#[derive(Clone, Copy)]
pub(super) struct Protected {
    /// Only the machine may do these.
    enforced: u64,
    /// The machine may do these for any of its users.
    allowed: u64,
}

impl Protected {
    /// `state_protect4_a`, cut down to what is granted.
    pub(super) fn decode(args: &mut Decoder, auth: &Auth) -> Outcome<Option<Self>> {
        match args.u32()? {
            NO_PROTECTION => Ok(None),
            MACHINE_CREDENTIAL if !has_integrity(auth) => Err(Status::Inval),
            MACHINE_CREDENTIAL => {
                let (enforced, allowed) = (operations(args)?, operations(args)?);
                Ok(Some(Self { enforced: enforced & ENFORCEABLE, allowed: allowed & ALLOWABLE }))
            }
            SECRET_STATE_VERIFIER => Err(Status::EncrAlgUnsupp),
            _ => Err(Status::BadXdr),
        }
    }

    /// `state_protect4_r`
    pub(super) fn encode(this: Option<Self>, out: &mut Encoder) {
        let Some(Self { enforced, allowed }) = this else { return out.u32(NO_PROTECTION) };
        out.u32(MACHINE_CREDENTIAL);
        for set in [enforced, allowed] {
            out.u32(2);
            out.u64(set.rotate_left(32)); // The low word comes first.
        }
    }
}

/// The first 64 bits of a `bitmap4`.
fn operations(args: &mut Decoder) -> Result<u64, Garbage> {
    let words = Some(args.u32()?).filter(|words| *words <= MAX_WORDS).ok_or(Garbage)?;
    (0..words).try_fold(0, |set, word| Ok(set | u64::from(args.u32()?).unbounded_shl(32 * word)))
}

fn has_integrity(auth: &Auth) -> bool {
    matches!(auth, Auth::Gss { protection: Protection::Integrity | Protection::Privacy, .. })
}

impl Client {
    pub(super) fn enforces(&self, opcode: u32) -> bool {
        self.protected.is_some_and(|protected| protected.enforced >> opcode & 1 != 0)
    }
}

impl Compound<'_> {
    /// For the operations on a client itself, or on its sessions.
    pub(super) fn require_maker(&self, client: &Client, opcode: u32) -> Outcome {
        let is_protected_enough = !client.enforces(opcode) || has_integrity(&self.call.auth);
        let is_maker = self.claimant().is(client.owner.origin) && is_protected_enough;
        if is_maker { Ok(()) } else { Err(Status::WrongCred) }
    }

    /// Whether the caller is the session's machine, and has been promised this operation.
    pub(in crate::v4) fn is_allowed_to_machine(&self, opcode: u32) -> bool {
        self.session_client.as_ref().is_some_and(|client| {
            client.protected.is_some_and(|protected| protected.allowed >> opcode & 1 != 0)
                && has_integrity(&self.call.auth)
                && self.claimant().is(client.owner.origin)
        })
    }
}
