//! The commands that concern whole nodes, and what they print.

use std::fmt::{self, Display, Formatter};
use std::path::Path;

use clap::Subcommand;
use tenants::Name;

use super::ask;
use super::report::write_tenants;
use crate::control;
use crate::failure::Failure;
use crate::layout::write_table;
use crate::node::cluster::name;
use crate::node::order::{NodeChange, Order};
use crate::node::replies::{NodeChanged, NodeOutcome, Overview};
use crate::output::Output;

#[derive(Clone, Subcommand)]
pub(crate) enum NodeVerb {
    /// Move a node's tenants to the cluster's other nodes, and give it no more
    Drain {
        #[arg(value_name = "NODE", value_parser = name)]
        node: Name,
    },
    /// Let a drained node be given tenants again
    Undrain {
        #[arg(value_name = "NODE", value_parser = name)]
        node: Name,
    },
    /// Forget a node that has stopped. If it has tenants, it is fenced and others take them
    Remove {
        #[arg(value_name = "NODE", value_parser = name)]
        node: Name,
        /// Vouch that it is switched off or cut off from the volumes. If it is not, data is lost
        #[arg(long)]
        fenced: bool,
    },
}

pub(crate) fn change_node(verb: NodeVerb, state: &Path, output: Output) -> Result<(), Failure> {
    let order = match verb {
        NodeVerb::Drain { node } => Order::Node(node, NodeChange::Drain),
        NodeVerb::Undrain { node } => Order::Node(node, NodeChange::Undrain),
        NodeVerb::Remove { node, fenced } => Order::Node(node, NodeChange::Remove { fenced }),
    };
    output.report(&ask::<NodeChanged>(state, &order)?)
}

/// False if a plain server runs in the folder too.
pub(crate) fn is_a_nodes(state: &Path) -> bool {
    crate::node::folder(state).exists() && control::connect(state).is_err()
}

/// `None` unless the folder [`is_a_nodes`].
pub(crate) fn overview(state: &Path) -> Option<Result<Overview, Failure>> {
    is_a_nodes(state).then(|| ask(state, &Order::Status))
}

impl Display for NodeChanged {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let name = &self.name;
        match self.state {
            NodeOutcome::Drained => {
                write!(f, "node {name} is drained; tenants moved: {}", self.moved.len())
            }
            NodeOutcome::Undrained => write!(f, "node {name} takes tenants"),
            NodeOutcome::Removed => write!(f, "node {name} is removed"),
        }
    }
}

impl Display for Overview {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "health   {}", if self.healthy { "good" } else { "needs attention" })?;
        self.node.iter().try_for_each(|name| writeln!(f, "node     {name}"))?;
        self.volumes.iter().try_for_each(|volumes| writeln!(f, "volumes  {volumes}"))?;
        self.problems.iter().try_for_each(|problem| writeln!(f, "problem  {problem}"))?;
        if !self.nodes.is_empty() {
            let mut rows = vec![["NODE", "STATE", "TENANTS", "NOTE"].map(String::from).into()];
            rows.extend(self.nodes.iter().map(|node| {
                let note = node.problem.as_deref().or(node.draining.then_some("drained"));
                let cells: [&dyn Display; 4] =
                    [&node.name, &node.state, &node.tenants, &note.unwrap_or("")];
                cells.map(ToString::to_string).into()
            }));
            writeln!(f)?;
            write_table(f, &rows)?;
        } else if self.node.is_some() {
            // Without etcd, nothing is known of the tenants either.
            return Ok(());
        }
        writeln!(f)?;
        write_tenants(f, &self.tenants)
    }
}
