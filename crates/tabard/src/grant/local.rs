//! Orders on the server's own host. They have a control socket to themselves, so that no prolog
//! waits for a reload. While no server runs, the command changes the store itself.

use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use grants::Grants;

use super::desk::{self, MAX_ORDER_BYTES, Order};
use super::{Setback, patiently};
use crate::background;
use crate::control;
use crate::failure::{Context, Failure};

pub(super) const FOLDER: &str = "grants";
/// How long a starting server waits for commands to leave the store.
const START_PATIENCE: Duration = Duration::from_secs(60);

pub(crate) fn open_store(state: &Path) -> Result<Arc<Grants>, Failure> {
    patiently(START_PATIENCE, || try_open(&state.join(FOLDER)))
}

/// Takes orders for as long as the process lives.
pub(super) fn listen(state: &Path, grants: Arc<Grants>) -> Result<(), Failure> {
    let listener = control::listen(&state.join(FOLDER))?;
    let obey = move |order| Some(desk::obey(&grants, order, |change| tracing::info!("{change}")));
    let take_orders = move || control::take_orders(&listener, MAX_ORDER_BYTES as u64, obey);
    background::spawn("grants", take_orders)
}

pub(super) struct Local {
    folder: PathBuf,
    owner: u32,
    /// Once it has turned out that no server runs.
    store: Option<Arc<Grants>>,
}

impl Local {
    /// A mistyped `--state` must not look like success, so only a server makes the folder.
    pub(super) fn new(state: PathBuf) -> Result<Self, Failure> {
        let folder = state.join(FOLDER);
        let found = folder.metadata().context(format_args!(
            "cannot find a server's grants in the state folder {state:?} (see --state and --server)"
        ))?;
        Ok(Self { folder, owner: found.uid(), store: None })
    }

    pub(super) fn ask(&mut self, order: &Order) -> Result<String, Setback> {
        if serde_json::to_vec(order).is_ok_and(|json| json.len() >= MAX_ORDER_BYTES) {
            return Ok(desk::too_large().accepted()?);
        }
        let answer = match &self.store {
            Some(grants) => desk::obey(grants, order.clone(), drop),
            None => match control::connect(&self.folder)
                .and_then(|to| control::exchange(&to, order))
            {
                Ok(answer) => answer,
                Err(error) if is_unattended(&error) => {
                    self.store = Some(self.take_store()?);
                    return self.ask(order);
                }
                Err(error) => {
                    let why = format!("no answer from the server in {:?}: {error}", self.folder);
                    return Err(match error.kind() {
                        ErrorKind::PermissionDenied => Failure::Failed(why).into(),
                        _ => Setback::Passing(why),
                    });
                }
            },
        };
        Ok(answer.accepted()?)
    }

    fn take_store(&self) -> Result<Arc<Grants>, Setback> {
        let Self { folder, owner, .. } = self;
        // The server could not read a file that another user has made.
        if *owner != sys::credentials::server().uid {
            let why = format!("no server is running, and only user {owner} may change {folder:?}");
            return Err(Setback::Passing(why));
        }
        let grants = try_open(folder)?;
        tracing::warn!("no server is running; these are the grants that it will start with");
        Ok(grants)
    }
}

fn is_unattended(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused)
}

fn try_open(folder: &Path) -> Result<Arc<Grants>, Setback> {
    Grants::open(folder).map_err(|error| match error.kind() {
        ErrorKind::WouldBlock => Setback::Passing(format!("another process is using {folder:?}")),
        _ => Failure::Failed(format!("cannot use the grants in {folder:?}: {error}")).into(),
    })
}
