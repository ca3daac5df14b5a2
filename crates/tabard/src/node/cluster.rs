//! The flags that make a node one of a cluster.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use tenants::backend::{Backend, Options};
use tenants::cluster::{Access, Cluster};
use tenants::{Name, Program};
use web::Url;

use crate::failure::Failure;

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct ClusterArgs {
    /// Join the cluster whose etcd is at these URLs
    #[arg(long, value_name = "URL,URL", value_delimiter = ',', value_parser = url, requires = "volumes")]
    cluster: Vec<Url>,

    /// Keep tenants in this folder of CephFS or GlusterFS, which every node has mounted
    #[arg(long, value_name = "DIR", requires = "cluster")]
    volumes: Option<PathBuf>,

    /// This node's name [default: the host's, up to its first dot]
    #[arg(long, value_parser = name, requires = "cluster")]
    name: Option<Name>,

    /// After so long without etcd, a node stops its tenants and others take them
    #[arg(long, value_name = "SECONDS", default_value_t = 5, requires = "cluster")]
    #[arg(value_parser = clap::value_parser!(u64).range(2..=3600))]
    node_lease: u64,

    /// Program that is given a node's name, and succeeds once that node can write no more
    #[arg(long, value_name = "PROGRAM", requires = "cluster")]
    fence_command: Option<PathBuf>,

    /// Ceph's configuration, for fencing [default: that of the `ceph` command]
    #[arg(long, value_name = "FILE", requires = "cluster")]
    ceph_config: Option<PathBuf>,

    /// Ceph's user, for fencing [default: admin]
    #[arg(long, value_name = "ID", requires = "cluster")]
    ceph_user: Option<String>,

    /// What the cluster's keys in etcd begin with
    #[arg(long, value_name = "TEXT", default_value = "/tabard/", requires = "cluster")]
    etcd_prefix: String,

    /// PEM file of the authorities that vouch for etcd [default: the system's]
    #[arg(long, value_name = "FILE", requires = "cluster")]
    etcd_ca: Option<PathBuf>,

    /// PEM file of the certificate to show etcd
    #[arg(long, value_name = "FILE", requires = "cluster", requires = "etcd_key")]
    etcd_cert: Option<PathBuf>,

    /// PEM file of that certificate's private key
    #[arg(long, value_name = "FILE", requires = "etcd_cert")]
    etcd_key: Option<PathBuf>,

    /// Log in to etcd as this user
    #[arg(long, value_name = "NAME", requires = "cluster", requires = "etcd_password_file")]
    etcd_user: Option<String>,

    /// File whose first line is that user's password
    #[arg(long, value_name = "FILE", requires = "etcd_user")]
    etcd_password_file: Option<PathBuf>,
}

impl ClusterArgs {
    pub(super) fn is_wanted(&self) -> bool {
        self.volumes.is_some()
    }

    pub(super) fn open(
        &self,
        state: &Path,
        program: Box<dyn Program>,
    ) -> Result<Arc<Cluster>, Failure> {
        let me = self.name.clone().map_or_else(host_name, Ok)?;
        let options = Options {
            node: me.to_string(),
            fence_command: self.fence_command.as_deref().map(runnable).transpose()?,
            ceph_config: self.ceph_config.clone(),
            ceph_user: self.ceph_user.clone(),
        };
        let access = Access {
            endpoints: self.cluster.clone(),
            prefix: format!("{}/", self.etcd_prefix.trim_end_matches('/')),
            ca: self.etcd_ca.clone(),
            own: self.etcd_cert.clone().zip(self.etcd_key.clone()),
            login: self.etcd_user.clone().zip(self.etcd_password_file.clone()),
        };
        let lease = Duration::from_secs(self.node_lease);
        Backend::open(&self.volumes.clone().unwrap_or_default(), options)
            .and_then(|backend| Cluster::open(me, state, backend, access, lease, program))
            .map_err(|error| match error.kind() {
                std::io::ErrorKind::InvalidInput => Failure::Usage(error.to_string()),
                _ => Failure::Failed(error.to_string()),
            })
    }
}

/// For clap. Nodes are named like tenants.
pub(crate) fn name(text: &str) -> Result<Name, String> {
    text.parse().map_err(|why: String| why.replace("a tenant's", "a node's"))
}

fn url(text: &str) -> Result<Url, &'static str> {
    Url::plain_or_secure(text).ok_or("write https://HOST:PORT or http://HOST:PORT")
}

fn host_name() -> Result<Name, Failure> {
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    let first = host.trim().split('.').next().unwrap_or_default().to_ascii_lowercase();
    name(&first).map_err(|why| Failure::Usage(format!("give this node a --name: {why}")))
}

/// A mistake here would otherwise show only when a node has failed.
fn runnable(program: &Path) -> Result<PathBuf, Failure> {
    let check = || {
        rustix::fs::access(program, rustix::fs::Access::EXEC_OK)?;
        if program.is_dir() {
            return Err(std::io::ErrorKind::IsADirectory.into());
        }
        std::path::absolute(program)
    };
    check().map_err(|error| {
        Failure::Usage(format!("cannot run the fence command {program:?}: {error}"))
    })
}
