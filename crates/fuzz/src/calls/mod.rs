//! Calls to the RPC programs. A step is flags, an [`Act`], a procedure, and then the arguments.

pub(crate) mod nfs4_seeds;
mod results;
pub(crate) mod seeds;
pub(crate) mod writing;

use std::sync::{Arc, LazyLock};

use net::Service;
use rpc::portmap::{self, Announcement};
use rpc::{Dispatcher, Gss};
use testkit::client::rpc::{Auth, Call, Program, Rejection, open_reply};
use testkit::client::xdr::Reader;

use self::writing::{call, handle, xdr};
use crate::input::{Known, pick, steps};
use crate::line::Line;
use crate::site::{MAPPED, PLAIN, Site, Storage};
use crate::{Refusals, Target};

pub(crate) const RPC: Target = Target { name: "rpc", run, seeds: seeds::all, words: WORDS };
pub(crate) const NFS4: Target = Target { name: "nfs4", run, seeds: nfs4_seeds::all, words: WORDS };

pub(crate) const WORDS: &str = "\0\0\0\x04file|\0\0\0\x03dir\0|\0\0\0\x04link|\0\0\0\x06hidden\0\0\
    |\0\0\0\x01.\0\0\0|\0\0\0\x02..\0\0|\0\0\0\0|\0\0\0\x01|OWNER@|GROUP@|EVERYONE@|nobody|@test\
    |smb.attributes|containers.override_stat|/deep/|../|::ffff:";

/// The two lowest flags choose the caller.
const CALLERS: [Option<u32>; 4] = [Some(1000), Some(1001), Some(0), None];
const BOB: u8 = 1;
const ROOT: u8 = 2;
const SECOND_LINE: u8 = 4;
const SAME_XID: u8 = 8;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Act {
    Call(Program),
    /// The arguments are a whole record.
    Raw,
    /// The arguments are the results of the server's callback.
    Answer,
    Reload,
    Restart,
    /// For [`crate::upstream`].
    Tamper,
}

const fn program(number: u32, version: u32) -> Act {
    Act::Call(Program { number, version })
}

const RPCBIND: u32 = 100_000;
const NFS: u32 = 100_003;
const MOUNT: u32 = 100_005;
const NLM: u32 = 100_021;
const NSM: u32 = 100_024;
const NFS_ACL: u32 = 100_227;

/// Saved inputs go by these places, so none may move.
const ACTS: [Act; 19] = [
    program(NFS, 2),
    program(NFS, 3),
    program(NFS, 4),
    program(MOUNT, 1),
    program(MOUNT, 3),
    program(NFS_ACL, 2),
    program(NFS_ACL, 3),
    program(NLM, 1),
    program(NLM, 3),
    program(NLM, 4),
    program(NSM, 1),
    program(RPCBIND, 2),
    program(RPCBIND, 3),
    program(RPCBIND, 4),
    Act::Raw,
    Act::Answer,
    Act::Reload,
    Act::Restart,
    Act::Tamper,
];

/// What answers on port 111 in rpcbind's place. The port is let go at once.
static BINDER: LazyLock<Arc<dyn Service>> = LazyLock::new(|| {
    let listening = ["127.0.0.2:2049", "[::1]:2049"].map(|it| it.parse().expect("an address"));
    match portmap::announce(&Site::start(&Storage::new()).nfs(), &listening) {
        Announcement::Answering { listeners, .. } => Arc::clone(&listeners[0].1),
        _ => panic!("port 111 is not free"),
    }
});

fn run(input: &[u8], refusals: &mut Refusals) {
    let storage = Storage::new();
    let mut caller = Caller::new(&storage, Arc::default());
    caller.mount(refusals);
    for step in steps(input).into_iter().filter_map(Step::read) {
        match step.act {
            Act::Reload => caller.site.reload(&storage),
            Act::Restart => caller = caller.restart(&storage),
            _ => caller.take(step, refusals),
        }
    }
    caller.leave();
}

#[derive(Clone, Copy)]
pub(crate) struct Step<'a> {
    pub flags: u8,
    pub act: Act,
    procedure: u8,
    pub args: &'a [u8],
}

