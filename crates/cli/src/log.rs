//! Everything that goes to standard error, as text or as JSON Lines.

use std::fmt;
use std::io::Write;
use std::sync::OnceLock;
use std::time::SystemTime;

use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;

use crate::progress;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

static FORMAT: OnceLock<Format> = OnceLock::new();

/// Only our own crates may log: a library's messages can hold credentials.
pub fn install(format: Format) {
    FORMAT.get_or_init(|| format);
    tracing_subscriber::registry().with(Lines).with(Targets::new().with_target("tenon", Level::INFO)).init();
}

pub fn is_json() -> bool {
    FORMAT.get() == Some(&Format::Json)
}

/// Text for a person, with no time.
pub fn say(text: &str) {
    report(Level::INFO, text);
}

/// Unlike `eprintln!`, it does not panic if nobody is listening.
pub fn report(level: Level, text: &str) {
    let line = match is_json() {
        true => format!(
            r#"{{"time":"{}","level":"{}","message":{}}}"#,
            now(),
            level.as_str().to_lowercase(),
            serde_json::Value::from(text)
        ),
        false => text.to_owned(),
    };
    let _ = progress::above(|| std::io::stderr().write_all((line + "\n").as_bytes()));
}

fn now() -> impl fmt::Display {
    humantime::format_rfc3339_micros(SystemTime::now())
}

struct Lines;

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let (level, mut message) = (*event.metadata().level(), String::new());
        event.record(&mut |_: &Field, value: &dyn fmt::Debug| message = format!("{value:?}"));
        if !is_json() {
            let (message_text, mark) =
                (crate::display::printable(&message), if level == Level::WARN { " warning:" } else { "" });
            message = format!("{}{mark} {message_text}", now());
        }
        report(level, &message);
    }
}
