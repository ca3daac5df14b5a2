//! What exports files say, once read.

mod display;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rules::{Cloak, IdMap};

use crate::{Client, Layer, Location, Plugin, Rates, Security, Smb, Source, Transports};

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
