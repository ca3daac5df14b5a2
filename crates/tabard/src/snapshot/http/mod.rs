//! The commands that answer HTTP.

mod gateway;
pub(crate) mod listing;
mod media;
pub(crate) mod mirror;
pub(crate) mod paths;

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use web::files::{Limits, Server, Site};

use crate::failure::{Context, Failure};
use crate::layout::joined;
use crate::output::Output;
use crate::serve::ports::{Choice, Ports};
pub(crate) use gateway::{Gateway, gateway};
pub(crate) use mirror::{MirrorServe, serve_mirror};

/// How long a client may stay silent, or leave its reply unread.
const PATIENCE: Duration = Duration::from_secs(60);

struct Door<'a> {
    /// Empty means every address, or else loopback.
    listen: &'a [IpAddr],
    is_local_by_default: bool,
    port: u16,
    connections: usize,
}

/// Returns when the process is told to stop.
fn serve(site: Arc<dyn Site>, door: &Door, output: Output) -> Result<(), Failure> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM]).context("cannot handle signals")?;
    let Ports { addresses, tcp, .. } =
        Ports::bind(door.listen, door.is_local_by_default, Choice::tcp(door.port, "--port"))?;
    let limits = Limits {
        connections: door.connections,
        // A proxy or a NAT brings many clients from one address.
        connections_per_address: door.connections / 2,
        patience: PATIENCE,
    };
    let _server = Server::start(tcp, limits, site).context("cannot start the web server")?;
    output.report(&Listening { listening: &addresses })?;
    tracing::info!("listening on {}", joined(&addresses, ", "));
    signals.forever().find(|&signal| signal != SIGHUP);
    Ok(())
}

#[derive(Serialize)]
struct Listening<'a> {
    listening: &'a [SocketAddr],
}

impl fmt::Display for Listening<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.listening.iter().try_for_each(|address| writeln!(f, "http://{address}/"))
    }
}
