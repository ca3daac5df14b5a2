//! `tabard tenant`, and the commands that `--tenant` aims at one.

mod aim;
mod nodes;
mod report;

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::Subcommand;
use serde::de::DeserializeOwned;
use tenants::Name;
use web::http::StatusCode;

use crate::answer::Answer;
use crate::failure::{Context, Failure};
use crate::node::order::{self, Change, Destination, LOG_LINES, MAX_ORDER_BYTES, Order, Transfer};
use crate::node::replies::{Changed, Details, Listing};
use crate::node::tasks::{Outcome, Task};
use crate::node::wishes::Wishes;
use crate::output::Output;
use crate::{control, node};
pub(crate) use aim::Aim;
pub(crate) use nodes::{NodeVerb, change_node, is_a_nodes, overview};

const ASK_AFTER_TASK_EVERY: Duration = Duration::from_millis(100);
/// For a node that has only just been started.
const TIME_TO_APPEAR: Duration = Duration::from_secs(2);

#[derive(Clone, Subcommand)]
pub(crate) enum Verb {
    /// Board a tenant, and return once it answers. It needs --size and --listen; --config is its own
    Add {
        name: Name,
        #[command(flatten)]
        wishes: Box<Wishes>,
    },
    /// Show each tenant's state and usage
    List {
        /// Also those that were removed and still have their data
        #[arg(long)]
        all: bool,
    },
    /// Show a tenant's settings, health, usage, metrics and log
    Show {
        name: Name,
        /// How many lines of the log to show
        #[arg(long, value_name = "N", default_value_t = LOG_LINES)]
        log: usize,
    },
    /// Change what is named, and leave the rest; --config is the tenant's own
    Set {
        name: Name,
        #[command(flatten)]
        wishes: Box<Wishes>,
    },
    /// Stop a tenant's server. It keeps its data and its address
    Suspend { name: Name },
    /// Start a tenant that is suspended or was removed
    Resume { name: Name },
    /// Stop a tenant and free its address. It keeps its data, name and ids
    Remove {
        name: Name,
        /// Delete all of it, for good; also after an earlier removal
        #[arg(long)]
        purge: bool,
    },
    /// Copy what is in a folder into a tenant's volume, with owners and ACLs
    Import { name: Name, dir: PathBuf },
    /// Copy a tenant's volume to a new or empty folder, with owners and ACLs
    Export { name: Name, dir: PathBuf },
    /// Move a tenant to another node of the cluster, and return once it answers there
    Move {
        name: Name,
        /// [default: the node with the fewest tenants]
        #[arg(long, value_name = "NODE", value_parser = node::cluster::name)]
        to: Option<Name>,
    },
}

/// `config` is a tenant's file, which only that tenant parses.
pub(crate) fn tenant(
    verb: Verb,
    state: &Path,
    config: Option<&Path>,
    output: Output,
) -> Result<(), Failure> {
    let completed =
        |mut wishes: Box<Wishes>| wishes.complete(config).map(|()| wishes).map_err(Failure::Usage);
    let transfer = |dir: PathBuf| {
        let absolute = std::path::absolute(&dir).context(format_args!("cannot use {dir:?}"));
        absolute.map(|dir| Transfer { dir })
    };
    let (name, change) = match verb {
        Verb::List { all } => return output.report(&ask::<Listing>(state, &Order::List { all })?),
        Verb::Show { name, log } => {
            return output.report(&ask::<Details>(state, &Order::Show { name, log })?);
        }
        Verb::Add { name, wishes } => (name, Change::Add(completed(wishes)?)),
        Verb::Set { name, wishes } => (name, Change::Set(completed(wishes)?)),
        Verb::Suspend { name } => (name, Change::Suspend),
        Verb::Resume { name } => (name, Change::Resume),
        Verb::Remove { name, purge } => (name, Change::Remove { purge }),
        Verb::Import { name, dir } => (name, Change::Import(transfer(dir)?)),
        Verb::Export { name, dir } => (name, Change::Export(transfer(dir)?)),
        Verb::Move { name, to } => (name, Change::Move(Destination { to })),
    };
    let origins: Vec<(String, PathBuf)> = match &change {
        Change::Add(wishes) | Change::Set(wishes) => {
            wishes.given_files().map(|(name, file)| (name.into(), file.origin.clone())).collect()
        }
        _ => Vec::new(),
    };
    let changed: Changed = ask(state, &Order::Change(name, change)).map_err(|failure| {
        let Failure::Located(text) = failure else { return failure };
        let lines: Vec<_> = text.lines().map(|line| at_origin(line, &origins)).collect();
        Failure::Located(lines.join("\n"))
    })?;
    output.warn_of(changed.warnings.iter().map(|line| at_origin(line, &origins)));
    output.report(&changed)
}

/// A tenant places a mistake in its copy of a file. The user knows the original.
fn at_origin(line: &str, origins: &[(String, PathBuf)]) -> String {
    let moved = origins.iter().find_map(|(name, origin)| {
        Some(format!("{}:{}", origin.display(), line.strip_prefix(name)?.strip_prefix(':')?))
    });
    moved.unwrap_or_else(|| line.into())
}

/// Waits for as long as the order takes.
fn ask<T: DeserializeOwned>(state: &Path, order: &Order) -> Result<T, Failure> {
    let mut answer = exchange(state, order)?;
    if answer.status == StatusCode::ACCEPTED {
        let mut task: Task = parse(&answer.body)?;
        tracing::info!("this takes a while; the node carries on if this command is interrupted");
        while task.outcome.is_none() {
            std::thread::sleep(ASK_AFTER_TASK_EVERY);
            task = parse(&exchange(state, &Order::Task(task.id))?.accepted()?)?;
        }
        if let Some(Outcome { status, body }) = task.outcome {
            answer = Answer { status, body: body.to_string() };
        }
    }
    parse(&answer.accepted()?)
}

fn exchange(state: &Path, order: &Order) -> Result<Answer, Failure> {
    if serde_json::to_vec(order).context("cannot send the order")?.len() >= MAX_ORDER_BYTES {
        return Ok(order::too_large());
    }
    let (folder, began) = (node::folder(state), Instant::now());
    let mut stream = control::connect(&folder);
    while stream.as_ref().is_err_and(is_absence) && began.elapsed() < TIME_TO_APPEAR {
        std::thread::sleep(Duration::from_millis(20));
        stream = control::connect(&folder);
    }
    let stream = stream.context(format_args!(
        "no node answers in the state folder {state:?} (see `tabard node` and --state)"
    ))?;
    control::exchange(&stream, order).context("the node gave no answer")
}

fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused)
}

fn parse<T: DeserializeOwned>(body: &str) -> Result<T, Failure> {
    serde_json::from_str(body).context("the node's answer is not one that this version reads")
}
