//! The operations that follow SEQUENCE in each call (RFC 8881 section 18).

use rpc::xdr::Decoder;

use super::attributes::{AFTER_WRITING, Found, Mask, OF_ENTRY, STAT, encode_mode};
use super::compound::{
    ACCESS, CLOSE, COMMIT, CREATE, Compound, GETATTR, GETFH, LOOKUP, OPEN, READ, READDIR, READLINK,
    REMOVE, Results, WRITE,
};
use crate::call::{
    Action, Answer, Attributes, Call, DIRECTORY_MODE, FILE_MODE, File, Kind, LINK_TARGET, StateId,
};
use crate::error::{Cause, Outcome};
use crate::listing::{Entry, Page};
use crate::pattern::contents;
use crate::protocol::{GUARDED, Sizes, UNSTABLE};
use crate::transport::Arguments;

const SHARE_READ: u32 = 1;
const SHARE_BOTH: u32 = 3;
const WANT_NO_DELEGATION: u32 = 0x400;
const DENY_NONE: u32 = 0;
const CLAIM_NULL: u32 = 0;
const OPEN_OWNER: &[u8] = b"tabard bench";
/// READ, MODIFY, EXTEND and EXECUTE.
const FILE_ACCESS: u32 = 0x2d;
/// NFSv4.1 has no use for the `seqid` of OPEN and CLOSE.
const SEQID: u32 = 0;

pub(super) fn name(action: &Action) -> &'static str {
    match action {
        Action::Null => "NULL",
        Action::GetAttr => GETATTR.name,
        Action::Lookup(_) => LOOKUP.name,
        Action::ReadLink => READLINK.name,
        Action::List(_) => READDIR.name,
        Action::Read(_) => READ.name,
        Action::Write(_) => WRITE.name,
        Action::Commit => COMMIT.name,
        Action::Create(_) | Action::Open(_) => OPEN.name,
        Action::Close => CLOSE.name,
        Action::MakeDirectory(_) | Action::MakeLink(_) => CREATE.name,
        Action::Remove(_) | Action::RemoveDirectory(_) => REMOVE.name,
    }
}

/// Whether running it twice would do harm, so that a client has the server keep its reply.
pub(super) fn needs_caching(action: &Action) -> bool {
    use Action::{Close, Create, MakeDirectory, MakeLink, Open, Remove, RemoveDirectory};
    matches!(
        action,
        Create(_)
            | Open(_)
            | Close
            | MakeDirectory(_)
            | MakeLink(_)
            | Remove(_)
            | RemoveDirectory(_)
    )
}

pub(super) fn encode(
    call: &Call,
    slot: usize,
    sizes: Sizes,
    client_id: u64,
    compound: &mut Compound,
) {
    let state = call.file.open.unwrap_or_default();
    compound.put(&call.file);
    match call.action {
        Action::Null => {}
        Action::GetAttr => STAT.encode(compound.add(GETATTR)),
        Action::Lookup(name) => {
            name.encode(compound.add(LOOKUP));
            describe(compound);
        }
        Action::ReadLink => _ = compound.add(READLINK),
        Action::List(from) => {
            let out = compound.add(READDIR);
            out.u64(from.cookie);
            out.u64(from.verifier);
            out.words(&[sizes.list, sizes.list]);
            OF_ENTRY.encode(out);
        }
        Action::Read(span) => {
            let out = compound.add(READ);
            out.fixed(&state);
            out.u64(span.offset);
            out.u32(span.len);
        }
        Action::Write(span) => {
            let out = compound.add(WRITE);
            out.fixed(&state);
            out.u64(span.offset);
            out.u32(UNSTABLE);
            out.data(contents(span.offset, span.len));
            AFTER_WRITING.encode(compound.add(GETATTR));
        }
        // An offset and a count of zero mean the whole file.
        Action::Commit => compound.add(COMMIT).words(&[0; 3]),
        Action::Create(name) | Action::Open(name) => {
            let out = compound.add(OPEN);
            encode_open(matches!(call.action, Action::Create(_)), client_id, slot, out);
            name.encode(out);
            compound.add(ACCESS).u32(FILE_ACCESS);
            describe(compound);
        }
        Action::Close => {
            AFTER_WRITING.encode(compound.add(GETATTR));
            let out = compound.add(CLOSE);
            out.u32(SEQID);
            out.fixed(&state);
        }
        Action::MakeDirectory(name) => {
            let out = compound.add(CREATE);
            out.u32(Kind::DIRECTORY.0);
            name.encode(out);
            encode_mode(DIRECTORY_MODE, out);
            describe(compound);
        }
        Action::MakeLink(name) => {
            let out = compound.add(CREATE);
            out.u32(Kind::LINK.0);
            out.opaque(LINK_TARGET);
            name.encode(out);
            encode_mode(0o777, out);
            describe(compound);
        }
        Action::Remove(name) | Action::RemoveDirectory(name) => name.encode(compound.add(REMOVE)),
    }
}

