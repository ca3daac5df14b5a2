//! What exports files say, once read.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rules::{Cloak, IdMap, Unmapped};

use crate::{Client, Layer, Location, Plugin, Rates, Security, Smb, Source, Transports, spelling};

/// One exported path, with the entries of every line that names it.
#[derive(Clone, Debug)]
pub struct Export {
    /// The real path. Under `source=` it is only a name.
    pub path: PathBuf,
    /// Other spellings of the path that were written, such as through a symbolic link.
    pub aliases: Vec<PathBuf>,
    /// In the order written.
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub client: Client,
    pub options: Options,
    pub location: Location,
}

/// Displays as an option list that grants the same when loaded for the same path.
#[derive(Clone, Debug)]
pub struct Options {
    /// In order of preference, and never empty. Their `ids` have the same rules and anonymous ids.
    pub flavours: Vec<Flavour>,
    pub transports: Transports,
    /// An AUTH_SYS caller needs a grant.
    pub grants: bool,
    pub source: Source,
    /// Whether `source=` was written, so that the export's path is only a name.
    pub names_source: bool,
    /// The symbolic links that were followed to reach a local source, each by its real path.
    pub links: Arc<[PathBuf]>,
    /// What lies on the source, from the lowest.
    pub layers: Arc<[Layer]>,
    /// Zero if nothing is to be cached.
    pub dircache: Duration,
    /// Absolute.
    pub audit: Option<PathBuf>,
    pub sync: bool,
    pub crossmnt: bool,
    pub nohide: bool,
    /// Nothing may be served unless this is a mount point. The source may not exist until then.
    pub mountpoint: Option<PathBuf>,
    pub readdirplus: bool,
    pub cloak: Option<Arc<Cloak>>,
    pub no_client_cache: bool,
    pub manage_gids: bool,
    /// Whether any mapping, squash or anonymous-id option was written.
    pub sets_identity: bool,
    pub fsid: Fsid,
    pub secure_locks: bool,
    pub acl: bool,
    pub rates: Rates,
    pub smb: Option<Smb>,
    /// As written, like the next. Each flavour says what holds for it.
    pub casefold: Option<bool>,
    pub follow_symlinks: Option<bool>,
}

/// The options that may vary with the way a caller authenticates.
#[derive(Clone, Debug)]
pub struct Flavour {
    pub security: Security,
    pub read_only: bool,
    /// Calls must come from a port below 1024, unless Kerberos vouches for them.
    pub secure: bool,
    pub ids: IdMap,
    pub casefold: bool,
    pub follow_symlinks: bool,
}

impl Options {
    /// Those of NFS, then those of SMB.
    pub fn all_flavours(&self) -> impl Iterator<Item = &Flavour> {
        self.flavours.iter().chain(self.smb.iter().flat_map(|smb| &smb.flavours))
    }

    pub fn all_flavours_mut(&mut self) -> impl Iterator<Item = &mut Flavour> {
        self.flavours.iter_mut().chain(self.smb.iter_mut().flat_map(|smb| &mut smb.flavours))
    }

    /// From the lowest.
    pub fn plugin_layers(&self) -> impl Iterator<Item = &Plugin> {
        self.layers.iter().filter_map(|layer| match layer {
            Layer::Plugin(plugin) => Some(plugin),
            _ => None,
        })
    }

    /// Whether clients see files under the names that the source has for them.
    pub fn keeps_names(&self) -> bool {
        self.layers.iter().all(|layer| *layer == Layer::OwnersInXattr)
    }

    /// Whether callers of this flavour need a grant.
    pub fn needs_grant(&self, flavour: &Flavour) -> bool {
        self.grants && flavour.security == Security::Sys
    }

    pub fn offers_kerberos(&self) -> bool {
        self.flavours.iter().any(|flavour| flavour.security.is_kerberos())
    }

    /// Whether it offers Kerberos, or asks for TLS or grants.
    pub fn is_guarded(&self) -> bool {
        self.most_proof() != Proof::default()
    }

    /// What its weakest flavour takes.
    pub(crate) fn least_proof(&self) -> Proof {
        self.proofs().min_by_key(|proof| proof.caller).unwrap_or_default()
    }

    /// What its strongest flavour takes.
    pub(crate) fn most_proof(&self) -> Proof {
        self.proofs().max_by_key(|proof| proof.caller).unwrap_or_default()
    }

    fn proofs(&self) -> impl Iterator<Item = Proof> {
        let Transports { plain, tls, .. } = self.transports;
        let connection = if plain { 0 } else { Proof::CERTIFICATE - u8::from(tls) };
        self.flavours.iter().map(move |flavour| {
            let caller = match flavour.security {
                Security::None | Security::Sys => self.needs_grant(flavour).into(),
                Security::Krb5 => 2,
                Security::Krb5i => 3,
                Security::Krb5p => 4,
            };
            Proof { caller, connection }
        })
    }
}

