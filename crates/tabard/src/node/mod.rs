//! `tabard node`: the supervisor's process, and its two ways of hearing orders.

mod api;
pub(crate) mod cluster;
mod desk;
pub(crate) mod order;
pub(crate) mod replies;
pub(crate) mod routes;
mod routing;
pub(crate) mod server;
mod survey;
pub(crate) mod tasks;
pub(crate) mod values;
pub(crate) mod wishes;

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, thread};

use clap::Args;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tenants::Node;

use crate::background::spawn;
use crate::control;
use crate::failure::{Context, Failure};
use crate::monitor::{self, MetricsFlag};
use crate::serve::resources::raise_open_files;
use crate::settings::Settings;
use crate::tenant::NodeVerb;
use api::ApiArgs;
use cluster::ClusterArgs;
use desk::Desk;
use order::MAX_ORDER_BYTES;
use survey::Survey;

/// So many orders are heard at once on the socket.
const CLERKS: usize = 16;
const LOOK_AT_FILTERS_EVERY: Duration = Duration::from_secs(3);
/// For changes that are under way. What is cut short is completed or undone at the next start.
const TIME_TO_STOP: Duration = Duration::from_secs(10);
/// A child that a killed node had only just forked holds its lock for a moment.
const TIME_TO_TAKE_OVER: Duration = Duration::from_secs(1);

#[derive(Args)]
pub(crate) struct NodeArgs {
    #[command(subcommand)]
    pub verb: Option<NodeVerb>,

    #[command(flatten)]
    api: ApiArgs,

    #[command(flatten)]
    pub metrics: MetricsFlag,

    #[command(flatten)]
    machines: crate::machine::MachineArgs,

    #[command(flatten)]
    cluster: ClusterArgs,
}

/// Where the node's lock and socket are. A plain server can share the folder above.
pub(crate) fn folder(state: &Path) -> PathBuf {
    state.join("node")
}

pub(crate) fn node(args: &NodeArgs, settings: &Settings) -> Result<(), Failure> {
    if sys::credentials::server().uid != 0 {
        return Err(Failure::Failed(
            "the node needs root, to mount volumes and make networks".into(),
        ));
    }
    // Each tenant takes a descriptor here, and inherits the limit.
    raise_open_files();
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM]).context("cannot handle signals")?;

    let state = settings.state()?;
    let _lock = lock(&folder(&state))?;
    let this = env::current_exe().context("cannot find this program")?;
    let program = server::Server(this, args.machines.options());
    let (node, cluster) = if args.cluster.is_wanted() {
        let cluster = args.cluster.open(&state, Box::new(program))?;
        (Arc::clone(cluster.node()), Some(cluster))
    } else if tenants::cluster::is_member(&state) {
        let why = format!("{state:?} belongs to a node of a cluster; give --cluster and --volumes");
        return Err(Failure::Usage(why));
    } else {
        let node = Node::open(&state, Box::new(program));
        (Arc::new(node.context(format_args!("cannot use the tenants in {state:?}"))?), None)
    };
    let desk = Desk::new(Arc::clone(&node), cluster.clone());
    let api = api::open(&args.api, &settings.tls, &desk)?;
    let survey = Survey::new(Arc::clone(&node), cluster.clone());
    let _metrics = monitor::open(settings, move || survey.findings())?;
    listen(&folder(&state), &desk)?;
    if let Some(cluster) = &cluster {
        let desk = Arc::clone(&desk);
        let obey = Arc::new(move |node: &_, letter: &_| desk.read_letter(node, letter));
        cluster.start(obey).context("cannot start a thread")?;
    }
    let is_alone = cluster.is_none();
    spawn("upkeep", move || keep_up(&node, is_alone))?;

    crate::systemd::ready("Taking orders");
    signals.forever().find(|signal| *signal != SIGHUP);
    crate::systemd::stopping();
    let until = if is_alone { "" } else { " until the node's lease runs out" };
    tracing::info!("stopping; the tenants keep running{until}");
    control::close(&folder(&state));
    drop(api);
    desk.tasks.wait_for_all(TIME_TO_STOP);
    Ok(())
}

fn lock(folder: &Path) -> Result<File, Failure> {
    let file = (DirBuilder::new().recursive(true).mode(0o700).create(folder))
        .and_then(|()| File::open(folder))
        .context(format_args!("cannot open {folder:?} (see --state)"))?;
    let began = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) if began.elapsed() < TIME_TO_TAKE_OVER => {
                thread::sleep(Duration::from_millis(10));
            }
            Err(TryLockError::WouldBlock) => {
                return Err(Failure::Failed(format!("another node is using {folder:?}")));
            }
            Err(TryLockError::Error(error)) => return Err(error).context("cannot lock the state"),
        }
    }
}

fn listen(folder: &Path, desk: &Arc<Desk>) -> Result<(), Failure> {
    let listener = Arc::new(control::listen(folder)?);
    (0..CLERKS).try_for_each(|_| {
        let (listener, desk) = (Arc::clone(&listener), Arc::clone(desk));
        let obey = move |order| Some(desk.obey(order, "root".into()));
        spawn("control", move || control::take_orders(&listener, MAX_ORDER_BYTES as u64, obey))
    })
}

fn keep_up(node: &Node, is_alone: bool) {
    if is_alone {
        node.bring_back();
        tracing::info!("the node is ready");
    }
    let mut last_error = None;
    loop {
        thread::sleep(LOOK_AT_FILTERS_EVERY);
        let error = node.mend_filters().err().map(|error| error.to_string());
        if let Some(error) = error.as_ref().filter(|&new| last_error.as_ref() != Some(new)) {
            tracing::error!("cannot look at the tenants' filters: {error}");
        }
        last_error = error;
    }
}