/// All of OPEN's arguments but the name.
fn encode_open(create: bool, client_id: u64, slot: usize, out: &mut Arguments) {
    let access = if create { SHARE_BOTH } else { SHARE_READ };
    out.words(&[SEQID, access | WANT_NO_DELEGATION, DENY_NONE]);
    out.u64(client_id);
    // Two slots may have one file open, and one CLOSE would end both opens of a single owner.
    let reader = slot.to_be_bytes();
    out.opaque(if create { OPEN_OWNER } else { &reader });
    out.bool(create);
    if create {
        out.u32(GUARDED);
        encode_mode(FILE_MODE, out);
    }
    out.u32(CLAIM_NULL);
}

/// Asks for the current file's handle and attributes.
fn describe(compound: &mut Compound) {
    compound.add(GETFH);
    STAT.encode(compound.add(GETATTR));
}

pub(super) fn decode<'a>(action: &Action, results: &mut Results<'_, 'a>) -> Outcome<Answer<'a>> {
    results.of_put()?;
    Ok(match action {
        Action::Null => Answer::Done,
        Action::GetAttr => Answer::Attributes(attributes(results)?),
        Action::Lookup(_) => {
            results.of(LOOKUP)?;
            description(results, None)?
        }
        Action::ReadLink => Answer::Target(results.of(READLINK)?.opaque(usize::MAX)?),
        Action::List(_) => Answer::Page(Page::new(results.of(READDIR)?, entry)),
        Action::Read(_) => {
            let result = results.of(READ)?;
            let _at_end = result.bool()?;
            Answer::Data(result.opaque(usize::MAX)?)
        }
        Action::Write(_) => {
            let written = Answer::written(results.of(WRITE)?)?;
            Found::decode(results.of(GETATTR)?, AFTER_WRITING)?;
            written
        }
        Action::Commit => Answer::Committed { verifier: results.of(COMMIT)?.u64()? },
        Action::Create(_) | Action::Open(_) => {
            let state = opened(results.of(OPEN)?)?;
            let _supported_and_granted = results.of(ACCESS)?.u64()?;
            description(results, Some(state))?
        }
        Action::Close => {
            Found::decode(results.of(GETATTR)?, AFTER_WRITING)?;
            let _: StateId = results.of(CLOSE)?.fixed()?;
            Answer::Done
        }
        Action::MakeDirectory(_) | Action::MakeLink(_) => {
            let result = results.of(CREATE)?;
            skip_change(result)?;
            let _attributes_set = Mask::decode(result)?;
            description(results, None)?
        }
        Action::Remove(_) | Action::RemoveDirectory(_) => {
            skip_change(results.of(REMOVE)?)?;
            Answer::Done
        }
    })
}

fn opened(result: &mut Decoder) -> Outcome<StateId> {
    const NO_DELEGATION: u32 = 0;
    const NO_DELEGATION_BECAUSE: u32 = 3;
    const CONTENTION: u32 = 1;
    const RESOURCE: u32 = 2;
    let state = result.fixed()?;
    skip_change(result)?;
    let (_flags, _attributes_set) = (result.u32()?, Mask::decode(result)?);
    match result.u32()? {
        NO_DELEGATION => {}
        NO_DELEGATION_BECAUSE => {
            if matches!(result.u32()?, CONTENTION | RESOURCE) {
                let _will_offer_one = result.bool()?;
            }
        }
        _ => return Err(Cause::Other("the server granted a delegation that was declined".into())),
    }
    Ok(state)
}

/// Reads what [`describe`] asks for.
fn description<'a>(results: &mut Results, open: Option<StateId>) -> Outcome<Answer<'a>> {
    let mut file = File::decode(results.of(GETFH)?)?;
    file.open = open;
    Ok(Answer::Found(file, attributes(results)?))
}

fn attributes(results: &mut Results) -> Outcome<Attributes> {
    let attributes = Found::decode(results.of(GETATTR)?, STAT)?.attributes();
    attributes.ok_or_else(|| Cause::Other("the reply lacks the file's type or size".into()))
}

/// An `entry4`.
fn entry<'a>(entries: &mut Decoder<'a>) -> Outcome<Entry<'a>> {
    let (cookie, name) = (entries.u64()?, Entry::decode_name(entries)?);
    let found = Found::decode(entries, OF_ENTRY)?;
    Ok(Entry { name, cookie, handle: found.handle, attributes: found.attributes() })
}

/// A `change_info4`.
fn skip_change(result: &mut Decoder) -> Outcome {
    let (_atomic, _before, _after) = (result.bool()?, result.u64()?, result.u64()?);
    Ok(())
}
