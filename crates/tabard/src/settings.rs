//! Server-wide settings: flags first, then the `--config` file, then the defaults.

use std::env;
use std::fs::File;
use std::io::Read;
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use exports::{Rate, Rates};
use identity::DirectorySettings;
use serde::Deserialize;

use crate::cli::{Check, Cli, Command, Explain, Serve};
use crate::confined;
use crate::failure::Failure;
use crate::grant::EndpointSettings;
use crate::logging::LogFormat;
use crate::snapshot::SnapshotSettings;
use crate::tls::TlsFiles;
use crate::versions::Versions;

const MAX_FILE_BYTES: u64 = 1 << 20;
/// With less, a hiccup of the network costs a client its locks. With more, a dead client's locks
/// hold up the others for hours.
const LEASE_SECONDS: RangeInclusive<u64> = 5..=3600;

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    /// Empty means the default files.
    pub exports: Vec<PathBuf>,
    /// Empty means whatever suits the exports.
    pub listen: Vec<IpAddr>,
    pub port: u16,
    pub nfs_versions: Versions,
    pub udp: bool,
    pub lease: Lease,
    pub rpcbind: bool,
    pub metrics: Option<SocketAddr>,
    pub log_format: LogFormat,
    pub smb: Smb,
    pub limits: Limits,
    pub keytab: Option<PathBuf>,
    pub tls: TlsFiles,
    pub grant_endpoint: Option<EndpointSettings>,
    pub identity: DirectorySettings,
    pub snapshots: SnapshotSettings,
    state: Option<PathBuf>,
    /// The `--config` file, unless it is a pipe, which cannot be read twice.
    #[serde(skip)]
    file: Option<PathBuf>,
    /// From flags, or from the node.
    #[serde(skip)]
    rates: Rates,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    pub connections: Option<usize>,
    pub connections_per_address: Option<usize>,
    pub buffered_bytes: Option<usize>,
    pub workers: Option<usize>,
    pub spliced_replies: Option<usize>,
    pub bandwidth: Option<Rate>,
    pub operations: Option<Rate>,
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Smb {
    pub port: u16,
    pub signing: Signing,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Signing {
    #[serde(alias = "Required", alias = "REQUIRED")]
    Required,
    /// Each client decides.
    #[serde(alias = "Optional", alias = "OPTIONAL")]
    Optional,
}

impl Default for Smb {
    fn default() -> Self {
        Self { port: 445, signing: Signing::Required }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            exports: Vec::new(),
            listen: Vec::new(),
            port: 2049,
            nfs_versions: Versions::default(),
            udp: false,
            lease: Lease(Duration::from_secs(90)),
            rpcbind: true,
            metrics: None,
            log_format: LogFormat::default(),
            smb: Smb::default(),
            limits: Limits::default(),
            grant_endpoint: None,
            keytab: None,
            tls: TlsFiles::default(),
            identity: DirectorySettings::default(),
            snapshots: SnapshotSettings::default(),
            state: None,
            file: None,
            rates: Rates::default(),
        }
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "u64")]
pub(crate) struct Lease(pub Duration);

impl TryFrom<u64> for Lease {
    type Error = String;

    fn try_from(seconds: u64) -> Result<Self, String> {
        if !LEASE_SECONDS.contains(&seconds) {
            let (least, most) = LEASE_SECONDS.into_inner();
            return Err(format!("the lease must be from {least} to {most} seconds"));
        }
        Ok(Self(Duration::from_secs(seconds)))
    }
}

impl FromStr for Lease {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let seconds: u64 = text.parse().map_err(|_| "the lease is a whole number of seconds")?;
        seconds.try_into()
    }
}

impl Settings {
    pub(crate) fn new(cli: &Cli) -> Result<Self, Failure> {
        let own_file = cli.config.as_deref().filter(|_| !cli.command.takes_a_tenants_config());
        let mut settings = own_file.map_or(Ok(Self::default()), Self::read)?;
        settings.state = cli.state.clone().or(settings.state);
        settings.log_format = cli.log_format.unwrap_or(settings.log_format);
        settings.metrics =
            cli.command.metrics_flag().and_then(|it| it.metrics).or(settings.metrics);
        if let Command::Serve(Serve { files, .. })
        | Command::Check(Check { files, .. })
        | Command::Explain(Explain { files, .. }) = &cli.command
            && !files.exports.is_empty()
        {
            settings.exports.clone_from(&files.exports);
        }
        if let Command::Serve(Serve { tls, keytab, .. })
        | Command::Check(Check { tls, keytab, .. }) = &cli.command
        {
            settings.keytab = keytab.clone().or(settings.keytab);
            settings.tls = tls.or(settings.tls);
        }
        if let Command::Explain(Explain { proofs, .. }) = &cli.command {
            settings.keytab = proofs.keytab.clone().or(settings.keytab);
        }
        if let Command::Serve(serve) = &cli.command {
            if !serve.listen.is_empty() {
                settings.listen.clone_from(&serve.listen);
            }
            settings.port = serve.port.unwrap_or(settings.port);
            settings.smb.port = serve.smb_port.unwrap_or(settings.smb.port);
            settings.nfs_versions = serve.nfs_versions.clone().unwrap_or(settings.nfs_versions);
            settings.rates = Rates { bandwidth: serve.bandwidth, operations: serve.operations };
            settings.udp |= serve.udp;
            settings.lease = serve.lease.unwrap_or(settings.lease);
            settings.rpcbind &= !serve.no_rpcbind;
            settings.check_transports()?;
        }
        settings.take_rates_from_node()?;
        Ok(settings)
    }

