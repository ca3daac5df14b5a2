//! The log, as prose or as one JSON object on each line.

use std::fmt::{self, Debug};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::SystemTime;

use clap::ValueEnum;
use serde::Deserialize;
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::field::{RecordFields, VisitOutput};
use tracing_subscriber::fmt::format::{DefaultVisitor, Writer};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, MakeWriter};
use tracing_subscriber::registry::LookupSpan;

/// The message says the same, so only JSON has these.
const FIELDS_FOR_PROGRAMS: [&str; 3] = ["client", "cause", "export"];

static IS_JSON: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LogFormat {
    #[default]
    #[serde(alias = "Text", alias = "TEXT")]
    Text,
    #[serde(alias = "Json", alias = "JSON")]
    Json,
}

pub(crate) fn start(
    log: impl for<'a> MakeWriter<'a> + Send + Sync + 'static,
    format: LogFormat,
    verbose: bool,
) {
    let builder = tracing_subscriber::fmt()
        .with_writer(log)
        .with_target(false)
        .with_max_level(if verbose { Level::DEBUG } else { Level::INFO })
        // It would report a closed stderr on stderr, and panic.
        .log_internal_errors(false);
    match format {
        LogFormat::Text => builder.fmt_fields(Prose).init(),
        LogFormat::Json => {
            builder.event_format(Json).init();
            IS_JSON.store(true, Relaxed);
            log_panics();
        }
    }
}

/// If so, nothing may be written there but through the log. A tenant's log is a file.
pub(crate) fn is_json_on_stderr() -> bool {
    IS_JSON.load(Relaxed) && !crate::confined::is_on()
}

pub(crate) fn log_panics() {
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
}

struct Prose;

impl<'w> FormatFields<'w> for Prose {
    fn format_fields<R: RecordFields>(&self, writer: Writer<'w>, fields: R) -> fmt::Result {
        let mut usual = DefaultVisitor::new(writer, true);
        fields.record(&mut |field: &Field, value: &dyn Debug| {
            if !FIELDS_FOR_PROGRAMS.contains(&field.name()) {
                usual.record_debug(field, value);
            }
        });
        usual.finish()
    }
}

struct Json;

impl<S, N> FormatEvent<S, N> for Json
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        _: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let time = humantime::format_rfc3339_micros(SystemTime::now());
        let level = event.metadata().level().as_str().to_ascii_lowercase();
        let mut fields = Fields::default();
        event.record(&mut fields);
        write!(writer, r#"{{"time":"{time}","level":"{level}""#)?;
        fields.0.iter().try_for_each(|(name, value)| write!(writer, r#","{name}":{value}"#))?;
        writeln!(writer, "}}")
    }
}

#[derive(Default)]
struct Fields(Map<String, Value>);

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0.insert(field.name().into(), value.into());
    }
}
