//! `tabard grant`, and the server's two ways of hearing it: a socket, and the HTTPS endpoint.

mod args;
mod desk;
mod endpoint;
mod local;
mod remote;
mod report;
mod tenant;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use grants::{Add, Added, Grant, Grants, List, Page, Remove, Removed};
use serde::de::DeserializeOwned;

use crate::failure::Failure;
use crate::output::Output;
use crate::settings::Settings;
pub(crate) use args::GrantArgs;
use args::Verb;
use desk::Order;
pub(crate) use endpoint::EndpointSettings;
pub(crate) use local::open_store;
use remote::Remote;
use report::{Listing, Report};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// Twice what a full store gives. A tenant's server could otherwise go on for ever.
const MAX_PAGES: usize = 200;

/// Makes the server hear orders. The endpoint, if there is one, closes when it is dropped.
pub(crate) fn take_orders(
    grants: &Arc<Grants>,
    state: &Path,
    settings: &Settings,
    tls: Option<&Arc<net::Tls>>,
) -> Result<Option<web::Server>, Failure> {
    local::listen(state, Arc::clone(grants))?;
    settings.grant_endpoint.as_ref().map(|wanted| endpoint::open(wanted, tls, grants)).transpose()
}

pub(crate) fn grant(args: &GrantArgs, settings: &Settings, output: Output) -> Result<(), Failure> {
    let remote = Remote::new(args)?;
    let is_remote = remote.is_some() || args.aim.tenant.is_some();
    let mut line = match (remote, args.aim.contact(settings)?) {
        (Some(_), Some(_)) => {
            return Err(Failure::Usage("give either --server or --tenant".into()));
        }
        (Some(remote), None) => Line::Remote(Box::new(remote)),
        (None, Some(contact)) => Line::Tenant(contact),
        (None, None) => Line::Local(local::Local::new(settings.state()?)?),
    };
    let wait = args.wait.0;
    match &args.verb {
        Verb::Add { job, uid, clients, lifetime } => {
            let (clients, seconds) = (args::resolve(clients, is_remote)?, lifetime.0.as_secs());
            let order = Order::Add(Add { job: job.clone(), uid: *uid, clients, seconds });
            output.report(&Report(line.ask::<Added>(&order, wait)?))
        }
        Verb::Remove { job, clients } => {
            let clients = (!clients.is_empty()).then(|| args::resolve(clients, is_remote));
            let order = Order::Remove(Remove { job: job.clone(), clients: clients.transpose()? });
            output.report(&Report(line.ask::<Removed>(&order, wait)?))
        }
        Verb::List => output.report(&Listing { grants: line.list(wait)? }),
    }
}

/// The grants of the server on this host.
pub(crate) fn in_force(settings: &Settings) -> Result<Vec<Grant>, Failure> {
    Line::Local(local::Local::new(settings.state()?)?).list(LONGEST_PAUSE)
}

enum Line {
    Local(local::Local),
    Remote(Box<Remote>),
    Tenant(Box<dyn crate::node::server::Reach>),
}

impl Line {
    fn list(&mut self, wait: Duration) -> Result<Vec<Grant>, Failure> {
        let (mut grants, mut after) = (Vec::new(), None);
        for _ in 0..MAX_PAGES {
            let page: Page = self.ask(&Order::List(List { after: after.clone() }), wait)?;
            grants.extend(page.grants);
            if page.next <= after {
                return Ok(grants);
            }
            after = page.next;
        }
        Err(Failure::Failed("the server's list of grants has no end".into()))
    }

    fn ask<T: DeserializeOwned>(&mut self, order: &Order, wait: Duration) -> Result<T, Failure> {
        let answer = patiently(wait, || match self {
            Self::Local(local) => local.ask(order),
            Self::Remote(remote) => remote.ask(order),
            Self::Tenant(contact) => tenant::ask(&**contact, order),
        })?;
        serde_json::from_str(&answer).map_err(|_| {
            Failure::Failed("the server's answer is not one that this version reads".into())
        })
    }
}

enum Setback {
    /// Worth another try. Every order may be repeated.
    Passing(String),
    Lasting(Failure),
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        Self::Lasting(failure)
    }
}

fn patiently<T>(
    wait: Duration,
    mut attempt: impl FnMut() -> Result<T, Setback>,
) -> Result<T, Failure> {
    let (start, mut pause) = (Instant::now(), FIRST_PAUSE);
    loop {
        match attempt() {
            Ok(done) => return Ok(done),
            Err(Setback::Lasting(failure)) => return Err(failure),
            Err(Setback::Passing(why)) if start.elapsed() >= wait => {
                return Err(Failure::Failed(why));
            }
            Err(Setback::Passing(why)) => tracing::debug!("{why}"),
        }
        std::thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}
