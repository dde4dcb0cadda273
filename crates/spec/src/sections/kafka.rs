//! The keys that Kafka sources, references and sinks share.

use tenon_core::settings::{Cluster, Name, StartFrom};
use tenon_core::{Secret, Value as Cell, text, types};

use super::Ends;
use crate::reader::{Reader, Section, Value};
use crate::{DeadLetterSpec, ReferenceSpec, TableSpec};

/// Properties that the guarantees rest on, or that a key of the spec sets.
const RESERVED: [&str; 13] = [
    "bootstrap.servers",
    "metadata.broker.list",
    "group.id",
    "transactional.id",
    "isolation.level",
    "auto.offset.reset",
    "enable.auto.commit",
    "enable.auto.offset.store",
    "enable.partition.eof",
    "enable.idempotence",
    "allow.auto.create.topics",
    "acks",
    "request.required.acks",
];

pub fn cluster(section: &Section<'_>) -> Option<Cluster> {
    let properties = section.get("properties").and_then(Value::entries).unwrap_or_default();
    let properties = properties.into_iter().filter_map(|(name, value)| {
        if RESERVED.contains(&name.as_str()) {
            value.reader.report(
                name.span,
                format!("Tenon sets `{name}` itself"),
                "remove it; see `uri`, `groupId` and `startFrom`",
            );
        }
        let mut text = value.text_or_empty()?;
        if name.ends_with(".location") && text != "probe" {
            text = value.reader.resolve(text).to_string_lossy().into_owned();
        }
        Some((name.value.clone(), Secret::new(text)))
    });
    let properties = properties.collect();

    let help = "write kafka://host:9092,host:9093, and put any login in `properties`";
    let uri = section.require("uri", help)?;
    let text = uri.text()?;
    let mut brokers: Vec<&str> =
        text.strip_prefix("kafka://").unwrap_or_default().trim_end_matches('/').split(',').map(str::trim).collect();
    if brokers.iter().any(|broker| broker.is_empty() || broker.contains(['@', '/', '?', ' '])) {
        return uri.refuse("this is not a valid Kafka URI", help);
    }
    brokers.sort_unstable();
    Some(Cluster { brokers: brokers.join(","), properties })
}

/// Whether messages are Debezium envelopes.
pub fn enveloped(section: &Section<'_>) -> bool {
    section.get("format").and_then(|format| format.choice(&[("json", false), ("debezium", true)])).unwrap_or(false)
}

pub fn topic(value: Value<'_>) -> Option<Name> {
    let name = value.name()?;
    if name.len() > 249 || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte)) {
        return value.refuse("this is not a topic's name", "use up to 249 letters, digits, `.`, `_` and `-`");
    }
    if name.value == "__tenon_positions" {
        return value.refuse("this topic is Tenon's own", "choose another");
    }
    Some(name)
}

pub fn start_from(value: Value<'_>) -> Option<StartFrom> {
    match value.text()?.as_str() {
        "earliest" => Some(StartFrom::Earliest),
        "latest" => Some(StartFrom::Latest),
        time => match text::parse(time.as_bytes(), &types::timestamptz(), &mut Vec::new()) {
            Some(Cell::Int(micros @ 0..)) => Some(StartFrom::Time(micros / 1000)),
            _ => value.refuse(
                "`startFrom` must be earliest, latest or a time with its zone",
                "write a time like 2031-03-04T09:00:00Z",
            ),
        },
    }
}

/// A table that reads what it writes would pass one message round for ever.
pub fn check_for_loops(reader: &Reader<'_>, table: &TableSpec, dead_letter: Option<&DeadLetterSpec>, ends: Ends<'_>) {
    let (source, sink) = (ends.source.and_then(|source| source.cluster()), ends.sink.and_then(|sink| sink.cluster()));
    let is_written = |cluster: &Cluster| sink.or(source).is_some_and(|written| written.brokers == cluster.brokers);
    let written = Vec::from_iter(table.side_topics(dead_letter).chain(sink.map(|_| &table.target.value)));
    let dead_letter = dead_letter.and_then(DeadLetterSpec::topic);

    let streams =
        table.source.topics().filter(|topic| source.is_some_and(is_written) && written.contains(&&topic.value));
    // A reference may well be the table's own output.
    let references = table.steps.iter().filter_map(|step| match &*step.reference {
        ReferenceSpec::Topic { cluster, topic, .. } if is_written(cluster) && dead_letter == Some(topic) => Some(topic),
        _ => None,
    });
    for topic in streams.chain(references) {
        reader.report(
            topic.span,
            format!("this table writes to `{topic}` too, and would feed itself for ever"),
            "write to another topic",
        );
    }
}
