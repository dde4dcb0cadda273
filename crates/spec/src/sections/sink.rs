use std::time::Duration;

use tenon_core::settings::{CatalogSettings, RestSettings};
use tenon_core::{Located, Secret};

use super::{files, iceberg, kafka, scheme};
use crate::SinkSpec;
use crate::reader::{Section, Value};

const REST_KEYS: &[&str] = &["warehouse", "prefix", "clientId", "clientSecret", "scope", "token", "tokenUri"];
const ICEBERG_KEYS: &[&str] = &["namespace", "formatVersion", "targetFileSize", "maintenance"];
const KEYS: &[&str] = &[
    "type",
    "uri",
    "namespace",
    "formatVersion",
    "targetFileSize",
    "maintenance",
    "commitInterval",
    "format",
    "csv",
    "warehouse",
    "prefix",
    "clientId",
    "clientSecret",
    "scope",
    "token",
    "tokenUri",
    "properties",
];

#[derive(Clone, Copy)]
enum Type {
    Rest,
    Embedded,
    File,
    Kafka,
}

/// The sink and its commit interval.
pub fn read(value: Value<'_>) -> (Option<Located<SinkSpec>>, Option<Duration>) {
    let Some(sink) = value.section(KEYS) else { return (None, None) };
    let interval = sink.get("commitInterval").and_then(|interval| interval.duration(Duration::from_millis(100)));
    let span = sink.get("uri").unwrap_or(value).span();
    let destination = destination(value, &sink);
    if let (Some(SinkSpec::Kafka { .. }), Some(key)) = (&destination, sink.get("commitInterval"))
        && interval > Some(Duration::from_secs(600))
    {
        key.refuse::<()>("a Kafka transaction may stay open for at most 10m", "lower `commitInterval`");
    }
    (destination.map(|value| Located { value, span }), interval)
}

fn destination(value: Value<'_>, sink: &Section<'_>) -> Option<SinkSpec> {
    let folder = |default| sink.get("uri").map_or_else(|| Some(value.reader.resolve(default)), Value::path);
    let types =
        [("iceberg+rest", Type::Rest), ("iceberg", Type::Embedded), ("file", Type::File), ("kafka", Type::Kafka)];
    let sink_type = match (sink.get("type"), sink.get("uri")) {
        (Some(named), _) => named.choice(&types)?,
        (None, Some(uri)) if is_http(&uri.text()?) => Type::Rest,
        (None, Some(uri)) if scheme(&uri.text()?) == Some("kafka") => Type::Kafka,
        (None, Some(uri)) if matches!(scheme(&uri.text()?), Some("s3" | "s3a")) => {
            return uri.refuse("tables on S3 need a REST catalog", "give the catalog's http(s) address as `uri`");
        }
        (None, _) => Type::Embedded,
    };
    let catalog = match sink_type {
        Type::Kafka => {
            sink.forbid(REST_KEYS, "to a Kafka sink");
            sink.forbid(&[ICEBERG_KEYS, &["csv"]].concat(), "to a Kafka sink");
            return Some(SinkSpec::Kafka { enveloped: kafka::enveloped(sink), cluster: kafka::cluster(sink)? });
        }
        Type::File => {
            sink.forbid(REST_KEYS, "to a file sink");
            sink.forbid(&[ICEBERG_KEYS, &["properties"]].concat(), "to a file sink");
            let options = files::options(sink);
            return Some(SinkSpec::File { folder: folder(".")?, options });
        }
        Type::Embedded => {
            sink.forbid(&[REST_KEYS, &["properties"]].concat(), "to the embedded catalog");
            folder("warehouse").map(|folder| CatalogSettings::Embedded { folder })
        }
        Type::Rest => rest(sink).map(CatalogSettings::Rest),
    };
    sink.forbid(&["format", "csv"], "to an Iceberg sink");
    let namespace = sink.get("namespace").and_then(Value::text);
    Some(SinkSpec::Iceberg { settings: iceberg::settings(sink).into(), catalog: catalog?, namespace })
}

fn is_http(uri: &str) -> bool {
    matches!(scheme(uri), Some("http" | "https"))
}

fn http_uri(value: Value<'_>) -> Option<String> {
    let uri = value.text()?;
    if !is_http(&uri) {
        return value.refuse("this must be an http:// or https:// URI", "for a local folder, use type: iceberg");
    }
    if uri.contains(['@', '?']) {
        return value
            .refuse("this URI cannot hold a login or a query", "use `clientId` and `clientSecret`, or `token`");
    }
    Some(uri)
}

fn rest(sink: &Section<'_>) -> Option<RestSettings> {
    let text = |key| sink.get(key).and_then(Value::text);
    if sink.get("clientId").is_some() {
        sink.require("clientSecret", "`clientId` needs its secret");
    }
    if sink.get("clientSecret").is_some() {
        sink.forbid(&["token"], "beside `clientSecret`");
    }
    let properties = sink.get("properties").and_then(Value::entries).unwrap_or_default();
    let properties = properties
        .into_iter()
        .filter_map(|(key, value)| Some((key.value.clone(), Secret::new(value.text_or_empty()?))));
    Some(RestSettings {
        warehouse: text("warehouse"),
        prefix: text("prefix"),
        client_id: text("clientId"),
        client_secret: text("clientSecret").map(Secret::new),
        scope: text("scope"),
        token: text("token").map(Secret::new),
        token_uri: sink.get("tokenUri").and_then(http_uri),
        properties: properties.collect(),
        uri: sink.require("uri", "give the catalog's address, as in http://localhost:8181").and_then(http_uri)?,
    })
}