impl<'a> Step<'a> {
    pub(crate) fn read(bytes: &'a [u8]) -> Option<Self> {
        let (&[flags, act, procedure], args) = bytes.split_first_chunk()?;
        Some(Self { flags, act: pick(&ACTS, act), procedure, args })
    }
}

/// A client, and the server that it calls.
pub(crate) struct Caller {
    site: Site,
    dispatcher: Arc<Dispatcher>,
    lines: [Option<Line>; 2],
    pub known: Known,
    xid: u32,
}

impl Caller {
    pub(crate) fn new(storage: &Storage, gss: Arc<Gss>) -> Self {
        let site = Site::start(storage);
        let dispatcher = Arc::new(site.nfs().with_gss(gss));
        Self { site, dispatcher, lines: [None, None], known: Known::new(), xid: 0 }
    }

    /// Learns the first eight handles: see [`seeds::TOP`].
    pub(crate) fn mount(&mut self, refusals: &mut Refusals) {
        for (top, path) in [(0, PLAIN), (4, MAPPED)] {
            let lookup = |name| call(NFS, 3, 3, xdr![handle(top), name]);
            let mount = call(MOUNT, 3, 1, xdr![path]);
            for step in [mount, lookup("file"), lookup("dir"), lookup("link")] {
                self.take(Step::read(&step).expect("a whole step"), refusals);
            }
        }
    }

    pub(crate) fn take(&mut self, step: Step, refusals: &mut Refusals) {
        if let Some(call) = self.call_of(step) {
            let reply = match call.program.number {
                RPCBIND => Line::to(Arc::clone(&BINDER)).call(call.message()),
                _ => self.line(step.flags).call(call.message()),
            };
            let results = reply.ok_or(Rejection::Closed).and_then(|reply| open(call.xid, reply));
            refusals.unless(results).into_iter().for_each(|it| self.check(&call, it, refusals));
        } else if step.act == Act::Raw {
            let record = self.known.fill(step.args);
            let xid = record.first_chunk().copied().map_or(0, u32::from_be_bytes);
            let reply = self.line(step.flags).call(record).ok_or(Rejection::Closed);
            refusals.unless(reply.and_then(|reply| open(xid, reply)));
        } else if step.act == Act::Answer {
            let (results, line) = (self.known.fill(step.args), self.line(step.flags));
            line.linger();
            if let Some(callback) = line.unasked() {
                line.call([&callback[..4], &results].concat());
            }
        }
    }

    pub(crate) fn call_of(&mut self, step: Step) -> Option<Call> {
        let Act::Call(program) = step.act else { return None };
        let auth = pick(&CALLERS, step.flags).map_or(Auth::None, |id| Auth::sys(id, id, &[50]));
        self.xid += u32::from(step.flags & SAME_XID == 0);
        let call = Call::new(program, step.procedure.into(), auth, self.known.fill(step.args));
        Some(Call { xid: self.xid, ..call })
    }

    pub(crate) fn check(&mut self, call: &Call, results: Reader, refusals: &mut Refusals) {
        let status = results.finish(|reader| results::read(call, reader, &mut self.known));
        if status != 0 {
            refusals.note((call.xid, call.program, call.procedure, status));
        }
    }

    /// A new one if the server has hung up.
    pub(crate) fn line(&mut self, flags: u8) -> &mut Line {
        let line = &mut self.lines[usize::from(flags & SECOND_LINE != 0)];
        line.take_if(|line| !line.is_open());
        line.get_or_insert_with(|| Line::to(self.dispatcher.clone()))
    }

    fn restart(mut self, storage: &Storage) -> Self {
        let (known, xid) = (std::mem::replace(&mut self.known, Known::new()), self.xid);
        self.leave();
        Self { known, xid, ..Self::new(storage, Arc::default()) }
    }

    pub(crate) fn leave(self) {
        drop((self.lines, self.dispatcher));
        self.site.stop();
    }
}

pub(crate) fn open(xid: u32, reply: Vec<u8>) -> Result<Reader, Rejection> {
    let mut reply = Reader::new(reply);
    assert_eq!(reply.u32(), xid, "a reply to another call");
    open_reply(reply)
}