/// What a caller must prove, and what its connection must, as ranks. Zero is nothing.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Proof {
    pub caller: u8,
    pub connection: u8,
}

impl Proof {
    /// The rank of TLS with a client certificate.
    pub(crate) const CERTIFICATE: u8 = 2;

    /// In either respect.
    pub(crate) fn exceeds(self, other: Self) -> bool {
        self.caller > other.caller || self.connection > other.connection
    }
}

/// An entry may have both kinds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fsid {
    /// 0 marks the root of the NFSv4 tree.
    pub number: Option<u32>,
    pub uuid: Option<u128>,
}

impl fmt::Display for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((first, others)) = self.flavours.split_first() else { return Ok(()) };
        write_flags(f, first)?;
        write!(f, ",anonuid={},anongid={}", first.ids.anon_uid, first.ids.anon_gid)?;
        write!(f, ",sec={}", first.security)?;
        for flavour in others {
            write!(f, ",sec={},", flavour.security)?;
            write_flags(f, flavour)?;
        }
        if self.transports != Transports::default() {
            write!(f, ",xprtsec={}", self.transports)?;
        }
        let switches = [
            (self.sync, "sync"),
            (!self.sync, "async"),
            (self.crossmnt, "crossmnt"),
            (self.nohide, "nohide"),
            (!self.readdirplus, "nordirplus"),
            (!self.secure_locks, "insecure_locks"),
            (!self.acl, "no_acl"),
            (self.manage_gids, "manage_gids"),
            (self.grants, "grants"),
            (self.no_client_cache, "no_client_cache"),
            (self.casefold == Some(true), "casefold"),
            (self.casefold == Some(false), "no_casefold"),
            (self.follow_symlinks == Some(true), "follow_symlinks"),
            (self.follow_symlinks == Some(false), "no_follow_symlinks"),
        ];
        for (_, name) in switches.iter().filter(|(on, _)| *on) {
            write!(f, ",{name}")?;
        }
        self.smb.iter().try_for_each(|smb| write!(f, ",{smb}"))?;
        self.rates.bandwidth.iter().try_for_each(|rate| write!(f, ",bandwidth={rate}"))?;
        self.rates.operations.iter().try_for_each(|rate| write!(f, ",operations={rate}"))?;
        if let Some(number) = self.fsid.number {
            write!(f, ",fsid={number}")?;
        }
        if let Some(uuid) = self.fsid.uuid {
            // Without punctuation, some UUIDs would read as a number.
            write!(f, ",fsid={:016x}:{:016x}", uuid >> 64, uuid & u128::from(u64::MAX))?;
        }
        if let Some(path) = &self.mountpoint {
            write!(f, ",mountpoint={}", spelling(path))?;
        }
        if self.names_source {
            write!(f, ",source={}", self.source)?;
        }
        if let Some(reading) = self.source.reading() {
            write!(f, "{reading}")?;
        }
        self.layers.iter().try_for_each(|layer| write!(f, ",{layer}"))?;
        match self.dircache.as_millis() {
            0 => {}
            time if time % 1000 == 0 => write!(f, ",dircache={}s", time / 1000)?,
            time => write!(f, ",dircache={time}ms")?,
        }
        self.audit.iter().try_for_each(|file| write!(f, ",audit={}", spelling(file)))?;
        match first.ids.unmapped {
            Some(Unmapped::Squash) => f.write_str(",unmapped=squash")?,
            Some(Unmapped::Pass) => f.write_str(",unmapped=pass")?,
            Some(Unmapped::Deny) => f.write_str(",unmapped=deny")?,
            None => {}
        }
        write_rules(f, "range_map", first.ids.ranges.rules())?;
        write_rules(f, "cloak_list", self.cloak.as_deref().map_or(&[], Cloak::rules))
    }
}

fn write_flags(f: &mut fmt::Formatter<'_>, flavour: &Flavour) -> fmt::Result {
    let access = if flavour.read_only { "ro" } else { "rw" };
    let port = if flavour.secure { "secure" } else { "insecure" };
    let root = if flavour.ids.root_squash { "root_squash" } else { "no_root_squash" };
    let all = if flavour.ids.all_squash { "all_squash" } else { "no_all_squash" };
    write!(f, "{access},{port},{root},{all}")
}

fn write_rules(f: &mut fmt::Formatter<'_>, name: &str, rules: &[impl fmt::Display]) -> fmt::Result {
    let Some((first, others)) = rules.split_first() else { return Ok(()) };
    write!(f, ",{name}={first}")?;
    others.iter().try_for_each(|rule| write!(f, " {rule}"))
}
