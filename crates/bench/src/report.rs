//! The figures of one workload.

use std::fmt;
use std::time::Duration;

use hdrhistogram::Histogram;
use serde::Serialize;

use crate::options::{Options, Workload};
use crate::transport::Tls;
use crate::usage::Usage;
use crate::worker::Worker;

/// Longer operations count as this many nanoseconds, an hour, in all but the maximum.
const LONGEST_RECORDED: u64 = 3_600_000_000_000;
/// Percentiles are right to 1%, in 36 KiB.
const SIGNIFICANT_DIGITS: u8 = 2;

/// How long operations took, in nanoseconds.
pub(crate) struct Latencies {
    histogram: Histogram<u64>,
    max: u64,
}

impl Latencies {
    pub(crate) fn new() -> Self {
        let histogram = Histogram::new_with_max(LONGEST_RECORDED, SIGNIFICANT_DIGITS);
        Self { histogram: histogram.expect("valid bounds"), max: 0 }
    }

    pub(crate) fn clear(&mut self) {
        self.histogram.reset();
        self.max = 0;
    }

    pub(crate) fn record(&mut self, latency: u64) {
        self.histogram.saturating_record(latency);
        self.max = self.max.max(latency);
    }

    pub(crate) fn count(&self) -> u64 {
        self.histogram.len()
    }

    fn add(&mut self, other: &Self) {
        self.histogram.add(&other.histogram).expect("equal bounds");
        self.max = self.max.max(other.max);
    }

    fn percentiles(&self) -> Percentiles {
        let microseconds = |nanoseconds: u64| nanoseconds as f64 / 1e3;
        // The histogram answers with the top of a bucket.
        let at = |quantile| microseconds(self.histogram.value_at_quantile(quantile).min(self.max));
        let max = microseconds(self.max);
        Percentiles { p50: at(0.5), p90: at(0.9), p99: at(0.99), p999: at(0.999), max }
    }
}

#[derive(Debug, Serialize)]
struct Percentiles {
    p50: f64,
    p90: f64,
    p99: f64,
    p999: f64,
    max: f64,
}

/// What the clocks say of all workers together.
pub(crate) struct Measurement {
    pub time: Duration,
    /// The part of `time` that went on the final COMMIT.
    pub commit_time: Duration,
    pub client_cpu: Duration,
    pub server: Option<Usage>,
}

/// Displays as a row of the table that [`Self::heading`] begins.
#[derive(Debug, Serialize)]
pub struct Report {
    workload: &'static str,
    nfs_version: &'static str,
    sec: &'static str,
    xprtsec: &'static str,
    connections: u16,
    depth: u16,
    seconds: f64,
    commit_seconds: f64,
    operations: u64,
    calls: u64,
    retries: u64,
    operations_per_second: f64,
    bytes_per_second: f64,
    latency_us: Percentiles,
    client_cpu_us_per_operation: f64,
    server_cpu_us_per_operation: Option<f64>,
    server_rss_bytes: Option<u64>,
}

impl Report {
    pub(crate) fn new(
        workload: Workload,
        options: &Options,
        measured: &Measurement,
        workers: &[Worker],
    ) -> Self {
        let mut latencies = Latencies::new();
        workers.iter().for_each(|worker| latencies.add(&worker.latencies));
        let traffic = || workers.iter().map(Worker::traffic);
        let bytes: u64 = traffic().map(|traffic| traffic.bytes).sum();
        let (operations, seconds) = (latencies.count(), measured.time.as_secs_f64());
        let per_operation = |cpu: Duration| cpu.as_secs_f64() * 1e6 / operations as f64;
        Self {
            workload: workload.name(),
            nfs_version: options.version.name(),
            sec: options.flavor.name(),
            xprtsec: options.tls.as_ref().map_or("none", Tls::policy),
            connections: options.connections,
            depth: options.depth,
            seconds,
            commit_seconds: measured.commit_time.as_secs_f64(),
            operations,
            calls: traffic().map(|traffic| traffic.calls).sum(),
            retries: traffic().map(|traffic| traffic.retries).sum(),
            operations_per_second: operations as f64 / seconds,
            bytes_per_second: bytes as f64 / seconds,
            latency_us: latencies.percentiles(),
            client_cpu_us_per_operation: per_operation(measured.client_cpu),
            server_cpu_us_per_operation: measured.server.map(|usage| per_operation(usage.cpu)),
            server_rss_bytes: measured.server.map(|usage| usage.resident_bytes),
        }
    }

    pub fn heading(&self) -> String {
        let mut names = vec!["ops/s", "MiB/s", "p50", "p90", "p99", "p99.9", "max", "client"];
        let mut cpu = format!("{:>8}", "CPU µs");
        if self.server_rss_bytes.is_some() {
            names.extend(["server", "RSS MiB"]);
            cpu = format!("{:-^17}", " CPU µs/op ");
        }
        let names: String = names.iter().map(|name| format!(" {name:>8}")).collect();
        format!("{:30}{:-^44} {cpu}\n{:11}{names}", "", " latency µs ", "workload")
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const MIB: f64 = (1 << 20) as f64;
        let Percentiles { p50, p90, p99, p999, max } = self.latency_us;
        let rates = [self.operations_per_second, self.bytes_per_second / MIB];
        let figures = rates
            .into_iter()
            .chain([p50, p90, p99, p999, max, self.client_cpu_us_per_operation])
            .chain(self.server_cpu_us_per_operation)
            .chain(self.server_rss_bytes.map(|bytes| bytes as f64 / MIB));
        write!(f, "{:11}", self.workload)?;
        for figure in figures {
            match figure {
                0.0 => write!(f, " {:>8}", "-")?,
                ..100.0 => write!(f, " {figure:8.1}")?,
                _ => write!(f, " {figure:8.0}")?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_those_of_all_workers_together() {
        let (mut odd, mut even) = (Latencies::new(), Latencies::new());
        for microseconds in 1..=10_000 {
            if microseconds % 2 == 1 { &mut odd } else { &mut even }.record(microseconds * 1000);
        }
        odd.add(&even);
        let Percentiles { p50, p90, p99, p999, max } = odd.percentiles();
        for (found, exact) in [(p50, 5000.0), (p90, 9000.0), (p99, 9900.0), (p999, 9990.0)] {
            assert!(exact <= found && found <= max.min(exact * 1.01), "{found} for {exact}");
        }
        assert_eq!((odd.count(), max), (10_000, 10_000.0));
    }
}
