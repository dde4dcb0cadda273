//! `on`, `select` and `as`.

use tenon_core::{Name, suggest};
use tenon_spec::{Section, Value, all};

use crate::lookup::{KeyPair, MESSAGE_KEY, Select};

/// `is_topic` is `None` if the reference had problems.
pub fn on(step: &Section<'_>, is_topic: Option<bool>, has_message_key: bool) -> Option<Vec<KeyPair>> {
    let help = "write on: {event_column: reference_column}, with $key for a topic's message key";
    if step.get("on").is_none() && has_message_key && is_topic != Some(false) {
        let key = Name { value: MESSAGE_KEY.to_owned(), span: step.get("table").map_or(step.span(), Value::span) };
        return Some(vec![KeyPair::new(key.clone(), key)]);
    }
    let value = step.require("on", help)?;
    let entries = value.entries()?;
    if entries.is_empty() {
        return value.refuse("`on` is empty", help);
    }
    all(entries.into_iter().map(|(event, reference)| {
        let pair = KeyPair::new(event.clone(), reference.name()?);
        if pair.event.value == MESSAGE_KEY && !has_message_key {
            value.reader.report(
                event.span,
                "`$key` is a message's key, which these events do not have",
                "name a column",
            );
        }
        if pair.reference.value == MESSAGE_KEY && is_topic == Some(false) {
            return reference.refuse("`$key` is a message's key, and this reference is not a topic", "name a column");
        }
        Some(pair)
    }))
}

pub fn select(value: Value<'_>) -> Option<Select> {
    let names = value.names()?;
    match names.iter().find(|name| name.value == "*") {
        None => Some(Select::Columns(names)),
        Some(_) if names.len() == 1 => Some(Select::All),
        Some(_) => value.refuse("\"*\" must be the only entry of `select`", "remove it, or the other entries"),
    }
}

pub fn renames(value: Value<'_>, table: &Name, select: Option<&Select>) -> Option<Vec<(Name, Name)>> {
    let prefix = format!("{table}.");
    let renames = all(value.entries()?.into_iter().map(|(from, to)| {
        let to = to.name();
        let Some(column) = from.strip_prefix(&prefix) else {
            let column = from.rsplit('.').next().unwrap_or(from);
            let message = format!("a key of `as` must start with `{prefix}`");
            value.reader.report(from.span, message, format!("did you mean `{prefix}{column}`?"));
            return None;
        };
        if let Some(Select::Columns(selected)) = select
            && !selected.iter().any(|name| name.value == column)
        {
            let known: Vec<_> = selected.iter().map(|name| format!("{prefix}{name}")).collect();
            let help = format!("add it to `select`, or {}", suggest(from, known.iter().map(String::as_str)));
            value.reader.report(from.span, format!("`{from}` is not selected"), help);
            return None;
        }
        Some((Name { value: column.to_owned(), span: from.span }, to?))
    }))?;
    value.reader.report_repeats(renames.iter().map(|(_, to)| to), "give each column a name of its own");
    Some(renames)
}
