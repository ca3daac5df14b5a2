//! `--metrics`: what a running command knows of itself, for Prometheus and for health checks.

mod endpoint;
pub(crate) mod exposition;
mod families;
mod report;
mod scout;
mod storage;

pub(crate) use endpoint::{MetricsFlag, open};
pub(crate) use report::{Findings, Report, ServerGauges, Signature, TenantFindings};
pub(crate) use scout::Scout;
pub(crate) use storage::Storage;
