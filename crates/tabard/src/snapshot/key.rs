//! `tabard key`, and reading key files.

use std::fs::{self, File};
use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use clap::Subcommand;
use serde_json::json;
use snapshot::publish::{self, Progress, Publisher, Terms};
use snapshot::{Revocation, Signed, SigningKey};
use zeroize::Zeroizing;

use super::publish::{Report, now};
use crate::failure::{Context, Failure};
use crate::output::Output;

/// The most bytes that are read of a key file, or of a passphrase.
const MAX_SECRET: usize = 64 << 10;

#[derive(Subcommand)]
pub(crate) enum KeyCommand {
    /// Make a signing key, and print its KEY id
    New {
        /// Where to put it; `ssh-keygen -p -f FILE` then adds a passphrase
        file: PathBuf,
    },
    /// Hand a repository over to a new key, which mounted clients follow
    Rotate {
        /// The private key that signs the repository now
        old: PathBuf,
        /// The private key that signs it from now on
        new: PathBuf,
        /// The repository's folder
        #[arg(long, value_name = "REPO")]
        to: PathBuf,
    },
    /// End a key for good, and print its revocation for an authority to hold
    Revoke {
        /// The private key, or a revocation that was printed earlier
        file: PathBuf,
        /// The repository to add it to [default: none; it is only printed]
        #[arg(long, value_name = "REPO")]
        to: Option<PathBuf>,
    },
}

pub(crate) fn key(command: &KeyCommand, output: Output) -> Result<(), Failure> {
    match command {
        KeyCommand::New { file } => {
            let key = SigningKey::generate().context("cannot get random bytes")?;
            let text = key.to_openssh().context("cannot encode the key")?;
            create(file, &text).context(format_args!("cannot make the key {file:?}"))?;
            let id = key.id().to_string();
            output.print(&if output.json { json!({ "key": id }).to_string() } else { id })
        }
        KeyCommand::Rotate { old, new, to } => {
            let (key, successor, progress) = (&load(old)?, load(new)?, &Progress::default());
            let publisher = Publisher { to, key, terms: Terms::default(), clock: &now, progress };
            output.report(&Report::new(to, &publisher.rotate(&successor)?, progress))
        }
        KeyCommand::Revoke { file, to } => {
            let revocation = revocation(file)?;
            match to {
                Some(to) => publish::revoke(to, revocation.clone(), now())?,
                None => output.warn_of(["This takes effect once it is published: see --to."]),
            }
            let report =
                json!({ "key": revocation.key.to_string(), "revocation": revocation.text() });
            output.print(&if output.json { report.to_string() } else { revocation.text().into() })
        }
    }
}

/// Never replaces a file: the loss of a key cannot be undone.
fn create(path: &Path, text: &str) -> io::Result<()> {
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    if let Err(error) = file.write_all(text.as_bytes()).and_then(|()| file.sync_all()) {
        fs::remove_file(path).ok();
        return Err(error);
    }
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(".".as_ref());
    File::open(folder)?.sync_all()
}

pub(super) fn load(path: &Path) -> Result<SigningKey, Failure> {
    unlock(path, &read(path)?)
}

fn revocation(path: &Path) -> Result<Signed<Revocation>, Failure> {
    let text = read(path)?;
    if let Some(printed) = Revocation::from_file(&text) {
        return printed.context(format_args!("cannot use the revocation {path:?}"));
    }
    let key = unlock(path, &text)?;
    Signed::new(&Revocation { key: key.id() }, &key).context("cannot make the revocation")
}

fn read(path: &Path) -> Result<Zeroizing<Vec<u8>>, Failure> {
    // A buffer that grew would leave copies behind.
    let mut text = Zeroizing::new(Vec::with_capacity(MAX_SECRET + 1));
    File::open(path)
        .and_then(|file| file.take(MAX_SECRET as u64 + 1).read_to_end(&mut text))
        .context(format_args!("cannot read the key {path:?}"))?;
    if text.len() > MAX_SECRET {
        return Err(Failure::Failed(format!("the key {path:?} is larger than {MAX_SECRET} bytes")));
    }
    Ok(text)
}

fn unlock(path: &Path, text: &[u8]) -> Result<SigningKey, Failure> {
    let key = SigningKey::from_openssh(text, || passphrase(path));
    let key = key.context(format_args!("cannot use the key {path:?}"))?;
    if path.metadata().is_ok_and(|found| found.mode() & 0o004 != 0) {
        tracing::warn!("every user may read the key {path:?}");
    }
    Ok(key)
}

fn passphrase(key: &Path) -> io::Result<Zeroizing<Vec<u8>>> {
    if io::stdin().is_terminal() {
        let typed = rpassword::prompt_password(format!("Passphrase for {key:?}: "))?;
        return Ok(Zeroizing::new(typed.into_bytes()));
    }
    let mut line = Zeroizing::new(Vec::with_capacity(MAX_SECRET));
    if io::stdin().lock().take(MAX_SECRET as u64).read_until(b'\n', &mut line)? == 0 {
        return Err(io::Error::other("stdin is neither a terminal nor has a line"));
    }
    line.pop_if(|last| *last == b'\n');
    line.pop_if(|last| *last == b'\r');
    Ok(line)
}
