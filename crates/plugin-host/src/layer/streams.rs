//! The calls whose results come through a sink: reads, listings and watches.

use std::cell::{Cell, RefCell};
use std::ops::ControlFlow;
use std::os::fd::BorrowedFd;
use std::ptr;

use plugin::{Changes, Data, Entries, Entry};
use vfs::{
    Cookie, Cx, Detail, Error, Heard, ListSink, Listed, Name, Node, ReadSink, Result, Spot, Watch,
};

use super::Layer;
use super::below::Shortcut;
use crate::convert::{attrs_in, change_in, change_out, id_in};

/// The most events that a layer can give for one call. Then all are lost.
const MAX_EVENTS: usize = 1 << 16;

/// A read in progress.
struct Reading<'a> {
    out: &'a mut dyn ReadSink,
    start: usize,
    spliced: usize,
    /// From below, while its bytes are all that there are.
    ended: Option<bool>,
    is_overfull: bool,
}

impl Reading<'_> {
    fn len(&mut self) -> usize {
        self.spliced + self.out.buffer().len() - self.start
    }
}

impl ReadSink for Reading<'_> {
    fn buffer(&mut self) -> &mut Vec<u8> {
        self.out.buffer()
    }

    fn splice(&mut self, file: BorrowedFd, offset: u64, count: usize) -> usize {
        let taken = self.out.splice(file, offset, count);
        self.spliced += taken;
        taken
    }
}

/// A listing in progress. It stops at the first entry that is declined or impossible.
struct Listing<'a> {
    sink: ListSink<'a>,
    outcome: Result<bool>,
}

impl Layer {
    pub(super) fn read_at(
        &self,
        cx: &Cx,
        at: Spot,
        count: usize,
        out: &mut dyn ReadSink,
    ) -> Result<bool> {
        let (file, start) = (self.given(at.file), out.buffer().len());
        let reading =
            RefCell::new(Reading { out, start, spliced: 0, ended: None, is_overfull: false });
        let receive = |bytes: &[u8]| {
            let reading = &mut *reading.borrow_mut();
            reading.is_overfull |= bytes.len() > count - reading.len();
            if !reading.is_overfull {
                reading.buffer().extend_from_slice(bytes);
                reading.ended = None;
            }
            !reading.is_overfull
        };
        let outcome = Data::with(receive, |own| {
            let shortcut = |from: Spot, wanted: usize, sink: &Data| {
                let reading = &mut *reading.borrow_mut();
                (ptr::addr_eq(sink, own) && wanted <= count && reading.len() == 0).then(|| {
                    let ended = self.inner.read(cx, from.file, from.offset, wanted, reading)?;
                    let is_as_asked = ptr::eq(from.file, at.file) && from.offset == at.offset;
                    reading.ended = (is_as_asked && wanted == count).then_some(ended);
                    Ok(())
                })
            };
            let given = [&file];
            let mut below = self.below(cx, &given);
            below.shortcut = Shortcut::Read(&shortcut);
            self.ask(&below, |call| call.read(&file.out, at.offset, count, own))
        });

        let mut reading = reading.into_inner();
        let outcome = match reading.is_overfull {
            true => Err(self.plugin.fault("more bytes than it was asked for")),
            false => outcome,
        };
        outcome.inspect_err(|_| reading.buffer().truncate(start))?;
        let len = reading.len();
        let is_at_end = len < count || at.offset.saturating_add(len as u64) == at.file.attrs.size;
        Ok(reading.ended.unwrap_or(is_at_end))
    }

    pub(super) fn list_from(
        &self,
        cx: &Cx,
        (dir, after): (&Node, Cookie),
        detail: Detail,
        sink: ListSink,
    ) -> Result<bool> {
        let (dir, listing) = (self.given(dir), RefCell::new(Listing { sink, outcome: Ok(true) }));
        let pass = |entry: Result<&Listed>| {
            let Listing { sink, outcome } = &mut *listing.borrow_mut();
            if *outcome == Ok(true) {
                *outcome = entry.and_then(|entry| self.show(cx, entry, detail, sink));
            }
            *outcome == Ok(true)
        };
        let receive = |entry: &Entry| pass(self.listed(entry, detail).as_ref().map_err(|it| *it));
        let outcome = Entries::with(receive, |own| {
            let shortcut = |dir: &Node, after: Cookie, sink: &Entries| {
                let Listing { sink: above, outcome } = &mut *listing.borrow_mut();
                (ptr::addr_eq(sink, own) && *outcome == Ok(true)).then(|| {
                    *outcome = Ok(self.list_below(cx, (dir, after), detail, above)?);
                    Ok(())
                })
            };
            let given = [&dir];
            let mut below = self.below(cx, &given);
            below.shortcut = Shortcut::List(&shortcut);
            self.ask(&below, |call| call.list(&dir.out, after.0, own))
        });
        let ended = listing.into_inner().outcome?;
        outcome.and(Ok(ended))
    }

