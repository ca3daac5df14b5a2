//! What `tenant add` and `tenant set` take: as flags, and as the API's JSON.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU64;
use std::path::Path;

use clap::Args;
use exports::{Rate, Size};
use serde::{Deserialize, Serialize};
use tenants::ids::WantedIds;
use tenants::{FileName, Files, Isolation, Plan, Refusal, Safeguard, Terms};

use super::values::{Content, Cpus, OrNone, given};
use crate::confined::{EXPORTS, KEYTAB, RATES, SETTINGS};

/// Unless a tenant is told otherwise. Without limits, one could take all that the host has.
const USUAL_MEMORY: u64 = 1 << 30;
const USUAL_PROCESSES: u32 = 1024;
/// A tenant's root owns its volume, and is nobody on the host.
const ALLOWED_OPTIONS: &str = "rw,no_root_squash";

/// What is absent is left as it is.
#[derive(Args, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Wishes {
    /// Size of the volume, such as 10G
    #[arg(long)]
    size: Option<Size>,

    /// The tenant's own address, which no other machine or tenant has
    #[arg(long, value_name = "ADDR")]
    listen: Option<IpAddr>,

    /// Bridge the tenant to this interface, or to `none`
    #[arg(long, value_name = "IF")]
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    interface: Option<OrNone<String>>,

    /// Exports file, in which / is the volume. It is copied, like all the tenant's files
    #[arg(long, value_name = "FILE", value_parser = |path: &str| Content::read(path))]
    exports: Option<Content>,

    /// In place of --exports, share the whole volume with this client (repeatable)
    #[arg(long, value_name = "CLIENT")]
    allow: Vec<String>,

    /// Export options for --allow, which add to rw,no_root_squash (repeatable)
    #[arg(short, long)]
    options: Vec<String>,

    /// Memory, with cached data, such as 512M; or `none` [for a new tenant: 1G]
    #[arg(long, value_name = "SIZE")]
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    memory: Option<OrNone<Size>>,

    /// CPU time, such as 0.5 or 2; or `none`
    #[arg(long, value_name = "N")]
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    cpus: Option<OrNone<Cpus>>,

    /// Processes and threads, or `none` [for a new tenant: 1024]
    #[arg(long, value_name = "N")]
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    processes: Option<OrNone<u32>>,

    /// Bytes to read and write in a second, such as 100M; or `none`
    #[arg(long, value_name = "RATE")]
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    bandwidth: Option<OrNone<Rate>>,

    /// Operations in a second, or `none`
    #[arg(long, value_name = "N")]
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    operations: Option<OrNone<Rate>>,

    /// User and group ids, such as 0-1048575,1500000000-1500199999. They can only be added to [for
    /// a new tenant: 0-1048575]
    #[arg(long, value_name = "RANGES")]
    ids: Option<WantedIds>,

    /// An LDAP or DNS server that the tenant may call, or `none` (repeatable)
    #[arg(long = "directory-server", value_name = "ADDR:PORT")]
    directory_servers: Option<Vec<OrNone<SocketAddr>>>,

    /// Keytab with the tenant's nfs/ key
    #[arg(long, value_name = "FILE", value_parser = |path: &str| Content::read(path))]
    keytab: Option<Content>,

    /// From the global --config.
    #[arg(skip)]
    config: Option<Content>,

    /// Give the tenant a file under its own name: one that the exports or --config name, or passwd,
    /// group, hosts, netgroup or resolv.conf (repeatable)
    #[arg(long = "file", value_name = "FILE", value_parser = |path: &str| Content::read(path))]
    #[serde(skip)]
    unnamed_files: Vec<Content>,

    #[arg(skip)]
    files: BTreeMap<FileName, Content>,

    /// Take this file from the tenant (repeatable)
    #[arg(long = "remove-file", value_name = "NAME")]
    remove_files: Vec<FileName>,

    /// Do without this layer of the confinement, or without `none` (repeatable)
    #[arg(long, value_name = "LAYER")]
    without: Option<Vec<OrNone<Safeguard>>>,

    /// In a cluster, board it on this node [default: the one with the fewest tenants]
    #[arg(long, value_name = "NODE", value_parser = super::cluster::name)]
    pub(super) node: Option<tenants::Name>,

    /// How the tenant is confined: `sandbox`, or `vm` for a virtual machine as well [for a new
    /// tenant: sandbox]
    #[arg(long, value_name = "KIND")]
    isolation: Option<Isolation>,
}

impl Wishes {
    /// Takes in what the flags could not say by themselves.
    pub(crate) fn complete(&mut self, config: Option<&Path>) -> Result<(), String> {
        self.config = config.map(Content::read).transpose()?;
        for file in self.unnamed_files.drain(..) {
            let origin = file.origin.clone();
            let name = origin.file_name().unwrap_or_default().to_string_lossy().parse();
            let name = name.map_err(|why| format!("cannot use {origin:?}: {why}"))?;
            if self.files.insert(name, file).is_some() {
                return Err(format!("cannot use {origin:?}: another --file has the same name"));
            }
        }
        Ok(())
    }

    /// Each file that is given, by the name that the tenant knows it by.
    pub(crate) fn given_files(&self) -> impl Iterator<Item = (&str, &Content)> {
        let special = [(EXPORTS, &self.exports), (SETTINGS, &self.config), (KEYTAB, &self.keytab)];
        let special = special.into_iter().filter_map(|(name, file)| Some((name, file.as_ref()?)));
        special.chain(self.files.iter().map(|(name, file)| (name.as_str(), file)))
    }

