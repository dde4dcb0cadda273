//! Everything that goes to standard error, as text or as JSON Lines.
//!
//! The formats are our own, since those of `tracing-subscriber` would rename the documented `time` and `level`.

use std::fmt;
use std::sync::OnceLock;
use std::time::SystemTime;

use serde_json::Value;
use tenon_spec::Severity;
use tracing::field::{Field, Visit};
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

use crate::display::printable;
use crate::screen::AboveBars;

/// Marks text that is laid out for a person, and so gets no time.
const REPORT: &str = "tenon::report";

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Level {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
}

static FORMAT: OnceLock<Format> = OnceLock::new();

pub fn install(format: Format, level: Level) {
    FORMAT.get_or_init(|| format);
    let least = match level {
        Level::Error => tracing::Level::ERROR,
        Level::Warn => tracing::Level::WARN,
        Level::Info => tracing::Level::INFO,
        Level::Debug => tracing::Level::DEBUG,
    };
    // Its own report of a closed standard error would panic.
    let layer = tracing_subscriber::fmt::layer().log_internal_errors(false);
    let layer = layer.event_format(Line { format, level }).with_writer(|| AboveBars);
    // Only our own crates may log: a library's messages can hold credentials.
    tracing_subscriber::registry().with(layer).with(Targets::new().with_target("tenon", least)).init();
}

pub fn is_json() -> bool {
    FORMAT.get() == Some(&Format::Json)
}

pub fn say(text: &str) {
    tracing::info!(target: REPORT, "{text}");
}

pub fn report(severity: Severity, text: &str) {
    match severity {
        Severity::Error => tracing::error!(target: REPORT, "{text}"),
        Severity::Warning => tracing::warn!(target: REPORT, "{text}"),
    }
}

struct Line {
    format: Format,
    level: Level,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N> for Line {
    fn format_event(&self, _: &FmtContext<'_, S, N>, mut out: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let Fields { message, others } = fields;
        let time = humantime::format_rfc3339_micros(SystemTime::now());
        let level = *event.metadata().level();
        if self.format == Format::Json {
            let level = level.as_str().to_lowercase();
            write!(out, r#"{{"time":"{time}","level":"{level}","message":{}"#, Value::from(message))?;
            others.iter().try_for_each(|(name, value)| write!(out, r#","{name}":{value}"#))?;
            return writeln!(out, "}}");
        }
        if event.metadata().target() == REPORT {
            return writeln!(out, "{message}");
        }
        let mark = if level == tracing::Level::WARN { " warning:" } else { "" };
        write!(out, "{time}{mark} {}", printable(&message))?;
        // Above that level, a message says in words what its fields do.
        if self.level == Level::Debug {
            others.iter().try_for_each(|(name, value)| write!(out, " {name}={}", printable(&value.to_string())))?;
        }
        writeln!(out)
    }
}

#[derive(Default)]
struct Fields {
    message: String,
    others: Vec<(&'static str, Value)>,
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        match field.name() {
            "message" => self.message = format!("{value:?}"),
            name => self.others.push((name, format!("{value:?}").into())),
        }
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.others.push((field.name(), value.into()));
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.others.push((field.name(), value.into()));
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.others.push((field.name(), value.into()));
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.others.push((field.name(), value.into()));
    }
}
