use std::fmt;
use std::io::Write;

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

/// Only our own crates may log: a library's messages can hold credentials.
pub fn install() {
    let lines =
        tracing_subscriber::fmt::layer().event_format(Line).with_writer(std::io::stderr).log_internal_errors(false);
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target("tenon", Level::INFO)).init();
}

/// Text for a person, with no time. Unlike `eprintln!`, it does not panic if nobody is listening.
pub fn say(text: &str) {
    let _ = writeln!(std::io::stderr(), "{text}");
}

struct Line;

impl<S, N> FormatEvent<S, N> for Line
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(&self, context: &FmtContext<'_, S, N>, mut writer: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        SystemTime.format_time(&mut writer)?;
        writer.write_str(if *event.metadata().level() == Level::WARN { " warning: " } else { " " })?;
        context.format_fields(writer.by_ref(), event)?;
        writeln!(writer)
    }
}
