//! QUERY_DIRECTORY. Between requests a search keeps only its pattern and its place.

mod layout;
mod page;
mod pattern;
mod stored_name;

use std::ops::ControlFlow;

use vfs::{At, Cookie, Detail, Error, Name};

use self::layout::Layout;
use self::page::{Entry, Page};
use self::pattern::Pattern;
pub(super) use self::stored_name::stored_name;
use super::subject::Subject;
use crate::call::Call;
use crate::opens::Access;
use crate::spelling;
use crate::status::{Result, Status};
use crate::wire::{Header, Writer, utf16};

const RESTART: u8 = 0x01;
const SINGLE_ENTRY: u8 = 0x02;
const REOPEN: u8 = 0x10;

/// In bytes on the wire: as long as a name.
const MAX_PATTERN_LEN: usize = 2 * Name::MAX_LEN;

pub(super) struct Search {
    pattern: Pattern,
    next: Place,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Start,
    Parent,
    After(Cookie),
    End,
}

pub(crate) fn query_directory(call: &Call, out: &mut Writer) -> Result<()> {
    let mut body = call.body(33)?;
    let (class, flags, _index) = (body.u8()?, body.u8()?, body.u32()?);
    let (open, offset, len, room) = (call.open(&mut body)?, body.u16()?, body.u16()?, body.u32()?);
    let pattern = body.buffer(offset, len)?;
    call.check_payload(room)?;
    if !open.is_dir {
        return Err(Status::INVALID_PARAMETER);
    }
    open.require(Access::READ_DATA)?;
    let mut page = Page::new(Layout::of(class)?, room as usize, flags & SINGLE_ENTRY != 0)?;
    let dir = Subject::of(call, &open)?;

    let mut slot = open.slots.files.search.lock();
    let restarts = flags & (RESTART | REOPEN) != 0;
    let search = match &mut *slot {
        Some(search) if !restarts || pattern.is_empty() => search,
        slot => slot.insert(Box::new(Search::new(pattern, call.export.flavour().casefold)?)),
    };
    if restarts {
        search.next = Place::Start;
    }
    let (is_first, next) = (search.next == Place::Start, search.fill(call, &dir, &mut page)?);
    search.next = next;
    drop(slot);
    if page.is_empty() {
        return Err(if is_first { Status::NO_SUCH_FILE } else { Status::NO_MORE_FILES });
    }

    out.u16(9).len16(Header::LEN + 8).u32(0);
    page.put(call, &dir, &mut out.nested());
    out.patch_len32(Header::LEN + 4, out.position() - Header::LEN - 8);
    Ok(())
}

impl Search {
    fn new(pattern: &[u8], ignores_case: bool) -> Result<Self> {
        if pattern.len() > MAX_PATTERN_LEN {
            return Err(Status::OBJECT_NAME_INVALID);
        }
        let text = utf16::decode(pattern)?;
        if text.contains(['\\', '/', '\0']) {
            return Err(Status::OBJECT_NAME_INVALID);
        }
        Ok(Self { pattern: Pattern::new(text, ignores_case), next: Place::Start })
    }

    /// Returns the place of the first entry that the page did not take.
    fn fill(&self, call: &Call, dir: &Subject, page: &mut Page) -> Result<Place> {
        let mut place = self.next;
        let dots = [
            (Place::Start, ".", Place::Parent),
            (Place::Parent, "..", Place::After(Cookie::START)),
        ];
        for (here, name, next) in dots {
            if place == here {
                if self.pattern.matches(name) && !page.add(name.into(), Entry::Itself) {
                    return Ok(place);
                }
                place = next;
            }
        }
        match (place, &self.pattern) {
            (Place::After(_), Pattern::Name(name)) => {
                let is_taken =
                    look_up(call, dir, name)?.is_none_or(|(name, it)| page.add(name, it));
                Ok(if is_taken { Place::End } else { place })
            }
            (Place::After(cookie), _) => self.scan(call, dir, cookie, page),
            _ => Ok(place),
        }
    }

    fn scan(
        &self,
        call: &Call,
        dir: &Subject,
        mut after: Cookie,
        page: &mut Page,
    ) -> Result<Place> {
        let detail = if page.has_only_names() { Detail::Names } else { Detail::AttributesAndIds };
        let is_at_end = dir.fs.list(&dir.cx, &dir.node, after, detail, &mut |listed| {
            let name = spelling::shown(listed.name.as_bytes());
            if self.pattern.matches(&name) && !page.add(name.into(), Entry::listed(call, listed)) {
                return ControlFlow::Break(());
            }
            after = listed.cookie;
            ControlFlow::Continue(())
        })?;
        Ok(if is_at_end { Place::End } else { Place::After(after) })
    }
}

/// Windows asks for single names all the time, so that must not take a scan.
fn look_up(call: &Call, dir: &Subject, shown: &str) -> Result<Option<(String, Entry)>> {
    let stored = spelling::stored(shown);
    let Ok(name) = Name::new(&stored) else { return Ok(None) };
    let at = At { dir: &dir.node, name };
    let node = match dir.fs.lookup(&dir.cx, at) {
        Err(Error::NotFound) => return Ok(None),
        found => found?,
    };
    let name = stored_name(call, at, &node)?;
    Ok(Some((name, Entry::found(call, node))))
}
