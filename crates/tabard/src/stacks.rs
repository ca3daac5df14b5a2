//! Building each entry's stack of layers, on the volumes that entries share.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use exports::{Authorities, Export, Flavour, HandleKey, Options, Rate, Rates, Source, Table};
use grants::Grants;
use identity::{Accounts, Directory};
use layers::{Answers, Arbitrated, Cloaked, DirCache, Meter, Meters, Paced, RangeMap, ReadOnly};
use locks::Arbiter;
use net::Transport;
use vfs::Fs;

use crate::audits::Audits;
use crate::naming::Naming;
use crate::volumes::Volumes;

/// For `dircache`, in all exports together. A tenant may have little memory.
const CACHE_BYTES: usize = 32 << 20;
const TENANT_CACHE_BYTES: usize = 8 << 20;

pub(crate) struct Stacks {
    arbiter: Arc<Arbiter>,
    authorities: Authorities,
    naming: Naming,
    /// Exports must be opened here before their stacks are built.
    pub volumes: Volumes,
    /// Likewise.
    pub audits: Audits,
    /// Unless no entry has `dircache`.
    answers: Option<Arc<Answers>>,
    /// For all exports together.
    pub rates: Rates,
    /// By export, or with no path for the server. Entries that state the same rates share them.
    meters: HashMap<(Option<PathBuf>, Rates), Arc<Meters>>,
}

impl Stacks {
    pub(crate) fn new(volumes: Volumes, arbiter: Arc<Arbiter>, authorities: Authorities) -> Self {
        let (naming, audits, answers, rates, meters) = Default::default();
        Self { arbiter, authorities, naming, volumes, audits, answers, rates, meters }
    }

    /// Volumes of the previous table that this one does not use are let go.
    pub(crate) fn table(&mut self, exports: Vec<Export>, key: &HandleKey) -> Table {
        self.meters.clear();
        self.volumes.keep_only(&exports);
        self.audits.keep_only(&exports);
        self.naming.load(&exports);
        let mut entries = exports.iter().flat_map(|export| &export.entries);
        let is_cached = entries.any(|entry| !entry.options.dircache.is_zero());
        self.answers = is_cached.then(|| self.answers.take().unwrap_or_else(new_answers));
        self.volumes.host.fix_in_place(&paths_of(&exports));
        Table::new(exports, key, self.authorities.clone(), |path, options, flavour| {
            self.whole(path, options, flavour)
        })
    }

    pub(crate) fn whole(
        &mut self,
        path: &Path,
        options: &Options,
        flavour: &Flavour,
    ) -> Arc<dyn Fs> {
        let map = self.stack(path, options, flavour);
        self.audits.stack(map, path, options)
    }

    /// All but the audit.
    pub(crate) fn stack(&mut self, path: &Path, options: &Options, flavour: &Flavour) -> RangeMap {
        let volume = Arc::clone(&self.volumes.of(path, options).fs);
        let time = if options.cloak.is_some() { Duration::ZERO } else { options.dircache };
        let cached = self.cached(&volume, time);
        let driver = self.cached(&volume, Duration::ZERO);
        let mut fs: Arc<dyn Fs> = Arc::new(Arbitrated::new(cached, Arc::clone(&self.arbiter)));
        if flavour.read_only {
            fs = Arc::new(ReadOnly::new(fs));
        }
        if let Some(cloak) = &options.cloak {
            fs = Arc::new(Cloaked::new(fs, Arc::clone(cloak)));
        }
        fs = self.naming.stack(fs, driver, (path, options, flavour));
        fs = self.paced(fs, Some(path), options.rates);
        fs = self.paced(fs, None, self.rates);
        let needs_grant = options.needs_grant(flavour);
        // A principal's groups come with its user.
        let manages_groups = needs_grant || (options.manage_gids && !flavour.ids.logins);
        let groups =
            manages_groups.then(|| self.authorities.directory.clone() as Arc<dyn Accounts>);
        let map = RangeMap::new(fs, flavour.ids.clone(), groups);
        if needs_grant { map.trusting_no_group() } else { map }
    }

    /// If any entry caches, all must tell the cache of their changes.
    fn cached(&mut self, volume: &Arc<dyn Fs>, time: Duration) -> Arc<dyn Fs> {
        if self.answers.is_none() && time.is_zero() {
            return Arc::clone(volume);
        }
        let answers = Arc::clone(self.answers.get_or_insert_with(new_answers));
        Arc::new(DirCache::new(Arc::clone(volume), answers, time))
    }

    fn paced(&mut self, fs: Arc<dyn Fs>, path: Option<&Path>, rates: Rates) -> Arc<dyn Fs> {
        if rates == Rates::default() {
            return fs;
        }
        let meter = |rate: Option<Rate>| rate.map(|rate| Meter::new(rate.0));
        let meters = self.meters.entry((path.map(Path::to_owned), rates)).or_insert_with(|| {
            Arc::new(Meters { bytes: meter(rates.bandwidth), operations: meter(rates.operations) })
        });
        Arc::new(Paced::new(fs, Arc::clone(meters)))
    }
}

fn new_answers() -> Arc<Answers> {
    Arc::new(Answers::new(if crate::confined::is_on() { TENANT_CACHE_BYTES } else { CACHE_BYTES }))
}

pub(crate) fn authorities(directory: Arc<Directory>, grants: Arc<Grants>) -> Authorities {
    let admits = move |address, transport: &Transport, uid| {
        grants.admits(address, transport.certified_names(), uid)
    };
    Authorities { directory, grants: Arc::new(admits) }
}

/// What the exports depend on to mean the same at the next load.
fn paths_of(exports: &[Export]) -> Vec<&Path> {
    let mut paths: Vec<&Path> = Vec::new();
    for options in exports.iter().flat_map(|export| &export.entries).map(|entry| &entry.options) {
        if let Source::Local(dir) = &options.source {
            paths.extend(options.links.iter().chain([dir]).map(PathBuf::as_path));
        }
    }
    paths
}
