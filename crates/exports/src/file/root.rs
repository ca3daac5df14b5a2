//! Where the paths of an exports file start, and what a tenant's file may say.

use std::fs::File;
use std::io;
use std::path::{self, Component, Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;

use super::flavours::Flag;
use super::layers::LayerOption;
use super::report::{Fault, Input, Span};
use super::scanner::Word;
use super::vocabulary::{Known, Meaning, Switch};
use super::{disk, links, values};
use crate::{Export, Plugin, Source};

const PLUGIN_SCHEME: &str = "plugin:";

#[derive(Clone, Default)]
pub(super) enum Root {
    #[default]
    System,
    /// A tenant's. Its links are its clients' work, so none is followed.
    Volume(Arc<Path>),
}

impl Root {
    /// No arm is a wildcard, so a new option does not compile until it has been judged here.
    pub(super) fn check_option(&self, known: Known, span: Span) -> Result<(), Fault> {
        let Self::Volume(_) = self else { return Ok(()) };
        let why = match known.meaning {
            Meaning::Flag(
                Flag::Writable | Flag::AnyPort | Flag::KeepsRoot | Flag::KeepsUsers,
                _,
            )
            | Meaning::Switch(
                Switch::Async
                | Switch::Crossmnt
                | Switch::Nohide
                | Switch::Nordirplus
                | Switch::InsecureLocks
                | Switch::NoAcl
                | Switch::ManageGids
                | Switch::Grants
                | Switch::NoClientCache,
                _,
            )
            | Meaning::Sec
            | Meaning::Xprtsec
            | Meaning::Anonymous(_)
            | Meaning::SquashIds(_)
            | Meaning::RangeMap
            | Meaning::Unmapped
            | Meaning::CloakList
            | Meaning::Bandwidth
            | Meaning::Operations
            | Meaning::Smb
            | Meaning::SmbGuest
            | Meaning::SmbEncrypt
            | Meaning::Casefold(_)
            | Meaning::Layer(LayerOption::Owners | LayerOption::Dircache)
            | Meaning::FollowSymlinks(_)
            | Meaning::Fsid => return Ok(()),
            // Their values are never used.
            Meaning::Inert | Meaning::Reexport | Meaning::Replicas => return Ok(()),
            // Their values are judged below.
            Meaning::Source
            | Meaning::MapStatic
            | Meaning::Layer(LayerOption::Plugin | LayerOption::Encrypt) => return Ok(()),
            // Nobody may have these.
            Meaning::Unsupported => return Ok(()),
            Meaning::Reading(_) => "remove it: a tenant cannot reach a snapshot's mirrors",
            Meaning::Layer(LayerOption::Audit) => {
                "remove it: a tenant has no room for such a log that is out of its clients' reach"
            }
            Meaning::Mountpoint => "remove it: a volume is always mounted, and holds no mounts",
        };
        Err(Fault::new(span, format!("a tenant cannot have `{}`", known.name), why))
    }

    pub(super) fn source(&self, word: &Word, folder: &Path, input: Input) -> Result<Source, Fault> {
        if values::after_scheme(word, PLUGIN_SCHEME).is_some() {
            return self.plugin(word, folder).map(Source::Plugin);
        }
        match (self, values::source(word, input)?) {
            (Self::System, source) | (Self::Volume(_), source @ Source::Local(_)) => Ok(source),
            (Self::Volume(_), _) => {
                let help = "name a directory of its volume, or a plug-in that was given to it";
                Err(word.is_not("a source that a tenant can have", help))
            }
        }
    }

    pub(super) fn plugin(&self, word: &Word, folder: &Path) -> Result<Plugin, Fault> {
        values::path(word)?;
        let refusal = || word.is_not("a plug-in", "write `plugin:/path/lib.so[?config]`, in UTF-8");
        let text = values::after_scheme(word, PLUGIN_SCHEME).ok_or_else(refusal)?;
        let (library, config) = values::split_at_query(text);
        let config = String::from_utf8(config.unwrap_or_default().into()).map_err(|_| refusal())?;
        Ok(Plugin { library: self.given_file(word, values::as_path(library), folder)?, config })
    }

    /// Where to open a file that `word` names. A tenant's cannot be in its volume, where
    /// clients might read or change it.
    pub(super) fn given_file(
        &self,
        word: &Word,
        path: &Path,
        folder: &Path,
    ) -> Result<PathBuf, Fault> {
        if matches!(self, Self::Volume(_)) && !is_bare(path) {
            let help = "write the bare name of a file that was given to the tenant";
            return Err(word.is_not("a file of the tenant's", help));
        }
        // A tenant may not ask for its working folder, and never leaves it.
        let place = match self {
            Self::Volume(_) => Some(folder.join(path)),
            Self::System => path::absolute(folder.join(path)).ok(),
        };
        path.file_name().and(place).ok_or_else(|| word.is_not("a file's path", "name a file"))
    }

    /// Where to open it. `folder` holds the exports file.
    pub(super) fn map_file(&self, word: &Word, folder: &Path) -> Result<PathBuf, Fault> {
        let path = values::path(word)?;
        match self {
            Self::Volume(volume) if path.is_absolute() => Ok(inside(volume, path)),
            Self::Volume(_) if !is_bare(path) => {
                let help = "write the bare name of a file that was given to the tenant, or an \
                            absolute path in its volume";
                Err(word.is_not("a file of the tenant's", help))
            }
            Self::Volume(_) | Self::System => Ok(folder.join(path)),
        }
    }

    pub(super) fn read_map_file(&self, path: &Path) -> io::Result<Vec<u8>> {
        let Self::Volume(_) = self else { return disk::read_regular(path) };
        let file = open_without_links(path, OFlags::RDONLY | OFlags::NONBLOCK)?;
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        disk::read_open(file)
    }

    pub(super) fn links_followed(&self, path: &Path) -> Vec<PathBuf> {
        match self {
            Self::System => links::followed(path),
            Self::Volume(_) => Vec::new(),
        }
    }

    /// From this root.
    pub(super) fn real_directory(&self, path: &Path) -> io::Result<PathBuf> {
        let Self::Volume(volume) = self else { return disk::real_directory(path) };
        open_without_links(&inside(volume, path), OFlags::PATH | OFlags::DIRECTORY)?;
        Ok(inside(Path::new("/"), path))
    }

    /// Makes the sources, but not the exports' names, start at the system's root.
    pub(super) fn locate_sources(&self, exports: &mut [Export]) {
        let Self::Volume(volume) = self else { return };
        for entry in exports.iter_mut().flat_map(|export| &mut export.entries) {
            if let Source::Local(dir) = &mut entry.options.source {
                *dir = inside(volume, dir);
            }
        }
    }
}

fn is_bare(path: &Path) -> bool {
    path.file_name() == Some(path.as_os_str())
}

/// As in a root directory, `..` at the top stays there.
fn inside(top: &Path, path: &Path) -> PathBuf {
    let mut names = Vec::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => names.push(name),
            Component::ParentDir => drop(names.pop()),
            Component::RootDir | Component::CurDir | Component::Prefix(_) => {}
        }
    }
    names.into_iter().fold(top.to_owned(), |path, name| path.join(name))
}

fn open_without_links(path: &Path, flags: OFlags) -> io::Result<File> {
    match openat2(CWD, path, flags | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
        Err(Errno::LOOP) => Err(io::Error::other("a tenant's paths cannot pass a symbolic link")),
        opened => Ok(opened?.into()),
    }
}
