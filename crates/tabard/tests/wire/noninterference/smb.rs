//! Steps over SMB, and the changes that a watcher hears of.

use std::collections::{BTreeSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use testkit::Server;
use testkit::smb::claims::{Claims, DELETE, EXCLUSIVE, SHARED, set_info};
use testkit::smb::command::{CHANGE_NOTIFY, CREATE, QUERY_DIRECTORY};
use testkit::smb::status::{ACCESS_DENIED, DIRECTORY_NOT_EMPTY, PENDING};
use testkit::smb::{self, Create, Fields, Handle, Reply, number, utf16};

use super::notes::{self, LONG_AGO, Notes};
use super::steps::{Step, Verb, any_data, pick};
use super::survey::{CLOCK, split};
use super::world::Client;

const MAX_HELD: usize = 3;
/// Seconds from 1601 to 1970, and how many of SMB's units make one.
const EPOCH: i64 = 11_644_473_600;
const TICKS: i64 = 10_000_000;

const READ_ATTRIBUTES: u32 = 0x0002_0088;
const WRITE_ATTRIBUTES: u32 = 0x180;
const WRITE_DAC: u32 = 0x6_0000;
const DIRECTORY: u32 = 0x1;
const NO_DIRECTORY: u32 = 0x40;

/// The kinds of information.
const FILE: u8 = 1;
const VOLUME: u8 = 2;
const SECURITY: u8 = 3;

/// Where a structure has its four times and its attributes, and where the file's number.
#[derive(Clone, Copy)]
struct Layout(Option<(usize, usize)>, Option<usize>);

const PLAIN: Layout = Layout(None, None);
const OF_ENTRIES: [(u8, Layout); 4] = [
    (0x01, Layout(Some((8, 56)), None)),
    (0x0C, PLAIN),
    (0x25, Layout(Some((8, 56)), Some(96))),
    (0x26, Layout(Some((8, 56)), Some(72))),
];
const OF_FILES: [(u8, Layout); 7] = [
    (15, PLAIN),
    (18, Layout(Some((0, 32)), Some(64))),
    (21, PLAIN),
    (22, PLAIN),
    (34, Layout(Some((0, 48)), None)),
    (48, PLAIN),
    (6, Layout(None, Some(0))),
];

pub(super) struct Smb {
    client: smb::Client,
    held: VecDeque<Handle>,
    watcher: Option<Watcher>,
    has_linked: bool,
}

impl Smb {
    /// It watches all of the share if it is told where that is on the disk.
    pub(super) fn connect(server: &Server, user: &str, top: Option<&Path>) -> Self {
        let connect = || smb::Client::on_share(server, user, "share");
        let watcher = top.map(|top| Watcher::new(connect(), top));
        Self { client: connect(), held: VecDeque::new(), watcher, has_linked: false }
    }

    fn open(&mut self, create: &Create, notes: &Notes) -> Option<Handle> {
        // A directory's stream has its times, and does not say so.
        let layout = Layout(Some((8, 56)), None);
        let show = |reply: &Reply| match create.path.contains(':') {
            true => hex(&[&reply.body()[..8], &reply.body()[40..64]].concat()),
            false => shown(&reply.body()[..64], layout),
        };
        notes.masked(self.client.call(CREATE, &create.body()).ok(), show).map(|it| it.handle())
    }

    fn with(
        &mut self,
        create: &Create,
        notes: &Notes,
        work: impl FnOnce(&mut Self, Handle) -> Option<()>,
    ) -> Option<()> {
        let file = self.open(create, notes)?;
        work(self, file);
        notes.whole(self.client.close(file))
    }

    fn describe(&mut self, file: Handle, notes: &Notes) -> Option<()> {
        for (class, layout) in OF_FILES {
            notes.masked(self.client.query_info(file, FILE, class), |bytes| shown(bytes, layout));
        }
        notes.masked(self.client.query_info(file, SECURITY, 0), |bytes| hex(bytes)).map(drop)
    }

    fn set(&mut self, create: &Create, class: u8, value: &[u8], notes: &Notes) -> Option<()> {
        self.with(create, notes, |this, file| {
            notes.whole(set_info(&mut this.client, class, file, value))
        })
    }

    fn list(&mut self, dir: Handle, name: &str, dice: &mut Rng, notes: &Notes) -> Option<()> {
        let patterns = ["*", "*", "*", "s*", "*T", "?", "<", "D>>", "h*", name, name];
        let (pattern, (class, layout)) = (utf16(pick(dice, patterns)), pick(dice, OF_ENTRIES));
        let (one_at_a_time, room) = (pick(dice, [0, 0, 2]), pick(dice, [200, 4096]));
        let body = Fields::new().u16(33).u8(class).u8(one_at_a_time).u32(0).bytes(&dir).u16(96);
        let body = body.len16(pattern.len()).u32(room).bytes(&pattern);
        loop {
            notes.masked(self.client.call(QUERY_DIRECTORY, &body).ok(), |reply| {
                chain(reply.output()).map(|entry| shown(entry, layout) + "; ").collect()
            })?;
        }
    }

    /// Keeps the open and its lock for the next few such steps.
    fn lock(&mut self, path: &str, dice: &mut Rng, notes: &Notes) -> Option<()> {
        let (share, options) = (pick(dice, [7, 7, 3, 1]), NO_DIRECTORY);
        let file = self.open(&Create { share, options, ..Create::to_read(path) }, notes)?;
        notes.whole(self.client.lock(file, dice.u64(..4), 2, pick(dice, [SHARED, EXCLUSIVE])));
        self.held.push_back(file);
        let oldest = (self.held.len() > MAX_HELD).then(|| self.held.pop_front())??;
        self.describe(oldest, notes);
        notes.whole(self.client.close(oldest))
    }
}

impl Client for Smb {
    fn take(&mut self, step: &Step, dice: &mut Rng, notes: &Notes) -> Option<()> {
        let (path, stream) = (&step.path.replace('/', r"\"), pick(dice, ["k", "K", "l"]));
        let stream = &format!("{path}:{stream}");
        let to = |access| Create { access, ..Create::to_read(path) };
        let (writing, data) = (to(Create::to_write(path).access), any_data(dice));
        let write = |this: &mut Self, file| notes.whole(this.client.write(file, 3, &data));
        match step.verb {
            Verb::Stat | Verb::Mount => {
                self.with(&to(READ_ATTRIBUTES), notes, |this, file| this.describe(file, notes))
            }
            Verb::List => self.with(&Create::to_read(path), notes, |this, dir| {
                this.list(dir, split(&step.other).1, dice, notes)
            }),
            Verb::Read => self.with(&Create::to_read(path), notes, |this, file| {
                notes.whole(this.client.read(file, dice.u64(..8), 64)).map(drop)
            }),
            Verb::Write => self.with(&writing, notes, write),
            Verb::Resize => self.set(&writing, 20, &dice.u64(..64).to_le_bytes(), notes),
            Verb::SetMode => {
                let written = ((EPOCH + i64::from(LONG_AGO)) * TICKS).cast_unsigned();
                let basic = Fields::new().zeros(16).u64(written).u64(0);
                let basic = basic.u32(pick(dice, [0x1, 0x2, 0x4, 0x80])).u32(0);
                self.set(&to(WRITE_ATTRIBUTES), 4, &basic, notes)
            }
            Verb::Acl => {
                let rights = pick(dice, [0x001F_01FF, 0x001F_01FF, 0x001F_01FB, 0x0012_00A9]);
                self.with(&to(WRITE_DAC), notes, |this, file| {
                    notes.whole(this.client.allow_everyone(file, rights))
                })
            }
            Verb::Xattr => self.with(&to(READ_ATTRIBUTES), notes, |this, _| {
                this.with(&Create::to_write(stream), notes, write)
            }),
            Verb::Lock => self.lock(path, dice, notes),
            Verb::Volume => self.with(&to(READ_ATTRIBUTES), notes, |this, file| {
                notes.whole(this.client.query_info(file, VOLUME, 5));
                notes
                    .masked(this.client.query_info(file, VOLUME, 7), |sizes| hex(&sizes[..8]))
                    .map(drop)
            }),
            Verb::Create => {
                let create = Create { disposition: pick(dice, [0, 2, 3, 5]), ..writing };
                self.with(&create, notes, |_, _| None)
            }
            Verb::MakeDir => {
                let (disposition, options) = (pick(dice, [2, 3]), DIRECTORY);
                self.with(&Create { disposition, options, ..to(READ_ATTRIBUTES) }, notes, |_, _| {
                    None
                })
            }
            // SMB makes no links. A stream is one more way to make a file.
            Verb::Symlink => self.with(&Create::to_write(stream), notes, write),
            Verb::Link | Verb::Rename => {
                self.has_linked = step.verb == Verb::Link;
                let (class, name) = (10 + u8::from(self.has_linked), step.other.replace('/', r"\"));
                let target = Fields::new().u8(dice.u8(..2)).zeros(15).len32(2 * name.len());
                self.set(&to(DELETE), class, &target.bytes(&utf16(&name)), notes)
            }
            Verb::Remove | Verb::RemoveDir => self.set(&to(DELETE), 13, &[1], notes),
        }
    }

    fn refusals(&self) -> [String; 2] {
        [ACCESS_DENIED, DIRECTORY_NOT_EMPTY].map(|status| format!("{status:?}"))
    }

    fn listen(&mut self) -> Vec<String> {
        let mut heard = self.watcher.as_mut().map(Watcher::listen).unwrap_or_default();
        // A link replaces a file by way of a spare name, which the watcher may or may not catch.
        if std::mem::take(&mut self.has_linked) {
            let kept = heard.into_iter().filter(|(_, path)| !path.contains(".link-"));
            heard = kept.map(|(_, path)| (0, path)).collect();
        }
        heard.iter().map(|(action, path)| format!("heard {action} of {path}")).collect()
    }
}

/// Actions by their numbers, with their paths.
type Heard = BTreeSet<(usize, String)>;

struct Watcher {
    client: smb::Client,
    root: Handle,
    tick: PathBuf,
}

impl Watcher {
    fn new(mut client: smb::Client, top: &Path) -> Self {
        let root = client.create(&Create::to_read("")).unwrap();
        let mut watcher = Self { client, root, tick: top.join(CLOCK).join("tick") };
        let first = watcher.ask();
        assert_eq!(watcher.client.first_reply_to(first).status, PENDING);
        watcher.client.cancel(first);
        watcher.client.reply_to(first);
        watcher
    }

    fn ask(&mut self) -> u64 {
        let (whole_tree, everything) = (1, 0xFFF);
        let body = Fields::new().u16(32).u16(whole_tree).u32(65_536).bytes(&self.root);
        self.client.send(CHANGE_NOTIFY, &body.u32(everything).u32(0))
    }

    /// Makes and removes a file, and listens until it has heard of each. What came before the first
    /// has then been told. How often and in which order depends on timing.
    fn listen(&mut self) -> Heard {
        let mut heard = BTreeSet::new();
        fs::create_dir(&self.tick).unwrap();
        self.hear_until(1, &mut heard);
        fs::remove_dir(&self.tick).unwrap();
        self.hear_until(2, &mut heard);
        heard
    }

    fn hear_until(&mut self, action: usize, heard: &mut Heard) {
        let mut has_ticked = false;
        while !has_ticked {
            let request = self.ask();
            let reply = self.client.reply_to(request).ok().expect("changes by name");
            for entry in chain(reply.output()) {
                let ascii = entry[12..][..number(entry, 8, 4)].iter().step_by(2);
                let path = String::from_iter(ascii.copied().map(char::from));
                match number(entry, 4, 4) {
                    found if path.starts_with(CLOCK) => has_ticked |= found == action,
                    found => _ = heard.insert((found, path)),
                }
            }
        }
    }
}

/// The entries of a listing or a notification.
fn chain(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let next = (!rest.is_empty()).then(|| number(rest, 0, 4))?;
        rest.split_off(..if next == 0 { rest.len() } else { next })
    })
}

fn shown(bytes: &[u8], Layout(facts, id): Layout) -> String {
    let mut rest = bytes.to_vec();
    let mut take = |at: usize| {
        rest[at..at + 8].fill(0);
        number(bytes, at, 8) as u64
    };
    let times = facts.map(|(times, attributes)| {
        let time = |ticks: i64| notes::time(ticks / TICKS - EPOCH, ticks % TICKS);
        let all = [0, 8, 16, 24].map(|at| time(take(times + at).cast_signed()));
        notes::unless_dir(bytes[attributes] & 0x10 != 0, all)
    });
    let file = id.map(|at| notes::file(take(at)));
    format!("{} {} {}", file.unwrap_or_default(), times.unwrap_or_default(), hex(&rest))
}

fn hex(bytes: &[u8]) -> String {
    bytes.escape_ascii().to_string().replace(r"\x00", ".")
}
