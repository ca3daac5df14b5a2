//! `tabard encrypt`, and opening a volume that has `encrypt=`.

use std::fs::metadata;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use clap::{Subcommand, value_parser};
use exports::{Source, spelling};
use layers::encrypted::{self, COSTS, Encrypted, Passphrase, SetupError, USUAL_COST};
use serde_json::json;
use sys::credentials::{act_as_server, server};
use vfs::{Caller, Fs};

use crate::check;
use crate::failure::{Context, Failure};
use crate::output::Output;
use crate::settings::Settings;

#[derive(Subcommand)]
pub(crate) enum EncryptCommand {
    /// Put a new key, under a passphrase, into an empty folder
    Init {
        /// The folder, or another source such as nfs://HOST/path
        dir: PathBuf,
        /// A file whose first line is the passphrase
        #[arg(long, value_name = "FILE")]
        passfile: PathBuf,
        /// Each guess at the passphrase takes 2^N KiB of memory, and time to match
        #[arg(
            long,
            value_name = "N",
            default_value_t = USUAL_COST,
            value_parser = value_parser!(u8).range(i64::from(*COSTS.start())..=(*COSTS.end()).into())
        )]
        cost: u8,
    },
}

pub(crate) fn encrypt(
    EncryptCommand::Init { dir, passfile, cost }: &EncryptCommand,
    settings: &Settings,
    output: Output,
) -> Result<(), Failure> {
    let passphrase = Passphrase::read(passfile)
        .map_err(|why| Failure::Usage(format!("cannot use the passfile {passfile:?}: {why}")))?;
    if !passphrase.is_clean() {
        output.warn_of([format!(
            "warning: the byte-order mark or carriage return in {passfile:?} is not part of the \
             passphrase; to use gocryptfs, give it a file without them"
        )]);
    }
    if metadata(passfile).is_ok_and(|file| file.is_file() && file.mode() & 0o004 != 0) {
        output.warn_of([format!("warning: anyone can read {passfile:?}; mend it with chmod 600")]);
    }

    let source = [format!("source={}", spelling(&source(dir)?))];
    let loaded = exports::for_directory(Path::new("/"), &["*".into()], "rw", &source)?;
    let entry = loaded.exports.first().and_then(|export| export.entries.first());
    let options = &entry.ok_or_else(|| Failure::Usage(format!("{dir:?} is not a folder")))?.options;
    if options.source == Source::Memory {
        return Err(Failure::Usage("`mem:` needs no preparing: it gets a key as it opens".into()));
    }
    let volumes = check::open_volumes(&loaded.exports, settings)?;
    let caller = Caller { uid: server().uid, gid: server().gid, groups: &server().groups };
    encrypted::prepare(&*volumes.of(Path::new("/"), options).fs, caller, &passphrase, *cost)
        .context(format_args!("cannot prepare {}", options.source))?;

    output.print(&match output.json {
        true => json!({ "source": options.source.to_string() }).to_string(),
        false => format!(
            "prepared {}\nKeep a copy of the passphrase and of its gocryptfs.conf: without either, \
             the data is lost.",
            options.source
        ),
    })
}

/// Every source but a folder has a colon before any slash.
fn source(given: &Path) -> Result<PathBuf, Failure> {
    if given.as_os_str().as_bytes().iter().find(|byte| b"/:".contains(byte)) == Some(&b':') {
        return Ok(given.into());
    }
    (given.read_dir().and_then(|_| path::absolute(given)))
        .map_err(|why| Failure::Usage(format!("cannot prepare {given:?}: {why}")))
}

/// The error is the cause.
pub(crate) fn open(
    below: Arc<dyn Fs>,
    passfile: &Path,
    source: &Source,
) -> Result<Arc<dyn Fs>, String> {
    let as_server = || act_as_server().map_err(|why| why.to_string());
    as_server()?;
    let passphrase = Passphrase::read(passfile).map_err(|why| why.to_string())?;
    let prepared = match source {
        // It starts empty each time, and nobody could read its key to guess at.
        Source::Memory => encrypted::prepare(&*below, Caller::ROOT, &passphrase, *COSTS.start())
            // A reload that names another passfile finds the files of the first.
            .or_else(|why| if why == SetupError::NotEmpty { Ok(()) } else { Err(why) }),
        _ => Ok(()),
    };
    let opened = prepared.and_then(|()| Encrypted::open(below, &passphrase));
    // The driver may have left this thread acting as someone else.
    as_server()?;
    Ok(Arc::new(opened.map_err(|why| format!("{source}: {why}"))?))
}
