//! The command line.

use std::net::IpAddr;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use exports::Rate;

use crate::accounts::UserArgs;
use crate::bench::Bench;
use crate::encrypt::EncryptCommand;
use crate::grant::GrantArgs;
use crate::logging::LogFormat;
use crate::monitor::MetricsFlag;
use crate::mount::MountArgs;
use crate::node::NodeArgs;
use crate::settings::Lease;
use crate::snapshot::{Gateway, Get, KeyCommand, MirrorPull, MirrorServe, OriginArgs, PublishArgs};
use crate::tenant::{self, Aim};
use crate::tls::TlsFiles;
use crate::versions::Versions;

/// A file server for machines and tenants that you don't trust.
#[derive(Parser)]
#[command(version, after_help = "Exit status: 0 done, 1 failed, 2 bad usage or configuration.")]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub command: Command,

    /// Folder for keys, client records and the control socket [default: /var/lib/tabard for root, else
    /// $XDG_STATE_HOME/tabard]
    #[arg(long, global = true, value_name = "DIR")]
    pub state: Option<PathBuf>,

    /// TOML file of server-wide settings; flags win
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// Print results as JSON
    #[arg(long, global = true)]
    pub json: bool,

    /// Log more
    #[arg(short, long, global = true)]
    pub verbose: bool,

    /// How to write the log: as prose, or as one JSON object on each line [default: text]
    #[arg(long, global = true, value_name = "FORMAT")]
    pub log_format: Option<LogFormat>,

    /// Run as a tenant; only the node passes this
    #[arg(long, global = true, hide = true)]
    pub confined: bool,

    /// The tenant's limit on memory, in bytes
    #[arg(long, global = true, hide = true, requires = "confined")]
    pub confined_memory: Option<usize>,

    /// The tenant is in a virtual machine
    #[arg(long, global = true, hide = true, requires = "confined")]
    pub confined_in_guest: bool,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Share a folder, or what exports files say
    Serve(Serve),
    /// Print each entry of exports files as it takes effect, with warnings; or test a source
    Check(Check),
    /// Say which entry matches a caller, who they become, and what they may do with a path
    Explain(Explain),
    /// Show what the running server is doing and who holds locks, or a node's tenants and health
    Status(Aim),
    /// Show the running server's clients and users, with their rates, as they change
    Top(crate::top::Top),
    /// Make the running server read its exports and certificates again
    Reload(Aim),
    /// Send a request to a plug-in of the running server
    Control(crate::plugins::ControlArgs),
    /// Mount a folder, memory or a snapshot on this machine, through FUSE
    Mount(MountArgs),
    /// Prepare a folder for the `encrypt=` option
    #[command(subcommand)]
    Encrypt(EncryptCommand),
    /// Put load on any NFS server, check its replies, and report how fast they came
    Bench(Bench),
    /// Admit one user from some machines for the life of a batch job
    Grant(GrantArgs),
    /// Manage who may log in over SMB with a password
    User(UserArgs),
    /// Make, replace or revoke a key that signs snapshots
    #[command(subcommand)]
    Key(KeyCommand),
    /// Sign a snapshot of a folder into a repository that any web server can mirror
    Publish(PublishArgs),
    /// Copy a verified snapshot into a folder
    Get(Get),
    /// Fetch and check every object of a snapshot
    Verify(OriginArgs),
    /// Serve a repository of snapshots, or bring a copy of one up to date
    #[command(subcommand)]
    Mirror(Mirror),
    /// Show a snapshot's verified files to browsers, over HTTP
    Gateway(Gateway),
    /// Run the supervisor of this machine's tenants, or drain or remove a node of a cluster
    Node(Box<NodeArgs>),
    /// Board and manage tenants, each with a server, a volume and an address of its own
    #[command(subcommand)]
    Tenant(tenant::Verb),
    /// Write a manual page for each command into a folder
    Manual(crate::manual::Manual),
    /// Print a script that completes these commands in a shell
    Completions(crate::manual::Completions),
}

impl Command {
    pub(crate) fn metrics_flag(&self) -> Option<&MetricsFlag> {
        match self {
            Self::Serve(args) => Some(&args.metrics),
            Self::Mount(args) => Some(&args.metrics),
            Self::Gateway(args) => Some(&args.metrics),
            Self::Mirror(Mirror::Serve(args)) => Some(&args.metrics),
            Self::Node(args) => Some(&args.metrics),
            _ => None,
        }
    }

    /// Then `--config` is not for this process to read.
    pub(crate) fn takes_a_tenants_config(&self) -> bool {
        matches!(self, Self::Tenant(tenant::Verb::Add { .. } | tenant::Verb::Set { .. }))
    }
}

