//! Results go to stdout, as text or JSON. Everything else goes to stderr.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use exports::Diagnostic;
use serde::Serialize;
use serde_json::json;

use crate::failure::{Context, Failure};
use crate::logging;

#[derive(Clone, Copy)]
pub(crate) struct Output {
    pub json: bool,
}

impl Output {
    pub(crate) fn report(self, result: &(impl Serialize + Display)) -> Result<(), Failure> {
        if self.json {
            self.print(&serde_json::to_string(result).context("cannot write JSON")?)
        } else {
            self.print(&result.to_string())
        }
    }

    pub(crate) fn print(self, text: &str) -> Result<(), Failure> {
        match text.lines().try_for_each(|line| writeln!(io::stdout(), "{line}")) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            result => result.context("cannot write the result"),
        }
    }

    pub(crate) fn warn(self, warnings: &[Diagnostic]) {
        self.warn_of(warnings.iter().map(Diagnostic::render));
    }

    pub(crate) fn warn_of(self, warnings: impl IntoIterator<Item = impl Display>) {
        for warning in warnings {
            if logging::is_json_on_stderr() {
                tracing::warn!("{warning}");
            } else {
                writeln!(io::stderr(), "{warning}").ok();
            }
        }
    }

    pub(crate) fn fail(self, failure: &Failure) -> ExitCode {
        if logging::is_json_on_stderr() {
            tracing::error!("{failure}");
        } else {
            self.warn_of([failure]);
        }
        if self.json && !matches!(failure, Failure::Reported) {
            let diagnostics = match failure {
                Failure::Exports(found) => &found.0[..],
                _ => &[],
            };
            let report = json!({ "error": failure.to_string(), "diagnostics": diagnostics });
            self.print(&report.to_string()).ok();
        }
        failure.exit_status().into()
    }
}
