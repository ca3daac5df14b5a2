//! Random opens and locks beside delegations and SMB's leases, against a model that keeps one row
//! for each of three clients. The last speaks SMB.

use std::sync::Arc;

use locks::{Arbiter, Cache, Caching, Change, Delegation, LockError, Open, OpenError};
use parking_lot::Mutex;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use vfs::LockMode::{Exclusive, Shared};
use vfs::{Error, LockMode, Opened, Rights};

use crate::storage::Stored;
use crate::{ALL, Calls, holder_at};

const SMB: usize = 2;
const NONE: Rights = Rights::empty();

#[derive(Clone, Copy, Debug)]
enum Step {
    Share(usize, Rights, Rights),
    Lock(usize, Option<LockMode>),
    Delegate(usize),
    Return(usize),
    Raise(Caching),
    Lower(Caching),
    /// I/O without an open.
    Pass(Rights),
    BeginChange,
    EndChange,
    ChangeOnServer,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    Done,
    Refused,
    TryAgain,
    Cached(Caching),
}

#[derive(Clone, Copy)]
struct Row {
    access: Rights,
    deny: Rights,
    lock: Option<LockMode>,
    /// How often its delegation has been recalled, if it has one.
    delegation: Option<usize>,
}

impl Row {
    fn would_surprise_a_delegate(&self) -> bool {
        self.access.contains(Rights::WRITE) || self.deny.contains(Rights::READ)
    }
}

struct Model {
    rows: [Row; 3],
    cached: Caching,
    /// What SMB has been told that it may keep.
    told: Vec<Caching>,
    is_changing: bool,
    was_recalled: bool,
}

/// What SMB may cache while another protocol has `access`.
fn cacheable(access: Rights) -> Caching {
    match (access.contains(Rights::WRITE), access.contains(Rights::READ)) {
        (true, _) => Caching::empty(),
        (false, true) => Caching::READS | Caching::HANDLES,
        (false, false) => Caching::all(),
    }
}

impl Model {
    fn others(&self, client: usize) -> impl Iterator<Item = Row> + use<> {
        let rows = self.rows.into_iter().enumerate();
        rows.filter(move |(other, _)| *other != client).map(|(_, row)| row)
    }

    fn is_delegated(&self) -> bool {
        self.rows.iter().any(|row| row.delegation.is_some())
    }

    fn recall(&mut self) -> Outcome {
        self.was_recalled = true;
        self.rows.iter_mut().for_each(|row| row.delegation = row.delegation.and(Some(1)));
        Outcome::TryAgain
    }

    /// Returns whether what SMB must give up includes `awaited`.
    fn tell(&mut self, keep: Caching, awaited: Caching) -> bool {
        self.told.extend(Some(keep).filter(|_| !keep.contains(self.cached)));
        (self.cached - keep).contains(awaited)
    }

    /// The reservation in the way may belong to a handle that only a cache holds open.
    fn meet_denial(&mut self) -> Outcome {
        if self.tell(!Caching::HANDLES, Caching::HANDLES) {
            Outcome::TryAgain
        } else {
            Outcome::Refused
        }
    }

    fn share(&mut self, client: usize, wanted: Row) -> Outcome {
        let clash =
            |it: Row| it.access.intersects(wanted.deny) || it.deny.intersects(wanted.access);
        if self.others(client).any(clash) {
            return if client == SMB { Outcome::Refused } else { self.meet_denial() };
        }
        if wanted.would_surprise_a_delegate()
            && self.others(client).any(|it| it.delegation.is_some())
        {
            return self.recall();
        }
        if client != SMB && self.tell(cacheable(wanted.access), Caching::WRITES) {
            return Outcome::TryAgain;
        }
        self.rows[client] = wanted;
        Outcome::Done
    }

    fn lock(&mut self, client: usize, lock: Option<LockMode>) -> Outcome {
        if let Some(mode) = lock {
            let mut held = self.others(client).filter_map(|other| other.lock);
            if held.any(|held| held == Exclusive || mode == Exclusive) {
                return Outcome::Refused;
            }
            let may_be_cached = client != SMB && self.tell(Caching::empty(), Caching::WRITES);
            if may_be_cached || (mode == Exclusive && self.is_delegated()) {
                return self.recall();
            }
        }
        self.rows[client].lock = lock;
        Outcome::Done
    }

