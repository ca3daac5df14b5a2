//! Takes each request from the kernel to the code that answers it.

mod dispatch;

use std::io;
use std::sync::Arc;

use activity::Operation;
use fuser::{Errno, InitFlags, KernelConfig, ReplyEmpty, Request};
use vfs::Cx;

use crate::counting::counted;
use crate::credentials::Asker;
use crate::crew::Crew;
use crate::data::Cursor;
use crate::listing::Page;
use crate::locking::{Waits, Wish};
use crate::refusal::Outcome;
use crate::replies::Reply;
use crate::tree::Tree;

/// All but one of them may be waiting for a disk or a mirror.
pub(crate) const THREADS: usize = 17;

/// The largest read or write, which is the most that Linux allows by default.
const MAX_TRANSFER: u32 = 1 << 20;

/// How many read-aheads and releases the kernel may have under way.
const MAX_BACKGROUND: u16 = 64;

/// Without these, the kernel would decide locks and modes alone, or serve stale pages.
const NEEDED: InitFlags = InitFlags::FUSE_POSIX_LOCKS
    .union(InitFlags::FUSE_FLOCK_LOCKS)
    .union(InitFlags::FUSE_DONT_MASK)
    .union(InitFlags::FUSE_AUTO_INVAL_DATA)
    .union(InitFlags::FUSE_HANDLE_KILLPRIV);

const WELCOME: InitFlags = InitFlags::FUSE_PARALLEL_DIROPS
    .union(InitFlags::FUSE_HANDLE_KILLPRIV_V2)
    .union(InitFlags::FUSE_DIRECT_IO_ALLOW_MMAP);

const READDIRPLUS: InitFlags =
    InitFlags::FUSE_DO_READDIRPLUS.union(InitFlags::FUSE_READDIRPLUS_AUTO);

pub(crate) struct Requests {
    tree: Arc<Tree>,
    crew: Crew,
    waits: Arc<Waits>,
}

impl Requests {
    pub(crate) fn new(tree: Arc<Tree>) -> io::Result<Self> {
        Ok(Self { tree, crew: Crew::new(THREADS - 1), waits: Waits::start()? })
    }

    fn negotiate(&self, config: &mut KernelConfig) -> io::Result<()> {
        // Attributes that come with a listing help only if the kernel may keep them.
        let lists_attributes =
            self.tree.is_cached && self.tree.is_immutable && self.tree.settings.readdirplus;
        let welcome = if lists_attributes { WELCOME | READDIRPLUS } else { WELCOME };
        config.set_max_write(MAX_TRANSFER).ok();
        config.set_max_background(MAX_BACKGROUND).ok();
        (config.add_capabilities(NEEDED | (welcome & config.capabilities())))
            .map_err(|lacking| io::Error::other(format!("this kernel's FUSE lacks {lacking:?}")))
    }

    /// Answers a request as the user who made it.
    fn as_asker<T>(
        &self,
        what: Operation,
        request: &Request,
        reply: impl Reply<T>,
        work: impl Fn(&Tree, &Cx) -> Outcome<T> + Send + 'static,
    ) {
        self.as_asker_unless_own(
            what,
            request,
            reply,
            |reply| reply.send(Err(Errno::EACCES)),
            work,
        );
    }

    /// A request of this process's own gets `own` at once. It must never wait for the crew.
    fn as_asker_unless_own<T, R: Reply<T>>(
        &self,
        what: Operation,
        request: &Request,
        reply: R,
        own: impl FnOnce(R),
        work: impl Fn(&Tree, &Cx) -> Outcome<T> + Send + 'static,
    ) {
        match Asker::of(request) {
            Ok(Asker::User(who)) => {
                self.answer(what, reply, move |it| work(it, &it.cx(who.caller())))
            }
            Ok(Asker::ThisProcess) => own(reply),
            Err(errno) => reply.send(Err(errno)),
        }
    }

    fn answer<T>(
        &self,
        what: Operation,
        reply: impl Reply<T>,
        work: impl Fn(&Tree) -> Outcome<T> + Send + 'static,
    ) {
        let tree = Arc::clone(&self.tree);
        self.crew.run(move || reply.send(counted(&tree.activity, what, || work(&tree))));
    }

    fn list(&self, from: Cursor, mut page: impl Page) {
        let tree = Arc::clone(&self.tree);
        self.crew.run(move || {
            let result = counted(&tree.activity, Operation::List, || tree.list(from, &mut page));
            page.finish(result);
        });
    }

    fn lock(&self, request: &Request, wish: Wish, may_wait: bool, reply: ReplyEmpty) {
        let (tree, waits) = (Arc::clone(&self.tree), Arc::clone(&self.waits));
        let request = request.request_id();
        self.crew.run(move || {
            let is_taken = counted(&tree.activity, Operation::Lock, || tree.try_lock(wish));
            match (is_taken, tree.handles.get(wish.handle)) {
                (Ok(true), _) => reply.ok(),
                (Ok(false), Ok(handle)) if may_wait => waits.add(request, wish, handle, reply),
                (Ok(false), _) => reply.error(Errno::EAGAIN),
                (Err(errno), _) => reply.error(errno),
            }
        });
    }
}