    pub(crate) fn check_transports(&self) -> Result<(), Failure> {
        if self.udp && self.nfs_versions.before_4().is_none() {
            let mend = "add 2 or 3 to --nfs-versions, or do without --udp";
            return Err(Failure::Usage(format!("NFSv4 is never served over UDP; {mend}")));
        }
        Ok(())
    }

    fn take_rates_from_node(&mut self) -> Result<(), Failure> {
        if confined::is_on() {
            self.rates = confined::rates()?;
        }
        Ok(())
    }

    pub(crate) fn state(&self) -> Result<PathBuf, Failure> {
        let folder = self.place_of_state()?;
        crate::state::refuse_newer(&folder).map(|()| folder)
    }

    fn place_of_state(&self) -> Result<PathBuf, Failure> {
        if let Some(state) = &self.state {
            return Ok(state.clone());
        }
        if sys::credentials::server().uid == 0 {
            return Ok("/var/lib/tabard".into());
        }
        // The XDG specification says to ignore a relative path.
        let given = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|p| p.is_absolute());
        let base = given.or_else(|| Some(env::home_dir()?.join(".local/state")));
        let unknown = || Failure::Usage("there is no home directory; pass --state DIR".into());
        Ok(base.ok_or_else(unknown)?.join("tabard"))
    }

    /// For all exports together.
    pub(crate) fn rates(&self) -> Rates {
        Rates {
            bandwidth: self.rates.bandwidth.or(self.limits.bandwidth),
            operations: self.rates.operations.or(self.limits.operations),
        }
    }

    /// The parts that a reload reads again.
    pub(crate) fn reread(&mut self) -> Result<(), Failure> {
        if let Some(file) = &self.file {
            let Self { identity, limits: Limits { bandwidth, operations, .. }, .. } =
                Self::read(file)?;
            (self.identity, self.limits.bandwidth, self.limits.operations) =
                (identity, bandwidth, operations);
        }
        self.take_rates_from_node()
    }

    fn read(path: &Path) -> Result<Self, Failure> {
        let mut text = String::new();
        let length = File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text))
            .map_err(|error| Failure::Usage(format!("cannot read {path:?}: {error}")))?;
        if length as u64 > MAX_FILE_BYTES {
            return Err(Failure::Usage(format!("{path:?} is larger than {MAX_FILE_BYTES} bytes")));
        }
        Self::parse(&text, path)
    }

    /// Paths in the file are relative to the file.
    pub(crate) fn parse(text: &str, path: &Path) -> Result<Self, Failure> {
        let located = |offset: usize, message: &str| {
            let before = text.get(..offset).unwrap_or_default();
            let line = before.split('\n').count();
            let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
            let message = message.replace(char::is_control, " ");
            Failure::Located(format!("{}:{line}:{column}: error: {message}", path.display()))
        };
        let mut settings: Self = toml::from_str(text)
            .map_err(|error| located(error.span().map_or(0, |at| at.start), error.message()))?;
        if confined::is_on() {
            confined::check_keys(text).map_err(|(offset, why)| located(offset, &why))?;
        }
        let folder = path.parent().unwrap_or(path);
        settings.grant_endpoint.iter_mut().for_each(|endpoint| endpoint.resolve_from(folder));
        for named in settings.exports.iter_mut().chain(&mut settings.state) {
            *named = folder.join(&named);
        }
        settings.keytab = settings.keytab.map(|keytab| folder.join(keytab));
        settings.tls.resolve_from(folder);
        settings.identity.resolve_from(folder);
        settings.snapshots.resolve_from(folder);
        settings.file = path.is_file().then(|| path.into());
        Ok(settings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_choice_may_be_written_in_capitals() {
        let text = "log_format = 'JSON'\nsmb.signing = 'Optional'\n\
            identity.ldap = { servers = ['ldaps://ldap.test'], base = 'dc=test', schema = 'AD' }";
        let settings = Settings::parse(text, Path::new("config.toml")).unwrap();
        assert!(
            settings.log_format == LogFormat::Json && settings.smb.signing == Signing::Optional
        );
    }
}
