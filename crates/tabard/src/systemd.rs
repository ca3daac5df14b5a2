//! What systemd is told of a service's state. Without `$NOTIFY_SOCKET`, nothing is sent.

use sd_notify::NotifyState::{self, Ready, Reloading, Status, Stopping};

use crate::control::Reply;

pub(crate) fn serving(exports: usize) {
    let plural = if exports == 1 { "" } else { "s" };
    ready(&format!("Serving {exports} export{plural}"));
}

/// `systemctl status` shows `status`, which is one line.
pub(crate) fn ready(status: &str) {
    tell(&[Ready, Status(status)]);
}

/// The service is ready again afterwards, whether or not the reload has worked.
pub(crate) fn reloading(reload: impl FnOnce() -> Reply) -> Reply {
    // A unit of `Type=notify-reload` matches the message to its signal by the time.
    match NotifyState::monotonic_usec_now() {
        Ok(now) => tell(&[Reloading, now]),
        Err(_) => tell(&[Reloading]),
    }
    let reply = reload();
    match reply {
        Reply::Reloaded { exports, .. } => serving(exports),
        _ => ready("The last reload failed; serving the earlier exports"),
    }
    reply
}

pub(crate) fn stopping() {
    tell(&[Stopping, Status("")]);
}

fn tell(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!("cannot tell systemd the service's state: {error}");
    }
}
