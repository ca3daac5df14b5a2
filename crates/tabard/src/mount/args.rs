//! The command line of `tabard mount`, and the export that it amounts to.

use std::io::ErrorKind;
use std::path::{self, Path, PathBuf};

use clap::Args;
use exports::{Loaded, Security, spelling};

use crate::failure::Failure;
use crate::monitor::MetricsFlag;

/// A local file system neither syncs each change nor is read-only, unless it is told to be.
const DEFAULTS: &str = "rw,async";

/// Options of mount(8) that mean nothing here. Devices and set-id bits never take effect.
const IGNORED: &str = "defaults auto noauto user nouser users owner group nofail _netdev comment \
                       suid nosuid dev nodev exec atime noatime diratime nodiratime relatime \
                       norelatime strictatime nostrictatime lazytime nolazytime iversion \
                       noiversion silent loud";

#[derive(Args)]
#[command(override_usage = "tabard mount [OPTIONS] <SOURCE> <DIR>
       tabard mount [OPTIONS] --auto <DIR>")]
pub(crate) struct MountArgs {
    /// A folder, `mem:`, nfs://HOST/path, plugin:/path/lib.so, or a snapshot's KEY.NAME@URL
    #[arg(required_unless_present = "auto", conflicts_with = "auto")]
    source: Option<PathBuf>,

    /// The folder to mount it on
    #[arg(required_unless_present = "auto", conflicts_with = "auto")]
    dir: Option<PathBuf>,

    /// Options, as in an exports file (repeatable)
    #[arg(short, long)]
    options: Vec<String>,

    /// Open any snapshot under DIR when its address is first used there
    #[arg(long, value_name = "DIR")]
    auto: Option<PathBuf>,

    /// A further mirror of the snapshot (repeatable)
    #[arg(long, value_name = "URL", conflicts_with = "auto")]
    mirror: Vec<String>,

    /// A snapshot of revocations to honour (repeatable)
    #[arg(long, value_name = "ADDRESS")]
    authority: Vec<String>,

    /// Stay on this root of the snapshot, in place of the newest
    #[arg(long, value_name = "N", conflicts_with = "auto")]
    serial: Option<u64>,

    #[command(flatten)]
    pub metrics: MetricsFlag,

    /// For `mount.tabard`: once mounted, say so on stdout and let go of the terminal
    #[arg(long, hide = true)]
    pub detach: bool,
}

impl MountArgs {
    /// The real path.
    pub(super) fn mount_point(&self) -> Result<PathBuf, Failure> {
        let given = self.dir.clone().or_else(|| self.auto.clone()).unwrap_or_default();
        let refusal = |why| Failure::Usage(format!("cannot mount on {given:?}: {why}"));
        match given.canonicalize().and_then(|dir| Ok((dir.metadata()?.is_dir(), dir))) {
            Ok((true, dir)) => Ok(dir),
            Ok((false, _)) => Err(refusal("it is not a directory".into())),
            Err(error) if error.kind() == ErrorKind::NotConnected => Err(refusal(
                "the program behind a mount there has died; clear it with `umount -l`".into(),
            )),
            Err(error) => Err(refusal(error.to_string())),
        }
    }

    pub(super) fn forbids_programs(&self) -> bool {
        let options = self.options.iter().flat_map(|list| split(list)).map(name_of);
        let last = options.filter(|name| name == "exec" || name == "noexec").last();
        last.is_some_and(|name| name == "noexec")
    }

    /// One export with one entry, whose only flavour is `sys`.
    pub(super) fn load(&self, dir: &Path) -> Result<Loaded, Failure> {
        let mut loaded = exports::for_directory(dir, &["*".into()], DEFAULTS, &self.lists()?)?;
        for entry in loaded.exports.iter_mut().flat_map(|export| &mut export.entries) {
            let options = &mut entry.options;
            options.flavours.retain(|flavour| flavour.security == Security::Sys);
            if options.flavours.is_empty() || options.is_guarded() {
                let why = "a local mount cannot ask its users for Kerberos, TLS or grants";
                return Err(Failure::Usage(format!(
                    "{why}; remove `sec=`, `xprtsec=` and `grants`"
                )));
            }
            options.flavours[0].ids.root_squash &= options.sets_identity;
        }
        Ok(loaded)
    }

    fn lists(&self) -> Result<Vec<String>, Failure> {
        let mut lists = Vec::new();
        for list in &self.options {
            if split(list).any(|option| name_of(option) == "source") {
                return Err(Failure::Usage("`source=` is for exports; here it is SOURCE".into()));
            }
            let kept: Vec<&str> = split(list).filter(|it| !is_for_mount(&name_of(it))).collect();
            lists.extend((!kept.is_empty()).then(|| kept.join(",")));
        }
        lists.push(format!("source={}", spelling(&self.source()?)));
        for (option, values) in [("mirror", &self.mirror), ("authority", &self.authority)] {
            lists.extend(values.iter().map(|it| format!("{option}={}", spelling(Path::new(it)))));
        }
        lists.extend(self.serial.map(|serial| format!("serial={serial}")));
        Ok(lists)
    }

    fn source(&self) -> Result<PathBuf, Failure> {
        let source = self.source.clone().unwrap_or_else(|| "auto:".into());
        if !crate::plan::is_folder(&source) {
            return Ok(source);
        }
        (source.metadata().and_then(|_| path::absolute(&source)))
            .map_err(|it| Failure::Usage(format!("cannot mount {source:?}: {it}")))
    }
}

/// The options of a list. A comma inside quotes parts nothing.
pub(crate) fn split(list: &str) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    list.split(move |character| {
        is_quoted ^= character == '"';
        character == ',' && !is_quoted
    })
}

fn name_of(option: &str) -> String {
    option.split_once('=').map_or(option, |(name, _)| name).trim().to_ascii_lowercase()
}

fn is_for_mount(name: &str) -> bool {
    name.starts_with("x-") || name == "noexec" || IGNORED.split(' ').any(|ignored| ignored == name)
}
