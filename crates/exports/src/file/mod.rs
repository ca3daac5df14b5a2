//! Reading exports files. `docs/exports.md` has the syntax.
//!
//! Text passes through [`scanner`] (quotes and escapes), [`lines`] and [`list`] (shapes), [`draft`]
//! (what options mean) and [`collection`] (real paths, duplicates), with [`loader`] in charge.

mod clients;
mod collection;
mod diagnostic;
mod disk;
mod draft;
mod flavours;
mod layers;
mod lines;
mod links;
mod list;
mod loader;
mod map_file;
mod nesting;
#[cfg(test)]
mod properties;
mod reading;
mod report;
mod root;
mod rule_sets;
mod rule_syntax;
mod scanner;
mod shares;
mod text;
mod upstream;
mod values;
mod vocabulary;

use std::path::{Path, PathBuf};

pub use self::diagnostic::{Diagnostic, Diagnostics, Location, Severity};
pub use self::disk::real_so_far;
pub use self::links::followed as links_followed;
use self::loader::Loader;
use self::report::Input;
use self::root::Root;
pub use self::text::spelling;
use crate::Export;

#[derive(Clone, Debug)]
pub struct Loaded {
    /// In the order in which their paths first appear. One has no entry if all were skipped.
    pub exports: Vec<Export>,
    /// Warnings and notes, in the order of the text.
    pub warnings: Vec<Diagnostic>,
}

/// How the warning about such an entry starts.
const SKIPPED: &str = "entry skipped: ";

impl Loaded {
    /// How many entries were left out, as for a missing directory or an unknown host.
    pub fn skipped(&self) -> usize {
        self.warnings.iter().filter(|warning| warning.message.starts_with(SKIPPED)).count()
    }
}

/// Reads exports files, all of them or nothing. A folder means its `*.exports`.
pub fn load(paths: &[PathBuf]) -> Result<Loaded, Diagnostics> {
    let mut loader = Loader::new(Input::Files, clients::ask_the_system);
    paths.iter().for_each(|path| loader.read(path));
    loader.finish()
}

/// Reads a tenant's exports file, in which `/` is `volume`. Exports are named from there, and their
/// sources from the system's root.
pub fn load_for_tenant(file: &Path, volume: &Path) -> Result<Loaded, Diagnostics> {
    let root = Root::Volume(volume.into());
    let mut loader = Loader::new(Input::Files, clients::ask_for_tenant).within(&root);
    loader.read(file);
    let mut loaded = loader.finish()?;
    root.locate_sources(&mut loaded.exports);
    Ok(loaded)
}

/// Exports one directory, as a command line says. `defaults` and `options` read as one long option
/// list. What would make a file's entry be skipped is an error here.
pub fn for_directory(
    dir: &Path,
    clients: &[String],
    defaults: &str,
    options: &[String],
) -> Result<Loaded, Diagnostics> {
    let mut loader = Loader::new(Input::CommandLine, clients::ask_the_system);
    loader.read_command_line(dir, clients, defaults, options);
    loader.finish()
}
