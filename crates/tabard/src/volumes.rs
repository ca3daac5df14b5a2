//! Opening volumes: a driver with the layers that its entries share. Reloads keep them.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use drivers::{Host, Local, LocalSettings, Memory};
use exports::{Entry, Export, Layer, Options, Source};
use plugin_host::Controlled;
use vfs::Fs;

use crate::encrypt;
use crate::failure::Failure;
use crate::settings::Settings;
use crate::snapshot::Sources;
use crate::upstreams::Upstreams;

const MEMORY_BYTES: u64 = 1 << 30;

#[derive(Clone)]
pub(crate) struct Volume {
    pub fs: Arc<dyn Fs>,
    /// From the top down.
    pub plugins: Vec<Arc<dyn Controlled>>,
}

/// Equal for entries that have the same files.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Driver {
    Local(LocalSettings),
    /// By the export's path.
    Memory(PathBuf),
    Other(Source),
}

/// A driver and its layers, from the lowest.
type Recipe = (Driver, Vec<Layer>);

pub(crate) struct Volumes {
    pub host: Arc<Host>,
    /// Also what lies beneath each volume's top layer, which other volumes may share.
    open: HashMap<Recipe, Volume>,
    pub snapshots: Sources,
    pub upstreams: Upstreams,
}

impl Volumes {
    pub(crate) fn new(host: Arc<Host>) -> Self {
        Self {
            host,
            open: HashMap::new(),
            snapshots: Sources::default(),
            upstreams: Upstreams::default(),
        }
    }

    /// Opens those that are not open yet. It waits for no other machine.
    pub(crate) fn open(&mut self, exports: &[Export], settings: &Settings) -> Result<(), Failure> {
        crate::plugins::check_out_of_reach(exports)?;
        self.snapshots.open(exports, settings)?;
        for (path, Entry { options, location, .. }) in entries(exports) {
            self.open_one(path, options)
                .map_err(|why| Failure::Located(format!("{location}: error: {why}")))?;
        }
        Ok(())
    }

    /// Lets go of those that `exports` do not use.
    pub(crate) fn keep_only<'a>(&mut self, exports: impl IntoIterator<Item = &'a Export>) {
        let exports = Vec::from_iter(exports);
        let used: HashSet<Recipe> = entries(exports.iter().copied())
            .flat_map(|(path, entry)| recipes(path, &entry.options))
            .collect();
        self.open.retain(|recipe, _| used.contains(recipe));
        self.snapshots.keep_only(exports);
    }

    /// The entry, of the export at `path`, must have passed [`Self::open`].
    pub(crate) fn of(&self, path: &Path, options: &Options) -> &Volume {
        &self.open[&(driver(path, options), options.layers.to_vec())]
    }

    fn open_one(&mut self, path: &Path, options: &Options) -> Result<(), String> {
        let mut below: Option<Volume> = None;
        for recipe in recipes(path, options) {
            let volume = match (self.open.get(&recipe), below.zip(recipe.1.last())) {
                (Some(volume), _) => volume.clone(),
                (None, Some((below, layer))) => add_layer(below, layer, &options.source)
                    .map_err(|why| format!("cannot use `{layer}`: {why}"))?,
                (None, None) => (self.open_driver(options))
                    .map_err(|why| format!("cannot open {}: {why}", options.source))?,
            };
            below = Some(self.open.entry(recipe).or_insert(volume).clone());
        }
        Ok(())
    }

    fn open_driver(&self, options: &Options) -> Result<Volume, String> {
        let host = Arc::clone(&self.host);
        let fs: Arc<dyn Fs> = match &options.source {
            Source::Local(dir) => Arc::new(Local::new(host, local(dir, options))),
            Source::Memory => Arc::new(Memory::new(MEMORY_BYTES)),
            Source::Snapshot { .. } | Source::Automount(_) => {
                self.snapshots.driver(&options.source, host)
            }
            Source::Nfs(upstream) => Arc::new(self.upstreams.driver(upstream)?),
            Source::Plugin(plugin) => return crate::plugins::driver(plugin),
        };
        Ok(Volume { fs, plugins: Vec::new() })
    }
}

fn add_layer(below: Volume, layer: &Layer, source: &Source) -> Result<Volume, String> {
    match layer {
        Layer::OwnersInXattr => Ok(Volume { fs: crate::owners::open(below.fs, source)?, ..below }),
        Layer::Plugin(plugin) => crate::plugins::layer(below, plugin),
        Layer::Encrypt(passfile) => {
            Ok(Volume { fs: encrypt::open(below.fs, passfile, source)?, ..below })
        }
    }
}

fn entries<'a>(
    exports: impl IntoIterator<Item = &'a Export>,
) -> impl Iterator<Item = (&'a Path, &'a Entry)> {
    exports.into_iter().flat_map(|export| export.entries.iter().map(|it| (&*export.path, it)))
}

/// The bare driver, then with one layer more each time.
fn recipes(path: &Path, options: &Options) -> impl Iterator<Item = Recipe> {
    let driver = driver(path, options);
    (0..=options.layers.len()).map(move |depth| (driver.clone(), options.layers[..depth].to_vec()))
}

fn driver(path: &Path, options: &Options) -> Driver {
    match &options.source {
        Source::Local(dir) => Driver::Local(local(dir, options)),
        Source::Memory => Driver::Memory(path.to_owned()),
        other => Driver::Other(other.clone()),
    }
}

fn local(dir: &Path, options: &Options) -> LocalSettings {
    LocalSettings {
        path: dir.to_owned(),
        cross_mounts: options.crossmnt,
        mountpoint: options.mountpoint.clone(),
    }
}
