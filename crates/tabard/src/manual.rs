//! `tabard manual` and `tabard completions`: the command line's definition, for man(1) and shells.

use std::fs;
use std::path::PathBuf;

use clap::{Args, Command, CommandFactory, ValueEnum};

use crate::cli::Cli;
use crate::failure::{Context, Failure};
use crate::output::Output;

#[derive(Args)]
pub(crate) struct Manual {
    /// Folder for the pages, such as /usr/local/share/man/man1
    dir: PathBuf,
}

#[derive(Args)]
pub(crate) struct Completions {
    /// The shell that is to read the script
    shell: Shell,
}

#[derive(Clone, Copy, ValueEnum)]
enum Shell {
    Bash,
    Zsh,
    Fish,
}

pub(crate) fn manual(Manual { dir }: &Manual) -> Result<(), Failure> {
    fs::create_dir_all(dir)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), dir))
        .context(format_args!("cannot write the pages into {dir:?}"))
}

pub(crate) fn completions(args: &Completions, output: Output) -> Result<(), Failure> {
    let shell = match args.shell {
        Shell::Bash => clap_complete::Shell::Bash,
        Shell::Zsh => clap_complete::Shell::Zsh,
        Shell::Fish => clap_complete::Shell::Fish,
    };
    // The generator would panic at a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut public(&Cli::command()), "tabard", &mut script);
    output.print(&String::from_utf8_lossy(&script))
}

/// A copy without the hidden flags, which the generator would offer like any others.
fn public(command: &Command) -> Command {
    let name: &'static str = command.get_name().to_owned().leak();
    Command::new(name)
        .about(command.get_about().cloned().unwrap_or_default())
        .version(command.get_version().map(|_| env!("CARGO_PKG_VERSION")))
        .args(command.get_arguments().filter(|arg| !arg.is_hide_set()).cloned())
        .subcommands(command.get_subcommands().map(public))
}
