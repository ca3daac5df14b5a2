//! `mount.tabard`: this program under the name by which mount(8) runs it for fstab.
//!
//! It starts `tabard mount --detach`, and returns once that has mounted or failed.

use std::env;
use std::ffi::OsString;
use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::{self, Path};
use std::process::{Command, ExitCode, Stdio};

use clap::Parser;
use nix::unistd::{dup2_stderr, dup2_stdout};

use super::args::split;
use crate::failure::{Context, Failure};
use crate::output::Output;

const NAME: &str = "mount.tabard";

/// In the state folder. Every mount that has detached appends to it.
const LOG: &str = "mounts.log";

/// What mount(8) exits with for a mistake in its arguments, and for a mount that failed.
const BAD_USAGE: u8 = 1;
const MOUNT_FAILED: u8 = 32;

/// Mounts a source through FUSE, for mount(8).
#[derive(Parser)]
#[command(name = NAME)]
struct Helper {
    source: OsString,
    dir: OsString,

    /// Options of `tabard mount`, and state=DIR and config=FILE
    #[arg(short)]
    options: Vec<String>,

    /// Do not mount
    #[arg(short)]
    fake: bool,

    /// Log more
    #[arg(short)]
    verbose: bool,

    /// Ignored: an option that is not understood may have been meant to restrict access
    #[arg(short)]
    sloppy: bool,

    /// Ignored
    #[arg(short)]
    no_mtab: bool,

    /// Ignored
    #[arg(short)]
    type_name: Option<String>,
}

pub(crate) fn is_called() -> bool {
    env::args_os().next().is_some_and(|program| Path::new(&program).ends_with(NAME))
}

pub(crate) fn run() -> ExitCode {
    let helper = match Helper::try_parse() {
        Ok(helper) => helper,
        Err(mistake) => {
            mistake.print().ok();
            return if mistake.use_stderr() { BAD_USAGE.into() } else { ExitCode::SUCCESS };
        }
    };
    helper.start().unwrap_or_else(|failure| {
        Output { json: false }.warn_of([failure]);
        MOUNT_FAILED.into()
    })
}

impl Helper {
    fn start(&self) -> Result<ExitCode, Failure> {
        let mut command = self.command()?;
        if self.fake {
            return Ok(ExitCode::SUCCESS);
        }
        let spawned = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn();
        let mut child = spawned.context("cannot start `tabard mount`")?;
        if child.stdout.take().is_some_and(|mut said| said.read_exact(&mut [0]).is_ok()) {
            return Ok(ExitCode::SUCCESS);
        }
        // It has said why.
        let status = child.wait().context("cannot wait for `tabard mount`")?;
        Ok(if status.code() == Some(2) { BAD_USAGE } else { MOUNT_FAILED }.into())
    }

    fn command(&self) -> Result<Command, Failure> {
        let mut command = Command::new(env::current_exe().context("cannot find this program")?);
        // The file may be a copy with the helper's name.
        command.arg0("tabard");
        command.args(["mount", "--detach"]).args(self.verbose.then_some("--verbose"));
        let mut others = Vec::new();
        for option in self.options.iter().flat_map(|list| split(list)) {
            match option.split_once('=') {
                Some((flag @ ("state" | "config"), file)) => {
                    let file = path::absolute(file.trim_matches('"')).context(option)?;
                    command.arg(format!("--{flag}")).arg(file);
                }
                None if option == "remount" => {
                    return Err(Failure::Usage("options cannot be changed while mounted".into()));
                }
                _ => others.push(option),
            }
        }
        command.args((!others.is_empty()).then(|| format!("--options={}", others.join(","))));
        command.arg("--").args([&self.source, &self.dir]);
        Ok(command)
    }
}

/// Lets go of all that the helper's caller gave this process, and tells the helper to return.
pub(super) fn detach(state: &Path) -> Result<(), Failure> {
    let path = state.join(LOG);
    let log = (OpenOptions::new().append(true).create(true).mode(0o600).open(&path))
        .context(format_args!("cannot open {path:?}"))?;
    let leave = || -> io::Result<()> {
        rustix::process::setsid()?;
        env::set_current_dir("/")?;
        dup2_stderr(log)?;
        writeln!(io::stdout())?;
        Ok(dup2_stdout(File::create("/dev/null")?)?)
    };
    leave().context("cannot go into the background")
}
