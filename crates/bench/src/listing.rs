//! Reading a directory page by page, and checking that it shows each file once.

use rpc::xdr::Decoder;

use crate::call::Attributes;
use crate::error::{Cause, Outcome, ensure};
use crate::fixture::{Fixture, LISTED};

/// NAME_MAX, which bounds what a message quotes.
const MAX_NAME: usize = 255;

#[derive(Clone, Copy, Default)]
pub(crate) struct Position {
    pub cookie: u64,
    pub verifier: u64,
}

pub(crate) struct Entry<'a> {
    pub name: &'a [u8],
    pub cookie: u64,
    pub handle: Option<&'a [u8]>,
    pub attributes: Option<Attributes>,
}

impl<'a> Entry<'a> {
    pub(crate) fn decode_name(entries: &mut Decoder<'a>) -> Outcome<&'a [u8]> {
        Ok(entries.opaque(MAX_NAME)?)
    }
}

type DecodeEntry = for<'a> fn(&mut Decoder<'a>) -> Outcome<Entry<'a>>;

/// The end of a reply: a verifier, a chain of entries, and whether they are the last.
pub(crate) struct Page<'a> {
    rest: Decoder<'a>,
    decode_entry: DecodeEntry,
}

impl<'a> Page<'a> {
    /// Takes all that is left of `reply`.
    pub(crate) fn new(reply: &mut Decoder<'a>, decode_entry: DecodeEntry) -> Self {
        Self { rest: std::mem::replace(reply, Decoder::new(&[])), decode_entry }
    }
}

/// One pass over the fixture's directory.
#[derive(Default)]
pub(crate) struct Listing {
    /// A bit for each file.
    seen: Vec<u64>,
    files: usize,
    dots: usize,
}

impl Listing {
    pub(crate) fn restart(&mut self, fixture: &Fixture) {
        self.seen.clear();
        self.seen.resize(fixture.listed.len().div_ceil(64), 0);
        (self.files, self.dots) = (0, 0);
    }

    /// Returns where the next page starts, if there is one.
    pub(crate) fn check(&mut self, page: Page, fixture: &Fixture) -> Outcome<Option<Position>> {
        let Page { mut rest, decode_entry } = page;
        let verifier = rest.u64()?;
        let mut next = None;
        while rest.bool()? {
            let entry = decode_entry(&mut rest)?;
            next = Some(Position { cookie: entry.cookie, verifier });
            self.check_entry(&entry, fixture).map_err(|cause| {
                Cause::Other(format!("entry \"{}\": {cause}", entry.name.escape_ascii()))
            })?;
        }
        let at_end = rest.bool()?;
        ensure!(rest.rest().is_empty(), "the reply goes on after its results");
        if !at_end {
            ensure!(next.is_some(), "a page is empty, but not the last");
            return Ok(next);
        }
        let made = fixture.listed.len();
        ensure!(self.files == made, "the listing has {} of {made} files", self.files);
        Ok(None)
    }

    fn check_entry(&mut self, entry: &Entry, fixture: &Fixture) -> Outcome {
        if matches!(entry.name, b"." | b"..") {
            self.dots += 1;
            ensure!(self.dots <= 2, "it is listed twice");
            return Ok(());
        }
        let index = LISTED.number_in(entry.name).filter(|index| *index < fixture.listed.len());
        let index = index.ok_or_else(|| Cause::Other("no such file was made".into()))?;
        let (word, bit) = (&mut self.seen[index / 64], 1 << (index % 64));
        ensure!(*word & bit == 0, "it is listed twice");
        *word |= bit;
        self.files += 1;
        // A server may leave these out, but is then not doing the work that is measured.
        let (Some(handle), Some(attributes)) = (entry.handle, entry.attributes) else {
            return Err(Cause::Other("it lacks its handle or attributes".into()));
        };
        fixture.listed[index].check(handle, attributes)
    }
}
