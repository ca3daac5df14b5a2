//! Deleting as Windows does: a name is marked, refuses new opens, and goes with the last open.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use exports::Shared;
use vfs::{Cookie, Cx, Detail, Node, NodeId};

use super::access::Access;
use super::file::{State, StreamId, Turn};
use super::open::{CreateOptions, Open};
use super::path::{self, Link};
use crate::call::Call;
use crate::later::Timer;
use crate::metadata::{self, Attributes, Facts, streams};
use crate::status::{Result, Status};
use crate::tree::Tree;
use crate::wire::Reader;

/// An NFS client may have to return a delegation first. It loses that after one or two of its leases.
const RETRY_EVERY: Duration = Duration::from_millis(100);
const RETRY_FOR: Duration = Duration::from_secs(300);

/// A name that is to be removed, as the user who asked for that.
pub(super) struct Doom {
    link: Link,
    node: NodeId,
    tree: Arc<Tree>,
    options: CreateOptions,
    /// When it was first tried, and the next try.
    retry: Option<(Instant, Timer)>,
}

/// FileDispositionInformation (MS-FSA 2.1.5.15.3).
pub(crate) fn set_disposition(call: &Call, open: &Arc<Open>, information: &[u8]) -> Result<()> {
    let is_wanted = Reader::new(information).u8().map_err(|_| Status::INFO_LENGTH_MISMATCH)? != 0;
    open.require(Access::DELETE)?;
    if !is_wanted {
        return open.file.turn().reprieve(open);
    }
    let node = open.node(call)?;
    let facts = Facts::of(metadata::File { fs: call.fs, cx: &call.cx, node: &node });
    let is_root = open.is_dir && open.whence.lock().place.link.is_none();
    if is_root || facts.attributes.contains(Attributes::READONLY) {
        return Err(Status::CANNOT_DELETE);
    }
    if call.export.flavour().read_only {
        return Err(Status::MEDIA_WRITE_PROTECTED);
    }
    if open.is_dir && has_entries(call.export, &call.cx, open, &node) {
        return Err(Status::DIRECTORY_NOT_EMPTY);
    }
    let mut turn = open.file.turn();
    turn.stream_of(open)?;
    if open.stream == StreamId::MAIN && turn.recall_handles(open.lease) {
        return Err(turn.wait(call, None));
    }
    turn.doom(open);
    Ok(())
}

/// Entries that the caller cannot see make the removal itself fail. A symbolic link has none:
/// counting its target's would have the client delete those first.
fn has_entries(export: &Shared, cx: &Cx, open: &Open, dir: &Node) -> bool {
    let (fs, link) = (&**export.fs(), open.whence.lock().place.link.clone());
    let is_symbolic = |link: Link| {
        path::lies_in((export, cx), &link.dir, dir, |it| link.has_name(it)) == Ok(false)
    };
    fs.list(cx, dir, Cookie::START, Detail::Names, &mut |_| ControlFlow::Break(())) == Ok(false)
        && !link.is_some_and(is_symbolic)
}

/// Delete-on-close spares such a directory, and reports no error (MS-FSA 2.1.5.5).
pub(super) fn is_dir_with_entries(open: &Open) -> bool {
    let look = |export: &Shared, cx: &Cx| {
        Ok(has_entries(export, cx, open, &path::resolve(export, cx, &open.node_id)?))
    };
    open.is_dir && open.tree().act(&open.file.server, look) == Ok(true)
}

impl State {
    pub(super) fn is_doomed(&self, link: Option<&Link>, stream: StreamId) -> bool {
        link.is_some_and(|link| self.dooms.iter().any(|doom| doom.link.is(link)))
            || self.streams.iter().any(|it| it.id == stream && it.doomed_by.is_some())
    }

    pub(super) fn doom(&mut self, open: &Arc<Open>) {
        if open.stream != StreamId::MAIN {
            return self
                .stream(open.stream)
                .into_iter()
                .for_each(|it| it.doomed_by = Some(Arc::clone(open)));
        }
        let link = open.whence.lock().place.link.clone();
        if let Some(link) = link.filter(|link| !self.is_doomed(Some(link), StreamId::MAIN)) {
            self.dooms.push(Doom {
                link,
                node: open.node_id,
                tree: open.tree(),
                options: open.options,
                retry: None,
            });
            self.opens().for_each(|open| open.slots.watching.doomed());
        }
    }

    fn reprieve(&mut self, open: &Open) -> Result<()> {
        self.stream_of(open)?.doomed_by = None;
        if let (StreamId::MAIN, Some(link)) = (open.stream, &open.whence.lock().place.link) {
            self.dooms.retain(|doom| !doom.link.is(link));
        }
        Ok(())
    }
}

impl Turn<'_> {
    /// Removes the streams and names that are marked and no longer open.
    pub(super) fn carry_out_dooms(&mut self) -> Result<()> {
        let (server, mut outcome) = (&self.file.server, Ok(()));
        for stream in self.streams.iter_mut().filter(|stream| stream.opens.is_empty()) {
            let Some(open) = stream.doomed_by.take() else { continue };
            outcome = outcome.and(open.tree().act(server, |export, cx| {
                let cx = &open.options.terms(*cx);
                let node = &path::resolve(export, cx, &open.node_id)?;
                streams::remove(metadata::File { fs: &**export.fs(), cx, node }, &stream.name)
            }));
        }
        for doom in std::mem::take(&mut self.dooms) {
            if self.opens().any(|open| open.has_link(&doom.link)) {
                self.dooms.push(doom);
            } else {
                outcome = outcome.and(self.carry_out(doom));
            }
        }
        outcome
    }

    fn carry_out(&mut self, doom: Doom) -> Result<()> {
        let server = &self.file.server;
        let removed =
            doom.tree.act(server, |export, cx| doom.remove(export, &doom.options.terms(*cx)));
        server.opens.unnamings.fetch_add(1, SeqCst);
        let since = doom.retry.as_ref().map_or_else(Instant::now, |(since, _)| *since);
        if removed != Err(Status::RETRY) || since.elapsed() > RETRY_FOR {
            return removed;
        }
        let file = Arc::clone(self.file);
        let timer = server.later.after(RETRY_EVERY, move || _ = file.turn().carry_out_dooms());
        self.dooms.push(Doom { retry: Some((since, timer)), ..doom });
        Ok(())
    }
}

impl Doom {
    /// A name that has come to mean another file is left alone.
    fn remove(&self, export: &Shared, cx: &Cx) -> Result<()> {
        let (fs, dir) = (export.fs(), path::resolve(export, cx, &self.link.dir)?);
        let at = self.link.at(&dir)?;
        match fs.lookup(cx, at) {
            Ok(node) if node.id == self.node => Ok(fs.remove(cx, &node, at).map(drop)?),
            Ok(_) | Err(vfs::Error::NotFound) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}