    fn list_below(
        &self,
        cx: &Cx,
        (dir, after): (&Node, Cookie),
        detail: Detail,
        sink: ListSink,
    ) -> Result<bool> {
        if self.ops().adjust.is_none() || detail == Detail::Names {
            return self.inner.list(cx, dir, after, detail, sink);
        }
        let mut taken = Ok(true);
        // `adjust` may need to know which file it is looking at.
        let ended = self.inner.list(cx, dir, after, Detail::AttributesAndIds, &mut |entry| {
            taken = self.show(cx, entry, detail, sink);
            if taken == Ok(true) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        taken.and(ended)
    }

    fn listed<'a>(&self, entry: &Entry<'a>, detail: Detail) -> Result<Listed<'a>> {
        let fault = || self.plugin.fault("an impossible entry");
        let has_attrs = entry.node.attrs.kind != plugin::Kind::default();
        let attrs = has_attrs.then(|| attrs_in(&entry.node.attrs).ok_or_else(fault)).transpose()?;
        if !(1..1 << 63).contains(&entry.cookie) {
            return Err(fault());
        }
        Ok(Listed {
            name: Name::new(entry.name.into()).map_err(|_| fault())?,
            file_id: entry.node.attrs.file_id,
            cookie: Cookie(entry.cookie),
            attrs: attrs.filter(|_| detail >= Detail::Attributes),
            id: id_in(&entry.node.id).filter(|_| has_attrs),
            next: None,
        })
    }

    /// Returns whether the entry was taken.
    fn show(&self, cx: &Cx, entry: &Listed, detail: Detail, sink: ListSink) -> Result<bool> {
        let id = entry.id.filter(|_| detail == Detail::AttributesAndIds);
        let attrs = entry.attrs.map(|attrs| self.adjusted(cx, entry.id.as_ref(), attrs));
        Ok(sink(&Listed { attrs: attrs.transpose()?, id, next: None, ..*entry }).is_continue())
    }

    pub(super) fn hear(&self, cx: &Cx, dir: &Node, watch: &mut Watch) -> Result<Heard> {
        let (dir, watch) = (self.given(dir), RefCell::new(watch));
        let (mut events, is_lost, heard_at) = (Vec::new(), Cell::new(false), Cell::new(None));
        let shortcut = |out: &Changes| {
            let mut watch = watch.try_borrow_mut().map_err(|_| Error::Invalid)?;
            match self.inner.watch(cx, dir.node, &mut watch)? {
                Heard::Lost => is_lost.set(true),
                Heard::Events(events) => {
                    let put = |event: &vfs::watch::Event| {
                        heard_at.set(Some(event.heard_at));
                        out.put(&change_out(event))
                    };
                    is_lost.set(!events.iter().all(put) || is_lost.get());
                }
            }
            Ok(())
        };
        let receive = |change: &plugin::Change| {
            match change_in(change).filter(|_| events.len() < MAX_EVENTS) {
                Some(event) => events.push(vfs::watch::Event {
                    heard_at: heard_at.get().unwrap_or(event.heard_at),
                    ..event
                }),
                None => is_lost.set(true),
            }
            !is_lost.get()
        };
        let given = [&dir];
        let mut below = self.below(cx, &given);
        below.shortcut = Shortcut::Watch(&shortcut);
        match Changes::with(receive, |own| self.try_ask(&below, |it| it.watch(&dir.out, own)))? {
            Some(()) => Ok(if is_lost.get() { Heard::Lost } else { Heard::Events(events) }),
            None => {
                let heard = self.inner.watch(cx, dir.node, &mut watch.borrow_mut())?;
                let may_tell_too_much = self.may_change_names() && heard != Heard::NOTHING;
                Ok(if may_tell_too_much { Heard::Lost } else { heard })
            }
        }
    }
}
