//! `serve` and `check` as a tenant runs them.
//!
//! The node starts `tabard serve --confined --listen ADDR` with [`sandbox::launch`], and it is ready
//! once it answers. Before the node changes a tenant's files, it has [`sandbox::run`] try
//! `tabard check --confined` on a folder of the new ones: that prints the warnings, or the mistakes
//! and exits with 2. Both take all else from the tenant's [`CONFIG`] folder, which is flat. Beside
//! the files named here, it holds those that they name: certificates, passwords and maps.

mod keys;

use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use exports::{Loaded, Rate, Rates, Severity};
use serde::Deserialize;
use tenants::sandbox::{self, CONFIG, Log, Needs, STATE, VOLUME};

use crate::cli::{Cli, Command};
use crate::failure::{Context, Failure};
use crate::logging::{self, LogFormat};
use crate::output::Output;
use crate::plan::Plan;
use crate::settings::Settings;
use crate::{accounts, kerberos, serve, users};
pub(crate) use keys::check_keys;

/// The only file that must be there. A reload reads it again.
pub(crate) const EXPORTS: &str = "exports";
/// As for `--config`. A reload reads only a part of it again.
pub(crate) const SETTINGS: &str = "config.toml";
pub(crate) const KEYTAB: &str = "keytab";
/// The node's own: TOML with `bandwidth` and `operations`, each optional. They outrank those in
/// [`SETTINGS`], and a reload reads them again.
pub(crate) const RATES: &str = "rates.toml";

/// The least memory that a tenant can have then gives the fewest buffers that a server can.
const MEMORY_PER_BUFFERED_BYTE: usize = 3;

static IS_ON: AtomicBool = AtomicBool::new(false);

/// Whether this process is a tenant's.
pub(crate) fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

/// Whether this is a tenant that has been given one. That counts as naming it.
pub(crate) fn has_keytab() -> bool {
    is_on() && Path::new(KEYTAB).exists()
}

pub(crate) fn run(mut cli: Cli, output: Output) -> Result<(), Failure> {
    // Accepting tickets takes no realm, KDC or DNS. A tenant's own file could name any path.
    let of_kerberos = format!(
        "[libdefaults]\ndefault_keytab_name = FILE:{CONFIG}/{KEYTAB}\n\
         dns_canonicalize_hostname = false\ndns_lookup_realm = false\nqualify_shortname = \"\"\n"
    );
    let needs = Needs { libraries: &[sys::gss::SONAME], etc: &[("krb5.conf", &of_kerberos)] };
    let confined = if cli.confined_in_guest {
        sandbox::confine_in_guest(&needs)
            .and_then(|(confined, host)| drivers::ask_for_ids(host).map(|()| confined))
    } else {
        sandbox::confine(&needs)
    };
    let confined = confined.context("cannot confine the tenant")?;
    IS_ON.store(true, Relaxed);

    cli.config = Path::new(SETTINGS).exists().then(|| SETTINGS.into());
    cli.state = Some(STATE.into());
    let mut settings = Settings::new(&cli)?;
    // Calls then wait for room, instead of having the server killed for lack of memory.
    let fitting = cli.confined_memory.map(|bytes| bytes / MEMORY_PER_BUFFERED_BYTE);
    let fitting = fitting.map(|bytes| bytes.min(net::Limits::default().buffered_bytes));
    settings.limits.buffered_bytes = settings.limits.buffered_bytes.or(fitting);
    match cli.command {
        Command::Serve(_) => {
            start_logging(settings.log_format, cli.verbose)?;
            let ready = || {
                accounts::tenant::listen(Path::new(STATE))?;
                confined.ready().context("cannot start")
            };
            serve::serve(Plan::Tenant, &settings, output, ready)
                .inspect_err(|failure| tracing::error!("{failure}"))
        }
        Command::Check(_) => check(&settings, output),
        _ => Err(Failure::Usage("a tenant can only serve and check".into())),
    }
}

pub(crate) fn load_exports() -> Result<Loaded, Failure> {
    Ok(exports::load_for_tenant(Path::new(EXPORTS), Path::new(VOLUME))?)
}

/// What the node allows.
pub(crate) fn rates() -> Result<Rates, Failure> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Written {
        bandwidth: Option<Rate>,
        operations: Option<Rate>,
    }
    let text = match std::fs::read_to_string(RATES) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => String::new(),
        read => read.context(format_args!("cannot read {RATES}"))?,
    };
    let Written { bandwidth, operations } = toml::from_str(&text).context(RATES)?;
    Ok(Rates { bandwidth, operations })
}

/// Finds whatever mistake would keep `serve` from starting. It asks no directory server.
fn check(settings: &Settings, output: Output) -> Result<(), Failure> {
    let Loaded { exports, mut warnings } = load_exports()?;
    // `serve` finds it as the system's, so that it can come and go while the server runs.
    let keytab = Some(Path::new(KEYTAB)).filter(|keytab| keytab.exists());
    let of_kerberos = kerberos::open(&rpc::Gss::default(), keytab, None, &exports)?;
    let tls = settings.tls.load(&exports)?;
    users::directory(settings, &exports)?;
    settings.grant_endpoint.iter().try_for_each(|it| it.check_with(tls.as_ref()).map(drop))?;
    settings.check_transports()?;
    serve::check_limits(&settings.limits)?;
    crate::check::open_volumes(&exports, settings)?;

    warnings.retain(|found| found.severity == Severity::Warning);
    output.warn(&warnings);
    output.warn_of(of_kerberos);
    output.warn_of(exports.is_empty().then_some("warning: nothing is exported"));
    Ok(())
}

fn start_logging(format: LogFormat, verbose: bool) -> Result<(), Failure> {
    let log = Log::open(Path::new(STATE)).context("cannot open the tenant's log")?;
    logging::start(Mutex::new(log), format, verbose);
    // Nobody reads stderr once the server is ready.
    logging::log_panics();
    Ok(())
}
