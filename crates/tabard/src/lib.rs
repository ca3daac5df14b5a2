//! The inside of the `tabard` command. Nothing here is an interface for other programs.

#![doc(hidden)]

mod accounts;
mod answer;
mod audits;
mod background;
mod bench;
mod check;
mod cli;
mod confined;
mod control;
mod encrypt;
mod explain;
mod failure;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod grant;
mod kerberos;
mod layout;
mod logging;
mod machine;
mod manual;
mod monitor;
mod mount;
mod naming;
mod node;
mod output;
mod owners;
mod plan;
mod plugins;
mod serve;
mod settings;
mod snapshot;
mod span;
mod stacks;
mod state;
mod status;
mod systemd;
mod tenant;
mod tls;
mod token;
mod top;
mod upstreams;
mod users;
mod versions;
mod volumes;

use std::process::ExitCode;

use clap::Parser;

use cli::{Check, Cli, Command, Mirror};
use control::{Order, Reply};
use failure::Failure;
use output::Output;
use plan::Plan;
use settings::Settings;

pub fn main() -> ExitCode {
    if mount::helper::is_called() {
        return mount::helper::run();
    }
    if let Some(status) = machine::play_part() {
        return status;
    }
    let cli = Cli::parse();
    let output = Output { json: cli.json };
    let outcome = if cli.confined { confined::run(cli, output) } else { run(&cli, output) };
    snapshot::flush_cache();
    outcome.map_or_else(|failure| output.fail(&failure), |()| ExitCode::SUCCESS)
}

fn run(cli: &Cli, output: Output) -> Result<(), Failure> {
    let settings = Settings::new(cli);
    let format = settings.as_ref().map_or(cli.log_format.unwrap_or_default(), |it| it.log_format);
    logging::start(std::io::stderr, format, cli.verbose);
    let settings = settings?;
    match &cli.command {
        Command::Serve(args) => {
            serve::serve(Plan::to_serve(args, &settings), &settings, output, || Ok(()))
        }
        Command::Check(Check { source: Some(source), options, .. }) => {
            match check::check_source(source, options, &settings, output)? {
                true => Ok(()),
                false => Err(Failure::Reported),
            }
        }
        Command::Check(_) => {
            let loaded = Plan::Files(settings.exports.clone()).load()?;
            output.warn(&loaded.warnings);
            let (gss, keytab) = (rpc::Gss::default(), settings.keytab.as_deref());
            output.warn_of(kerberos::open(&gss, keytab, None, &loaded.exports)?);
            settings.tls.load(&loaded.exports)?;
            check::open_volumes(&loaded.exports, &settings)?;
            output.warn_of(users::warnings(&settings, &loaded.exports)?);
            output.print(&check::report(&loaded, output.json))
        }
        Command::Explain(args) => output.report(&explain::explain(args, &settings)?),
        Command::Mount(args) => mount::mount(args, &settings, output),
        Command::Encrypt(command) => encrypt::encrypt(command, &settings, output),
        Command::Bench(args) => bench::bench(args, output),
        Command::Grant(args) => grant::grant(args, &settings, output),
        Command::User(args) => accounts::user(args, &settings, output),
        Command::Key(command) => snapshot::key(command, output),
        Command::Publish(args) => snapshot::publish(args, &settings, output),
        Command::Get(args) => snapshot::get(args, &settings, output),
        Command::Verify(args) => snapshot::verify(args, &settings, output),
        Command::Mirror(Mirror::Pull(args)) => snapshot::pull(args, &settings, output),
        Command::Mirror(Mirror::Serve(args)) => snapshot::serve_mirror(args, &settings, output),
        Command::Gateway(args) => snapshot::gateway(args, &settings, output),
        Command::Node(args) => match &args.verb {
            Some(verb) => tenant::change_node(verb.clone(), &settings.state()?, output),
            None => node::node(args, &settings),
        },
        Command::Tenant(verb) => {
            tenant::tenant(verb.clone(), &settings.state()?, cli.config.as_deref(), output)
        }
        Command::Manual(args) => manual::manual(args),
        Command::Completions(args) => manual::completions(args, output),
        Command::Control(args) => plugins::control(args, &settings, output),
        Command::Status(aim) => {
            let state = settings.state()?;
            match aim.tenant.is_none().then(|| tenant::overview(&state)).flatten() {
                Some(overview) => output.report(&overview?),
                None => output.report(&aim.ask(&settings, Order::Status)?),
            }
        }
        Command::Top(args) => top::top(args, &settings, output),
        Command::Reload(aim) => {
            let reply = aim.ask(&settings, Order::Reload)?;
            if let Reply::Reloaded { warnings, .. } = &reply {
                output.warn_of(warnings);
            }
            output.report(&reply)
        }
    }
}
