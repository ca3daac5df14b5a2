//! Where the exports come from. A reload follows the same plan again.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use exports::{Entry, Flavour, Layer, Loaded, Options, Source, spelling};
use rules::NOBODY;
use sys::credentials::server;

use crate::cli::Serve;
use crate::failure::Failure;
use crate::settings::Settings;

const DEFAULT_FILES: [&str; 2] = ["/etc/tabard/exports", "/etc/tabard/exports.d"];
const THIS_MACHINE: [&str; 2] = ["127.0.0.1", "::1"];

#[derive(Clone)]
pub(crate) enum Plan {
    /// With none, the default files.
    Files(Vec<PathBuf>),
    Directory {
        dir: PathBuf,
        allow: Vec<String>,
        options: Vec<String>,
    },
    Tenant,
}

impl Plan {
    pub(crate) fn to_serve(args: &Serve, settings: &Settings) -> Self {
        match args.dir.clone() {
            Some(dir) => {
                Self::Directory { dir, allow: args.allow.clone(), options: args.options.clone() }
            }
            None => Self::Files(settings.exports.clone()),
        }
    }

    pub(crate) fn is_for_this_machine_only(&self) -> bool {
        matches!(self, Self::Directory { allow, .. } if allow.is_empty())
    }

    pub(crate) fn load(&self) -> Result<Loaded, Failure> {
        match self {
            Self::Tenant => crate::confined::load_exports(),
            Self::Files(files) => {
                let files = if files.is_empty() { &default_files()? } else { files };
                let loaded = exports::load(files)?;
                if loaded.exports.is_empty() {
                    tracing::warn!("nothing is exported by {files:?}");
                }
                Ok(loaded)
            }
            Self::Directory { dir, allow, options } => {
                let others = allow.iter().filter(|client| !THIS_MACHINE.contains(&client.as_str()));
                let clients: Vec<String> =
                    THIS_MACHINE.map(String::from).into_iter().chain(others.cloned()).collect();
                let mut loaded = for_source(dir, &clients, options)?;
                let entries = loaded.exports.iter_mut().flat_map(|export| &mut export.entries);
                entries.filter(|entry| leaves_identity_open(entry)).for_each(choose_identity);
                Ok(loaded)
            }
        }
    }
}

/// Every source but a folder has a colon or an `@` before any slash.
pub(crate) fn is_folder(source: &Path) -> bool {
    let first = source.as_os_str().as_bytes().iter().find(|byte| b"/:@".contains(byte));
    !matches!(first, Some(b':' | b'@'))
}

/// One writable export. A folder has its own path, and any other source is `/`.
pub(crate) fn for_source(
    source: &Path,
    clients: &[String],
    options: &[String],
) -> Result<Loaded, Failure> {
    if is_folder(source) || source.is_dir() {
        return Ok(exports::for_directory(source, clients, "rw", options)?);
    }
    let options = [&[format!("source={}", spelling(source))], options].concat();
    Ok(exports::for_directory(Path::new("/"), clients, "rw", &options)?)
}

fn default_files() -> Result<Vec<PathBuf>, Failure> {
    // One that cannot be looked at is kept, so that loading it says why.
    let is_there = |path: &PathBuf| path.try_exists().unwrap_or(true);
    let files: Vec<PathBuf> =
        DEFAULT_FILES.map(PathBuf::from).into_iter().filter(is_there).collect();
    if files.is_empty() {
        let [file, folder] = DEFAULT_FILES;
        let advice = "pass --exports FILE, or share one folder with `tabard serve DIR`";
        return Err(Failure::Usage(format!("neither {file} nor {folder} exists; {advice}")));
    }
    Ok(files)
}

/// Whether whatever is written would be the server's own, whoever wrote it.
pub(crate) fn acts_for_all(options: &Options) -> bool {
    !server().can_switch && !options.layers.contains(&Layer::OwnersInXattr)
}

/// A server that cannot change its ids gives way only to options that name ids.
fn leaves_identity_open(Entry { options, .. }: &Entry) -> bool {
    let names_none = |Flavour { ids, .. }: &Flavour| {
        ids.ranges.is_empty() && ids.unmapped.is_none() && ids.anon_uid == NOBODY
    };
    !options.sets_identity || (acts_for_all(options) && options.flavours.iter().all(names_none))
}

/// Makes `serve DIR` writable without further options: root on this machine acts as the folder's
/// owner, or, if the server cannot change its ids, everyone acts as the server.
fn choose_identity(entry: &mut Entry) {
    let Source::Local(dir) = &entry.options.source else { return };
    let is_everyone = acts_for_all(&entry.options);
    let (uid, gid) = match dir.metadata() {
        _ if is_everyone => (server().uid, server().gid),
        Ok(dir) if THIS_MACHINE.contains(&entry.client.name.as_str()) => (dir.uid(), dir.gid()),
        _ => return,
    };
    for flavour in entry.options.all_flavours_mut() {
        (flavour.ids.anon_uid, flavour.ids.anon_gid) = (uid, gid);
        flavour.ids.all_squash |= is_everyone;
    }
}
