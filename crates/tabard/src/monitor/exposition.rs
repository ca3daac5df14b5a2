//! Findings in Prometheus's text format, version 0.0.4.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::time::Duration;

use activity::{BUCKET_BOUNDS, Calls, Cause, Counts, Failure, Latency};

use super::families::*;
use super::report::now;
use super::{Findings, Report, ServerGauges, Signature, TenantFindings};

/// The lines of each family, which must stand together.
#[derive(Default)]
struct Page(BTreeMap<&'static str, String>);

/// As they stand between the braces.
#[derive(Default)]
struct Labels(String);

pub(crate) fn write(findings: &Findings) -> String {
    let (mut page, none) = (Page::default(), Labels::default());
    page.add(&BUILD, &none.and("version", env!("CARGO_PKG_VERSION")), 1);
    page.add_report(&none, &findings.own);
    findings.tenants.iter().for_each(|tenant| page.add_tenant(tenant));
    page.0.into_values().collect()
}

impl Labels {
    fn and(&self, name: &str, value: &str) -> Self {
        let value = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let comma = if self.0.is_empty() { "" } else { "," };
        Self(format!("{}{comma}{name}=\"{value}\"", self.0))
    }
}

impl Page {
    fn add(&mut self, family: &Family, labels: &Labels, value: impl Display) {
        self.add_part(family, "", labels, value);
    }

    fn add_part(&mut self, family: &Family, suffix: &str, labels: &Labels, value: impl Display) {
        let Family { name, kind, help } = *family;
        let head = || format!("# HELP tabard_{name} {help}\n# TYPE tabard_{name} {kind}\n");
        let lines = self.0.entry(name).or_insert_with(head);
        let (open, close) = if labels.0.is_empty() { ("", "") } else { ("{", "}") };
        writeln!(lines, "tabard_{name}{suffix}{open}{}{close} {value}", labels.0).ok();
    }

    fn add_tenant(&mut self, TenantFindings { summary, report }: &TenantFindings) {
        let labels = &Labels::default().and("tenant", summary.name.as_str());
        self.add(&UP, labels, u8::from(report.is_ok()));
        self.add(&STATE, &labels.and("state", &summary.state.to_string()), 1);
        self.add(&FAILURES, labels, summary.failures);
        if let Some(volume) = &summary.volume {
            self.add(&SIZE, labels, volume.size);
            self.add(&AVAILABLE, labels, volume.available);
        }
        if let Some(resources) = &summary.resources {
            self.add(&MEMORY, labels, resources.memory);
            self.add(&CPU, labels, resources.cpu_seconds);
            self.add(&THROTTLED, labels, resources.throttled_seconds);
        }
        report.iter().for_each(|report| self.add_report(labels, report));
    }

    fn add_report(&mut self, labels: &Labels, report: &Report) {
        self.add(&HEALTHY, labels, u8::from(report.problems.is_empty()));
        report.server.iter().for_each(|server| self.add_server(labels, server));
        for (export, counts) in &report.exports {
            self.add_export(&labels.and("export", export), counts);
        }
        for (snapshot, root) in &report.snapshots {
            self.add_snapshot(&labels.and("snapshot", snapshot), *root);
        }
    }

    fn add_server(&mut self, labels: &Labels, server: &ServerGauges) {
        self.add(&UPTIME, labels, server.uptime_seconds);
        self.add(&CONNECTIONS, labels, server.connections);
        self.add(&WORKERS, labels, server.workers);
        self.add(&BUFFERED, labels, server.buffered_bytes);
        self.add(&GRACE, labels, u8::from(server.in_grace));
        self.add(&RELOAD, labels, u8::from(server.last_reload_failed));
        self.add(&SKIPPED, labels, server.skipped_entries);
    }

    /// Refusals and errors are listed from zero, or `increase` would miss the first of each kind.
    fn add_export(&mut self, labels: &Labels, Counts { calls, refusals }: &Counts) {
        for cause in Cause::ALL {
            let count = refusals.get(cause).unwrap_or(&0);
            self.add(&REFUSALS, &labels.and("cause", cause.name()), count);
        }
        for (protocol, Calls { operations, errors, bytes_read, bytes_written }) in calls {
            let labels = &labels.and("protocol", protocol.name());
            self.add(&READ, labels, bytes_read);
            self.add(&WRITTEN, labels, bytes_written);
            for error in Failure::ALL {
                self.add(
                    &ERRORS,
                    &labels.and("error", error.name()),
                    errors.get(error).unwrap_or(&0),
                );
            }
            for (operation, latency) in operations {
                self.add_latency(&labels.and("operation", operation.name()), latency);
            }
        }
    }

    fn add_latency(&mut self, labels: &Labels, Latency { buckets, nanos }: &Latency) {
        let bounds = BUCKET_BOUNDS.map(|it| Duration::from_micros(it).as_secs_f64().to_string());
        let mut calls = 0_u64;
        for (bound, count) in bounds.iter().map(String::as_str).chain(["+Inf"]).zip(buckets) {
            calls = calls.saturating_add(*count);
            self.add_part(&DURATION, "_bucket", &labels.and("le", bound), calls);
        }
        self.add_part(&DURATION, "_sum", labels, Duration::from_nanos(*nanos).as_secs_f64());
        self.add_part(&DURATION, "_count", labels, calls);
        self.add(&CALLS, labels, calls);
    }

    fn add_snapshot(&mut self, labels: &Labels, root: Option<Signature>) {
        let now = now();
        self.add(&TRUSTED, labels, u8::from(root.is_some_and(|root| now < root.expires)));
        if let Some(Signature { expires, signed, serial }) = root {
            self.add(&SERIAL, labels, serial);
            self.add(&AGE, labels, now.saturating_sub(signed));
            self.add(&EXPIRY, labels, i128::from(expires) - i128::from(now));
        }
    }
}
