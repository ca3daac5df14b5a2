//! The names in one directory, by their folded form.
//!
//! The directory is read once. After that a watch keeps the index up to date, or, where the storage
//! can change unheard, this server's own changes and the directory's times do.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hasher, RandomState};
use std::ops::ControlFlow;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use icu_casemap::CaseMapper;
use vfs::watch::{Change, Interest};
use vfs::{
    Attrs, Before, Caller, Cookie, Cx, Delta, Detail, Error, Fs, Heard, Name, Node, Result, Time,
    Watch,
};

/// What a name costs beyond its own bytes.
const ENTRY_BYTES: usize = 64;
/// Of the names in a directory that differ only in case, so many are tried.
const MAX_SPELLINGS: usize = 256;
/// A watch holds this many events and one for every four names. Losing more is as cheap as reading them.
const MIN_EVENTS: usize = 128;
/// Reading more names than this is announced as a wait.
const QUICK_NAMES: usize = 1024;
/// A change that comes this soon after another may leave a directory's times as they are.
const TICK: Duration = Duration::from_secs(2);
/// Reading a directory again, for fear of that, takes no more than one part in so many of the time.
const REST_FACTOR: u32 = 20;

pub(super) struct Index {
    names: BTreeSet<(u64, Arc<[u8]>)>,
    pub bytes: usize,
    watch: Watch,
    /// `None` while the names are not known.
    read: Option<Reading>,
    /// This server's changes that have begun and are not yet noted.
    pub changing: usize,
}

struct Reading {
    /// The directory, as the names show it.
    state: Before,
    /// When to read again even if its times are the same.
    doubt_at: Option<Instant>,
    rest: Duration,
}

/// Unicode's simple folding. Unlike the full one, it keeps `ß` apart from `ss`, as Windows does. A
/// name that is not UTF-8 is equal only to itself.
fn folded(name: &[u8]) -> impl Iterator<Item = u32> {
    let text = str::from_utf8(name).ok();
    let fold = |c: char| {
        if c.is_ascii() { c.to_ascii_lowercase() } else { CaseMapper::new().simple_fold(c) }
    };
    let raw = name.iter().filter(move |_| text.is_none()).map(|byte| !u32::from(*byte));
    text.unwrap_or_default().chars().map(fold).map(u32::from).chain(raw)
}

/// The same for all spellings of a name.
pub(super) fn digest(name: &[u8]) -> u64 {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    let mut hasher = KEY.build_hasher();
    folded(name).for_each(|c| hasher.write_u32(c));
    hasher.finish()
}

fn is_other_spelling(one: &[u8], other: &[u8]) -> bool {
    one != other && folded(one).eq(folded(other))
}

impl Index {
    pub(super) fn new() -> Self {
        let watch = Watch::new(Interest::Names, MIN_EVENTS, None);
        Self { names: BTreeSet::new(), bytes: 0, watch, read: None, changing: 0 }
    }

    /// The other spellings of `name` in `dir`, whoever may see them. A directory whose names take
    /// more than `max_bytes` is read each time.
    pub(super) fn spellings(
        &mut self,
        driver: &dyn Fs,
        cx: &Cx,
        (dir, name): (&Node, Name),
        max_bytes: usize,
    ) -> Result<Vec<Arc<[u8]>>> {
        let name = name.as_bytes();
        if !self.catch_up(driver, cx, dir)? {
            // Looking a name up does not take the right to list its directory.
            match self.fill(driver, cx, dir, name, max_bytes) {
                Err(Error::Denied) => {
                    self.fill(driver, &Cx { caller: Caller::ROOT, ..*cx }, dir, name, max_bytes)
                }
                result => result,
            }
            .inspect_err(|_| self.forget())?;
        }
        let wanted = digest(name);
        let alike =
            self.names.range((wanted, Arc::default())..).take_while(|(it, _)| *it == wanted);
        let others = alike.map(|(_, other)| other).filter(|other| is_other_spelling(name, other));
        let found = others.take(MAX_SPELLINGS).cloned().collect();
        if self.bytes > max_bytes {
            self.forget();
        }
        Ok(found)
    }

    /// Whether its own changes must be told to [`Self::note`].
    pub(super) fn needs_notes(&self) -> bool {
        !self.watch.hears_all()
    }

