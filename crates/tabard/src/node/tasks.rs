//! Each change runs on a thread of its own, so that a slow one holds up nobody who takes orders.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use web::http::StatusCode;

use crate::answer::Answer;

/// How long an order is kept waiting before it is told of its task instead.
const PATIENCE: Duration = Duration::from_secs(2);
const MAX_RUNNING: usize = 256;
/// Of the tasks that someone was told of, so many finished ones are remembered.
const MAX_FINISHED: usize = 1024;

#[derive(Serialize, Deserialize)]
pub(crate) struct Task {
    pub id: u64,
    /// `None` while it runs.
    pub outcome: Option<Outcome>,
}

/// What the order would have been answered with.
#[derive(Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub status: u16,
    pub body: Value,
}

pub(super) struct Tasks {
    table: Mutex<Table>,
    finished: Condvar,
}

struct Table {
    last_id: u64,
    running: usize,
    answers: BTreeMap<u64, Option<Answer>>,
}

impl Tasks {
    /// Ids go on from the time in microseconds, so that none is taken for an earlier node's.
    pub(super) fn new() -> Arc<Self> {
        let table = Table { last_id: grants::now() * 1000, running: 0, answers: BTreeMap::new() };
        Arc::new(Self { table: Mutex::new(table), finished: Condvar::new() })
    }

    /// The answer of `work` if it comes soon, and otherwise 202 with the task.
    pub(super) fn run(self: &Arc<Self>, work: impl FnOnce() -> Answer + Send + 'static) -> Answer {
        let mut table = self.table.lock();
        let unavailable = |why| Answer::refusal(StatusCode::SERVICE_UNAVAILABLE, why);
        if table.running >= MAX_RUNNING {
            return unavailable(format!("{MAX_RUNNING} changes are under way; try again later"));
        }
        table.last_id += 1;
        let (id, tasks) = (table.last_id, Arc::clone(self));
        let finish = move || {
            let failed =
                |_| Answer::refusal(StatusCode::INTERNAL_SERVER_ERROR, "see the node's log");
            tasks.finish(id, catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(failed));
        };
        if let Err(error) = std::thread::Builder::new().name("task".into()).spawn(finish) {
            return unavailable(format!("cannot start a thread: {error}"));
        }
        table.running += 1;
        table.answers.insert(id, None);
        let is_running = |table: &mut Table| matches!(table.answers.get(&id), Some(None));
        self.finished.wait_while_for(&mut table, is_running, PATIENCE);
        match table.answers.get(&id).cloned().flatten() {
            Some(answer) => {
                table.answers.remove(&id);
                answer
            }
            None => Answer::new(StatusCode::ACCEPTED, &Task { id, outcome: None }),
        }
    }

    pub(super) fn show(&self, id: u64) -> Answer {
        let Some(answer) = self.table.lock().answers.get(&id).cloned() else {
            let why = format!("there is no task {id}; a node forgets its tasks when it restarts");
            return Answer::refusal(StatusCode::NOT_FOUND, why);
        };
        let outcome = answer.map(|Answer { status, body }| Outcome {
            status,
            body: serde_json::from_str(&body).unwrap_or_default(),
        });
        Answer::new(StatusCode::OK, &Task { id, outcome })
    }

    pub(super) fn wait_for_all(&self, patience: Duration) {
        self.finished.wait_while_for(&mut self.table.lock(), |table| table.running > 0, patience);
    }

    fn finish(&self, id: u64, answer: Answer) {
        let mut table = self.table.lock();
        if table.answers.len() - table.running >= MAX_FINISHED {
            let oldest = table.answers.iter().find_map(|(id, done)| done.as_ref().map(|_| *id));
            oldest.and_then(|oldest| table.answers.remove(&oldest));
        }
        table.running -= 1;
        table.answers.insert(id, Some(answer));
        self.finished.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_change_becomes_a_task_and_holds_up_no_other() {
        let (tasks, (release, released)) = (Tasks::new(), std::sync::mpsc::channel());
        let slow = tasks.run(move || Answer::new(StatusCode::CONFLICT, &released.recv().ok()));
        assert_eq!(slow.status, 202);
        let outcome = |answer: Answer| {
            let task: Task = serde_json::from_str(&answer.body).unwrap();
            let shown = || serde_json::from_str::<Task>(&tasks.show(task.id).body).unwrap().outcome;
            testkit::wait_for("the outcome", shown)
        };
        let quick = tasks.run(|| Answer::new(StatusCode::OK, &1));
        assert!(quick.body == "1" || outcome(quick).body == 1);
        release.send(7).unwrap();
        let Outcome { status, body } = outcome(slow);
        assert_eq!((status, body), (409, 7.into()));
        assert_eq!(tasks.show(1).status, 404);
    }

    #[test]
    fn the_oldest_outcome_makes_way() {
        let tasks = Tasks::new();
        for id in 0..=1024 {
            assert_eq!(tasks.show(0).status, if id == 0 { 404 } else { 200 });
            let mut table = tasks.table.lock();
            table.running += 1;
            table.answers.insert(id, None);
            drop(table);
            tasks.finish(id, Answer::new(StatusCode::OK, &id));
        }
        assert_eq!([0, 1].map(|id| tasks.show(id).status), [404, 200]);
    }

    #[test]
    fn only_so_many_changes_run_at_once() {
        let tasks = Tasks::new();
        let with_running = |count: usize| {
            let mut table = tasks.table.lock();
            (table.running, table.answers) =
                (count, (0..count as u64).map(|id| (id, None)).collect());
            drop(table);
            tasks.run(|| Answer::new(StatusCode::OK, &1)).status
        };
        assert_eq!(with_running(MAX_RUNNING), 503);
        assert!([200, 202].contains(&with_running(MAX_RUNNING - 1)));
    }
}