    fn raise(&mut self, wanted: Caching) -> Outcome {
        let leaves = |row: Row| match row {
            Row { lock: Some(_), .. } => Caching::empty(),
            Row { delegation: Some(_), access, .. } => cacheable(access | Rights::READ),
            Row { access, .. } => cacheable(access),
        };
        let granted = self.others(SMB).map(leaves).fold(wanted, Caching::intersection);
        let granted = if self.is_changing { Caching::empty() } else { granted };
        self.cached |= granted;
        Outcome::Cached(granted)
    }

    fn take(&mut self, step: Step) -> Outcome {
        match step {
            Step::Share(client, access, deny) => {
                return self.share(client, Row { access, deny, ..self.rows[client] });
            }
            Step::Lock(client, lock) => return self.lock(client, lock),
            Step::Raise(wanted) => return self.raise(wanted),
            Step::Delegate(client) => {
                let is_busy =
                    |it: &Row| it.would_surprise_a_delegate() || it.lock == Some(Exclusive);
                if self.is_changing || self.was_recalled || self.rows.iter().any(is_busy) {
                    return Outcome::Refused;
                }
                self.rows[client].delegation = Some(0);
            }
            Step::Return(client) => self.rows[client].delegation = None,
            Step::Lower(keep) => self.cached &= keep,
            Step::Pass(access) if self.rows.iter().any(|row| row.deny.intersects(access)) => {
                return self.meet_denial();
            }
            Step::Pass(access) if self.tell(cacheable(access), Caching::WRITES) => {
                return Outcome::TryAgain;
            }
            Step::BeginChange | Step::ChangeOnServer if self.is_delegated() => {
                return self.recall();
            }
            Step::BeginChange => self.is_changing = true,
            Step::EndChange => self.is_changing = false,
            Step::Pass(_) | Step::ChangeOnServer => {}
        }
        Outcome::Done
    }

    /// What the promises are for, whatever the rules above may say.
    fn check_safety(&self) {
        for client in (0..SMB).filter(|client| self.rows[*client].delegation.is_some()) {
            assert!(!self.others(client).any(|other| other.would_surprise_a_delegate()));
            assert!(!self.is_changing && self.rows.iter().all(|row| row.lock != Some(Exclusive)));
        }
        let is_idle =
            |it: Row| it.access.is_empty() && it.lock.is_none() && it.delegation.is_none();
        assert!(!self.cached.contains(Caching::WRITES) || self.others(SMB).all(is_idle));
    }
}

struct Real<'a> {
    arbiter: &'a Arc<Arbiter>,
    file: Stored,
    opens: [Open; 3],
    delegations: [Option<(Delegation, Calls)>; 3],
    cache: Cache,
    change: Option<Change<'a>>,
}

impl Real<'_> {
    fn take(&mut self, step: Step) -> Outcome {
        let key = self.file.key();
        match step {
            Step::Share(client, access, deny) => match self.opens[client].change(access, deny) {
                Ok(()) => {}
                Err(OpenError::ShareDenied) => return Outcome::Refused,
                Err(OpenError::Recalling) => return Outcome::TryAgain,
            },
            Step::Lock(client, None) => self.opens[client].unlock(1, ALL).unwrap(),
            Step::Lock(client, Some(mode)) => match self.opens[client].lock(1, ALL, mode) {
                Err(LockError::Conflict(_)) => return Outcome::Refused,
                Err(LockError::Recalling) => return Outcome::TryAgain,
                done => done.unwrap(),
            },
            Step::Delegate(client) => {
                let recalls = Calls::default();
                let Some(new) = self.opens[client].delegate(recalls.callback()) else {
                    return Outcome::Refused;
                };
                self.delegations[client] = Some((new, recalls));
            }
            Step::Return(client) => self.delegations[client] = None,
            Step::Raise(wanted) => return Outcome::Cached(self.cache.raise(wanted)),
            Step::Lower(keep) => self.cache.lower(keep),
            Step::Pass(access) => match self.arbiter.pass(key, access, || Ok(())) {
                Err(Error::Locked) => return Outcome::Refused,
                Err(Error::Delay) => return Outcome::TryAgain,
                done => done.unwrap(),
            },
            Step::BeginChange => {
                let change = self.arbiter.begin_change(key);
                if change.meets_delegation() {
                    change.recall();
                    return Outcome::TryAgain;
                }
                self.change = Some(change);
            }
            Step::EndChange => self.change = None,
            Step::ChangeOnServer if self.file.state.lock().leases == 0 => {}
            Step::ChangeOnServer => {
                let on_change = self.file.state.lock().on_change.clone().unwrap();
                on_change();
                return Outcome::TryAgain;
            }
        }
        Outcome::Done
    }
}

