//! `tabard serve`: starting the server, and running it until it is told to stop.

mod advice;
mod fitness;
mod holdings;
mod loading;
mod observer;
pub(crate) mod ports;
mod programs;
pub(crate) mod resources;
mod running;
mod shares;

use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

use crate::background;
use crate::control::{self, MAX_ORDER_BYTES, Order, Reply};
use crate::failure::{Context, Failure};
use crate::layout::joined;
use crate::monitor;
use crate::output::Output;
use crate::plan::Plan;
use crate::settings::Settings;
use crate::systemd;
pub(crate) use resources::check_limits;
use running::Running;

/// How long a stop waits for a reload.
const STOP_PATIENCE: Duration = Duration::from_secs(10);

/// Calls `ready` once clients and commands are answered.
pub(crate) fn serve(
    plan: Plan,
    settings: &Settings,
    output: Output,
    ready: impl FnOnce() -> Result<(), Failure>,
) -> Result<(), Failure> {
    // Pooled buffers are this long, and most calls touch little of theirs.
    sys::heap::map_singly_from(net::MAX_RECORD);
    // Handling SIGXFSZ makes a write past `ulimit -f` an error for its client, not a crash.
    let mut signals =
        Signals::new([SIGHUP, SIGINT, SIGTERM, SIGXFSZ]).context("cannot handle signals")?;
    let running = Running::start(plan, settings)?;
    let observer = Arc::clone(&running.observer);
    let _metrics = monitor::open(settings, move || observer.report().into())?;
    let listener = control::listen(&running.state.path)?;
    output.report(&advice::Advice::new(&running))?;
    tracing::info!("listening on {}", joined(&running.listening, ", "));

    let exports = running.exports.current().exports().count();
    let running = Arc::new(Mutex::new(Some(running)));
    let controlled = Arc::clone(&running);
    background::spawn("control", move || {
        control::take_orders(&listener, MAX_ORDER_BYTES, |it| obey(&controlled, it));
    })?;
    // A reload may wait for storage, and the signal to stop must be heard meanwhile.
    let ((hang_up, hang_ups), reloaded) = (mpsc::sync_channel(1), Arc::clone(&running));
    background::spawn("reloader", move || {
        hang_ups.iter().for_each(|()| drop(obey(&reloaded, Order::Reload)));
    })?;
    ready()?;
    systemd::serving(exports);
    for signal in &mut signals {
        match signal {
            SIGHUP => _ = hang_up.try_send(()),
            SIGXFSZ => {}
            _ => break,
        }
    }
    let stopping = running.try_lock_for(STOP_PATIENCE).map(|mut running| running.take());
    let stopping = stopping.ok_or(Failure::Failed("stopped during a reload that hangs".into()))?;
    systemd::stopping();
    stopping.into_iter().for_each(Running::stop);
    Ok(())
}

/// `None` once the server is stopping.
fn obey(running: &Mutex<Option<Running>>, order: Order) -> Option<Reply> {
    let observer = || running.lock().as_ref().map(|running| Arc::clone(&running.observer));
    Some(match order {
        Order::Status => Reply::Status(running.lock().as_ref()?.status().into()),
        Order::Metrics => Reply::Metrics(observer()?.report()),
        Order::Top => Reply::Top(observer()?.reading()),
        Order::Reload => running.lock().as_mut().map(|it| systemd::reloading(|| it.reload()))?,
        Order::Control { export, request } => {
            let plugins = running.lock().as_ref()?.plugins_of(&export);
            Reply::Answered(crate::plugins::answer(plugins, request))
        }
    })
}
