//! Building each entry's stack of layers, on the volumes that entries share.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use exports::{Authorities, Export, Flavour, HandleKey, Options, Rate, Rates, Source, Table};
use grants::Grants;
use identity::{Accounts, Directory};
use layers::{Arbitrated, Cloaked, Meter, Meters, Paced, RangeMap, ReadOnly};
use locks::Arbiter;
use net::Transport;
use vfs::Fs;

use crate::naming::Naming;
use crate::volumes::Volumes;

pub(crate) struct Stacks {
    arbiter: Arc<Arbiter>,
    authorities: Authorities,
    naming: Naming,
    /// Exports must be opened here before their stacks are built.
    pub volumes: Volumes,
    /// For all exports together.
    pub rates: Rates,
    /// By export, or with no path for the server. Entries that state the same rates share them.
    meters: HashMap<(Option<PathBuf>, Rates), Arc<Meters>>,
}

impl Stacks {
    pub(crate) fn new(volumes: Volumes, arbiter: Arc<Arbiter>, authorities: Authorities) -> Self {
        let (naming, rates, meters) = Default::default();
        Self { arbiter, authorities, naming, volumes, rates, meters }
    }

    /// Volumes of the previous table that this one does not use are let go.
    pub(crate) fn table(&mut self, exports: Vec<Export>, key: &HandleKey) -> Table {
        self.meters.clear();
        self.volumes.keep_only(&exports);
        self.naming.load(&exports);
        self.volumes.host.fix_in_place(&paths_of(&exports));
        Table::new(exports, key, self.authorities.clone(), |path, options, flavour| {
            Arc::new(self.stack(path, options, flavour))
        })
    }

    pub(crate) fn stack(&mut self, path: &Path, options: &Options, flavour: &Flavour) -> RangeMap {
        let driver = Arc::clone(&self.volumes.of(path, options).fs);
        let mut fs: Arc<dyn Fs> =
            Arc::new(Arbitrated::new(driver.clone(), Arc::clone(&self.arbiter)));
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
