//! Between the names that clients use and those in the storage: look-ups, listings and events.

use std::ops::ControlFlow;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use data_encoding::BASE64URL_NOPAD;
use vfs::watch::{Change, Event};
use vfs::{
    At, Cookie, Cx, Detail, Error, Heard, ListSink, Listed, Name, Node, Position, Result, Watch,
};

use super::config;
use super::folder::{Folder, damaged};
use super::keys::Nonce;
use super::layout::shown_attrs;
use super::side_files::{LONG_PREFIX, LONG_SUFFIX, is_side_file};

/// Of the longest name, padded and in Base64.
pub(super) const MAX_HIDDEN_LEN: usize = 342;

/// A name in a directory, as it is stored.
pub(super) struct Slot<'a> {
    pub dir: &'a Node,
    pub stored: String,
    /// The encrypted name, if `stored` is only its hash.
    pub long: Option<String>,
}

impl Slot<'_> {
    pub(super) fn at(&self) -> Result<At<'_>> {
        Ok(At { dir: self.dir, name: Name::new(self.stored.as_bytes())? })
    }
}

fn hashed(hidden: &[u8]) -> String {
    LONG_PREFIX.to_owned() + &BASE64URL_NOPAD.encode(digest(&SHA256, hidden).as_ref())
}

fn is_hashed(stored: &[u8]) -> bool {
    stored.starts_with(LONG_PREFIX.as_bytes())
}

/// Whether it is no surprise that this is nobody's name.
fn is_expected(dir: &Node, stored: &[u8]) -> bool {
    let is_of_root = stored.starts_with(config::NAME.as_bytes()) || stored == b"lost+found";
    is_side_file(stored) || (is_of_root && dir.position == Position::Root)
}

impl Folder {
    pub(super) fn is_long(&self, name: Name) -> bool {
        let padded = (name.as_bytes().len() + 1).next_multiple_of(size_of::<Nonce>());
        BASE64URL_NOPAD.encode_len(padded) > self.longest_name
    }

    /// Without an IV a directory is empty, and any name will show what the storage says to that.
    pub(super) fn slot<'a>(&self, cx: &Cx, at: At<'a>) -> Result<Slot<'a>> {
        self.slot_under(&self.iv(cx, at.dir)?.unwrap_or_default(), at)
    }

    pub(super) fn slot_under<'a>(&self, iv: &Nonce, at: At<'a>) -> Result<Slot<'a>> {
        let hidden = self.keys.hide_name(iv, at.name.as_bytes())?;
        if !self.is_long(at.name) {
            return Ok(Slot { dir: at.dir, stored: hidden, long: None });
        }
        let stored = hashed(hidden.as_bytes());
        self.long_names.lock().insert(stored.clone().into(), hidden.clone().into());
        Ok(Slot { dir: at.dir, stored, long: Some(hidden) })
    }

    /// The name that a look-up would turn into `stored`, if there is one.
    fn reveal(&self, cx: &Cx, dir: &Node, iv: &Nonce, stored: &[u8]) -> Result<Option<Vec<u8>>> {
        let name = match is_hashed(stored) {
            true => self.long_name(cx, dir, stored)?.and_then(|it| self.keys.reveal_name(iv, &it)),
            false => self.keys.reveal_name(iv, stored),
        };
        Ok(name
            .filter(|name| Name::new(name).is_ok_and(|it| self.is_long(it) == is_hashed(stored))))
    }

    fn long_name(&self, cx: &Cx, dir: &Node, stored: &[u8]) -> Result<Option<Vec<u8>>> {
        if let Some(hidden) = self.long_names.lock().peek(stored) {
            return Ok(Some(hidden.clone()));
        }
        let side_file = String::from_utf8_lossy(stored) + LONG_SUFFIX;
        match self.side_files(cx, dir).read(&side_file, MAX_HIDDEN_LEN) {
            Ok(hidden) if hashed(&hidden).as_bytes() == stored => {
                self.long_names.lock().insert(stored.into(), hidden.clone());
                Ok(Some(hidden))
            }
            Ok(_) | Err(Error::NotFound | Error::TooLarge | Error::NameTooLong) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Leaves out what does not decrypt, so that one stray file does not hide all the others.
    pub(super) fn list(
        &self,
        cx: &Cx,
        dir: &Node,
        after: Cookie,
        detail: Detail,
        sink: ListSink,
    ) -> Result<bool> {
        let iv = self.iv(cx, dir)?;
        let (mut failure, mut strays) = (None, 0_u64);
        let ended = self.fs.list(cx, dir, after, detail, &mut |entry| {
            let stored = entry.name.as_bytes();
            let Some(iv) = iv.filter(|_| !is_expected(dir, stored)) else {
                return ControlFlow::Continue(());
            };
            match self.reveal(cx, dir, &iv, stored).as_ref().map(|it| it.as_deref().map(Name::new))
            {
                Ok(Some(Ok(name))) => {
                    return sink(&Listed { name, attrs: entry.attrs.map(shown_attrs), ..*entry });
                }
                Ok(_) => strays += 1,
                Err(error) => failure = Some(*error),
            }
            if failure.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        if strays > 0 {
            damaged(dir, format_args!("has {strays} names that do not decrypt; they are left out"));
        }
        failure.map_or(Ok(ended), Err)
    }

    pub(super) fn watch(&self, cx: &Cx, dir: &Node, watch: &mut Watch) -> Result<Heard> {
        let Heard::Events(mut events) = self.fs.watch(cx, dir, watch)? else {
            return Ok(Heard::Lost);
        };
        events.retain(|event| !is_expected(dir, &event.name));
        if events.is_empty() {
            return Ok(Heard::NOTHING);
        }
        let Ok(Some(iv)) = self.iv(cx, dir) else { return Ok(Heard::Lost) };
        let reveal = |stored: &[u8]| self.reveal(cx, dir, &iv, stored).ok()?.map(Arc::from);
        let revealed = events.into_iter().map(|event| {
            let change = match event.change {
                Change::Renamed { from } => Change::Renamed { from: reveal(&from)? },
                change => change,
            };
            Some(Event { change, name: reveal(&event.name)?, ..event })
        });
        Ok(revealed.collect::<Option<_>>().map_or(Heard::Lost, Heard::Events))
    }
}
