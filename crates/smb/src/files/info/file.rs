//! What a client can ask about a file (MS-FSCC 2.4).

use vfs::{At, Name};

use super::{class, unserved};
use crate::call::Call;
use crate::files::listing::stored_name;
use crate::files::subject::{Subject, mode};
use crate::metadata::{Facts, streams};
use crate::opens::Access;
use crate::spelling;
use crate::status::{Result, Status};
use crate::wire::{Dialect, Writer, utf16};

/// The classes that [`class::ALL`] is made of, before the name.
const PARTS_OF_ALL: [u8; 8] = [
    class::BASIC,
    class::STANDARD,
    class::INTERNAL,
    class::EA_SIZE,
    class::ACCESS,
    class::POSITION,
    class::MODE,
    class::ALIGNMENT,
];

/// Returns the least room in which the answer may be given.
pub(super) fn describe(
    call: &Call,
    subject: &Subject,
    class: u8,
    out: &mut Writer,
) -> Result<usize> {
    let open = subject.open;
    if matches!(class, class::BASIC | class::ALL | class::NETWORK_OPEN | class::ATTRIBUTE_TAG) {
        open.require(Access::READ_ATTRIBUTES)?;
    }
    match class {
        class::ALL => {
            let facts = subject.facts()?;
            PARTS_OF_ALL.iter().try_for_each(|part| put_fixed(subject, &facts, *part, out))?;
            put_name(out, &with_stream(subject, format!("\\{}", open.path())));
            Ok(104)
        }
        class::ALTERNATE_NAME => {
            let path = open.path();
            put_name(out, path.rsplit('\\').next().filter(|it| is_short(it)).unwrap_or_default());
            Ok(8)
        }
        class::NORMALIZED_NAME if call.dialect == Dialect::Smb311 => {
            put_name(out, &with_stream(subject, stored_path(call, &open.path())?));
            Ok(8)
        }
        class::STREAM => put_streams(subject, out).map(|()| 32),
        _ => put_fixed(subject, &subject.facts()?, class, out).map(|()| out.position()),
    }
}

fn put_fixed(subject: &Subject, facts: &Facts, class: u8, out: &mut Writer) -> Result<()> {
    let (open, attrs) = (subject.open, &subject.node.attrs);
    match class {
        class::BASIC => {
            facts.put_times(out);
            out.u32(facts.attributes.bits()).u32(0)
        }
        class::STANDARD => {
            let is_doomed = open.is_delete_pending();
            let links = if attrs.is_dir() { 1 } else { attrs.links };
            out.u64(facts.allocation).u64(facts.size).u32(links.saturating_sub(is_doomed.into()));
            out.u8(is_doomed.into()).u8(open.is_dir.into()).u16(0)
        }
        class::INTERNAL => out.u64(facts.file_id),
        class::EA_SIZE => out.u32(facts.ea_size),
        class::ACCESS => out.u32(open.access.bits()),
        class::POSITION => out.u64(open.slots.files.state.lock().position),
        class::MODE => out.u32(mode(open)),
        class::ALIGNMENT => out.u32(0),
        class::COMPRESSION => out.u64(facts.size).zeros(8),
        class::NETWORK_OPEN => {
            facts.put(out);
            out.u32(0)
        }
        class::ATTRIBUTE_TAG => out.u32(facts.attributes.bits()).u32(0),
        class::ID => out.u64(attrs.fs_id).u64(facts.file_id).u64(0),
        _ => return Err(unserved(class, class::LAST)),
    };
    Ok(())
}

fn put_name(out: &mut Writer, name: &str) {
    out.len32(utf16::len(name)).utf16(name);
}

fn with_stream(subject: &Subject, path: String) -> String {
    match &subject.stream {
        Some(stream) => format!("{path}:{stream}"),
        None => path,
    }
}

/// No short names are made up, so a file has one only if its own name is that short.
fn is_short(name: &str) -> bool {
    let (stem, extension) = name.split_once('.').unwrap_or((name, ""));
    let is_plain =
        |part: &str| part.bytes().all(|b| b.is_ascii_graphic() && !b".+,;=[]".contains(&b));
    (1..=8).contains(&stem.len()) && extension.len() <= 3 && is_plain(stem) && is_plain(extension)
}

/// `path`, with each name in the case that it is stored in.
fn stored_path(call: &Call, path: &str) -> Result<String> {
    let (mut dir, mut names) = (call.fs.root(&call.cx)?, Vec::new());
    for shown in path.split('\\').filter(|name| !name.is_empty()) {
        let stored = spelling::stored(shown);
        let at = At { dir: &dir, name: Name::new(&stored)? };
        let node = call.fs.lookup(&call.cx, at)?;
        names.push(stored_name(call, at, &node)?);
        dir = node;
    }
    Ok(names.join("\\"))
}

fn put_streams(subject: &Subject, out: &mut Writer) -> Result<()> {
    let (file, mut last) = (subject.file(), 0);
    let mut put = |name: &str, size: u64, allocation: u64| {
        let name = format!(":{name}:$DATA");
        out.start_entry(&mut last, 8);
        out.u32(0).len32(utf16::len(&name)).u64(size).u64(allocation).utf16(&name);
    };
    if !file.node.attrs.is_dir() {
        let facts = Facts::of(file);
        put("", facts.size, facts.allocation);
    }
    for name in streams::names(file)? {
        match streams::len(file, &name) {
            Ok(size) => put(&name, size, size),
            Err(Status::OBJECT_NAME_NOT_FOUND) => {}
            Err(Status::ACCESS_DENIED) => put(&name, 0, 0),
            Err(status) => return Err(status),
        }
    }
    Ok(())
}
