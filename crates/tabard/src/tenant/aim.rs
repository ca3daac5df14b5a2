//! `--tenant NAME`. It goes straight to the tenant, and so works while the node is down.

use clap::Args;
use tenants::{Contact, Name};

use crate::control::{self, Order, Reply};
use crate::failure::{Context, Failure};
use crate::node::server::{self, RELOAD_PATIENCE};
use crate::settings::Settings;

#[derive(Args)]
pub(crate) struct Aim {
    /// Talk to this tenant's server; --state is then the node's
    #[arg(long, global = true, value_name = "NAME")]
    pub tenant: Option<Name>,
}

impl Aim {
    /// `None` without `--tenant`.
    pub(crate) fn contact(&self, settings: &Settings) -> Result<Option<Contact>, Failure> {
        let Some(name) = &self.tenant else { return Ok(None) };
        let state = settings.state()?;
        let found = Contact::find(&state, name).map(Some);
        found.context(format_args!("cannot find a tenant {name} in the state folder {state:?}"))
    }

    pub(crate) fn ask(&self, settings: &Settings, order: Order) -> Result<Reply, Failure> {
        let Some(contact) = self.contact(settings)? else {
            return control::ask(&settings.state()?, order);
        };
        let reply = server::control(&contact, order, RELOAD_PATIENCE);
        reply.context("the tenant gave no answer (see `tabard tenant show`)")?.accepted()
    }
}
