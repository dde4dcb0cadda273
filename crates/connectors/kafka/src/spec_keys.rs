//! The keys of Kafka sources, references and sinks.

use tenon_codec::{Codec, Envelope};
use tenon_core::{Name, Secret, Value as Cell, text, types};
use tenon_spec::{Form, Key, SCHEMA_PLACEHOLDER, Section, TABLE_PLACEHOLDER, Value, columns};

use crate::positions;
use crate::settings::{Cluster, Encoding, RegistrySettings, StartFrom};

pub const SHARED: &[Key] = &[
    Key::new("format", Form::Choice(&FORMATS), "What a message's value is.").or("json"),
    Key::new("schemaRegistry", Form::Section(REGISTRY), "Where the messages' schemas are kept."),
    Key::new("properties", Form::Map(&Form::Text), "librdkafka's settings."),
];

pub const SOURCE: &[Key] = &[
    URI,
    Key::new("startFrom", Form::Text, "earliest, latest, or a time with its zone.").or("earliest"),
    Key::new("groupId", Form::Text, "The consumer group.").or_else("`pipeline`"),
    PARTIAL,
];

pub const REFERENCE: &[Key] = &[
    Key::new("topic", Form::Text, "The topic that holds the reference.")
        .required("name the topic that holds the reference"),
    columns::KEY,
    PARTIAL,
];

const REGISTRY: &[Key] = &[
    Key::new("uri", Form::Text, "The registry's address.").required("give its address, as in http://localhost:8081"),
    Key::new("username", Form::Text, "For HTTP basic authentication."),
    Key::new("password", Form::Text, "That user's password."),
    Key::new("ca", Form::Text, "A PEM file of the authorities to trust.").or_else("the system's"),
];

pub const SINK: &[Key] = &[URI];

const URI: Key = Key::new("uri", Form::Text, "kafka://host:9092,host:9093");
const PARTIAL: Key =
    Key::new("partial", Form::Flag, "Whether to go on with a topic that may have lost records.").or("false");
const FORMATS: [(&str, (Codec, Envelope)); 4] = [
    ("json", (Codec::Json, Envelope::None)),
    ("avro", (Codec::Avro, Envelope::None)),
    ("debezium", (Codec::Json, Envelope::Debezium)),
    ("debezium-avro", (Codec::Avro, Envelope::Debezium)),
];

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
    let properties = section.read("properties", Value::entries).unwrap_or_default();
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

pub fn encoding(section: &Section<'_>) -> Encoding {
    let (codec, envelope) = section.read("format", |format| format.choice(&FORMATS)).unwrap_or(FORMATS[0].1);
    if codec == Codec::Avro {
        section.require("schemaRegistry", "Avro needs one, as in schemaRegistry: {uri: \"http://localhost:8081\"}");
    }
    Encoding { codec, envelope, registry: section.read("schemaRegistry", registry) }
}

fn registry(value: Value<'_>) -> Option<RegistrySettings> {
    let registry = value.section(REGISTRY)?;
    let uri = registry.read("uri", |uri| match uri.text()? {
        text if (text.starts_with("http://") || text.starts_with("https://")) && !text.contains(['@', '?']) => {
            Some(text)
        }
        _ => uri.refuse("this must be an http:// or https:// URI with no login in it", "use `username` and `password`"),
    });
    let login = match registry.read("username", Value::text) {
        Some(user) => Some((user, Secret::new(registry.require("password", "`username` needs one")?.text_or_empty()?))),
        None => {
            registry.forbid(&["password"], "without `username`");
            None
        }
    };
    Some(RegistrySettings { login, ca: registry.read("ca", Value::path), uri: uri? })
}

pub fn topic(value: Value<'_>) -> Option<Name> {
    let name = value.name()?;
    check_topic(value, &name).map(|()| name)
}

/// A topic whose name may be made of its table's.
pub fn target(value: Value<'_>) -> Option<Name> {
    let name = value.name()?;
    let filled = name.replace(SCHEMA_PLACEHOLDER, "s").replace(TABLE_PLACEHOLDER, "t");
    check_topic(value, &filled).map(|()| name)
}

pub fn fits_a_topic(c: char) -> bool {
    c.is_ascii_alphanumeric() || "._-".contains(c)
}

fn check_topic(value: Value<'_>, name: &str) -> Option<()> {
    if name.len() > 249 || !name.chars().all(fits_a_topic) {
        return value.refuse("this is not a topic's name", "use up to 249 letters, digits, `.`, `_` and `-`");
    }
    if name == positions::TOPIC {
        return value.refuse("this topic is Tenon's own", "choose another");
    }
    Some(())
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