#[derive(Subcommand)]
pub(crate) enum Mirror {
    /// Serve a repository's files over HTTP, as they are; this needs no key
    Serve(MirrorServe),
    /// Bring a copy of a repository up to date, verifying all that it fetches
    Pull(MirrorPull),
}

#[derive(Args)]
pub(crate) struct ExportsFiles {
    /// Exports file, or a folder of *.exports (repeatable) [default: /etc/tabard/exports and
    /// /etc/tabard/exports.d]
    #[arg(long, value_name = "FILE")]
    pub exports: Vec<PathBuf>,
}

#[derive(Args)]
pub(crate) struct Check {
    #[command(flatten)]
    pub files: ExportsFiles,

    /// Run the conformance suite on this source, which must be empty or read-only
    #[arg(long, value_name = "SOURCE", conflicts_with = "exports")]
    pub source: Option<PathBuf>,

    /// Layers for SOURCE, or `ro`, as in an exports file (repeatable)
    #[arg(short, long, requires = "source")]
    pub options: Vec<String>,

    /// Keytab with the server's nfs/ and cifs/ keys [default: the system's, if an export asks for Kerberos]
    #[arg(long, value_name = "FILE")]
    pub keytab: Option<PathBuf>,

    #[command(flatten)]
    pub tls: TlsFiles,
}

#[derive(Args)]
pub(crate) struct Serve {
    /// Folder, or any other source, to share read-write with this machine
    #[arg(conflicts_with = "exports")]
    pub dir: Option<PathBuf>,

    /// Export options for DIR, as in an exports file (repeatable)
    #[arg(short, long, requires = "dir")]
    pub options: Vec<String>,

    /// Also share DIR with this host, network, pattern or netgroup (repeatable)
    #[arg(long, value_name = "CLIENT", requires = "dir")]
    pub allow: Vec<String>,

    #[command(flatten)]
    pub files: ExportsFiles,

    /// Address to listen on (repeatable) [default: all, or loopback for DIR without --allow]
    #[arg(long, value_name = "ADDR")]
    pub listen: Vec<IpAddr>,

    /// Port for NFS and its side protocols; 0 picks a free one [default: 2049]
    #[arg(long, value_name = "N")]
    pub port: Option<u16>,

    /// Port for SMB, opened only if an export has smb=; 0 picks a free one [default: 445]
    #[arg(long, value_name = "N")]
    pub smb_port: Option<u16>,

    /// Versions of NFS to serve, of 2, 3 and 4 [default: 3,4]
    #[arg(long, value_name = "N,N")]
    pub nfs_versions: Option<Versions>,

    /// Also serve NFSv2 and NFSv3 over UDP, where a client's address is easily forged
    #[arg(long)]
    pub udp: bool,

    /// How long a silent NFSv4 client keeps its locks, and how long clients have to reclaim
    /// theirs after a restart [default: 90]
    #[arg(long, value_name = "SECONDS")]
    pub lease: Option<Lease>,

    /// Most bytes of files to read and write in a second, for all exports together, such as 100M
    #[arg(long, value_name = "RATE")]
    pub bandwidth: Option<Rate>,

    /// Most operations in a second, for all exports together
    #[arg(long, value_name = "N")]
    pub operations: Option<Rate>,

    #[command(flatten)]
    pub metrics: MetricsFlag,

    /// Neither register with rpcbind nor answer on port 111
    #[arg(long)]
    pub no_rpcbind: bool,

    /// Keytab with the server's nfs/ and cifs/ keys [default: the system's, if an export asks for Kerberos]
    #[arg(long, value_name = "FILE")]
    pub keytab: Option<PathBuf>,

    #[command(flatten)]
    pub tls: TlsFiles,
}

#[derive(Args)]
pub(crate) struct Explain {
    #[command(flatten)]
    pub files: ExportsFiles,

    /// The client's address
    #[arg(long, value_name = "ADDR")]
    pub client: IpAddr,

    /// The caller's user id on the client
    #[arg(long, value_name = "N", required_unless_present = "principal")]
    pub uid: Option<u32>,

    /// The caller's group id on the client
    #[arg(long, value_name = "N", required_unless_present = "principal")]
    pub gid: Option<u32>,

    /// The caller's other groups on the client
    #[arg(long, value_name = "N,N", value_delimiter = ',')]
    pub groups: Vec<u32>,

    #[command(flatten)]
    pub proofs: crate::explain::Proofs,

    /// A path on this server
    pub path: PathBuf,
}
