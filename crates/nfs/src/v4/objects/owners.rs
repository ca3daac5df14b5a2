//! Users and groups as strings (RFC 7530, 5.9). They leave as numbers, and may arrive as names.

use rpc::xdr::Encoder;
use rules::IdKind;

use crate::v4::compound::Compound;
use crate::v4::status::{Outcome, Status};

/// Of a name with its domain. A login name has up to 256 bytes, and so has a domain.
const MAX_NAME_LEN: usize = 513;

pub(super) fn put(out: &mut Encoder, id: u32) {
    let (mut digits, mut start, mut rest) = ([0; 10], 10, id);
    while rest > 0 || start == digits.len() {
        start -= 1;
        digits[start] = b'0' + (rest % 10) as u8;
        rest /= 10;
    }
    out.opaque(&digits[start..]);
}

/// The id, as the client counts them, that `text` names in the current file's export.
///
/// A name is that of an account on the server, whatever its domain. It is good only if the client
/// has a number for that account, so it reaches nothing that a number could not.
pub(super) fn parse(compound: &Compound, kind: IdKind, text: &[u8]) -> Outcome<u32> {
    if text.is_empty() {
        return Err(Status::Inval);
    }
    let text = str::from_utf8(text).ok().filter(|text| text.len() <= MAX_NAME_LEN);
    let text = text.ok_or(Status::BadOwner)?;
    if text.bytes().all(|byte| byte.is_ascii_digit()) {
        return text.parse().ok().filter(|id| *id != u32::MAX).ok_or(Status::BadOwner);
    }
    let name = match text.rsplit_once('@') {
        Some((_, "")) => return Err(Status::BadOwner),
        Some((name, _domain)) => name,
        None => text,
    };
    let file = compound.object()?.file(Status::RoFs)?;
    if file.export.lets_only_mount(&file.cx.caller) {
        return Err(Status::Access);
    }
    let table = compound.server.exports.current();
    let account = match kind {
        IdKind::User => table.directory().uid_of(name, file.cx.will_block),
        IdKind::Group => table.directory().gid_of(name, file.cx.will_block),
    };
    let account = account.map_err(|_| Status::Delay)?.ok_or(Status::BadOwner)?;
    let ids = &file.export.flavour.ids;
    let id = ids.owner_outward(kind, account).id;
    if ids.owner_inward(kind, id) == Some(account) { Ok(id) } else { Err(Status::BadOwner) }
}
