//! `--tenant NAME`. It goes straight to the tenant, and so works while the node is down.
//! A tenant on another node of a cluster is reached through the nodes.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use tenants::{Contact, Name};

use crate::control::{self, Order, Reply};
use crate::failure::{Context, Failure};
use crate::node::order;
use crate::node::server::{self, RELOAD_PATIENCE, Reach};
use crate::node::values::Content;
use crate::settings::Settings;

#[derive(Args, Clone)]
pub(crate) struct Aim {
    /// Talk to this tenant's server; --state is then the node's
    #[arg(long, global = true, value_name = "NAME")]
    pub tenant: Option<Name>,
}

impl Aim {
    /// `None` without `--tenant`.
    pub(crate) fn contact(&self, settings: &Settings) -> Result<Option<Box<dyn Reach>>, Failure> {
        let Some(name) = &self.tenant else { return Ok(None) };
        let state = settings.state()?;
        let found = match Contact::find(&state, name) {
            Ok(contact) => Ok(Some(Box::new(contact) as Box<dyn Reach>)),
            Err(_) if tenants::cluster::is_member(&state) => {
                return Ok(Some(Box::new(Relay { state, name: name.clone() })));
            }
            Err(error) => Err(error),
        };
        found.context(format_args!("cannot find a tenant {name} in the state folder {state:?}"))
    }

    pub(crate) fn ask(&self, settings: &Settings, order: Order) -> Result<Reply, Failure> {
        let Some(contact) = self.contact(settings)? else {
            return control::ask(&settings.state()?, order);
        };
        let reply = server::control(&*contact, order, RELOAD_PATIENCE);
        reply.context("the tenant gave no answer (see `tabard tenant show`)")?.accepted()
    }
}

struct Relay {
    state: PathBuf,
    name: Name,
}

impl Reach for Relay {
    fn ask(&self, socket: &str, order: &[u8], patience: Duration) -> io::Result<Vec<u8>> {
        let (name, socket, line) = (self.name.clone(), socket.into(), order.to_vec().into());
        let order = order::Order::Relay { name, socket, line, patience };
        match super::ask::<Content>(&self.state, &order) {
            Ok(reply) => Ok(reply.bytes),
            Err(Failure::Failed(why)) => Err(io::Error::other(why)),
            Err(other) => Err(io::Error::other(other)),
        }
    }
}
