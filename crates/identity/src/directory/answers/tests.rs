use std::cell::Cell;

use testkit::wait_for;

use super::*;

const USUAL: Duration = Duration::from_secs(60);
const IN_OUTAGE: Duration = Duration::from_secs(600);
const MOMENT: Duration = Duration::from_millis(1);
const UNKNOWN: &str = "unknown";

impl Value for &'static str {
    fn is_known(&self) -> bool {
        *self != UNKNOWN
    }
}

/// What a test controls. The source hangs while `gate` is locked, and fails while `value` is `None`.
struct World {
    now: Mutex<Instant>,
    gate: RwLock<()>,
    value: Mutex<Option<&'static str>>,
    look_ups: AtomicUsize,
}

struct Rig {
    world: Arc<World>,
    cache: Arc<Answers<usize, &'static str>>,
}

impl Rig {
    fn new(patience: Duration) -> Self {
        let (now, value) = (Instant::now().into(), Some("first").into());
        Self::in_world(
            Arc::new(World { now, gate: ().into(), value, look_ups: 0.into() }),
            patience,
        )
    }

    fn in_world(world: Arc<World>, patience: Duration) -> Self {
        let (for_source, for_clock) = (world.clone(), world.clone());
        let source = move |_: &usize| {
            for_source.look_ups.fetch_add(1, Relaxed);
            drop(for_source.gate.read());
            for_source.value.lock().ok_or(io::ErrorKind::TimedOut.into())
        };
        let lifetimes = Lifetimes { usual: USUAL, in_outage: IN_OUTAGE };
        let usual = Answers::new("key", lifetimes, Arc::default(), source);
        let clock = Box::new(move || *for_clock.now.lock());
        Self { world, cache: Arc::new(Answers { patience, clock, ..usual }) }
    }

    /// The answer, and whether the caller waited for it.
    fn get(&self, key: usize) -> (Option<&'static str>, bool) {
        let waited = Cell::new(false);
        (self.cache.get(&key, &|| waited.set(true)).ok(), waited.get())
    }

    fn pass(&self, time: Duration) {
        *self.world.now.lock() += time;
    }

    fn set(&self, value: Option<&'static str>) {
        *self.world.value.lock() = value;
    }

    /// How many there have been, once none runs.
    fn look_ups(&self) -> usize {
        let running = &self.cache.effort.running;
        wait_for("look-ups to end", || (running.load(Relaxed) == 0).then_some(()));
        self.world.look_ups.load(Relaxed)
    }
}

#[test]
fn an_answer_in_use_is_renewed_without_waiting_and_an_idle_one_expires() {
    let rig = Rig::new(testkit::PATIENCE);
    assert_eq!(rig.get(1), (Some("first"), true));
    rig.set(Some("second"));
    rig.pass(USUAL / 2 - MOMENT);
    assert_eq!((rig.get(1), rig.look_ups()), ((Some("first"), false), 1));

    rig.pass(MOMENT);
    let hang = rig.world.gate.write();
    assert_eq!([rig.get(1), rig.get(1)], [(Some("first"), false); 2]);
    drop(hang);
    assert_eq!((rig.look_ups(), rig.get(1)), (2, (Some("second"), false)));

    rig.set(Some("third"));
    rig.pass(USUAL);
    assert_eq!(rig.get(1), (Some("third"), true));
}

#[test]
fn an_outage_keeps_known_keys_for_a_while_and_admits_no_new_one() {
    let rig = Rig::new(testkit::PATIENCE);
    rig.get(1);
    rig.set(None);
    rig.pass(USUAL);
    assert_eq!([rig.get(1), rig.get(2)], [(Some("first"), true), (None, true)]);
    assert_eq!([rig.get(1), rig.get(2)], [(Some("first"), false), (None, false)]);
    assert_eq!(rig.look_ups(), 3);

    rig.pass(IN_OUTAGE - MOMENT);
    assert_eq!(rig.get(1).0, Some("first"));
    rig.pass(MOMENT);
    assert_eq!(rig.get(1).0, None);
    rig.set(Some("back"));
    rig.pass(RETRY);
    assert_eq!([rig.get(1), rig.get(2)], [(Some("back"), true); 2]);
}

