//! Where the exports come from. A reload follows the same plan again.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use exports::{Entry, Flavour, Loaded, Source};
use rules::NOBODY;
use sys::credentials::server;

use crate::cli::Serve;
use crate::failure::Failure;
use crate::settings::Settings;

const DEFAULT_FILES: [&str; 2] = ["/etc/tabard/exports", "/etc/tabard/exports.d"];
const THIS_MACHINE: [&str; 2] = ["127.0.0.1", "::1"];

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
                let mut loaded = exports::for_directory(dir, &clients, "rw", options)?;
                let entries = loaded.exports.iter_mut().flat_map(|export| &mut export.entries);
                entries.filter(|entry| leaves_identity_open(entry)).for_each(choose_identity);
                Ok(loaded)
            }
        }
    }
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

/// A server that cannot change its ids gives way only to options that name ids.
fn leaves_identity_open(Entry { options, .. }: &Entry) -> bool {
    let names_none = |Flavour { ids, .. }: &Flavour| {
        ids.ranges.is_empty() && ids.unmapped.is_none() && ids.anon_uid == NOBODY
    };
    !options.sets_identity || (!server().can_switch && options.flavours.iter().all(names_none))
}

/// Makes `serve DIR` writable without further options: root on this machine acts as the folder's
/// owner, or, if the server cannot change its ids, everyone acts as the server.
fn choose_identity(entry: &mut Entry) {
    let Source::Local(dir) = &entry.options.source else { return };
    let (uid, gid) = match dir.metadata() {
        _ if !server().can_switch => (server().uid, server().gid),
        Ok(dir) if THIS_MACHINE.contains(&entry.client.name.as_str()) => (dir.uid(), dir.gid()),
        _ => return,
    };
    for flavour in entry.options.all_flavours_mut() {
        (flavour.ids.anon_uid, flavour.ids.anon_gid) = (uid, gid);
        flavour.ids.all_squash |= !server().can_switch;
    }
}
