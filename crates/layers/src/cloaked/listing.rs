//! The entries and the cookies of a cloaked listing.
//!
//! On ext4, an entry's cookie is the hash of the next entry's name. If that one is hidden, the
//! cookie would let a client check guesses at it. So unless the next is known to be visible, an
//! entry waits until a visible one comes, and takes the cookie of the last hidden one between them.

use std::ops::ControlFlow;

use rules::Cloak;
use vfs::{Attrs, Caller, Cookie, ListSink, Listed, NameSlot, NodeId, Ownership};

pub(super) struct Sieve<'a> {
    cloak: &'a Cloak,
    caller: Caller<'a>,
    sink: ListSink<'a>,
    /// What was last found visible ahead of its entry. No entry waits while there is one.
    foreseen: Option<Ownership>,
    /// Of the entry that waits, if one does.
    name: NameSlot,
    file_id: u64,
    cookie: Cookie,
    attrs: Option<Attrs>,
    id: Option<NodeId>,
}

impl<'a> Sieve<'a> {
    pub(super) fn new(cloak: &'a Cloak, caller: Caller<'a>, sink: ListSink<'a>) -> Self {
        let (name, cookie) = (NameSlot::EMPTY, Cookie::START);
        Self {
            cloak,
            caller,
            sink,
            foreseen: None,
            name,
            file_id: 0,
            cookie,
            attrs: None,
            id: None,
        }
    }

    #[inline]
    pub(super) fn offer(&mut self, entry: &Listed) -> ControlFlow<()> {
        let Some(own) = entry.attrs.as_ref().map(Attrs::ownership) else {
            return self.pass_over(entry);
        };
        if self.foreseen != Some(own) {
            if !self.cloak.is_visible(&self.caller, own) {
                return self.pass_over(entry);
            }
            self.flush()?;
        }
        self.foreseen = entry.next.filter(|next| self.cloak.is_visible(&self.caller, *next));
        if self.foreseen.is_some() { (self.sink)(entry) } else { self.hold(entry) }
    }

    fn pass_over(&mut self, hidden: &Listed) -> ControlFlow<()> {
        self.cookie = hidden.cookie;
        ControlFlow::Continue(())
    }

    #[inline(never)]
    fn hold(&mut self, entry: &Listed) -> ControlFlow<()> {
        self.name.put(entry.name);
        Listed { file_id: self.file_id, cookie: self.cookie, attrs: self.attrs, id: self.id, .. } =
            *entry;
        ControlFlow::Continue(())
    }

    #[inline(never)]
    pub(super) fn flush(&mut self) -> ControlFlow<()> {
        let Self { file_id, cookie, attrs, id, .. } = *self;
        let Some(name) = self.name.take() else { return ControlFlow::Continue(()) };
        (self.sink)(&Listed { name, file_id, cookie, attrs, id, next: None })
    }
}
