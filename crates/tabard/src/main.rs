//! The `tabard` command.

mod accounts;
mod bench;
mod check;
mod cli;
mod control;
mod explain;
mod failure;
mod grant;
mod kerberos;
mod naming;
mod output;
mod plan;
mod serve;
mod settings;
mod span;
mod stacks;
mod state;
mod status;
mod tls;
mod users;
mod versions;

use std::process::ExitCode;

use clap::Parser;

use cli::{Cli, Command};
use control::{Order, Reply};
use failure::Failure;
use output::Output;
use plan::Plan;
use settings::Settings;

fn main() -> ExitCode {
    let cli = Cli::parse();
    output::start_logging(cli.verbose);
    let output = Output { json: cli.json };
    run(&cli, output).map_or_else(|failure| output.fail(&failure), |()| ExitCode::SUCCESS)
}

fn run(cli: &Cli, output: Output) -> Result<(), Failure> {
    let settings = Settings::new(cli)?;
    match &cli.command {
        Command::Serve(args) => serve::serve(Plan::to_serve(args, &settings), &settings, output),
        Command::Check(_) => {
            let loaded = Plan::Files(settings.exports.clone()).load()?;
            output.warn(&loaded.warnings);
            let (gss, keytab) = (rpc::Gss::default(), settings.keytab.as_deref());
            output.warn_of(kerberos::open(&gss, keytab, None, &loaded.exports)?);
            settings.tls.load(&loaded.exports)?;
            output.warn_of(users::warnings(&settings, &loaded.exports)?);
            output.print(&check::report(&loaded, output.json))
        }
        Command::Explain(args) => output.report(&explain::explain(args, &settings)?),
        Command::Bench(args) => bench::bench(args, output),
        Command::Grant(args) => grant::grant(args, &settings, output),
        Command::User(args) => accounts::user(args, &settings, output),
        Command::Status => output.report(&control::ask(&settings.state()?, Order::Status)?),
        Command::Reload => {
            let reply = control::ask(&settings.state()?, Order::Reload)?;
            if let Reply::Reloaded { warnings, .. } = &reply {
                output.warn_of(warnings);
            }
            output.report(&reply)
        }
    }
}
