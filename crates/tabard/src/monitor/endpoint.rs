//! `/metrics` and `/health`, over plain HTTP.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clap::Args;
use parking_lot::Mutex;
use web::files::{Body, Content, Found, Limits, Refusal, Server, Site};
use web::http::StatusCode;

use super::report::one_line;
use super::{Findings, exposition};
use crate::failure::{Context, Failure};
use crate::layout::joined;
use crate::serve::ports::{Choice, Ports};
use crate::settings::Settings;

/// A connection may hold a copy of the page.
const LIMITS: Limits =
    Limits { connections: 16, connections_per_address: 8, patience: Duration::from_secs(120) };
const MAX_PROBLEMS_SHOWN: usize = 100;
const TEXT: &str = "text/plain; charset=utf-8";
const EXPOSITION: &str = "text/plain; version=0.0.4; charset=utf-8";

#[derive(Args)]
pub(crate) struct MetricsFlag {
    /// Serve /metrics for Prometheus, and /health, over plain HTTP; port 0 picks a free one
    #[arg(long, value_name = "ADDR:PORT")]
    pub metrics: Option<SocketAddr>,
}

struct Pages<F> {
    gather: F,
    /// With when they were complete. It is locked meanwhile, so those who ask together share them.
    latest: Mutex<Option<(Instant, Arc<Findings>)>>,
}

/// `None` unless the settings ask for it. It closes when it is dropped.
pub(crate) fn open(
    settings: &Settings,
    gather: impl Fn() -> Findings + Send + Sync + 'static,
) -> Result<Option<Server>, Failure> {
    let Some(address) = settings.metrics else { return Ok(None) };
    let Ports { addresses, tcp, .. } =
        Ports::bind(&[address.ip()], false, Choice::tcp(address.port(), "--metrics"))?;
    let pages = Arc::new(Pages { gather, latest: Mutex::default() });
    let server = Server::start(tcp, LIMITS, pages).context("cannot serve metrics")?;
    tracing::info!("metrics and health at http://{}", joined(&addresses, ", "));
    Ok(Some(server))
}

impl<F: Fn() -> Findings> Pages<F> {
    fn findings(&self) -> Arc<Findings> {
        let (asked, mut latest) = (Instant::now(), self.latest.lock());
        let (_, findings) = match latest.take().filter(|(complete, _)| *complete > asked) {
            Some(shared) => latest.insert(shared),
            None => {
                let findings = Arc::new((self.gather)());
                latest.insert((Instant::now(), findings))
            }
        };
        Arc::clone(findings)
    }

    fn health_of(&self, tenant: &str) -> Found {
        let findings = self.findings();
        let found = findings.tenants.iter().find(|it| it.summary.name.as_str() == tenant);
        match found.map(|tenant| &tenant.report) {
            Some(Ok(report)) => health(&report.problems),
            Some(Err(why)) => health(std::slice::from_ref(why)),
            None => Err(Refusal::new(StatusCode::NOT_FOUND, "there is no such tenant here")),
        }
    }
}

impl<F: Fn() -> Findings + Send + Sync> Site for Pages<F> {
    fn find_at_once(&self, _: &str) -> Option<Found> {
        None
    }

    fn find(&self, path: &str) -> Found {
        match (path, path.strip_prefix("/health/")) {
            ("/metrics", _) => Ok(page(EXPOSITION, exposition::write(&self.findings()))),
            ("/health", _) => health(&self.findings().own.problems),
            (_, Some(tenant)) => self.health_of(tenant),
            _ => Err(Refusal::new(StatusCode::NOT_FOUND, "see /metrics and /health")),
        }
    }
}

fn health(problems: &[String]) -> Found {
    if problems.is_empty() {
        return Ok(page(TEXT, "ok\n".into()));
    }
    Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, shown(problems)))
}

fn shown(problems: &[String]) -> String {
    Vec::from_iter(problems.iter().take(MAX_PROBLEMS_SHOWN).map(|it| one_line(it))).join("\n")
}

fn page(kind: &'static str, text: String) -> Arc<Content> {
    Arc::new(Content {
        headers: vec![("content-type", kind), ("cache-control", "no-store")],
        tag: blake3::hash(text.as_bytes()).to_string(),
        modified: None,
        body: Body::Bytes(text.into()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_so_many_problems_are_shown() {
        let lines = |count| shown(&vec!["ill".into(); count]).lines().count();
        assert_eq!([100, 101].map(lines), [100; 2]);
    }
}