    pub(super) fn note(&mut self, delta: &Delta, gone: Option<Name>, new: Option<Name>) {
        let Some(read) = &mut self.read else { return };
        if delta.before.ctime > read.state.ctime && self.changing == 1 {
            return self.forget();
        }
        if delta.after.ctime >= read.state.ctime {
            read.state = delta.after.before();
        }
        read.doubt_at.get_or_insert_with(|| Instant::now() + read.rest);
        gone.inspect(|name| self.remove(name.as_bytes().into()));
        new.inspect(|name| self.insert(name.as_bytes().into()));
    }

    /// False if the directory must be read.
    fn catch_up(&mut self, driver: &dyn Fs, cx: &Cx, dir: &Node) -> Result<bool> {
        let (Heard::Events(events), Some(read)) = (self.hear(driver, cx, dir), &self.read) else {
            return Ok(false);
        };
        if self.needs_notes() {
            let is_doubted = read.doubt_at.is_some_and(|at| at <= Instant::now());
            return Ok(
                !is_doubted && (self.changing > 0 || now(driver, cx, dir)?.before() == read.state)
            );
        }
        for event in events {
            match event.change {
                Change::Removed => self.remove(event.name),
                Change::Renamed { from } => {
                    self.remove(from);
                    self.insert(event.name);
                }
                _ => self.insert(event.name),
            }
        }
        self.watch.set_capacity(MIN_EVENTS + self.names.len() / 4);
        Ok(true)
    }

    /// Events that are used must pass the layers, which may store names in another form.
    fn hear(&mut self, driver: &dyn Fs, cx: &Cx, dir: &Node) -> Heard {
        if self.needs_notes() {
            return self.watch.collect();
        }
        let as_root = Cx { caller: Caller::ROOT, ..*cx };
        match driver.watch(cx, dir, &mut self.watch) {
            Err(Error::Denied) => driver.watch(&as_root, dir, &mut self.watch),
            heard => heard,
        }
        .unwrap_or(Heard::Lost)
    }

    /// Past `max_bytes`, it keeps only the spellings of `sought`.
    fn fill(
        &mut self,
        driver: &dyn Fs,
        cx: &Cx,
        dir: &Node,
        sought: &[u8],
        max_bytes: usize,
    ) -> Result<()> {
        self.forget();
        if driver.watch(cx, dir, &mut self.watch).is_err() {
            self.watch = Self::new().watch;
        }
        // Whatever happens during a long reading must not have it start over.
        self.watch.set_capacity(max_bytes / ENTRY_BYTES);
        let attrs = if self.needs_notes() { now(driver, cx, dir)? } else { dir.attrs };
        let began = Instant::now();
        let is_recent =
            Time::now().secs.saturating_sub(attrs.ctime.secs) <= TICK.as_secs().cast_signed();
        let mut count = 0;
        driver.list(cx, dir, Cookie::START, Detail::Names, &mut |entry| {
            count += 1;
            if count == QUICK_NAMES {
                (cx.will_block)();
            }
            let name = entry.name.as_bytes();
            if self.bytes <= max_bytes || is_other_spelling(sought, name) {
                self.insert(name.into());
            }
            ControlFlow::Continue(())
        })?;
        self.watch.set_capacity(MIN_EVENTS + self.names.len() / 4);
        let rest = TICK.max(began.elapsed() * REST_FACTOR);
        let doubt_at = is_recent.then(|| Instant::now() + rest);
        self.read = Some(Reading { state: attrs.before(), doubt_at, rest });
        Ok(())
    }

    fn forget(&mut self) {
        (self.names, self.bytes, self.read) = Default::default();
    }

    fn insert(&mut self, name: Arc<[u8]>) {
        let bytes = ENTRY_BYTES + name.len();
        if self.names.insert((digest(&name), name)) {
            self.bytes += bytes;
        }
    }

    fn remove(&mut self, name: Arc<[u8]>) {
        let bytes = ENTRY_BYTES + name.len();
        if self.names.remove(&(digest(&name), name)) {
            self.bytes -= bytes;
        }
    }
}

fn now(driver: &dyn Fs, cx: &Cx, dir: &Node) -> Result<Attrs> {
    Ok(driver.resolve(cx, &dir.id)?.attrs)
}