#[test]
fn an_answer_that_served_in_an_outage_does_not_outlast_it() {
    let rig = Rig::new(testkit::PATIENCE);
    rig.get(1);
    rig.set(None);
    rig.pass(USUAL);
    assert_eq!(rig.get(1).0, Some("first"));
    rig.set(Some("back"));
    rig.pass(USUAL);
    assert_eq!(rig.get(1).0, Some("back"));
}

#[test]
fn callers_share_one_look_up_and_only_so_many_wait() {
    let rig = Rig::new(testkit::PATIENCE);
    rig.get(0);
    let hang = rig.world.gate.write();
    thread::scope(|scope| {
        let callers: Vec<_> = (0..MAX_WAITING).map(|_| scope.spawn(|| rig.get(1))).collect();
        let waiting = &rig.cache.effort.waiting;
        wait_for("all to wait", || (waiting.load(Relaxed) == MAX_WAITING).then_some(()));
        assert_eq!([rig.get(0), rig.get(1)], [(Some("first"), false), (None, false)]);
        drop(hang);
        for caller in callers {
            assert_eq!(caller.join().unwrap(), (Some("first"), true));
        }
    });
    assert_eq!((rig.look_ups(), rig.cache.effort.waiting.load(Relaxed)), (2, 0));
}

#[test]
fn a_source_that_hangs_is_given_up_on_and_holds_only_so_many_threads() {
    let rig = Rig::new(MOMENT);
    rig.cache.insert(0, "known");
    rig.pass(USUAL);
    let hang = rig.world.gate.write();
    assert_eq!([rig.get(0).0, rig.get(1).0], [Some("known"), None]);
    assert_eq!([rig.get(0), rig.get(1)], [(Some("known"), false), (None, false)]);
    assert!((2..MAX_RUNNING * 2).all(|key| rig.get(key).0.is_none()));
    drop(hang);
    assert_eq!((rig.look_ups(), rig.get(1)), (MAX_RUNNING, (Some("first"), false)));
}

#[test]
fn inherited_answers_serve_only_if_the_source_fails() {
    let old = Rig::new(testkit::PATIENCE);
    assert_eq!([old.get(1).0, old.get(2).0], [Some("first"); 2]);
    let new = Rig::in_world(old.world.clone(), testkit::PATIENCE);
    new.cache.inherit(&old.cache);
    new.set(Some("second"));
    assert_eq!(new.get(1).0, Some("second"));
    new.set(None);
    assert_eq!(new.get(2).0, Some("first"));
}

#[test]
fn stays_bounded() {
    let rig = Rig::new(MOMENT);
    (0..CAPACITY * 3).for_each(|key| rig.cache.insert(key, ""));
    assert!((CAPACITY..=CAPACITY * 2).contains(&rig.cache.state.read().answers.iter().count()));
}

#[test]
fn turning_unknown_is_warned_of_but_not_too_often() {
    let rig = Rig::new(testkit::PATIENCE);
    let is_warned_of = |key| {
        let before = *rig.cache.effort.last_warning.lock();
        assert_eq!(rig.get(key), (Some(UNKNOWN), true));
        *rig.cache.effort.last_warning.lock() != before
    };
    for key in 1..=3 {
        assert_eq!(rig.get(key).0, Some("first"));
    }
    rig.set(Some(UNKNOWN));
    assert!(!is_warned_of(4), "it was never known");
    rig.pass(USUAL);
    assert!(!is_warned_of(4), "it was unknown before");
    assert!(is_warned_of(1));
    rig.pass(WARNING_INTERVAL - MOMENT);
    assert!(!is_warned_of(2));
    rig.pass(MOMENT);
    assert!(is_warned_of(3));
}
