//! Building each entry's stack of layers, on drivers that entries share and reloads keep.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use drivers::{Host, Local, LocalSettings, Memory};
use exports::{Authorities, Export, Flavour, HandleKey, Options, Rate, Rates, Source, Table};
use grants::Grants;
use identity::{Accounts, Directory};
use layers::{Arbitrated, Cloaked, Meter, Meters, Paced, RangeMap, ReadOnly};
use locks::Arbiter;
use net::Transport;
use vfs::Fs;

use crate::naming::Naming;
use crate::snapshot::Sources;

const MEMORY_BYTES: u64 = 1 << 30;

#[derive(Clone, PartialEq, Eq, Hash)]
enum VolumeKey {
    Local(LocalSettings),
    /// By the export's path.
    Memory(PathBuf),
    Signed(Source),
}

pub(crate) struct Stacks {
    host: Arc<Host>,
    arbiter: Arc<Arbiter>,
    authorities: Authorities,
    volumes: HashMap<VolumeKey, Arc<dyn Fs>>,
    naming: Naming,
    /// Exports must be opened here before their stacks are built.
    pub snapshots: Sources,
    /// For all exports together.
    pub rates: Rates,
    /// By export, or with no path for the server. Entries that state the same rates share them.
    meters: HashMap<(Option<PathBuf>, Rates), Arc<Meters>>,
}

impl Stacks {
    pub(crate) fn new(host: Arc<Host>, arbiter: Arc<Arbiter>, authorities: Authorities) -> Self {
        let (volumes, naming, snapshots, rates, meters) = Default::default();
        Self { host, arbiter, authorities, volumes, naming, snapshots, rates, meters }
    }

    /// Drivers of the previous table that this one does not use are let go.
    pub(crate) fn table(&mut self, exports: Vec<Export>, key: &HandleKey) -> Table {
        let mut previous = std::mem::take(&mut self.volumes);
        self.meters.clear();
        self.snapshots.keep_only(&exports);
        self.naming.load(&exports);
        self.host.fix_in_place(&paths_of(&exports));
        Table::new(exports, key, self.authorities.clone(), |path, options, flavour| {
            self.volumes.extend(previous.remove_entry(&volume_key(path, options)));
            Arc::new(self.stack(path, options, flavour))
        })
    }

    pub(crate) fn stack(&mut self, path: &Path, options: &Options, flavour: &Flavour) -> RangeMap {
        let driver = self.volume(path, options);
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

    /// The bare driver.
    pub(crate) fn volume(&mut self, path: &Path, options: &Options) -> Arc<dyn Fs> {
        let open = |key: &VolumeKey| -> Arc<dyn Fs> {
            match key {
                VolumeKey::Local(local) => {
                    Arc::new(Local::new(Arc::clone(&self.host), local.clone()))
                }
                VolumeKey::Memory(_) => Arc::new(Memory::new(MEMORY_BYTES)),
                VolumeKey::Signed(source) => self.snapshots.driver(source, Arc::clone(&self.host)),
            }
        };
        Arc::clone(self.volumes.entry(volume_key(path, options)).or_insert_with_key(open))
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

fn volume_key(path: &Path, options: &Options) -> VolumeKey {
    match &options.source {
        Source::Local(dir) => VolumeKey::Local(LocalSettings {
            path: dir.clone(),
            cross_mounts: options.crossmnt,
            mountpoint: options.mountpoint.clone(),
        }),
        Source::Memory => VolumeKey::Memory(path.to_owned()),
        Source::Snapshot { .. } | Source::Automount(_) => VolumeKey::Signed(options.source.clone()),
    }
}