    pub(crate) fn new_plan(&self) -> Result<Plan, Refusal> {
        self.check()?;
        let (Some(_), Some(listen)) = (self.size, self.listen) else {
            return Err(invalid("a new tenant needs --size and --listen"));
        };
        let terms = Terms {
            listen,
            interface: None,
            directory_servers: Vec::new(),
            memory: Some(USUAL_MEMORY),
            cpus: None,
            processes: Some(USUAL_PROCESSES),
            bandwidth: None,
            operations: None,
            without: [].into(),
            isolation: Isolation::Sandbox,
        };
        let files = Files::from([(file_name(EXPORTS)?, Vec::new())]);
        let mut plan = Plan { terms, files, size: None, ids: None };
        self.edit(&mut plan).map(|()| plan)
    }

    pub(super) fn edit(&self, plan: &mut Plan) -> Result<(), Refusal> {
        self.check()?;
        (plan.size, plan.ids) = (self.size.map(|size| size.0), self.ids.clone());
        self.edit_terms(&mut plan.terms);
        for name in &self.remove_files {
            let absent = || invalid(format!("the tenant has no file {}", name.as_str()));
            plan.files.remove(name).ok_or_else(absent)?;
        }
        for (name, file) in self.given_files() {
            plan.files.insert(file_name(name)?, file.bytes.clone());
        }
        if !self.allow.is_empty() {
            plan.files.insert(file_name(EXPORTS)?, self.exports_for_allowed().into());
        }
        plan.files.insert(file_name(RATES)?, rates_file(&plan.terms).into());
        Ok(())
    }

    fn edit_terms(&self, terms: &mut Terms) {
        fn put<T: Clone, U>(term: &mut Option<U>, wish: &Option<OrNone<T>>, convert: fn(T) -> U) {
            if let Some(OrNone(wish)) = wish {
                *term = wish.clone().map(convert);
            }
        }
        if let Some(without) = &self.without {
            let had_cgroups = !terms.without.contains(&Safeguard::Cgroups);
            terms.without = without.iter().filter_map(|layer| layer.0).collect();
            if terms.without.contains(&Safeguard::Cgroups) {
                (terms.memory, terms.cpus, terms.processes) = (None, None, None);
            } else if !had_cgroups {
                (terms.memory, terms.processes) = (Some(USUAL_MEMORY), Some(USUAL_PROCESSES));
            }
        }
        if let Some(servers) = &self.directory_servers {
            terms.directory_servers = servers.iter().filter_map(|server| server.0).collect();
        }
        terms.listen = self.listen.map_or(terms.listen, |address| address.to_canonical());
        terms.isolation = self.isolation.unwrap_or(terms.isolation);
        put(&mut terms.interface, &self.interface, |name| name);
        put(&mut terms.memory, &self.memory, |size| size.0);
        put(&mut terms.cpus, &self.cpus, |cpus| cpus.0);
        put(&mut terms.processes, &self.processes, |most| most);
        put(&mut terms.bandwidth, &self.bandwidth, |rate| rate.0);
        put(&mut terms.operations, &self.operations, |rate| rate.0);
    }

    fn check(&self) -> Result<(), Refusal> {
        let is_word = |client: &&String| {
            client.starts_with(|c| c != '-')
                && client.chars().all(|c| c.is_ascii_graphic() && !"()\"#\\".contains(c))
        };
        let is_among = |name: &&FileName, names: &[&str]| names.contains(&name.as_str());
        let special =
            self.files.keys().find(|it| is_among(it, &[EXPORTS, SETTINGS, KEYTAB, RATES]));
        let essential = self.remove_files.iter().find(|name| is_among(name, &[EXPORTS, RATES]));
        Err(if self.exports.is_some() && !self.allow.is_empty() {
            invalid("give either --exports or --allow")
        } else if self.allow.is_empty() && !self.options.is_empty() {
            invalid("--options are for use with --allow")
        } else if let Some(client) = self.allow.iter().find(|client| !is_word(client)) {
            invalid(format!("{client:?} is not a host, network, pattern or netgroup"))
        } else if let Some(list) = self.options.iter().find(|list| list.contains(['(', ')', '#'])) {
            invalid(format!("{list:?} is not a list of export options"))
        } else if let Some(name) = special {
            invalid(format!(
                "the name {} has a meaning of its own; rename that file",
                name.as_str()
            ))
        } else if let Some(name) = essential {
            invalid(format!("no tenant can do without its {}", name.as_str()))
        } else {
            return Ok(());
        })
    }

    fn exports_for_allowed(&self) -> String {
        let options =
            self.options.iter().fold(ALLOWED_OPTIONS.to_owned(), |all, it| all + "," + it);
        self.allow.iter().map(|client| format!("/ {client}({options})\n")).collect()
    }
}

/// In quotes, since TOML's own numbers end at 2^63.
fn rates_file(terms: &Terms) -> String {
    let line = |key: &str, rate: Option<NonZeroU64>| {
        rate.map(|rate| format!("{key} = \"{}\"\n", Rate(rate))).unwrap_or_default()
    };
    line("bandwidth", terms.bandwidth) + &line("operations", terms.operations)
}

fn file_name(name: &str) -> Result<FileName, Refusal> {
    name.parse().map_err(Refusal::Invalid)
}

fn invalid(why: impl Into<String>) -> Refusal {
    Refusal::Invalid(why.into())
}
