//! The cookies of a cloaked listing.
//!
//! On ext4, an entry's cookie is the hash of the next entry's name. If that one is hidden, the
//! cookie would let a client check guesses at it. So each entry waits until the next visible one
//! comes, and takes the cookie of the last hidden one between them.

use std::ops::ControlFlow;

use vfs::{Attrs, Cookie, ListSink, Listed, NameSlot, NodeId};

pub(super) struct Visible<'a> {
    sink: ListSink<'a>,
    /// Of the entry that waits, if one does.
    name: NameSlot,
    file_id: u64,
    cookie: Cookie,
    attrs: Option<Attrs>,
    id: Option<NodeId>,
}

impl<'a> Visible<'a> {
    pub(super) fn new(sink: ListSink<'a>) -> Self {
        Self {
            sink,
            name: NameSlot::EMPTY,
            file_id: 0,
            cookie: Cookie::START,
            attrs: None,
            id: None,
        }
    }

    #[inline]
    pub(super) fn offer(&mut self, entry: &Listed) -> ControlFlow<()> {
        self.flush()?;
        self.name.put(entry.name);
        Listed { file_id: self.file_id, cookie: self.cookie, attrs: self.attrs, id: self.id, .. } =
            *entry;
        ControlFlow::Continue(())
    }

    pub(super) fn pass_over(&mut self, hidden: &Listed) {
        self.cookie = hidden.cookie;
    }

    #[inline]
    pub(super) fn flush(&mut self) -> ControlFlow<()> {
        let Self { file_id, cookie, attrs, id, .. } = *self;
        let Some(name) = self.name.take() else { return ControlFlow::Continue(()) };
        (self.sink)(&Listed { name, file_id, cookie, attrs, id })
    }
}
