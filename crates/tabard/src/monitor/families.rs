//! Every metric. docs/monitoring.md promises them.

pub(super) struct Family {
    /// After `tabard_`.
    pub name: &'static str,
    pub kind: &'static str,
    pub help: &'static str,
}

const fn counter(name: &'static str, help: &'static str) -> Family {
    Family { name, kind: "counter", help }
}

const fn gauge(name: &'static str, help: &'static str) -> Family {
    Family { name, kind: "gauge", help }
}

const fn histogram(name: &'static str, help: &'static str) -> Family {
    Family { name, kind: "histogram", help }
}

pub(super) const BUILD: Family = gauge("build_info", "Always 1. Its label is the version.");
pub(super) const HEALTHY: Family = gauge("healthy", "1 if the health check passes.");

pub(super) const CALLS: Family = counter("calls_total", "Calls that were answered.");
pub(super) const DURATION: Family =
    histogram("call_duration_seconds", "Time from reading a call to having its reply.");
pub(super) const ERRORS: Family =
    counter("errors_total", "Calls that failed, by what the client was told.");
pub(super) const REFUSALS: Family =
    counter("refusals_total", "Calls and connections turned away, by the real cause.");
pub(super) const READ: Family =
    counter("read_bytes_total", "Bytes of files that clients have read.");
pub(super) const WRITTEN: Family =
    counter("written_bytes_total", "Bytes of files that clients have written.");

pub(super) const UPTIME: Family = gauge("uptime_seconds", "Time since the server started.");
pub(super) const CONNECTIONS: Family = gauge("connections", "Open connections of NFS and SMB.");
pub(super) const WORKERS: Family = gauge("workers", "Threads that run calls, busy or not.");
pub(super) const BUFFERED: Family =
    gauge("buffered_bytes", "Calls not yet run and replies not yet sent.");
pub(super) const GRACE: Family = gauge("in_grace", "1 while clients are reclaiming their locks.");
pub(super) const RELOAD: Family = gauge("last_reload_failed", "1 if the last reload was refused.");
pub(super) const SKIPPED: Family =
    gauge("skipped_entries", "Entries of the exports that were left out.");

pub(super) const TRUSTED: Family =
    gauge("snapshot_trusted", "1 if the snapshot has a trusted root that has not expired.");
pub(super) const SERIAL: Family = gauge("snapshot_serial", "The serial of the snapshot.");
pub(super) const AGE: Family = gauge("snapshot_age_seconds", "Time since its root was signed.");
pub(super) const EXPIRY: Family =
    gauge("snapshot_expires_in_seconds", "Time until its root expires, or below 0.");

pub(super) const UP: Family = gauge("tenant_up", "1 if the tenant has just answered the node.");
pub(super) const STATE: Family =
    gauge("tenant_state", "Always 1. Its label is the state of the tenant.");
pub(super) const FAILURES: Family =
    counter("tenant_failures_total", "Failures of its server since the node started.");
pub(super) const SIZE: Family = gauge("tenant_volume_size_bytes", "The size of its volume.");
pub(super) const AVAILABLE: Family =
    gauge("tenant_volume_available_bytes", "The free space on its volume.");
pub(super) const MEMORY: Family = gauge("tenant_memory_bytes", "Its memory, with the page cache.");
pub(super) const CPU: Family =
    counter("tenant_cpu_seconds_total", "The processor time that it has used.");
pub(super) const THROTTLED: Family =
    counter("tenant_throttled_seconds_total", "Time that its CPU limit has held it back.");