fn run(steps: Vec<Step>) {
    let (arbiter, file, told) = (&Arbiter::new(), Stored::new(), Arc::<Mutex<Vec<_>>>::default());
    let smb = arbiter.open_caching(Box::new(file.clone()), holder_at(3), Rights::READ, NONE);
    let opens = [file.open(arbiter), file.open(arbiter), smb.unwrap()];
    let teller = Arc::clone(&told);
    let cache = arbiter.cache(file.key(), Box::new(move |keep| teller.lock().push(keep)));
    let mut real = Real { arbiter, file, opens, delegations: <_>::default(), cache, change: None };
    let rows = [Row { access: Rights::READ, deny: NONE, lock: None, delegation: None }; 3];
    let (cached, is_changing, was_recalled) = (Caching::empty(), false, false);
    let mut model = Model { rows, cached, told: Vec::new(), is_changing, was_recalled };
    for step in steps {
        // Only an open for reading is offered a delegation.
        if matches!(step, Step::Delegate(to) if !model.rows[to].access.contains(Rights::READ)) {
            continue;
        }
        assert_eq!(real.take(step), model.take(step), "{step:?}");
        let recalls = real.delegations.each_ref().map(|it| it.as_ref().map(|it| it.1.count()));
        assert_eq!(recalls, model.rows.map(|row| row.delegation), "{step:?}");
        // Both forms of `keep` say the same if they leave the same.
        let left =
            |told: Vec<Caching>| Vec::from_iter(told.into_iter().map(|it| it & model.cached));
        let (said, due) = (std::mem::take(&mut *told.lock()), std::mem::take(&mut model.told));
        assert_eq!(left(said), left(due), "{step:?}");
        model.check_safety();
    }
}

fn step() -> impl Strategy<Value = Step> {
    let rights = || (0..4_u32).prop_map(|bits| Rights::from_bits_truncate(bits << 1));
    let mostly_none = || prop_oneof![3 => Just(NONE), 1 => rights()];
    let caching = || (0..8_u32).prop_map(Caching::from_bits_truncate);
    let lock = prop::option::of(prop_oneof![Just(Shared), Just(Exclusive)]);
    prop_oneof![
        4 => (0..=SMB, rights(), mostly_none()).prop_map(|(by, to, deny)| Step::Share(by, to, deny)),
        3 => (0..SMB).prop_map(|client| Step::Share(client, NONE, NONE)),
        3 => (0..=SMB, lock).prop_map(|(client, lock)| Step::Lock(client, lock)),
        4 => (0..SMB).prop_map(Step::Delegate),
        2 => (0..SMB).prop_map(Step::Return),
        4 => caching().prop_map(Step::Raise),
        1 => caching().prop_map(Step::Lower),
        2 => prop_oneof![Just(Rights::READ), Just(Rights::WRITE)].prop_map(Step::Pass),
        3 => prop::sample::select(&[Step::BeginChange, Step::EndChange, Step::EndChange, Step::ChangeOnServer][..]),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(8881),
        cases: 500,
        failure_persistence: None,
        ..<_>::default()
    })]

    #[test]
    fn delegations_and_leases_agree_with_the_model(steps in vec(step(), 1..30)) {
        run(steps);
    }
}
