//! The command line of `tabard grant`.

use std::net::ToSocketAddrs;
use std::path::PathBuf;
use std::str::FromStr;

use clap::{Args, Subcommand};
use grants::{Client, Job};

use crate::failure::{Context, Failure};
use crate::span::Span;
use crate::tenant::Aim;

#[derive(Args)]
pub(crate) struct GrantArgs {
    #[command(subcommand)]
    pub(super) verb: Verb,

    #[command(flatten)]
    pub(super) aim: Aim,

    /// The grant endpoint of a server on another host, as https://HOST:PORT
    #[arg(long, global = true, value_name = "URL")]
    pub(super) server: Option<web::Url>,

    /// File with the endpoint's token
    #[arg(long, global = true, value_name = "FILE")]
    pub(super) token_file: Option<PathBuf>,

    /// Authorities that vouch for the server, in PEM [default: the system's]
    #[arg(long, global = true, value_name = "FILE")]
    pub(super) tls_ca: Option<PathBuf>,

    /// This issuer's certificate, in PEM, in place of a token
    #[arg(long, global = true, value_name = "FILE")]
    pub(super) tls_cert: Option<PathBuf>,

    /// The key of --tls-cert
    #[arg(long, global = true, value_name = "FILE")]
    pub(super) tls_key: Option<PathBuf>,

    /// How long to keep trying a server that does not answer
    #[arg(long, global = true, value_name = "TIME", default_value = "10s")]
    pub(super) wait: Span,
}

#[derive(Subcommand)]
pub(super) enum Verb {
    /// Admit a user from some machines. Repeat it to add machines to the job, or to renew them
    Add {
        /// The scheduler's name for the job
        job: Job,

        /// The user's id on the machines
        #[arg(long, value_name = "N")]
        uid: u32,

        /// An address, a host name, or cert:NAME (repeatable)
        #[arg(long = "client", value_name = "ADDR", required = true)]
        clients: Vec<Machine>,

        /// When the grant ends by itself, such as 90s, 15m, 48h or 7d
        #[arg(long = "for", value_name = "TIME")]
        lifetime: Span,
    },
    /// End a job's grant, if it has one
    Remove {
        /// The scheduler's name for the job
        job: Job,

        /// End it for this machine only (repeatable)
        #[arg(long = "client", value_name = "ADDR")]
        clients: Vec<Machine>,
    },
    /// Show the grants that are in force
    List,
}

#[derive(Clone)]
pub(super) enum Machine {
    Client(Client),
    Host(String),
}

impl FromStr for Machine {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if grants::is_host_name(text) {
            return Ok(Self::Host(text.into()));
        }
        text.parse().map(Self::Client)
    }
}

/// A host stands for all the addresses that it has here and now, so the server needs no DNS.
pub(super) fn resolve(machines: &[Machine], is_remote: bool) -> Result<Vec<Client>, Failure> {
    let mut clients = Vec::new();
    for machine in machines {
        let name = match machine {
            Machine::Client(client) => {
                clients.push(client.clone());
                continue;
            }
            Machine::Host(name) => name,
        };
        let step = format!("cannot use the host {name}");
        for address in (name.as_str(), 0).to_socket_addrs().context(&step)?.map(|at| at.ip()) {
            // Debian gives a machine's own name the address 127.0.1.1.
            if is_remote && address.to_canonical().is_loopback() {
                let mend = "give the address that the server sees";
                return Err(format!("to the server, {address} is the server itself; {mend}"))
                    .context(&step);
            }
            clients.push(address.try_into().context(&step)?);
        }
    }
    Ok(clients)
}
