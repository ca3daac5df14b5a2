//! The layers that change what a name leads to: `casefold` and `follow_symlinks`.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use exports::{Export, Flavour, Layer, Options, Plugin, Source};
use layers::{Bounds, CaseFolded, FollowSymlinks, Spellings};
use vfs::Fs;

/// The plug-in layers, and whether names are decrypted. A folder has other names under each.
type View = (Vec<Plugin>, bool);

#[derive(Default)]
pub(crate) struct Naming {
    spellings: HashMap<View, Arc<Spellings>>,
    /// The local directories of all exports.
    served: BTreeSet<PathBuf>,
}

impl Naming {
    pub(crate) fn load(&mut self, exports: &[Export]) {
        let entries = exports.iter().flat_map(|export| &export.entries);
        let views: HashSet<View> = entries.clone().map(|entry| view(&entry.options)).collect();
        self.spellings.retain(|view, _| views.contains(view));
        self.served = entries.filter_map(|entry| local_dir(&entry.options)).cloned().collect();
    }

    /// `driver` is what lies at the bottom of `fs`.
    pub(crate) fn stack(
        &mut self,
        mut fs: Arc<dyn Fs>,
        driver: Arc<dyn Fs>,
        (path, options, flavour): (&Path, &Options, &Flavour),
    ) -> Arc<dyn Fs> {
        if flavour.casefold {
            let spellings = self.spellings.entry(view(options)).or_default();
            fs = Arc::new(CaseFolded::new(fs, driver, Arc::clone(spellings)));
        }
        if flavour.follow_symlinks {
            fs = Arc::new(FollowSymlinks::new(fs, self.bounds(path, options)));
        }
        fs
    }

    /// An export inside this one may ask more of its clients, so no link leads into it.
    fn bounds(&self, path: &Path, options: &Options) -> Bounds {
        let Some(dir) = local_dir(options) else { return Bounds::default() };
        let from_here = self.served.range(dir.clone()..);
        let inside = from_here.map_while(|other| other.strip_prefix(dir).ok());
        let barred = inside.filter(|below| *below != Path::new("")).map(Path::to_owned).collect();
        let written = (!options.names_source).then(|| path.to_owned());
        Bounds { root_paths: [dir.clone()].into_iter().chain(written).collect(), barred }
    }
}

fn view(options: &Options) -> View {
    let decrypts = options.layers.iter().any(|layer| matches!(layer, Layer::Encrypt(_)));
    (options.plugin_layers().cloned().collect(), decrypts)
}

fn local_dir(options: &Options) -> Option<&PathBuf> {
    if let Source::Local(dir) = &options.source { Some(dir) } else { None }
}
